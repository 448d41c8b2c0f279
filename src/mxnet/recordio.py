"""RecordIO files: sequences of byte strings, and the labelled images that are usually kept in them."""

from __future__ import annotations

import numbers
import os
import struct
import weakref
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet._formats import pictures
from mxnet._formats.files import PathLike, path_name
from mxnet._formats.recordio import RecordFile, RecordSink, frame
from mxnet.base import MXNetError

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]


class MXRecordIO:
    """Reads (`flag="r"`) or writes ("w") records in order.

    A written file appears, whole, when the writer is closed or collected. If a write fails, or an exception leaves
    the writer's `with` block or ends the program, any earlier file of that name stays as it was.
    """

    def __init__(self, uri: PathLike, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ValueError(f'flag must be "r" or "w", not {flag!r}')
        self.uri, self.flag, self.writable = path_name(uri), flag, flag == "w"
        self.is_open = False
        self.open()

    def open(self) -> None:
        """Start at the beginning of the file."""
        self.close()
        self._position, self.pid = 0, os.getpid()
        if self.writable:
            self._sink = RecordSink(self._written_files())
            self._finish: Callable = self._sink.close
            weakref.finalize(self, self._sink.abandon)
        else:
            self._source = RecordFile(self.uri)
            self._finish = self._source.close
        self.is_open = True

    def close(self) -> None:
        """Finish with the file."""
        if self.is_open:
            self.is_open = False
            self._finish()

    def reset(self) -> None:
        """Go back to the first record. A writer starts an empty file."""
        self.open()

    def write(self, buf: bytes) -> None:
        """Append a record."""
        self._append(frame(bytes(memoryview(buf))))

    def read(self) -> bytes | None:
        """The next record, or None after the last."""
        self._check_mode(writing=False)
        if self._position >= self._source.size:
            return None
        record, self._position = self._source.read(self._position)
        return record

    def _written_files(self) -> list[str]:
        return [self.uri]

    def _append(self, *contents: bytes) -> None:
        """Write to the record file and, if there is more content, to its index."""
        self._check_mode(writing=True)
        try:
            self._sink.write(contents)
        except BaseException:
            self._sink.discard()
            self.close()
            raise
        self._position += len(contents[0])

    def _check_mode(self, writing: bool) -> None:
        assert writing == self.writable, f"{self.uri} was opened for {'writing' if self.writable else 'reading'}"
        if not self.is_open:
            raise MXNetError(f"{self.uri} is closed")
        if writing and self.pid != os.getpid():
            raise MXNetError(f"only the process that opened {self.uri} can write to it")

    def __enter__(self) -> MXRecordIO:
        return self

    def __exit__(self, error_type: type | None, *error: Any) -> None:
        if self.writable and error_type:
            self._sink.discard()
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable:
            raise TypeError(f"{self.uri} is being written, so it cannot be pickled")
        return {key: value for key, value in vars(self).items() if key not in ("_source", "_finish")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.is_open:
            self._source = RecordFile(self.uri)
            self._finish = self._source.close


class MXIndexedRecordIO(MXRecordIO):
    """A record file with an index at `idx_path`, which finds each record by a key of type `key_type`."""

    def __init__(self, idx_path: PathLike, uri: PathLike, flag: str, key_type: Callable = int) -> None:
        self.idx_path, self.key_type = path_name(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        super().open()
        self.idx = {} if self.writable else self._source.offsets(self.idx_path, self.key_type)
        self.keys = list(self.idx)

    def seek(self, idx: Any) -> None:
        """Make the record with this key the next to be read."""
        self._check_mode(writing=False)
        self._position = self.idx[idx]

    def tell(self) -> int:
        """The byte offset of the next record."""
        return self._position

    def read_idx(self, idx: Any) -> bytes:
        """The record with this key. Threads may call this at the same time."""
        self._check_mode(writing=False)
        record, self._position = self._source.read(self.idx[idx])
        return record

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Append a record under a key."""
        key, offset = self.key_type(idx), self._position
        self._append(frame(bytes(memoryview(buf))), f"{key}\t{offset}\n".encode())
        self.idx[key] = offset
        self.keys.append(key)

    def _written_files(self) -> list[str]:
        return [self.uri, self.idx_path]


IRHeader = namedtuple("IRHeader", ["flag", "label", "id", "id2"])
IRHeader.__doc__ = "What precedes an image in a record. `flag` counts the labels if they are an array, and is else 0."
_HEADER = struct.Struct("<IfQQ")


def pack(header: Any, s: bytes) -> bytes:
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


def pack_img(header: Any, img: np.ndarray, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """`pack` a BGR image. `quality` is 1 to 100 for JPEG, and the compression level, up to 9, for PNG."""
    return pack(header, pictures.encode(img, img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, np.ndarray]:
    """`unpack` and decode to a NumPy image, as `cv2.imdecode(..., iscolor)` does."""
    header, encoded = unpack(s)
    return header, pictures.decode(encoded, iscolor, f"record {header.id}")
