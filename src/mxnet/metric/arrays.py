"""Labels and predictions, in the forms that metrics are given them and as NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mxnet._support.coerce import as_numpy
from mxnet.ndarray import NDArray

Names = Sequence[str] | None
Array = NDArray | np.ndarray
Arrays = Array | Sequence[Array]
Total = tuple[float | np.number, int]
"""A sum of scores, and how many it covers."""
Scorer = Callable[[np.ndarray, np.ndarray], float | Total]


def _listed(arrays: Arrays) -> Sequence[Array]:
    return [arrays] if isinstance(arrays, (NDArray, np.ndarray)) else arrays


def host_arrays(arrays: Arrays) -> Iterator[np.ndarray]:
    """An array, or each of a list of them, as NumPy arrays."""
    return map(as_numpy, _listed(arrays))


def host_pairs(labels: Arrays, preds: Arrays) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each label array with its predictions, as NumPy arrays."""
    check_label_shapes(_listed(labels), _listed(preds))
    return zip(host_arrays(labels), host_arrays(preds))


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Raise ValueError unless lengths (or, with `shape`, shapes) agree. `wrap` puts lone arrays in lists."""
    expected, found = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if expected != found:
        raise ValueError(f"labels and predictions differ in {'shape' if shape else 'length'}: {expected} and {found}")
    return (_listed(labels), _listed(preds)) if wrap else (labels, preds)
