"""Pooling over [batch, *space, channel], and its gradient."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from regluon.ir import GraphError, Primitive, Shape, TensorType, Value
from regluon.ir.records import record
from regluon.primitives.assembly import pad
from regluon.primitives.constants import constant
from regluon.primitives.elementwise import Pointwise, add, cast, equal, isnan, maximum, where
from regluon.primitives.normalization import widened
from regluon.primitives.reduction import Reduce, identity, reduce_min, reduce_sum
from regluon.primitives.sliding import Geometry, Padding
from regluon.primitives.views import reshape

TAP = np.dtype(np.int32)


@record
class Pool(Primitive):
    """The sum or the maximum of each window. Padding takes no part."""

    combine: Pointwise
    geometry: Geometry
    kernel: tuple[int, ...]

    @property
    def tap_axes(self) -> tuple[int, ...]:
        return tuple(range(len(self.kernel) + 1, 2 * len(self.kernel) + 1))

    def tap_numbers(self) -> np.ndarray:
        return np.arange(math.prod(self.kernel), dtype=TAP).reshape(*self.kernel, 1)

    def shifted_arrays(self, x: np.ndarray) -> list[np.ndarray]:
        """What each tap meets."""
        padded = self.geometry.pad_array(x, identity(self.combine, x.dtype))
        return [
            padded[region]
            for _, region in self.geometry.taps(self.kernel, self.geometry.positions(x.shape, self.kernel))
        ]

    def windows(self, x: Value) -> Value:
        return self.geometry.windows(x, self.kernel, identity(self.combine, x.dtype))

    def infer(self, x: TensorType) -> TensorType:
        return TensorType((x.shape[0], *self.geometry.positions(x.shape, self.kernel), x.shape[-1]), x.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return functools.reduce(self.combine.function, self.shifted_arrays(x))

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        winners = [PoolWinner(self)(x)] if self.combine is maximum else []
        return (Unpool(self, x.shape[1:-1])(grad, *winners),)

    def expand(self, x: Value) -> Value:
        return reshape(Reduce(self.combine, self.tap_axes)(self.windows(x)), self.infer(x.type).shape)


@record
class PoolWinner(Primitive):
    """The number of the first tap that meets each window's maximum."""

    pool: Pool

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(self.pool.infer(x).shape, TAP)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.argmax(self.pool.shifted_arrays(x), 0).astype(TAP)

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[None]:
        return (None,)

    def expand(self, x: Value) -> Value:
        windows, numbers = self.pool.windows(x), self.pool.tap_numbers()
        wins = equal(windows, Reduce(maximum, self.pool.tap_axes)(windows)) | isnan(windows)
        return reduce_min(where(wins, constant(numbers), numbers.size), self.pool.tap_axes)


@record
class Unpool(Primitive):
    """Adds each window's element to all of its taps or, given winners, to the winning one."""

    pool: Pool
    space: Shape

    def infer(self, grad: TensorType, winners: TensorType | None = None) -> TensorType:
        x = TensorType((grad.shape[0], *self.space, grad.shape[-1]), grad.dtype)
        if self.pool.infer(x) != grad or winners not in (None, TensorType(grad.shape, TAP)):
            raise GraphError(f"cannot spread {grad} over {self.space}")
        return x

    def evaluate(self, grad: np.ndarray, winners: np.ndarray | None = None) -> np.ndarray:
        numbers = self.pool.tap_numbers()

        def share(tap: tuple[int, ...]) -> np.ndarray:
            return grad if winners is None else np.where(winners == numbers[tap], grad, grad.dtype.type(0))

        shape = (len(grad), *self.space, grad.shape[-1])
        return self.pool.geometry.spread_array(shape, grad.dtype, self.pool.kernel, share)

    def vjp(self, grad: Value, out: Value, source: Value, winners: Value | None = None) -> tuple[Value | None, ...]:
        if winners is None:
            return (self.pool(grad),)
        padded = pad(grad, [(0, 0), *self.pool.geometry.padding, (0, 0)])
        taps = enumerate(self.pool.geometry.taps(self.pool.kernel, source.shape[1:-1]))
        return functools.reduce(add, [where(equal(winners, n), padded[region], 0) for n, (_, region) in taps]), None

    def expand(self, grad: Value, *winners: Value) -> Value:
        def combine(taps: tuple[slice, ...], near: Value, near_winners: Value | None = None) -> Value:
            if near_winners:
                near = where(equal(near_winners, constant(self.pool.tap_numbers()[taps])), near, 0)
            return reduce_sum(near, self.pool.tap_axes)

        return self.pool.geometry.spread([grad, *winners], self.pool.kernel, self.infer(grad.type), combine)


def _pool(combine: Pointwise, x: Value, kernel: Sequence[int], strides: Sequence[int], padding: Padding) -> Value:
    geometry = Geometry.of(len(kernel), strides, padding)
    return cast(Pool(combine, geometry, tuple(map(int, kernel)))(widened(x)), x.dtype)


def max_pool(x: Value, kernel: Sequence[int], strides: Sequence[int] = (), padding: Padding = ()) -> Value:
    """The first of equal maxima gets the gradient. To round the count of windows up, pad stride - 1 more after."""
    return _pool(maximum, x, kernel, strides, padding)


def sum_pool(x: Value, kernel: Sequence[int], strides: Sequence[int] = (), padding: Padding = ()) -> Value:
    return _pool(add, x, kernel, strides, padding)
