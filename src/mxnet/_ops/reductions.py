"""Operators that fold axes away."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np

from mxnet._ops.common import ShapeConvention, along, counting_dtype, derive, flat, in_floats, numbered
from mxnet._ops.schema import Dtypes, Operator, operator
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Value
from regluon.primitives.reduction import Axes

Fold = Callable[[Value, Any, bool], Value]
"""(data, axes, keepdims) -> result"""


class Reduction(ShapeConvention):
    axis: tuple[int, ...] | None = None
    keepdims: bool = False
    exclude: bool = False
    fold: ClassVar[Fold]

    def lower(self, data: Value) -> Value:
        axes = self.axis or None
        if axes and self.exclude:
            kept = {P.normalize_axis(axis, data.ndim) for axis in axes}
            axes = tuple(axis for axis in range(data.ndim) if axis not in kept)
        return self.boxed(type(self).fold(data, axes, self.keepdims))


def _ignoring_nan(fold: Fold, neutral: int) -> Fold:
    return lambda x, axes, keepdims: fold(P.where(P.isnan(x), neutral, x), axes, keepdims)


def _mean(x: Value, axes: Axes, keepdims: bool) -> Value:
    wide = x if is_float(x.dtype) else P.cast(x, np.int64)
    return P.cast(P.reduce_mean(wide, axes, keepdims), x.dtype)


_FOLDS: dict[str, tuple[str, Fold]] = {
    "sum sum_axis": ("The sum", P.reduce_sum),
    "mean": ("The mean", _mean),
    "prod": ("The product", P.reduce_prod),
    "max max_axis": ("The largest element", P.reduce_max),
    "min min_axis": ("The smallest element", P.reduce_min),
    "nansum": ("The sum of all but NaNs", _ignoring_nan(P.reduce_sum, 0)),
    "nanprod": ("The product of all but NaNs", _ignoring_nan(P.reduce_prod, 1)),
    "_square_sum": ("The sum of squares", lambda x, axes, keepdims: P.reduce_sum(x * x, axes, keepdims)),
}

for _names, (_meaning, _fold) in _FOLDS.items():
    _doc = f"{_meaning} over `axis`, or with `exclude` over the other axes. No axis means all of them."
    derive(Reduction, _names.split(), _doc, fold=_fold)


@operator("norm")
class Norm(ShapeConvention):
    """The sum of magnitudes (ord=1), or the root of the sum of squares (ord=2), over `axis` or the whole array."""

    ord: Literal[1, 2] = 2
    axis: tuple[int, ...] | None = None
    out_dtype: np.dtype | None = None
    keepdims: bool = False

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return self.out_dtype or inputs[0]

    def lower(self, data: Value) -> Value:
        wide = P.cast(data, np.float64)  # Squares overflow long before the norm does.
        total = P.reduce_sum(wide * wide if self.ord == 2 else P.absolute(wide), self.axis or None, self.keepdims)
        dtype = data.dtype if self.out_dtype is None else self.out_dtype
        return self.boxed(P.cast(P.sqrt(total) if self.ord == 2 else total, dtype))


@operator("moments")
class Moments(ShapeConvention):
    """The mean and the biased variance over `axes`, or over the whole array."""

    outputs = numbered(2)
    axes: tuple[int, ...] | None = None
    keepdims: bool = False

    def lower(self, data: Value) -> list[Value]:
        return [self.boxed(in_floats(moment)(data)) for moment in (self._mean, self._variance)]

    def _mean(self, x: Value) -> Value:
        return P.reduce_mean(x, self.axes or None, self.keepdims)

    def _variance(self, x: Value) -> Value:
        deviation = x - P.reduce_mean(x, self.axes or None, True)
        return self._mean(deviation * deviation)


class ArgExtreme(ShapeConvention):
    axis: int | None = None
    keepdims: bool = False
    find: ClassVar[Fold]

    def lower(self, data: Value) -> Value:
        find = type(self).find
        if self.axis is None:
            position = P.reshape(find(flat(data), 0, False), (1,) * data.ndim * self.keepdims)
        else:
            position = find(data, self.axis, self.keepdims)
        return self.boxed(P.cast(position, data.dtype))


for _name, _meaning, _fold in (("argmax", "largest", P.argmax), ("argmin", "smallest", P.argmin)):
    _doc = (
        f"The position of the first {_meaning} element along `axis`, or in the flattened array, in the input's dtype."
    )
    derive(ArgExtreme, [_name], _doc, find=_fold)


@operator("argmax_channel")
class ArgmaxChannel(Operator):
    """argmax along axis 1."""

    def lower(self, data: Value) -> Value:
        return P.cast(P.argmax(data, 1), data.dtype)


@operator("_np_cumsum", "cumsum")
class CumSum(Operator):
    """Running sums along `axis`, or along the flattened array."""

    inputs = ("a",)
    axis: int | None = None
    dtype: np.dtype | None = None

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return inputs[0] and counting_dtype(inputs[0])

    def lower(self, a: Value) -> Value:
        return P.cumsum(*along(P.cast(a, self.dtype or counting_dtype(a.dtype)), self.axis))
