"""LibSVM text: on each line a label, then `index:value` for each feature that is not zero."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mxnet._formats import shards
from mxnet._formats.files import PathLike, path_name, read_text
from mxnet._formats.stored_arrays import Sparse
from mxnet.base import MXNetError

_BETWEEN_FEATURES = re.compile(r"[,;|](?=\s*\d+:|[,;|\s]*$)")
_WITHOUT_NUMBERS, _ONE_ROW = str.maketrans("", "", "0123456789.+-eE"), str.maketrans(":\n", "  ")
_LINES_AT_ONCE = 256


class _Examples(NamedTuple):
    """Some lines' labels and lengths in features, and those features laid end to end."""

    labels: np.ndarray
    lengths: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def read_examples(path: PathLike, width: int) -> tuple[np.ndarray, Sparse]:
    """The labels, and a csr matrix of `width` columns, from the files of `shards.expand(path)`.

    Comments after `#`, query ids and a weight after the label are skipped. Indices start at 0, or at 1 if the path's
    option `indexing_mode` is positive, or if it is negative and no index is 0.
    """
    mode = shards.integer_option(shards.options(path, ["indexing_mode"]), "indexing_mode", 0)
    allowed = range(1 if mode > 0 else 0, width + 1 if mode else width)
    parts = [part for name in shards.expand(path) for part in _read_file(name, allowed)]
    if not any(len(part.labels) for part in parts):
        raise MXNetError(f"{path_name(path)}: there are no examples")
    labels, counts, indices, values = map(np.concatenate, zip(*parts))
    if mode and indices.all():
        indices -= 1
    elif (indices == width).any():
        raise MXNetError(f"{path_name(path)} has both index 0 and index {width}, so the shape ({width},) is too small")
    return labels, Sparse("csr", (len(labels), width), values, (np.append(0, counts.cumsum()), indices))


def _read_file(name: str, allowed: range) -> Iterator[_Examples]:
    lines, weighted = read_text(name).split("\n"), set[bool]()
    for start in range(0, len(lines), _LINES_AT_ONCE):
        block = lines[start : start + _LINES_AT_ONCE]
        if True not in weighted and (examples := _read_plain(block, allowed)):
            weighted.add(False)
            yield examples
        else:
            yield _read_each(
                ((f"{name}, line {n}", line) for n, line in enumerate(block, start + 1)), allowed, weighted
            )


def _read_plain(lines: list[str], allowed: range) -> _Examples | None:
    """All at once, if the lines are as programs write them: a label, and allowed indices in ascending order."""
    lines = list(filter(None, map(str.strip, lines)))
    text = "\n".join(lines)
    counts = np.array([line.count(":") for line in lines], np.int64)
    if not lines or text.translate(_WITHOUT_NUMBERS) != "\n".join(" :" * count for count in counts.tolist()):
        return None
    try:
        numbers = np.loadtxt([text.translate(_ONE_ROW)], delimiter=" ", ndmin=1)
    except ValueError:
        return None
    firsts = counts.cumsum() - counts
    label_places = 2 * firsts + np.arange(len(lines))
    indices, values = np.delete(numbers, label_places).reshape(-1, 2).T
    ascends = np.diff(indices, prepend=-1) > 0
    ascends[firsts[counts > 0]] = True
    if not (ascends & (indices == indices.round()) & (allowed.start <= indices) & (indices < allowed.stop)).all():
        return None
    return _Examples(numbers[label_places], counts, indices.astype(np.int64), values)


def _read_each(lines: Iterable[tuple[str, str]], allowed: range, weighted: set[bool]) -> _Examples:
    """Line by line, each given with what errors call it. `weighted` notes whether the file's labels have weights."""
    labels, counts, indices, values = list[float](), list[int](), list[int](), list[float]()
    for place, line in lines:
        if fields := _BETWEEN_FEATURES.sub(" ", line.partition("#")[0]).split():
            try:
                label, features = _parse(fields, allowed)
                weighted.add(":" in fields[0])
                if len(weighted) > 1:  # A line without a label looks like one with a weight.
                    raise ValueError("only some lines start with label:weight, so a label may be missing")
            except ValueError as error:
                raise MXNetError(f"{place}: {error}") from None
            labels.append(label)
            counts.append(len(features))
            indices += features.keys()
            values += features.values()
    return _Examples(np.array(labels), np.array(counts, np.int64), np.array(indices, np.int64), np.array(values))


def _parse(fields: list[str], allowed: range) -> tuple[float, dict[int, float]]:
    try:
        label, *_ = map(float, fields[0].split(":", 1))
    except ValueError:
        raise ValueError(f"expected one number as the label, found {fields[0]!r:.60}") from None
    features: dict[int, float] = {}
    for field in fields[1:]:
        key, _, text = field.partition(":")
        if key == "qid":
            continue
        try:
            index, value = int(key), float(text)
        except ValueError:
            raise ValueError(f"expected index:value, found {field!r:.60}") from None
        if index not in allowed:
            advice = "; if the file counts from 1, add a column, or ?indexing_mode=1 to its path"
            is_one_based = index == allowed.stop and not allowed.start
            raise ValueError(f"the index {index} is outside {allowed[0]} to {allowed[-1]}{advice * is_one_based}")
        if index in features:
            raise ValueError(f"the index {index} comes twice")
        features[index] = value
    return label, features
