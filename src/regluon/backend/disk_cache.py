"""Kernels and Executables on disk. They are code, so each is checksummed, and read only if no stranger could write it.

Nothing depends on it: any failure to read or write just means compiling again.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import random
import time
from pathlib import Path

import llvmlite
import numpy as np

import regluon
from regluon import settings

MOST_BYTES = 256 << 20
MOST_ENTRIES = 1 << 14
MOST_REMOVED = MOST_ENTRIES // 64
"""At one time. It is more than are written from one time to the next, and few enough not to stall a call."""
DAY = 24 * 3600
_CHECKSUM_BYTES = 32
_chance = random.Random()


def _engine_digest() -> bytes:
    digest = hashlib.sha256(f"{regluon.__version__} {llvmlite.__version__} {np.__version__}".encode())
    for folder, inner, names in os.walk(regluon.__path__[0]):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py"):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:
                    digest.update(file.read())
    return digest.digest()


_ENGINE = _engine_digest()
"""Taken on import, so that it describes the code that runs even if the files are upgraded later."""


def key(description: bytes) -> str:
    """Covers the engine's source and its libraries' versions too."""
    return hashlib.sha256(_ENGINE + description).hexdigest()


def _folder() -> Path | None:
    root = settings.cache_folder()
    if root is None:
        return None
    folder = root / "kernels"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder if _is_trusted(folder.stat()) else None
    except OSError:
        return None


def _is_trusted(status: os.stat_result) -> bool:
    """Root is trusted too, since it is often root that fills a container's cache."""
    return not hasattr(os, "geteuid") or (status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o022)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    folder = _folder()
    if folder is None:
        return None
    try:
        with open(folder / key, "rb") as file:
            status = os.fstat(file.fileno())
            entry = file.read() if _is_trusted(status) and status.st_size < MOST_BYTES else b""
    except OSError:
        return None
    checksum, code = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, code):
        return None
    if status.st_mtime < time.time() - DAY:
        with contextlib.suppress(OSError):
            os.utime(folder / key)
    return code


def write(key: str, code: bytes) -> None:
    folder = _folder()
    if folder is None or len(code) > MOST_BYTES / 4:
        return
    with contextlib.suppress(OSError):
        temporary, mode = folder / os.urandom(16).hex(), folder.stat().st_mode & 0o644  # As readable as the folder.
        try:
            with open(temporary, "xb", opener=functools.partial(os.open, mode=mode)) as file:
                file.write(_checksum(key, code) + code)
            os.replace(temporary, folder / key)
        except OSError:
            os.unlink(temporary)
        # Listing the folder is slow, so do it about once for each hundredth of the bound that any process writes.
        if _chance.random() < 100 * _share(len(code)):
            _prune(folder)


def publish() -> Path | None:
    """Let every user read the cache, and what is added to it. Returns its folder, or None if it cannot be written."""
    folder = _folder()
    if folder is None or not os.access(folder, os.W_OK):
        return None
    folder.chmod(0o755)
    for entry in folder.iterdir():
        entry.chmod(0o644)
    return folder


def _share(size: int) -> float:
    """How much of the bounds an entry takes."""
    return max(size / MOST_BYTES, 1 / MOST_ENTRIES)


def _prune(folder: Path) -> None:
    """Remove what takes the most room for the longest unused. A cache far over its bounds shrinks over many calls."""
    now, entries = time.time(), [(entry.stat(), entry.path) for entry in os.scandir(folder)]
    excess = sum(_share(status.st_size) for status, _ in entries) - 0.9
    entries.sort(key=lambda entry: (entry[0].st_mtime - now) * _share(entry[0].st_size))
    for status, path in entries[:MOST_REMOVED]:
        if excess <= 0:
            break
        os.unlink(path)
        excess -= _share(status.st_size)
