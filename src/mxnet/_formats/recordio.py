"""RecordIO framing.

A frame is a magic number, a word holding a 3-bit flag and a 29-bit length, and a payload padded to four bytes. So
that the magic number marks only frames, a record is split wherever it holds one at a multiple of four bytes.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import os
import shutil
import struct
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import IO

from mxnet._formats import shards
from mxnet._formats.files import PathLike, diagnose, open_binary, path_name
from mxnet._formats.lists import Key, read_index
from mxnet.base import MXNetError

_MAGIC = b"\x0a\x23\xd7\xce"
_HEADER = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_OPEN_SHARDS = 64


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


class _Shard:
    """One file of records, which may still be growing. A pipe is read forwards or, with `spool`, copied to the disk."""

    def __init__(self, name: str, spool: bool) -> None:
        self.name = name
        self._file: IO[bytes] = open_binary(name)
        if spool and not self._file.seekable():
            with self._file as pipe:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                shutil.copyfileobj(pipe, self._file)
                self._file.flush()
        weakref.finalize(self, self._file.close).atexit = False
        self._is_pipe, self._consumed = not self._file.seekable(), 0
        self.size = os.fstat(self._file.fileno()).st_size
        if not self._is_pipe and (start := self._bytes(0, 1024)) and not start.startswith(_MAGIC):
            raise MXNetError(f"{name} is not a RecordIO file: {diagnose(start) or 'it has the wrong magic number'}")

    def read(self, offset: int, payload: bool = True) -> tuple[bytes, int] | None:
        """The record at `offset`, empty without `payload`, and the offset of the next. None at the end."""
        parts: list[bytes] = []
        while header := self._bytes(offset, _HEADER.size):
            if len(header) < _HEADER.size:
                raise MXNetError(f"{self.name} is truncated in the header at byte {offset}")
            magic, word = _HEADER.unpack(header)
            flag, length = divmod(word, 1 << _LENGTH_BITS)
            if magic != _MAGIC or flag not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise MXNetError(f"{self.name} is corrupt, or its index is another file's: no record at byte {offset}")
            end = offset + _HEADER.size + length
            wanted = length if payload else min(length, 1)  # The last byte shows that all are there.
            parts.append(self._bytes(end - wanted, wanted))
            if len(parts[-1]) < wanted:
                raise MXNetError(f"{self.name} is truncated: the record at byte {offset} claims {length} bytes")
            offset = end + -length % 4
            if flag in (_WHOLE, _LAST):
                return _MAGIC.join(parts) if payload else b"", offset
        if parts:
            raise MXNetError(f"{self.name} is truncated: expected the rest of a record at byte {offset}")
        return None

    def _bytes(self, start: int, length: int) -> bytes:
        if not self._is_pipe:
            if start + length > self.size:
                self.size = os.fstat(self._file.fileno()).st_size
            return os.pread(self._file.fileno(), min(length, self.size - start), start) if start < self.size else b""
        if not 0 <= start - self._consumed < 4:
            raise MXNetError(f"{self.name} is a pipe, whose records can be read only in order")
        self._file.read(start - self._consumed)
        content = self._file.read(length)
        self._consumed = start + len(content)
        return content


class RecordFile:
    """Reads records by offset, from the files of `shards.expand(path)` laid end to end.

    It keeps no position, so threads and forked processes can share it. If it will be read `in_order`, once, a pipe's
    records are handed on as they come.
    """

    def __init__(self, path: PathLike, in_order: bool = False) -> None:
        self.name, names = path_name(path), shards.expand(path)
        spool = not in_order or len(names) > 1
        self._shard = functools.lru_cache(_OPEN_SHARDS)(lambda number: _Shard(names[number], spool))
        self._starts = [0, *itertools.accumulate(self._shard(number).size for number in range(len(names)))][:-1]

    def __reduce__(self) -> tuple[type[RecordFile], tuple[str]]:
        return RecordFile, (self.name,)

    def read(self, offset: int) -> tuple[bytes, int]:
        """The record at `offset`, and the offset of the next."""
        found = self.find(offset) if offset >= 0 else None
        if found is None:
            raise MXNetError(f"{self.name} is truncated, or its index is another file's: no record at byte {offset}")
        return found

    def find(self, offset: int, payload: bool = True) -> tuple[bytes, int] | None:
        """As `read`, but None at the end."""
        number = bisect.bisect(self._starts, offset) - 1
        found = self._shard(number).read(offset - self._starts[number], payload)
        return found and (found[0], found[1] + self._starts[number])

    def index(self, path: PathLike | None = None) -> list[tuple[int, int]]:
        """Each record's number and offset: from an index file or, without one, by walking through the records."""
        if path:
            return self.keyed_index(path, int)
        offsets = [0]
        while found := self.find(offsets[-1], payload=False):
            offsets.append(found[1])
        return list(enumerate(offsets[:-1]))

    def keyed_index(self, path: PathLike, key_type: Callable[[str], Key]) -> list[tuple[Key, int]]:
        """Each record's key and offset, from an index file."""
        entries = read_index(path, key_type)
        if not entries and self.find(0, payload=False):
            raise MXNetError(f"{path_name(path)} lists none of the records in {self.name}")
        return entries
