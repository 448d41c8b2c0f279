"""Data derived from parameters alone, such as packed weights and folded statistics, kept until a parameter changes."""

from __future__ import annotations

import hashlib
import itertools
import math
import weakref
from collections.abc import Callable, Hashable, MutableMapping, Sequence
from typing import NamedTuple

import numpy as np

from regluon.backend import Backend, Executable, serialization
from regluon.ir import Graph, TensorType
from regluon.ir.graph import postorder
from regluon.plan.memory import aligned
from regluon.runtime.storage import Storage, Tensor

Makers = MutableMapping[Hashable, "Maker"]
"""By the keys of their recipes."""


class Recipe(NamedTuple):
    """How to compute one array from parameters."""

    key: Hashable
    """Equal for recipes that compute the same in the same way, so that programs can share the result."""
    used: list[int]
    """The parameters that it reads."""
    type: TensorType


def recipes_for(graph: Graph, steady: list[int]) -> list[Recipe]:
    """One for each output of a graph of parameters.

    To share one array is to compute all those of its Maker, so all parameters must agree in type and in being `steady`.
    """
    setting = serialization.dumps(([value.type for value in graph.inputs], steady), {})
    position, recipes = {value: at for at, value in enumerate(graph.inputs)}, []
    for output in graph.outputs:
        inputs = [value for value in postorder([output]) if value in position]
        used, borrowed = [position[value] for value in inputs], dict[object, int]()
        digest = hashlib.sha256(setting + serialization.dumps((Graph(inputs, [output]), used), borrowed)).hexdigest()
        recipes.append(Recipe((digest, *borrowed), used, output.type))
    return recipes


class Derivation:
    """A program's derived arrays. It computes only those that no other program of its graph has in `makers`."""

    def __init__(
        self, recipes: Sequence[Recipe], makers: Makers, backend: Backend, compile: Callable[[list[int]], Executable]
    ) -> None:
        """`compile` is given the positions of some recipes."""
        found = {recipe.key: maker for recipe in recipes if (maker := makers.get(recipe.key))}
        if missing := list({x.key: at for at, x in enumerate(recipes) if x.key not in found}.values()):
            maker = Maker([recipes[at] for at in missing], compile(missing), backend)
            for key in maker.places:
                found[key] = makers[key] = maker
        self._makers = list(dict.fromkeys(found.values()))
        self._places = [(found[x.key], found[x.key].places[x.key]) for x in recipes]

    def arrays(self, parameters: Sequence[Tensor]) -> tuple[list[np.ndarray], bool]:
        """The derived arrays, and whether they hold until a watched storage is written."""
        made, lasts = {}, True
        for maker in self._makers:
            made[maker], holds = maker.arrays(parameters)
            lasts &= holds
        return [made[maker][at] for maker, at in self._places], lasts


class _Entry(NamedTuple):
    versions: list[tuple[int, int]]
    sources: list[weakref.ref[np.ndarray]]
    arrays: list[np.ndarray]


class Maker:
    """Runs some recipes together. Its results are dropped when the first of its parameters is."""

    def __init__(self, recipes: Sequence[Recipe], executable: Executable, backend: Backend) -> None:
        self.places = {recipe.key: at for at, recipe in enumerate(recipes)}
        self._used = sorted({at for recipe in recipes for at in recipe.used})
        self._types, self._backend = [recipe.type for recipe in recipes], backend
        self._routine = executable.load().at([])
        self._entries: weakref.WeakKeyDictionary[Storage, _Entry] = weakref.WeakKeyDictionary()
        self._no_parameter = Storage()

    def arrays(self, parameters: Sequence[Tensor]) -> tuple[list[np.ndarray], bool]:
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
