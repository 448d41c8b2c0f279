"""The Python state that a trace has read, and how a later call learns that it has changed.

Watched objects and containers report their changes, so a call has only a flag to test. Ordinary lists, dicts, objects
and arrays tell nobody, and are compared with copies at each call.
"""

from __future__ import annotations

import contextlib
import random
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from types import MappingProxyType
from typing import Any

import numpy as np

from mxnet._deferred_compute.arrays import Traced
from mxnet._deferred_compute.watched import ABSENT, ITEMS, Watched, WatchedContainer, is_same
from mxnet._ops.methods import Operand
from mxnet._support.overrides import overrides
from mxnet._tape.nodes import ModeScope, modes
from mxnet.ndarray.ndarray import NDArray

_ATOMS = frozenset((type(None), bool, int, float, str))
_WRITTEN = object()
"""In the place of a value: the attribute was assigned before it was read."""
_MAX_DEPTH, _MAX_ITEMS = 3, 256
"""Ordinary containers beyond these bounds are data rather than settings, and too costly to compare at each call."""


class Reads:
    """What one trace has read, as it was when first read. What the trace assigned before reading is its own."""

    def __init__(self, dependencies: Dependencies | None = None) -> None:
        self.dependencies = dependencies
        self.attributes: dict[int, tuple[Watched, dict[str, object]]] = {}
        """By identity: each object, and the values read from it by name."""
        self.containers: dict[int, tuple[Watched | None, Any, Collection[object]]] = {}
        """By identity: the object that holds each through containers alone, if any; the container; and its copy."""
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
                if not kind.__module__.startswith("mxnet."):
                    self._follow(None, kind, 2)
        return self.attributes[id(owner)][1]

    def note_write(self, owner: Watched, name: str) -> None:
        self._values_of(owner).setdefault(name, _WRITTEN)

    def note_read(self, owner: Watched, name: str) -> None:
        values = self._values_of(owner)
        if name not in values:
            values[name] = value = _state_of(owner).get(name, ABSENT)
            if value is not ABSENT:
                self._follow(owner, value, _MAX_DEPTH)
            if name == "forward" and self._generators is None and overrides(owner, name):
                self._generators = random.getstate(), np.random.get_state()

    def _follow(self, owner: Watched | None, value: object, depth: int) -> None:
        if not depth or type(value) in _ATOMS or isinstance(value, Watched) or id(value) in self.containers:
            return
        container: Any = value
        if _is_read_by_value(value):
            container = _Elements(value)
        elif not isinstance(value, (list, tuple, dict, set)):
            if not _is_record(value):
                return
            owner, container = None, vars(value)
        if len(container) > _MAX_ITEMS and not isinstance(container, WatchedContainer):
            return
        if not isinstance(container, tuple):
            self.containers[id(value)] = owner, container, _copy(container)
        for part in list(container.values() if hasattr(container, "values") else container):
            self._follow(owner, part, depth - 1)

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
        self._compared: dict[int, Collection[object]] = {}
        self._now: list[Collection[object]] = []
        self._then: list[Collection[object]] = []

    def add(self, reads: Reads) -> None:
        """Depend on these too, as they stand now."""
        for owner, values in reads.attributes.values():
            self.watch(owner, [name for name, value in values.items() if value is not _WRITTEN])
        self.watch_containers({identity: container for identity, (_, container, _) in reads.containers.items()})

    def watch(self, owner: object, names: Collection[str]) -> None:
        vars(owner).setdefault("_readers", {}).setdefault(weakref.ref(self), set()).update(names)

    def watch_containers(self, containers: dict[int, Collection[object]]) -> None:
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


def _is_record(value: object) -> bool:
    """Whether this is a class, or an object such as a configuration, that the program has defined."""
    kind = value if isinstance(value, type) else type(value)
    if kind.__module__.partition(".")[0] in ("mxnet", "numpy", "builtins", "abc"):
        return False
    return value is kind or (hasattr(value, "__dict__") and not callable(value))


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
    return set(container) if isinstance(container, set) else list(map(convert, container))


def _refill(container: Any, items: Any) -> None:
    if isinstance(container, _Elements):
        with ModeScope(False, None):
            container.array[...] = np.frombuffer(items[0], container.array.dtype).reshape(container.array.shape)
    else:
        container.clear()
        (container.extend if isinstance(container, list) else container.update)(items)


def _differ(copy: Collection[object], container: Collection[object]) -> bool:
    try:
        return copy != container
    except Exception:  # Something has been replaced by an object that refuses to be compared.
        return True
