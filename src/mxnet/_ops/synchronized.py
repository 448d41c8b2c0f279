"""Batch normalization over a batch whose parts are on several contexts."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

import numpy as np

from mxnet._ops.normalization import BatchNormFamily
from mxnet._ops.python_steps import Arrays, Backward, python_step
from mxnet._ops.schema import operator
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Value
from regluon.runtime.deferred import sum_of_parts

_most_parts: ContextVar[float] = ContextVar("most parts", default=math.inf)


@contextlib.contextmanager
def at_most_parts(count: int) -> Iterator[None]:
    """For a caller that knows how many contexts share the batch, whatever the graph's `ndev` was written for."""
    token = _most_parts.set(count)
    try:
        yield
    finally:
        _most_parts.reset(token)


@operator("_contrib_SyncBatchNorm")
class SyncBatchNorm(BatchNormFamily):
    """BatchNorm along axis 1 whose third output is the variance.

    In training, the statistics cover `ndev` calls with the same `key`. The calls may come from one thread or from
    several. Their results can be read once all have been made, and the same goes for their gradients.
    """

    ndev: int = 1
    key: str = ""

    @property
    def meets(self) -> bool:
        return self.ndev > 1 and not self.use_global_stats

    def standardized(self, x: Value, axes: Sequence[int]) -> Sequence[Value]:
        unit, mean, variance = super().standardized(x, axes)
        if not self.meets:
            return unit, mean, variance
        # Each part's moments are taken about its own mean, and only combining them needs double precision.
        own_mean, own_variance = P.cast(mean, np.float64), P.cast(variance, np.float64)
        moments = P.stack([P.full_like(own_mean, 1), own_mean, own_variance + own_mean * own_mean], 0)
        moments = moments * math.prod(x.shape[axis] for axis in axes)
        (totals,) = python_step(
            self.name, self._add_up, [moments], [moments.type], arguments=1, outputs=1, is_portable=True
        )
        count, total, total_of_squares = (totals[row] for row in range(3))
        wide_mean = total / count
        mean, variance = (P.cast(y, x.dtype) for y in (wide_mean, P.relu(total_of_squares / count - wide_mean**2)))
        return (x - mean) * P.rsqrt(variance + self.eps), mean, variance

    def _add_up(self, moments: Arrays) -> tuple[Arrays, Backward]:
        count, own = int(min(self.ndev, _most_parts.get())), moments[0].copy()
        total, company = sum_of_parts((self.key, count, own.shape), count, own, self._missed(count, "call"))

        def backward(heads: Arrays) -> Arrays:
            return sum_of_parts(company, count, heads[0].copy(), self._missed(count, "differentiate"))[:1]

        return [total], backward

    def _missed(self, count: int, verb: str) -> MXNetError:
        return MXNetError(
            f"SyncBatchNorm {self.key!r} shares its statistics between {count} parts of a batch, and one has not come: "
            f"{verb} all {count}, each on a context of its own, before reading a result, or lower ndev"
        )
