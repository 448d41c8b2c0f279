"""Functions that lengthen or shorten an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.base import numeric_types
from mxnet.numpy._invoke import TENSORS, invoke
from mxnet.numpy._shapes import concatenate, resize
from mxnet.numpy._types import ArrayLike, ShapeLike, ndarray
from mxnet.numpy.multiarray import array, asarray

__all__ = ["delete", "diff", "ediff1d", "fill_diagonal", "insert", "pad"]


def _places(obj: Any) -> tuple[str, Any, dict[str, object]]:
    """How an operator is told some positions: the kind of `obj`, an input or None, and attributes."""
    if isinstance(obj, slice):
        return "slice", None, {"start": obj.start, "stop": obj.stop, "step": 1 if obj.step is None else obj.step}
    if isinstance(obj, numeric_types):
        return "scalar", None, {"int_ind": obj}
    return "tensor", obj if isinstance(obj, TENSORS) else array(obj, np.asarray(obj).dtype), {}


def _number_or_array(value: Any) -> tuple[float | None, Any]:
    return (float(value), None) if isinstance(value, numeric_types) else (None, value)


def _given(*inputs: Any) -> list[ndarray]:
    return [value for value in inputs if value is not None]


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> ndarray:
    """Put values before the positions that an integer, a slice or an array gives, along an axis or flattened."""
    (kind, positions, attributes), (number, tensor) = _places(obj), _number_or_array(values)
    return invoke(f"_npi_insert_{kind}", *_given(arr, tensor, positions), val=number, axis=axis, **attributes)


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> ndarray:
    """Remove the positions that an integer, a slice or an array gives, along an axis or flattened.

    In an array of positions, those that are negative or too large are ignored.
    """
    _, positions, attributes = _places(obj)
    return invoke("_npi_delete", arr, positions, axis=axis, **attributes)


def fill_diagonal(a: ndarray, val: ArrayLike, wrap: bool = False) -> None:
    """Write values, repeated as needed, along the main diagonal. With `wrap`, it starts anew down a tall matrix."""
    is_diagonal = np.zeros(a.shape, bool)
    np.fill_diagonal(is_diagonal, True, wrap)
    places = np.nonzero(is_diagonal)
    a[places] = resize(asarray(val, a.dtype), places[0].shape)


def pad(
    x: ArrayLike, pad_width: ShapeLike | Sequence[Sequence[int]], mode: str = "constant", *, constant_values: float = 0,
    reflect_type: str = "even",
) -> ndarray:  # fmt: skip
    """Add a border: a "constant", the "edge", the "maximum" or "minimum", or a "reflect" or "symmetric" mirror image.

    `pad_width` is (before, after) for each axis, one such pair for all, or one number.
    """
    widths = np.atleast_2d(pad_width)
    pairs = tuple(map(tuple, np.broadcast_to(widths, (len(widths), 2)).tolist()))
    return invoke("_npi_pad", x, pad_width=pairs, mode=mode, constant_value=constant_values, reflect_type=reflect_type)


def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> ndarray:
    """Each element less the one before it, `n` times over. Arrays or numbers to join to either end come first."""
    if prepend is not None or append is not None:
        edge = invoke("slice_axis", a, axis=axis, begin=0, end=1)
        first, last = (
            invoke("_npi_full_like", edge, fill_value=end) if isinstance(end, numeric_types) else end
            for end in (prepend, append)
        )
        a = concatenate(_given(first, a, last), axis)
    return invoke("_npi_diff", a, n=n, axis=axis)


def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> ndarray:
    """The differences of the flattened array, with numbers or arrays joined to the ends of the result."""
    (first, head), (last, tail) = _number_or_array(to_begin), _number_or_array(to_end)
    given: dict[str, object] = {"to_begin_arr_given": head is not None, "to_end_arr_given": tail is not None}
    return invoke("_npi_ediff1d", *_given(ary, head, tail), to_begin_scalar=first, to_end_scalar=last, **given)
