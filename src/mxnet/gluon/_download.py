"""Fetching files over HTTP. A file appears under its name only when it is whole and its checksum is right."""

from __future__ import annotations

import hashlib
import os
import shutil
import uuid
import warnings
from pathlib import Path
from typing import Any

DEFAULT_REPO = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_SILENCE_LIMIT_SECONDS = 60

replace_file = os.replace


def _get_repo_url() -> str:
    """Where models and data sets come from: MXNET_GLUON_REPO, if it is set."""
    return (os.environ.get("MXNET_GLUON_REPO") or DEFAULT_REPO).rstrip("/") + "/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    return f"{_get_repo_url()}{namespace}/{filename}"


def check_sha1(filename: Any, sha1_hash: str) -> bool:
    """Whether the file's SHA-1 digest, in hexadecimal, is `sha1_hash`."""
    digest = hashlib.sha1(usedforsecurity=False)
    with open(filename, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest() == sha1_hash


def download(
    url: str,
    path: Any = None,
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
    target = Path(path or ".").expanduser()
    if target.is_dir():
        target /= url.rpartition("/")[2]
        if target.is_dir():
            raise AssertionError(f"{url} does not end in a file name; give one as path")
    if not overwrite and target.exists() and (not sha1_hash or check_sha1(target, sha1_hash)):
        return str(target)
    if not verify_ssl:
        warnings.warn(f"fetching {url} without checking who serves it", stacklevel=2)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.{uuid.uuid4().hex}")
    for _ in range(retries + 1):
        try:
            _fetch(url, partial, verify_ssl)
            if sha1_hash and not check_sha1(partial, sha1_hash):
                raise OSError(f"its SHA-1 checksum is not {sha1_hash}")
            os.replace(partial, target)
            return str(target)
        except OSError as error:
            failure = error
        finally:
            partial.unlink(missing_ok=True)
    raise DownloadError(f"cannot download {url}: {failure}") from failure


class DownloadError(OSError, RuntimeError):
    """A file could not be fetched. Programs written for MXNet catch either base."""


def _fetch(url: str, target: Path, verify_ssl: bool) -> None:
    # These take longer to import than the rest of Gluon, and few programs need them.
    import http.client
    import ssl
    import urllib.request

    context = None
    if not verify_ssl:
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with urllib.request.urlopen(url, timeout=_SILENCE_LIMIT_SECONDS, context=context) as reply:
            with target.open("wb") as file:
                shutil.copyfileobj(reply, file)
            if reply.length:
                raise OSError(f"the connection closed {reply.length} bytes early")
    except http.client.HTTPException as error:
        raise OSError(f"the reply is broken: {error!r}") from error
