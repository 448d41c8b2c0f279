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

_MAX_DEPTH, _MAX_ITEMS = 3, 256
"""Ordinary containers beyond these bounds are data rather than settings, and too costly to compare at each call."""


class Reads:
    """What one trace has read, as it was when first read. What the trace assigned before reading is its own."""

    def __init__(self, dependencies: Dependencies | None = None) -> None:
        self.dependencies = dependencies
        self.attributes: list[tuple[Watched, str, object]] = []
        self.containers: dict[int, tuple[Watched | None, Any, Collection[object]]] = {}
        """By identity: the object that holds each through containers alone, if any; the container; and its copy."""
        self._seen: dict[tuple[int, str], Watched] = {}
        self._generators: tuple[Any, Any] | None = None

    @contextlib.contextmanager
    def noting(self, kind: type[Watched]) -> Iterator[None]:
        """Note reads from objects of a class. The hook slows every attribute, so it is there only meanwhile."""
        with contextlib.ExitStack() as hook:
            if "__getattribute__" not in vars(kind):
                type.__setattr__(kind, "__getattribute__", _noted_attribute)
                hook.callback(type.__delattr__, kind, "__getattribute__")
            yield

    def note_write(self, owner: Watched, name: str) -> None:
        self._seen[id(owner), name] = owner

    def note_read(self, owner: Watched, name: str) -> None:
        if (id(owner), name) in self._seen or name in type(owner)._unwatched:
            return
        self._seen[id(owner), name] = owner
        value = vars(owner).get(name, ABSENT)
        self.attributes.append((owner, name, value))
        if value is not ABSENT:
            self._follow(owner, value, _MAX_DEPTH)
        else:
            for kind in type(owner).__mro__:
                self._follow(None, kind, 2)
        if name == "forward" and self._generators is None and overrides(owner, name):
            self._generators = random.getstate(), np.random.get_state()

    def _follow(self, owner: Watched | None, value: object, depth: int) -> None:
        if not depth or id(value) in self.containers:
            return
        container: Any = value
        if _is_read_by_value(value):
            container = _Elements(value)
        elif not isinstance(value, list | tuple | dict | set):
            if not _is_record(value):
                return
            owner, container = None, vars(value)
        if len(container) > _MAX_ITEMS and not isinstance(container, WatchedContainer):
            return
        if not isinstance(container, tuple):
            self.containers[id(value)] = owner, container, _copy(container)
        for part in list(container.values() if hasattr(container, "values") else container):
            self._follow(owner, part, depth - 1)

    def changed(self) -> list[Watched]:
        """The objects of which the trace changed something that it had read."""
        assigned = [owner for owner, name, old in self.attributes if not is_same(old, vars(owner).get(name, ABSENT))]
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
        for owner, name, old in self.attributes:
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
    if modes.tracer:
        modes.tracer.reads.note_read(owner, name)
    return object.__getattribute__(owner, name)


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
        subjects: list[tuple[object, str]] = [(owner, name) for owner, name, _ in reads.attributes]
        for identity, (_, container, _) in reads.containers.items():
            if isinstance(container, WatchedContainer):
                subjects.append((container, ITEMS))
            else:
                self._compared[identity] = container
        reader = weakref.ref(self)
        for subject, name in subjects:
            vars(subject).setdefault("_readers", {}).setdefault(name, set()).add(reader)
        self._now = list(self._compared.values())
        self._then = list(map(_copy, self._now))
        self.surely_hold &= not self._now

    def hold(self) -> bool:
        return not (self.is_broken or _differ(self._then, self._now))


def _is_record(value: object) -> bool:
    """Whether this is a class, or an object such as a configuration, that the program has defined."""
    kind = value if isinstance(value, type) else type(value)
    if kind.__module__.partition(".")[0] in ("mxnet", "numpy", "builtins", "abc") or isinstance(value, Watched):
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
    return _ByIdentity(item) if isinstance(item, Operand | np.ndarray) else item


def _unwrapped(item: object) -> object:
    return item.array if isinstance(item, _ByIdentity) else item


def _copy(container: Collection[object], convert: Callable[[object], object] = _wrapped) -> Collection[object]:
    if isinstance(container, dict | MappingProxyType):
        kind = OrderedDict if isinstance(container, OrderedDict) else dict
        return kind((key, convert(item)) for key, item in list(container.items()))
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
