"""How `NDArrayIter` reads its arguments, which programs' own iterators borrow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from mxnet import ndarray as nd
from mxnet._support.coerce import as_list

if TYPE_CHECKING:
    import h5py

    Source: TypeAlias = nd.NDArray | h5py.Dataset
    NamedSources = list[tuple[str, Source]]


def _as_source(name: str, value: object) -> Source:
    if isinstance(value, nd.NDArray) or type(value).__module__.startswith("h5py"):
        return value
    try:
        return nd.array(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an NDArray, a NumPy array or an h5py dataset, not {type(value)}") from error


def _init_data(data: object, allow_empty: bool, default_name: str) -> NamedSources:
    """(name, array) pairs in the order of their names, from an array or from a list or dict of them."""
    if not isinstance(data, Mapping):
        arrays = as_list(data)
        data = {default_name if len(arrays) == 1 else f"_{i}_{default_name}": a for i, a in enumerate(arrays)}
    assert data or allow_empty, f"at least one array is needed as {default_name}"
    return [(name, _as_source(name, data[name])) for name in sorted(data)]
