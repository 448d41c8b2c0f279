"""Walking a prepared graph: what is known at export is computed, and broadcasts are left implicit where ONNX allows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from regluon.ir import Graph, Output, Shape, TensorType, Value, same
from regluon.onnx.builder import Builder
from regluon.onnx.operators import convert, expand
from regluon.primitives.constants import INDEX, Full
from regluon.primitives.control import PREDICATE, Cond, Scan, While
from regluon.primitives.elementwise import Elementwise
from regluon.primitives.views import Broadcast, Slice, Transpose
from regluon.transforms.invariants import has_fixed_size, invariant_values

MOST_GROWTH = 1 << 16
"""A result is computed at export unless it has more elements than this, and more than its operands together."""
MOST_REPEATS = 1 << 12
"""A known value that merely repeats is stored whole up to this size."""


class Known(NamedTuple):
    """A value that is known at export. `label` names the weight that it comes from."""

    array: Any
    label: str = "constant"

    @property
    def compact(self) -> np.ndarray:
        """The array without the repeats that broadcasting made."""
        return self.array[(*[slice(None if stride else 1) for stride in self.array.strides], ...)]


Held = Known | str
"""An array, or the name of an ONNX tensor."""


class Translation:
    """Adds the nodes of `graph` to `builder`. `results` then names its outputs."""

    def __init__(self, builder: Builder, graph: Graph, operands: Sequence[Held]) -> None:
        self._b = builder
        given = list(zip(graph.inputs, operands, strict=True))
        self._known = {value: held for value, held in given if isinstance(held, Known)}
        self._names: dict[Value, Any] = {value: held for value, held in given if isinstance(held, str)}
        self._compact: dict[Value, tuple[str, Shape]] = {}
        fixed = invariant_values(graph, self._known, has_fixed_size)
        for node in graph.nodes:
            if node in fixed and self._is_worth_folding(node):
                self._fold(node)
            elif not isinstance(node.op, Broadcast | Full):
                self._names[node] = self._visit(node)
        self.results = [self._name(output) for output in graph.outputs]

    def _is_worth_folding(self, node: Value) -> bool:
        if not all(operand in self._known for operand in node.inputs):
            return False
        if node.is_tuple or isinstance(node.op, Output | Full | Broadcast | Transpose | Slice) or not node.inputs:
            return True
        return node.size <= max(MOST_GROWTH, sum(self._known[operand].compact.size for operand in node.inputs))

    def _fold(self, node: Value) -> None:
        operands = [self._known[operand] for operand in node.inputs]
        with np.errstate(all="ignore"):
            result = node.op.evaluate(*[operand.array for operand in operands])
        label = next((operand.label for operand in operands if operand.label != "constant"), "constant")
        self._known[node] = Known(result if node.is_tuple else np.asarray(result), label)

    def _unrepeated(self, value: Value) -> tuple[str, Shape]:
        """A tensor that broadcasts to `value`, and its shape."""
        if value not in self._compact:
            if isinstance(value.op, Full):
                self._compact[value] = self._b.constant(value.op.scalar), ()
            elif isinstance(value.op, Broadcast):
                self._compact[value] = self._unrepeated(value.inputs[0])
            elif value in self._known:
                array = self._known[value].compact
                self._compact[value] = self._b.constant(array, label=self._known[value].label), array.shape
            else:
                return self._names[value], value.shape
        return self._compact[value]

    def _name(self, value: Value) -> str:
        if value not in self._names:
            known = self._known.get(value)
            if known and known.array.size <= MOST_REPEATS and value not in self._compact:
                self._names[value] = self._b.constant(known.array, label=known.label)
            else:
                self._names[value] = expand(self._b, *self._unrepeated(value), value.shape)
        return self._names[value]

    def _held(self, value: Value) -> Held:
        return self._known.get(value) or self._name(value)

    def _visit(self, node: Value) -> str | list[str]:
        match node.op:
            case Output(index):
                return self._names[node.inputs[0]][index]
            case Scan():
                return self._loop(node.op, node.inputs)
            case Cond(then, otherwise):
                operands = list(map(self._held, node.inputs[1:]))
                first, second = (self._branch(branch, operands) for branch in (then, otherwise))
                predicate = [self._name(node.inputs[0])]
                return self._b.add_many("If", predicate, len(node.type), then_branch=first, else_branch=second)
            case Elementwise():
                names, shapes = zip(*map(self._unrepeated, node.inputs))
                return expand(self._b, str(convert(self._b, node, names)), _spanned(shapes, node.shape), node.shape)
        return convert(self._b, node, list(map(self._name, node.inputs)))

    def _branch(self, graph: Graph, operands: Sequence[Held]) -> onnx.GraphProto:
        inner = Builder(self._b)
        return inner.graph("branch", {}, _own(inner, Translation(inner, graph, operands).results, graph.outputs))

    def _loop(self, op: Scan, operands: Sequence[Value]) -> list[str]:
        """ONNX's Loop serves every kind. Its body reads sequences and captured values from the enclosing graph."""
        b, inner, first_captured = self._b, Builder(self._b), op.carries + op.sequences
        step, goes_on, *carries = map(b.root.fresh, ["step", "goes_on", *["carry"] * op.carries])
        place = inner.add("Sub", b.size(op.length - 1), step) if op.reverse else step
        rows = [inner.add("Gather", self._name(x), place) for x in operands[op.carries : first_captured]]
        results = Translation(inner, op.body, [*carries, *rows, *map(self._held, operands[first_captured:])]).results
        outputs = _own(inner, results, op.body.outputs)
        stops = isinstance(op, While)
        outputs.insert(0, (inner.add("Identity", results[0] if stops else goes_on), PREDICATE))
        inputs = {step: TensorType((), INDEX), goes_on: PREDICATE}
        body = inner.graph("body", inputs | {name: x.type for name, x in zip(carries, operands)}, outputs)
        first = list(map(self._name, operands[: op.carries]))
        control = [b.size(op.length), first[0] if stops else b.constant(True)]
        found = b.add_many("Loop", control + first, len(results), body=body)
        stacks = [self._stack(op, name, row) for name, row in zip(found[op.carries :], op.body.outputs[op.carries :])]
        return found[: op.carries] + stacks

    def _stack(self, op: Scan, rows: str, row: Value) -> str:
        """Rows in the order of the steps taken, as the primitive gives them."""
        b = self._b
        if isinstance(op, While):
            taken = b.add("Shape", rows, end=1)
            # After no step at all, runtimes only guess the shape of a row.
            rows = b.add("Reshape", rows, b.add("Concat", taken, b.sizes(row.shape), axis=0), allowzero=1)
            missing = b.add("Concat", b.sizes([0]), b.add("Sub", b.sizes([op.length]), taken), axis=0)
            rows = b.add("Pad", rows, missing, "", b.sizes([0]))
        if op.reverse:
            rows = b.add("Slice", rows, *(b.sizes([dim]) for dim in (-1, -op.length - 1, 0, -1)))
        return rows


def _spanned(shapes: Sequence[Shape], shape: Shape) -> Shape:
    """What `shapes`, each of which broadcasts to `shape`, span together."""
    ranked = [dims for dims in shapes if dims]
    return (
        tuple(1 if all(same(x[axis], 1) for x in ranked) else dim for axis, dim in enumerate(shape)) if ranked else ()
    )


def _own(builder: Builder, names: Sequence[str], values: Sequence[Value]) -> list[tuple[str, TensorType]]:
    """A subgraph's outputs must be distinct, and made by its own nodes."""
    return [(builder.add("Identity", name), value.type) for name, value in zip(names, values)]
