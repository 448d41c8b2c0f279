"""A program at one set of sizes: what the plan cache holds."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from regluon.backend import Runnable
from regluon.backend.building import building
from regluon.backend.memory import HostBackend
from regluon.ir import Sizes, TensorType, resolve
from regluon.runtime.bounded import BoundedCache
from regluon.runtime.program import BACKWARD_VARIANTS, Program


class Call:
    def __init__(self, program: Program, sizes: Sizes, input_types: Sequence[TensorType]) -> None:
        source = program.source
        self.program, self.sizes, self.input_types = program, sizes, input_types
        self.input_count, self.output_count = source.input_count, source.output_count
        self.draws, self.updates, self.stateful = source.draws, source.updates, not source.graph.pure
        self.output_types = [resolve(output.type, sizes) for output in source.graph.outputs[: self.output_count]]
        self.forward = program.forward.at(sizes)
        self.read_only = sorted(set(range(self.input_count)) - set(self.updates))
        self.is_on_host = isinstance(program._backend, HostBackend)
        self.is_plain = not (self.draws or self.updates or self.stateful)

        self.saved = program.saved
        self._backward: BoundedCache[Hashable, tuple[Runnable, list[int]]] = BoundedCache(BACKWARD_VARIANTS)

    def backward(self, has_head: tuple[bool, ...], add: tuple[bool, ...]) -> tuple[Runnable, list[int]]:
        key = has_head, add
        found = self._backward.get(key)
        if found is None:
            with building():
                found = self._backward.put(key, self.program.backward_at(has_head, add, self.sizes))
        return found
