"""An array's memory, and the only ways to read and write it.

Every write goes between `Storage.prepare_write` and `Storage.touch`. The first gives each live snapshot a copy of the
old values, and the second marks whatever was derived from them as stale.
"""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Hashable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from regluon.backend import Backend
from regluon.cpu import CPU
from regluon.runtime.deferred import Resource, settle, unfinished

_stamps = itertools.count(1)

last_watched_write = [0]
"""Changes with every write to a watched storage. While it stands still, nothing derived needs checking."""
last_retirement = [0]
"""The same, for the rare write that gives a tensor other memory."""


def backend_of(array: np.ndarray) -> Backend:
    """Whose memory it is."""
    return getattr(array, "backend", CPU)


class Storage(Resource):
    """What all the views of one array share."""

    version = 0
    watched = False
    """Whether something has been derived from it."""
    exposed = False
    """Whether outside code can write to it unseen. If so, nothing that is derived from it or shares it is kept."""
    snapshots: set[weakref.ref[Snapshot]] | None = None
    """The live snapshots that still share this memory."""

    def prepare_write(self) -> None:
        if unfinished or self.writer:
            settle(self, writing=True)
        copies: dict[int, Tensor] = {}  # One for each view, since every step of a recurrence saves the same weight.
        while self.snapshots:
            if (snapshot := self.snapshots.pop()()) is not None:
                view = id(snapshot.array)
                if view not in copies:
                    copies[view] = Tensor(snapshot.backend.copy(snapshot.array))
                Snapshot.__init__(snapshot, copies[view])

    def expose(self) -> None:
        self.prepare_write()
        self.exposed = True
        self.touch()

    def retire(self) -> None:
        """A tensor is about to take other memory, so no call may go on with the array that it found there."""
        self.touch()
        last_watched_write[0] = last_retirement[0] = self.version

    def touch(self) -> None:
        self.version = stamp = next(_stamps)
        if self.watched:
            last_watched_write[0] = stamp


def touch_all(storages: Iterable[Storage]) -> None:
    """`touch` for what one call has written."""
    stamp = next(_stamps)
    for storage in storages:
        storage.version = stamp
        if storage.watched:
            last_watched_write[0] = stamp


class Tensor:
    """A C-contiguous, aligned, native-endian array, and its storage.

    `array` is the engine's. Code outside it uses the methods, which do not promise that the memory is on the host.
    """

    __slots__ = ("array", "storage")

    def __init__(self, array: np.ndarray, storage: Storage | None = None) -> None:
        self.array, self.storage = array, storage or Storage()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def element_type(self) -> np.dtype:
        return self.array.dtype

    @property
    def backend(self) -> Backend:
        return backend_of(self.array)

    @property
    def writable(self) -> bool:
        return self.array.flags.writeable

    @property
    def revision(self) -> Hashable:
        """Equals an earlier one only if the values cannot have changed since."""
        return object() if self.storage.exposed else (self.storage, self.storage.version)

    def overlaps(self, other: Tensor) -> bool:
        mine, theirs = self.array, other.array
        if isinstance(mine, np.ndarray) and isinstance(theirs, np.ndarray):
            return bool(np.shares_memory(mine, theirs))
        return mine.base is theirs.base and mine.overlaps(theirs)  # type: ignore[attr-defined]

    def values(self) -> np.ndarray:
        """The memory, on whichever device it is, to read at once."""
        if self.storage.writer:
            settle(self.storage)
        return self.array

    def host_values(self) -> np.ndarray:
        """The values, to read at once. They may be the memory itself, so neither write to them nor keep them."""
        if self.storage.writer:
            settle(self.storage)
        return np.asarray(self.array)

    def overwrite(self, values: ArrayLike, key: object = ...) -> None:
        """Assign as NumPy's `array[key] = values` does."""
        storage = self.storage
        if storage.snapshots or unfinished or storage.writer:
            storage.prepare_write()
        self.array[key] = values  # type: ignore[call-overload]
        storage.touch()

    def take_values(self, source: Tensor) -> bool:
        """The short way to overwrite all of it: from a tensor of its shape, with no job under way. Returns whether."""
        mine, theirs, storage = self.array, source.array, self.storage
        if mine.shape != theirs.shape or unfinished or storage.snapshots or storage.writer or source.storage.writer:
            return False
        mine[...] = theirs
        storage.touch()
        return True

    def add(self, values: np.ndarray, key: tuple[object, ...] = (...,)) -> None:
        """Add as NumPy's `add.at(array, key, values)` does. The key has an ellipsis."""
        self.storage.prepare_write()
        self.backend.add_at(self.array, key, values)
        self.storage.touch()

    @contextlib.contextmanager
    def editing(self) -> Iterator[np.ndarray]:
        """The values on the host, to change in place until the `with` block ends."""
        self.storage.prepare_write()
        values = CPU.adopt(self.array)
        try:
            yield values
        finally:
            if values is not self.array:
                self.array[...] = values
            self.storage.touch()

    def lend(self) -> np.ndarray:
        """The memory itself, for outside code that may write to it at any time. It offers DLPack's protocol."""
        self.storage.expose()
        return self.backend.lend(self.array)


class Snapshot(Tensor):
    """The values that a tensor has now. It shares the tensor's memory until that is about to be written."""

    __slots__ = ("__weakref__",)

    def __init__(self, tensor: Tensor) -> None:
        array, storage = tensor.array, tensor.storage
        if storage.writer:
            settle(storage)
        if storage.exposed:
            array, storage = tensor.backend.copy(array), Storage()
        self.array, self.storage = array, storage
        if storage.snapshots is None:
            storage.snapshots = set()
        storage.snapshots.add(weakref.ref(self, storage.snapshots.discard))
