"""Where each gate's arrays lie in the flat vector of an `RNN` operator."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from mxnet._support.types import Shape


class FusedLayout(NamedTuple):
    hidden: int
    layers: int
    mode: str
    bidirectional: bool

    def parts(self, input_size: int) -> dict[str, Shape]:
        """The name and shape of each gate's matrices, then of its biases, in the order that the vector holds them."""
        gates = {"lstm": ["_i", "_f", "_c", "_o"], "gru": ["_r", "_z", "_o"]}.get(self.mode, [""])
        directions, parts = "lr" if self.bidirectional else "l", dict[str, Shape]()
        for role, layer, direction, side, gate in itertools.product(
            ("weight", "bias"), range(self.layers), directions, ("i2h", "h2h"), gates
        ):
            columns = self.hidden if side == "h2h" else self.hidden * len(directions) if layer else input_size
            shape = (self.hidden, columns) if role == "weight" else (self.hidden,)
            parts[f"{direction}{layer}_{side}{gate}_{role}"] = shape
        return parts

    def input_size(self, size: int) -> int:
        """The width of the inputs for which the vector has so many entries."""
        fixed, with_one = (sum(map(math.prod, self.parts(width).values())) for width in range(2))
        width, left_over = divmod(size - fixed, with_one - fixed)
        assert width > 0 and not left_over, f"a vector of {size} entries fits no input size of {self}"
        return width
