"""The classes that a custom operator derives from, and the adapter through which a graph calls them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from mxnet import autograd
from mxnet._graph.shapes import read_shape, show_shape
from mxnet._ops.python_steps import REGISTERED, Arrays, Backward, BoundOperators, calling_context, operator_for
from mxnet._ops.schema import PartialShape
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.ndarray.dispatch import forget_operators
from regluon.ir import TensorType
from regluon.runtime import Tensor

Tensors = list[NDArray]
Shapes = Sequence[Sequence[int]]
Dtypes = Sequence[type[np.generic]]
Stypes = Sequence[str]
Item = TypeVar("Item")


class CustomOp:
    """The computation of a custom operator. `forward` may keep on `self` whatever `backward` needs.

    An executor keeps its operators from pass to pass. Every eager or hybridized call gets a new one.
    """

    def forward(self, is_train: bool, req: list[str], in_data: Tensors, out_data: Tensors, aux: Tensors) -> None:
        """Override to fill `out_data`, through `assign`. Changes to `aux` last."""

    def backward(
        self, req: list[str], out_grad: Tensors, in_data: Tensors, out_data: Tensors, in_grad: Tensors, aux: Tensors
    ) -> None:
        """Override to fill `in_grad`, through `assign`. What is left alone is zero. Changes to `aux` last."""

    def assign(self, dst: NDArray, req: str, src: object) -> None:
        """Store `src` in `dst` as `req` asks."""
        if req != "null":
            dst[:] = dst + src if req == "add" else src


class CustomOpProp:
    """The signature of a custom operator: by default one input and one output, of the same shape and dtype.

    A loss passes `need_top_grad=False`, and its `backward` then gets no `out_grad`.
    """

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> Sequence[str]:
        return ["data"]

    def list_outputs(self) -> Sequence[str]:
        return ["output"]

    def list_auxiliary_states(self) -> Sequence[str]:
        return []

    def infer_shape(self, in_shape: Shapes) -> Sequence[Shapes]:
        """The shapes of the arguments, the outputs and, if there are any, the auxiliary states."""
        return in_shape, [in_shape[0] for _ in self.list_outputs()], []

    def infer_type(self, in_type: Dtypes) -> Sequence[Dtypes]:
        """The dtypes of the arguments, the outputs and the auxiliary states."""
        return in_type, *self._for_outputs_and_states(in_type[0] if in_type else np.float32)

    def infer_storage_type(self, in_stype: Stypes) -> Sequence[Stypes]:
        """Has no effect: a custom operator is always given dense arrays."""
        return in_stype, *self._for_outputs_and_states("default")

    def infer_storage_type_backward(
        self, ograd_stype: Stypes, in_stype: Stypes, out_stype: Stypes, igrad_stype: Stypes, aux_stype: Stypes
    ) -> Sequence[Stypes]:
        """Has no effect: a custom operator is always given dense arrays."""
        return tuple(["default"] * len(part) for part in (ograd_stype, in_stype, out_stype, igrad_stype, aux_stype))

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        """Has no effect: `backward` is always given the inputs and the outputs."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: Shapes, in_dtypes: Dtypes) -> CustomOp:
        """Override to make the operator."""
        return CustomOp()

    def _for_outputs_and_states(self, item: Item) -> tuple[list[Item], list[Item]]:
        return [item] * len(self.list_outputs()), [item] * len(self.list_auxiliary_states())


Prop = TypeVar("Prop", bound=Callable[..., CustomOpProp])


def register(reg_name: str) -> Callable[[Prop], Prop]:
    """A decorator that makes a CustomOpProp subclass available as `Custom(..., op_type=reg_name)`."""

    def enter(prop_class: Prop) -> Prop:
        if reg_name in REGISTERED:
            forget_operators()
        REGISTERED[reg_name] = functools.partial(_Adapter, reg_name, prop_class)
        return prop_class

    return enter


class _Adapter:
    """A CustomOpProp as the `Custom` operator needs it: on NumPy arrays, with its answers checked."""

    def __init__(self, name: str, prop_class: Callable[..., CustomOpProp], keywords: dict[str, str]) -> None:
        self._name = name
        with self._blaming("__init__"):
            self._prop = prop = prop_class(**keywords)
            self.arguments, self.outputs = tuple(prop.list_arguments()), tuple(prop.list_outputs())
            self.states = tuple(prop.list_auxiliary_states())

    @contextlib.contextmanager
    def _blaming(self, method: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise MXNetError(f"custom operator {self._name}: {method} raised {error!r}") from error

    def _ask(self, method: str, given: object, read: Callable[[Any], Item]) -> tuple[list[Item], list[Item]]:
        """Call an inference method, and return what it says of the inputs and of the outputs."""
        with self._blaming(method):
            answer = [list(map(read, part)) for part in getattr(self._prop, method)(given)]
        if len(answer) == 2:  # The auxiliary states may be left out.
            answer.append([])
        found, expected = list(map(len, answer)), [len(self.arguments), len(self.outputs), len(self.states)]
        if found != expected:
            raise MXNetError(f"custom operator {self._name}: {method} must give lists of {expected} items, not {found}")
        arguments, outputs, states = answer
        return arguments + states, outputs

    def shapes(self, arguments: Sequence[PartialShape]) -> tuple[list[PartialShape], list[PartialShape]]:
        return self._ask("infer_shape", [list(show_shape(shape) or ()) for shape in arguments], read_shape)

    def dtypes(self, arguments: Sequence[np.dtype]) -> tuple[list[np.dtype], list[np.dtype]]:
        return self._ask("infer_type", [dtype.type for dtype in arguments], np.dtype)

    def forward(
        self, training: bool, types: Sequence[TensorType], inputs: Arrays, originals: Sequence[Tensor | None]
    ) -> tuple[Arrays, Backward]:
        ctx, count = calling_context(), len(self.arguments)
        given = _copies(inputs, ctx)  # The plan will reuse the memory of `inputs`.
        in_data, aux, out_data = given[:count], given[count:], _zeros(types, ctx)
        with self._blaming("create_operator"):
            shapes, dtypes = [list(x.shape) for x in in_data], [x.dtype for x in in_data]
            op = operator_for(self, (shapes, dtypes), lambda: self._prop.create_operator(ctx, shapes[:], dtypes[:]))
        with self._running("forward", training, in_data, originals):
            op.forward(
                is_train=training, req=["write"] * len(types), in_data=in_data[:], out_data=out_data[:], aux=aux[:]
            )

        def backward(heads: Arrays) -> Arrays:
            for state, original in zip(aux, originals[count:]):
                if original is not None:  # Other calls may have changed it since.
                    state.overwrite(original.host_values())
            in_grad = _zeros([TensorType(x.shape, x.element_type) for x in in_data], ctx)
            with self._running("backward", training, given, originals):
                op.backward(
                    req=["write"] * len(in_grad),
                    out_grad=_copies(heads, ctx) if getattr(self._prop, "need_top_grad_", True) else [],
                    in_data=in_data[:],
                    out_data=out_data[:],
                    in_grad=in_grad[:],
                    aux=aux[:],
                )
            return [x.host_values() for x in in_grad]

        return [x.asnumpy() for x in out_data + aux], backward

    @contextlib.contextmanager
    def _running(
        self, method: str, training: bool, copies: Tensors, originals: Sequence[Tensor | None]
    ) -> Iterator[None]:
        """Run the user's code. What it writes to these copies of the inputs goes on to the caller's own arrays."""
        revisions = [x.revision for x in copies]
        with self._blaming(method), autograd.pause(train_mode=training), BoundOperators():
            yield
        for name, copy, revision, original in zip(self.arguments + self.states, copies, revisions, originals):
            if copy.revision == revision:
                continue
            if original is not None:
                if not np.array_equal(original.host_values(), copy.host_values()):  # It may only have been lent.
                    original.overwrite(copy.host_values())
            elif name in self.states:
                raise MXNetError(
                    f"custom operator {self._name}: backward cannot write to {name} inside a loop or a branch, "
                    "or under create_graph"
                )


def _copies(arrays: Arrays, ctx: Context) -> Tensors:
    return [NDArray.wrap(np.array(array, order="C"), ctx) for array in arrays]


def _zeros(types: Sequence[TensorType], ctx: Context) -> Tensors:
    return [NDArray.wrap(np.zeros(tuple(map(int, shape)), dtype), ctx) for shape, dtype in types]
