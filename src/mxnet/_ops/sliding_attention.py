"""Attention within a sliding window, as in Longformer (Beltagy and others, 2020).

Sequences are (batch, steps, heads, features). Scores are (batch, steps, heads, window), where place j of the window
of step t is step t + (j - w) * dilation, with a dilation for each head. A place outside the sequence counts as zero.
"""

from __future__ import annotations

import numpy as np

from mxnet._ops.common import MixedTypes, expect
from mxnet._ops.schema import FLOAT32, attr, operator
from regluon import primitives as P
from regluon.ir import Dim, Value


class Windowed(MixedTypes):
    independent = ("dilation", "valid_length")
    w: int = attr(minimum=1)
    symmetric: bool = True

    @property
    def width(self) -> int:
        return (1 + self.symmetric) * self.w + 1

    def attended_steps(self, steps: Dim, heads: Dim, dilation: Value) -> Value:
        """The step in each place of each window: (steps, heads, window)."""
        expect(dilation.shape == (heads,), f"dilation must have an entry for each of {heads} heads")
        offsets = P.cast(dilation, np.int64)[:, None] * P.constant(np.arange(self.width) - self.w, np.int64)
        return P.cast(P.iota(steps), np.int64)[:, None, None] + offsets

    def windows(self, sequence: Value, dilation: Value) -> Value:
        """The features in each place of each window: (batch, steps, heads, window, features)."""
        expect(sequence.ndim == 4, "sequences must be (batch, steps, heads, features)")
        batch, steps, heads, features = sequence.shape
        attended = self.attended_steps(steps, heads, dilation)
        inside = (attended >= 0) & (attended < P.size_value(steps, np.int64))
        rows = P.where(inside, attended, 0) * P.size_value(heads, np.int64) + P.cast(P.iota(heads), np.int64)[:, None]
        found = P.take(P.reshape(sequence, (batch, steps * heads, features)), rows, 1)
        return P.where(inside[..., None], found, 0)


@operator("_contrib_sldwin_atten_score")
class Score(Windowed):
    """The product of each query with each key in its window."""

    inputs = ("query", "key", "dilation")

    def lower(self, query: Value, key: Value, dilation: Value) -> Value:
        expect(query.shape == key.shape, "query and key must have one shape")
        return P.reduce_sum(self.windows(key, dilation) * P.expand_dims(query, 3), -1)


@operator("_contrib_sldwin_atten_context")
class Context(Windowed):
    """The sum of the values in each window, weighted by their scores."""

    inputs = ("score", "value", "dilation")

    def lower(self, score: Value, value: Value, dilation: Value) -> Value:
        expect(score.shape == (*value.shape[:3], self.width), f"each step and head needs {self.width} scores")
        return P.reduce_sum(self.windows(value, dilation) * score[..., None], 3)


@operator("_contrib_sldwin_atten_mask_like")
class Mask(Windowed):
    """1 for each score whose two steps both lie within their sample's valid length, and otherwise 0."""

    fixed_dtype = FLOAT32
    inputs = ("score", "dilation", "valid_length")

    def lower(self, score: Value, dilation: Value, valid_length: Value) -> Value:
        expect(score.shape[3:] == (self.width,), f"score must be (batch, steps, heads, {self.width})")
        expect(valid_length.shape == score.shape[:1], "valid_length must have an entry for each sample")
        attended = self.attended_steps(score.shape[1], score.shape[2], dilation)
        ends, own = P.cast(valid_length, np.int64)[:, None, None, None], attended[..., self.w : self.w + 1]
        return P.cast((attended >= 0) & (attended < ends) & (own < ends), FLOAT32)
