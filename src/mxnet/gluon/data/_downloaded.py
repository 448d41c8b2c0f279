"""What the public data sets share: fetching their files once, and holding their examples in memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mxnet._formats import archives
from mxnet.base import data_dir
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
        root = Path(self._root)
        if missing := [name for name in names if not (root / name).exists()]:
            archives.unpack(self._fetch(*archive), root, missing)
        return [root / name for name in names]
