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
                shutil.unpack_archive(archive, scratch, "tar", filter="data")
        except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ArchiveError(f"{archive} is damaged or not an archive ({error})") from None
        files = [path for path in Path(scratch).rglob("*") if path.is_file()]
        found = {path.name if names else str(path.relative_to(scratch)): path for path in files}
        if missing := set(names or ()) - found.keys():
            raise ArchiveError(f"{archive} lacks {', '.join(sorted(missing))}")
        for name in names or found:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            found[name].replace(folder / name)
