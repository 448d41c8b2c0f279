"""The threshold at which quantizing loses the least information, by the Kullback-Leibler divergence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet._ops.common import expect, numbered
from mxnet._ops.layer import expect_shape
from mxnet._ops.schema import FLOAT32, Operator, attr, operator
from regluon import primitives as P
from regluon.ir import Value

_UNSEEN = 1e-4
"""The count of a level that holds nothing but clipped values."""


def best_threshold(
    counts: np.ndarray, edges: np.ndarray, levels: int, most_clipped: float = 0.5
) -> tuple[float, float]:
    """The threshold and its divergence, for a histogram that is centred on zero.

    Each candidate keeps the middle bins. The reference is those, with what lies beyond added to the outermost. It is
    compared with the kept bins merged into `levels`, each spread evenly over its bins that are in use. Prefix sums give
    the divergence level by level, for all candidates at once. At most the share `most_clipped` may lie beyond.
    """
    counts, bins = np.asarray(counts, np.float64), len(counts)
    total = counts.sum()
    if bins < levels or not total > 0:
        return float(edges[-1]), 0.0
    mass, used, own = (np.concatenate([[0], np.cumsum(x)]) for x in (counts, counts > 0, _x_log_x(counts)))
    cut = np.arange((bins - levels) // 2 + 1)
    borders = cut[:, None] + (bins - 2 * cut[:, None]) * np.arange(levels + 1) // levels
    merged, spread = np.diff(mass[borders]), np.diff(used[borders])
    reference, information = merged.copy(), own[bins - cut] - own[cut]
    for level, outermost, clipped in ((0, cut, mass[cut]), (-1, bins - 1 - cut, total - mass[bins - cut])):
        reference[:, level] += clipped
        spread[:, level] += (counts[outermost] == 0) & (clipped > 0)
        information += _x_log_x(counts[outermost] + clipped) - _x_log_x(counts[outermost])
    kept = merged.sum(1)
    share = np.maximum(merged, _UNSEEN) / np.maximum(spread, 1) / np.maximum(kept, _UNSEEN)[:, None]
    divergence = (information - (reference * np.log(share)).sum(1)) / total - np.log(total)
    best = np.argmin(np.where(kept >= total * (1 - most_clipped), divergence, np.inf))
    return float(edges[bins - best]), max(float(divergence[best]), 0.0)


def _x_log_x(x: np.ndarray) -> np.ndarray:
    return x * np.log(np.where(x > 0, x, 1))


@operator("_contrib_calibrate_entropy", "_npx_contrib_calibrate_entropy")
class CalibrateEntropy(Operator):
    """The threshold that suits `num_quantized_bins` levels best, and its divergence, for a histogram centred on 0."""

    inputs, outputs = ("hist", "hist_edges"), numbered(2)
    fixed_dtype = FLOAT32
    num_quantized_bins: int = attr(255, minimum=2, maximum=4096)

    def lower(self, counts: Value, edges: Value) -> Sequence[Value]:
        expect(counts.ndim == 1, "hist should have one axis")
        expect_shape("hist_edges", edges, counts.shape[0] + 1)

        def search(counts: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
            return [np.array([found], FLOAT32) for found in best_threshold(counts, edges, self.num_quantized_bins)]

        return P.host(self.name, search, [counts, edges], [((1,), FLOAT32)] * 2)
