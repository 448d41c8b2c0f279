"""What the public data sets share: fetching their files once, and holding their examples in memory."""

from __future__ import annotations

import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from mxnet._formats.files import atomic_write
from mxnet.base import MXNetError, data_dir
from mxnet.gluon import _download
from mxnet.gluon.data.dataset import Dataset


class DownloadedDataset(Dataset):
    """(data, label) pairs from files under `root`, which come from the Gluon repository if they are missing."""

    _namespace: str
    _data: Any
    _label: Any

    def __init__(self, root: Any, transform: Callable | None) -> None:
        self._root = os.path.expanduser(root or os.path.join(data_dir(), "datasets", self._namespace))
        self._transform = transform
        self._get_data()

    def __getitem__(self, idx: Any) -> Any:
        example = self._data[idx], self._label[idx]
        return example if self._transform is None else self._transform(*example)

    def __len__(self) -> int:
        return len(self._label)

    def _get_data(self) -> None:
        """Set `_data` and `_label`."""
        raise NotImplementedError

    def _fetch(self, name: str, sha1: str) -> Path:
        """A file under `root`. One that is there already is used as it is, so a copy from any mirror works offline."""
        path = Path(self._root, name)
        if not path.exists():
            url = _download._get_repo_file_url(f"gluon/dataset/{self._namespace}", name)
            _download.download(url, path, sha1_hash=sha1)
        return path

    def _unpack(self, archive: tuple[str, str], names: list[str]) -> list[Path]:
        """Files under `root`, taken if need be from an archive, in which they may be in any folder."""
        paths = [Path(self._root, name) for name in names]
        if missing := {path.name: path for path in paths if not path.exists()}:
            source = self._fetch(*archive)
            try:
                _extract(source, missing)
            except (tarfile.TarError, zipfile.BadZipFile, EOFError, KeyError) as error:
                raise MXNetError(
                    f"{source} is damaged or lacks a file ({error}); delete it to fetch it again"
                ) from None
        return paths


def _extract(source: Path, targets: Mapping[str, Path]) -> None:
    """Only the wanted members are read, and their stored paths decide nothing about where they go."""
    archive: Any = zipfile.ZipFile(source) if source.suffix == ".zip" else tarfile.open(source)  # noqa: SIM115
    with archive:
        if isinstance(archive, zipfile.ZipFile):
            stored, open_member = archive.namelist(), archive.open
        else:
            stored, open_member = [member.name for member in archive if member.isfile()], archive.extractfile
        members = {PurePosixPath(name).name: name for name in stored}
        for name, target in targets.items():
            with open_member(members[name]) as packed, atomic_write(target) as plain:
                shutil.copyfileobj(packed, plain)
