"""One way of calling a cached graph. A program never changes, and holds nothing that belongs to a call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, MutableMapping, Sequence
from functools import partial
from typing import NamedTuple

from regluon.backend import Backend, Executable, Routine, Runnable
from regluon.ir import Graph, Scope, Sizes, Symbols, TensorType, Value, placeholder, resolve
from regluon.primitives import fold_in
from regluon.primitives.random import KEY
from regluon.runtime.bounded import BoundedCache
from regluon.runtime.derived import Derivation, Recipe
from regluon.transforms.gradients import Backward, differentiate

Build = Callable[[Sequence[Value], Scope], Sequence[Value]]
Derivations = MutableMapping[Hashable, Derivation]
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
        self.mode, self.draws, self.input_count, self.output_count = mode, scope.draws, len(inputs), len(outputs)
        self.updates = tuple(at for at, value in enumerate(inputs) if value in scope.updates)
        outputs += [scope.updates[inputs[at]] for at in self.updates]
        self.graph = Graph(inputs + [counter] * (self.draws > 0), outputs)


class Compiled(NamedTuple):
    """A program as plain data."""

    forward: Executable
    """It takes the source graph's inputs, and then what the recipe gives."""
    recipe: Recipe | None
    backward: Backward | None


def compile_source(source: Source, symbols: Symbols, backend: Backend, checkpoint: bool = False) -> Compiled:
    graph, wanted, backward = source.graph, source.mode.wanted, None
    if wanted is None:
        graph = backend.optimize(graph, False)
    else:
        optimize = partial(backend.optimize, training=True)
        choose = partial(backend.choose_saved, checkpoint=checkpoint)
        graph, backward = differentiate(graph, wanted, source.output_count, source.updates, optimize, choose)
    parameters = range(source.input_count - source.mode.parameters, source.input_count)
    steady = [graph.inputs[at] for at in parameters if at not in source.updates and not (wanted and wanted[at])]
    # A graph that changes its parameters and gives nothing back is an optimizer: nothing in it is steady.
    ahead, rest = backend.lower(graph, steady if source.output_count else ())
    recipe = Recipe.compile(Graph([graph.inputs[at] for at in parameters], ahead), backend) if ahead else None
    overwrites = dict(enumerate(source.updates, source.output_count))
    return Compiled(backend.compile(rest, overwrites, symbols.hints), recipe, backward)


class Program:
    """The forward routine, and the backward ones, for every size that the guards of `symbols` admit."""

    def __init__(
        self, source: Source, symbols: Symbols, backend: Backend, derivations: Derivations, checkpoint: bool = False
    ) -> None:
        self.source, self.symbols, self._backend = source, symbols, backend
        forward, recipe, self.backward = compile_source(source, symbols, backend, checkpoint)
        self.forward = forward.load()
        self.derivation = derivations.setdefault(recipe.key, Derivation(recipe, backend)) if recipe else None
        self._variants: BoundedCache[Hashable, tuple[Routine, list[int]]] = BoundedCache(BACKWARD_VARIANTS)

    def backward_at(
        self, has_head: tuple[bool, ...], add: tuple[bool, ...], sizes: Sizes
    ) -> tuple[Runnable, list[int]]:
        """The backward routine for these heads and requests, and the inputs whose gradients it gives."""
        variant = self._variants.get((has_head, add)) or self._variants.put(
            (has_head, add), self._variant(has_head, add)
        )
        if self.symbols.bind(sizes[: self.symbols.count]) is None:  # Building it added a guard that these sizes fail.
            variant = self._variant(has_head, add, sizes)
        return variant[0].at(sizes), variant[1]

    def _variant(
        self, has_head: tuple[bool, ...], add: tuple[bool, ...], sizes: Sizes | None = None
    ) -> tuple[Routine, list[int]]:
        assert self.backward
        graph, reached = self.backward.select(has_head, add)
        graph = resolve(graph, sizes) if sizes else graph
        added = [at for at, index in enumerate(reached) if add[index]]
        overwrites = {output: at for at, output in enumerate(added, len(graph.inputs) - len(added))}
        graph = self._backend.lower(graph, ())[1]
        return self._backend.compile(graph, overwrites, self.symbols.hints).load(), reached
