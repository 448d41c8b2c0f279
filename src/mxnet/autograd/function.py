"""Functions with a gradient of the user's own, on the tape and inside traced graphs."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

import mxnet
from mxnet._ops.schema import Operator, attr
from mxnet._support.nesting import flatten, map_leaves
from mxnet._tape.nodes import ModeScope, Node, modes
from mxnet.base import MXNetError
from mxnet.ndarray.ndarray import NDArray
from regluon.ir import GraphError, Value

__all__ = ["Function"]


class Function:
    """Subclass this to define `forward`, and a `backward` that stands in for its true gradient.

    An instance serves one call, so `forward` may keep on `self` whatever `backward` needs. Inside a hybridized block,
    each run of the graph uses a copy of the instance, and the graph is cut in two at the call. There, `backward`
    must name one parameter for each result.
    """

    _used = _is_traced = False
    saved_tensors: tuple[Any, ...] = ()

    def forward(self, *inputs: Any) -> Any:
        """Override to compute one array or several. Nothing in here is recorded."""
        raise NotImplementedError

    def backward(self, *output_grads: Any) -> Any:
        """Override to give a gradient for each input, from one for each output."""
        raise NotImplementedError

    def save_for_backward(self, *args: Any) -> None:
        """Keep arrays as `saved_tensors`."""
        self.saved_tensors = args

    def __call__(self, *inputs: Any) -> Any:
        if self._used:
            raise AssertionError(f"this {type(self).__name__} has been called already: make one for each call")
        if modes.tracer and modes.tracer.takes_arrays:
            return modes.tracer.on_symbols(self, *inputs)
        self._used = True
        arrays = [x for x in inputs if isinstance(x, NDArray)]
        if not arrays and any(isinstance(x, mxnet.symbol.Symbol) for x in inputs):
            return _trace(self, inputs)
        with ModeScope(False, None):
            result = self.forward(*inputs)
        if not modes.recording:
            return result
        # New handles on the same memory, since `forward` may return an input, which has its own place on the tape.
        outputs = [x._result_type.sharing(x, x._ctx) for x in _listed(self, "forward", result)]
        _Call(self, arrays, outputs).attach(outputs)
        return outputs[0] if isinstance(result, NDArray) else list(outputs) if isinstance(result, list) else (*outputs,)


def _listed(function: Function, method: str, result: Any) -> list[NDArray]:
    arrays = list(result) if isinstance(result, list | tuple) else [result]
    if not all(isinstance(x, NDArray) for x in arrays):
        raise MXNetError(f"{type(function).__name__}.{method} must return NDArrays, not {result!r:.80}")
    return arrays


def _gradients(function: Function, heads: Sequence[NDArray], shapes: list[tuple[int, ...]]) -> list[NDArray]:
    gradients = _listed(function, "backward", function.backward(*heads))
    if (found := [x.shape for x in gradients]) != shapes:
        raise MXNetError(f"{type(function).__name__}.backward must return arrays of shapes {shapes}, not {found}")
    return gradients


def _arrays_in(nested: object) -> list[NDArray]:
    return [x for x in flatten(nested)[0] if isinstance(x, NDArray)]


class _Call(Node):
    __slots__ = ("function", "results", "saved")

    prescribes_gradient = True

    def __init__(self, function: Function, inputs: Sequence[NDArray], outputs: Sequence[NDArray]) -> None:
        from mxnet.ndarray.sparse._arrays import Saved  # Most programs are spared its import.

        super().__init__(inputs)
        self.function, self.results = function, [(x.shape, x.dtype, x.context) for x in outputs]
        # Other arrays on the function may be state that is shared on purpose, such as a running total.
        storages = {x.storage for x in (*inputs, *outputs, *_arrays_in(function.saved_tensors))}
        self.saved = [Saved(x) for x in _arrays_in(vars(function)) if x.storage in storages]

    def _restore(self) -> None:
        """Replace the arrays that the function kept, and that have been overwritten since, by their old values."""
        old = {id(saved.array): x for saved in self.saved if (x := saved.restored()) is not saved.array}
        for name, value in vars(self.function).items() if old else ():
            if any(id(x) in old for x in _arrays_in(value)):
                setattr(self.function, name, map_leaves(lambda x: old.get(id(x), x), value))

    def differentiate(self, heads: Sequence[Any]) -> Sequence[NDArray]:
        self._restore()
        filled = [
            self.inputs[0]._result_type.wrap(np.zeros(shape, dtype), ctx) if head is None else head
            for head, (shape, dtype, ctx) in zip(heads, self.results)
        ]
        gradients = _gradients(self.function, filled, [x.shape for x in self.inputs])
        gradients = [gradient.astype(x.element_type, copy=False) for gradient, x in zip(gradients, self.inputs)]
        if modes.recording and self.function._is_traced:
            gradients = [gradient.detach() for gradient in gradients]
            _LastDerivative([*self.inputs, *filled]).attach(gradients)
        return gradients

    def release(self) -> None:
        super().release()
        del self.function, self.saved


class _LastDerivative(Node):
    """The gradients of a function in a graph. What its `forward` saved would pass for a constant."""

    __slots__ = ()

    def differentiate(self, heads: Sequence[NDArray | None]) -> NoReturn:
        raise MXNetError("an autograd.Function in a hybridized block has no second derivative")


class _Recipe:
    """A function as it stood when it was traced, with those of its arguments that were not symbols."""

    def __init__(self, function: Function, constants: dict[int, object], is_numpy: bool) -> None:
        self._function, self._constants, self._is_numpy = copy.copy(function), constants, is_numpy

    def run(self, arrays: Sequence[NDArray]) -> list[NDArray]:
        function = copy.copy(self._function)
        # Its lists and dicts are copied too, since appending to one is a common way to keep something for backward.
        vars(function).update({k: v.copy() for k, v in vars(function).items() if type(v) in (list, dict, set)})
        function._used, function._is_traced = False, True
        arguments: list[object] = [x.as_np_ndarray() if self._is_numpy else x.as_nd_ndarray() for x in arrays]
        for position, constant in self._constants.items():
            arguments.insert(position, constant)
        results = _listed(function, "forward", function(*arguments))
        return [x._as_kind(arrays[0]._result_type) for x in results]

    def __str__(self) -> str:
        return type(self._function).__name__


class _Traced(Operator):
    """Only running `forward` tells the shapes of its results, so it runs between graphs, on the real arrays."""

    name = "autograd.Function"
    variadic = "num_args"
    data_dependent = True
    unexportable = "it calls an autograd.Function, which exists only in this process; write it as a CustomOp instead"

    recipe: _Recipe = attr(parser=lambda given: given)
    num_args: int
    num_outputs: int

    def output_names(self) -> tuple[str, ...]:
        return tuple(f"output{i}" for i in range(self.num_outputs))

    def on_arrays(self, arrays: Sequence[NDArray]) -> list[NDArray]:
        results = self.recipe.run(arrays)
        if len(results) != self.num_outputs:
            raise MXNetError(
                f"{self.recipe}.forward gives {len(results)} results, so its backward must name as many gradients"
            )
        return results

    def lower(self, *inputs: Value) -> list[Value]:
        raise GraphError(f"the shapes of {self.recipe}'s results are known only once it has run")


def _trace(function: Function, inputs: Sequence[object]) -> object:
    symbols = [x for x in inputs if isinstance(x, mxnet.symbol.Symbol)]
    constants = {i: x for i, x in enumerate(inputs) if not isinstance(x, mxnet.symbol.Symbol)}
    recipe = _Recipe(function, constants, symbols[0]._is_numpy)
    count = len(inspect.signature(function.backward).parameters)
    attributes = {"recipe": recipe, "num_args": len(symbols), "num_outputs": count}
    result = mxnet.symbol.symbol.create(_Traced, symbols, attributes, hint=str(recipe).lower())
    return result if count == 1 else tuple(result)
