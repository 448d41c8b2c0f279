"""Text tables as people save them: with any usual separator, under a title and a heading."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mxnet._formats import shards
from mxnet._formats.files import PathLike, path_name, read_text
from mxnet.base import MXNetError

_DIGITS = r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf(?:inity)?)"
_NUMBER = re.compile(_DIGITS, re.I | re.A)
# A row starts with two numbers, which show the separator, or is one number. A decimal comma is no separator.
_ROW_START = re.compile(rf'"?{_DIGITS}(?:,\d+(?=[\t;|]))?"?(?:$| *([\t;|, ])\s*"?{_DIGITS}(?!\w))', re.I | re.A)
_NAME = re.compile(r"\W*[^\W\d]")
_WORD_FOR_A_VALUE = re.compile(r"#?n/?a|<na>|nat|null|none|nil|missing|unknown|true|false|yes|no|#\S+[!?]", re.I)
_COMMENT = re.compile(r"#(?![A-Z/]{3})")  # Spreadsheets write their errors as #N/A or #DIV/0!.


class Row(NamedTuple):
    """A line of a table, with what errors call it."""

    place: str
    fields: list[str]

    def error(self, cause: str) -> MXNetError:
        return MXNetError(f"{self.place}: {cause}")

    def number(self, field: str) -> float:
        if not _NUMBER.fullmatch(field):
            advice = "; write decimals with a point, and do not group digits" if "," in field else ""
            raise self.error(f"expected a number, found {repr(field) if field else 'an empty cell':.60}{advice}")
        return float(field)

    def integer(self, field: str) -> int:
        """A whole number, which a spreadsheet may have written as 3.0 or 3E+00."""
        value = self.number(field)
        if field.lstrip("+-").isdigit() and len(field) < 100:
            return int(field)
        if not value.is_integer() or abs(value) >= 2**53:
            raise self.error(f"expected an integer, found {field!r:.60}")
        return int(value)

    def is_heading(self) -> bool:
        """Whether this is a title or the columns' names, rather than values that are wrong or missing."""
        named = any(_NAME.match(field) and not _WORD_FOR_A_VALUE.fullmatch(field) for field in self.fields)
        return named and not any(map(_NUMBER.fullmatch, self.fields))


class Table:
    """A file's lines of data, by number: without titles, headings, comments, blank lines and trailing separators."""

    def __init__(self, path: PathLike, separator: str = "") -> None:
        self.name = path_name(path)
        numbered = enumerate(read_text(path).split("\n"), 1)
        lines = [(n, line.lstrip(" ").rstrip("\t;|, ")) for n, line in numbered if line and not line.isspace()]
        self.lines = [each for each in lines if each[1][:1] != "#" or not _COMMENT.match(each[1])]
        while self.lines and not self.lines[-1][1]:  # Rows of empty cells, which spreadsheets leave at the end.
            self.lines.pop()
        texts = (line.replace(separator, "\t") if separator else line for _, line in self.lines)
        starts = ((at, match) for at, match in enumerate(map(_ROW_START.match, texts)) if match)
        first, match = next(starts, (len(self.lines), None))
        self.separator = separator or (match and match[1]) or "\t"
        headings = [at for at in range(first) if self.row(*self.lines[at]).is_heading()]
        start = max(headings, default=-1) + 1
        under_title = start and len(self.row(*self.lines[start - 1]).fields) == 1
        while under_title and start < first and not self.lines[start][1]:  # Under a heading, it could be missing data.
            start += 1
        del self.lines[:start]

    def __iter__(self) -> Iterator[Row]:
        return (self.row(*line) for line in self.lines)

    def row(self, number: int, line: str) -> Row:
        place = f"{self.name}, line {number}"
        try:
            fields = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise MXNetError(f"{place}: {error}") from None
        return Row(place, [field.strip() for field in fields])


def read_csv(path: PathLike, width: int, dtype: np.dtype) -> np.ndarray:
    """A matrix with `width` numbers in each row, from the files of `shards.expand(path)`.

    The path's option `delimiter` gives the separator. `label_column` and `weight_column` are left out, as in MXNet.
    """
    options = shards.options(path, ("delimiter", "label_column", "weight_column"))
    skipped = {shards.integer_option(options, key, -1) for key in ("label_column", "weight_column")} - {-1}
    if not all(0 <= column < width + len(skipped) for column in skipped):
        raise MXNetError(f"{path_name(path)}: rows of {width} values have no such column")
    tables = (Table(name, options.get("delimiter", "")[:1]) for name in shards.expand(path))
    parts = [_matrix(table, width + len(skipped), dtype) for table in tables if table.lines]
    if not parts:
        raise MXNetError(f"{path_name(path)}: the file has no rows of numbers")
    matrix = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return np.delete(matrix, list(skipped), axis=1) if skipped else matrix


def _matrix(table: Table, width: int, dtype: np.dtype) -> np.ndarray:
    first = next(iter(table))
    _values(first, width)
    lines = [line for _, line in table.lines]
    _refuse_column_numbers(first, lines[1:])
    parsed = np.float32 if dtype == np.float32 else np.float64
    with np.errstate(over="ignore"):  # A float that is too large becomes infinite, as in a cast.
        try:
            matrix = np.loadtxt(lines, parsed, comments=None, delimiter=table.separator.strip(" ") or None, ndmin=2)
            if matrix.shape != (len(lines), width):
                raise ValueError
        except ValueError:  # Row by row, to take off quotes or to say what is wrong.
            matrix = np.array([_values(row, width) for row in table], parsed)
        return _as_integers(matrix, table, dtype) if dtype.kind in "iu" else matrix.astype(dtype, copy=False)


def _values(row: Row, width: int) -> list[float]:
    if not row.fields:
        raise row.error("every cell is empty; delete the row, or write nan for values that are missing")
    values = [row.number(field) for field in row.fields]
    if len(values) != width:
        raise row.error(f"found {len(values)} values, but the given shape needs {width}")
    return values


def _refuse_column_numbers(first: Row, others: list[str]) -> None:
    """pandas heads unnamed columns with 0,1,2, which shows only above decimals."""
    counts_up = first.fields == [str(column) for column in range(len(first.fields))]
    if not counts_up or not others or not all("." in line for line in others):
        return
    # A short row may count up by chance, but not in a file whose whole numbers are otherwise written as 3.0.
    if len(first.fields) > 2 or any(re.search(r"\.0\b", line) for line in others):
        raise first.error("this looks like a heading of column numbers; delete it or, if it is data, write 0 as 0.0")


def _as_integers(matrix: np.ndarray, table: Table, dtype: np.dtype) -> np.ndarray:
    """Fractions are cut off, as in a cast."""
    limits = np.iinfo(dtype)
    if max(limits.min, -(2**53)) < matrix.min() and matrix.max() < min(limits.max + 1, 2**53):
        return matrix.astype(dtype)
    rows = []
    for row in table:  # A float cannot hold every large integer.
        rows.append([int(x) if abs(x := row.number(field)) < 2**53 else row.integer(field) for field in row.fields])
        if not limits.min <= min(rows[-1]) <= max(rows[-1]) <= limits.max:
            raise row.error(f"a value does not fit in {dtype}")
    return np.array(rows, dtype)
