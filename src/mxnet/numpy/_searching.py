"""Functions that sort, find, count and take elements."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from mxnet import _release as release
from mxnet.numpy._invoke import TENSORS, invoke, is_symbolic
from mxnet.numpy._methods import require_c_order
from mxnet.numpy._shapes import ravel
from mxnet.numpy._types import ArrayLike, Out, Place, Results, ShapeLike, ndarray
from mxnet.numpy.multiarray import array

__all__ = [
    "argsort", "bincount", "diag_indices_from", "flatnonzero", "histogram", "nonzero", "sort", "take", "tril_indices",
    "triu_indices", "unique", "unique_all", "unique_inverse", "unique_values", "unravel_index",
]  # fmt: skip


def _require_no_fields(order: object) -> None:
    if order is not None:
        raise NotImplementedError("arrays have no fields to order by")


def _by_axis(coordinates: Any) -> Results:
    """A tuple of the rows. A symbol's number of rows is not known, so it stays whole."""
    return coordinates if is_symbolic(coordinates) else tuple(coordinates)


def _as_indices(indices: ArrayLike) -> Any:
    return indices if isinstance(indices, TENSORS) else array(indices, np.int64)


@release.arguments
def sort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: object = None, descending: bool = False,
    stable: bool = True,
) -> ndarray:  # fmt: skip
    """The elements in order, along an axis or flattened. The sort is always stable, whatever `kind` or `stable` say."""
    _require_no_fields(order)
    return invoke("sort", a, axis=axis, is_ascend=not descending)


@release.arguments
def argsort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: object = None, descending: bool = False,
    stable: bool = True,
) -> ndarray:  # fmt: skip
    """The int64 positions that `sort` takes the elements from."""
    _require_no_fields(order)
    return invoke("argsort", a, axis=axis, is_ascend=not descending, dtype="int64")


def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None, mode: str = "raise", out: Out = None) -> ndarray:
    """The slices at `indices`, along an axis or flattened. Outside [0, length), `mode` may "wrap" or "clip" them."""
    return invoke("take", ravel(a) if axis is None else a, _as_indices(indices), axis=axis or 0, mode=mode, out=out)


def nonzero(a: ArrayLike) -> Results:
    """For each axis, the int64 coordinates of the elements that are not zero."""
    return _by_axis(invoke("_npx_nonzero", a).T)


def flatnonzero(a: ArrayLike) -> ndarray:
    """The positions, in the flattened array, of the elements that are not zero."""
    return invoke("_npx_nonzero", invoke("_np_reshape", a, newshape=-1))[:, 0]


def unique(
    ar: ArrayLike, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False,
    axis: int | None = None,
) -> Results:  # fmt: skip
    """The different elements, or slices along an axis, in order.

    On request there follow where each first occurs, which of them each element is, and how often each occurs.
    """
    result = invoke(
        "_npi_unique",
        ar,
        return_index=return_index,
        return_inverse=return_inverse,
        return_counts=return_counts,
        axis=axis,
    )
    return tuple(result) if isinstance(result, list) else result


class UniqueAll(NamedTuple):
    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueInverse(NamedTuple):
    values: ndarray
    inverse_indices: ndarray


def unique_all(x: ndarray) -> UniqueAll:
    """All four results of `unique`, with the inverse in the shape of `x`."""
    values, firsts, inverse, counts = invoke(
        "_npi_unique", x, return_index=True, return_inverse=True, return_counts=True
    )
    return UniqueAll(values, firsts, invoke("reshape_like", inverse, x), counts)


def unique_inverse(x: ndarray) -> UniqueInverse:
    """The different elements, and in the shape of `x` which of them each element is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: ndarray) -> Results:
    """The different elements, in order."""
    return unique(x)


def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> ndarray:
    """How often each integer from 0 up occurs in a vector, or the sum of its weights."""
    return invoke("_npi_bincount", _as_indices(x), weights, minlength=minlength, has_weights=weights is not None)


def histogram(
    a: ArrayLike, bins: Any = 10, range: tuple[float, float] | None = None, normed: bool | None = None,
    weights: ArrayLike | None = None, density: Any = None,
) -> tuple[ndarray, ndarray]:  # fmt: skip
    """The count of elements in each bin, and the bins' edges. `bins` are those edges, or a number of equal bins.

    Equal bins span `range`. An array, though not a symbol, may leave that to its extremes.
    """
    if normed or density or weights is not None or isinstance(bins, str):
        raise NotImplementedError("histogram() only counts, in bins that are given by number or by their edges")
    if not isinstance(bins, numbers.Integral):
        return tuple(invoke("_histogram", a, bins))
    if range is None:
        if is_symbolic(a):
            raise NotImplementedError("histogram() of a symbol needs a range")
        elements = ravel(a)
        range = (elements.min().item(), elements.max().item()) if elements.size else (0, 1)
    return tuple(invoke("_histogram", a, bin_cnt=bins, range=range))


def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> Results:
    """For each axis of `shape`, the int64 coordinates of positions in its flattened form."""
    require_c_order(order)
    if isinstance(indices, numbers.Integral):
        return np.unravel_index(int(indices), shape)
    positions = _as_indices(indices).astype(np.int64)
    inside = (positions >= 0) * (positions < np.prod(shape))
    passed = invoke("_npx_constraint_check", inside, msg=f"unravel_index: an index is out of range for shape {shape}")
    return _by_axis(invoke("_unravel_index", positions * passed, shape=shape))


def diag_indices_from(arr: ArrayLike) -> Results:
    """For each axis, the coordinates of the main diagonal of an array whose axes all have one length."""
    return _by_axis(invoke("_npi_diag_indices_from", arr))


def tril_indices(n: int, k: int = 0, m: int | None = None, device: Place = None) -> Results:
    """The rows and the columns of the elements on and below diagonal `k` of an n by m matrix."""
    return tuple(array(axis, np.int64, device) for axis in np.tril_indices(n, k, m))


def triu_indices(n: int, k: int = 0, m: int | None = None, device: Place = None) -> Results:
    """The rows and the columns of the elements on and above diagonal `k` of an n by m matrix."""
    return tuple(array(axis, np.int64, device) for axis in np.triu_indices(n, k, m))
