"""Compiled objects on disk. They are code, so the cache is used only if it is private, and each entry is checksummed.

Nothing depends on it: any failure to read or write just means compiling again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import random
import tempfile
import time
from pathlib import Path

from regluon import settings

MOST_BYTES = 256 << 20
DAY = 24 * 3600
_CHECKSUM_BYTES = 32
_chance = random.Random()


def _folder() -> Path | None:
    root = settings.cache_folder()
    if root is None:
        return None
    folder = root / "kernels"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder if _is_private(folder.stat()) else None
    except OSError:
        return None


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    folder = _folder()
    if folder is None:
        return None
    try:
        with open(folder / key, "rb") as file:
            status = os.fstat(file.fileno())
            entry = file.read() if _is_private(status) and status.st_size < MOST_BYTES else b""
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
    if folder is None:
        return
    with contextlib.suppress(OSError):
        descriptor, temporary = tempfile.mkstemp(dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, code) + code)
            os.replace(temporary, folder / key)
        except OSError:
            os.unlink(temporary)
        # Listing the folder is slow, so do it about once for each fiftieth of the bound that any process writes.
        if _chance.random() < 50 * len(code) / MOST_BYTES:
            _prune(folder)


def _prune(folder: Path) -> None:
    """Keep the entries that were used last."""
    total = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > 0.9 * MOST_BYTES:
            os.unlink(entry.path)
