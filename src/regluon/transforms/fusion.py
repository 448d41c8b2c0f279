"""Fusion: grouping nodes into kernels, so that values pass through registers instead of memory.

First, going backward, each elementwise node joins the *tree* of its consumers. Then, going forward, each tree joins
the *group* that produces or shares its operands, if one sweep can serve both. Groups are kept in an order in which they
can run, and a tree joins one only where all its other operands are ready, so no cycle can form.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from regluon import primitives as P
from regluon import settings
from regluon.ir import Graph, Output, Shape, TensorType, Value, hint, placeholder, same, transform
from regluon.ir.dims import exact_quotient
from regluon.primitives.elementwise import Elementwise
from regluon.primitives.indexing import Gather
from regluon.primitives.lowered import Fused, PartialReduce, Producer
from regluon.primitives.matmul import Contract
from regluon.primitives.reduction import Reduce, collapsed
from regluon.primitives.views import Broadcast, Reshape, View, viewed

MOST_TREE_NODES = 48
MOST_GROUP_NODES = 128
MOST_REPEATED_NODES = 6
PART_SIZE = 1 << 14
"""About how many elements one part of a long reduction takes."""
MOST_PARTS = 64
LONGEST_TOTAL = 1 << 13
"""A running float32 total of more terms than this loses digits."""
CHEAP = {
    "add",
    "subtract",
    "multiply",
    "multiply_add",
    "negative",
    "relu",
    "maximum",
    "minimum",
    "where",
    "cast",
    "less",
    "less_equal",
}


def split_reductions(graph: Graph) -> Graph:
    """Do long reductions in a fixed number of parts: threads can share those, and the sum is the same whoever does."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        if isinstance(node.op, Gather):  # Fusion needs the indices to have the shape of the result.
            return node.op(operands[0], P.broadcast_to(operands[1], node.shape))
        if not isinstance(node.op, Reduce):
            return None
        results, total = hint(node.size), hint(operands[0].size)
        length = total // max(results, 1)
        is_by_column = operands[0].ndim - 1 not in node.op.axes
        is_hard_to_share = results < 8 or (is_by_column and 0 in node.op.axes)
        would_drift = length > LONGEST_TOTAL * (1 if is_by_column else 16)
        parts = min(total // PART_SIZE, length // 32, max(MOST_PARTS, length // LONGEST_TOTAL))
        if parts < 2 or not (is_hard_to_share or would_drift):
            return None
        return P.reshape(Reduce(node.op.combine, (0,))(PartialReduce(node.op, parts)(*operands)), node.shape)

    return transform(graph, visit)


def is_dense(value: Value) -> bool:
    """Whether reading the value costs about as much as its size suggests."""
    return value.op.name not in ("broadcast", "full")


def _reduction(node: Value) -> tuple[tuple[int, ...], int]:
    """The axes and the number of parts."""
    if isinstance(node.op, PartialReduce):
        return node.op.reduce.axes, node.op.parts
    return (node.op.axes, 0) if isinstance(node.op, Reduce) else ((), 0)


def _refines(fine: Shape, coarse: Shape) -> bool:
    """Whether `coarse` only merges axes of `fine`. Then any view of shape `coarse` is one of shape `fine` too."""
    pieces = iter([dim for dim in fine if not same(dim, 1)])
    for dim in coarse:
        while not same(dim, 1):
            dim = exact_quotient(dim, next(pieces, 0))
            if dim is None or same(dim, 0):
                return False
    return next(pieces, None) is None


def _repeatable(graph: Graph) -> set[Value]:
    """Nodes that are cheaper to compute again, in each kernel that wants them, than to store and load."""
    cones: dict[Value, tuple[int, set[Value]]] = {}
    for node in graph.nodes:
        if isinstance(node.op, Elementwise) and node.op.name in CHEAP:
            parts = [cones.get(x) or (0, {x} if is_dense(x) else set()) for x in node.inputs]
            size, leaves = 1 + sum(count for count, _ in parts), set().union(*[leaves for _, leaves in parts])
            stored = all(len(graph.users[leaf]) > 1 or not viewed(leaf).inputs for leaf in leaves)
            if size <= MOST_REPEATED_NODES and len(leaves) <= 1 and stored:
                cones[node] = size, leaves
    return set(cones)


def _trees(graph: Graph, merge: bool) -> dict[Value, list[Value]]:
    """For each node whose result may be stored, last first: itself, and the nodes computed just for it, last first."""
    outputs, repeatable = set(graph.outputs), _repeatable(graph)
    roots: dict[Value, Iterable[Value]] = {}
    trees: dict[Value, list[Value]] = {}
    for node in reversed(graph.thrifty_order):
        if isinstance(node.op, View | Output) or not node.inputs:
            continue
        users = graph.users[node]
        absorbed = merge and isinstance(node.op, Elementwise) and node not in outputs
        if absorbed and all(isinstance(user.op, Elementwise | Reduce | PartialReduce) for user in users):
            owners = dict.fromkeys(root for user in users for root in roots[user])
            if (len(owners) == 1 or node in repeatable) and all(len(trees[root]) < MOST_TREE_NODES for root in owners):
                roots[node] = owners
                for root in owners:
                    trees[root].append(node)
                continue
        roots[node], trees[node] = (node,), [node]
    return trees


@dataclass(eq=False)
class _Group:
    position: int
    shape: Shape | None
    """What the kernel sweeps over. None for a step that is not fused."""
    has_producer: bool = False
    axes: tuple[int, ...] = ()
    parts: int = 0
    nodes: dict[Value, Shape] = field(default_factory=dict)
    """Each member, and the shape that it is computed in, which may split some of its axes."""
    consumed: bool = False

    def level_for(self, root: Value, operands: list[Value], owner: dict[Value, _Group]) -> Shape | None:
        """The shape in which this group could compute a tree, or None if it cannot."""
        axes, parts = _reduction(root)
        if self.shape is None or len(self.nodes) > MOST_GROUP_NODES:
            return None
        if (axes or isinstance(root.op, Gather)) and self.has_producer:
            return None
        if axes and self.axes and (axes, parts) != (self.axes, self.parts):
            return None
        shape = root.inputs[0].shape if axes else root.shape
        levels = [self.shape] + [collapsed(self.shape, self.axes)] * bool(self.axes and not self.parts and not axes)
        fits = _refines if isinstance(root.op, Elementwise) else same
        level = next((level for level in levels if same(level, shape) or fits(level, shape)), None)
        if level is None or (isinstance(root.op, Gather) and owner.get(viewed(root.inputs[0])) is self):
            return None
        for operand in operands:
            source = viewed(operand)
            if owner.get(source) is self and not self._passes(source, operand, level):
                return None
        return level

    def _passes(self, member: Value, operand: Value, level: Shape) -> bool:
        """Whether `operand`, a view of a member, is just what the kernel has at hand at that level."""
        if isinstance(member.op, PartialReduce):
            return False
        held = member.shape if isinstance(member.op, Reduce) else self.nodes[member]
        if operand is member or (isinstance(operand.op, Reshape) and operand.inputs[0] is member):
            return same(held, level)
        spreads = isinstance(operand.op, Broadcast) and operand.inputs[0] is member and bool(self.axes)
        return spreads and same(operand.shape, level) and same(member.shape, held) and not same(held, level)


def _groups(graph: Graph) -> tuple[list[_Group], dict[Value, _Group]]:
    """The groups in running order, and the group that computes each storable node."""
    merge = settings.enabled("fuse")
    groups: list[_Group] = []
    owner: dict[Value, _Group] = {}
    last_reader: dict[Value, _Group] = {}
    for clock, (root, tree) in enumerate(reversed(_trees(graph, merge).items())):
        inside = set(tree)
        operands = [x for node in tree for x in node.inputs if x not in inside]
        sources = [source.inputs[0] if isinstance(source.op, Output) else source for source in map(viewed, operands)]
        producers = sorted({owner[x] for x in sources if x in owner}, key=lambda group: -group.position)
        sweeps = isinstance(root.op, Elementwise | Gather | Reduce | PartialReduce)
        siblings = [last_reader[x] for x in map(viewed, filter(is_dense, operands)) if x in last_reader]
        for group in producers + siblings if sweeps and merge else ():
            # A group that runs too early for the tree can move to the end, as long as nothing has read its results.
            is_ready = not producers or group.position >= producers[0].position
            level = group.level_for(root, operands, owner) if is_ready or not group.consumed else None
            if level is not None:
                group.position = group.position if is_ready else clock
                break
        else:
            level = root.inputs[0].shape if _reduction(root)[0] else () if root.is_tuple else root.shape
            has_producer = isinstance(root.op, Producer | Contract)
            groups.append(group := _Group(clock, level if sweeps or has_producer else None, has_producer))
        if _reduction(root)[0]:
            group.axes, group.parts = _reduction(root)
        for node in reversed(tree):
            group.nodes.setdefault(node, level)
        owner[root] = group
        for producer in producers:
            producer.consumed |= producer is not group
        if sweeps and not group.has_producer:
            last_reader.update({viewed(x): group for x in operands if is_dense(x)})
    return sorted(groups, key=lambda group: group.position), owner


def _stored(graph: Graph, groups: list[_Group], owner: dict[Value, _Group]) -> set[Value]:
    stored = set(map(viewed, graph.outputs))
    for group in groups:
        read = (viewed(x) for node in group.nodes for x in node.inputs if x not in group.nodes)
        stored.update(source for source in read if owner.get(source) is not group)
    return stored


def stored_values(graph: Graph) -> set[Value]:
    """The values that reach memory when the graph is fused."""
    return _stored(graph, *_groups(graph))


def fuse(graph: Graph) -> Graph:
    """Turn all elementwise work, gathers, reductions and producers into Fused nodes."""
    groups, owner = _groups(graph)
    stored = _stored(graph, groups, owner)
    new: dict[Value, Value] = {value: value for value in graph.inputs}

    def outside(value: Value) -> Value:
        """Groups come in running order, so all that is not rebuilt yet is a chain of views, or a constant."""
        chain = [value]
        while chain[-1] not in new and chain[-1].inputs:
            chain.append(chain[-1].inputs[0])
        for node in reversed(chain):
            if node not in new:
                new[node] = node.with_inputs(tuple(map(new.__getitem__, node.inputs)))
        return new[value]

    for group in groups:
        if group.shape is None:
            (node,) = group.nodes
            new[node] = node.with_inputs(tuple(map(outside, node.inputs)))
            continue
        results = [node for node in group.nodes if node in stored and owner.get(node) is group]
        body, operands = _body(group, results, owner)
        fused = Fused(body, group.shape, group.axes, group.parts)
        for node, result in zip(results, fused(*[P.reshape(outside(x), shape) for x, shape in operands])):
            new[node] = P.reshape(result, node.shape)
    return Graph(graph.inputs, map(outside, graph.outputs))


def _body(group: _Group, results: list[Value], owner: dict[Value, _Group]) -> tuple[Graph, list[tuple[Value, Shape]]]:
    """The group as a graph, and what to give each of its inputs in which shape."""
    inputs: dict[tuple[Value, Shape, Value | None], Value] = {}
    inner: dict[Value, Value] = {}

    def operand(x: Value, level: Shape, indexed_by: Value | None) -> Value:
        if indexed_by is None and (x in inner or owner.get(viewed(x)) is group):
            return P.broadcast_to(inner[viewed(x)], level)
        key = (x, x.shape if indexed_by else level, indexed_by)
        return inputs[key] if key in inputs else inputs.setdefault(key, placeholder(key[1], x.dtype))

    for node, level in group.nodes.items():
        indexed = len(node.inputs) if isinstance(node.op, Producer) else int(isinstance(node.op, Gather))
        operands = tuple(operand(x, level, node if at < indexed else None) for at, x in enumerate(node.inputs))
        result_type = TensorType(level, node.dtype) if isinstance(node.op, Elementwise) else node.type
        inner[node] = Value(node.op, operands, result_type, node.origin)
    return Graph(inputs.values(), [inner[node] for node in results]), [(x, shape) for x, shape, _ in inputs]
