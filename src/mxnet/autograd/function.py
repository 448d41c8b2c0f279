"""Functions with a gradient of the user's own, on the tape and inside traced graphs."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

import mxnet
from mxnet._ops.python_steps import Arrays, Backward, calling_context, python_step
from mxnet._ops.schema import Operator, PartialShape, attr
from mxnet._support.nesting import flatten, map_leaves
from mxnet._tape.nodes import ModeScope, Node, modes
from mxnet.base import MXNetError
from mxnet.context import Context, current_context
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse._arrays import Saved
from regluon.ir import GraphError, Scope, TensorType, Value

__all__ = ["Function"]


class Function:
    """Subclass this to define `forward`, and a `backward` that stands in for its true gradient.

    An instance serves one call, so `forward` may keep on `self` whatever `backward` needs. Inside a hybridized block,
    each run of the graph uses a copy of the instance, and so does one trial on arrays of ones, which finds the shapes
    of the results. There, `backward` must name one parameter for each result.
    """

    _used = False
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
        return [gradient.astype(x.element_type, copy=False) for gradient, x in zip(gradients, self.inputs)]

    def release(self) -> None:
        super().release()
        del self.function, self.saved


class _Recipe:
    """A function as it stood when it was traced, with those of its arguments that were not symbols."""

    def __init__(self, function: Function, constants: dict[int, object], kind: type[NDArray]) -> None:
        self._function, self._constants, self._kind = copy.copy(function), constants, kind

    def run(self, arrays: Arrays, training: bool, ctx: Context) -> tuple[Arrays, Backward]:
        function = copy.copy(self._function)
        # Its lists and dicts are copied too, since appending to one is a common way to keep something for backward.
        vars(function).update({k: v.copy() for k, v in vars(function).items() if type(v) in (list, dict, set)})
        arguments: list[object] = [*self._copies(arrays, ctx)]
        shapes = [array.shape for array in arrays]
        for position, constant in self._constants.items():
            arguments.insert(position, constant)
        with ModeScope(False, training):
            outputs = _listed(function, "forward", function.forward(*arguments))

        def backward(heads: Arrays) -> Arrays:
            with ModeScope(False, training):
                return [x.host_values() for x in _gradients(function, self._copies(heads, ctx), shapes)]

        return [x.asnumpy() for x in outputs], backward

    def _copies(self, arrays: Arrays, ctx: Context) -> list[NDArray]:
        return [self._kind.wrap(np.array(array, order="C"), ctx) for array in arrays]

    def __str__(self) -> str:
        return type(self._function).__name__


class _Traced(Operator):
    name = "_Function"
    variadic = "num_args"
    prescribes_gradient = True
    unexportable = "it calls an autograd.Function, which exists only in this process; write it as a CustomOp instead"

    recipe: _Recipe = attr(parser=lambda given: given)
    num_args: int
    num_outputs: int

    def output_names(self) -> tuple[str, ...]:
        return tuple(f"output{i}" for i in range(self.num_outputs))

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        """Nothing follows from partly known shapes, and the user's code should not be tried on invented ones."""

    def lower(self, *inputs: Value, scope: Scope) -> list[Value]:
        recipe, training = self.recipe, scope.training
        trial, _ = recipe.run([np.ones(tuple(map(int, x.shape)), x.dtype) for x in inputs], training, current_context())
        if len(trial) != self.num_outputs:
            raise GraphError(
                f"{recipe}.forward gives {len(trial)} results, so its backward must name as many gradients"
            )
        types = [TensorType(x.shape, x.dtype) for x in trial]
        return python_step(
            str(recipe), lambda xs: recipe.run(xs, training, calling_context()), inputs, types, len(inputs), len(types)
        )


def _trace(function: Function, inputs: Sequence[object]) -> object:
    symbols = [x for x in inputs if isinstance(x, mxnet.symbol.Symbol)]
    constants = {i: x for i, x in enumerate(inputs) if not isinstance(x, mxnet.symbol.Symbol)}
    recipe = _Recipe(function, constants, mxnet.np.ndarray if symbols[0]._is_numpy else NDArray)
    count = len(inspect.signature(function.backward).parameters)
    attributes = {"recipe": recipe, "num_args": len(symbols), "num_outputs": count}
    result = mxnet.symbol.symbol.create(_Traced, symbols, attributes, hint=str(recipe).lower())
    return result if count == 1 else tuple(result)
