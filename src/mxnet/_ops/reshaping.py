"""Operators that give the same elements another shape or order of axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet._ops.common import MixedTypes, ShapeConvention, expect
from mxnet._ops.schema import INT64, Operator, PartialShape, attr, operator
from mxnet._ops.shape_rules import SameShape, is_whole, merge
from regluon import primitives as P
from regluon.ir import Dim, Shape, Value

KEEP, INFER, KEEP_REST, MERGE, SPLIT = 0, -1, -2, -3, -4


def _product(sizes: Sequence[Any]) -> Dim | None:
    return None if any(size is None for size in sizes) else math.prod(sizes)


def _infer(sizes: list[Any], total: Dim | None) -> list[Any]:
    """Replace the one INFER among `sizes` so that their product is `total`. None is unknown."""
    places = [place for place, size in enumerate(sizes) if isinstance(size, int) and size == INFER]
    if len(places) > 1:
        raise ValueError("only one dimension can be inferred")
    for place in places:
        rest = _product(sizes[:place] + sizes[place + 1 :])
        if rest == 0:
            raise ValueError("a dimension cannot be inferred beside an empty one")
        sizes[place] = None if total is None or rest is None else total // rest
    product = _product(sizes)
    if total is not None and product is not None and product != total:
        raise ValueError(f"{total} elements do not fit shape {tuple(sizes)}")
    return sizes


def resolve_codes(source: Shape, codes: Sequence[int], reverse: bool = False) -> Shape:
    """The shape that Reshape's codes make of `source`, in which None stands for an unknown dimension."""
    if reverse:
        return resolve_codes(source[::-1], codes[::-1])[::-1]
    result: list[Dim | None] = []
    at, pending = 0, iter(codes)
    for code in pending:
        width = {KEEP_REST: len(source) - at, MERGE: 2}.get(code, 1)
        used = source[at : at + max(width, 0)]
        at += max(width, 0)
        if code in (KEEP, MERGE, SPLIT) and len(used) < width:
            raise ValueError(f"code {code} in {tuple(codes)} refers to a dimension that {source} does not have")
        if code in (KEEP, KEEP_REST):
            result += used
        elif code == MERGE:
            result.append(_product(used))
        elif code == SPLIT:
            factors = [next(pending, KEEP), next(pending, KEEP)]
            if any(factor < 1 and factor != INFER for factor in factors):
                raise ValueError(f"code {SPLIT} must be followed by two sizes, of which one may be {INFER}")
            result += _infer(factors, used[0])
        elif code < SPLIT:
            raise ValueError(f"{code} is neither a size nor a code")
        else:
            result.append(code)
    return tuple(_infer(result, _product(source)))


@operator("Reshape", "reshape")
class Reshape(ShapeConvention):
    """The same elements in another shape.

    Entries of `shape` are read against the input's dimensions, from the right if `reverse`. 0 keeps one, -1 takes what
    is left, -2 keeps all that remain, -3 merges two, and -4 splits one into the next two entries. Old files have
    `target_shape` instead, where 0 takes what is left and `keep_highest` keeps the first dimension.
    """

    shape: tuple[int, ...] = ()
    reverse: bool = False
    target_shape: tuple[int, ...] = ()
    keep_highest: bool = False

    def _target(self, source: Shape) -> Shape:
        if self.shape or not self.target_shape:
            return resolve_codes(source, self.shape, self.reverse)
        codes = [size or INFER for size in self.target_shape]
        return resolve_codes(source, [KEEP, *codes[1:]] if self.keep_highest else codes)

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        source = inputs[0]
        if source is None:
            return
        outputs[0] = target = merge(outputs[0], self._target(source))
        if is_whole(target) and sum(size is None for size in source) == 1:
            inputs[0] = tuple(_infer([INFER if size is None else size for size in source], math.prod(target)))

    def lower(self, data: Value) -> Value:
        expect(self.shape or self.target_shape or self.np_shape, "a shape is required")
        return P.reshape(data, self._target(data.shape))


@operator("reshape_like")
class ReshapeLike(MixedTypes):
    """lhs, with its dimensions from lhs_begin to lhs_end replaced by those of rhs from rhs_begin to rhs_end."""

    inputs = ("lhs", "rhs")
    independent = ("rhs",)
    lhs_begin: int | None = None
    lhs_end: int | None = None
    rhs_begin: int | None = None
    rhs_end: int | None = None

    def lower(self, lhs: Value, rhs: Value) -> Value:
        shape = list(lhs.shape)
        shape[self.lhs_begin : self.lhs_end] = rhs.shape[self.rhs_begin : self.rhs_end]
        return P.reshape(lhs, shape)


@operator("Flatten", "flatten")
class Flatten(Operator):
    """Merges all axes but the first."""

    def lower(self, data: Value) -> Value:
        return P.reshape(data, (math.prod(data.shape[:1]), math.prod(data.shape[1:])))


@operator("expand_dims")
class ExpandDims(Operator):
    """Inserts an axis of length 1."""

    axis: int

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        if (source := inputs[0]) is not None:
            axis = P.normalize_axis(self.axis, len(source) + 1)
            outputs[0] = merge(outputs[0], (*source[:axis], 1, *source[axis:]))
        if (target := outputs[0]) is not None:
            axis = P.normalize_axis(self.axis, len(target))
            inputs[0] = target[:axis] + target[axis + 1 :] or source

    def lower(self, data: Value) -> Value:
        return P.expand_dims(data, self.axis)


@operator("squeeze")
class Squeeze(ShapeConvention):
    """Removes the given axes of length 1, or all of them."""

    axis: tuple[int, ...] | None = None

    def lower(self, data: Value) -> Value:
        if self.axis is None:
            return self.boxed(P.reshape(data, [size for size in data.shape if size != 1]))
        axes = {P.normalize_axis(axis, data.ndim) for axis in self.axis}
        expect(len(axes) == len(self.axis), f"axes {self.axis} repeat")
        expect(all(data.shape[axis] == 1 for axis in axes), f"axes {self.axis} must have length 1")
        return self.boxed(P.reshape(data, [size for axis, size in enumerate(data.shape) if axis not in axes]))


class Permutation(Operator):
    """Base of operators that reorder axes."""

    def order(self, rank: int) -> list[int]:
        """The input axis that each output axis is."""
        raise NotImplementedError

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        if (target := outputs[0]) is not None:
            order = self.order(len(target))
            inputs[0] = merge(inputs[0], tuple(target[order.index(axis)] for axis in range(len(target))))
        if (source := inputs[0]) is not None:
            outputs[0] = tuple(source[axis] for axis in self.order(len(source)))

    def lower(self, data: Value) -> Value:
        return P.transpose(data, self.order(data.ndim))


@operator("transpose")
class Transpose(Permutation):
    """Puts the axes in the order `axes`, or reverses them."""

    axes: tuple[int, ...] = ()

    def order(self, rank: int) -> list[int]:
        order = [P.normalize_axis(axis, rank) for axis in self.axes or range(rank)[::-1]]
        expect(sorted(order) == list(range(rank)), f"axes {self.axes} must name each of {rank} axes once")
        return order


@operator("SwapAxis", "swapaxes")
class SwapAxis(Permutation):
    """Exchanges two axes."""

    dim1: int = 0
    dim2: int = 0

    def order(self, rank: int) -> list[int]:
        first, second = P.normalize_axis(self.dim1, rank), P.normalize_axis(self.dim2, rank)
        return [{first: second, second: first}.get(axis, axis) for axis in range(rank)]


@operator("reverse", "flip")
class Reverse(SameShape):
    """Reverses the order of the elements along each of `axis`."""

    axis: tuple[int, ...]

    def lower(self, data: Value) -> Value:
        return P.flip(data, self.axis)


@operator("depth_to_space")
class DepthToSpace(Operator):
    """Spreads channels over square blocks of pixels. Channels are ordered as (block row, block column, channel)."""

    block_size: int = attr(minimum=1)

    def lower(self, data: Value) -> Value:
        expect(data.ndim == 4 and data.size > 0, "data must be (batch, channel, height, width), and not empty")
        (batch, depth, height, width), block = data.shape, self.block_size
        expect(depth % block**2 == 0, f"the channels must be a multiple of {block**2}")
        blocks = P.reshape(data, (batch, block, block, depth // block**2, height, width))
        pixels = P.transpose(blocks, (0, 3, 4, 1, 5, 2))
        return P.reshape(pixels, (batch, depth // block**2, height * block, width * block))


@operator("space_to_depth")
class SpaceToDepth(Operator):
    """The inverse of depth_to_space."""

    block_size: int = attr(minimum=1)

    def lower(self, data: Value) -> Value:
        expect(data.ndim == 4 and data.size > 0, "data must be (batch, channel, height, width), and not empty")
        (batch, depth, height, width), block = data.shape, self.block_size
        expect(height % block == 0 and width % block == 0, f"the height and width must be multiples of {block}")
        pixels = P.reshape(data, (batch, depth, height // block, block, width // block, block))
        blocks = P.transpose(pixels, (0, 3, 5, 1, 2, 4))
        return P.reshape(blocks, (batch, depth * block**2, height // block, width // block))


def as_vector(sizes: Shape) -> Value:
    return P.stack([P.size_value(size, np.int64) for size in sizes], 0) if sizes else P.full((0,), 0, np.int64)


@operator("shape_array")
class ShapeArray(Operator):
    """The input's shape, as int64."""

    fixed_dtype = INT64

    def lower(self, data: Value) -> Value:
        return as_vector(data.shape)


@operator("size_array")
class SizeArray(Operator):
    """The input's number of elements, as int64."""

    fixed_dtype = INT64

    def lower(self, data: Value) -> Value:
        return as_vector((data.size,))
