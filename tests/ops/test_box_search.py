"""The blocked and incremental searches agree with the obvious ones."""

import numpy as np
import pytest

from mxnet._ops import box_search


@pytest.mark.parametrize("shape", [(30, 4), (4, 30), (9, 9), (0, 3)])
def test_matching_with_ties(shape):
    scores = np.random.default_rng(0).integers(6, size=shape).astype(float)
    rows, columns = [], []
    for row, column in sorted(np.ndindex(*shape), key=lambda pair: -scores[pair]):
        if scores[row, column] > 2 and row not in rows and column not in columns:
            rows.append(row)
            columns.append(column)
    for limit in None, 2:
        (of_rows, none), (of_columns, _) = box_search.match_greedily(np.stack([scores, 0 * scores]), 2, limit or -1)
        pairs = dict(zip(rows[:limit], columns))
        assert {row: column for row, column in enumerate(of_rows) if column >= 0} == pairs
        assert {row: column for column, row in enumerate(of_columns) if row >= 0} == pairs
        assert (none == -1).all()


@pytest.mark.parametrize("count", [1, 7, 50, 60])
def test_the_best_keep_their_order_when_tied(count):
    scores = np.random.default_rng(0).integers(5, size=50).astype(float)
    assert box_search.best_first(scores, count).tolist() == sorted(range(50), key=lambda i: -scores[i])[:count]
