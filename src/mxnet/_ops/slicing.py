"""Operators that cut arrays apart and join them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import ClassVar

from mxnet._ops.common import MixedTypes, ShapeConvention, expect, numbered
from mxnet._ops.schema import Operator, PartialShape, attr, operator
from mxnet._ops.shape_rules import merge, merge_except, with_size
from regluon import primitives as P
from regluon.ir import Dim, Shape, Value

WHOLE = slice(None)


class Region(Operator):
    """Base of operators that name a region by `begin`, `end` and `step`, which may cover only the first axes."""

    begin: tuple[int | None, ...]
    end: tuple[int | None, ...]
    step: tuple[int | None, ...] = ()

    def key(self, rank: int) -> tuple[slice, ...]:
        count = len(self.begin)
        expect(len(self.end) == count and len(self.step) in (0, count), "begin, end and step must have one length")
        expect(count <= rank, f"begin has {count} entries, for only {rank} axes")
        parts = itertools.zip_longest(self.begin, self.end, self.step)
        return tuple(itertools.starmap(slice, parts)) + (WHOLE,) * (rank - count)


@operator("slice", "crop")
class Slice(Region):
    """data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]."""

    def lower(self, data: Value) -> Value:
        return data[self.key(data.ndim)]


@operator("slice_axis")
class SliceAxis(Operator):
    """Elements begin to end of one axis. Unlike a Python slice, the range must lie within it and not be empty."""

    axis: int
    begin: int
    end: int | None

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        """As in MXNet, the slice of an unknown axis is unknown too."""
        if (source := inputs[0]) is not None:
            size = source[P.normalize_axis(self.axis, len(source))]
            others = merge_except([source, outputs[0]], self.axis)
            length = len(range(size)[self.begin : self.end]) if isinstance(size, int) else None
            inputs[0], outputs[0] = with_size(others, self.axis, size), with_size(others, self.axis, length)

    def lower(self, data: Value) -> Value:
        size = data.shape[P.normalize_axis(self.axis, data.ndim)]
        begin = self.begin + size if self.begin < 0 else self.begin
        end = size if self.end is None else self.end + size if self.end < 0 else self.end
        expect(0 <= begin < end <= size or size == 0, f"{self.begin}:{self.end} is no range of axis {self.axis}")
        return P.slice_axis(data, self.axis, self.begin, self.end)


@operator("slice_like")
class SliceLike(MixedTypes):
    """The start of data, cut to the lengths that shape_like has along `axes`, or along all axes."""

    inputs = ("data", "shape_like")
    independent = ("shape_like",)
    axes: tuple[int, ...] = ()

    def lower(self, data: Value, shape_like: Value) -> Value:
        expect(self.axes or data.ndim == shape_like.ndim, "without axes, the inputs must have one rank")
        key = [WHOLE] * data.ndim
        for given in self.axes or range(data.ndim):
            axis = P.normalize_axis(given, data.ndim)
            expect(axis < shape_like.ndim, f"shape_like has no axis {axis}")
            expect(shape_like.shape[axis] <= data.shape[axis], f"shape_like is longer than data along axis {axis}")
            key[axis] = slice(shape_like.shape[axis])
        return data[tuple(key)]


@operator("Concat", "concat")
class Concat(Operator):
    """Joins arrays along axis `dim`."""

    mixes_dtypes = False
    variadic = "num_args"
    num_args: int = attr(minimum=1)
    dim: int = 1
    equal_unknowns: ClassVar[int] = 1
    """How many inputs of unknown length may share what the output has left."""

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        common = merge_except(inputs + outputs, self.dim)
        *lengths, total = (None if shape is None else shape[self.dim] for shape in inputs + outputs)
        known = [length for length in lengths if length is not None]
        unknown, share = len(lengths) - len(known), None
        if not unknown:
            total = sum(known)
        elif total is not None and unknown <= self.equal_unknowns:
            share = (total - sum(known)) // unknown
            expect(share >= 0, f"the inputs are longer than the output's {total} along axis {self.dim}")
        inputs[:] = [with_size(common, self.dim, share if length is None else length) for length in lengths]
        outputs[0] = with_size(common, self.dim, total)

    def lower(self, *pieces: Value) -> Value:
        return P.concat(pieces, self.dim)


@operator("_rnn_param_concat")
class RecurrentParameterConcat(Concat):
    """Concat for an RNN's flat parameters, where the two directions' input weights have one unknown size."""

    equal_unknowns = 2


@operator("stack")
class Stack(Operator):
    """Joins arrays of one shape along a new axis."""

    variadic = "num_args"
    axis: int = 0
    num_args: int = attr(minimum=1)

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        piece = merge(*inputs, _without(outputs[0], self.axis))
        inputs[:], outputs[0] = [piece] * len(inputs), _with_axis(piece, self.axis, self.num_args)

    def lower(self, *pieces: Value) -> Value:
        expect(all(piece.shape == pieces[0].shape for piece in pieces), "the inputs must have one shape")
        return P.stack(pieces, self.axis)


def _without(shape: PartialShape, axis: int) -> PartialShape:
    if shape is None:
        return None
    axis = P.normalize_axis(axis, len(shape))
    return shape[:axis] + shape[axis + 1 :]


def _with_axis(shape: PartialShape, axis: int, size: int) -> PartialShape:
    if shape is None:
        return None
    axis = P.normalize_axis(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


class Splitting(ShapeConvention):
    """Base of operators that cut one axis into consecutive pieces."""

    def pieces(self, data: Value, axis: int, lengths: Sequence[Dim], squeeze: bool) -> Sequence[Value]:
        parts = P.split(data, lengths, axis)
        if not squeeze:
            return parts
        expect(all(length == 1 for length in lengths), "squeeze_axis needs pieces of length 1")
        shape: Shape = _without(data.shape, axis) or ()
        return [self.boxed(P.reshape(part, shape)) for part in parts]

    @staticmethod
    def equal_lengths(data: Value, axis: int, count: int) -> list[Dim]:
        size = data.shape[P.normalize_axis(axis, data.ndim)]
        expect(size % count == 0, f"axis {axis} cannot be split into {count} equal pieces")
        return [size // count] * count


@operator("SliceChannel", "split")
class SliceChannel(Splitting):
    """Cuts `axis` into equal pieces. With `squeeze_axis` they must have length 1, and lose that axis."""

    num_outputs: int = attr(minimum=1, maximum=2**20)
    axis: int = 1
    squeeze_axis: bool = False

    def output_names(self) -> tuple[str, ...]:
        return numbered(self.num_outputs)

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        source, piece = inputs[0], merge(*outputs)
        if self.squeeze_axis:
            if source is None or len(source) > 1:
                piece = merge(piece, _without(source, self.axis))
                source = merge(source, _with_axis(piece, self.axis, self.num_outputs))
        elif (common := merge_except([source, piece], self.axis)) is not None:
            whole, part = (None if shape is None else shape[self.axis] for shape in (source, piece))
            source = merge(source, with_size(common, self.axis, None if part is None else part * self.num_outputs))
            piece = merge(piece, with_size(common, self.axis, None if whole is None else whole // self.num_outputs))
        inputs[0], outputs[:] = source, [piece] * len(outputs)

    def lower(self, data: Value) -> Sequence[Value]:
        return self.pieces(data, self.axis, self.equal_lengths(data, self.axis, self.num_outputs), self.squeeze_axis)


@operator("_split_v2")
class SplitAt(Splitting):
    """Cuts `axis` into equal `sections`, or into pieces that start at `indices`, of which the first is 0.

    Under np_shape, the first sections may be one longer than the others, and indices are read as a slice's are.
    """

    indices: tuple[int, ...]
    axis: int = 1
    squeeze_axis: bool = False
    sections: int = attr(0, minimum=0, maximum=2**20)

    def output_names(self) -> tuple[str, ...]:
        return numbered(self.sections or len(self.indices))

    def lengths(self, data: Value, axis: int) -> list[Dim]:
        size = data.shape[P.normalize_axis(axis, data.ndim)]
        if self.sections and not self.np_shape:
            return self.equal_lengths(data, axis, self.sections)
        if self.sections:
            return [(size + self.sections - 1 - piece) // self.sections for piece in range(self.sections)]
        starts: Sequence[Dim] = self.indices
        if self.np_shape:
            starts = [max(start + size, 0) if start < 0 else min(start, size) for start in starts]
        lengths = [end - start for start, end in itertools.pairwise((*starts, size))]
        ordered = self.indices[:1] == (0,) and all(length >= 0 for length in lengths)
        expect(ordered, f"indices {self.indices} must rise from 0 and stay within axis {axis}")
        return lengths

    def lower(self, data: Value) -> Sequence[Value]:
        return self.pieces(data, self.axis, self.lengths(data, self.axis), self.squeeze_axis)
