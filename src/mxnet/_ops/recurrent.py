"""The fused RNN operator. Each layer and direction is one product over the whole sequence, and then one loop."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from mxnet._ops.layer import misfit
from mxnet._ops.schema import Dtypes, Operator, attr, operator
from regluon import primitives as P
from regluon.ir import Dim, GraphError, Scope, Shape, Value
from regluon.primitives.control import scan

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


@operator("RNN")
class RNN(Operator):
    """Layers of Elman, LSTM or GRU cells over data of shape (time, batch, feature).

    `parameters` holds every weight, by layer and then direction: input, recurrent and, if any, projection. The biases
    follow in the same order. States have a row for each layer and direction. `p` is the dropout between layers.
    """

    inputs: ClassVar[tuple[str, ...]] = ("data", "parameters", "state", "state_cell", "sequence_length")

    state_size: int = attr(minimum=1)
    num_layers: int = attr(minimum=1, maximum=4096)
    bidirectional: bool = False
    mode: Literal["gru", "lstm", "rnn_relu", "rnn_tanh"]
    p: float = attr(0.0, minimum=0, maximum=1)
    state_outputs: bool = False
    projection_size: int | None = attr(None, minimum=1)
    lstm_state_clip_min: float | None = None
    lstm_state_clip_max: float | None = None
    lstm_state_clip_nan: bool = False
    use_sequence_length: bool = False

    @property
    def _state_names(self) -> tuple[str, ...]:
        return ("state", "state_cell") if self.mode == "lstm" else ("state",)

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    def input_names(self) -> tuple[str, ...]:
        return ("data", "parameters", *self._state_names) + ("sequence_length",) * self.use_sequence_length

    def output_names(self) -> tuple[str, ...]:
        return ("output",) + self._state_names * self.state_outputs

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        count = len(known) - self.use_sequence_length
        return [*super().input_dtypes(known[:count]), *(np.dtype("int32") if x is None else x for x in known[count:])]

    def _layout(self, features: Dim) -> dict[tuple[int, str], Shape]:
        """The shape of each part of the parameter vector, in order, by its row among the states and its role."""
        width, emitted = GATES[self.mode] * self.state_size, self.projection_size or self.state_size
        rows = range(self.num_layers * self._directions)
        layout: dict[tuple[int, str], Shape] = {}
        for row in rows:
            layout[row, "input"] = (width, features if row < self._directions else emitted * self._directions)
            layout[row, "recurrent"] = (width, emitted)
            if self.projection_size:
                layout[row, "projection"] = (emitted, self.state_size)
        return layout | dict.fromkeys(itertools.product(rows, ("input_bias", "recurrent_bias")), (width,))

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        if len(data) != 3:
            raise ValueError("the data must have three axes: time, batch and feature")
        rows = (self.num_layers * self._directions, data[1])
        return {
            "parameters": (sum(map(math.prod, self._layout(data[2]).values())),),
            "state": (*rows, self.projection_size or self.state_size),
            "state_cell": (*rows, self.state_size),
            "sequence_length": (data[1],),
        }

    def _check(self, data: Value, others: Sequence[Value]) -> None:
        low, high = self.lstm_state_clip_min, self.lstm_state_clip_max
        if self.mode != "lstm" and (self.projection_size, low, high) != (None, None, None):
            raise GraphError("only an LSTM can have a projection or clip its state")
        if low is not None and high is not None and low > high:
            raise GraphError("lstm_state_clip_min and lstm_state_clip_max must be in order")
        expected = self.parameter_shapes(data.shape)
        if others[0].size != expected["parameters"][0]:
            each = GATES[self.mode] * self.state_size * self._directions  # So many parameters go with each feature.
            features = data.shape[2] + (others[0].size - expected["parameters"][0]) // each
            if features > 0 and self.parameter_shapes((1, 1, features))["parameters"] == (others[0].size,):
                raise misfit(data.shape[2], "features on its last axis", "parameter vector", features)
            raise GraphError(f"these sizes call for {expected['parameters'][0]} parameters")
        for name, value in zip(self.input_names()[2:], others[1:]):
            if value.shape != expected[name]:
                raise GraphError(f"{name} must have shape {expected[name]}")

    def lower(self, data: Value, parameters: Value, *rest: Value, scope: Scope) -> list[Value]:
        self._check(data, (parameters, *rest))
        layout = self._layout(data.shape[2])
        pieces = P.split(P.reshape(parameters, (-1,)), list(map(math.prod, layout.values())), 0)
        parts = {key: P.reshape(piece, shape) for (key, shape), piece in zip(layout.items(), pieces)}
        states, valid = rest[: len(self._state_names)], []
        if self.use_sequence_length:
            valid.append(P.iota(data.shape[0])[:, None, None] < P.cast(rest[-1], np.int64)[:, None])

        last_states = []
        for layer in range(self.num_layers):
            if layer and self.p and scope.training:
                kept = P.uniform(scope.draw_key(), data.shape) >= self.p
                data = P.where(kept, data * (1 / (1 - self.p) if self.p < 1 else 0), 0)
            outputs = []
            for row in range(layer * self._directions, (layer + 1) * self._directions):
                own = {role: part for (owner, role), part in parts.items() if owner == row}
                first = [state[row] for state in states]
                last, output = self._run(data, first, valid, own, reverse=row % self._directions == 1)
                last_states.append(last)
                outputs.append(output)
            data = P.concat(outputs, 2)
        return [data, *(P.stack(rows, 0) for rows in zip(*last_states) if self.state_outputs)]

    def _run(
        self, data: Value, first: list[Value], valid: list[Value], parts: dict[str, Value], reverse: bool
    ) -> tuple[list[Value], Value]:
        """One direction of one layer. A step outside a sample's length keeps its states, and gives zeros."""
        # Only in a GRU does something come between the recurrent bias and the sum of the two products.
        inner_bias = [parts["recurrent_bias"]] if self.mode == "gru" else []
        bias = parts["input_bias"] if inner_bias else parts["input_bias"] + parts["recurrent_bias"]
        weights = [P.transpose(parts[role]) for role in ("recurrent", "projection") if role in parts]

        def step(states: list[Value], rows: list[Value], captured: list[Value]) -> tuple[list[Value], list[Value]]:
            following = self._step(rows[0], P.matmul(states[0], captured[0]), states, *captured[1:])
            if not valid:
                return following, following[:1]
            return [P.where(rows[1], *pair) for pair in zip(following, states)], [P.where(rows[1], following[0], 0)]

        fresh = P.matmul(data, P.transpose(parts["input"])) + bias
        last, (output,) = scan(step, first, [fresh, *valid], weights + inner_bias, reverse)
        return last, output

    def _step(self, fresh: Value, past: Value, states: list[Value], *extra: Value) -> list[Value]:
        """The next states, from the products of the input and the state. `extra` is a GRU's bias or a projection."""
        sizes = [self.state_size] * GATES[self.mode]
        if self.mode == "gru":
            new, old = P.split(fresh, sizes, 1), P.split(past + extra[0], sizes, 1)
            reset, keep = P.sigmoid(new[0] + old[0]), P.sigmoid(new[1] + old[1])
            return [(1 - keep) * P.tanh(new[2] + reset * old[2]) + keep * states[0]]
        if self.mode != "lstm":
            return [(P.relu if self.mode == "rnn_relu" else P.tanh)(fresh + past)]
        admit, keep, candidate, emit = P.split(fresh + past, sizes, 1)
        memory = P.sigmoid(keep) * states[1] + P.sigmoid(admit) * P.tanh(candidate)
        if (low := self.lstm_state_clip_min) is not None:
            memory = P.maximum(P.where(P.isnan(memory), low, memory) if self.lstm_state_clip_nan else memory, low)
        if self.lstm_state_clip_max is not None:
            memory = P.minimum(memory, self.lstm_state_clip_max)
        hidden = P.sigmoid(emit) * P.tanh(memory)
        return [P.matmul(hidden, extra[0]) if extra else hidden, memory]
