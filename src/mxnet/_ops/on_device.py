"""Host steps written again in primitives, for a GPU, where a copy to the host costs more than the extra arithmetic.

A device form takes the types of its step's results and then the operands, all at fixed sizes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.dtypes import promote_types
from regluon.ir import TensorType, Value
from regluon.primitives.control import repeat_while
from regluon.primitives.host import Gradient
from regluon.primitives.library import LibraryCall

Types = Sequence[TensorType]


def library_step(name: str, op: LibraryCall, x: Value, gradient: Gradient | None) -> Sequence[Value]:
    """The results of a library's routine, with a gradient as for `P.host`. `name` is blamed for a failure."""

    def on_host(array: np.ndarray) -> list[np.ndarray]:
        try:
            return op.evaluate(array)
        except np.linalg.LinAlgError as error:
            raise MXNetError(f"{name}: {error}") from None

    def on_gpu(types: Types, x: Value) -> list[Value]:
        return [P.check(y, ~P.isnan(y), f"{name}: {op.failure}", MXNetError) if op.failure else y for y in op(x)]

    return P.host(name, on_host, [x], op.infer(x.type), gradient, on_device=on_gpu)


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


def match_greedily(scores: Value, floor: float, limit: int = -1) -> list[Value]:
    """As `box_search.match_greedily`."""
    batch, height, width = map(int, scores.shape)

    def pair_best(of_rows: Value, of_columns: Value, scores: Value) -> list[Value]:
        is_free = (of_rows < 0)[:, :, None] & (of_columns < 0)[:, None] & (scores > floor)
        left = P.reshape(P.where(is_free, scores, -np.inf), (batch, height * width))
        best, found = P.argmax(left, 1, keepdims=True), P.reduce_max(left, 1, keepdims=True) > -np.inf
        row, column = best / width, best % width
        return [
            P.reduce_any(found),
            P.where(found & P.equal(P.iota(height), row), column, of_rows),
            P.where(found & P.equal(P.iota(width), column), row, of_columns),
        ]

    unpaired = [P.full((batch, size), -1, np.int64) for size in (height, width)]
    return repeat_while(pair_best, unpaired, [scores], min(height, width, limit if limit > 0 else height))


def greatest_common_divisor(types: Types, a: Value, b: Value) -> list[Value]:
    def euclid(x: Value, y: Value) -> list[Value]:
        rest = x % y
        return [P.reduce_any(P.not_equal(rest, 0)), P.where(P.equal(y, 0), x, y), rest]

    a, b = (P.broadcast_to(P.absolute(x), types[0].shape) for x in (a, b))
    return [repeat_while(euclid, [a, b], [], 12 * a.dtype.itemsize)[0]]


def least_common_multiple(types: Types, a: Value, b: Value) -> list[Value]:
    return [P.absolute(a) / greatest_common_divisor(types, a, b)[0] * P.absolute(b)]
