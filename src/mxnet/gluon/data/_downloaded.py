"""What the public data sets share: fetching their files once."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from mxnet._formats import archives, downloads
from mxnet._formats.files import PathLike
from mxnet.base import data_dir
from mxnet.gluon.data.dataset import _DownloadedDataset


class DownloadedDataset(_DownloadedDataset):
    """(data, label) pairs from files under `root`, which come from the Gluon repository if they are missing."""

    _namespace: str

    def __init__(self, root: PathLike | None, transform: Callable[..., object] | None) -> None:
        super().__init__(root or os.path.join(data_dir(), "datasets", self._namespace), transform)

    def _fetch(self, name: str, sha1: str) -> Path:
        """A file under `root`. One that is there already is used as it is, so a copy from any mirror works offline."""
        path = Path(self._root, name)
        if not path.exists():
            url = downloads.repository_file_url(f"gluon/dataset/{self._namespace}", name)
            downloads.download(url, path, sha1_hash=sha1)
        return path

    def _unpack(self, archive: tuple[str, str], names: list[str]) -> list[Path]:
        """Files under `root`, taken if need be from an archive, in which they may be in any folder."""
        root = Path(self._root)
        if missing := [name for name in names if not (root / name).exists()]:
            archives.unpack(self._fetch(*archive), root, missing)
        return [root / name for name in names]
