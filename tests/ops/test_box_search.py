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
    assert box_search.match_greedily(scores, 2) == (rows, columns)
    assert box_search.match_greedily(scores, 2, limit=2) == (rows[:2], columns[:2])


@pytest.mark.parametrize("count", [1, 7, 50, 60])
def test_the_best_keep_their_order_when_tied(count):
    scores = np.random.default_rng(0).integers(5, size=50).astype(float)
    assert box_search.best_first(scores, count).tolist() == sorted(range(50), key=lambda i: -scores[i])[:count]
