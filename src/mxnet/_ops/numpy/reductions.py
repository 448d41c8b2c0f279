"""Operators that fold axes away. No `axis` means all of them, but an empty one means none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from mxnet._ops.casts import Cast
from mxnet._ops.common import InvalidValue, derive, expect, flat, numbered
from mxnet._ops.layer import widen
from mxnet._ops.numpy.common import INT64, Promoting, counted, floating, promoted, to_end
from mxnet._ops.numpy.elementwise import truth
from mxnet._ops.reductions import Fold
from mxnet._ops.schema import BOOL, Operator, operator
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Dim, Value
from regluon.primitives.elementwise import Pointwise
from regluon.primitives.reduction import collapsed, normalize_axes


class Reduction(Operator):
    inputs: ClassVar[tuple[str, ...]] = ("a",)
    axis: tuple[int, ...] | None = None
    keepdims: bool = False

    def count(self, a: Value) -> Dim:
        """How many elements go into each of the result."""
        return math.prod(a.shape[axis] for axis in normalize_axes(self.axis, a.ndim))


class Accumulation(Promoting, Reduction):
    """Base of reductions that accumulate in a wide dtype, and then convert to `dtype`."""

    dtype: np.dtype | None = None

    def result_dtype(self, a: Value) -> np.dtype:
        return self.dtype or self.of_elements(a).dtype

    @staticmethod
    def accumulator(a: Value, dtype: np.dtype) -> Value:
        if not is_float(a.dtype):
            return P.cast(a, np.float64 if is_float(dtype) else INT64)
        return P.cast(a, np.float64) if dtype == np.float64 else widen(a)

    def of_elements(self, *elements: Value) -> Value:
        return floating(*elements)


class Total(Accumulation):
    initial: float | None = None
    fold: ClassVar[Fold]
    combine: ClassVar[Pointwise]

    def of_elements(self, *elements: Value) -> Value:
        return counted(*elements)

    def lower(self, a: Value) -> Value:
        dtype = self.result_dtype(a)
        total = type(self).fold(self.accumulator(a, dtype), self.axis, self.keepdims)
        return Cast(dtype=dtype).lower(total if self.initial is None else self.combine(total, self.initial))


derive(Total, ["_np_sum", "_npi_sum"], "The sum, added to `initial`.", fold=P.reduce_sum, combine=P.add)
derive(Total, ["_np_prod", "_npi_prod"], "The product, times `initial`.", fold=P.reduce_prod, combine=P.multiply)


@operator("_npi_mean")
class Mean(Accumulation):
    """The mean: by default float32 for integers. `initial` must not be given."""

    initial: float | None = None

    def lower(self, a: Value) -> Value:
        expect(self.initial is None, "a mean has no initial value")
        dtype = self.result_dtype(a)
        total = P.reduce_sum(self.accumulator(a, dtype), self.axis, self.keepdims)
        if not is_float(total.dtype):
            total = P.cast(P.cast(total, dtype), INT64)  # As in NumPy, the sum is one of `dtype`, and may wrap.
        return Cast(dtype=dtype).lower(total / self.count(a))


@operator("_npi_var")
class Variance(Accumulation):
    """The sum of squared deviations from the mean, over their number less `ddof`."""

    hidden_outputs = 1
    ddof: int = 0

    def spread(self, a: Value) -> Value:
        deviation = a - P.reduce_mean(a, self.axis, True)
        return P.reduce_sum(deviation * deviation, self.axis, self.keepdims) / max(self.count(a) - self.ddof, 0)

    def lower(self, a: Value) -> Value:
        dtype = self.result_dtype(a)
        return P.cast(self.spread(self.accumulator(floating(a), dtype)), dtype)


@operator("_npi_std")
class StandardDeviation(Variance):
    """The root of the variance."""

    def spread(self, a: Value) -> Value:
        return P.sqrt(super().spread(a))


class Extreme(Reduction):
    initial: float | None = None
    fold: ClassVar[Fold]
    combine: ClassVar[Pointwise]

    def lower(self, a: Value) -> Value:
        if self.initial is not None and self.count(a) == 0:
            return P.full_like(P.reduce_sum(a, self.axis, self.keepdims), self.initial)
        extreme = type(self).fold(a, self.axis, self.keepdims)
        return extreme if self.initial is None else self.combine(extreme, self.initial)


derive(Extreme, ["_np_max", "_npi_max"], "The largest element or `initial`.", fold=P.reduce_max, combine=P.maximum)
derive(Extreme, ["_np_min", "_npi_min"], "The smallest element or `initial`.", fold=P.reduce_min, combine=P.minimum)


@operator("_np_any", "_npi_any")
class AnyTrue(Reduction):
    """Whether any element is not zero."""

    fixed_dtype = BOOL
    inputs = ("data",)

    def lower(self, data: Value) -> Value:
        return P.reduce_sum(P.cast(truth(data), INT64), self.axis, self.keepdims) > 0


@operator("_np_all", "_npi_all")
class AllTrue(AnyTrue):
    """Whether no element is zero."""

    def lower(self, data: Value) -> Value:
        return ~super().lower(~truth(data))


class ArgExtreme(Operator):
    fixed_dtype = INT64
    axis: int | None = None
    keepdims: bool = False
    find: ClassVar[Fold]

    def lower(self, data: Value) -> Value:
        if self.axis is None or data.ndim == 0:
            return P.reshape(type(self).find(flat(data), self.axis or 0, False), (1,) * data.ndim * self.keepdims)
        return type(self).find(data, self.axis, self.keepdims)


derive(ArgExtreme, ["_npi_argmax"], "The int64 position of the first largest element.", find=P.argmax)
derive(ArgExtreme, ["_npi_argmin"], "The int64 position of the first smallest element.", find=P.argmin)


@operator("_npi_average")
class Average(Promoting):
    """The weighted mean and, if `returned`, the sum of the weights. These have the shape of `a`, or of its one axis."""

    inputs = ("a", "weights")
    axis: tuple[int, ...] | None = None
    returned: bool = False
    weighted: bool = True

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.weighted else ("a",)

    def output_names(self) -> tuple[str, ...]:
        return numbered(1 + self.returned)

    def of_elements(self, *elements: Value) -> Value:
        return promoted(floating(elements[0]), *elements[1:])[0]

    def lower(self, a: Value, weights: Value | None = None) -> Sequence[Value]:
        a, weights = promoted(floating(a), P.full_like(floating(a), 1) if weights is None else weights)
        if weights.shape != a.shape:
            axes = normalize_axes(self.axis, a.ndim)
            fits = len(axes) == 1 and weights.shape == (a.shape[axes[0]],)
            expect(fits, "the weights must have the shape of a, or be a vector along the one axis that is given")
            weights = P.broadcast_to(P.reshape(weights, weights.shape + (1,) * (a.ndim - axes[0] - 1)), a.shape)
        total = P.reduce_sum(weights, self.axis)
        return [P.reduce_sum(a * weights, self.axis) / total, P.stop_gradient(total)][: 1 + self.returned]


@operator("_npi_percentile")
class Percentile(Promoting, Reduction):
    """The values below which q percent of the elements lie. The axes of q come first in the result."""

    inputs = ("a", "q")
    interpolation: Literal["higher", "linear", "lower", "midpoint", "nearest"] = "linear"
    q_scalar: float | None = None

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.q_scalar is None else ("a",)

    def of_elements(self, *elements: Value) -> Value:
        return widen(elements[0])

    def lower(self, a: Value, q: Value | None = None) -> Value:
        axes, count = normalize_axes(self.axis, a.ndim), self.count(a)
        expect(count > 0, "an empty axis has no percentile")
        moved = to_end(widen(a), axes)
        lines = P.moveaxis(P.reshape(moved, (*moved.shape[: a.ndim - len(axes)], count)), -1, 0)
        ordered = P.gather(lines, P.argsort(lines, 0), 0)
        q = P.full((), self.q_scalar or 0, np.float64) if q is None else P.cast(q, np.float64)
        q = P.check(q, (q >= 0) & (q <= 100), f"{self.name}: q must lie between 0 and 100 percent", InvalidValue)
        result = P.where(P.isnan(ordered[-1]), math.nan, self._at(ordered, q * (count - 1) / 100))
        return P.reshape(result, q.shape + collapsed(a.shape, axes)) if self.keepdims else result

    def _at(self, ordered: Value, position: Value) -> Value:
        if rounding := {"lower": P.floor, "higher": P.ceil, "nearest": P.rint}.get(self.interpolation):
            return P.take(ordered, rounding(position))
        below, above = P.take(ordered, P.floor(position)), P.take(ordered, P.ceil(position))
        share = position - P.floor(position) if self.interpolation == "linear" else P.full_like(position, 0.5)
        share = P.reshape(P.cast(share, ordered.dtype), position.shape + (1,) * (ordered.ndim - 1))
        return P.where(P.equal(share, 0), below, below * (1 - share) + above * share)
