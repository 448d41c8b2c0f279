"""The tables beside a record file: image lists (.lst) and indexes (.idx)."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar, cast

import numpy as np

from mxnet._formats import shards
from mxnet._formats.files import PathLike, path_name, read_text
from mxnet._formats.tables import Row, Table
from mxnet.base import MXNetError

Key = TypeVar("Key", bound=Hashable)


class ListedImage(NamedTuple):
    id: int
    labels: np.ndarray
    name: str


def read_images(path: PathLike, label_width: int | None = None) -> list[ListedImage]:
    """Each line's id, labels and file name. A line may be repeated, but an id cannot stand for two images.

    Given a positive `label_width`, the labels are that many numbers, and neither more nor a name need follow.
    """
    images: list[ListedImage] = []
    by_id: dict[int, ListedImage] = {}
    for row in (row for name in shards.expand(path) for row in _rows(name)):
        images.append(image := _image(row, max(label_width or 0, 0)))
        first = by_id.setdefault(image.id, image)
        if first is not image and (first.name, first.labels.tobytes()) != (image.name, image.labels.tobytes()):
            raise row.error(f"id {image.id} is used twice, for different images or labels")
    if not images:
        raise MXNetError(f"{path_name(path)}: the file lists no images")
    return images


def _image(row: Row, width: int) -> ListedImage:
    words = [word for field in (row.fields if width else row.fields[:-1]) for word in field.split() or [""]]
    if len(words) <= (width or 1):
        wanted = f"{width} labels" if width else "one or more labels and a file name, separated by tabs"
        raise row.error(f"expected an id, then {wanted}")
    labels = np.array([row.number(word) for word in words[1 : width + 1 if width else None]])
    return ListedImage(row.integer(words[0]), labels, row.fields[-1] if not width or words[width + 1 :] else "")


def read_index(path: PathLike, key_type: Callable[[str], Key]) -> list[tuple[Key, int]]:
    """Each record's key and byte offset. A key may come more than once."""
    entries = []
    for row in _rows(path) if key_type is int else _rows_with_text_keys(path):
        if len(row.fields) != 2:
            raise row.error(f"expected a key and a byte offset, with a tab between, but found {len(row.fields)} fields")
        try:
            key = cast(Key, row.integer(row.fields[0])) if key_type is int else key_type(row.fields[0])
        except ValueError as error:
            raise row.error(f"the key is invalid: {error}") from None
        entries.append((key, row.integer(row.fields[1])))
    return entries


def _rows(path: PathLike) -> list[Row]:
    """A row of empty cells has no id, so it stands for nothing."""
    return [row for row in Table(path) if row.fields]


def _rows_with_text_keys(path: PathLike) -> list[Row]:
    """Only a tab ends such a key, which may look like a comment or hold any other separator."""
    name, lines = path_name(path), enumerate(read_text(path).split("\n"), 1)
    rows = [Row(f"{name}, line {number}", line.rstrip().rsplit("\t", 1)) for number, line in lines if line.strip()]
    start = next((at for at, row in enumerate(rows) if not row.is_heading()), len(rows))
    return rows[start:]
