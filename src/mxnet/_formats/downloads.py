"""Fetching files over HTTP. A file appears under its name only when it is whole and its checksum is right."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import warnings
from pathlib import Path

from mxnet._formats import archives
from mxnet._formats.files import PathLike, atomic_write, path_name
from mxnet._support.progress import meter

DEFAULT_REPO = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_SILENCE_LIMIT_SECONDS = 60


def repository_url() -> str:
    """Where models and data sets come from: MXNET_GLUON_REPO, if it is set."""
    return (os.environ.get("MXNET_GLUON_REPO") or DEFAULT_REPO).rstrip("/") + "/"


def repository_file_url(namespace: str, filename: str) -> str:
    return f"{repository_url()}{namespace}/{filename}"


def check_sha1(filename: PathLike, sha1_hash: str) -> bool:
    """Whether the file's SHA-1 digest, in hexadecimal, is `sha1_hash`."""
    digest = hashlib.sha1(usedforsecurity=False)
    with open(filename, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest() == sha1_hash


def download(
    url: str,
    path: PathLike | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetch `url` to the file or folder `path`, unless a good copy is there, and return the file's name.

    A failed attempt, or one whose content does not match `sha1_hash`, is repeated up to `retries` times.
    """
    if retries < 0:
        raise AssertionError(f"retries cannot be negative, got {retries}")
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"{url!r} is not an http or https address")
    target = Path(path_name(path or ".")).expanduser()
    if target.is_dir():
        target /= url.rpartition("/")[2]
        if target.is_dir():
            raise AssertionError(f"{url} does not end in a file name; give one as path")
    if not overwrite and target.exists() and (not sha1_hash or check_sha1(target, sha1_hash)):
        return str(target)
    if not verify_ssl:
        warnings.warn(f"fetching {url} without checking who serves it", stacklevel=2)
    target.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(retries + 1):
        try:
            _fetch(url, target, sha1_hash, verify_ssl)
            return str(target)
        except OSError as error:
            failure = error
    raise DownloadError(f"cannot download {url}: {failure}") from failure


def download_files(url: str, folder: Path, names: list[str]) -> None:
    """Put these files from the archive at `url` into `folder`. The archive is not kept."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # Other processes may be fetching the same files.
        archives.unpack(Path(download(url, scratch)), folder, names)


class DownloadError(OSError, RuntimeError):
    """A file could not be fetched. Programs written for MXNet catch either base."""


def _fetch(url: str, target: Path, sha1_hash: str | None, verify_ssl: bool) -> None:
    import requests  # It takes longer to import than the rest of Gluon, and few programs need it.

    reply = requests.get(url, stream=True, verify=verify_ssl, timeout=_SILENCE_LIMIT_SECONDS)
    with contextlib.closing(reply), atomic_write(target) as file:
        if reply.status_code != 200:  # Other kinds of success, such as 202 and 206, do not bring the whole file.
            raise OSError(f"the server answered {reply.status_code} {reply.reason}")
        digest = hashlib.sha1(usedforsecurity=False)
        # The length of an encoded reply is not that of the file.
        length = "" if "Content-Encoding" in reply.headers else reply.headers.get("Content-Length", "")
        with meter(f"downloading {target.name}", float(length) / 1e6 if length.isdecimal() else None, "MB") as show:
            received = 0
            for chunk in reply.iter_content(1 << 17):
                digest.update(chunk)
                received += file.write(chunk)
                show(received / 1e6)
        if sha1_hash and digest.hexdigest() != sha1_hash:
            raise OSError(f"its SHA-1 checksum is not {sha1_hash}")
