"""The files that an iterator's path stands for.

As in MXNet, it may name a file, a folder, a regular expression for the files of a folder, `stdin`, or several of these
with `;` between. After them may come `?option=value&option=value`, and `#cache`, which is not needed here.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection

from mxnet._formats.files import PathLike, path_name
from mxnet._formats.replacement import BACKUP, UNFINISHED
from mxnet.base import MXNetError


def expand(path: PathLike) -> list[str]:
    """The files in order. One that is missing is listed too, for its reader to report."""
    names = _split(path)[0]
    listed = [names] if os.path.exists(names) else [path_name(name) for name in names.split(";") if name]
    found = [file for name in listed for file in _files(name)]
    if not found:
        raise MXNetError(f"there are no files with any content in {names!r}")
    return found


def options(path: PathLike, known: Collection[str]) -> dict[str, str]:
    """The options after the `?`."""
    given = dict(setting.partition("=")[::2] for setting in _split(path)[1].split("&") if setting)
    if unknown := given.keys() - {"format", *known}:
        raise MXNetError(f"{path_name(path)}: {min(unknown)!r} is not one of the options {', '.join(known)}")
    return given


def integer_option(given: dict[str, str], key: str, default: int) -> int:
    try:
        return int(given.get(key, default))
    except ValueError:
        raise MXNetError(f"the option {key} must be an integer, not {given[key]!r}") from None


def _split(path: PathLike) -> tuple[str, str]:
    name = path_name(path)
    return (name, "") if os.path.exists(name) else name.partition("#")[0].partition("?")[::2]


def _files(name: str) -> list[str]:
    if os.path.isdir(name):
        return _members(name, ".*")
    if name == "stdin" and not os.path.exists(name):
        return ["/dev/stdin"]
    if not os.path.exists(name):
        with contextlib.suppress(OSError, re.error):
            return _members(*os.path.split(name)) or [name]
    return [name]


def _members(folder: str, pattern: str) -> list[str]:
    """Without hidden files, what a failed save left, or empty ones, such as Spark's `_SUCCESS`."""
    names = [name for name in sorted(os.listdir(folder or ".")) if re.fullmatch(pattern, name)]
    paths = [os.path.join(folder, name) for name in names if name[0] != "." and not name.endswith((BACKUP, UNFINISHED))]
    return [path for path in paths if os.path.isfile(path) and os.path.getsize(path)]
