"""Writing a record file and its index, in which every record can be read as soon as it has been written."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import BinaryIO

from mxnet._formats.files import writing
from mxnet._formats.replacement import Destination


class RecordWriter:
    """Appends to the files `names`. Those that they replace are kept under backup names until `close`."""

    def __init__(self, names: Sequence[str]) -> None:
        self.name, self._owner, self._earlier_error = names[0], os.getpid(), _fatal_error()
        self._destinations: list[Destination] = []
        self._files: list[BinaryIO] = []
        self._sizes = [0] * len(names)
        try:
            for name in names:
                with writing(name):
                    self._destinations.append(destination := Destination(name))
                    destination.set_aside()
            for name, destination in zip(names, self._destinations):
                with writing(name):  # With no buffer, an abrupt exit loses nothing, and a fork repeats nothing.
                    self._files.append(destination.create(destination.path, buffering=0))
        except BaseException:
            for destination in self._release():
                destination.restore()
            raise

    def append(self, file: int, content: bytes) -> None:
        """Add to the file of this number."""
        rest = memoryview(content)
        with writing(self.name):
            while rest:
                rest = rest[self._files[file].write(rest) :]
        self._sizes[file] += len(content)

    def close(self) -> None:
        with writing(self.name):
            try:
                for destination, file in zip(self._destinations, self._files):
                    destination.sync(file)
            except BaseException:
                self.fail(keep_new=False)
                raise
            for destination in self._release():
                destination.drop_backup()

    def fail(self, keep_new: bool) -> None:
        """Put back the files that were replaced. If there were none, the records that are whole stay."""
        if os.getpid() != self._owner:
            return
        for file, size in zip(self._files, self._sizes):
            with contextlib.suppress(OSError):
                file.truncate(size)
        is_replacement = self._replaced_size() > 0
        for destination in self._release():
            if not is_replacement:
                destination.drop_backup()
            elif kept := destination.restore(keep_new and self._sizes[0] > 0):
                warnings.warn(f"{destination.path} is as it was; what was written instead is in {kept}", stacklevel=1)

    def abandon(self) -> None:
        """End without having been closed. Many scripts do so when all is written, but so does one that failed."""
        replaced = self._replaced_size()
        if not replaced or (_fatal_error() is self._earlier_error and self._sizes[0] >= replaced):
            self.close()
        elif destinations := self._release():
            kept = destinations[0].backup
            warnings.warn(f"{self.name} was never closed, so its earlier content is kept in {kept}", stacklevel=1)

    def _replaced_size(self) -> int:
        return next((each.old.st_size for each in self._destinations[:1] if each.old and each.backup), 0)

    def _release(self) -> list[Destination]:
        """Close the files, and hand over what is left to settle: nothing in a forked child."""
        destinations, files = self._destinations, self._files
        self._destinations, self._files = [], []
        for file in files:
            with contextlib.suppress(OSError):  # Nothing is buffered.
                file.close()
        return destinations if os.getpid() == self._owner else []


def _fatal_error() -> BaseException | None:
    """The uncaught exception that the program is ending with. At a prompt, none ends it."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
