"""Collecting ONNX nodes under unique names, with constants and the arithmetic of symbolic dimensions."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from regluon.ir import Dim, Expr, TensorType

OPSET = 18
IR_VERSION = 8
_SHARED_BYTES = 256
"""Equal constants up to this size are stored once."""


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    """The nodes of one graph. Those of a loop or branch see the constants and dimensions of the outermost."""

    def __init__(self, outer: Builder | None = None) -> None:
        self.root: Root = outer.root if outer else self  # type: ignore[assignment]
        self.nodes: list[onnx.NodeProto] = []

    def add_many(self, kind: str, inputs: Sequence[str], count: int, label: str = "", **attributes: Any) -> list[str]:
        outputs = [self.root.fresh(kind.lower()) for _ in range(count)]
        name = self.root.fresh(label) if label else outputs[0]
        self.nodes.append(helper.make_node(kind, inputs, outputs, name, **attributes))
        return outputs

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.add_many(kind, inputs, 1, **attributes)[0]

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.add("Cast", x, to=element_type(dtype))

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None, label: str = "constant") -> str:
        return self.root.store(np.asarray(values, dtype), label)

    def sizes(self, dims: Iterable[Dim]) -> str:
        """A vector of int64."""
        dims = list(dims)
        if not any(isinstance(dim, Expr) for dim in dims):
            return self.constant(list(map(int, dims)), np.int64)
        parts = [self.root.dimension(dim) for dim in dims]
        return parts[0] if len(parts) == 1 else self.root.once("Concat", *parts, axis=0)

    def size(self, dim: Dim) -> str:
        """An int64 scalar."""
        return self.root.once("Squeeze", self.sizes([dim])) if isinstance(dim, Expr) else self.constant(dim, np.int64)

    def require(self, x: str, condition: str, message: str) -> str:
        """`x`, if the scalar `condition` holds. ONNX has no assertion, so a node named `message` reads out of range."""
        place = self.cast(self.add("Not", condition), np.int64)
        return self.add("Gather", self.add("Unsqueeze", x, self.sizes([0])), place, label=message)

    def graph(
        self, name: str, inputs: Mapping[str, TensorType], outputs: Sequence[tuple[str, TensorType]]
    ) -> onnx.GraphProto:
        """The graph of the nodes so far."""
        takes, gives = ([self.root.describe(*entry) for entry in side] for side in (inputs.items(), outputs))
        return helper.make_graph(self.nodes, name, takes, gives)


class Root(Builder):
    """The outermost graph. `axes` gives each symbol its name, and an input and axis that have its size."""

    def __init__(self, reserved: Iterable[str], axes: Mapping[int, tuple[str, str, int]]) -> None:
        super().__init__()
        self.initializers: list[onnx.TensorProto] = []
        self._axes = axes
        self._uses = dict.fromkeys(reserved, 0)
        self._made: dict[Hashable, str] = {}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 0
        return name

    def store(self, array: np.ndarray, label: str) -> str:
        key = (array.dtype, array.shape, array.tobytes(), label) if array.nbytes <= _SHARED_BYTES else object()
        if key not in self._made:
            self._made[key] = self.fresh(label)
            self.initializers.append(numpy_helper.from_array(array, self._made[key]))
        return self._made[key]

    def once(self, kind: str, *inputs: str, **attributes: int) -> str:
        """As `add`, but an equal node is reused."""
        key = (kind, inputs, *attributes.items())
        if key not in self._made:
            self._made[key] = self.add(kind, *inputs, **attributes)
        return self._made[key]

    def dimension(self, dim: Dim) -> str:
        """A vector of one int64, computed from the shapes of the inputs."""
        if not isinstance(dim, Expr):
            return self.sizes([dim])
        terms = []
        for atoms, factor in dim.terms:
            factors = [self._atom(dim, atom) for atom in atoms] + [self.sizes([factor])] * (factor != 1 or not atoms)
            terms.append(functools.reduce(functools.partial(self.once, "Mul"), factors))
        return functools.reduce(functools.partial(self.once, "Add"), terms)

    def _atom(self, dim: Expr, atom: int) -> str:
        quotient = dim.symbols.definition(atom)
        if quotient is None:
            _, source, axis = self._axes[atom]
            return self.once("Shape", source, start=axis, end=axis + 1)
        top, bottom = map(self.dimension, quotient)
        # Div rounds toward zero, and Mod has the divisor's sign.
        return self.once("Div", self.once("Sub", top, self.once("Mod", top, bottom)), bottom)

    def describe(self, name: str, tensor_type: TensorType) -> onnx.ValueInfoProto:
        shape = [self._dimension_name(dim) if isinstance(dim, Expr) else dim for dim in tensor_type.shape]
        return helper.make_tensor_value_info(name, element_type(tensor_type.dtype), shape)

    def _dimension_name(self, dim: Expr) -> str | None:
        return next((name for at, (name, _, _) in self._axes.items() if dim.terms == dim.symbols[at].terms), None)
