"""The Python state that a trace has read, and how a later call learns that it has changed.

Watched objects and containers report their changes, so a call has only a flag to test. Ordinary lists, dicts, objects,
arrays and variables tell nobody, and are compared with copies at each call.
"""

from __future__ import annotations

import contextlib
import random
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Hashable, Iterator
from types import FunctionType, MappingProxyType
from typing import Any

import numpy as np

from mxnet._deferred_compute.arrays import Traced
from mxnet._deferred_compute.reach import Variable, is_library, is_record, slots_of, variables_of, wrapped_by
from mxnet._deferred_compute.watched import ABSENT, ITEMS, Watched, WatchedContainer, is_same
from mxnet._ops.methods import Operand
from mxnet._support.overrides import overrides
from mxnet._tape.nodes import ModeScope, modes
from mxnet.ndarray.ndarray import NDArray

_ATOMS = frozenset((type(None), bool, int, float, str))
_WRITTEN = object()
"""In the place of a value: the attribute was assigned before it was read."""
_MAX_DEPTH, _MAX_ITEMS, _MAX_KEYS = 6, 1 << 16, 1 << 12
"""Ordinary containers beyond these bounds are data rather than settings, and too costly to compare at each call."""
_MAX_PARTS = 256
"""A longer container is compared, but not what its items hold in turn."""


class Reads:
    """What one trace has read, as it was when first read. What the trace assigned before reading is its own."""

    def __init__(self, dependencies: Dependencies | None = None) -> None:
        self.dependencies = dependencies
        self.attributes: dict[int, tuple[Watched, dict[str, object]]] = {}
        """By identity: each object, and the values read from it by name."""
        self.containers: dict[Hashable, tuple[Watched | None, Any, Collection[object]]] = {}
        """By identity: the object that holds each through containers alone, if any; the container; and its copy."""
        self._functions: set[FunctionType] = set()
        self._ambient: set[Hashable] = set()
        """The keys of the containers that are global or closure variables, or are named by one."""
        self._generators: tuple[Any, Any] | None = None

    @contextlib.contextmanager
    def noting(self, kind: type[Watched]) -> Iterator[None]:
        """Note reads from objects of a class. The hook slows every attribute, so it is there only meanwhile."""
        with contextlib.ExitStack() as hook:
            if "__getattribute__" not in vars(kind):
                type.__setattr__(kind, "__getattribute__", _noted_attribute)
                hook.callback(type.__delattr__, kind, "__getattribute__")
            yield

    def _values_of(self, owner: Watched) -> dict[str, object]:
        if id(owner) not in self.attributes:
            self.attributes[id(owner)] = owner, {}
            for kind in type(owner).__mro__:  # A class holds defaults and methods.
                self._follow(None, kind, _MAX_DEPTH)
        return self.attributes[id(owner)][1]

    def note_write(self, owner: Watched, name: str) -> None:
        self._values_of(owner).setdefault(name, _WRITTEN)

    def note_read(self, owner: Watched, name: str) -> None:
        values = self._values_of(owner)
        if name not in values:
            values[name] = value = _state_of(owner).get(name, ABSENT)
            if value is not ABSENT:
                self._follow(owner, value, _MAX_DEPTH)
            else:
                for kind in type(owner).__mro__:  # `super()` may lead to any of them.
                    self._follow(None, vars(kind).get(name), _MAX_DEPTH)
            if name == "forward" and self._generators is None and overrides(owner, name):
                self._generators = random.getstate(), np.random.get_state()

    def _follow(self, owner: Watched | None, value: object, depth: int) -> None:
        if not depth or type(value) in _ATOMS or isinstance(value, Watched) or id(value) in self.containers:
            return
        if isinstance(value, FunctionType):
            self._follow_function(value, depth)
        elif _is_read_by_value(value):
            self._follow_items(owner, id(value), _Elements(value), depth)
        elif isinstance(value, list | tuple | dict | set | deque):
            self._follow_items(owner, id(value), value, depth)
        elif is_record(value):
            self._follow_record(value, depth)
        for inner in wrapped_by(value):
            self._follow(None, inner, depth - 1)

    def _follow_items(self, owner: Watched | None, key: Hashable, container: Any, depth: int) -> None:
        is_watched = isinstance(container, WatchedContainer)
        most = _MAX_KEYS if isinstance(container, dict | set) else _MAX_ITEMS
        if key in self.containers or (len(container) > most and not is_watched):
            return
        if not isinstance(container, tuple):
            self.containers[key] = owner, container, _copy(container)
        if len(container) <= _MAX_PARTS or is_watched:
            for part in list(container.values() if hasattr(container, "values") else container):
                self._follow(owner, part, depth - 1)

    def _follow_record(self, record: object, depth: int) -> None:
        if isinstance(record, type) and issubclass(record, Watched):  # Its attributes are followed as they are read.
            self.containers[id(record)] = None, vars(record), _copy(vars(record))
            for part in list(vars(record).values()):
                if isinstance(part, list | dict | set):
                    self._follow(None, part, depth - 1)
            return
        if hasattr(record, "__dict__"):
            self._follow_items(None, id(record), vars(record), depth)
        for slot in slots_of(record):
            self._follow_items(None, slot.key, slot, depth)
        for kind in record.__bases__ if isinstance(record, type) else [type(record)]:
            self._follow(None, kind, depth)

    def _follow_function(self, function: FunctionType, depth: int) -> None:
        if function not in self._functions and not is_library(function.__globals__.get("__name__")):
            self._functions.add(function)
            for variable in variables_of(function):
                self._ambient.add(variable.key)
                if isinstance(value := variable.read(), list | dict | set | deque):
                    self._ambient.add(id(value))
                self._follow_items(None, variable.key, variable, depth)

    def settings(self) -> dict[Hashable, Collection[object]]:
        """The containers to depend on. A variable that the code itself changes is a log or a cache, and is left out."""
        return {
            key: container
            for key, (owner, container, copy) in self.containers.items()
            if owner is not None or key not in self._ambient or not _differ(copy, container)
        }

    def _assigned(self) -> Iterator[tuple[Watched, str, object]]:
        for owner, values in self.attributes.values():
            state = vars(owner)
            for name, old in values.items():
                if old is not _WRITTEN and old is not (new := state.get(name, ABSENT)) and not is_same(old, new):
                    yield owner, name, old

    def changed(self) -> list[Watched]:
        """The objects of which the trace changed something that it had read."""
        assigned = [owner for owner, _, _ in self._assigned()]
        edited = (owner for owner, now, old in self.containers.values() if owner is not None and _differ(old, now))
        return [*assigned, *edited]

    def drew_numbers(self) -> bool:
        """Whether Python's or NumPy's generator has moved since the trace first met an overridden `forward`."""
        if self._generators is None:
            return False
        python, numpy = self._generators
        return python != random.getstate() or not all(map(np.array_equal, numpy, np.random.get_state()))

    def undo(self) -> None:
        """Put back what was read, so that the code can run again as if for the first time."""
        for owner, name, old in self._assigned():
            if old is ABSENT:
                vars(owner).pop(name, None)
            else:
                vars(owner)[name] = old
        for holder, container, copy in self.containers.values():
            if holder is not None and _differ(copy, container):
                _refill(container, _copy(copy, _unwrapped))
        if self._generators and self.drew_numbers():
            random.setstate(self._generators[0])
            np.random.set_state(self._generators[1])


def _noted_attribute(owner: Watched, name: str) -> object:
    if name not in type(owner)._unwatched and modes.tracer:
        modes.tracer.reads.note_read(owner, name)
    return object.__getattribute__(owner, name)


def _state_of(owner: Watched) -> dict[str, object]:
    """As `vars`, without passing through the hook."""
    return object.__getattribute__(owner, "__dict__")


class Dependencies:
    """All that some traces have read."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.is_broken = False
        self.surely_hold = True
        """Whether `hold` is known to be true without comparing anything."""
        self._compared: dict[Hashable, Collection[object]] = {}
        self._now: list[Collection[object]] = []
        self._then: list[Collection[object]] = []

    def add(self, reads: Reads) -> None:
        """Depend on these too, as they stand now."""
        for owner, values in reads.attributes.values():
            self.watch(owner, [name for name, value in values.items() if value is not _WRITTEN])
        self.watch_containers(reads.settings())

    def watch(self, owner: object, names: Collection[str]) -> None:
        vars(owner).setdefault("_readers", {}).setdefault(weakref.ref(self), set()).update(names)

    def watch_containers(self, containers: dict[Hashable, Collection[object]]) -> None:
        """Depend on what these hold. They are keyed by identity."""
        for identity, container in containers.items():
            if isinstance(container, WatchedContainer):
                self.watch(container, [ITEMS])
            else:
                self._compared[identity] = container
        self._now = list(self._compared.values())
        self._then = list(map(_copy, self._now))
        self.surely_hold &= not self._now

    def hold(self) -> bool:
        return not (self.is_broken or _differ(self._then, self._now))


def _is_read_by_value(value: object) -> bool:
    """Whether this is an array that a graph can hold only as the numbers that Python took from it."""
    if isinstance(value, NDArray):
        return bool(modes.tracer) and not (modes.tracer.takes_arrays or isinstance(value, Traced)) and value._is_dense
    return isinstance(value, np.ndarray) and value.dtype != object


class _Elements:
    """An array as a container of one item, its bytes."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __len__(self) -> int:
        return self.array.size

    def __iter__(self) -> Iterator[bytes]:
        yield np.asarray(self.array).tobytes()

    def __eq__(self, copy: object) -> bool:
        return copy == list(self)


class _ByIdentity:
    """Stands for an array in a copy, since comparing arrays would compute something."""

    def __init__(self, array: object) -> None:
        self.array = array

    def __eq__(self, other: object) -> bool:
        return other is self.array


def _wrapped(item: object) -> object:
    return _ByIdentity(item) if isinstance(item, (Operand, np.ndarray)) else item


def _unwrapped(item: object) -> object:
    return item.array if isinstance(item, _ByIdentity) else item


def _copy(container: Collection[object], convert: Callable[[object], object] = _wrapped) -> Collection[object]:
    if isinstance(container, dict | MappingProxyType):
        kind = OrderedDict if isinstance(container, OrderedDict) else dict
        return kind(zip(list(container), map(convert, list(container.values()))))
    if isinstance(container, deque):
        return deque(map(convert, container))
    if isinstance(container, Variable):
        return list(container)
    return set(container) if isinstance(container, set) else list(map(convert, container))


def _refill(container: Any, items: Any) -> None:
    if isinstance(container, _Elements):
        with ModeScope(False, None):
            container.array[...] = np.frombuffer(items[0], container.array.dtype).reshape(container.array.shape)
    else:
        container.clear()
        (container.extend if isinstance(container, list | deque) else container.update)(items)


def _differ(copy: Collection[object], container: Collection[object]) -> bool:
    try:
        return copy != container
    except Exception:  # Something has been replaced by an object that refuses to be compared.
        return True
