"""The forward and backward graphs of a recorded call. They are optimised as one graph, and then cut apart."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from regluon.ir import Graph, Output, Primitive, Value, inline, placeholder
from regluon.ir.graph import postorder
from regluon.ir.records import record
from regluon.primitives.assembly import Assembly
from regluon.primitives.autodiff import linearize
from regluon.transforms.absent import without_absent

Chooser = Callable[[Graph, list[Value]], list[Value]]
"""(forward graph, its values that the backward graph reads) -> the values to save. The rest are computed again."""


@record
class Backward:
    graph: Graph
    """From the saved values and a head gradient for every output, to the gradients of the inputs in `reached`."""
    saved: list[int]
    """Where each saved value is among the forward graph's inputs and outputs, listed one after the other."""
    reached: list[int]

    def select(self, has_head: Sequence[bool], add: Sequence[bool]) -> tuple[Graph, list[int]]:
        """The graph for some of the heads, and the inputs that those reach.

        It takes the saved values, the heads, and the old gradient of each reached input that is added to.
        """
        saved, heads = self.graph.inputs[: len(self.saved)], self.graph.inputs[len(self.saved) :]
        present = [head for head, given in zip(heads, has_head, strict=True) if given]
        absent = set(heads) - set(present)
        kept = without_absent(self.graph, present, absent) if absent else self.graph.outputs
        gradients = {at: gradient for at, gradient in zip(self.reached, kept) if gradient}
        old = {at: placeholder(*gradient.type) for at, gradient in gradients.items() if add[at]}
        outputs = [old[at] + gradient if at in old else gradient for at, gradient in gradients.items()]
        return Graph([*saved, *present, *old.values()], outputs), list(gradients)


class Joint(NamedTuple):
    """A graph with its gradients."""

    graph: Graph
    """From the inputs and a head for each of the first `heads` outputs, to the outputs and then the gradients."""
    heads: int
    reached: list[int]
    """The inputs that have a gradient."""


def differentiate(graph: Graph, wanted: Sequence[bool], output_count: int) -> Joint:
    """Only the first `output_count` outputs have heads."""
    outputs, pull_back = linearize(graph, graph.inputs, [*wanted, *[False] * (len(graph.inputs) - len(wanted))])
    heads = [placeholder(*output.type) for output in outputs[:output_count]]
    gradients = pull_back([*heads, *[None] * (len(outputs) - output_count)])
    reached = [at for at, gradient in enumerate(gradients) if gradient]
    return Joint(Graph([*graph.inputs, *heads], [*outputs, *filter(None, gradients)]), output_count, reached)


def cut(whole: Joint, overwritten: Sequence[int], choose: Chooser) -> tuple[Graph, Backward]:
    """The forward graph, which also gives the values that must be saved, and the backward one.

    The inputs at `overwritten` do not survive the forward graph.
    """
    joint, output_count, reached = whole
    first_head, first_gradient = len(joint.inputs) - output_count, len(joint.outputs) - len(reached)
    forward = Graph(joint.inputs[:first_head], joint.outputs[:first_gradient])
    heads, gradient_values = joint.inputs[first_head:], joint.outputs[first_gradient:]

    # The cut: what the outputs need is early, the rest is late, and `read` is what the late part takes from the early.
    early = {*forward.inputs, *forward.nodes}
    early.update(node for node in joint.nodes if isinstance(node.op, Output) and node.inputs[0] in early)
    late = postorder(gradient_values, early)
    read = dict.fromkeys(x for x in (*gradient_values, *(x for node in late for x in node.inputs)) if x in early)
    chosen = dict.fromkeys(choose(forward, list(read)))
    within = _pieces_within(chosen)
    saved = [value for value in chosen if value not in within]

    # An input or an output is saved where it lies, unless the call overwrites it. Other values become more outputs.
    places = {value: at for at, value in enumerate(forward.inputs) if at not in overwritten}
    for at, value in enumerate(forward.outputs[:output_count], len(forward.inputs)):
        places.setdefault(value, at)
    extra = [value for value in saved if value not in places]
    places.update({value: at for at, value in enumerate(extra, len(forward.inputs) + len(forward.outputs))})

    inputs = [*(placeholder(*value.type) for value in saved), *heads]
    known = dict(zip([*saved, *heads], inputs))
    known.update({piece: region(known[whole]) for piece, (whole, region) in within.items()})
    backward = Graph(inputs, inline(Graph(known, gradient_values), list(known.values())))
    return Graph(forward.inputs, [*forward.outputs, *extra]), Backward(backward, [places[x] for x in saved], reached)


def _pieces_within(saved: Collection[Value]) -> dict[Value, tuple[Value, Primitive]]:
    """Saved values that are also part of a saved assembly, such as a padded array, with their slice of it."""
    within: dict[Value, tuple[Value, Primitive]] = {}
    for whole in reversed(list(saved)):
        if isinstance(whole.op, Assembly) and whole not in within:
            for region, piece in zip(whole.op.regions(*[piece.shape for piece in whole.inputs]), whole.inputs):
                if piece in saved and piece.inputs and not isinstance(piece.op, Assembly):
                    within[piece] = whole, region
    return within
