"""Data derived from parameters alone, such as packed weights and folded statistics, kept until a parameter changes."""

from __future__ import annotations

import hashlib
import itertools
import math
import weakref
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from regluon.backend import Backend, Executable, serialization
from regluon.ir import Graph, TensorType
from regluon.plan.memory import aligned
from regluon.runtime.storage import Storage, Tensor


class Recipe(NamedTuple):
    """A graph of parameters, compiled."""

    key: Hashable
    """Equal for graphs that compute the same in the same way, so that programs can share the results."""
    executable: Executable
    used: list[int]
    """The parameters that it reads."""
    types: list[TensorType]

    @staticmethod
    def compile(graph: Graph, backend: Backend) -> Recipe:
        borrowed: dict[object, int] = {}
        digest = hashlib.sha256(serialization.dumps(graph, borrowed)).hexdigest()
        executable = backend.delegate(graph, eager=True).compile(graph, {}, [])
        used = [at for at, value in enumerate(graph.inputs) if graph.users[value]]
        return Recipe((digest, *borrowed), executable, used, [output.type for output in graph.outputs])


class _Entry(NamedTuple):
    versions: list[tuple[int, int]]
    sources: list[weakref.ref[np.ndarray]]
    arrays: list[np.ndarray]


class Derivation:
    """Runs a recipe. Its results are dropped when the first of its parameters is."""

    def __init__(self, recipe: Recipe, backend: Backend) -> None:
        self._used, self._types, self._backend = recipe.used, recipe.types, backend
        self._routine = recipe.executable.load().at([])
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
        block = self._backend.allocate((sum(sizes) + 64,), np.dtype(np.uint8))
        starts = itertools.accumulate(sizes, initial=0)
        skip = -block.ctypes.data % 64
        targets = [np.ndarray(shape, dtype, block, skip + start) for (shape, dtype), start in zip(self._types, starts)]
        return self._routine.run([tensor.array for tensor in parameters], targets)
