"""Statistical checks on random number generators. A generator maps a count to that many samples."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from mxnet.base import require

_Generator = Callable[[int], np.ndarray]


def gen_buckets_probs_with_ppf(ppf: Callable[[float], float], nbuckets: int) -> tuple[list, list[float]]:
    """Equally likely intervals of the distribution with quantile function `ppf`, and their probabilities."""
    assert nbuckets > 0, "there must be at least one bucket"
    edges = [ppf(i / nbuckets) for i in range(nbuckets + 1)]
    return list(zip(edges, edges[1:])), [1 / nbuckets] * nbuckets


def mean_check(generator: _Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the sample mean is within three standard errors of `mu`."""
    return bool(abs(np.mean(generator(nsamples)) - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: _Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the variance of normal samples is within three standard errors of sigma squared."""
    return bool(abs(np.var(generator(nsamples), ddof=1) / sigma**2 - 1) < 3 * math.sqrt(2 / (nsamples - 1)))


def chi_square_check(
    generator: _Generator, buckets: Sequence, probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, np.ndarray, np.ndarray]:
    """Pearson's test of fit, as (p-value, counts seen, counts expected).

    A bucket is one value, or a pair that bounds the interval [low, high).
    """
    assert len(buckets) == len(probs), "each bucket needs one probability"
    samples = np.sort(np.asarray(generator(nsamples), np.float64), axis=None)
    bounds = np.asarray(buckets, np.float64)
    if bounds.ndim == 1:
        seen = samples.searchsorted(bounds, "right") - samples.searchsorted(bounds, "left")
    else:
        assert (np.diff(bounds.ravel()) >= 0).all(), "the intervals must be in order, and must not overlap"
        seen = samples.searchsorted(bounds[:, 1]) - samples.searchsorted(bounds[:, 0])
    expected = (nsamples * np.asarray(probs, np.float64)).round().astype(np.int64)
    statistic = ((seen - expected) ** 2 / expected).sum()
    return float(require("scipy.special", extra="scipy").chdtrc(len(seen) - 1, statistic)), seen, expected


def verify_generator(
    generator: _Generator,
    buckets: Sequence,
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Assert that a share `success_rate` of `nrepeat` chi-square tests pass at level `alpha`; return the p-values."""
    p_values, seen, expected = zip(*(chi_square_check(generator, buckets, probs, nsamples) for _ in range(nrepeat)))
    if sum(p > alpha for p in p_values) < nrepeat * success_rate:
        raise AssertionError(f"no fit to buckets {buckets}: p-values {p_values}, expected {expected[0]}, saw {seen}")
    return list(p_values)
