"""The npy and npz files that MXNet 2.0 writes. Sizes are checked before allocating, and pickles are never read."""

from __future__ import annotations

import io
import math
import re
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO

import numpy as np

from mxnet._formats.checkpoints import forget_graph
from mxnet._formats.files import PathLike, atomic_write
from mxnet._formats.stored_arrays import MAX_RANK, Record, Records, Sparse, read_values
from mxnet.base import BFLOAT16_BITS, is_supported
from regluon.dtypes import dtype_named, is_bfloat16

MAX_EXPANSION = 100
"""A compressed archive may unpack to this many times its size, or to `ALWAYS_UNPACKED` bytes if that is more."""
ALWAYS_UNPACKED = 1 << 28

_MAGIC = b"\x93NUMPY"
_MAX_HEADER = 1 << 16
_INDEX_MEMBERS = {"row_sparse": ("indices",), "csr": ("indptr", "indices")}


def read(file: IO[bytes]) -> Records:
    """The arrays of an npz archive, or a list of an npy file's one array. Raises ValueError with the cause."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    is_npy = file.read(len(_MAGIC)) == _MAGIC
    file.seek(0)
    if is_npy:
        return [_read_npy(file, size)]
    try:
        with zipfile.ZipFile(file) as archive:
            records = _read_archive(archive, size)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError) as error:
        raise ValueError(f"the npz archive is truncated or damaged ({error})") from None
    unnamed = [f"arr_{position}" for position in range(len(records))]
    return [records[key] for key in unnamed] if records.keys() == set(unnamed) else records


def save(path: PathLike, arrays: Mapping[str, np.ndarray]) -> None:
    """Write an uncompressed archive, atomically."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=array.nbytes >= 1 << 30) as member:
                stored = array.view(BFLOAT16_BITS) if is_bfloat16(array.dtype) else array
                np.lib.format.write_array(member, stored, allow_pickle=False)
        forget_graph(path)


def _read_archive(archive: zipfile.ZipFile, size: int) -> dict[str, Record]:
    limit = max(size * MAX_EXPANSION, ALWAYS_UNPACKED)
    members = {member.filename: member for member in archive.infolist() if not member.filename.endswith("/")}
    if sum(member.file_size for member in members.values()) > limit:
        raise ValueError(f"the archive unpacks to more than the limit of {limit} bytes")
    for name, member in members.items():
        if not name.endswith(".npy"):
            raise ValueError(f"it is a zip archive of other things than arrays, such as {name!r}; unpack it first")
        if member.compress_size > size:
            raise ValueError(f"the archive is truncated or damaged: {name!r} claims {member.compress_size} bytes")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name!r} is compressed in a way that npz files do not use")

    def take(key: str) -> np.ndarray:
        if f"{key}.npy" not in members:
            raise ValueError(f"the archive lacks {key}.npy")
        member = members.pop(f"{key}.npy")
        with archive.open(member) as file:
            return _read_npy(file, member.file_size)

    def take_sparse(key: str) -> Sparse:
        content = archive.read(members.pop(f"{key}/format.npy"))  # MXNet gives this member an invalid header.
        stype = next((name for name in _INDEX_MEMBERS if content.rstrip(b"\0").endswith(name.encode())), None)
        shape = take(f"{key}/shape")
        if stype is None or shape.ndim != 1 or shape.dtype.kind != "i":
            raise ValueError(f"{key!r} is not a csr or row_sparse array")
        indices = tuple(take(f"{key}/{part}") for part in _INDEX_MEMBERS[stype])
        return Sparse(stype, tuple(shape.tolist()), take(f"{key}/data"), indices)

    records: dict[str, Record] = {}
    for name in list(members):
        folder = name.rpartition("/")[0]
        if f"{folder}/format.npy" in members and f"{folder}/shape.npy" in members:
            records[folder] = take_sparse(folder)
        elif name in members:
            records[name.removesuffix(".npy")] = take(name.removesuffix(".npy"))
    return records


def _read_npy(file: IO[bytes], size: int) -> np.ndarray:
    start = file.read(len(_MAGIC) + 2)
    if len(start) < len(_MAGIC) + 2 or not start.startswith(_MAGIC):
        raise ValueError("an array is truncated, or is not in npy format")
    width = 2 if start[-2] == 1 else 4
    length = int.from_bytes(file.read(width), "little")
    header = file.read(min(length, _MAX_HEADER)).decode("latin-1")
    descriptor = re.search(r"'descr':\s*'([<>|=]?[biuf]\d|bfloat16)'|'descr':\s*\[\('(bfloat16)'", header)
    sizes = re.search(r"'shape':\s*\(([\d\s,L]*)\)", header)
    if len(header) != length or descriptor is None or sizes is None:
        raise ValueError(f"an npy header is truncated, or describes no array of numbers: {header[:80]!r}")
    shape = tuple(int(number) for number in re.findall(r"\d+", sizes[1]))
    name = descriptor[1] or descriptor[2]
    try:
        dtype = dtype_named(name)
    except TypeError:
        raise ValueError(f"an array has the unknown dtype {name}") from None
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if not is_supported(native) or len(shape) > MAX_RANK:
        raise ValueError(f"an array of {dtype} with {len(shape)} dimensions is not supported")
    if math.prod(shape) * dtype.itemsize > size - len(start) - width - length:
        raise ValueError(f"the file is truncated: it is too short for an array of shape {shape}")
    by_columns = re.search(r"'fortran_order':\s*True", header)
    values = read_values(file, shape[::-1] if by_columns else shape, dtype)
    return np.asarray(values.T if by_columns else values, native, order="C")
