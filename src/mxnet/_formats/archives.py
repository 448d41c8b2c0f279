"""Unpacking zip and tar archives."""

from __future__ import annotations

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

from mxnet.base import MXNetError


class ArchiveError(MXNetError, ValueError):
    """An archive is damaged, or lacks a file."""


def unpack(archive: Path, folder: Path, names: Collection[str] | None = None) -> None:
    """Put the archive's files into `folder`: all of them or those called `names`, wherever in it they are.

    No file appears before all have been unpacked, so one that exists is whole.
    """
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            if zipfile.is_zipfile(archive):
                shutil.unpack_archive(archive, scratch, "zip")
            else:
                _unpack_tar(archive, scratch)
        except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ArchiveError(f"{archive} is damaged or not an archive ({error})") from None
        files = [path for path in Path(scratch).rglob("*") if path.is_file()]
        found = {path.name if names else str(path.relative_to(scratch)): path for path in files}
        if missing := set(names or ()) - found.keys():
            raise ArchiveError(f"{archive} lacks {', '.join(sorted(missing))}")
        for name in names or found:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            found[name].replace(folder / name)


def _unpack_tar(archive: Path, folder: str) -> None:
    """Only plain files, and only inside `folder`. Debian 12's Python has no filter that would see to that."""
    with tarfile.open(archive) as tar:
        files = [member for member in tar if member.isfile()]
        if any(Path(member.name).anchor or ".." in Path(member.name).parts for member in files):
            raise tarfile.TarError("a file in it belongs outside its folder")
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder, files)
