"""RecordIO framing.

A frame is a magic number, a word holding a 3-bit flag and a 29-bit length, and a payload padded to four bytes. So
that the magic number marks only frames, a record is split wherever it holds one at a multiple of four bytes.
"""

from __future__ import annotations

import os
import struct
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mxnet._formats.drafts import EARLIER, Draft, publish
from mxnet._formats.files import PathLike, diagnose, open_binary, path_name, writing
from mxnet._formats.tables import read_index
from mxnet.base import MXNetError

_MAGIC = b"\x0a\x23\xd7\xce"
_HEADER = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


def _parts(record: bytes) -> Iterator[bytes]:
    start, found = 0, record.find(_MAGIC)
    while found >= 0:
        if found % 4 == 0:
            yield record[start:found]
            start = found + 4
        found = record.find(_MAGIC, found + 1)
    yield record[start:]


def frame(record: bytes) -> bytes:
    """The bytes that hold one record in a file."""
    if len(record) >> _LENGTH_BITS:
        raise MXNetError(f"a record must be shorter than 512 MiB, but this one has {len(record)} bytes")
    parts = list(_parts(record))
    flags = [_WHOLE] if len(parts) == 1 else [_FIRST, *[_MIDDLE] * (len(parts) - 2), _LAST]
    frames = (_HEADER.pack(_MAGIC, flag << _LENGTH_BITS | len(part)) + part for flag, part in zip(flags, parts))
    return b"".join(frames) + bytes(-len(record) % 4)


def _fatal_error() -> BaseException | None:
    """The uncaught exception that the program is ending with. At a prompt, none ends it."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


class RecordSink:
    """A record file, and perhaps its index, while they are being written."""

    def __init__(self, names: Sequence[str]) -> None:
        self.name, self._owner, self._earlier_error = names[0], os.getpid(), _fatal_error()
        self._drafts: list[Draft] = []
        try:
            for name in names:
                with writing(name):
                    self._drafts.append(Draft(name))
        except BaseException:
            self.discard()
            raise

    def write(self, contents: Sequence[bytes]) -> None:
        with writing(self.name):
            for draft, content in zip(self._drafts, contents):
                draft.file.write(content)
                draft.file.flush()  # Nothing stays buffered for a forked child to write again.

    def close(self, keep_earlier: bool = False) -> None:
        with writing(self.name):
            publish(self._take(), keep_earlier)

    def discard(self) -> None:
        for draft in self._take():
            draft.discard()

    def abandon(self) -> None:
        """End without having been closed. Many scripts do so when all is written, but so does one that failed."""
        if not self._drafts or os.getpid() != self._owner:
            return
        records = self._drafts[0]
        if _fatal_error() is not self._earlier_error:
            self.discard()
            warnings.warn(f"{self.name} was not written, since the program failed before closing it", stacklevel=1)
        elif os.path.isfile(records.target) and os.path.getsize(records.target) > records.file.tell():
            self.close(keep_earlier=True)
            warnings.warn(
                f"{self.name} was never closed and has shrunk, so its earlier content is kept in {self.name}{EARLIER}",
                stacklevel=1,
            )
        else:
            self.close()

    def _take(self) -> list[Draft]:
        drafts, self._drafts = self._drafts, []
        return drafts if os.getpid() == self._owner else []  # A forked child leaves its parent's files alone.


class RecordFile:
    """Reads records by offset. It keeps no position, so threads and forked processes can share it."""

    def __init__(self, path: PathLike) -> None:
        self.name = path_name(path)
        self._file = open_binary(path)
        self.close = weakref.finalize(self, self._file.close)
        self.size = os.fstat(self._file.fileno()).st_size
        start = self._bytes(0, 1024)
        if start and not start.startswith(_MAGIC):
            raise MXNetError(
                f"{self.name} is not a RecordIO file: {diagnose(start) or 'it has the wrong magic number'}"
            )

    def __reduce__(self) -> tuple:
        return RecordFile, (self.name,)

    def read(self, offset: int) -> tuple[bytes, int]:
        """The record at `offset`, and the offset of the next."""
        spans, end = self._locate(offset)
        return _MAGIC.join(self._bytes(start, length) for start, length in spans), end

    def offsets(self, index: PathLike | None = None, key_type: Callable = int) -> dict[Any, int]:
        """Where each record starts: by its key in an index file or, without one, by its number."""
        if index:
            listed = read_index(index, key_type)
            if self.size and not listed:
                raise MXNetError(f"{path_name(index)} lists none of the records in {self.name}")
            return listed
        found: dict[int, int] = {}
        offset = 0
        while offset < self.size:
            found[len(found)] = offset
            offset = self._locate(offset)[1]
        return found

    def _bytes(self, start: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, start)

    def _locate(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """The start and length of each part of a record, all checked against the file's size, and its end."""
        spans: list[tuple[int, int]] = []
        while True:
            header = self._bytes(offset, _HEADER.size) if 0 <= offset < self.size else b""
            if len(header) < _HEADER.size:
                raise MXNetError(f"{self.name} is truncated: expected a record at byte {offset} of {self.size}")
            magic, word = _HEADER.unpack(header)
            flag, length = divmod(word, 1 << _LENGTH_BITS)
            if magic != _MAGIC or flag not in ((_MIDDLE, _LAST) if spans else (_WHOLE, _FIRST)):
                raise MXNetError(f"{self.name} is corrupt, or its index is another file's: no record at byte {offset}")
            start = offset + _HEADER.size
            if length > self.size - start:
                raise MXNetError(
                    f"{self.name} is truncated: the record at byte {offset} claims {length} bytes, "
                    f"but {self.size - start} are left"
                )
            spans.append((start, length))
            offset = start + length + -length % 4
            if flag in (_WHOLE, _LAST):
                return spans, offset
