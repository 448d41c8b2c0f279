"""Attention in a sliding window, against loops over steps, heads and places."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw(5)
DILATION = np.array([1, 2], np.int32)


def places(width):
    """Each step, head and place in the window, with the step that is attended there, if there is one."""
    found = ((t, h, j, t + (j - 1) * DILATION[h]) for t, h, j in np.ndindex(5, 2, width))
    return [place for place in found if 0 <= place[3] < 5]


def scores(query, key, _):
    result = np.zeros((2, 5, 2, 3))
    for t, h, j, other in places(3):
        result[:, t, h, j] = (query[:, t, h] * key[:, other, h]).sum(-1)
    return result


def context(score, value, _):
    result = np.zeros_like(value)
    for t, h, j, other in places(2):
        result[:, t, h] += score[:, t, h, j, None] * value[:, other, h]
    return result


def mask(score, _, lengths):
    result = np.zeros_like(score)
    for t, h, j, other in places(3):
        result[:, t, h, j] = max(t, other) < lengths
    return result


ROWS = [
    Row("_contrib_sldwin_atten_score", [draw(2, 5, 2, 4), draw(2, 5, 2, 4), DILATION], scores, w=1),
    Row("_contrib_sldwin_atten_context", [draw(2, 5, 2, 2), draw(2, 5, 2, 4), DILATION], context, w=1, symmetric=False),
    Row("_contrib_sldwin_atten_mask_like", [draw(2, 5, 2, 3), DILATION, np.int32([5, 3])], mask, wrt=(), w=1),
    Bad("_contrib_sldwin_atten_score", [draw(2, 5, 3, 4), draw(2, 5, 3, 4), DILATION], "each of 3 heads", w=1),
]
