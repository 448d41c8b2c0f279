"""The blocked and incremental searches agree with the obvious ones."""

import numpy as np
import pytest

from mxnet._ops import box_search


def overlap(box, others):
    sides = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0)
    return sides.prod(1) / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - sides.prod(1))


@pytest.mark.parametrize("count", [0, 1, 192, 193, 1500])
@pytest.mark.parametrize("class_count", [1, 3])
def test_suppression(count, class_count):
    random = np.random.default_rng(count)
    corners, classes = random.random((count, 2)), random.integers(class_count, size=count)
    boxes = np.hstack([corners, corners + random.uniform(0.02, 0.2, (count, 2))])
    kept = []
    for i, box in enumerate(boxes):
        if not ((overlap(box, boxes[kept]) > 0.4) & (classes[kept] == classes[i])).any():
            kept.append(i)
    assert box_search.survivors(boxes, 0.4, classes if class_count > 1 else None).tolist() == kept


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
