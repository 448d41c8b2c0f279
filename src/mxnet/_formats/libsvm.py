"""LibSVM text: on each line a label, then `index:value` for each feature that is not zero."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterator

import numpy as np

from mxnet._formats.files import PathLike, path_name, read_text
from mxnet._formats.stored_arrays import Sparse
from mxnet.base import MXNetError


def read_examples(path: PathLike, width: int) -> tuple[np.ndarray, Sparse]:
    """The labels, and a csr matrix of `width` columns, from a file or a folder's files in order of name.

    Indices start at 0. Comments after `#` and query ids are skipped.
    """
    labels, starts, columns, values = array("d"), array("q", [0]), array("q"), array("d")
    for name in _files(path):
        for number, line in enumerate(read_text(name).split("\n"), 1):
            if fields := line.partition("#")[0].split():
                try:
                    label, features = _parse(fields, width)
                except ValueError as error:
                    raise MXNetError(f"{name}, line {number}: {error}") from None
                labels.append(label)
                columns.extend(features.keys())
                values.extend(features.values())
                starts.append(len(columns))
    if not labels:
        raise MXNetError(f"{path_name(path)}: there are no examples")
    indices = np.array(starts, np.int64), np.array(columns, np.int64)
    return np.array(labels), Sparse("csr", (len(labels), width), np.array(values), indices)


def _files(path: PathLike) -> Iterator[str]:
    name = path_name(path)
    if not os.path.isdir(name):
        yield name
        return
    for entry in sorted(os.listdir(name)):
        if not entry.startswith(".") and os.path.isfile(member := os.path.join(name, entry)):
            yield member


def _parse(fields: list[str], width: int) -> tuple[float, dict[int, float]]:
    try:
        label = float(fields[0])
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
        if not 0 <= index < width:
            advice = (
                "; indices start at 0, so a file that counts from 1 needs one more column" if index == width else ""
            )
            raise ValueError(f"the index {index} is outside the given shape ({width},){advice}")
        if index in features:
            raise ValueError(f"the index {index} comes twice")
        features[index] = value
    return label, features
