"""One way of calling a cached graph. A program never changes, and holds nothing that belongs to a call."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, MutableMapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regluon import settings
from regluon.cpu import jit, lowering
from regluon.cpu.microkernel import widest_tile
from regluon.cpu.target import Target, target
from regluon.ir import Graph, Scope, Sizes, Symbols, TensorType, Value, placeholder, resolve
from regluon.ir.rewrite import subgraphs
from regluon.primitives import fold_in
from regluon.primitives.random import KEY
from regluon.runtime.bounded import BoundedCache
from regluon.runtime.derived import Derivation, structure
from regluon.runtime.interpreted import SMALL_WORK, Interpreted, InterpretedRoutine, work
from regluon.runtime.native import Native, NativeRoutine
from regluon.transforms.checkpoints import save_checkpoints
from regluon.transforms.gradients import Backward, differentiate
from regluon.transforms.invariants import has_fixed_size, split_invariant
from regluon.transforms.pipeline import optimize
from regluon.transforms.saving import save_all_but_views, save_sparingly

Build = Callable[[Sequence[Value], Scope], Sequence[Value]]
Routine = NativeRoutine | InterpretedRoutine
Runnable = Native | Interpreted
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


class Program:
    """The forward routine, and the backward ones, for every size that the guards of `symbols` admit.

    The forward routine takes the source graph's inputs, and then what `derivation` gives.
    """

    def __init__(
        self, source: Source, symbols: Symbols, compiled: bool, derivations: Derivations, checkpoint: bool = False
    ) -> None:
        self.source, self.symbols = source, symbols
        self._target = _target_for(source.graph) if compiled and settings.enabled("compile") else None
        graph, wanted = source.graph, source.mode.wanted
        improve = partial(_optimize, training=wanted is not None, target=self._target)
        self.backward: Backward | None = None
        if wanted is None:
            graph = improve(graph)
        else:
            choose = (save_checkpoints if checkpoint else save_sparingly) if self._target else save_all_but_views
            graph, self.backward = differentiate(graph, wanted, source.output_count, source.updates, improve, choose)
        self._variants: BoundedCache[Hashable, tuple[Routine, list[int]]] = BoundedCache(BACKWARD_VARIANTS)
        self.derivation: Derivation | None = None
        if self._target:
            graph = self._derive_ahead(graph, self._target, derivations)
        self.forward = self._routine(graph, dict(enumerate(source.updates, source.output_count)))

    def _routine(self, graph: Graph, overwrites: dict[int, int]) -> Routine:
        return NativeRoutine(graph, overwrites, self._target) if self._target else InterpretedRoutine(graph)

    def _derive_ahead(self, graph: Graph, target: Target, derivations: Derivations) -> Graph:
        """Pack the graph, and take out what depends only on parameters that are not being trained."""
        source, wanted = self.source, self.source.mode.wanted
        first, last = source.input_count - source.mode.parameters, source.input_count
        steady = [
            graph.inputs[at] for at in range(first, last) if at not in source.updates and not (wanted and wanted[at])
        ]
        graph = lowering.pack(graph, steady, target)
        # A graph that changes its parameters and gives nothing back is an optimizer: nothing in it is steady.
        if not steady or not source.output_count:
            return graph
        ahead, rest = split_invariant(graph, steady, has_fixed_size)
        if ahead:
            recipe = Graph(graph.inputs[first:last], ahead)
            self.derivation = derivations.get(key := structure(recipe))
            if self.derivation is None:
                routine = Interpreted(recipe) if work(recipe) < SMALL_WORK else self._routine(recipe, {}).at([])
                self.derivation = derivations[key] = Derivation(recipe, routine.run)
        return rest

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
        return self._routine(lowering.pack(graph, (), self._target) if self._target else graph, overwrites), reached


def _optimize(graph: Graph, training: bool, target: Target | None) -> Graph:
    if not target:
        return graph
    # Panels that do not divide the filters take one more copy, which training would pay for at every step.
    vectors = widest_tile(target) // 2 * 2 if training else widest_tile(target)
    return optimize(graph, training, vectors * target.lanes())


def _target_for(graph: Graph) -> Target | None:
    """None if the graph's kernels could not run here. Old x86 processors cannot convert float16."""
    machine = target()
    if not jit.may_execute():
        warnings.warn("this system forbids executable memory, so graphs run on NumPy, which is slower", stacklevel=1)
        return None
    return machine if machine.converts_halves or not _has_halves(graph) else None


def _has_halves(graph: Graph) -> bool:
    values = (*graph.inputs, *graph.nodes)
    return any(any(map(_has_halves, subgraphs(x.op).values())) if x.is_tuple else x.dtype == np.float16 for x in values)
