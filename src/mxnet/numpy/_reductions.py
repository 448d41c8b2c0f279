"""Functions that fold axes away. `axis` is one axis, several, or None for all."""

from __future__ import annotations

from typing import Any

from mxnet import _release as release
from mxnet.base import numeric_types
from mxnet.numpy._invoke import TENSORS, invoke, widened_integers
from mxnet.numpy._types import ArrayLike, Axes, DType, Out, Results, ndarray
from mxnet.numpy.multiarray import array
from mxnet.util import is_np_default_dtype

__all__ = [
    "all", "alltrue", "amax", "amin", "any", "argmax", "argmin", "average", "cumsum", "max", "mean", "median", "min",
    "percentile", "prod", "product", "quantile", "sometrue", "std", "sum", "var",
]  # fmt: skip


@release.arguments
def sum(
    a: ArrayLike, axis: Axes = None, dtype: DType = None, keepdims: bool = False, initial: float | None = None,
    out: Any = None,
) -> ndarray:  # fmt: skip
    """The sum. It has the dtype of `a`, or int64 for booleans, unless another is given."""
    return invoke("_np_sum", a, axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, out=out)


def prod(
    a: ArrayLike, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False, initial: Any = None
) -> ndarray:
    """The product. It has the dtype of `a`, or int64 for booleans, unless another is given."""
    return invoke("_np_prod", a, axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, out=out)


def mean(a: ArrayLike, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False) -> ndarray:
    """The mean. That of integers is float32 by default."""
    if is_np_default_dtype():
        a = widened_integers(a)
    return invoke("_npi_mean", a, axis=axis, dtype=dtype, keepdims=keepdims, out=out)


def var(
    a: ArrayLike, axis: Axes = None, dtype: DType = None, out: Out = None, ddof: int = 0, keepdims: bool = False, *,
    correction: int = 0,
) -> ndarray:  # fmt: skip
    """The sum of squared deviations from the mean, divided by their number less `ddof`, or `correction`."""
    return invoke("_npi_var", a, axis=axis, dtype=dtype, ddof=ddof or correction, keepdims=keepdims, out=out)


def std(
    a: ArrayLike, axis: Axes = None, dtype: DType = None, out: Out = None, ddof: int = 0, keepdims: bool = False, *,
    correction: int = 0,
) -> ndarray:  # fmt: skip
    """The root of `var`."""
    return invoke("_npi_std", a, axis=axis, dtype=dtype, ddof=ddof or correction, keepdims=keepdims, out=out)


@release.arguments
def max(
    a: ArrayLike, axis: Axes = None, keepdims: bool = False, out: Out = None, *, initial: float | None = None
) -> ndarray:
    """The largest element. Each element that equals it gets the whole gradient."""
    return invoke("_np_max", a, axis=axis, keepdims=keepdims, initial=initial, out=out)


@release.arguments
def min(
    a: ArrayLike, axis: Axes = None, keepdims: bool = False, out: Out = None, *, initial: float | None = None
) -> ndarray:
    """The smallest element. Each element that equals it gets the whole gradient."""
    return invoke("_np_min", a, axis=axis, keepdims=keepdims, initial=initial, out=out)


@release.arguments
def all(a: ArrayLike, axis: Axes = None, keepdims: bool = False, out: Out = None) -> ndarray:
    """Whether no element is zero."""
    return invoke("_np_all", a, axis=axis, keepdims=keepdims, out=out)


@release.arguments
def any(a: ArrayLike, axis: Axes = None, keepdims: bool = False, out: Out = None) -> ndarray:
    """Whether some element is not zero."""
    return invoke("_np_any", a, axis=axis, keepdims=keepdims, out=out)


product, amax, amin, alltrue, sometrue = prod, max, min, all, any


def argmax(a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> ndarray:
    """The int64 position of the first largest element, along an axis or in the flattened array."""
    return invoke("_npi_argmax", a, axis=axis, keepdims=keepdims, out=out)


def argmin(a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> ndarray:
    """The int64 position of the first smallest element, along an axis or in the flattened array."""
    return invoke("_npi_argmin", a, axis=axis, keepdims=keepdims, out=out)


def cumsum(a: ArrayLike, axis: int | None = None, dtype: DType = None, out: Out = None) -> ndarray:
    """Running sums, along an axis or in the flattened array."""
    return invoke("_np_cumsum", a, axis=axis, dtype=dtype, out=out)


def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None, returned: bool = False, out: Out = None
) -> Results:
    """The weighted mean, followed by the sum of the weights if `returned`. A vector of weights lies along `axis`."""
    result = invoke("_npi_average", a, weights, axis=axis, returned=returned, weighted=weights is not None, out=out)
    return tuple(result) if returned else result


def percentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, out: Out = None, overwrite_input: bool | None = None,
    interpolation: str = "linear", keepdims: bool = False,
) -> ndarray:  # fmt: skip
    """The values below which `q` percent of the elements lie. `overwrite_input` has no effect.

    Between two elements, `interpolation` is "linear", "lower", "higher", "nearest" or "midpoint".
    """
    number, tensor = (float(q), None) if isinstance(q, numeric_types) else (None, q)
    options = {"axis": axis, "interpolation": interpolation, "keepdims": keepdims}
    return invoke("_npi_percentile", a, tensor, q_scalar=number, out=out, **options)


def quantile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, out: Out = None, overwrite_input: bool | None = None,
    interpolation: str = "linear", keepdims: bool = False,
) -> ndarray:  # fmt: skip
    """As `percentile`, with `q` between 0 and 1."""
    fraction: Any = q if isinstance(q, (*numeric_types, *TENSORS)) else array(q, "float64")
    return percentile(a, fraction * 100, axis, out, overwrite_input, interpolation, keepdims)


def median(
    a: ArrayLike, axis: Axes = None, out: Out = None, overwrite_input: bool | None = None, keepdims: bool = False
) -> ndarray:
    """The middle element, or the mean of the two in the middle. `overwrite_input` has no effect."""
    return percentile(a, 50, axis, out, overwrite_input, keepdims=keepdims)
