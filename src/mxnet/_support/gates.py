"""Where each gate's arrays lie in the flat vector of an `RNN` operator."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

from mxnet._support.types import Shape


class FusedLayout(NamedTuple):
    hidden: int
    layers: int
    mode: str
    bidirectional: bool

    def parts(self, input_size: int) -> dict[str, Shape]:
        """The name and shape of each gate's matrices, then of its biases, in the order that the vector holds them."""
        gates = {"lstm": ["_i", "_f", "_c", "_o"], "gru": ["_r", "_z", "_o"]}.get(self.mode, [""])
        whole, parts = LayerLayout(self.mode, self.layers, self.hidden, self.bidirectional), dict[str, Shape]()
        for name, shape in whole.parts(input_size).items():
            stem, role = name.rsplit("_", 1)
            parts |= {f"{stem}{gate}_{role}": (self.hidden, *shape[1:]) for gate in gates}
        return parts

    def input_size(self, size: int) -> int:
        """The width of the inputs for which the vector has so many entries."""
        return _input_size(self, size)


class LayerLayout(NamedTuple):
    """The same vector as Gluon's layers divide it, with all gates of a matrix together."""

    mode: str
    layers: int
    hidden: int
    bidirectional: bool = False
    projection: int | None = None

    def shapes(self, input_size: int) -> dict[str, Shape]:
        """The name and shape of each array, layer by layer."""
        width, emitted = self.hidden * {"lstm": 4, "gru": 3}.get(self.mode, 1), self.projection or self.hidden
        directions, shapes = "lr" if self.bidirectional else "l", dict[str, Shape]()
        for layer, direction in itertools.product(range(self.layers), directions):
            roles = {
                "i2h_weight": (width, emitted * len(directions) if layer else input_size),
                "h2h_weight": (width, emitted),
                "i2h_bias": (width,),
                "h2h_bias": (width,),
            } | ({"h2r_weight": (emitted, self.hidden)} if self.projection else {})
            shapes |= {f"{direction}{layer}_{role}": shape for role, shape in roles.items()}
        return shapes

    @functools.lru_cache(maxsize=64)  # noqa: B019 - an eager layer asks at every call
    def parts(self, input_size: int) -> dict[str, Shape]:
        """`shapes`, in the order that the vector holds them."""
        return dict(sorted(self.shapes(input_size).items(), key=lambda part: part[0].endswith("bias")))

    def size(self, input_size: int) -> int:
        return sum(map(math.prod, self.shapes(input_size).values()))

    def split(self, vector: Any) -> dict[str, Any]:
        """The arrays in a vector, whose length tells the size of the input."""
        parts = self.parts(_input_size(self, vector.size))
        ends = itertools.accumulate(map(math.prod, parts.values()))
        return {
            name: vector[end - math.prod(shape) : end].reshape(shape) for (name, shape), end in zip(parts.items(), ends)
        }


def _input_size(layout: FusedLayout | LayerLayout, size: int) -> int:
    fixed, with_one = (sum(map(math.prod, layout.parts(width).values())) for width in range(2))
    width, left_over = divmod(size - fixed, with_one - fixed)
    assert width > 0 and not left_over, f"a vector of {size} entries fits no input size of {layout}"
    return width
