"""`.params` files: MXNet's binary list of arrays in each layout, MXNet 2.0's npy and npz files, and safetensors."""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np

from mxnet._formats import safetensors
from mxnet._formats.checkpoints import forget_graph
from mxnet._formats.files import PathLike, atomic_write, diagnose, open_binary, path_name, recovery_advice
from mxnet._formats.stored_arrays import MAX_RANK, Record, Records, Sparse, read_values
from mxnet.base import STORAGE_TYPES, MXNetError, dtype_of_flag, flag_of

_LIST_MAGIC = 0x112
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_CPU, _GPU = 1, 2
Gpus = dict[int, int]
"""The GPU that an array was on, if any, by the array's position in the file."""
_INDEX_ARRAYS = {"default": 0, "row_sparse": 1, "csr": 2}


class _Reader:
    """Reads the binary layouts, checking every size against the bytes that are left before it allocates."""

    def __init__(self, file: BinaryIO, np_shape: bool | None, gpus: Gpus | None = None) -> None:
        self.file, self.np_shape, self.gpus = file, np_shape, gpus
        self.left = file.seek(0, io.SEEK_END)
        file.seek(0)

    def claim(self, size: int, what: str) -> None:
        if size > self.left:
            raise ValueError(f"the file is truncated: {what} needs {size} bytes, but only {self.left} are left")
        self.left -= size

    def read(self, size: int, what: str) -> bytes:
        self.claim(size, what)
        return self.file.read(size)

    def numbers(self, code: str, count: int, what: str) -> tuple[int, ...]:
        return struct.unpack(f"<{count}{code}", self.read(count * struct.calcsize(code), what))

    def number(self, code: str, what: str) -> int:
        return self.numbers(code, 1, what)[0]

    def shape(self, rank: int | None = None, code: str = "q") -> tuple[int, ...] | None:
        """None for a shape that is not fully known."""
        rank = self.number("i", "a rank") if rank is None else rank
        if not -1 <= rank <= MAX_RANK:
            raise ValueError(f"an array claims {rank} dimensions; the limit is {MAX_RANK}")
        shape = self.numbers(code, max(rank, 0), "a shape")
        if any(size < -1 for size in shape):
            raise ValueError(f"an array claims the shape {shape}")
        return None if rank < 0 or -1 in shape else shape

    def values(self, shape: tuple[int, ...] | None, flag: int) -> np.ndarray:
        dtype = dtype_of_flag(flag)
        if dtype is None:
            raise ValueError(f"an array has the unknown dtype flag {flag}")
        if shape is None:
            raise ValueError("part of a sparse array has no shape")
        self.claim(math.prod(shape) * dtype.itemsize, f"an array of shape {shape}")
        return read_values(self.file, shape, dtype)

    def record(self, position: int = 0) -> Record:
        word, stype = self.number("I", "an array"), "default"
        if word in (_V2, _V3):
            flag = self.number("i", "a storage type")
            if not -1 <= flag < len(STORAGE_TYPES):
                raise ValueError(f"an array has the unknown storage type {flag}")
            stype = STORAGE_TYPES[max(flag, 0)]
        if stype != "default":
            self.shape()  # That of the values. MXNet can write it before it has computed them, so the indices decide.
        shape = self.shape() if word in (_V1, _V2, _V3) else self.shape(rank=word, code="I")
        if shape is None or (not shape and word != _V3):
            return None
        if self.np_shape not in (None, word == _V3) and stype == "default" and (not shape or 0 in shape):
            state = "on" if word == _V3 else "off"
            raise ValueError(f"the shape {shape} was saved with np_shape {state}, and means something else without")
        device, number, flag = self.numbers("i", 3, "a context and a dtype")
        if device == _GPU and self.gpus is not None:
            self.gpus[position] = number
        if stype == "default":
            return self.values(shape, flag)
        headers = [(self.number("i", "an index dtype"), self.shape()) for _ in range(_INDEX_ARRAYS[stype])]
        stored = headers[-1][1]
        values = self.values(stored and stored + (shape[1:] if stype == "row_sparse" else ()), flag)
        return Sparse(stype, shape, values, tuple(self.values(size, kind) for kind, size in headers))

    def records(self) -> Records:
        _, _, count = self.numbers("Q", 3, "the header")
        if count * 4 > self.left:
            raise ValueError(f"the file is truncated: it claims {count} arrays, but only {self.left} bytes are left")
        records = [self.record(position) for position in range(count)]
        named = self.number("Q", "the count of names")
        if named not in (0, count):
            raise ValueError(f"it has {named} names for {count} arrays")
        names = [self.read(self.number("Q", "a name"), "a name").decode() for _ in range(named)]
        return dict(zip(names, records)) if names else records


def load(path: PathLike, np_shape: bool | None = None, gpus: Gpus | None = None) -> Records:
    """Read a file of arrays in any layout, and fill in `gpus`.

    Given `np_shape`, a scalar or empty array that was saved under the other convention is refused as ambiguous.
    """
    with open_binary(path) as file:
        return read(file if file.seekable() else io.BytesIO(file.read()), path_name(path), np_shape, gpus)


def read(file: BinaryIO, name: str, np_shape: bool | None = None, gpus: Gpus | None = None) -> Records:
    """As `load`, from an open file that errors call `name`."""
    start = file.read(1024)
    file.seek(0)
    try:
        if safetensors.is_safetensors(start):
            return safetensors.read(file)
        if start.startswith((b"PK", b"\x93NUMPY")):
            from mxnet._formats import npz  # Spares every other load the import of zipfile.

            return npz.read(file)
        if not start or not struct.pack("<Q", _LIST_MAGIC).startswith(start[:8]):
            raise ValueError(diagnose(start) or "it does not start as a file of arrays does")
        return _Reader(file, np_shape, gpus).records()
    except ValueError as error:
        raise MXNetError(f"cannot load arrays from {name}: {error}{recovery_advice(name)}") from None


def decode_record(content: bytes) -> Record:
    """Read one array, as a pickled NDArray holds it."""
    try:
        return _Reader(io.BytesIO(content), None).record()
    except ValueError as error:
        raise MXNetError(f"cannot load a pickled array: {error}") from None


def encode_record(record: np.ndarray | Sparse, np_shape: bool = False) -> bytearray:
    """One array, as a pickled NDArray holds it."""
    return bytearray().join(_pieces(record, np_shape))


def _shape(shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def _flag(array: np.ndarray) -> bytes:
    return struct.pack("<i", flag_of(array.dtype))


def _pieces(record: np.ndarray | Sparse, np_shape: bool, gpu: int | None = None) -> list[bytes | memoryview]:
    if isinstance(record, Sparse):
        arrays = [record.values, *record.indices]
        header = struct.pack("<Ii", _V2, STORAGE_TYPES.index(record.stype)) + _shape(record.values.shape)
    else:
        arrays = [record]
        header = struct.pack("<Ii", _V3 if np_shape or not record.shape else _V2, 0)  # Only V3 can hold a scalar.
    device = (_CPU, 0) if gpu is None else (_GPU, gpu)
    header += _shape(record.shape) + struct.pack("<ii", *device) + _flag(arrays[0])
    header += b"".join(_flag(indices) + _shape(indices.shape) for indices in arrays[1:])
    return [header, *(array.reshape(-1).view(np.uint8).data for array in map(np.ascontiguousarray, arrays))]


def write(
    file: BinaryIO,
    records: Sequence[np.ndarray | Sparse] | Mapping[str, np.ndarray | Sparse],
    np_shape: bool = False,
    gpus: Gpus | None = None,
) -> None:
    """Write the binary list."""
    names = [name.encode() for name in records] if isinstance(records, Mapping) else []
    file.write(struct.pack("<3Q", _LIST_MAGIC, 0, len(records)))
    for position, record in enumerate(records.values() if isinstance(records, Mapping) else records):
        for piece in _pieces(record, np_shape, (gpus or {}).get(position)):
            file.write(piece)
    file.write(struct.pack("<Q", len(names)))
    file.write(b"".join(struct.pack("<Q", len(name)) + name for name in names))


def save(
    path: PathLike,
    records: Sequence[np.ndarray | Sparse] | Mapping[str, np.ndarray | Sparse],
    np_shape: bool = False,
    gpus: Gpus | None = None,
) -> None:
    """Replace a file with the binary list, atomically."""
    with atomic_write(path) as file:
        write(file, records, np_shape, gpus)
        forget_graph(path)
