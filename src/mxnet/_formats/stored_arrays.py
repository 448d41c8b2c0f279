"""Arrays as files hold them, whatever the format."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import IO, cast

import numpy as np

MAX_RANK = 32


@dataclass(frozen=True)
class Sparse:
    """A sparse array as files hold it. `indices` is (rows,) for row_sparse, and (indptr, columns) for csr."""

    stype: str
    shape: tuple[int, ...]
    values: np.ndarray
    indices: tuple[np.ndarray, ...]

    def __post_init__(self) -> None:
        if not self._is_consistent():
            raise ValueError(f"the indices of a {self.stype} array do not fit its values or its shape {self.shape}")

    def _is_consistent(self) -> bool:
        def within(indices: np.ndarray, limit: int) -> bool:
            return bool(((indices >= 0) & (indices < limit)).all())

        if any(array.ndim != 1 or array.dtype.kind not in "iu" for array in self.indices) or not self.shape:
            return False
        if self.stype == "row_sparse":
            (rows,) = self.indices
            return self.values.shape == (len(rows), *self.shape[1:]) and within(rows, self.shape[0])
        starts, columns = self.indices
        if len(self.shape) != 2 or self.values.shape != columns.shape or not within(columns, self.shape[1]):
            return False
        if len(starts) != self.shape[0] + 1:
            return len(starts) == len(columns) == 0  # How MXNet saves a matrix that was never filled.
        return bool(starts[0] == 0 and starts[-1] == len(columns) and (starts[1:] >= starts[:-1]).all())


Record = np.ndarray | Sparse | None
"""None is an array that was saved before it had a shape."""
Records = list[Record] | dict[str, Record]


def read_values(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Read raw elements, whose size the caller has checked."""
    array = np.empty(shape, dtype)
    raw = array.reshape(-1).view(np.uint8)
    if cast(io.BufferedIOBase, file).readinto(raw.data) != raw.size:
        raise ValueError(f"the file is truncated inside an array of shape {shape}")
    if dtype.kind == "b":
        np.minimum(raw, 1, out=raw)  # Compiled code relies on a boolean being 0 or 1.
    return array
