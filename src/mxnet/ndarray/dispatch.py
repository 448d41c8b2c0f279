"""Eager operators: each is a cached graph of one operator, remembered by the arguments that it was called with."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet._graph.node import is_annotation
from mxnet._ops.functions import Functions
from mxnet._ops.methods import Binary
from mxnet._ops.precision import Conversion, automatic, cast_to, converted
from mxnet._ops.schema import FLOAT32, Operator, lookup
from mxnet._sparse.rules import makes_sparse
from mxnet._tape.calls import binary_method, call
from mxnet._tape.nodes import Array, modes
from mxnet.base import MXNetError, numeric_types
from mxnet.context import Context, cpu, resolve
from mxnet.util import is_np_shape
from regluon.dtypes import is_half
from regluon.ir import Scope, Value, placeholder
from regluon.runtime import CachedGraph

__all__ = ["call", "combine", "functions", "invoke"]

_CACHED_OPERATORS = 4096
_HOST = cpu()
_FIRST_PARAMETERS = ("weight", "gamma", "parameters")
_PLAIN_VALUES = frozenset({int, float, bool, str, tuple})


class _Eager:
    """An operator, ready to run."""

    def __init__(self, op: Operator) -> None:
        self.op, self.names = op, op.input_names()
        self.eager_form = getattr(op, "eager_form", None)
        self._forms: dict[np.dtype, tuple[_Eager, list[Array]]] = {}
        self.makes_sparse = makes_sparse(op)
        self.first_parameter = 0
        if type(op).parameter_shapes is not Operator.parameter_shapes:
            self.first_parameter = next((i for i, name in enumerate(self.names) if name in _FIRST_PARAMETERS), 0)

    @functools.cached_property
    def graph(self) -> CachedGraph:
        return CachedGraph(self.op.apply, eager=True, meets=self.op.meets)

    def __call__(self, inputs: Sequence[Array], out: Sequence[Array] | None, ctx: Context | None) -> list[Any]:
        op, runs, split = self.op, self, self.first_parameter
        if (op.data_dependent or self.eager_form) and len(inputs) != len(self.names):
            raise MXNetError(f"{op.name}: expected the inputs {', '.join(self.names)}, got {len(inputs)}")
        if op.data_dependent:
            runs = _eager(op.specialize(*(array.host_values() for array in inputs)))
        elif self.eager_form:  # The operator trades attributes that change from call to call for more inputs.
            if (dtype := inputs[0].element_type) not in self._forms:
                stable, settings = self.eager_form(dtype)
                self._forms[dtype] = _eager(stable), [Array.sharing(x, _HOST) for x in settings]
            runs, settings = self._forms[dtype]
            inputs = (*inputs, *settings)
        if split:
            return call(runs.graph, inputs[:split], inputs[split:], out, ctx, op)
        return call(runs.graph, inputs, (), out, ctx, op)

    def run_sparse(self, inputs: Sequence[Array], out: Sequence[Array] | None, ctx: Context | None) -> list[Any]:
        from mxnet.ndarray.sparse._dispatch import run  # That module needs this one.

        return run(self.op, inputs, out, ctx)  # type: ignore[arg-type]


class _Mixed(_Eager):
    """An operator under automatic mixed precision. Its casts are part of its graph, where it has just one."""

    def __init__(self, op: Operator, conversions: Sequence[Conversion]) -> None:
        super().__init__(op)
        self._conversions = conversions

    @functools.cached_property
    def graph(self) -> CachedGraph:
        def build(inputs: Sequence[Value], scope: Scope) -> Sequence[Value]:
            if len(inputs) == len(self.names):  # Or else the operator will say what is missing.
                inputs = converted(inputs, self._conversions, lambda cast, given: cast.apply(given, scope))
            return self.op.apply(inputs, scope)

        return CachedGraph(build, eager=True, meets=self.op.meets)

    def __call__(self, inputs: Sequence[Array], out: Sequence[Array] | None, ctx: Context | None) -> list[Any]:
        casts_apart = self.op.data_dependent or self.eager_form
        if not (out or casts_apart) or len(inputs) != len(self.names):
            return super().__call__(inputs, out, ctx)
        dtypes = converted([x.element_type for x in inputs], self._conversions, _cast_dtypes)
        if casts_apart:
            inputs = list(map(_as_dtype, inputs, dtypes))
        if not out or not any(map(_differ_in_precision, out, self.op.output_dtypes(dtypes))):
            return super().__call__(inputs, out, ctx)
        for result, target in zip(super().__call__(inputs, None, ctx), out):  # As in `narrow += wide`.
            _eager(cast_to(target.element_type))((result,), (target,), ctx)
        return list(out)

    def run_sparse(self, inputs: Sequence[Array], out: Sequence[Array] | None, ctx: Context | None) -> list[Any]:
        """Sparse arrays are never cast, so narrow dense ones go back to float32 to meet them."""
        widened = [_as_dtype(x, FLOAT32) if x._is_dense and is_half(x.element_type) else x for x in inputs]
        return super().run_sparse(widened, out, ctx)


def _cast_dtypes(cast: Operator, dtypes: list[np.dtype]) -> list[np.dtype]:
    return [found or given for found, given in zip(cast.output_dtypes(dtypes), dtypes)]


def _as_dtype(array: Array, dtype: np.dtype) -> Array:
    return array if array.element_type == dtype else invoke(cast_to(dtype), (array,))


def _differ_in_precision(target: Array, dtype: np.dtype | None) -> bool:
    return dtype is not None and dtype != target.element_type and (is_half(dtype) or is_half(target.element_type))


def _prepared(op: Operator) -> _Eager:
    conversions = automatic.policy and automatic.policy.conversions(op)
    return _Mixed(op, conversions) if conversions else _Eager(op)


_eager = functools.lru_cache(_CACHED_OPERATORS)(_prepared)


@functools.lru_cache(_CACHED_OPERATORS, typed=True)
def _parsed(kind: type[Operator], np_shape: bool, /, **attributes: object) -> _Eager:
    """`np_shape` is part of the key because some operators read that switch as they are made."""
    op = kind(**{key: value for key, value in attributes.items() if not is_annotation(key)})
    return _prepared(op) if hasattr(op, "eager_form") else _eager(op)  # The first kind has no graph to share.


def forget_operators() -> None:
    for cache in _parsed, _eager, _broadcasting:
        cache.cache_clear()


def invoke(
    op: Operator, inputs: Sequence[Array], out: Array | Sequence[Array] | None = None, ctx: Context | None = None
) -> Any:
    """Run an operator. Returns `out` if it is given, else the one output or a list of several."""
    return _run(_eager(op), tuple(inputs), out, ctx)


def _run(eager: _Eager, inputs: Sequence[Any], out: Any, ctx: Context | None) -> Any:
    run = eager.run_sparse if eager.makes_sparse else eager.__call__
    for array in inputs:
        if not getattr(array, "_is_dense", False):
            if not isinstance(array, Array):
                raise AssertionError(f"{eager.op.name}: inputs must be NDArrays, not {not_an_array(array)}")
            run = eager.run_sparse
    if out is None:
        outputs = run(inputs, None, ctx)
        return outputs[0] if len(outputs) == 1 else outputs
    targets = tuple(out) if isinstance(out, list | tuple) else (out,)
    for target in targets:
        if not getattr(target, "_is_dense", False):
            if not isinstance(target, Array):
                raise TypeError(f"{eager.op.name}: out must be an NDArray or a list of them")
            run = eager.run_sparse
    run(inputs, targets, ctx)
    return out


def apply(name: str, kind: type[Operator], inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Run an operator, with its attributes, options and any further inputs among the keywords."""
    if modes.tracer and modes.tracer.takes_arrays:
        return modes.tracer.apply(name, kind, inputs, keywords)
    out = ctx = None
    named = {}
    if keywords:
        out, ctx = keywords.pop("out", None), keywords.pop("ctx", None)
        keywords.pop("name", None)
        keywords.pop("attr", None)
        for key, value in keywords.items():
            if type(value) in _PLAIN_VALUES and key != "scalar" and kind.name != "Custom":
                continue
            if isinstance(value, Array):
                if key in kind.schema():
                    raise MXNetError(f"{name}: attribute {key} cannot be an NDArray; convert it with asscalar()")
                named[key] = value
            elif kind.name == "Custom":
                keywords[key] = str(value)
            elif isinstance(value, list | np.ndarray):
                keywords[key] = _hashable(value)
            elif key == "scalar" and not value:
                keywords[key] = str(float(value))  # As keys of a cache, the two zeros would be one.
        for key in named:
            del keywords[key]
        if not inputs and not named and isinstance(out, Array):
            ctx = ctx or out._ctx
            for key in {"shape", "dtype"} & kind.schema().keys():
                if keywords.get(key) is None:
                    keywords[key] = getattr(out, key)
    try:
        eager = _parsed(kind, is_np_shape(), **keywords)  # type: ignore[arg-type]
    except TypeError:  # An attribute that cannot be hashed.
        eager = _parsed.__wrapped__(kind, is_np_shape(), **keywords)
    for array in inputs:
        if array is None:
            inputs = [array for array in inputs if array is not None]
            break
    if named:
        inputs = (*inputs, *(named.pop(key) for key in eager.names[len(inputs) :] if key in named))
        if named:
            raise MXNetError(f"{name} cannot take an array as {', '.join(named)}; its inputs are {eager.names}")
    return _run(eager, inputs, out, None if ctx is None else resolve(ctx))


def _hashable(value: list[object] | np.ndarray) -> object:
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    return tuple(plain) if isinstance(plain, list) else plain


functions = Functions(apply, "mxnet.ndarray", ("out", "name"))


@functools.cache  # Bounded by the table of binary operations.
def _broadcasting(name: str) -> tuple[CachedGraph, Operator]:
    eager = _eager(lookup(name)())
    return eager.graph, eager.op


def combine(array: Array, operation: Binary, other: Any, reflected: bool = False, out: Array | None = None) -> Any:
    """A binary operation, with broadcasting, on an array and either another array or a number."""
    if modes.tracer and modes.tracer.takes_arrays:
        return modes.tracer.combine(array, operation, other, reflected, out)
    if getattr(other, "_is_dense", False):
        (graph, op), inputs = _broadcasting(operation.broadcast), (other, array) if reflected else (array, other)
        if out is not None and automatic.policy:
            return invoke(op, inputs, out, array._ctx)
        return call(graph, inputs, (), None if out is None else (out,), array._ctx, op)[0]
    if isinstance(other, numeric_types):
        name = operation.reflected_scalar if reflected else operation.scalar
        if not other:
            other = str(float(other))  # As keys of a cache, the two zeros would be one.
        return _run(_parsed(lookup(name), is_np_shape(), scalar=other), (array,), out, None)  # type: ignore[arg-type]
    if isinstance(other, Array):
        return other._combine_into_dense(array, operation, reflected, out)  # type: ignore[attr-defined]
    raise TypeError(f"NDArray cannot be combined with {not_an_array(other)}")


def infix(operation: Binary) -> Callable[[Any, Any], Any]:
    """An array's method for a Python operator."""
    return binary_method(_broadcasting, operation.broadcast, lambda array, other: array._combine(operation, other))


def not_an_array(value: object) -> str:
    """What was given in the place of an array, and what to do about it."""
    if isinstance(value, list | tuple) and value and all(isinstance(part, Array) for part in value):
        return f"a {type(value).__name__} of arrays; pass them one by one, as in f(*arrays)"
    kind = "a NumPy array" if isinstance(value, np.ndarray) else type(value).__name__
    is_convertible = isinstance(value, list | tuple) or hasattr(value, "__array__")
    return kind + "; convert it with mx.nd.array or mx.np.array" * is_convertible


def output_shape(array: Array, name: str, **attributes: object) -> tuple[int, ...]:
    """The shape that an operator of one input would give, found without running it."""
    op = _parsed(lookup(name), is_np_shape(), **attributes).op  # type: ignore[arg-type]
    return _output_shape(op, array.shape)


@functools.lru_cache(_CACHED_OPERATORS)
def _output_shape(op: Operator, shape: tuple[int, ...]) -> tuple[int, ...]:
    return op.apply([placeholder(shape, np.float32)], Scope(False, lambda draw: placeholder((), np.uint64)))[0].shape
