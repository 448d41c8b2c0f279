"""Data derived from parameters alone, such as packed weights and folded statistics, kept until a parameter changes."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from regluon.ir import Graph
from regluon.plan.memory import aligned
from regluon.runtime.memory import allocate
from regluon.runtime.storage import Storage, Tensor


def structure(graph: Graph) -> Hashable:
    """Equal for graphs that compute the same in the same way."""
    place = {value: at for at, value in enumerate((*graph.inputs, *graph.nodes))}
    nodes = [(node.op, *[place[operand] for operand in node.inputs]) for node in graph.nodes]
    return *[value.type for value in graph.inputs], *nodes, *[place[output] for output in graph.outputs]


class _Entry(NamedTuple):
    versions: list[tuple[int, int]]
    sources: list[weakref.ref[np.ndarray]]
    arrays: list[np.ndarray]


class Derivation:
    """Runs a graph of parameters. Its results are dropped when the first of those is."""

    def __init__(self, graph: Graph, routine: Callable[..., Any]) -> None:
        used = {x for node in graph.nodes for x in node.inputs}
        self._used = [at for at, value in enumerate(graph.inputs) if value in used]
        self._types, self._routine = [output.type for output in graph.outputs], routine
        self._entries: weakref.WeakKeyDictionary[Storage, _Entry] = weakref.WeakKeyDictionary()
        self._no_parameter = Storage()

    def arrays(self, parameters: Sequence[Tensor]) -> tuple[list[np.ndarray], bool]:
        """The derived arrays, and whether they hold until a watched storage is written."""
        used = [parameters[at] for at in self._used]
        for tensor in used:
            tensor.storage.watched = True
        if any(tensor.storage.exposed for tensor in used):
            return self._compute(parameters), False
        key = used[0].storage if used else self._no_parameter
        versions = [(id(tensor.storage), tensor.storage.version) for tensor in used]
        entry = self._entries.get(key)
        if not entry or entry.versions != versions or any(old() is not x.array for old, x in zip(entry.sources, used)):
            del entry  # Free the old arrays before making new ones.
            self._entries.pop(key, None)
            entry = self._entries[key] = _Entry(
                versions, [weakref.ref(x.array) for x in used], self._compute(parameters)
            )
        return entry.arrays, True

    def _compute(self, parameters: Sequence[Tensor]) -> list[np.ndarray]:
        """In one block, so that it can lie on huge pages."""
        sizes = [aligned(math.prod(shape) * dtype.itemsize) for shape, dtype in self._types]
        block, starts = allocate((sum(sizes) + 64,), np.dtype(np.uint8)), itertools.accumulate(sizes, initial=0)
        skip = -block.ctypes.data % 64
        targets = [np.ndarray(shape, dtype, block, skip + start) for (shape, dtype), start in zip(self._types, starts)]
        return self._routine([tensor.array for tensor in parameters], targets)
