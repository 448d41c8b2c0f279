"""Text tables as people save them: CSV, image lists (.lst) and RecordIO indexes (.idx)."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mxnet._formats.files import PathLike, path_name, read_text
from mxnet.base import MXNetError

_SEPARATORS = "\t;|,"  # The comma comes last, since it also turns up inside numbers and names.
_SAMPLED_LINES = 8


class Row(NamedTuple):
    place: str
    fields: list[str]

    def error(self, cause: str) -> MXNetError:
        return MXNetError(f"{self.place}: {cause}")

    def parse(self, fields: Sequence[str], parser: Callable[[str], Any]) -> list:
        """Convert some of this row's fields, or say which one is wrong."""
        try:
            return list(map(parser, fields))
        except (ValueError, OverflowError):
            wrong = next(field for field in fields if not _accepts(parser, field))
        advice = "; write decimals with a point, and do not group digits" if "," in wrong else ""
        raise self.error(f"expected {'a number' if parser is float else 'an integer'}, found {wrong!r:.60}{advice}")


def _accepts(parser: Callable[[str], Any], field: str) -> bool:
    try:
        parser(field)
    except (ValueError, OverflowError):
        return False
    return True


def _integer(field: str) -> int:
    """An integer, which a spreadsheet may have written as 3.0 or 3E+00."""
    if not any(mark in field for mark in ".eE"):
        return int(field)
    value = float(field)
    if not value.is_integer() or abs(value) >= 2**53:
        raise ValueError(field)
    return int(value)


def _is_heading(row: Row) -> bool:
    """A title or column names: no field so much as starts like a number."""
    return not any(field.lstrip("+-.")[:1].isdigit() or _accepts(float, field) for field in row.fields)


def _split_lines(name: str, text: str) -> Iterator[Row]:
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip() and not line.startswith("# ")]
    sample = [line.strip() for _, line in lines[-_SAMPLED_LINES:]]  # From the bottom, away from any title.
    counts = {each: sum(each in line for line in sample) for each in _SEPARATORS}
    separator = max(counts, key=counts.__getitem__) if 2 * max(counts.values()) >= len(sample) else " "
    for number, line in lines:
        place = f"{name}, line {number}"
        try:
            fields = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise MXNetError(f"{place}: {error}") from None
        fields = [field.strip() for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            yield Row(place, fields)


def read_rows(path: PathLike) -> Iterator[Row]:
    """A table's rows, without its headings, comments and blank lines."""
    return itertools.dropwhile(_is_heading, _split_lines(path_name(path), read_text(path)))


def _refuse_column_numbers(rows: Iterator[Row]) -> Iterator[Row]:
    """The same rows, unless the first looks like the heading 0,1,2 that pandas writes above decimals."""
    first = next(rows, None)
    if first is None:
        return
    yield first
    suspect = first.fields == [str(column) for column in range(len(first.fields))]
    shown = False
    for row in rows:
        yield row
        suspect = suspect and any("." in field for field in row.fields)
        # A short row may count up by chance, but not in a file whose whole numbers are otherwise written as 3.0.
        shown = suspect and (shown or len(row.fields) > 2 or any(field.endswith(".0") for field in row.fields))
    if shown:
        raise first.error("this looks like a heading of column numbers; delete it or, if it is data, write 0 as 0.0")


def read_csv(path: PathLike, width: int, dtype: np.dtype) -> np.ndarray:
    """A matrix with `width` numbers in each row."""
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    matrix = []
    for row in _refuse_column_numbers(read_rows(path)):
        values = row.parse(row.fields, _integer if limits else float)
        if len(values) != width:
            raise row.error(f"found {len(values)} values, but the given shape needs {width}")
        if limits and not limits.min <= min(values) <= max(values) <= limits.max:
            raise row.error(f"a value does not fit in {dtype}")
        with np.errstate(over="ignore"):  # A float that is too large becomes infinite, as in a cast.
            matrix.append(np.array(values, dtype))
    if not matrix:
        raise MXNetError(f"{path_name(path)}: the file has no rows of numbers")
    return np.stack(matrix)


def read_image_list(path: PathLike) -> dict[int, tuple[np.ndarray, str]]:
    """Each image's labels and file name, by id."""
    images = {}
    for row in read_rows(path):
        if len(row.fields) < 3:
            raise row.error("expected an id, one or more labels and a file name, separated by tabs")
        (key,) = row.parse(row.fields[:1], _integer)
        if key in images:
            raise row.error(f"id {key} is used twice")
        images[key] = np.array(row.parse(row.fields[1:-1], float)), row.fields[-1]
    if not images:
        raise MXNetError(f"{path_name(path)}: the file lists no images")
    return images


def read_index(path: PathLike, key_type: Callable[[str], Any] = int) -> dict[Any, int]:
    """Each record's byte offset, by key."""
    offsets = {}
    for row in read_rows(path):
        if len(row.fields) != 2:
            raise row.error(f"expected a key and a byte offset, but found {len(row.fields)} fields")
        (key,) = row.parse(row.fields[:1], _integer if key_type is int else key_type)
        (offsets[key],) = row.parse(row.fields[1:], _integer)
    return offsets
