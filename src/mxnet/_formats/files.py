"""What every format needs: atomic writes, text in any usual encoding, and errors that say what a wrong file is."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType
from typing import BinaryIO, NamedTuple

from mxnet._formats.replacement import BACKUP, StagedFile, commit, remove
from mxnet.base import MXNetError

PathLike = str | bytes | os.PathLike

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


def recovery_advice(name: str) -> str:
    """What to add to an error about a file that is missing or short because a process was killed while saving it."""
    if not os.path.exists(os.path.realpath(name) + BACKUP):
        return ""
    return f". A save was cut short: to go back, rename every file that ends in {BACKUP}"


def _file_error(action: str, name: str, cause: OSError) -> FileError:
    advice = recovery_advice(name) if isinstance(cause, FileNotFoundError) else ""
    error = FileError(f"cannot {action} {name}: {cause.strerror or cause}{advice}")
    error.errno = cause.errno
    return error


def open_binary(path: PathLike) -> io.BufferedReader:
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
    text = start.replace(b"\0", b"").decode("ascii", errors="ignore")  # What is looked for, in any form of Unicode.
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


class _Save(NamedTuple):
    files: list[StagedFile]
    caller: FrameType


_CURRENT_SAVE: ContextVar[_Save | None] = ContextVar("save", default=None)


def _is_called_by(caller: FrameType) -> bool:
    """Whether `caller` led here, and not a signal's handler on top of it. Python passes a handler the frame below."""
    frame = sys._getframe(1)
    while frame is not caller:
        names, rest, _, values = inspect.getargvalues(frame)
        surplus = values.get(rest or "")
        arguments = [*map(values.get, names), *(surplus if isinstance(surplus, tuple) else ())]
        if frame.f_back is None or any(argument is frame.f_back for argument in arguments):
            return False
        frame = frame.f_back
    return True


@contextlib.contextmanager
def together(name: PathLike) -> Iterator[list[StagedFile]]:
    """Make one save, called `name` in errors, of the block's atomic writes: all files are replaced, or none.

    A signal handler's save is no part of the one that it interrupts, which may never go on.
    """
    outer = _CURRENT_SAVE.get()
    if outer and _is_called_by(outer.caller):
        yield outer.files
        return
    files: list[StagedFile] = []
    caller = sys._getframe()
    while caller.f_back and caller.f_globals.get("__name__") in (__name__, "contextlib"):
        caller = caller.f_back
    token = _CURRENT_SAVE.set(_Save(files, caller))
    try:
        yield files
        with writing(path_name(name)):
            commit(files)
    finally:
        _CURRENT_SAVE.reset(token)
        for file in files:
            remove(file.path)


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once the block has ended well and its bytes are on the disk."""
    name = path_name(path)
    with together(name) as files, writing(name):
        files.append(staged := StagedFile(name))
        try:
            with staged.open() as file:
                yield file
                staged.destination.sync(file)
        except BaseException:  # The save that this is part of may go on.
            files.remove(staged)
            remove(staged.path)
            raise


def delete(name: str) -> None:
    """Delete a file if the save that this is part of succeeds."""
    with together(name) as files, writing(name):
        files.append(StagedFile(name))


def write_text(path: PathLike, text: str) -> None:
    """Replace a file with UTF-8 text, atomically."""
    with atomic_write(path) as file:
        file.write(text.encode())
