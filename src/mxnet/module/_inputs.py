"""Checking the names and shapes that a module is given. Programs import the underscored ones from `base_module`."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Sequence

from mxnet.io import DataDesc
from mxnet.module._types import InputShapes
from mxnet.symbol import Symbol


def describe(shapes: InputShapes) -> list[DataDesc]:
    """Descriptions with shapes of plain integers, from descriptions or (name, shape) pairs."""
    found = []
    for entry in shapes or ():
        entry = entry if isinstance(entry, DataDesc) else DataDesc(*entry)
        if not all(isinstance(size, numbers.Real) and size % 1 == 0 for size in entry.shape):
            raise TypeError(f"the shape of {entry.name!r} must be a tuple of integers, not {entry.shape!r}")
        found.append(DataDesc(entry.name, tuple(map(int, entry.shape)), entry.dtype, entry.layout))
    return found


def _object(message: str, throw: bool) -> None:
    if throw:
        raise ValueError(message)
    warnings.warn(message, stacklevel=5)


def _check_input_names(symbol: Symbol, names: Sequence[str], typename: str, throw: bool) -> None:
    """Raise, or else warn, if the symbol lacks an argument."""
    arguments = symbol.list_arguments()
    if unknown := [name for name in names if name not in arguments]:
        likely = [other for other in arguments if not other.endswith(("_weight", "_bias", "_gamma", "_beta"))]
        _object(f"the symbol has no {typename} {unknown[0]!r}; its arguments that look like inputs are {likely}", throw)


def _check_names_match(data_names: Sequence[str], data_shapes: InputShapes, name: str, throw: bool) -> None:
    """Raise, or else warn, unless the shapes are those of these names."""
    given = [entry[0] for entry in data_shapes or ()]
    if sorted(given) != sorted(data_names):
        _object(f"{name}_shapes are given for {given}, but the module's {name}_names are {list(data_names)}", throw)


def _parse_data_desc(
    data_names: Sequence[str], label_names: Sequence[str], data_shapes: InputShapes, label_shapes: InputShapes
) -> tuple[list[DataDesc], list[DataDesc] | None]:
    """The shapes as descriptions. The data must have the right names, and labels should if there are any."""
    data, labels = describe(data_shapes), describe(label_shapes)
    _check_names_match(data_names, data, "data", True)
    if labels:
        _check_names_match(label_names, labels, "label", False)
    return data, labels or None
