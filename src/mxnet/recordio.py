"""RecordIO files: sequences of byte strings, and the labelled images that are usually kept in them."""

from __future__ import annotations

import functools
import numbers
import os
import struct
import weakref
from collections import namedtuple
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mxnet._formats import pictures
from mxnet._formats.files import PathLike, path_name
from mxnet._formats.record_writer import RecordWriter
from mxnet._formats.recordio import RecordFile, frame
from mxnet._support.overrides import overrides
from mxnet.base import MXNetError

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]


class _Handle(NamedTuple):
    tell: Callable[[], int]


class MXRecordIO:
    """Reads (`flag="r"`) or writes ("w") records in order.

    A record can be read as soon as it is written. An earlier file of that name is kept as `NAME.before-save` until
    the writer closes, and is put back if a write fails or an exception leaves the writer's `with` block.
    """

    def __init__(self, uri: PathLike, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ValueError(f'flag must be "r" or "w", not {flag!r}')
        self.uri, self.flag, self.writable = path_name(uri), flag, flag == "w"
        self.is_open = False
        self.open()

    def open(self) -> None:
        """Start at the beginning of the file."""
        MXRecordIO.close(self)
        self._position, self.pid = 0, os.getpid()
        if self.writable:
            self._writer = RecordWriter(self._written_files())
            weakref.finalize(self, self._writer.abandon)
        else:
            self._source = RecordFile(self.uri, in_order=not isinstance(self, MXIndexedRecordIO))
        self.is_open = True

    def close(self) -> None:
        """Finish with the file."""
        if self.is_open:
            self.is_open = False
            if self.writable:
                self._writer.close()
            else:
                del self._source

    def reset(self) -> None:
        """Go back to the first record. A writer starts an empty file."""
        self.close()
        self.open()

    def write(self, buf: bytes) -> None:
        """Append a record."""
        framed = frame(bytes(memoryview(buf)))
        self._append(0, framed)
        self._position += len(framed)

    def read(self) -> bytes | None:
        """The next record, or None after the last."""
        self._check_mode(writing=False)
        record, self._position = self._source.find(self._position) or (None, self._position)
        return record

    def tell(self) -> int:
        """The byte offset of the next record."""
        return self._position

    @property
    def handle(self) -> _Handle:
        """What MXNet's `rec2idx.py` passes to `base._LIB` to ask for the offset, from its own `tell`."""
        return _Handle(functools.partial(MXRecordIO.tell, self))

    def _written_files(self) -> list[str]:
        return [self.uri]

    def _append(self, file: int, content: bytes) -> None:
        self._check_mode(writing=True)
        try:
            self._writer.append(file, content)
        except OSError:
            self.is_open = False
            self._writer.fail(keep_new=False)
            raise

    def _check_mode(self, writing: bool) -> None:
        assert writing == self.writable, f"{self.uri} was opened for {'writing' if self.writable else 'reading'}"
        if not self.is_open:
            raise MXNetError(f"{self.uri} is closed")
        if writing and self.pid != os.getpid():
            raise MXNetError(f"only the process that opened {self.uri} can write to it")

    def __enter__(self) -> MXRecordIO:
        return self

    def __exit__(self, error_type: type | None, *error: object) -> None:
        if self.writable and error_type:
            self._writer.fail(keep_new=True)
        self.close()

    def __getstate__(self) -> dict[str, object]:
        if self.writable and self.is_open:
            raise TypeError(f"{self.uri} is being written, so it cannot be pickled")
        return {key: value for key, value in vars(self).items() if key not in ("_source", "_writer")}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if self.is_open:
            self._source = RecordFile(self.uri)


class MXIndexedRecordIO(MXRecordIO):
    """A record file with an index at `idx_path`, which finds each record by a key of type `key_type`."""

    def __init__(self, idx_path: PathLike, uri: PathLike, flag: str, key_type: Callable[..., Hashable] = int) -> None:
        self.idx_path, self.key_type = path_name(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        super().open()
        entries: Sequence[tuple[Hashable, int]] = []
        if not self.writable:
            entries = self._source.keyed_index(self.idx_path, self.key_type) if self.idx_path else self._source.index()
        self.idx, self.keys = dict(entries), [key for key, _ in entries]

    def seek(self, idx: Hashable) -> None:
        """Make the record with this key the next to be read."""
        self._check_mode(writing=False)
        self._position = self.idx[idx]

    def read_idx(self, idx: Hashable) -> bytes | None:
        """The record with this key. Threads may call this at the same time."""
        if overrides(self, "seek", "read"):
            self.seek(idx)
            return self.read()
        self._check_mode(writing=False)
        record, self._position = self._source.read(self.idx[idx])
        return record

    def write_idx(self, idx: Hashable, buf: bytes) -> None:
        """Append a record under a key."""
        key, offset = self.key_type(idx), self.tell()
        if {"\n", "\r"} & set(str(key)):
            raise MXNetError(f"{self.idx_path} cannot hold the key {key!r}, which has a line break")
        line = f"{key!s}\t{offset}\n".encode()
        self.write(buf)
        self._append(1, line)
        self.idx[key] = offset
        self.keys.append(key)

    def _written_files(self) -> list[str]:
        return [self.uri, self.idx_path]


IRHeader = namedtuple("IRHeader", ["flag", "label", "id", "id2"])
IRHeader.__doc__ = "What precedes an image in a record. `flag` counts the labels if they are an array, and is else 0."
_HEADER = struct.Struct("<IfQQ")


def pack(header: Sequence[ArrayLike], s: bytes) -> bytes:
    """A record made of an `IRHeader`, whose label is a number or an array, and the bytes `s`."""
    _, label, *ids = header
    if isinstance(label, numbers.Number):
        return _HEADER.pack(0, label, *ids) + s
    labels = np.asarray(label, "<f4")
    return _HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + s


def unpack(s: bytes, *, origin: str = "the record") -> tuple[IRHeader, bytes]:
    """Split a record made by `pack`. Errors call it `origin`."""
    if len(s) < _HEADER.size:
        raise MXNetError(f"{origin} has {len(s)} bytes, too few for an image header")
    count, label, *ids = _HEADER.unpack_from(s)
    end = _HEADER.size + 4 * count
    if end > len(s):
        raise MXNetError(f"{origin} is not an image record: it claims {count} labels in {len(s)} bytes")
    return IRHeader(count, np.frombuffer(s, "<f4", count, _HEADER.size) if count else label, *ids), s[end:]


def pack_img(header: Sequence[ArrayLike], img: np.ndarray, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """`pack` a BGR image. `quality` is 1 to 100 for JPEG, and the compression level, up to 9, for PNG."""
    return pack(header, pictures.encode(img, img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, np.ndarray]:
    """`unpack` and decode to a NumPy image, as `cv2.imdecode(..., iscolor)` does."""
    header, encoded = unpack(s)
    return header, pictures.decode(encoded, iscolor, f"record {header.id}")
