"""Host steps written again in primitives, for a GPU, where a copy to the host costs more than the extra arithmetic.

Each function takes the types of its step's results and then the operands, all at fixed sizes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.dtypes import promote_types
from regluon.ir import TensorType, Value
from regluon.primitives.control import repeat_while

Types = Sequence[TensorType]


def _any(mask: Value) -> Value:
    return P.reduce_sum(P.cast(mask, np.int32)) > 0


def last_writers(types: Types, positions: Value, _: Value) -> list[Value]:
    """A stable sort leaves the last writer of each position at the end of that position's run."""
    counts = P.scatter_add(P.full_like(positions, 1), positions, 0, types[0].shape[0])
    return [P.where(counts > 0, P.take(P.argsort(positions, 0), P.cumsum(counts, 0) - 1), -1)]


def histogram(types: Types, data: Value, edges: Value) -> list[Value]:
    edges = P.check(edges, edges[:-1] <= edges[1:], "_histogram: the edges of the bins must not fall", MXNetError)
    dtype = promote_types(data.dtype, edges.dtype)
    values, edges = P.reshape(P.cast(data, dtype), (1, data.size)), P.cast(edges, dtype)[:, None]
    below = P.concat([values < edges[:-1], values <= edges[-1:]], 0)
    totals = P.reduce_sum(P.cast(below, np.int64), 1)
    return [totals[1:] - totals[:-1]]


def greatest_common_divisor(types: Types, a: Value, b: Value) -> list[Value]:
    def euclid(x: Value, y: Value) -> list[Value]:
        rest = x % y
        return [_any(P.not_equal(rest, 0)), P.where(P.equal(y, 0), x, y), rest]

    a, b = (P.broadcast_to(P.absolute(x), types[0].shape) for x in (a, b))
    return [repeat_while(euclid, [a, b], [], 12 * a.dtype.itemsize)[0]]


def least_common_multiple(types: Types, a: Value, b: Value) -> list[Value]:
    return [P.absolute(a) / greatest_common_divisor(types, a, b)[0] * P.absolute(b)]
