"""Saving and loading arrays."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet._formats import params
from mxnet._formats.files import PathLike, path_name
from mxnet.base import MXNetError
from mxnet.context import gpu, num_gpus
from mxnet.ndarray.creation import array, empty, zeros
from mxnet.ndarray.ndarray import NDArray
from mxnet.util import is_np_shape

__all__ = ["array", "empty", "load", "load_frombuffer", "save", "zeros"]

Stored = np.ndarray | params.Sparse


def load(fname: PathLike) -> Any:
    """The arrays in a file: a dict if they were saved with names, else a list.

    One that was saved from a GPU goes back to that GPU if it exists. The rest are on the CPU.
    """
    gpus: params.Gpus = {}
    return _as_arrays(params.load(fname, is_np_shape(), gpus), path_name(fname), gpus)


def load_frombuffer(buf: bytes | bytearray | memoryview) -> Any:
    """As `load`, from a file's content."""
    gpus: params.Gpus = {}
    return _as_arrays(params.read(io.BytesIO(buf), "the buffer", is_np_shape(), gpus), "the buffer", gpus)


def _as_arrays(records: params.Records, name: str, gpus: params.Gpus) -> Any:
    present = range(num_gpus() if gpus else 0)

    def as_array(position: int, record: params.Record) -> NDArray:
        try:
            array = _sparse_array(record) if isinstance(record, params.Sparse) else NDArray(record)
            return array.as_in_context(gpu(gpus[position])) if gpus.get(position) in present else array
        except MXNetError as error:
            raise MXNetError(f"cannot load arrays from {name}: {error}") from None

    if isinstance(records, dict):
        return {key: as_array(position, record) for position, (key, record) in enumerate(records.items())}
    return [as_array(position, record) for position, record in enumerate(records)]


def _sparse_array(record: params.Sparse) -> NDArray:
    from mxnet.ndarray.sparse._arrays import from_record  # Dense programs are spared its import.

    return from_record(record)


def save(fname: PathLike, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Save an array, a list of them, or a dict of them by name. If that fails, the old file is left as it was."""
    records: list[Stored] | dict[str, Stored]
    if isinstance(data, Mapping):
        if not all(isinstance(key, str) for key in data):
            raise TypeError("save needs the names of arrays to be strings")
        records = {key: _as_record(value) for key, value in data.items()}
    elif isinstance(data, NDArray | list | tuple):
        records = [_as_record(value) for value in ([data] if isinstance(data, NDArray) else data)]
    else:
        raise ValueError(f"save takes an NDArray, a list of them or a dict of them, not {type(data).__name__}")
    arrays = data.values() if isinstance(data, Mapping) else [data] if isinstance(data, NDArray) else data
    gpus = {position: x.context.device_id for position, x in enumerate(arrays) if x.context.device_type == "gpu"}
    params.save(fname, records, is_np_shape() or any(array._is_numpy for array in arrays), gpus)


def _as_record(value: object) -> Stored:
    if not isinstance(value, NDArray):
        raise TypeError(f"save takes NDArrays, not {type(value).__name__}")
    return value.host_values() if value._is_dense else value._record()  # type: ignore[attr-defined]
