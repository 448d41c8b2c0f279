"""Collectors: they are shown the values of a float32 model, and say what range each should get."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from mxnet._graph.quantizing import Range
from mxnet._ops.quantized.entropy import best_threshold
from mxnet.base import MXNetError, py_str
from mxnet.ndarray import NDArray

_BINS = 8001
_MOST_CLIPPED = 1e-4
"""Only so rare a value is an outlier. Without a bound, the noise in a histogram of few samples favours any clipping."""


class Logger(Protocol):
    """A logger, or the module `logging` itself."""

    def info(self, message: str, /, *args: object) -> None: ...


class CalibrationCollector:
    """Subclass it to choose ranges yourself. `include_layers` is set to the names of the values that need one."""

    def __init__(self) -> None:
        self.include_layers: Collection[str] | None = None
        self.min_max_dict: dict[str, Range] = {}

    def collect(self, name: str, op_name: str, arr: NDArray) -> None:
        """See one batch of the value `name`, which the operator `op_name` gave."""
        raise NotImplementedError(f"{type(self).__name__} should define collect(name, op_name, arr)")

    def post_collect(self) -> Mapping[str, Range]:
        """The range for each name, once all batches have been seen."""
        return self.min_max_dict


class _LayerOutputMinMaxCollector(CalibrationCollector):
    """Each value's extremes."""

    def __init__(
        self,
        quantized_dtype: str = "auto",
        include_layer: Collection[str] | None = None,
        logger: Logger | None = None,
        include_layers: Collection[str] | None = None,
    ) -> None:
        super().__init__()
        self.quantized_dtype, self.logger = quantized_dtype, logger
        self.include_layers = include_layers if include_layer is None else include_layer

    @property
    def include_layer(self) -> Collection[str] | None:
        return self.include_layers

    @include_layer.setter
    def include_layer(self, names: Collection[str] | None) -> None:
        self.include_layers = names

    def collect(self, name: str | bytes, *seen: str | bytes | NDArray) -> None:  # type: ignore[override]
        """Takes an executor's `(name, arr)` or a block's `(name, op_name, arr)`."""
        name, array = py_str(name), seen[-1]
        assert isinstance(array, NDArray)
        if array.size and (self.include_layers is None or name in self.include_layers):
            self._add(name, array.asnumpy())

    def _add(self, name: str, values: np.ndarray) -> None:
        low, high = float(values.min()), float(values.max())
        if not math.isfinite(high - low):
            raise MXNetError(f"cannot calibrate {name}, which is not finite; check the data, or exclude what reads it")
        earlier = self.min_max_dict.get(name, (low, high))
        self.min_max_dict[name] = min(low, earlier[0]), max(high, earlier[1])


class Histogram(NamedTuple):
    """Counts in equal bins from -limit to limit, and the extremes of what was counted."""

    counts: np.ndarray
    edges: np.ndarray
    low: float
    high: float
    limit: float


def combine_histogram(old_hist: Histogram, arr: np.ndarray, new_min: float, new_max: float, new_th: float) -> Histogram:
    """The histogram with `arr` counted too, whose extremes and largest magnitude follow. Its bins widen if need be."""
    counts, edges, low, high, limit = old_hist
    limit = max(limit, new_th)
    added, wider = np.histogram(arr, len(counts), (np.float64(-limit), np.float64(limit)))
    kept = np.diff(np.interp(wider, edges, np.concatenate([[0], np.cumsum(counts)])))
    return Histogram(kept + added, wider, min(low, new_min), max(high, new_max), limit)


class _LayerHistogramCollector(_LayerOutputMinMaxCollector):
    """Each value's histogram, and from that the range which loses the least information."""

    def __init__(
        self,
        num_bins: int = _BINS,
        include_layer: Collection[str] | None = None,
        logger: Logger | None = None,
        quantized_dtype: str = "auto",
        include_layers: Collection[str] | None = None,
    ) -> None:
        super().__init__(quantized_dtype, include_layer, logger, include_layers)
        self.num_bins = num_bins
        self.hist_dict: dict[str, Histogram] = {}

    def _add(self, name: str, values: np.ndarray) -> None:
        super()._add(name, values)
        low, high = self.min_max_dict[name]
        empty = Histogram(np.zeros(self.num_bins), np.linspace(-1, 1, self.num_bins + 1), low, high, 0)
        # Zeros are exact in any range, and after a rectifier there are so many that they would decide it.
        earlier, others = self.hist_dict.get(name, empty), values[values != 0]
        self.hist_dict[name] = combine_histogram(earlier, others, low, high, max(-low, high))

    def post_collect(self) -> Mapping[str, Range]:
        return _get_optimal_thresholds(self.hist_dict, self.quantized_dtype)


def _get_optimal_threshold(
    hist_data: Histogram, quantized_dtype: str, num_quantized_bins: int = 255
) -> tuple[float, float, float, float]:
    """The extremes, the best threshold and its divergence. uint8 has twice the levels on its side of zero."""
    counts, edges, low, high, _ = hist_data
    is_unsigned = low >= 0 and quantized_dtype != "int8"
    levels = 2 * num_quantized_bins + 1 if is_unsigned else num_quantized_bins
    return low, high, *best_threshold(counts, edges, levels, _MOST_CLIPPED)


def _get_optimal_thresholds(
    hist_dict: Mapping[str, Histogram],
    quantized_dtype: str,
    num_quantized_bins: int = 255,
    logger: Logger | None = None,
) -> dict[str, Range]:
    ranges = {}
    for name, histogram in hist_dict.items():
        low, high, threshold, _ = _get_optimal_threshold(histogram, quantized_dtype, num_quantized_bins)
        threshold = min(threshold, max(-low, high))
        ranges[name] = (0 if low >= 0 else -threshold), threshold
    return ranges
