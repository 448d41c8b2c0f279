"""One way of calling a cached graph. A program never changes, and holds nothing that belongs to a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from regluon import settings
from regluon.ir import Graph, Scope, Sizes, Symbols, TensorType, Value, placeholder
from regluon.primitives import fold_in
from regluon.primitives.random import KEY
from regluon.runtime.bounded import BoundedCache
from regluon.runtime.interpreted import InterpretedRoutine
from regluon.transforms.gradients import Backward, differentiate

Build = Callable[[Sequence[Value], Scope], Sequence[Value]]
BACKWARD_VARIANTS = 16


class Mode(NamedTuple):
    """All that shapes a program, apart from its inputs' types."""

    training: bool
    wanted: tuple[bool, ...] | None
    """Which inputs need a gradient, or None if the call is not recorded."""
    parameters: int
    """How many of the inputs, counted from the last, seldom change."""


class Source:
    """What `build` gives for one mode. Everything else is derived from this, never from an optimised graph.

    The graph's inputs are the call's, and then a counter if there are random draws. Its outputs are the call's, and
    then a new value for each input in `updates`.
    """

    def __init__(self, build: Build, types: Sequence[TensorType], mode: Mode) -> None:
        inputs, counter = [placeholder(*tensor_type) for tensor_type in types], placeholder((), KEY)
        scope = Scope(mode.training, lambda draw: fold_in(counter + draw, 0))
        outputs = list(build(inputs, scope))
        self.mode, self.draws, self.output_count = mode, scope.draws, len(outputs)
        self.updates = tuple(at for at, value in enumerate(inputs) if value in scope.updates)
        outputs += [scope.updates[inputs[at]] for at in self.updates]
        self.graph = Graph(inputs + [counter] * (self.draws > 0), outputs)


class Program:
    """The forward routine, and the backward ones, for every size that the guards of `symbols` admit."""

    def __init__(self, source: Source, symbols: Symbols, compiled: bool) -> None:
        self.source, self.symbols = source, symbols
        self.compiled = compiled and settings.enabled("compile")
        forward, wanted = source.graph, source.mode.wanted
        self.backward: Backward | None = None
        if wanted is not None:
            forward, self.backward = differentiate(forward, wanted, source.output_count, source.updates)
        self.forward: Any = InterpretedRoutine(forward)
        self._variants: BoundedCache[Any, Any] = BoundedCache(BACKWARD_VARIANTS)

    def backward_at(self, has_head: tuple[bool, ...], add: tuple[bool, ...], sizes: Sizes) -> tuple[Any, list[int]]:
        """The backward routine for these heads and requests, and the inputs whose gradients it gives."""
        assert self.backward
        graph, reached = self.backward.select(has_head, add)
        return InterpretedRoutine(graph).at(sizes), reached
