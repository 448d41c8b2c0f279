"""The backward pass: one sweep over the recorded nodes, latest first."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from mxnet._sparse import forms
from mxnet._sparse.forms import Content, Form
from mxnet._tape.nodes import Array, Entry, ModeScope, Node, Variable, deliver
from mxnet.base import MXNetError
from regluon.ir import GraphError
from regluon.runtime import Tensor, allocate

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
    _sweep(nodes, heads, seeds, sums, retain_graph, training)
    for variable in variables:
        grad: Any = variable.grad
        total = sums.total((variable, 0), not grad._is_dense) if sums.sparse else sums.values.get((variable, 0))
        if not grad._is_dense:
            grad._receive(total, variable.request == "add")
        elif total is not grad.array:
            deliver(
                np.zeros((), variable.grad.array.dtype) if total is None else total,
                variable.grad,
                variable.request == "add",
            )
        variable.fresh = True


def gradients(
    heads: Sequence[Array],
    seeds: Sequence[Array | None],
    arrays: Sequence[Array],
    retain_graph: bool,
    create_graph: bool,
    training: bool,
) -> list[Any]:
    """The gradients of these variables, as new arrays."""
    nodes, variables = _reach(heads, retain_graph)
    entries = []
    for position, array in enumerate(arrays):
        entry = array._entry
        if entry is None or not isinstance(entry[0], Variable) or not entry[0].differentiable:
            raise MXNetError(f"variable {position} wants no gradient; call attach_grad() on it before recording")
        if entry[0] not in variables:
            raise MXNetError(f"variable {position} is unreachable from the outputs")
        entries.append(entry)
    found: dict[Entry, Any]
    if create_graph:
        found = _recorded_sweep(nodes, heads, seeds, training)
    else:
        sums = _Sums()
        _sweep(nodes, heads, seeds, sums, retain_graph, training)
        found = {entry: sums.total(entry, may_be_sparse=True) for entry in dict.fromkeys(entries)}
    results = []
    with ModeScope(create_graph, training):
        for array, entry in zip(arrays, entries):
            total = found.get(entry)
            # Totals are copied, since one may be a head gradient or serve two variables.
            buffer: Any = entry[0].grad  # type: ignore[union-attr]
            if not (create_graph or buffer._is_dense):
                results.append(buffer.zeros_like())
                results[-1]._receive(total)
            elif total is not None:
                total = (
                    total.copy()
                    if create_graph
                    else array._result_type.wrap(forms.converted(total, "default"), array._ctx)
                )
                results.append(total)
            else:
                results.append(array._result_type.wrap(np.zeros_like(array.array), array._ctx))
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
    if not variables:
        raise MXNetError("no input of the recorded graph wants a gradient; call attach_grad() before recording")
    return sorted(nodes, key=attrgetter("time"), reverse=True), variables


def _seed(head: Array, seed: Array | None) -> np.ndarray:
    if seed is None:
        return np.ones(head.array.shape, head.array.dtype)
    if seed.array.size != head.array.size:
        raise MXNetError(f"a head gradient has shape {seed.array.shape}, but its output has shape {head.array.shape}")
    return seed.array.reshape(head.array.shape).astype(head.array.dtype, copy=False)


def _prescribed(nodes: Sequence[Node]) -> dict[Entry, Array]:
    """The results of loss layers that these nodes read. They get a gradient of zeros, in case no other reaches them."""
    losses = {node for node in nodes if node.differentiable and node.prescribes_gradient}
    readers = nodes if losses else ()
    return {edge: x for node in readers for edge, x in zip(node.edges, node.inputs) if edge and edge[0] in losses}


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
            gradient = np.add(total, gradient, out=allocate(total.shape, total.dtype), casting="unsafe")
            self.buffers[entry] = Tensor(gradient)
        self.values[entry] = gradient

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
        into: list[Tensor | None] = []
        add = []
        taken = set()
        for edge, array in zip(node.edges, node.inputs):
            buffer = buffers.get(edge)  # type: ignore[arg-type]
            if buffer is None or edge in taken or buffer.array.dtype != array.array.dtype:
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
                    values[edge] = buffer.array


def _sweep(
    nodes: list[Node],
    heads: Sequence[Array],
    seeds: Sequence[Array | None],
    sums: _Sums,
    retain_graph: bool,
    training: bool,
) -> None:
    starts = [(head._entry, _seed(head, seed)) for head, seed in zip(heads, seeds)]
    starts += [(entry, np.zeros(x.shape, x.element_type)) for entry, x in _prescribed(nodes).items()]
    try:
        with ModeScope(False, training), np.errstate(all="ignore"):
            for entry, start in starts:
                assert entry is not None
                sums.add(entry, start)
            for node in nodes:
                if node.differentiable:
                    sums.pass_through(node)
                if not retain_graph:
                    node.release()
    except (GraphError, MemoryError) as error:
        raise MXNetError(str(error)) from error


def _recorded_sweep(
    nodes: list[Node], heads: Sequence[Array], seeds: Sequence[Any], training: bool
) -> dict[Entry, Any]:
    """A sweep made of recorded calls, so that its results can be differentiated. They need the nodes kept."""
    totals: dict[Entry, Any] = {}

    def add(entry: Entry | None, gradient: Any) -> None:
        if entry is not None and gradient is not None:
            totals[entry] = totals[entry] + gradient if entry in totals else gradient

    with ModeScope(True, training):
        for head, seed in zip(heads, seeds):
            start = _seed(head, seed)
            if seed is None:
                add(head._entry, head._result_type.wrap(start, head._ctx))
            else:
                add(head._entry, seed.astype(start.dtype, copy=False)._view(start.shape))
        for entry, x in _prescribed(nodes).items():
            add(entry, x._result_type.wrap(np.zeros(x.shape, x.element_type), x._ctx))
        for node in nodes:
            incoming = [totals.pop((node, index), None) for index in range(node.output_count)]
            if node.differentiable and any(head is not None for head in incoming):
                for edge, wanted, gradient in zip(node.edges, node.wanted, node.differentiate(incoming)):
                    add(edge if wanted else None, gradient)
    return totals
