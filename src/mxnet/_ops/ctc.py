"""Connectionist temporal classification (Graves et al., 2006).

A sample's states are its labels with a blank before, between and after them. A loop over the steps sums the
probabilities of the paths through the states, and the gradient is that loop's own.
"""

from __future__ import annotations

import functools
from typing import Literal

import numpy as np

from mxnet._ops.common import numbered
from mxnet._ops.layer import expect_floats, expect_shape, widen
from mxnet._ops.schema import Operator, operator
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives.control import scan

_NEVER = -1e30
"""The logarithm of 0, kept finite so that differences of it are not NaN."""


@operator("CTCLoss", "ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss")
class CTCLoss(Operator):
    """The negative log likelihood of each label sequence, given scores (time, batch, classes) before softmax.

    The blank is the `first` class, and labels are padded with 0; or the `last`, and they are padded with -1. A sample
    whose labels cannot fit in its steps has loss 0 and no gradient.
    """

    inputs = ("data", "label", "data_lengths", "label_lengths")
    outputs = numbered(1)
    hidden_outputs = 1
    use_data_lengths: bool = False
    use_label_lengths: bool = False
    blank_label: Literal["first", "last"] = "first"

    def input_names(self) -> tuple[str, ...]:
        used = (True, True, self.use_data_lengths, self.use_label_lengths)
        return tuple(name for name, use in zip(self.inputs, used) if use)

    def lower(self, data: Value, label: Value, *lengths: Value) -> Value:
        expect_shape("data", data, "time", "batch", "classes")
        expect_floats(data)
        time, batch, classes = data.shape
        expect_shape("label", label, batch, "length")
        for name, length in zip(self.input_names()[2:], lengths):
            expect_shape(name, length, batch)
        label, width = P.cast(label, np.int64), label.shape[1]
        blank, padding = (0, 0) if self.blank_label == "first" else (classes - 1, -1)
        steps = P.cast(lengths[0], np.int64) if self.use_data_lengths else P.full((batch,), 0, np.int64) + time
        if self.use_label_lengths:
            counts = P.cast(lengths[-1], np.int64)
        else:
            counts = P.argmax(P.cast(P.equal(P.pad(label, [(0, 0), (0, 1)], padding), padding), np.int32), 1)

        blanks = P.zeros_like(label) + blank
        states = P.concat([P.reshape(P.stack([blanks, label], 2), (batch, 2 * width)), blanks[:, :1]], 1)
        # Steps past a sample's end may hold anything, even NaN.
        scores = P.where((P.iota(time)[:, None] < steps)[..., None], widen(data), 0)
        emissions = P.gather(P.log_softmax(scores, 2), states[None], 2)
        fits = (steps >= 0) & (steps <= time) & (counts >= 0) & (counts <= width)
        counts = P.check(counts, fits, "CTCLoss: data_lengths and label_lengths should fit their arrays", MXNetError)
        is_class = (P.iota(width) >= counts[:, None]) | ((label >= 0) & (label < classes))
        counts = P.check(counts, is_class, "CTCLoss: a label is not one of the classes", MXNetError)
        reached = _sum_over_paths(P.moveaxis(emissions, 1, 2), P.moveaxis(states, 0, 1), steps)
        last_label = P.where(counts > 0, P.gather(reached, 2 * counts[None] - 1, 0)[0], _NEVER)
        total = _log_sum(P.gather(reached, 2 * counts[None], 0)[0], last_label)
        return P.cast(P.where(total < _NEVER / 2, 0, -total), data.dtype)


def _sum_over_paths(emissions: Value, states: Value, steps: Value) -> Value:
    """(state, sample): the log probability of being in each state after the sample's last step."""

    def advance(carries: list[Value], rows: list[Value], captured: list[Value]) -> tuple[list[Value], list[Value]]:
        (here,), (emission, is_within), (skip_cost,) = carries, rows, captured
        before = P.pad(here, [(2, 0), (0, 0)], _NEVER)
        return [P.where(is_within, _log_sum(here, before[1:-1], before[:-2] + skip_cost) + emission, here)], []

    never = P.full(states.shape, _NEVER, emissions.dtype)
    start = P.where(P.iota(states.shape[0])[:, None] < 1, 0, never)
    # A path may skip the blank between two different labels.
    skip_cost = P.where(P.equal(states, P.pad(states, [(2, 0), (0, 0)])[:-2]), never, 0)
    is_within = P.iota(emissions.shape[0])[:, None] < steps
    return scan(advance, [start], [P.maximum(emissions, _NEVER), is_within], [skip_cost])[0][0]


def _log_sum(*terms: Value) -> Value:
    largest = P.stop_gradient(functools.reduce(P.maximum, terms))
    return largest + P.log(functools.reduce(P.add, [P.exp(term - largest) for term in terms]))
