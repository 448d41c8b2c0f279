"""Graphs and Executables as bytes. Loading builds the engine's own records, and calls nothing else.

The bytes are a JSON table and then raw blobs. Each row of the table is a kind and its fields. A field is an integer,
a string, null, or [n] for what row n stands for, which always comes earlier. Equal items give equal bytes.

What is not data, such as the Python function of a host step, is *borrowed*: it is stored as a position in a list that
the caller keeps, and gives again to load it. Symbolic dimensions are loaded over the caller's symbols.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from regluon.dtypes import dtype_named, is_bfloat16, kind_of
from regluon.ir import Expr, Graph, Origin, Symbols, Value
from regluon.primitives import elementwise

Field = int | str | None | tuple[int]
Row = tuple[Field, ...]
_ATOMS = frozenset({int, str, type(None)})
_LENGTH_BYTES = 8


def dumps(item: object, borrowed: dict[object, int], origins: bool = False) -> bytes:
    """`borrowed` gives the position of each object that is not data, and gains those that it lacks.

    With `origins`, those of values are among them. Without, the bytes tell only what a graph computes.
    """
    writer = _Writer(borrowed, origins)
    writer.field((item,))
    table = json.dumps(writer.rows, separators=(",", ":"), check_circular=False).encode()
    return b"".join([len(table).to_bytes(_LENGTH_BYTES, "little"), table, *writer.blobs])


def loads(data: bytes, symbols: Symbols, borrowed: Sequence[object]) -> Any:
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    builders: dict[str, Callable[..., object]] = {
        "tuple": lambda *items: items,
        "list": lambda *items: list(items),
        "bool": bool,
        "float": float.fromhex,
        "bytes": lambda start, length: data[end + start : end + start + length],
        "dtype": dtype_named,
        "array": lambda raw, dtype, shape: np.frombuffer(raw, dtype).reshape(shape).copy(),
        "symbol": symbols.__getitem__,
        "quotient": lambda top, bottom: top // bottom,
        "polynomial": lambda *terms: sum(map(math.prod, terms)),
        "value": lambda op, result, origin, *inputs: Value(op, inputs, result, origin),
        "graph": Graph,
        "pointwise": vars(elementwise).__getitem__,
        "borrowed": borrowed.__getitem__,
    }
    items: list[Any] = []
    for kind, *fields in json.loads(data[_LENGTH_BYTES:end]):
        build = builders.get(kind) or _record_class(kind)
        items.append(build(*[items[x[0]] if type(x) is list else x for x in fields]))
    return items[-1][0]


@functools.cache
def _layout(kind: type) -> tuple[str, tuple[str, ...]] | None:
    """Its path and the names of its fields. None unless it is one of the engine's dataclasses or named tuples."""
    if not kind.__module__.startswith("regluon."):
        return None
    path = f"{kind.__module__.removeprefix('regluon.')}:{kind.__name__}"
    if dataclasses.is_dataclass(kind):
        return path, tuple(field.name for field in dataclasses.fields(kind))
    return (path, kind._fields) if hasattr(kind, "_fields") else None


@functools.cache
def _record_class(path: str) -> type:
    module, _, name = path.partition(":")
    kind = getattr(importlib.import_module(f"regluon.{module}"), name)
    if not isinstance(kind, type) or _layout(kind) is None:
        raise ValueError(f"{path} is not a record of the engine's")
    return kind


class _Writer:
    def __init__(self, borrowed: dict[object, int], origins: bool) -> None:
        self.rows: list[Row] = []
        self.blobs: dict[bytes, int] = {}
        """Where each starts."""
        self._borrowed, self._origins, self._blob_bytes = borrowed, origins, 0
        self._by_row: dict[Row, Field] = {}
        self._by_identity: dict[int, Field] = {}
        self._met: list[object] = []
        """Keeps each object alive, so that no other can take its address."""

    def field(self, item: Any) -> Field:
        kind = type(item)
        if kind in _ATOMS:
            return item
        if found := self._by_identity.get(id(item)):
            return found
        if kind is tuple:
            row: tuple[Any, ...] = ("tuple", *item)
        elif kind is Value:
            row = ("value", item.op, item.type, item.origin if self._origins else None, *item.inputs)
        else:
            row = self._parts(item)
        if not _ATOMS.issuperset(map(type, row)):
            row = tuple(map(self.field, row))
        found = new = (len(self.rows),)
        # Two equal values are two nodes still: merging them is a pass's decision, and wrong for inputs.
        if kind is Value or (found := self._by_row.setdefault(row, new)) is new:
            self.rows.append(row)
        self._by_identity[id(item)] = found
        self._met.append(item)
        return found

    def _parts(self, item: Any) -> tuple[Any, ...]:
        """The kind of row, and what its fields stand for."""
        kind: type = type(item)
        if kind is elementwise.Pointwise and vars(elementwise).get(name := item.name) is item:
            return "pointwise", name  # Passes know these by identity.
        if layout := _layout(kind):
            return layout[0], *(item if isinstance(item, tuple) else [getattr(item, name) for name in layout[1]])
        if kind is Origin:
            return self._borrow(item)
        if kind is list:
            return "list", *item
        match item:
            case Graph():
                for value in (*item.inputs, *item.nodes):  # Operands first, so that nothing recurses over its depth.
                    self.field(value)
                return "graph", item.inputs, item.outputs
            case Expr():
                return _dimension_parts(item)
            case bool() | np.bool_():
                return "bool", int(item)
            case float() | np.floating():
                return "float", float(item).hex()
            case np.integer():
                return "polynomial", (int(item),)
            case np.dtype() if kind_of(item) in "biuf":
                return "dtype", "bfloat16" if is_bfloat16(item) else item.str
            case np.ndarray():
                return "array", item.tobytes(), item.dtype, item.shape
            case bytes():
                if item not in self.blobs:
                    self.blobs[item], self._blob_bytes = self._blob_bytes, self._blob_bytes + len(item)
                return "bytes", self.blobs[item], len(item)
        return self._borrow(item)

    def _borrow(self, item: object) -> tuple[str, int]:
        return "borrowed", self._borrowed.setdefault(item, len(self._borrowed))


def _dimension_parts(dim: Expr) -> tuple[object, ...]:
    """Quotients are written out, since their numbers depend on the order in which a process came to need them."""
    match dim.terms:
        case (((atom,), 1),):
            definition = dim.symbols.definition(atom)
            return ("quotient", *definition) if definition else ("symbol", atom)
    return "polynomial", *[(factor, *map(dim.symbols.__getitem__, atoms)) for atoms, factor in dim.terms]
