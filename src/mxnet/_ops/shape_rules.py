"""Rules for partly known shapes, each shared by a family of operators. None marks what is unknown."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeGuard

from mxnet._ops.schema import Operator, PartialShape
from mxnet.base import MXNetError


def is_whole(shape: PartialShape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and all(size is not None for size in shape)


def merge(*shapes: PartialShape) -> PartialShape:
    """All that is known about one shape, given several partial views of it."""
    merged = None
    for shape in shapes:
        if merged is None or shape is None:
            merged = shape if merged is None else merged
            continue
        if len(merged) != len(shape) or any(a is not None and b is not None and a != b for a, b in zip(merged, shape)):
            raise MXNetError(f"shapes {merged} and {shape} should be equal")
        merged = tuple(b if a is None else a for a, b in zip(merged, shape))
    return merged


def with_size(shape: PartialShape, axis: int, size: int | None) -> PartialShape:
    """The shape with one dimension replaced."""
    if shape is None:
        return None
    if not -len(shape) <= axis < len(shape):
        raise MXNetError(f"axis {axis} is out of range for shape {shape}")
    axis %= len(shape)
    return (*shape[:axis], size, *shape[axis + 1 :])


def merge_except(shapes: Iterable[PartialShape], axis: int) -> PartialShape:
    """What shapes that may differ only along `axis` have in common."""
    return merge(*(with_size(shape, axis, None) for shape in shapes))


class SameShape(Operator):
    """Base of operators whose inputs and outputs all have one shape."""

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        shape = merge(*inputs, *outputs)
        inputs[:], outputs[:] = [shape] * len(inputs), [shape] * len(outputs)
