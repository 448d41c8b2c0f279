"""The greedy searches behind the detection operators, on NumPy arrays. Boxes are rows of (left, top, right, bottom)."""

from __future__ import annotations

import numpy as np


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of each box of `a` with each box of `b`."""
    a, b = np.ascontiguousarray(a.T)[:, :, None], np.ascontiguousarray(b.T)[:, None, :]
    shared = _shared_length(a[0], a[2], b[0], b[2])
    shared *= _shared_length(a[1], a[3], b[1], b[3])
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    union -= shared
    shared /= np.maximum(union, np.finfo(union.dtype).tiny, out=union)
    return shared


def _shared_length(start: np.ndarray, end: np.ndarray, other_start: np.ndarray, other_end: np.ndarray) -> np.ndarray:
    length = np.minimum(end, other_end)
    length -= np.maximum(start, other_start)
    return np.maximum(length, 0, out=length)


def best_first(scores: np.ndarray, count: int = -1) -> np.ndarray:
    """Positions of the `count` highest scores, or of all if it is not positive. Ties keep their order."""
    if not 0 < count < len(scores):
        return np.argsort(-scores, kind="stable")
    costs = -scores
    contenders = np.flatnonzero(~(costs > np.partition(costs, count - 1)[count - 1]))
    return contenders[np.argsort(costs[contenders], kind="stable")[:count]]


def match_greedily(scores: np.ndarray, floor: float, limit: int = -1) -> tuple[np.ndarray, np.ndarray]:
    """Pair the rows and columns of (sample, row, column), highest score first, while scores exceed `floor`.

    Returns each row's column and each column's row, or -1. A tie goes to the earliest row, and then column.
    """
    batch, height, width = scores.shape
    of_rows, of_columns = np.full((batch, height), -1), np.full((batch, width), -1)
    left, samples = np.ascontiguousarray(np.where(scores > floor, scores, -np.inf)), np.arange(batch)
    for _ in range(min(height, width, limit if limit > 0 else height)):
        rows, columns = np.divmod(left.reshape(batch, height * width).argmax(1), width)
        if not (found := left[samples, rows, columns] > -np.inf).any():
            break
        paired, rows, columns = samples[found], rows[found], columns[found]
        of_rows[paired, rows], of_columns[paired, columns] = columns, rows
        left[paired, rows] = left[paired, :, columns] = -np.inf
    return of_rows, of_columns
