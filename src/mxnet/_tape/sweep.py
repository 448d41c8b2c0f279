"""The backward pass: one sweep over the recorded nodes, latest first."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from mxnet import _release as release
from mxnet._sparse import forms
from mxnet._sparse.forms import Content, Form
from mxnet._tape.nodes import Array, Entry, ModeScope, Node, Variable, deliver, retained_by, variable_at
from mxnet._tape.views import refuse_hidden_writes
from mxnet.base import MXNetError
from mxnet.util import np_shape
from regluon.ir import GraphError
from regluon.ir.graph import postorder
from regluon.runtime import Tensor, allocate
from regluon.runtime.deferred import Resource, in_turn, settle, unfinished

Starts = list[tuple[Entry, Array]]
_meets = attrgetter("meets")
_USED_UP = "an earlier backward pass has freed this graph; pass retain_graph=True to that one to differentiate again"


def backward(heads: Sequence[Array], seeds: Sequence[Array | None], retain_graph: bool, training: bool) -> None:
    """Write or add each reached variable's gradient into its buffer, as it requested."""
    nodes, variables = _reach(heads, retain_graph)
    read = {seed.storage for seed in seeds if seed is not None}  # These must not be written before the pass ends.
    sums = _Sums()
    for variable in variables:
        if variable.grad._is_dense and variable.grad.storage not in read:
            sums.buffers[variable, 0] = variable.grad
            if variable.request == "add":
                sums.values[variable, 0] = variable.grad.array
    is_deferred = _sweep(nodes, heads, _starts(nodes, heads, seeds), sums, retain_graph, training)
    for variable in variables:
        if is_deferred:
            in_turn(partial(sums.hand_over, variable), (), [variable.grad.storage])
        else:
            sums.hand_over(variable)
        variable.fresh = True


def gradients(
    heads: Sequence[Array],
    seeds: Sequence[Array | None],
    arrays: Sequence[Array],
    retain_graph: bool,
    create_graph: bool,
    training: bool,
) -> list[Any]:
    """The gradients of these variables, as new arrays: a total may be a head gradient, or serve two variables."""
    nodes, reached = _reach(heads, retain_graph)
    variables = []
    for position, array in enumerate(arrays):
        variable = variable_at(array._entry)
        if variable is None or not variable.differentiable:
            raise MXNetError(f"variable {position} wants no gradient; call attach_grad() on it before recording")
        if variable not in reached:
            raise MXNetError(f"variable {position} is unreachable from the outputs")
        variables.append(variable)
    with ModeScope(create_graph, training):
        starts = _starts(nodes, heads, seeds)
        if create_graph:
            for head in heads:
                settle(head.storage)
            found = _recorded_sweep(nodes, starts)
            return [found[v, 0].copy() if (v, 0) in found else x._filled(0) for v, x in zip(variables, arrays)]
        sums = _Sums()
        if _sweep(nodes, heads, starts, sums, retain_graph, training):
            for variable in variables:
                settle(variable.grad.storage)
        totals = {variable: sums.total((variable, 0), may_be_sparse=True) for variable in dict.fromkeys(variables)}
        buffers: list[Any] = [variable.grad for variable in variables]
        results = [x._filled(0) if buffer._is_dense else buffer.zeros_like() for x, buffer in zip(arrays, buffers)]
        for result, variable in zip(results, variables):
            result._receive(totals[variable])
        return results


def _reach(heads: Sequence[Array], retain_graph: bool) -> tuple[list[Node], dict[Variable, None]]:
    """The nodes behind the heads, latest first, and the variables behind them that want a gradient.

    As in MXNet, a variable that wants none is freed along with the graph, and is a plain array from then on.
    """
    pending: list[Node | Variable] = []
    for head in heads:
        if head._entry is None:
            raise MXNetError("cannot differentiate an array that was not computed inside autograd.record()")
        pending.append(head._entry[0])
    nodes: set[Node] = set()
    variables: dict[Variable, None] = {}
    while pending:
        node = pending.pop()
        if isinstance(node, Variable):
            if node.differentiable:
                variables[node] = None
            elif not retain_graph:
                node.released = True
        elif node not in nodes:
            if node.released and node.differentiable:
                raise MXNetError(_USED_UP)
            nodes.add(node)
            pending += [edge[0] for edge in node.edges if edge is not None]
    if release.ATTACH_GRAD_KEEPS_HISTORY:
        variables |= {kept: None for node in nodes for kept in retained_by(node).values() if kept.differentiable}
    ordered = sorted(nodes, key=attrgetter("time"), reverse=True)
    refuse_hidden_writes(ordered, heads)
    if not variables:
        raise MXNetError("no input of the recorded graph wants a gradient; call attach_grad() before recording")
    return ordered, variables


def reaches_loss_layer(heads: Sequence[Array]) -> bool:
    """Whether the heads come from an operator whose gradient does not follow from theirs."""

    def sources(node: Node | Variable) -> list[Node | Variable]:
        return [edge[0] for edge in node.edges if edge] if isinstance(node, Node) and not node.released else []

    nodes = postorder([head._entry[0] for head in heads if head._entry], (), sources)
    return any(isinstance(node, Node) and node.source and node.prescribes_gradient for node in nodes)


def _starts(nodes: Sequence[Node], heads: Sequence[Array], seeds: Sequence[Any]) -> Starts:
    """The first contributions: each head's gradient, and zeros for each result of a loss layer that was read.

    A loss layer's gradient then applies even where no other reaches it.
    """
    starts = []
    for head, seed in zip(heads, seeds):
        assert head._entry is not None
        if seed is not None and seed.size != math.prod(head.shape):
            raise MXNetError(f"a head gradient has shape {seed.shape}, but its output has shape {head.shape}")
        if seed is not None and (seed.shape, seed.element_type) != (head.shape, head.element_type):
            with np_shape():
                seed = (seed if seed._is_dense else seed.tostype("default")).astype(head.element_type)._view(head.shape)
        starts.append((head._entry, head._filled(1) if seed is None else seed))
    if losses := {node for node in nodes if node.differentiable and node.prescribes_gradient}:
        read = {edge: x for node in nodes for edge, x in zip(node.edges, node.inputs) if edge and edge[0] in losses}
        starts += [(entry, array._filled(0)) for entry, array in read.items()]
    return starts


class _Sums:
    """The gradient gathered so far for each entry.

    A first contribution is only borrowed, as it may be shared. Once an entry has a buffer, nodes add straight into it.
    """

    def __init__(self) -> None:
        self.values: dict[Entry, np.ndarray] = {}
        self.buffers: dict[Entry, Tensor] = {}
        self.sparse: dict[Entry, list[Form]] = {}
        """Sparse contributions, which wait until `total` is asked for."""

    def total(self, entry: Entry, may_be_sparse: bool) -> Any:
        """An entry's gradient, or None. It stays sparse if it may, and if all contributions are of one sparse kind."""
        parts = self.sparse.pop(entry, [])
        if may_be_sparse and entry not in self.values and len({part.stype for part in parts}) == 1:
            return parts[0] if len(parts) == 1 else forms.add_up(parts)
        for part in parts:
            self.add(entry, part.dense())
        return self.values.get(entry)

    def add(self, entry: Entry, gradient: Content) -> None:
        if isinstance(gradient, Form):
            self.sparse.setdefault(entry, []).append(gradient)
            return
        total, buffer = self.values.get(entry), self.buffers.get(entry)
        if buffer is not None:
            gradient = deliver(gradient, buffer, total is not None)
        elif total is not None:
            if isinstance(total, np.ndarray):
                gradient = np.add(total, gradient, out=allocate(total.shape, total.dtype), casting="unsafe")
            else:
                gradient = total + gradient
            self.buffers[entry] = Tensor(gradient)
        self.values[entry] = gradient

    def hand_over(self, variable: Variable) -> None:
        """Put a variable's gradient into its buffer, unless it was gathered there."""
        grad, entry = variable.grad, (variable, 0)
        total = self.total(entry, not grad._is_dense) if self.sparse else self.values.get(entry)
        if total is None or self.buffers.get(entry) is not grad:
            grad._receive(total, variable.request == "add")

    def pass_through(self, node: Node) -> None:
        """Turn the gradients of a node's outputs into contributions to its inputs'."""
        values, buffers = self.values, self.buffers
        heads, reached = [], False
        for index in range(node.output_count):
            if self.sparse and (node, index) in self.sparse:
                values[node, index] = self.total((node, index), node.takes_sparse_heads)
            head = values.pop((node, index), None)
            heads.append(head)
            if head is not None:
                reached = True
                buffers.pop((node, index), None)
        if not reached:
            return
        if release.ATTACH_GRAD_KEEPS_HISTORY:
            for index, variable in retained_by(node).items():
                if variable.differentiable and (head := heads[index]) is not None:
                    self.add((variable, 0), head)
        into: list[Tensor | None] = []
        add = []
        taken = set()
        for edge, array in zip(node.edges, node.inputs):
            buffer = buffers.get(edge)  # type: ignore[arg-type]
            if buffer is None or edge in taken or buffer.element_type != array.element_type:
                into.append(None)
                add.append(False)
            else:
                taken.add(edge)
                into.append(buffer)
                add.append(edge in values)
        # In input order, a gradient delivered to a buffer is noted before another use of that input is added.
        for edge, buffer, gradient in zip(node.edges, into, node.backward(heads, into, add)):
            if gradient is not None and edge is not None:
                if buffer is None:
                    self.add(edge, gradient)
                else:
                    values[edge] = buffer.values()


def _sweep(
    nodes: list[Node], heads: Sequence[Array], starts: Starts, sums: _Sums, retain: bool, training: bool
) -> bool:
    """Returns whether it has become jobs, because a node has to wait for other contexts or for earlier jobs."""
    if not (unfinished or any(map(_meets, nodes))):
        _run(nodes, starts, sums, retain, training)
        return False
    totals: dict[Node, Resource] = defaultdict(Resource)

    def total_of(origin: Node | Variable) -> Resource:
        return origin.grad.storage if isinstance(origin, Variable) else totals[origin]

    # Once a head has been computed, so has all that lies behind it.
    for head, (entry, start) in itertools.zip_longest(heads, starts):
        reads = [start.storage] if head is None else [start.storage, head.storage]
        in_turn(partial(_run, [], [(entry, start)], sums, retain, training), reads, [total_of(entry[0])])
    for node in nodes:
        reached = [edge[0] for edge in node.edges if edge and edge[0].differentiable]
        reads, writes = [x.storage for x in node.inputs], [totals[node], *map(total_of, reached)]
        in_turn(partial(_run, [node], [], sums, retain, training), reads, writes, node.meets)
    return True


def _run(nodes: list[Node], starts: Starts, sums: _Sums, retain: bool, training: bool) -> None:
    try:
        with ModeScope(False, training), np.errstate(all="ignore"):
            for entry, start in starts:
                sums.add(entry, start.values())
            for node in nodes:
                if node.differentiable:
                    sums.pass_through(node)
                if not retain:
                    node.release()
    except (GraphError, MemoryError) as error:
        raise MXNetError(str(error)) from error


def _recorded_sweep(nodes: list[Node], starts: Starts) -> dict[Entry, Any]:
    """A sweep made of recorded calls, so that its results can be differentiated. They need the nodes kept."""
    totals: dict[Entry, Any] = {}

    def add(entry: Entry | None, gradient: Array | None) -> None:
        if entry is not None and gradient is not None:
            totals[entry] = totals[entry] + gradient if entry in totals else gradient

    for entry, start in starts:
        add(entry, start)
    for node in nodes:
        incoming = [totals.pop((node, index), None) for index in range(node.output_count)]
        for index, variable in retained_by(node).items():
            add((variable, 0), incoming[index])
        if node.differentiable and any(head is not None for head in incoming):
            for edge, wanted, gradient in zip(node.edges, node.wanted, node.differentiate(incoming)):
                add(edge if wanted else None, gradient)
    return totals
