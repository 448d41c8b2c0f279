"""Sampling at a stride."""

from __future__ import annotations

from mxnet.gluon.data.sampler import FixedSampler


class IntervalSampler(FixedSampler):
    """Every `interval`-th index below `length`, from 0; with `rollover` then from 1, and so on until all are seen."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        assert 0 < interval <= length, f"interval must be between 1 and length ({length}), not {interval}"
        starts = range(interval if rollover else 1)
        super().__init__([index for start in starts for index in range(start, length, interval)])
