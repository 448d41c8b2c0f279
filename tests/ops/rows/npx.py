"""The operators that only mx.npx has."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
mask = np.array([[True, False, True], [False, False, True]])
rows, columns = np.array([[2], [-1]]), np.array([0, 1, 1])
places = np.array([[0, 2, 0], [1, 1, 1]], np.int32)


def masked(x, chosen, temperature=1):
    weights = np.exp(x / temperature) * chosen
    return weights / weights.sum(-1, keepdims=True)


def added(a, ind, val):
    total = a.copy()
    np.add.at(total, tuple(ind), val)
    return total


def updated(a, ind, val):
    changed = a.copy()
    changed[tuple(ind)] = val
    return changed


def log_masked(x, chosen):
    return np.where(chosen, np.log(masked(x, chosen) + ~chosen), -np.inf)


ROWS = [
    Row("_npx_relu", [draw(4)], lambda x: np.maximum(x, 0)),
    Row("_npx_sigmoid", [draw(4)], lambda x: 1 / (1 + np.exp(-x))),
    Row("_npx_reshape", [draw(2, 1, 6, 2)], lambda x: x.reshape(2, 3, 2, 2), newshape=(-2, -3, -6, -1, 2, -4)),
    Row("_npx_reshape", [draw(2, 3, 4)], lambda x: x.reshape(2, 12), newshape=(-1, -5), reverse=True),
    Bad("_npx_reshape", [draw(2, 3)], "size 1", newshape=(-3, -2)),
    Bad("_npx_reshape", [draw(6)], "cannot be split", newshape=(-6, 4, -1)),
    Row("_npx_index", [draw(3, 2, 4)], lambda x: x[None, ..., -1, ::-2], key=("None", "...", "-1", "::-2")),
    Row("_npx_index", [draw(2, 3, 2), rows, columns], lambda x, i, j: x[:, i, j], key=("::", "*", "*")),
    Row("_npx_index", [draw(2, 3, 2), columns], lambda x, j: x[1, :, j], key=("1", "::", "*")),
    Bad("_npx_index", [draw(2)], "too many", key=("0", "0")),
    Bad("_npx_index", [draw(2)], "out of bounds", key=("2",)),
    Row("_npx_constraint_check", [np.ones(3, bool)], lambda x: np.array(True)),
    Row("masked_softmax", [draw(2, 3), mask], lambda x, chosen: masked(x, chosen, 2), temperature=2),
    Row("masked_softmax", [draw(2, 3), np.zeros(3, bool)], lambda x, chosen: np.zeros_like(x)),
    Row("masked_log_softmax", [draw(2, 3), mask], log_masked, wrt=[]),
    Row("_npx_index_add", [draw(3, 2, 2), places, draw(3, 2)], added),
    Row("_npx_index_update", [draw(3, 2, 2), places[:, :2], draw(2)], updated),
]
