"""Functions that rearrange, repeat, join and cut arrays. Unlike NumPy's, they all return copies."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mxnet.base import numeric_types
from mxnet.numpy._creation import arange, full
from mxnet.numpy._invoke import invoke
from mxnet.numpy._methods import require_c_order
from mxnet.numpy._types import ArrayLike, Axes, Out, Results, ShapeLike, ndarray
from mxnet.numpy.multiarray import asarray

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_to",
    "column_stack", "concatenate", "dsplit", "dstack", "expand_dims", "flip", "fliplr", "flipud", "hsplit", "hstack",
    "may_share_memory", "meshgrid", "moveaxis", "ndim", "ravel", "repeat", "reshape", "resize", "roll", "rot90",
    "row_stack", "shape", "shares_memory", "size", "split", "squeeze", "stack", "swapaxes", "tile", "transpose",
    "vsplit", "vstack",
]  # fmt: skip


def shape(a: Any) -> tuple[int, ...]:
    """The length of each axis."""
    return a.shape if hasattr(a, "shape") else np.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return a.ndim if hasattr(a, "ndim") else np.ndim(a)


def size(a: ArrayLike, axis: int | None = None) -> int:
    """The number of elements, in all or along one axis."""
    return math.prod(shape(a)) if axis is None else shape(a)[axis]


def reshape(a: ArrayLike, newshape: ShapeLike, order: str = "C", out: Out = None) -> ndarray:
    """The same elements in another shape. One size may be -1, for whatever is left."""
    require_c_order(order)
    return invoke("_np_reshape", a, newshape=newshape, out=out)


def ravel(x: ArrayLike, order: str = "C") -> ndarray:
    """The elements as a vector."""
    return reshape(x, -1, order)


def squeeze(a: ArrayLike, axis: Axes = None, out: Out = None) -> ndarray:
    """Remove the given axes of length 1, or all of them."""
    return invoke("_np_squeeze", a, axis=axis, out=out)


def expand_dims(a: ArrayLike, axis: int) -> ndarray:
    """Insert an axis of length 1."""
    return invoke("expand_dims", a, axis=axis)


def atleast_1d(*arys: ArrayLike) -> Results:
    """Each array, with a scalar made a vector."""
    return invoke("_np_atleast_1d", *arys)


def atleast_2d(*arys: ArrayLike) -> Results:
    """Each array, with a scalar or a vector made a row."""
    return invoke("_np_atleast_2d", *arys)


def atleast_3d(*arys: ArrayLike) -> Results:
    """Each array, as by `atleast_2d`, and then with a last axis of length 1 if it is a matrix."""
    return invoke("_np_atleast_3d", *arys)


def transpose(a: ArrayLike, axes: Axes = None) -> ndarray:
    """Put the axes in the given order, or reverse them."""
    return invoke("_np_transpose", a, axes=axes)


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> ndarray:
    """Exchange two axes."""
    return invoke("SwapAxis", a, dim1=axis1, dim2=axis2)


def moveaxis(a: ArrayLike, source: Axes, destination: Axes) -> ndarray:
    """Move one axis or several to new places. The others keep their order."""
    return invoke("_np_moveaxis", a, source=source, destination=destination)


def flip(m: ArrayLike, axis: Axes = None, out: Out = None) -> ndarray:
    """Reverse the order of the elements along some axes, or along all."""
    return invoke("_npi_flip", m, axis=axis, out=out)


def flipud(m: ArrayLike) -> ndarray:
    """Reverse the first axis."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> ndarray:
    """Reverse the second axis."""
    return flip(m, 1)


def roll(a: ArrayLike, shift: Axes, axis: Axes = None) -> ndarray:
    """Move the elements on, along some axes or in the flattened array. Those that leave the end enter at the start."""
    return invoke("_np_roll", a, shift=shift, axis=axis)


def rot90(m: ArrayLike, k: int = 1, axes: Any = (0, 1)) -> ndarray:
    """Turn by `k` right angles, from the first of `axes` toward the second."""
    return invoke("_npi_rot90", m, k=k, axes=axes)


def broadcast_to(array: ArrayLike, shape: ShapeLike) -> ndarray:
    """Repeat an array or a number to fill a shape, in which -2 keeps a dimension."""
    return full(shape, array) if isinstance(array, numeric_types) else invoke("_npi_broadcast_to", array, shape=shape)


def broadcast_arrays(*args: ArrayLike) -> list[ndarray]:
    """The arrays, each repeated to the shape that they broadcast to together."""
    common = np.broadcast_shapes(*map(shape, args))
    return [broadcast_to(array, common) for array in args]


def meshgrid(*xi: ArrayLike, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> list[ndarray]:
    """For each vector of coordinates, a grid of them. "xy" exchanges the first two axes; `copy` has no effect."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [reshape(x, [-1 if axis == own else 1 for axis in range(len(xi))]) for x, own in zip(xi, axes)]
    return lines if sparse else broadcast_arrays(*lines)


def tile(A: ArrayLike, reps: Axes) -> ndarray:
    """Repeat the whole array along each axis."""
    return invoke("tile", A, reps=reps)


def repeat(a: ArrayLike, repeats: int | Sequence[int], axis: int | None = None) -> ndarray:
    """Repeat the elements, all equally often or each by its own count, along an axis or in the flattened array."""
    if np.ndim(repeats):
        return invoke("_npi_repeats", a, repeats=tuple(np.asarray(repeats).astype(int).tolist()), axis=axis)
    return invoke("repeat", a, repeats=np.asarray(repeats).item(), axis=axis)


def resize(a: ArrayLike, new_shape: ShapeLike) -> ndarray:
    """Fill a shape with the elements, starting again when they run out. An empty array gives zeros."""
    elements = reshape(a, (1, -1))
    positions = arange(int(np.prod(new_shape)), dtype=np.int64) % invoke("size_array", elements)
    # Modulo 0, every position is 0, where only the added zero is left.
    padded = invoke("_npi_pad", elements, pad_width=((0, 0), (0, 1)))
    return reshape(invoke("take", padded, positions, axis=1), new_shape)


def concatenate(seq: Iterable[ArrayLike], axis: int | None = 0, out: Out = None) -> ndarray:
    """Join arrays along an axis, or flattened."""
    return invoke("_npi_concatenate", *seq, axis=axis, out=out)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    """Join two arrays, flattened unless an axis is given."""
    return concatenate((arr, values), axis)


def stack(arrays: Iterable[ArrayLike], axis: int = 0, out: Out = None) -> ndarray:
    """Join arrays of one shape along a new axis."""
    return invoke("_npi_stack", *arrays, axis=axis, out=out)


def vstack(arrays: Iterable[ArrayLike], out: Out = None) -> ndarray:
    """Join along the first axis, with vectors as rows."""
    return invoke("_npi_vstack", *arrays, out=out)


row_stack = vstack


def hstack(arrays: Iterable[ArrayLike]) -> ndarray:
    """Join along the second axis, or vectors end to end."""
    return invoke("_npi_hstack", *arrays)


def dstack(arrays: Iterable[ArrayLike]) -> ndarray:
    """Join along the third axis, after `atleast_3d`."""
    return invoke("_npi_dstack", *arrays)


def column_stack(tup: Iterable[ArrayLike]) -> ndarray:
    """Join along the second axis, with vectors as columns."""
    return invoke("_npi_column_stack", *tup)


def _listed(pieces: Any) -> list[ndarray]:
    return pieces if isinstance(pieces, list) else [pieces]


def _cut(operator: str, ary: ArrayLike, cuts: ShapeLike, axis: int) -> list[ndarray]:
    if not isinstance(cuts, int | np.integer):
        return _listed(invoke(operator, ary, indices=(0, *map(int, cuts)), axis=axis))
    if cuts < 1:
        raise ValueError(f"an array cannot be split into {cuts} sections")
    return _listed(invoke(operator, ary, indices=(), sections=cuts, axis=axis))


def array_split(ary: ArrayLike, indices_or_sections: ShapeLike, axis: int = 0) -> list[ndarray]:
    """Cut an axis at the given positions, or into sections whose lengths differ by one at most."""
    return _cut("_split_v2", ary, indices_or_sections, axis)


def split(ary: ArrayLike, indices_or_sections: ShapeLike, axis: int = 0) -> list[ndarray]:
    """Cut an axis at the given positions, or into equal sections."""
    if isinstance(indices_or_sections, numbers.Integral):
        return _listed(invoke("SliceChannel", ary, num_outputs=indices_or_sections, axis=axis))
    return array_split(ary, indices_or_sections, axis)


def vsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[ndarray]:
    """`split` along the first axis."""
    return split(ary, indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[ndarray]:
    """`split` along the second axis, or along a vector."""
    return _cut("_npi_hsplit", ary, indices_or_sections, 1)


def dsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[ndarray]:
    """`split` along the third axis."""
    return _cut("_npi_dsplit", ary, indices_or_sections, 2)


def shares_memory(a: ArrayLike, b: ArrayLike, max_work: object = None) -> bool:
    """Whether two arrays have an element in common. The answer is always exact, so `max_work` has no effect."""
    return asarray(a).overlaps(asarray(b))


may_share_memory = shares_memory
