"""Shape inference over partly known shapes, in both directions.

Whole input shapes give output shapes by lowering the operator. Otherwise its `refine_shapes` rule applies or, where it
has none, it is lowered at two trial sizes: whatever comes out the same does not depend on the unknown dimensions.
"""

from __future__ import annotations

import copy
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.typing_rules import FLOAT32, REFUSALS, declared_dtype, fill_dtypes, output_types
from mxnet.base import MXNetError
from mxnet.util import is_np_shape
from regluon.ir import Shape

if TYPE_CHECKING:
    from mxnet._ops.schema import Operator, PartialShape

TRIAL_SIZES = (240, 720)
"""Stand-ins for an unknown dimension. They have many divisors, so that splits and reshapes accept them."""
MAX_RANK = 32


def read_shape(shape: Any) -> PartialShape:
    """Read a shape as users and files give it: -1 is unknown, and so are 0 and `()` unless np_shape is on."""
    if isinstance(shape, str):
        words = [word.strip().removesuffix("L") for word in shape.strip().strip("()[]").split(",")]
        shape = None if shape == "None" else [None if word == "None" else int(word) for word in words if word]
    if shape is not None and len(shape) > MAX_RANK:
        raise ValueError(f"a shape has at most {MAX_RANK} dimensions")
    return _with_unknowns(shape, is_np_shape())


def _with_unknowns(shape: Sequence[Any] | None, zero_is_real: bool) -> PartialShape:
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


def is_whole(shape: PartialShape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and not any(size is None for size in shape)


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
        dtypes: Sequence[np.dtype | None] | None = None,
    ) -> None:
        self.shapes: dict[Entry, PartialShape] = defaultdict(lambda: None)
        # Lowering needs dtypes. These are carried forward as a best guess, and never cause an error.
        self._dtypes: dict[Entry, np.dtype | None] = {}
        self._touching: dict[Entry, list[Node]] = defaultdict(list)
        self._queue = deque(node for node in graph.nodes if node.op)
        self._queued = set(self._queue)
        self._settled: set[Node] = set()
        for node in self._queue:
            for entry in (*node.inputs, *node.outputs):
                self._touching[entry].append(node)
        for variable, shape, dtype in zip(graph.variables, inputs, dtypes or map(declared_dtype, graph.variables)):
            self.shapes[variable, 0], self._dtypes[variable, 0] = shape, dtype
        for head, shape in zip(graph.heads, outputs):
            self._learn(head, shape)
        while self._queue:
            node = self._queue.popleft()
            self._queued.remove(node)
            if node not in self._settled:
                try:
                    self._visit(node)
                except MXNetError as error:
                    raise MXNetError(f"Error in operator {node.name}: {error}") from error.__cause__

    def _learn(self, entry: Entry, shape: PartialShape) -> None:
        old = self.shapes[entry]
        if shape is None or shape is old:
            return
        if old is not None:
            if not _compatible(old, shape):
                name = entry[0].output_name(entry[1])
                raise MXNetError(f"shapes are inconsistent: {name} is {_text(old)}, but must be {_text(shape)}")
            if all(mine is not None or theirs is None for mine, theirs in zip(old, shape)):
                return
            shape = tuple(theirs if mine is None else mine for mine, theirs in zip(old, shape))
        self.shapes[entry] = tuple(shape)
        for node in self._touching[entry]:
            if node not in self._queued:
                self._queued.add(node)
                self._queue.append(node)

    def _visit(self, node: Node) -> None:
        op, shapes = node.op, self.shapes
        assert op is not None
        if is_open(node):
            self._learn((node, 0), _stated_shape(op))
            self._dtypes[node, 0] = getattr(op, "dtype", None)
            return
        if not self._inputs_whole(node):
            self._infer_parameters(node, op)
        if self._inputs_whole(node) and not op.data_dependent:
            for entry, (shape, dtype) in zip(node.outputs, self._lower(node, [shapes[e] for e in node.inputs])):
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
            self._try_sizes(node)

    def _inputs_whole(self, node: Node) -> bool:
        return all(is_whole(self.shapes[entry]) for entry in node.inputs)

    def _infer_parameters(self, node: Node, op: Operator) -> None:
        data = self.shapes[node.inputs[0]]
        if data is None:
            return
        try:
            trials = [op.parameter_shapes(_at(data, size)) for size in TRIAL_SIZES[: 1 if is_whole(data) else 2]]
        except (MXNetError, *REFUSALS) as error:
            if is_whole(data):
                raise MXNetError(f"{op.name} cannot take data of shape {_text(data)}: {error}") from error
            return
        for name, entry in zip(op.input_names(), node.inputs):
            if name in trials[0]:
                implied, known = _common(trials[0][name], trials[-1][name]), self.shapes[entry]
                # Some operators accept more than one form, as of a label. The lowering judges those.
                if known is None or (not is_whole(known) and implied is not None and len(known) == len(implied)):
                    self._learn(entry, implied)

    def _try_sizes(self, node: Node) -> None:
        inputs = [self.shapes[entry] for entry in node.inputs]
        if any(shape is None for shape in inputs):
            return
        try:
            small, large = (self._lower(node, [_at(shape, size) for shape in inputs]) for size in TRIAL_SIZES)
        except MXNetError:
            return
        unknown = [
            (entry, shape, axis)
            for entry, shape in zip(node.inputs, inputs)
            for axis, size in enumerate(shape or ())
            if size is None
        ]
        for output, (first, _), (second, _) in zip(node.outputs, small, large):
            self._learn(output, _common(first, second))
            if len(unknown) == 1 and len(first) == len(second):
                # An output dimension that followed the only unknown one tells its size.
                entry, shape, axis = unknown[0]
                for size, *tried in zip(self.shapes[output] or (), first, second):
                    if shape and size is not None and tuple(tried) == TRIAL_SIZES:
                        self._learn(entry, (*shape[:axis], size, *shape[axis + 1 :]))

    def _lower(self, node: Node, shapes: Sequence[Any]) -> Sequence[tuple[tuple[Any, ...], np.dtype]]:
        assert node.op is not None
        guessed = fill_dtypes(node.op, [self._dtypes.get(entry) for entry in node.inputs])
        try:
            return output_types(node.op, tuple(shapes), guessed)
        except MXNetError:
            plain = fill_dtypes(node.op, [None] * len(shapes))
            for dtypes in (plain, (FLOAT32,) * len(shapes), (np.dtype("int32"),) * len(shapes)):
                try:
                    return output_types(node.op, tuple(shapes), dtypes)
                except MXNetError:
                    continue
            raise


def refine(graph: SourceGraph, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
    """`Operator.refine_shapes`, for a whole graph."""
    known = [declared_shape(node) if shape is None else shape for node, shape in zip(graph.variables, inputs)]
    shapes = ShapeInference(graph, known, outputs).shapes
    inputs[:] = [shapes[variable, 0] for variable in graph.variables]
    outputs[:] = [shapes[head] for head in graph.heads]


def _has_rule(op: Operator) -> bool:
    return sum("refine_shapes" in vars(base) for base in type(op).__mro__) > 1


def _at(shape: PartialShape, trial: int) -> tuple[Any, ...]:
    return tuple(trial if size is None else size for size in shape or ())


def _common(first: Sequence[Any], second: Sequence[Any]) -> PartialShape:
    if first is second:
        return tuple(first)
    return tuple(a if a == b else None for a, b in zip(first, second)) if len(first) == len(second) else None


def _compatible(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(a is None or b is None or a == b for a, b in zip(first, second))


def _text(shape: Sequence[Any]) -> str:
    return f"({', '.join('?' if size is None else str(size) for size in shape)})"
