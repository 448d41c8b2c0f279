"""Operators that find and count values, so that the size of their result depends on these."""

from __future__ import annotations

import numpy as np

from mxnet._ops.common import Measured, MixedTypes, along, expect, numbered
from mxnet._ops.layer import widen
from mxnet._ops.numpy.common import INT64
from mxnet._ops.schema import Dtypes, attr, operator
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Value


def _coordinates(x: np.ndarray) -> np.ndarray:
    """NumPy finds places far sooner in a flat array of booleans than in any other."""
    places, coordinates = np.flatnonzero(x != 0), []
    for length in x.shape[:0:-1]:
        lines = places // max(length, 1)
        coordinates.append(places - lines * length)
        places = lines
    return np.stack([places, *coordinates[::-1]], axis=1)


@operator("_npx_nonzero", "_npi_nonzero")
class NonZero(Measured):
    """The int64 coordinates of the elements that are not zero, with a row for each."""

    fixed_dtype = INT64
    inputs = ("x",)

    def measure(self, *arrays: np.ndarray) -> int:
        return int(np.count_nonzero(arrays[0] != 0))

    def lower(self, x: Value) -> Value:
        return P.host("nonzero", _coordinates, [P.stop_gradient(x)], ((self.measured(), max(x.ndim, 1)), INT64))


@operator("_npi_unique")
class Unique(Measured):
    """The different elements, or slices along `axis`, in order.

    On request there follow where each first occurs, which of them each element is, and how often each occurs.
    """

    return_index: bool = False
    return_inverse: bool = False
    return_counts: bool = False
    axis: int | None = None

    def output_names(self) -> tuple[str, ...]:
        return numbered(1 + self.return_index + self.return_inverse + self.return_counts)

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [inputs[0], *[INT64] * (len(self.output_names()) - 1)]

    def measure(self, *arrays: np.ndarray) -> int:
        return np.unique(arrays[0], axis=self.axis).shape[self.axis or 0]

    def _occurrences(self, data: np.ndarray) -> list[np.ndarray]:
        return [part.ravel() for part in np.unique(data, True, True, True, axis=self.axis)[1:]]

    def lower(self, data: Value) -> list[Value]:
        data, axis = along(P.stop_gradient(data), self.axis)
        types = [((size,), INT64) for size in (self.measured(), data.shape[axis], self.measured())]
        found = P.host("unique", self._occurrences, [data], types)
        wanted = (self.return_index, self.return_inverse, self.return_counts)
        return [P.take(data, found[0], axis), *(part for part, want in zip(found, wanted) if want)]


@operator("_npi_bincount")
class BinCount(Measured, MixedTypes):
    """How often each integer from 0 up occurs in data, as int32; or else the sum of its weights."""

    inputs = ("data", "weights")
    independent = ("data",)
    minlength: int = attr(0, minimum=0)
    has_weights: bool = False

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.has_weights else ("data",)

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [inputs[1] if self.has_weights else np.dtype(np.int32)]

    def measure(self, *arrays: np.ndarray) -> int:
        data = arrays[0]
        if is_float(data.dtype) or (data < 0).any():
            raise ValueError("data must hold integers that are not negative")
        return max(int(data.max()) + 1 if data.size else 0, self.minlength)

    def lower(self, data: Value, weights: Value | None = None) -> Value:
        weights = P.full(data.shape, 1, np.int32) if weights is None else weights
        expect(data.ndim == 1 and weights.shape == data.shape, "data must be a vector, with a weight for each entry")
        terms = widen(weights) if is_float(weights.dtype) else weights
        return P.cast(P.scatter_add(terms, data, 0, self.measured()), weights.dtype)
