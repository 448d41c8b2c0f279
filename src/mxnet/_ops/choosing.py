"""Random choices among classes: with given odds, without repeats, and as counts. Odds are float64."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mxnet._ops.boxes import flagged_first
from mxnet._ops.rejection import Sampler, drawn
from regluon import primitives as P
from regluon.ir import Dim, Value, hint
from regluon.primitives.control import repeat_while, scan
from regluon.primitives.random import KEY

_NO_LIMIT = 1 << 30
_FEW_DRAWS, _FEW_CLASSES = 4, 32
"""With no more than either, a draw is compared with every bound. Otherwise it bisects them."""


def with_odds(key: Value, odds: Value, count: Dim) -> Value:
    """`count` positions along the last axis, for each line of `odds`."""
    bounds = P.cumsum(odds, -1)
    points = P.uniform(key, (*odds.shape[:-1], count), np.float64) * bounds[..., -1:]
    if hint(count) <= _FEW_DRAWS or hint(odds.shape[-1]) <= _FEW_CLASSES:
        return P.reduce_sum(P.cast(bounds[..., None, :-1] <= points[..., None], np.int32), -1)
    found, last = P.full(points.shape, 0, np.int32), int(odds.shape[-1]) - 1
    for bit in reversed(range(last.bit_length())):
        further = found + (1 << bit)
        found = P.where((further <= last) & (P.gather(bounds, further - 1, -1) <= points), further, found)
    return found


def by_race(key: Value, odds: Value) -> Value:
    """All the positions in the vector `odds`, as they would come up without replacement: by their waiting times."""
    return P.argsort(-P.log(P.uniform(key, odds.shape, np.float64)) / odds, 0)


def without_repeats(key: Value, classes: Callable[[Value], Value], rows: int, wanted: int) -> Sequence[Value]:
    """Each row's first `wanted` different draws, and how many that took. `classes` maps uniform noise to int64."""

    def step(rounds: Value, kept: Value, trials: Value, key: Value) -> Sequence[Value]:
        pool = P.concat([kept, classes(P.uniform(P.fold_in(key, rounds), kept.shape, np.float64))], 1)
        order = P.argsort(pool, 1)
        ranked = P.gather(pool, order, 1)
        starts_run = P.not_equal(ranked, P.pad(ranked, [(0, 0), (1, -1)], -1))  # Empty places hold -1, and start none.
        is_first = P.scatter_add(P.cast(starts_run, np.int32), order, 1, 2 * wanted) > 0
        places = flagged_first(is_first)[:, :wanted]
        following = P.gather(P.where(is_first, pool, -1), places, 1)
        is_short = following[:, -1] < 0
        used = P.where(is_short, wanted, places[:, -1] + 1 - wanted)
        return P.reduce_any(is_short), rounds + 1, following, trials + used

    states = [P.full((), 0, KEY), P.full((rows, wanted), -1, np.int64), P.full((rows,), 0, np.int64)]
    return repeat_while(step, states, [key], _NO_LIMIT)[1:]


def counts(key: Value, trials: Value, odds: Value) -> Value:
    """How often each class along the last axis of `odds` comes up. The other axes broadcast to those of `trials`.

    A group of classes holds its count at its first. Each step halves every group, by a binomial draw.
    """
    classes = int(odds.shape[-1])

    def halve(carries: list[Value], rows: list[Value], captured: list[Value]) -> tuple[list[Value], list[Value]]:
        (held,), (half,), (key, below), starts = carries, rows, captured, P.iota(classes)
        first, middle, last = (P.take(below, starts + half * halves, -1) for halves in range(3))
        share = P.where(last > first, P.clip((middle - first) / (last - first), 0, 1), 1)
        stays = drawn("binomial", Sampler.binomial, P.fold_in(key, half), held, P.broadcast_to(share, held.shape))
        return [stays + P.where(starts >= half, P.take(held - stays, starts - half, -1), 0)], []

    held = P.where(P.equal(P.iota(classes), 0), P.floor(P.cast(trials, np.float64))[..., None], 0)
    below = P.pad(P.cumsum(odds, -1), [*[(0, 0)] * (odds.ndim - 1), (1, 0)])
    widths = P.constant([1 << bit for bit in range(max(1, (classes - 1).bit_length()))], np.int64)
    return P.stop_gradient(scan(halve, [held], [widths], [key, below], reverse=True)[0][0])
