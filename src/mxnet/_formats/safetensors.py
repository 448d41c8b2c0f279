"""Reading safetensors files. Their library checks the header against the content."""

from __future__ import annotations

import io
from typing import IO

from mxnet._formats.stored_arrays import MAX_RANK, Record, read_values
from mxnet.base import require
from regluon.dtypes import dtype_named

_DTYPES = {"BOOL": "?", "BF16": "bfloat16"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8) if (kind, size) != ("f", 1)
}


def is_safetensors(start: bytes) -> bool:
    """There is no magic number: a file starts with the length of its header in 64 bits, and then that JSON object."""
    return start[4:9] == b"\0\0\0\0{"


def read(file: IO[bytes]) -> dict[str, Record]:
    """The arrays, in the order of their names. Raises ValueError with the cause."""
    library = require("safetensors", extra="safetensors")
    try:
        tensors = dict(library.deserialize(file.read()))
    except library.SafetensorError as error:
        raise ValueError(f"the safetensors file is truncated or damaged ({error})") from None
    records: dict[str, Record] = {}
    for name in sorted(tensors):
        tensor = tensors.pop(name)
        kind, shape = tensor["dtype"], tuple(tensor["shape"])
        if kind not in _DTYPES:
            raise ValueError(f"{name!r} has the dtype {kind}, which is not supported")
        if len(shape) > MAX_RANK:
            raise ValueError(f"{name!r} claims {len(shape)} dimensions; the limit is {MAX_RANK}")
        records[name] = read_values(io.BytesIO(tensor["data"]), shape, dtype_named(_DTYPES[kind]))
    return records
