"""Primitives that carry Python: host steps, checks, and prescribed gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from regluon.ir import GraphError, Primitive, TensorType, Value
from regluon.ir.records import record
from regluon.primitives.constants import as_shape, checked_type, zeros_like

Gradient = Callable[..., Sequence[Value | None]]
DeviceForm = Callable[..., Sequence[Value]]


@record
class Host(Primitive):
    """A step at which the plan stops, calls `function` on arrays that it must neither change nor keep, and goes on."""

    label: str
    function: Callable[..., Any]
    types: tuple[TensorType, ...]
    gradient: Gradient | None
    stateful: bool
    on_device: DeviceForm | None = None
    is_portable: bool = False

    @property
    def name(self) -> str:
        return self.label

    @property
    def pure(self) -> bool:
        return not self.stateful

    def infer(self, *operands: TensorType) -> list[TensorType]:
        return list(self.types)

    def evaluate(self, *arrays: np.ndarray) -> list[np.ndarray]:
        try:
            results = self.function(*arrays)
        except (ValueError, IndexError, ArithmeticError) as error:
            if self.stateful:  # Such a step runs the user's code, whose errors are its own.
                raise
            raise GraphError(f"{self.label}: {error}") from error
        listed = results if isinstance(results, tuple | list) else [results]
        if [np.shape(result) for result in listed] != [expected.shape for expected in self.types]:
            raise GraphError(f"{self.label} should give {list(self.types)}, not shapes {list(map(np.shape, listed))}")
        return [np.asarray(result, expected.dtype) for result, expected in zip(listed, self.types)]

    def vjp(self, grad: Sequence[Value | None], out: Sequence[Value], *operands: Value) -> Sequence[Value | None]:
        if self.gradient is None:
            return [None] * len(operands)
        grads = [given or zeros_like(result) for given, result in zip(grad, out)]
        return self.gradient(grads, out, *operands) if len(out) > 1 else self.gradient(grads[0], out[0], *operands)

    def __repr__(self) -> str:
        return f"Host({self.label})"


@record
class CustomGradient(Primitive):
    """Its first operand, whose own history is cut. The other operands get what `gradient` prescribes."""

    gradient: Gradient | None

    def infer(self, result: TensorType, *sources: TensorType) -> TensorType:
        return result

    def evaluate(self, result: np.ndarray, *sources: np.ndarray) -> np.ndarray:
        return result

    def vjp(self, grad: Value, out: Value, result: Value, *sources: Value) -> Sequence[Value | None]:
        prescribed = self.gradient(grad, out, *sources) if self.gradient else ()
        return (None, *[gradient and After()(gradient, grad) for gradient in prescribed])

    def expand(self, result: Value, *sources: Value) -> Value:
        return result

    def __repr__(self) -> str:
        return "CustomGradient"


@record
class After(Primitive):
    """Its first operand. A prescribed gradient may ignore the head, the second, yet applies only if there is one."""

    def infer(self, gradient: TensorType, head: TensorType) -> TensorType:
        return gradient

    def evaluate(self, gradient: np.ndarray, head: np.ndarray) -> np.ndarray:
        return gradient

    def vjp(self, grad: Value, out: Value, gradient: Value, head: Value) -> tuple[Value, None]:
        return grad, None


@record
class Check(Primitive):
    """Its first operand, once every element of the second is true."""

    message: str
    error: type[Exception]

    def infer(self, x: TensorType, condition: TensorType) -> TensorType:
        return x

    def evaluate(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        if not condition.all():
            raise self.error(self.message)
        return x

    def vjp(self, grad: Value, out: Value, x: Value, condition: Value) -> tuple[Value, None]:
        return grad, None


def host(
    name: str,
    function: Callable[..., Any],
    operands: Sequence[Value],
    types: Any,
    gradient: Gradient | None = None,
    stateful: bool = False,
    on_device: DeviceForm | None = None,
    is_portable: bool = False,
) -> Any:
    """Run `function(*arrays)` as a step. `types` is one (shape, dtype), for one Value, or a list, for a tuple.

    `gradient(grad, out, *operands)` builds each operand's gradient; `grad` and `out` are sequences if there are several
    results. Without it, gradients are zero. The function must take its sizes from its arrays, since it serves every
    size of a symbolic dimension. A `stateful` step is never merged, moved out of a loop or cached.
    `on_device(types, *operands)` builds the same results from primitives, for a GPU.
    If the function `is_portable`, it takes and gives the arrays of any back end, and nothing is copied for it.
    """
    listed = types if isinstance(types, list) else [types]
    checked = tuple(checked_type(as_shape(shape), np.dtype(dtype)) for shape, dtype in listed)
    results = Host(name, function, checked, gradient, stateful, on_device, is_portable)(*operands)
    return results if isinstance(types, list) else results[0]


def custom_vjp(result: Value, sources: Sequence[Value], gradient: Gradient) -> Value:
    """`result`, differentiated by `gradient(grad, out, *sources)`, which builds a Value or None for each source."""
    return CustomGradient(gradient)(result, *sources)


def stop_gradient(x: Value) -> Value:
    return CustomGradient(None)(x)


def check(x: Value, condition: Value, message: str, error: type[Exception] = GraphError) -> Value:
    """`x`, if all of `condition` holds when the graph runs. Otherwise the call raises `error(message)`."""
    return Check(message, error)(x, condition)
