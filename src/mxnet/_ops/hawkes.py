"""The likelihood of a Hawkes process: events of several marks, each of which makes more of its own mark likely."""

from __future__ import annotations

import numpy as np

from mxnet._ops.layer import expect_floats, expect_shape
from mxnet._ops.schema import Dtypes, Operator, operator
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives.control import scan


@operator("_contrib_hawkesll")
class HawkesLogLikelihood(Operator):
    """The log likelihood of each sequence of events on (0, max_time], and its state at max_time.

    A mark's state rises by 1 at each of its events and decays at the rate `beta`. Its intensity is
    `lda + alpha * beta * state`. `lags` are the times between events, of which the first `valid_length` count.
    """

    inputs = ("lda", "alpha", "beta", "state", "lags", "marks", "valid_length", "max_time")
    outputs = ("output", "out_state")

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        floats = super().input_dtypes([*known[:5], *known[6:]])
        return [*floats[:5], np.dtype(np.int32) if known[5] is None else known[5], *floats[5:]]

    def lower(
        self,
        lda: Value,
        alpha: Value,
        beta: Value,
        state: Value,
        lags: Value,
        marks: Value,
        valid_length: Value,
        max_time: Value,
    ) -> tuple[Value, Value]:
        expect_shape("lda", lda, "batch", "marks")
        expect_floats(lda)
        batch, kinds = lda.shape
        expect_shape("lags", lags, batch, "time")
        expect_shape("alpha", alpha, kinds)
        expect_shape("beta", beta, kinds)
        expect_shape("state", state, batch, kinds)
        expect_shape("marks", marks, *lags.shape)
        expect_shape("valid_length", valid_length, batch)
        expect_shape("max_time", max_time, batch)

        # Padding becomes an event of no mark, with no time before it.
        counted = P.iota(lags.shape[1]) < P.cast(valid_length, np.int64)[:, None]
        marks = P.cast(marks, np.int64)
        in_range = ~counted | ((marks >= 0) & (marks < P.size_value(kinds, np.int64)))
        lags = P.check(P.where(counted, lags, 0), in_range, f"{self.name}: a mark is out of range", MXNetError)
        events = P.equal(marks[..., None], P.iota(kinds)) & counted[..., None]
        rises = P.cast(events, lda.dtype)

        def step(carried: list[Value], rows: list[Value], _: list[Value]) -> tuple[list[Value], list[Value]]:
            decay, rise = rows
            before = carried[0] * decay
            return [before + rise], [before]

        by_time = [P.transpose(x, (1, 0, 2)) for x in (P.exp(-beta * lags[..., None]), rises)]
        (last,), (before,) = scan(step, [state], by_time)
        final = last * P.exp(-beta * (max_time - P.reduce_sum(lags, 1))[:, None])
        intensity = lda[:, None] + alpha * beta * P.transpose(before, (1, 0, 2))
        # The integral of beta * state is all that the state has lost.
        expected_count = lda * max_time[:, None] + alpha * (state + P.reduce_sum(rises, 1) - final)
        return P.reduce_sum(P.log(P.where(events, intensity, 1)), (1, 2)) - P.reduce_sum(expected_count, 1), final
