"""Saving, loading and sharing `mx.np` arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._formats import npz
from mxnet._formats.files import PathLike
from mxnet.numpy.multiarray import ndarray
from mxnet.util import np_shape

__all__ = ["from_dlpack", "from_numpy", "load", "save", "savez"]


def save(file: PathLike, arr: Any) -> None:
    """Save an array, a list of them, or a dict of them by name, in the format of `mx.nd.save`."""
    with np_shape():
        nd.save(file, arr)


def savez(file: PathLike, *args: nd.NDArray, **kwds: nd.NDArray) -> None:
    """Save arrays as an npz archive, which NumPy reads too. Those without a name become arr_0, arr_1 and so on."""
    arrays = {f"arr_{position}": array for position, array in enumerate(args)}
    if taken := arrays.keys() & kwds.keys():
        raise ValueError(f"{', '.join(sorted(taken))} would name two arrays")
    for name, array in (arrays := arrays | kwds).items():
        if not isinstance(array, nd.NDArray):
            raise TypeError(f"savez takes arrays, but {name} is a {type(array).__name__}")
    npz.save(file, {name: array.asnumpy() for name, array in arrays.items()})


def load(file: PathLike) -> Any:
    """The arrays in a file of any of MXNet's formats: a dict if they were saved with names, else a list."""
    with np_shape():
        loaded = nd.load(file)
    if isinstance(loaded, dict):
        return {name: array.as_np_ndarray() for name, array in loaded.items()}
    return [array.as_np_ndarray() for array in loaded]


def from_numpy(ndarray_: np.ndarray, zero_copy: bool = True) -> ndarray:
    """As `mx.nd.from_numpy`."""
    return nd.from_numpy(ndarray_, zero_copy).as_np_ndarray()


def from_dlpack(dlpack: Any) -> ndarray:
    """As `mx.nd.from_dlpack`."""
    return nd.from_dlpack(dlpack).as_np_ndarray()
