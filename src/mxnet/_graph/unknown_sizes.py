"""What an operator's rules for whole shapes imply when some sizes are unknown. They are applied to symbols."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mxnet._graph.typing_rules import default_dtypes, output_types
from mxnet._ops.schema import REFUSALS, Operator
from mxnet.base import MXNetError
from regluon.ir import Dim, Shape, Symbols
from regluon.ir.cases import in_every_case


class SizeOf(NamedTuple):
    """The unknown size of one axis of one input."""

    input: int
    axis: int


Sizes = tuple[int | None, ...]
Pattern = tuple[int | SizeOf | None, ...] | None
"""A shape in terms of the inputs' shapes. None is what does not follow from them."""
ShapeRule = Callable[[Operator, tuple[Shape, ...]], Sequence[Shape | None]]


def of_outputs(op: Operator, inputs: tuple[Shape, ...]) -> list[Shape | None]:
    return [shape for shape, _ in output_types(op, inputs, default_dtypes(op))]


def of_inputs(op: Operator, inputs: tuple[Shape, ...]) -> list[Shape | None]:
    """What the first input's shape implies for each input."""
    return list(map(op.parameter_shapes(inputs[0]).get, op.input_names()))


@functools.lru_cache(maxsize=2048)
def patterns(rule: ShapeRule, op: Operator, inputs: tuple[Sizes, ...]) -> list[Pattern]:
    """The shapes that `rule` gives at all the sizes that it accepts. Empty if nothing is certain."""
    unknown = [SizeOf(i, axis) for i, shape in enumerate(inputs) for axis, size in enumerate(shape) if size is None]

    def apply(symbols: Symbols) -> list[Pattern] | None:
        symbol = {place: symbols[number] for number, place in enumerate(unknown)}
        place_of = {dim.terms: place for place, dim in symbol.items()}

        def term(dim: Dim) -> int | SizeOf | None:
            return dim if isinstance(dim, int) else place_of.get(dim.terms)

        shapes = (tuple(symbol.get(SizeOf(i, axis), n) for axis, n in enumerate(x)) for i, x in enumerate(inputs))
        try:
            return [None if shape is None else tuple(map(term, shape)) for shape in rule(op, tuple(shapes))]
        except (MXNetError, *REFUSALS):
            return None

    accepted = filter(None, in_every_case(len(unknown), apply) or ())
    return [functools.reduce(_common, cases) for cases in zip(*accepted)]


def _common(first: Pattern, second: Pattern) -> Pattern:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second))
