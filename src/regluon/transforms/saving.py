"""Which forward values a recorded call saves, and which its backward pass computes again."""

from __future__ import annotations

from regluon.ir import Graph, Value, hint
from regluon.primitives.constants import Constant, Full, Iota
from regluon.primitives.elementwise import Elementwise
from regluon.primitives.views import View, viewed
from regluon.transforms.fusion import stored_values

MOST_RECOMPUTED_NODES = 24


def save_sparingly(forward: Graph, read: list[Value]) -> list[Value]:
    """Compute elementwise values again where that needs no more memory than saving them, and no new stores."""
    stored, wanted = stored_values(forward), set(map(viewed, read))
    saved: dict[Value, None] = {}
    order = [*forward.inputs, *forward.nodes]
    for value in dict.fromkeys([*filter(wanted.__contains__, order), *map(viewed, read)]):
        if isinstance(value.op, Full | Constant | Iota):
            continue
        sources = _sources(value, stored, saved) if value not in stored else None
        extra = sum(_size(source) for source in sources or () if source not in saved and source.inputs)
        worthwhile = sources is not None and extra <= 1.1 * _size(value) * _widening(value)
        saved.update(dict.fromkeys(sources if sources is not None and worthwhile else [value]))
    return list(saved)


def _size(value: Value) -> int:
    return hint(value.size) * value.dtype.itemsize


def _widening(value: Value) -> int:
    """A mask is worth the array that it came from, which is usually saved for another reason too."""
    return 4 if value.dtype == bool else 1


def _sources(value: Value, stored: set[Value], saved: dict[Value, None]) -> list[Value] | None:
    """The values in memory that elementwise work makes `value` from, or None if there is more to it."""
    sources, seen, stack = [], {value}, [value]
    while stack:
        node = stack.pop()
        if isinstance(node.op, Full | Constant | Iota):
            continue
        is_minor = 8 * _size(node) <= _size(value) and not isinstance(node.op, View)
        if node in stored or node in saved or not node.inputs or is_minor:
            sources.append(node)
        elif isinstance(node.op, Elementwise | View) and len(seen) < MOST_RECOMPUTED_NODES:
            fresh = [operand for operand in node.inputs if operand not in seen]
            seen.update(fresh)
            stack.extend(fresh)
        else:
            return None
    return sources
