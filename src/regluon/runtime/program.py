"""One way of calling a cached graph. A program never changes, and holds nothing that belongs to a call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

from regluon.backend import Backend, Executable, Routine, Runnable
from regluon.ir import Graph, Scope, Sizes, Symbols, TensorType, Value, placeholder, resolve
from regluon.primitives import fold_in
from regluon.primitives.random import KEY
from regluon.runtime.bounded import BoundedCache
from regluon.runtime.derived import Derivation, Makers, Recipe, recipes_for
from regluon.runtime.executable_cache import ExecutableCache
from regluon.transforms.gradients import Backward, Joint, cut, differentiate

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
        self.mode, self.draws, self.input_count, self.output_count = mode, scope.draws, len(inputs), len(outputs)
        self.updates = tuple(at for at, value in enumerate(inputs) if value in scope.updates)
        outputs += [scope.updates[inputs[at]] for at in self.updates]
        self.graph = Graph(inputs + [counter] * (self.draws > 0), outputs)


class Request(NamedTuple):
    """All that the forward routine is compiled from. Gradients are in it already, since prescribed ones run Python."""

    graph: Graph | Joint
    steady: list[int]
    """The inputs from which values may be derived ahead."""
    parameters: tuple[int, int]
    """Where the parameters start and stop among the inputs."""
    output_count: int
    updates: tuple[int, ...]
    checkpoint: bool

    @staticmethod
    def of(source: Source, backend: Backend, checkpoint: bool) -> Request:
        wanted, count = source.mode.wanted, source.output_count
        parameters = source.input_count - source.mode.parameters, source.input_count
        # A graph that changes its parameters and gives nothing back is an optimizer: nothing in it is steady.
        steady = [at for at in range(*parameters) if count and at not in source.updates and not (wanted and wanted[at])]
        graph = source.graph if checkpoint else backend.prepare(source.graph, 0 if wanted is None else count)
        return Request(
            graph if wanted is None else differentiate(graph, wanted, count),
            steady,
            parameters,
            count,
            source.updates,
            checkpoint,
        )


class Compiled(NamedTuple):
    """A program as plain data."""

    forward: Executable
    """It takes the source graph's inputs, and then what the recipes give."""
    recipes: list[Recipe]
    ahead: Graph | bytes
    """From the parameters to what the recipes give."""
    saved: list[int]
    """Positions among the source graph's inputs and then the forward routine's results."""
    backward: Backward | bytes | None
    """The graph that backward routines are made from. It suits this very forward routine, so it is stored with it."""


class Program:
    """The forward routine, and the backward ones, for every size that the guards of `symbols` admit."""

    def __init__(
        self, source: Source, symbols: Symbols, backend: Backend, makers: Makers, checkpoint: bool = False
    ) -> None:
        self.source, self.symbols, self._backend = source, symbols, backend
        request = Request.of(source, backend, checkpoint)
        self._cache = ExecutableCache(backend, symbols, request)
        forward, recipes, ahead, self.saved, self._backward = self._cache.fetch(None, partial(self._compile, request))
        self.forward = forward.load()
        self.derivation = Derivation(recipes, makers, backend, partial(self._deriving, ahead)) if recipes else None
        self._variants: BoundedCache[Hashable, tuple[Routine, list[int]]] = BoundedCache(BACKWARD_VARIANTS)

    def _compile(self, request: Request) -> Compiled:
        backend, backward = self._backend, None
        if isinstance(request.graph, Joint):
            joint = request.graph._replace(graph=backend.optimize(request.graph.graph, True))
            graph, backward = cut(joint, request.updates, partial(backend.choose_saved, checkpoint=request.checkpoint))
        else:
            graph = backend.optimize(request.graph, False)
        ahead, rest = backend.lower(graph, [graph.inputs[at] for at in request.steady])
        derived = Graph(graph.inputs[slice(*request.parameters)], ahead) if ahead else Graph((), ())
        forward = backend.compile(rest, dict(enumerate(request.updates, request.output_count)), self.symbols.hints)
        saved, sealed = (backward.saved, self._cache.seal(backward)) if backward else ([], None)
        return Compiled(forward, recipes_for(derived, request.steady), self._cache.seal(derived), saved, sealed)

    def _deriving(self, ahead: Graph | bytes, positions: list[int]) -> Executable:
        def build() -> Executable:
            whole = self._cache.unseal(ahead)
            graph = Graph(whole.inputs, [whole.outputs[at] for at in positions])
            return self._backend.delegate(graph, eager=True).compile(graph, {}, [])

        return self._cache.fetch(positions, build)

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
        request = self._backward, has_head, add, sizes and sizes[: self.symbols.count]
        executable, reached = self._cache.fetch(request, partial(self._compile_backward, has_head, add, sizes))
        return executable.load(), reached

    def _compile_backward(
        self, has_head: tuple[bool, ...], add: tuple[bool, ...], sizes: Sizes | None
    ) -> tuple[Executable, list[int]]:
        assert self._backward
        graph, reached = self._cache.unseal(self._backward).select(has_head, add)
        graph = resolve(graph, sizes) if sizes else graph
        added = [at for at, index in enumerate(reached) if add[index]]
        overwrites = {output: at for at, output in enumerate(added, len(graph.inputs) - len(added))}
        return self._backend.compile(self._backend.lower(graph, ())[1], overwrites, self.symbols.hints), reached
