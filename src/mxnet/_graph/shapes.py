"""Shape inference over partly known shapes, in both directions.

Whole input shapes give output shapes by lowering the operator. Otherwise its `refine_shapes` rule applies or, where it
has none, it is lowered with a symbol for each unknown size.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.typing_rules import Type, declared_dtype, default_dtypes, fill_dtypes, output_types
from mxnet._graph.unknown_sizes import Pattern, SizeOf, Sizes, of_inputs, of_outputs, patterns
from mxnet._graph.worklist import Worklist
from mxnet._ops.schema import REFUSALS, Dtypes, Operator, PartialShape
from mxnet._ops.shape_rules import is_whole as is_whole
from mxnet._ops.shape_rules import merge, with_size
from mxnet.base import MXNetError
from mxnet.util import is_np_shape
from regluon.ir import Shape

MAX_RANK = 32


def read_shape(shape: str | Sequence[int | None] | None) -> PartialShape:
    """Read a shape as users and files give it: -1 is unknown, and so are 0 and `()` unless np_shape is on."""
    if isinstance(shape, str):
        words = [word.strip().removesuffix("L") for word in shape.strip().strip("()[]").split(",")]
        shape = None if shape == "None" else [None if word == "None" else int(word) for word in words if word]
    if shape is not None and len(shape) > MAX_RANK:
        raise ValueError(f"a shape has at most {MAX_RANK} dimensions")
    return _with_unknowns(shape, is_np_shape())


def _with_unknowns(shape: Sequence[int | None] | None, zero_is_real: bool) -> PartialShape:
    smallest = 0 if zero_is_real else 1
    if shape is None or len(shape) < smallest:
        return None
    return tuple(None if size is None or size < smallest else int(size) for size in shape)


def show_shape(shape: PartialShape) -> tuple[int, ...] | None:
    """The reverse of `read_shape`."""
    if shape is None:
        return None if is_np_shape() else ()
    unknown = -1 if is_np_shape() else 0
    return tuple(unknown if size is None else size for size in shape)


def declared_shape(variable: Node) -> PartialShape:
    try:
        return read_shape(variable.attrs.get("__shape__"))
    except ValueError as error:
        raise MXNetError(f"variable {variable.name!r} has an invalid __shape__: {error}") from None


def is_open(node: Node) -> bool:
    """Whether a node creates an array whose shape it leaves, wholly or in part, to inference."""
    return node.op is not None and not node.inputs and not is_whole(_stated_shape(node.op))


def _stated_shape(op: Operator) -> PartialShape:
    state = vars(op)
    if state.get("infer_range") and state["stop"] is None:
        return (None,)
    if "shape" not in state or isinstance(state["shape"], float):  # The gamma distribution has a parameter so named.
        return ()  # Other attributes settle it.
    return _with_unknowns(state["shape"], state.get("np_shape", False))


def with_shape(op: Operator, shape: Shape) -> Operator:
    """The operator of an open node, with the shape inferred for it. That may be symbolic, which no parser accepts."""
    sized = copy.copy(op)
    state = vars(sized)
    if "shape" in state:
        state["shape"] = shape
    else:
        state["stop"] = state["start"] + state["step"] * (int(shape[0]) // state["repeat"])
    state["_key"] = (op, shape)
    return sized


class ShapeInference:
    """Everything that follows from what is known of a graph's inputs and outputs."""

    def __init__(
        self,
        graph: SourceGraph,
        inputs: Sequence[PartialShape],
        outputs: Sequence[PartialShape] = (),
        dtypes: Dtypes | None = None,
    ) -> None:
        self.shapes: dict[Entry, PartialShape] = defaultdict(lambda: None)
        # Lowering needs dtypes. These are carried forward as a best guess, and never cause an error.
        self._dtypes: dict[Entry, np.dtype | None] = {}
        self._worklist = Worklist(graph)
        self._settled: set[Node] = set()
        for variable, shape, dtype in zip(graph.variables, inputs, dtypes or map(declared_dtype, graph.variables)):
            self.shapes[variable, 0], self._dtypes[variable, 0] = shape, dtype
        for head, shape in zip(graph.heads, outputs):
            self._learn(head, shape)
        self._worklist.drain(self._visit)

    def _learn(self, entry: Entry, shape: PartialShape) -> None:
        old = self.shapes[entry]
        if shape is None or shape is old:
            return
        try:
            merged = merge(old, shape)
        except MXNetError:
            name = entry[0].output_name(entry[1])
            raise MXNetError(f"shapes are inconsistent: {name} is {_text(old)}, but must be {_text(shape)}") from None
        if old is None or any(mine is None and theirs is not None for mine, theirs in zip(old, shape)):
            self.shapes[entry] = merged
            self._worklist.changed(entry)

    def _visit(self, node: Node, op: Operator) -> None:
        shapes = self.shapes
        if node in self._settled:
            return
        if is_open(node):
            self._learn((node, 0), _stated_shape(op))
            self._dtypes[node, 0] = getattr(op, "dtype", None)
            return
        if not self._inputs_whole(node):
            self._infer_parameters(node, op)
        if self._inputs_whole(node) and not op.data_dependent:
            for entry, (shape, dtype) in zip(node.outputs, self._lower(node, op)):
                self._learn(entry, shape)
                self._dtypes[entry] = dtype
            self._settled.add(node)
        elif _has_rule(op):
            inputs, outputs = [shapes[e] for e in node.inputs], [shapes[e] for e in node.outputs]
            try:
                op.refine_shapes(inputs, outputs)
            except REFUSALS as error:
                raise MXNetError(f"{op.name}: {error}") from error
            for entry, refined in zip((*node.inputs, *node.outputs), inputs + outputs):
                self._learn(entry, refined)
        elif not op.data_dependent:
            self._relate_sizes(node, op)

    def _inputs_whole(self, node: Node) -> bool:
        return all(is_whole(self.shapes[entry]) for entry in node.inputs)

    def _infer_parameters(self, node: Node, op: Operator) -> None:
        data = self.shapes[node.inputs[0]]
        if data is None:
            return
        implied: Sequence[PartialShape]
        if is_whole(data):
            try:
                implied = of_inputs(op, (data,))
            except (MXNetError, *REFUSALS) as error:
                raise MXNetError(f"{op.name} cannot take data of shape {_text(data)}: {error}") from error
        else:
            implied = [_filled(pattern, [data]) for pattern in patterns(of_inputs, op, (_numbers(data),))]
        for entry, shape in zip(node.inputs, implied):
            known = self.shapes[entry]
            # Some operators accept more than one form, as of a label. The lowering judges those.
            if known is None or (not is_whole(known) and shape is not None and len(known) == len(shape)):
                self._learn(entry, shape)

    def _relate_sizes(self, node: Node, op: Operator) -> None:
        inputs = [shape for entry in node.inputs if (shape := self.shapes[entry]) is not None]
        if len(inputs) < len(node.inputs):
            return
        for output, pattern in zip(node.outputs, patterns(of_outputs, op, tuple(map(_numbers, inputs)))):
            self._learn(output, _filled(pattern, inputs))
            for term, size in zip(pattern or (), self.shapes[output] or ()):
                if isinstance(term, SizeOf):
                    self._learn(node.inputs[term.input], with_size(inputs[term.input], term.axis, size))

    def _lower(self, node: Node, op: Operator) -> Sequence[Type]:
        shapes = tuple(self.shapes[entry] or () for entry in node.inputs)
        try:
            return output_types(op, shapes, fill_dtypes(op, [self._dtypes.get(entry) for entry in node.inputs]))
        except MXNetError as error:
            # Shapes do not depend on dtypes, so a fault of the dtypes alone is left for their own inference.
            try:
                return output_types(op, shapes, default_dtypes(op))
            except MXNetError:
                raise error from error.__cause__


def refine(graph: SourceGraph, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
    """`Operator.refine_shapes`, for a whole graph."""
    known = [declared_shape(node) if shape is None else shape for node, shape in zip(graph.variables, inputs)]
    shapes = ShapeInference(graph, known, outputs).shapes
    inputs[:] = [shapes[variable, 0] for variable in graph.variables]
    outputs[:] = [shapes[head] for head in graph.heads]


def _has_rule(op: Operator) -> bool:
    return sum("refine_shapes" in vars(base) for base in type(op).__mro__) > 1


def _numbers(shape: Shape) -> Sizes:
    """The shape, with the symbolic sizes of a graph that is being built counted among the unknown ones."""
    return tuple(size if isinstance(size, int) else None for size in shape)


def _filled(pattern: Pattern, inputs: Sequence[Shape]) -> PartialShape:
    if pattern is None:
        return None
    return tuple(inputs[term.input][term.axis] if isinstance(term, SizeOf) else term for term in pattern)


def _text(shape: PartialShape) -> str:
    return f"({', '.join('?' if size is None else str(size) for size in shape or ())})"
