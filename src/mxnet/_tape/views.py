"""Recorded writes to memory that several arrays share.

A write gives its history to its target alone. The arrays that the target is a view of, and their other views, then hold
values whose gradient could not find its way back. A backward pass that needs such a gradient raises.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from mxnet._tape.nodes import Array, Entry, Node, Variable, in_place_error


class Selection(Node):
    """A node whose result may be a view of its input."""

    __slots__ = ()

    is_view: bool


class _Overwritten(Node):
    """The history of an array that received `write`'s result through a view. It is a constant otherwise."""

    __slots__ = ("write",)

    def __init__(self, array: Array, write: Node) -> None:
        super().__init__([array] if _is_live(_origin(array._entry)) else [])
        self.inputs, self.write = (), write


def _origin(entry: Entry | None) -> Node | Variable | None:
    return entry[0] if entry else None


def _is_live(node: Node | Variable | None) -> bool:
    """Whether it wrote values that still need a gradient. After their backward pass they are constants."""
    if not isinstance(node, Node) or node.released:
        return False
    if isinstance(node, _Overwritten):
        return _is_live(node.write) or any(isinstance(x, _Overwritten) and _is_live(x.write) for x in _behind(node))
    return any(x.differentiable and not x.released for x in _behind(node))


def _behind(node: Node) -> Iterator[Node | Variable]:
    return (edge[0] for edge in node.edges if edge)


def bases_of(target: Array) -> list[Array]:
    """The arrays that it was taken from while recording. A view that is taken otherwise is detached."""
    bases = []
    origin = _origin(target._entry)
    while isinstance(origin, Selection) and origin.is_view and not origin.released:
        bases.append(origin.inputs[0])
        origin = _origin(origin.edges[0])
    return bases


def note_write(target: Array, bases: Sequence[Array], node: Node) -> None:
    """A node's result is being written to `target`, which is a view of `bases`."""
    write = node if node.differentiable else _hidden_write_behind(node)
    if write is None:
        return
    for array in bases if write is node else (target, *bases):
        origin = _origin(array._entry)
        if not (origin and origin.differentiable and not origin.released):
            _Overwritten(array, write).attach((array,))


def _hidden_write_behind(node: Node) -> Node | None:
    """What passes for a constant may be computed from such values, and writing it would cut its history."""
    pending, seen = [node], set()
    while pending:
        for origin in _behind(pending.pop()):
            if isinstance(origin, _Overwritten) and _is_live(origin.write):
                return origin.write
            if isinstance(origin, Node) and origin not in seen and not _blocks_gradient(origin):
                seen.add(origin)
                pending.append(origin)
    return None


def _blocks_gradient(node: Node) -> bool:
    return getattr(node.source, "name", "") == "BlockGrad"


def holds_hidden_write(array: Array) -> bool:
    return isinstance(_origin(array._entry), _Overwritten)


def refuse_hidden_writes(nodes: Sequence[Node], heads: Collection[Array]) -> None:
    """Check the nodes of a backward pass, given latest first."""
    written: dict[Node | Variable, int] = {}  # When the memory of a node's result was written behind its back.
    for node in reversed(nodes):
        if node.released or (node.differentiable and not written):
            continue
        times = [written[x] for x in _behind(node) if x in written]
        if isinstance(node, _Overwritten):
            times += [node.time] * _is_live(node.write)
        elif isinstance(node, Selection) and node.is_view:
            latest = _origin(node.inputs[0]._entry)
            if isinstance(latest, Node) and latest.time > node.time and _is_live(latest):
                times.append(latest.time)
        elif any(time < node.time for time in times) and not _blocks_gradient(node):
            raise _lost_gradient()
        else:
            continue
        if times:
            written[node] = min(times)
    if written and any(_origin(head._entry) in written for head in heads):
        raise _lost_gradient()


def _lost_gradient() -> Exception:
    return in_place_error(
        "a value that needs a gradient was written into one array, and read through another that shares its memory, "
        "as in z[0][:] = x; join the parts with concat or stack, or write x.detach()"
    )
