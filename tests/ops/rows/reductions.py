"""Reductions, ordering and products."""

from functools import partial

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
X = draw(2, 3, 5)
GAPS = np.where(X > 0.8, np.nan, X)
TIES = np.float32([1, 3, 0, 3, 1])

ROWS = [
    *(Row(name, [X], partial(getattr(np, name), axis=(0, 2)), axis=(0, -1)) for name in ("sum", "mean", "prod")),
    *(Row(name, [X], getattr(np, name)) for name in ("max", "min", "argmin")),
    *(Row(name, [GAPS], partial(getattr(np, name), axis=1), axis=1) for name in ("nansum", "nanprod")),
    Row("sum", [X], lambda x: x.sum((0, 2), keepdims=True), axis=1, exclude=True, keepdims=True),
    Row("sum", [X], np.sum, axis=()),
    Row("mean", [np.uint8([200, 250])], lambda x: 225),
    Row("prod", [np.array([0.0, 2, 3])], np.prod),
    Row("max", [np.array([1.0, 1, 0])], np.max, gradient=lambda head, x: head * x),
    Row("_square_sum", [X], lambda x: (x * x).sum(0), axis=0),
    Row("norm", [X], lambda x: np.linalg.norm(x.ravel())),
    Row("norm", [X], lambda x: abs(x).sum(1), ord=1, axis=1),
    Row("norm", [np.float32([3e30, 4e30])], lambda x: 5e30),
    Row("moments", [X], lambda x: (x.mean((0, 2)), x.var((0, 2))), axes=(0, 2)),
    Row("argmax", [X], lambda x: x.argmax(2)[..., None], axis=-1, keepdims=True),
    Row("argmax", [TIES], lambda x: 1),
    Row("argmax_channel", [X], lambda x: x.argmax(1)),
    Row("cumsum", [X], lambda x: x.cumsum(1), axis=1),
    Bad("sum", [X], "out of range", axis=3),
    Bad("mean", [X], "repeat", axis=(0, -3)),
    Bad("norm", [X], "ord", ord=3),
    Row("sort", [X], lambda x: -np.sort(-x, 1), axis=1, is_ascend=False),
    Row("argsort", [X], lambda x: x.argsort(None), axis=None),
    Row("argsort", [TIES], lambda x: np.array([1, 3, 0, 4, 2]), is_ascend=False),
    Row("topk", [X], lambda x: x.argmax(2)[..., None]),
    Row("topk", [X], lambda x: (np.sort(x)[..., :2], x.argsort()[..., :2]), k=2, ret_typ="both", is_ascend=True),
    Row("topk", [X], lambda x: x >= np.sort(x, None)[-4], k=4, ret_typ="mask", axis=None),
    Row("_histogram", [X], lambda x: np.histogram(x, 4, (-1, 1)), bin_cnt=4, range=(-1, 1), wrt=()),
    Row("_histogram", [TIES, np.float32([0, 1, 3])], np.histogram),
    Bad("topk", [X], "exceeds", k=6),
    Bad("argsort", [draw(300)], "wider dtype", dtype="uint8"),
    Bad("_histogram", [X], "range", bin_cnt=4),
    Row("dot", [X, draw(5, 2, 3)], lambda a, b: np.tensordot(a, b, 1)),
    Row("dot", [X, draw(4, 2)], lambda a, b: np.tensordot(a, b, (0, 1)), transpose_a=True, transpose_b=True),
    Row("dot", [draw(7), draw(7)], np.dot),
    Row("batch_dot", [X, draw(2, 4, 5)], lambda a, b: np.einsum("bik,bjk->bij", a, b), transpose_b=True),
    Row("khatri_rao", [draw(2, 3), draw(4, 3)], lambda a, b: np.stack(list(map(np.kron, a.T, b.T)), 1)),
    Bad("dot", [X, X], "lengths 5 and 2"),
    Bad("batch_dot", [X, draw(1, 5, 3)], "must agree"),
]
