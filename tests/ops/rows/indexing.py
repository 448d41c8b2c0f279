"""Operators that index by data, and those on sequences."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
X, TABLE = draw(4, 3, 2), draw(4, 3)
STRAY = np.float32([[-1, 1.7], [9, 1]])
COLUMNS, PLACES, LENGTHS = np.int32([2, 0, 1, 1]), np.float32([[3, 0, -1], [0, 2, 1]]), np.float32([1, 4, 2])
EACH_ROW = np.arange(4), COLUMNS
AT_PLACES = tuple(PLACES.astype(int))


def assigned(base, key, values):
    result = base.copy()
    result[key] = values
    return result


def per_sequence(function):
    return lambda x, lengths: np.stack([function(x[:, i], int(n)) for i, n in enumerate(lengths)], -2)


ROWS = [
    Row("take", [X, STRAY], lambda x, i: x.take(i.astype(int), 1, mode="clip"), axis=1),
    Row("take", [X, STRAY], lambda x, i: x.take(i.astype(int), 0, mode="wrap"), mode="wrap"),
    Row("Embedding", [STRAY, TABLE], lambda i, table: table[[[0, 1], [3, 1]]], input_dim=4, output_dim=3),
    Row("pick", [TABLE, COLUMNS], lambda x, i: x[EACH_ROW]),
    Row("pick", [TABLE, COLUMNS[:, None] - 3], lambda x, i: x[EACH_ROW][:, None], keepdims=True, mode="wrap"),
    Row("batch_take", [TABLE, COLUMNS], lambda x, i: x[EACH_ROW]),
    Row(
        "one_hot",
        [np.int32([-1, 1, 2])],
        lambda i: np.array([[5, 5], [5, 3], [5, 5]]),
        depth=2,
        on_value=3,
        off_value=5,
    ),
    Row("_onehot_encode", [COLUMNS, TABLE], lambda i, like: np.eye(3)[i]),
    Row("fill_element_0index", [TABLE, draw(4), COLUMNS], lambda x, values, i: assigned(x, EACH_ROW, values)),
    Row("gather_nd", [X, PLACES], lambda x, i: x[AT_PLACES]),
    Row("scatter_nd", [draw(3, 2), PLACES], lambda rows, i: assigned(0 * X, AT_PLACES, rows), shape=X.shape),
    Row("scatter_nd", [draw(2), np.int32([[1, 1]])], lambda values, i: np.array([0, values[1]]), shape=2),
    Row("_backward_gather_nd", [draw(2), np.int32([[1, 1]])], lambda values, i: np.array([0, sum(values)]), shape=2),
    Row("_scatter_set_nd", [X, draw(3, 2), PLACES], lambda x, rows, i: assigned(x, AT_PLACES, rows), shape=X.shape),
    Row("_contrib_index_copy", [TABLE, COLUMNS[:2], draw(2, 3)], assigned),
    Row("_slice_assign", [TABLE, draw(2, 3)], lambda x, rows: assigned(x, [3, 1], rows), begin=3, end=0, step=-2),
    Row("_slice_assign_scalar", [TABLE], lambda x: assigned(x, [1, 2], 7), scalar=7, begin=1, end=3),
    Row("_contrib_boolean_mask", [X, COLUMNS], lambda x, mask: x[mask != 0]),
    Row("_ravel_multi_index", [np.int32([[1, 0], [2, 1]])], lambda i: np.ravel_multi_index(i, (2, 3)), shape=(-1, 3)),
    Row("_unravel_index", [np.int32([5, 1])], lambda i: np.stack(np.unravel_index(i, (2, 3))), shape=(2, 3)),
    Bad("take", [X, STRAY], "out of range", mode="raise"),
    Bad("gather_nd", [X, STRAY], "out of range"),
    Bad("scatter_nd", [draw(2), np.int32([[0, 2]])], "out of range", shape=2),
    Bad("scatter_nd", [draw(3), np.int32([[0, 1]])], "must have shape", shape=2),
    Bad("_contrib_index_copy", [TABLE, np.int32([4]), draw(1, 3)], "out of range"),
    Bad("_contrib_boolean_mask", [X, LENGTHS], "one entry for each"),
    Bad("Embedding", [STRAY, TABLE], r"shape \(5, 3\)", input_dim=5, output_dim=3),
    Bad("pick", [TABLE, LENGTHS], "index must have shape"),
    Row("SequenceLast", [X, LENGTHS], per_sequence(lambda x, n: x[n - 1]), use_sequence_length=True),
    Row("SequenceLast", [X], lambda x: x[:, -1], axis=1),
    Row(
        "SequenceMask",
        [X, LENGTHS],
        per_sequence(lambda x, n: assigned(x, slice(n, None), 9)),
        use_sequence_length=True,
        value=9,
    ),
    Row("SequenceMask", [TABLE, COLUMNS], lambda x, n: x * np.tri(3, 3, -1)[n], use_sequence_length=True, axis=1),
    Row(
        "SequenceReverse",
        [X, LENGTHS],
        per_sequence(lambda x, n: np.concatenate([x[:n][::-1], x[n:]])),
        use_sequence_length=True,
    ),
    Bad("SequenceMask", [X, COLUMNS], r"shape \(3,\)", use_sequence_length=True),
]
