"""Files that are written under a hidden name, and take their real one only when they are whole."""

from __future__ import annotations

import contextlib
import filecmp
import os
import stat
from collections.abc import Sequence
from typing import BinaryIO

EARLIER = ".before-save"
"""Ends the name of a file that has been moved out of the way of a new one."""


class Draft:
    """The next content of the file `name`. It ends with `publish` or with `discard`."""

    def __init__(self, name: str) -> None:
        self.target = os.path.realpath(name)
        mode = os.stat(name).st_mode if os.path.exists(name) else None
        self.is_stream = mode is not None and not stat.S_ISREG(mode)
        """A pipe or device must be written to, not replaced."""
        self.path = os.path.join(os.path.dirname(self.target), f".{os.urandom(8).hex()}.partial")
        # It is never more open than the file that it replaces, even for a moment.
        permissions = 0o666 if mode is None else stat.S_IMODE(mode)
        self.file: BinaryIO = open(  # noqa: SIM115
            name if self.is_stream else self.path,
            "wb" if self.is_stream else "xb",
            opener=lambda path, flags: os.open(path, flags, permissions),
        )
        if mode is not None and not self.is_stream:
            with contextlib.suppress(OSError):  # Some file systems have no modes.
                os.chmod(self.path, permissions)

    def finish(self) -> None:
        """Put every byte on the disk, which is where a lack of space may first show."""
        if not self.file.closed:
            self.file.flush()
            if not self.is_stream:
                os.fsync(self.file.fileno())
            self.file.close()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        _remove(self.path)

    def is_change(self) -> bool:
        return not (os.path.exists(self.target) and filecmp.cmp(self.path, self.target, shallow=False))


def publish(drafts: Sequence[Draft], keep_earlier: bool = False) -> None:
    """Replace all of the files or, if that fails, none.

    No system call renames two files at once. So where several change, the old ones first step aside: a process
    that is killed in between leaves a file missing, which every reader notices, rather than old beside new.
    """
    try:
        for draft in drafts:
            draft.finish()
        files = [draft for draft in drafts if not draft.is_stream]
        changes = [draft for draft in files if len(files) == 1 or draft.is_change()]
        if len(changes) > 1 or keep_earlier:
            _exchange(changes, keep_earlier)
            files = [draft for draft in files if draft not in changes]
        for draft in files:
            os.replace(draft.path, draft.target)
    finally:
        for draft in drafts:
            draft.discard()


def _exchange(drafts: Sequence[Draft], keep_earlier: bool) -> None:
    occupied = [draft.target for draft in drafts if os.path.exists(draft.target)]
    for target in occupied:
        _remove(target + EARLIER)
    try:
        for target in occupied:
            os.replace(target, target + EARLIER)
        for draft in drafts:
            os.replace(draft.path, draft.target)
    except BaseException:
        for draft in drafts:
            if not os.path.exists(draft.path):
                _remove(draft.target)
        for target in occupied:
            if not os.path.exists(target):
                os.replace(target + EARLIER, target)
        raise
    for draft in () if keep_earlier else drafts:
        _remove(draft.target + EARLIER)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
