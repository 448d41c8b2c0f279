"""LibSVM text: on each line a label, then `index:value` for each feature that is not zero."""

from __future__ import annotations

import re
from array import array

import numpy as np

from mxnet._formats import shards
from mxnet._formats.files import PathLike, path_name, read_text
from mxnet._formats.stored_arrays import Sparse
from mxnet.base import MXNetError

_BETWEEN_FEATURES = re.compile(r"[,;|](?=\s*\d+:|[,;|\s]*$)")


def read_examples(path: PathLike, width: int) -> tuple[np.ndarray, Sparse]:
    """The labels, and a csr matrix of `width` columns, from the files of `shards.expand(path)`.

    Comments after `#`, query ids and a weight after the label are skipped. Indices start at 0, or at 1 if the path's
    option `indexing_mode` is positive, or if it is negative and no index is 0.
    """
    mode = shards.integer_option(shards.options(path, ["indexing_mode"]), "indexing_mode", 0)
    allowed = range(1 if mode > 0 else 0, width + 1 if mode else width)
    labels, starts, columns, values = array("d"), array("q", [0]), array("q"), array("d")
    for name in shards.expand(path):
        weighted: set[bool] = set()
        for number, line in enumerate(read_text(name).split("\n"), 1):
            if fields := _BETWEEN_FEATURES.sub(" ", line.partition("#")[0]).split():
                try:
                    label, features = _parse(fields, allowed)
                    weighted.add(":" in fields[0])
                    if len(weighted) > 1:  # A line without a label looks like one with a weight.
                        raise ValueError("only some lines start with label:weight, so a label may be missing")
                except ValueError as error:
                    raise MXNetError(f"{name}, line {number}: {error}") from None
                labels.append(label)
                columns.extend(features.keys())
                values.extend(features.values())
                starts.append(len(columns))
    if not labels:
        raise MXNetError(f"{path_name(path)}: there are no examples")
    indices = np.array(columns, np.int64)
    if mode and indices.all():
        indices -= 1
    elif (indices == width).any():
        raise MXNetError(f"{path_name(path)} has both index 0 and index {width}, so the shape ({width},) is too small")
    return np.array(labels), Sparse(
        "csr", (len(labels), width), np.array(values), (np.array(starts, np.int64), indices)
    )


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
