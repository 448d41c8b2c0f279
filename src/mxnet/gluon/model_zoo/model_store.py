"""Published weights: kept under MXNET_HOME, fetched from MXNET_GLUON_REPO, and checked against SHA1SUMS."""

from __future__ import annotations

import tempfile
from pathlib import Path

from mxnet._formats.downloads import download_files
from mxnet.base import data_dir
from mxnet.gluon.utils import _get_repo_file_url, check_sha1

_model_sha1 = {
    name: digest
    for digest, name in map(str.split, Path(__file__).with_name("SHA1SUMS").read_text("ascii").splitlines())
}


def _folder(root: str | Path | None) -> Path:
    return Path(data_dir(), "models").expanduser() if root is None else Path(root).expanduser()


def short_hash(name: str) -> str:
    """The start of a model's checksum, which is part of its file's name."""
    if name not in _model_sha1:
        raise ValueError(f"there are no published weights for {name!r}")
    return _model_sha1[name][:8]


def get_model_file(name: str, root: str | Path | None = None) -> str:
    """The path of a model's weights in `root`, by default MXNET_HOME/models. Absent or damaged ones are fetched."""
    stem = f"{name}-{short_hash(name)}"
    target = _folder(root) / f"{stem}.params"
    if target.is_file() and check_sha1(target, _model_sha1[name]):
        return str(target)
    url = _get_repo_file_url("gluon/models", f"{stem}.zip")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:  # Only checked weights get their name.
        download_files(url, Path(scratch), [target.name])
        unpacked = Path(scratch, target.name)
        if not check_sha1(unpacked, _model_sha1[name]):
            raise ValueError(f"the weights in {url} do not have the checksum {_model_sha1[name]}")
        unpacked.replace(target)
    return str(target)


def purge(root: str | Path | None = None) -> None:
    """Delete all `.params` files in `root`, by default MXNET_HOME/models."""
    for path in _folder(root).glob("*.params"):
        path.unlink()
