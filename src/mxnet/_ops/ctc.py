"""Connectionist temporal classification (Graves et al., 2006).

A sample's states are its labels with a blank before, between and after them. The graph looks up each state's log
probability at each step; a host step sums over the paths through the states.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxnet._ops import on_device
from mxnet._ops.common import last_derivative, numbered
from mxnet._ops.layer import expect_floats, expect_shape, widen
from mxnet._ops.schema import Operator, operator
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Value

_NEVER = -1e30
"""The logarithm of 0, kept finite so that differences of it are not NaN."""
_ON_DEVICE = functools.partial(on_device.sum_over_paths, _NEVER)


@operator("CTCLoss", "ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss")
class CTCLoss(Operator):
    """The negative log likelihood of each label sequence, given scores (time, batch, classes) before softmax.

    The blank is the `first` class, and labels are padded with 0; or the `last`, and they are padded with -1. A sample
    whose labels cannot fit in its steps has loss 0 and no gradient.
    """

    inputs = ("data", "label", "data_lengths", "label_lengths")
    hidden_outputs = 1
    use_data_lengths: bool = False
    use_label_lengths: bool = False
    blank_label: Literal["first", "last"] = "first"

    def input_names(self) -> tuple[str, ...]:
        used = (True, True, self.use_data_lengths, self.use_label_lengths)
        return tuple(name for name, use in zip(self.inputs, used) if use)

    def output_names(self) -> tuple[str, ...]:
        return numbered(1)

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
        types = [((batch,), emissions.dtype), emissions.type]
        operands = [emissions, states, steps, counts, P.size_value(classes, np.int64)]
        return P.cast(
            P.host(self.name, _sum_over_paths, operands, types, _gradient, on_device=_ON_DEVICE)[0], data.dtype
        )


def _gradient(grads: Sequence[Value], outs: Sequence[Value], *operands: Value) -> list[Value | None]:
    occupancy = last_derivative("CTCLoss", outs[1], operands[:1])
    return [-grads[0][:, None] * occupancy, *[None] * (len(operands) - 1)]


def _sum_over_paths(
    emissions: np.ndarray, states: np.ndarray, steps: np.ndarray, counts: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's loss, and the probability that its path is in each state at each step."""
    time, batch, width = emissions.shape
    if ((steps < 0) | (steps > time) | (counts < 0) | (2 * counts >= width)).any():
        raise MXNetError(f"CTCLoss: data_lengths should be 0 to {time}, and label_lengths 0 to {width // 2}")
    samples, step, state = np.arange(batch)[:, None], np.arange(time)[:, None, None], np.arange(width)
    last_step, last_state = steps[:, None] - 1, 2 * counts[:, None]
    if ((state <= last_state) & ((states < 0) | (states >= classes))).any():
        raise MXNetError(f"CTCLoss: a label is not one of the {classes} classes")
    emissions = np.where((step <= last_step) & (state <= last_state), np.maximum(emissions, _NEVER), _NEVER)

    # The backward recursion is the forward one on reversed samples, so both run in one loop.
    mirror = (np.maximum(last_step - step, 0), samples, np.maximum(last_state - state, 0))
    both = _arrivals(np.concatenate([emissions, emissions[mirror]], 1), np.concatenate([states, states[mirror[1:]]]))
    through = both[:, :batch] + both[:, batch:][mirror] + emissions
    total = np.logaddexp.reduce(through[0, :, :2], axis=1)
    possible = ~(total < _NEVER / 2)
    total = np.where(possible, total, 0)
    return -total, np.exp(through - total[:, None]) * possible[:, None]


def _arrivals(emissions: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The log probability of reaching each state at each step, before that step's emission."""
    skip = np.full(states.shape, _NEVER)
    skip[:, 2:][states[:, 2:] != states[:, :-2]] = 0  # A path may skip the blank between two different labels.
    arrivals = np.full(emissions.shape, _NEVER)
    arrivals[0, :, :2] = 0
    previous = np.full((len(states), states.shape[1] + 2), _NEVER)
    for step in range(1, len(emissions)):
        np.add(arrivals[step - 1], emissions[step - 1], out=previous[:, 2:])
        ways = np.array([previous[:, 2:], previous[:, 1:-1], previous[:, :-2] + skip])
        best = ways.max(axis=0)
        ways -= best
        arrivals[step] = best + np.log(np.exp(np.maximum(ways, -100, out=ways), out=ways).sum(axis=0))
    return arrivals
