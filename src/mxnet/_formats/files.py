"""What every format needs: atomic writes, text in any usual encoding, and errors that say what a wrong file is."""

from __future__ import annotations

import contextlib
import glob
import os
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import BinaryIO

from mxnet._formats.drafts import EARLIER, Draft, publish
from mxnet.base import MXNetError

PathLike = str | bytes | os.PathLike

_PENDING: ContextVar[list[Draft] | None] = ContextVar("pending", default=None)
_SNIFFED_BYTES = 1024
_MAGIC_NUMBERS = (
    (b"\x12\x01\0\0\0\0\0\0", "it holds weights (a .params file)"),
    (b"\x0a\x23\xd7\xce", "it is a RecordIO file"),
    (b"PK\x03\x04", "it is a zip or npz archive"),
    (b"\x1f\x8b", "it is compressed with gzip; unpack it first"),
    (b"\x93NUMPY", "it is a NumPy .npy file"),
    (b"\x89HDF", "it is an HDF5 file"),
    *((bytes([0x80, protocol]), "it is a pickle, such as optimizer state") for protocol in range(2, 6)),
)


class FileError(MXNetError, OSError):
    """A file could not be opened or written. It is an OSError too, with the cause's `errno`."""


def path_name(path: PathLike) -> str:
    """A path as a string, without the file:// scheme that MXNet allows."""
    name = os.fsdecode(path).removeprefix("file://")
    if name.startswith(("s3://", "hdfs://", "http://", "https://")):
        raise MXNetError(f"{name}: only local files are supported; download it first")
    return name


def _file_error(action: str, name: str, cause: OSError) -> FileError:
    interrupted = isinstance(cause, FileNotFoundError) and os.path.exists(os.path.realpath(name) + EARLIER)
    advice = f". A save was cut short: to go back, rename every file that ends in {EARLIER}" if interrupted else ""
    error = FileError(f"cannot {action} {name}: {cause.strerror or cause}{advice}")
    error.errno = cause.errno
    return error


def open_binary(path: PathLike) -> BinaryIO:
    """Open a file for reading, or raise an error that names it."""
    name = path_name(path)
    try:
        return open(name, "rb")
    except OSError as error:
        raise _file_error("read", name, error) from error


def read_bytes(path: PathLike, limit: int | None = None) -> bytes:
    """A file's content, which must not be longer than `limit` bytes."""
    with open_binary(path) as file:
        if limit is not None and os.fstat(file.fileno()).st_size > limit:
            raise MXNetError(f"{path_name(path)}: the file is larger than the limit of {limit} bytes")
        return file.read()


def read_text(path: PathLike, limit: int | None = None) -> str:
    """A text file's content, decoded by `decode_text`."""
    return decode_text(read_bytes(path, limit), path_name(path))


def decode_text(content: bytes, name: str) -> str:
    """Decode text in any usual encoding, dropping a byte-order mark and ending every line with a line feed."""
    if cause := _binary_format(content):
        raise MXNetError(f"{name}: expected text, but {cause}")
    text = content.decode("utf-8-sig", errors="replace")
    if "\ufffd" in text or "\0" in text:  # Valid UTF-8 is never left to a guess.
        import charset_normalizer  # It is slow to import, and few files need it.

        if (guess := charset_normalizer.from_bytes(content).best()) is None:
            raise MXNetError(f"{name} is not text in any known encoding; save it as UTF-8")
        text = str(guess).removeprefix("\ufeff")
    if cause := _failed_download(text[:_SNIFFED_BYTES]):
        raise MXNetError(f"{name}: {cause}")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def diagnose(start: bytes) -> str | None:
    """What a file that begins with these bytes seems to be, as a clause for an error message, or None."""
    start = bytes(start[:_SNIFFED_BYTES])
    if not start:
        return "the file is empty"
    text = start.decode("utf-8-sig", errors="replace")
    cause = _binary_format(start) or _failed_download(text)
    if cause is None and text.lstrip().startswith("{"):
        return "it is JSON text, such as a symbol file"
    return cause


def _binary_format(content: bytes) -> str | None:
    return next((cause for magic, cause in _MAGIC_NUMBERS if content.startswith(magic)), None)


def _failed_download(text: str) -> str | None:
    text = text.lstrip().lower()
    if text.startswith("version https://git-lfs"):
        return "it is a Git LFS pointer, not the file itself; run `git lfs pull`"
    if text.startswith(("<!doctype", "<html", "<head", "<?xml")):
        return "it is a web page (HTML or XML), probably from a failed download"
    return None


@contextlib.contextmanager
def writing(name: str) -> Iterator[None]:
    """Report an OSError in the block as a failure to write `name`."""
    try:
        yield
    except OSError as error:
        if isinstance(error, FileError) or error.errno is None:  # Reported already, or not from the file system.
            raise
        raise _file_error("write", name, error) from error


@contextlib.contextmanager
def together(name: PathLike) -> Iterator[list[Draft]]:
    """Make one save, called `name` in errors, of the block's atomic writes: all files are replaced, or none."""
    if (outer := _PENDING.get()) is not None:
        yield outer
        return
    drafts: list[Draft] = []
    token = _PENDING.set(drafts)
    try:
        yield drafts
        with writing(path_name(name)):
            publish(drafts)
    finally:
        _PENDING.reset(token)
        for draft in drafts:
            draft.discard()


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once the block has ended well and its bytes are on the disk."""
    name = path_name(path)
    with together(name) as drafts, writing(name):
        drafts.append(draft := Draft(name))
        yield draft.file
        draft.finish()


def warn_of_orphans(prefix: str, graph: str, weights_file: str) -> None:
    """Warn if `graph` is to replace another in `prefix-symbol.json`, which the weights of other epochs came with."""
    graph_file = f"{prefix}-symbol.json"
    if os.path.isfile(graph_file) and read_bytes(graph_file) != graph.encode():
        others = sorted(set(glob.glob(f"{glob.escape(prefix)}-{'[0-9]' * 4}.params")) - {weights_file})
        if others:
            warnings.warn(f"{graph_file} now holds another graph than {', '.join(others)} came with", stacklevel=4)


def write_text(path: PathLike, text: str) -> None:
    """Replace a file with UTF-8 text, atomically."""
    with atomic_write(path) as file:
        file.write(text.encode())
