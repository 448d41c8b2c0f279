"""Giving files new content, so that a failure leaves the old.

Renaming a finished file over the old one is atomic, but makes the name stand for another file. Where anyone could
tell, the old file is copied aside and then overwritten instead.
"""

from __future__ import annotations

import contextlib
import errno
import filecmp
import itertools
import os
import shutil
import signal
import stat
import sys
import tempfile
from collections.abc import Sequence
from typing import BinaryIO

BACKUP = ".before-save"
"""Ends the name under which a file's old content is kept while it is replaced."""
UNFINISHED = ".unfinished"
"""Ends the name under which new content is kept when the old has been put back."""


class Destination:
    """The file `name`, which need not exist. After `set_aside` comes either `restore` or `drop_backup`."""

    def __init__(self, name: str) -> None:
        self.old = _status(name)
        self.is_stream = self.old is not None and not stat.S_ISREG(self.old.st_mode)
        if self.old and not os.access(name, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
        real = os.path.realpath(name)
        is_nameless = self.old is not None and not os.path.exists(real)  # A descriptor's path, such as /dev/fd/3.
        self.path = name if is_nameless else real
        is_fixed = is_nameless or (self.old is not None and not os.access(os.path.dirname(real), os.W_OK))
        self._folder = tempfile.gettempdir() if is_fixed else os.path.dirname(real)
        self.in_place = self.old is not None and (self.is_stream or is_fixed or _has_ties(real, self.old))
        self.backup: str | None = None

    def scratch_name(self) -> str:
        return os.path.join(self._folder, f".{os.urandom(8).hex()}.partial")

    def create(self, path: str, buffering: int = -1) -> BinaryIO:
        """Open `path` for content of this file's. It is never more open to others than the old file was."""
        if self.old is not None and not os.path.exists(path):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
            if not self.in_place:  # It will be the file, and not just a copy, which may lie in a shared folder.
                with contextlib.suppress(AttributeError, OSError):  # Some systems have no groups, or no modes.
                    os.chown(path, -1, self.old.st_gid)
                with contextlib.suppress(OSError):
                    os.chmod(path, stat.S_IMODE(self.old.st_mode))
        return open(path, "wb", buffering)

    def set_aside(self) -> None:
        """Move the old content to a backup, which leaves the file missing or empty."""
        if self.old is None or self.is_stream:
            return
        self.backup = self._unused_name(BACKUP)
        with contextlib.suppress(FileNotFoundError):  # Another process is saving the same file.
            self._move_content(self.backup)

    def restore(self, keep_new: bool = False) -> str | None:
        """Go back to the old content. With `keep_new`, returns the name under which the new is kept."""
        kept = None
        if self.old is None:
            remove(self.path)
        elif self.backup and os.path.exists(self.backup):
            if keep_new:
                self._move_content(kept := self._unused_name(UNFINISHED))
            self.take(self.backup)
        return kept

    def drop_backup(self) -> None:
        if self.backup:
            remove(self.backup)

    def take(self, source: str) -> None:
        """Move the content of `source` into this file."""
        if not self.rename(source, self.path):
            self._copy(source, self.path)
            remove(source)

    def rename(self, source: str, target: str) -> bool:
        """Rename to or from this file, unless it has to stay in place."""
        if not self.in_place:
            try:
                os.replace(source, target)
            except OSError as error:
                if error.errno != errno.EBUSY:  # The file is a mount point, as when a container is given one file.
                    raise
                self.in_place = True
        return not self.in_place

    def _move_content(self, target: str) -> None:
        if self.rename(self.path, target):
            return
        scratch = self.scratch_name()
        try:
            self._copy(self.path, scratch)
            os.replace(scratch, target)
        finally:
            remove(scratch)
        os.truncate(self.path, 0)

    def _copy(self, source: str, target: str) -> None:
        with open(source, "rb") as reader, self.create(target) as writer:
            shutil.copyfileobj(reader, writer)
            self.sync(writer)

    def sync(self, file: BinaryIO) -> None:
        """Put every byte on the disk, which is where a lack of space may first show."""
        file.flush()
        if not self.is_stream:
            os.fsync(file.fileno())

    def _unused_name(self, ending: str) -> str:
        """What an earlier failure left may be the only good copy, so it is never overwritten."""
        stem = os.path.join(self._folder, os.path.basename(self.path))
        names = (f"{stem}.{count}{ending}" if count else stem + ending for count in itertools.count())
        return next(name for name in names if not os.path.exists(name))


class StagedFile:
    """The next content of the file `name`, under a hidden name until `commit`. Never opened, it deletes the file."""

    def __init__(self, name: str) -> None:
        self.destination = Destination(name)
        self.path = self.destination.scratch_name()

    def open(self) -> BinaryIO:
        """A pipe or a device is written to directly."""
        return self.destination.create(self.destination.path if self.destination.is_stream else self.path)

    def is_change(self) -> bool:
        paths = self.path, self.destination.path
        return not (all(map(os.path.exists, paths)) and filecmp.cmp(*paths, shallow=False))


def commit(staged: Sequence[StagedFile]) -> None:
    """Replace all of the files or, if that fails, none.

    No system call replaces two files at once. So where several change, the old ones first step aside: a process
    that is killed in between leaves a file missing or short, which every reader notices, rather than old beside new.
    """
    files = list({each.destination.path: each for each in staged if not each.destination.is_stream}.values())
    changes = [each for each in files if len(files) == 1 or each.is_change()]
    match changes:
        case [only] if os.path.exists(only.path) and only.destination.rename(only.path, only.destination.path):
            return
    try:
        for each in changes:
            each.destination.set_aside()
        for each in changes:
            if os.path.exists(each.path):
                each.destination.take(each.path)
            else:
                remove(each.destination.path)
    except BaseException:
        for each in changes:
            each.destination.restore()
        raise
    for each in changes:
        each.destination.drop_backup()


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _status(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)
    except FileNotFoundError:
        return None


def _has_ties(path: str, status: os.stat_result) -> bool:
    """Whether the file has something that another under its name would lack: a link, an owner, a writer or an ACL.

    A reader is no tie. It is better served by the old content, whole, than by a mixture.
    """
    if sys.platform == "win32":
        return status.st_nlink > 1
    is_foreign = status.st_uid != os.geteuid() or status.st_gid not in (os.getegid(), *os.getgroups())
    return status.st_nlink > 1 or is_foreign or _has_attributes(path) or _is_open_for_writing(path, status)


def _has_attributes(path: str) -> bool:
    with contextlib.suppress(AttributeError, OSError):
        return any(not name.startswith("security.") for name in os.listxattr(path))
    return False


def _is_open_for_writing(path: str, status: os.stat_result) -> bool:
    import fcntl  # Windows has none.

    # Linux grants a read lease only on a file that no process at all has open for writing.
    with contextlib.suppress(AttributeError, OSError), open(path, "rb", buffering=0) as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # The usual notice of a broken lease would end the process.
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)  # A child forked meanwhile would keep it.
        return False
    # Elsewhere, only this process's descriptors can be seen.
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), status) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
                return True
    return False
