"""Differentiating a subgraph whose forward and backward halves will run in different loops or branches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from regluon.ir import Graph, Input, Output, Value, inline, placeholder
from regluon.ir.graph import postorder
from regluon.primitives.assembly import Split
from regluon.primitives.autodiff import Gradients, active_values, linearize
from regluon.primitives.views import Slice, View


def closed(inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
    """The graph from any values to others that are computed from them, on inputs of its own."""
    fresh = [placeholder(*value.type) for value in inputs]
    return Graph(fresh, inline(Graph(inputs, outputs), fresh))


class Linearized:
    """A subgraph's forward half, with the residuals that it must hand over to the backward half.

    The backward half is given the `available` inputs again. It rebuilds views, and all that follows from the
    `invariant` inputs alone, so none of those is a residual.
    """

    def __init__(
        self, graph: Graph, wanted: Sequence[bool], available: Iterable[Value], invariant: Iterable[Value] = ()
    ) -> None:
        active = active_values(graph, wanted)
        self.varies = [output in active for output in graph.outputs]
        self.outputs, self._pull_back = linearize(graph, graph.inputs, wanted)
        self._forward = {*graph.inputs, *postorder(self.outputs)}
        _, gradients = self.pull_back(self.varies)
        roots = [gradient for gradient in gradients if gradient]
        self.residuals = self._find_residuals(roots, set(available), set(invariant))

    def pull_back(self, has_head: Sequence[bool]) -> tuple[list[Value | None], Gradients]:
        """Placeholders for the gradients of some outputs, and the inputs' gradients that are built from them."""
        heads = [placeholder(*output.type) if has else None for output, has in zip(self.outputs, has_head, strict=True)]
        return heads, self._pull_back(heads)

    def _is_forward(self, value: Value) -> bool:
        return (value.inputs[0] if isinstance(value.op, Output) else value) in self._forward

    def _find_residuals(self, roots: list[Value], free: set[Value], invariant: set[Value]) -> list[Value]:
        order = postorder(roots)
        for node in order:
            if not self._is_forward(node) or isinstance(node.op, Input):
                continue
            if node.op.pure and invariant.issuperset(node.inputs):
                invariant.add(node)
                free.add(node)
            elif isinstance(node.op, View | Split | Output) and node.inputs[0] in free:
                free.add(node)

        # Walking back from the gradients, stop at the first forward value that cannot be rebuilt for nothing.
        # A view that keeps every element is passed through, so that views of one value share a residual.
        needed, residuals = set(roots), []
        for node in reversed(order):
            if node in needed and node not in free:
                keeps_all = isinstance(node.op, View) and not isinstance(node.op, Slice)
                if self._is_forward(node) and not keeps_all:
                    residuals.append(node)
                else:
                    needed.update(node.inputs)
        return residuals[::-1]
