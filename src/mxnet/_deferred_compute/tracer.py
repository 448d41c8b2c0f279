"""Builds a graph from operations on arrays, by repeating each on symbols."""

from __future__ import annotations

import contextlib
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import mxnet
import regluon
from mxnet._deferred_compute.arrays import Traced
from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.shapes import ShapeInference, is_open, is_whole
from mxnet._graph.typing_rules import Type, output_types
from mxnet._ops.methods import Binary
from mxnet._ops.schema import Operator, PartialShape, takes_scope
from mxnet._tape.nodes import modes
from mxnet.base import MXNetError, as_dtype, numeric_types
from mxnet.context import Context, current_context
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol import indexing
from mxnet.symbol.like_arrays import amends_results
from mxnet.symbol.symbol import Symbol, create, functions

_LIBRARIES = tuple(os.path.dirname(package.__file__ or "") + os.sep for package in (mxnet, regluon, np))


class NeedsValues(MXNetError):
    """Traced code read or overwrote an array's elements, which a graph cannot repeat."""


class UnknownType(MXNetError):
    """Traced code asked for a shape or dtype that does not follow from those of the inputs."""


class _Current(threading.local):
    tracer: Tracer | None = None


current = _Current()
"""Has the trace under way in this thread. `modes.tracer` has it only while the code being traced works on arrays."""


@contextlib.contextmanager
def intercepting(tracer: Tracer | None) -> Iterator[None]:
    """Within it, operators on arrays go to `tracer`, or, if that is None, run."""
    previous, modes.tracer = modes.tracer, tracer
    try:
        yield
    finally:
        modes.tracer = previous


class Tracer:
    """One trace: what its variables stand for, and whether the traced code has looked at shapes or dtypes."""

    def __init__(self, ctx: Context | None = None) -> None:
        self.ctx = ctx or current_context()
        self.training, self.recording = modes.training, modes.recording
        self.parameters: dict[Node, Any] = {}
        """The Gluon parameter behind each variable that has one."""
        self.captured: dict[int, tuple[Node, NDArray]] = {}
        """By identity, the arrays that the code used without being given them, each with its variable."""
        self.types: dict[Entry, Type] = {}
        self.steps: dict[Node, tuple[Entry, bool]] = {}
        """For each placeholder of a loop, the entry that it is like, and whether it lacks that one's first axis."""
        self.reads_types = False

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Make this the trace under way. It starts out on symbols."""
        previous, current.tracer = current.tracer, self
        token = amends_results.set(self.in_current_scope)
        try:
            with intercepting(None):
                yield
        finally:
            current.tracer = previous
            amends_results.reset(token)

    def in_current_scope(self, result: Symbol, added: Sequence[Node]) -> Symbol:
        """The result of some new nodes, as it would be on arrays inside `autograd.pause()` and the like."""
        for node in added if modes.training != self.training else ():
            if node.op and node.inputs and takes_scope(type(node.op)):  # type: ignore[arg-type]
                raise MXNetError(
                    f"{user_line()} applies {node.op.name} with training switched, which a graph cannot do"
                )
        if (
            self.recording
            and not modes.recording
            and not all(node.op and node.op.name == "BlockGrad" for node in added)
        ):
            outputs = (Symbol(SourceGraph([head])).detach() for head in result._graph.heads)
            return type(result)(SourceGraph([output._graph.heads[0] for output in outputs]))
        return result

    # Crossing between arrays and symbols.

    def on_symbols(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function of symbols with arrays, and return traced arrays."""
        args, kwargs = mapped(self.symbol_for, (args, kwargs))
        with self.installed():
            result = function(*args, **kwargs)
        return mapped(self.array_for, result)

    def on_arrays(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function of arrays with symbols, and return symbols."""
        args, kwargs = mapped(self.array_for, (args, kwargs))
        with intercepting(self):
            return mapped(self.symbol_for, function(*args, **kwargs))

    def symbol_for(self, value: Any) -> Any:
        if not isinstance(value, NDArray):
            return value
        symbol = Symbol(SourceGraph([self._head_of(value)]))
        return symbol.as_np_ndarray() if value._is_numpy else symbol

    def array_for(self, value: Any) -> Any:
        if not isinstance(value, Symbol):
            return value
        kind = mxnet.np.ndarray if value._is_numpy else NDArray
        arrays = [Traced.create(kind, self, head) for head in value._graph.heads]
        return arrays[0] if len(arrays) == 1 else arrays

    def _head_of(self, array: NDArray) -> Entry:
        if isinstance(array, Traced):
            if array._tracer is not self:
                raise MXNetError(f"{user_line()} uses an array that was kept from another trace")
            return array._head
        if id(array) not in self.captured:
            variable = Node(None, f"constant{len(self.captured)}", {})
            self.captured[id(array)] = variable, array
            self.types[variable, 0] = array.shape, np.dtype(array.dtype)
        return self.captured[id(array)][0], 0

    # What arrays do in place of running.

    def apply(self, called: str, kind: type[Operator], inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if keywords.pop("out", None) is not None:
            raise self.write_error()
        keywords.pop("ctx", None)
        name, attr = keywords.pop("name", None), keywords.pop("attr", None)
        return self.on_symbols(create, kind, inputs, keywords, name, called.lower().lstrip("_"), attr)

    def combine(self, array: NDArray, operation: Binary, other: Any, reflected: bool, out: Any) -> Any:
        if out is not None:
            raise self.write_error()
        if isinstance(other, numeric_types):
            name = operation.reflected_scalar if reflected else operation.scalar
            return self.on_symbols(functions[name], array, scalar=other)
        return self.on_symbols(functions[operation.broadcast], *((other, array) if reflected else (array, other)))

    def index(self, array: Any, key: Any) -> Any:
        return self.on_symbols(indexing.select, array, key, self)

    def constant(self, values: np.ndarray) -> Symbol:
        return self.symbol_for(NDArray(np.array(values)))

    def write_error(self) -> MXNetError:
        return NeedsValues(
            f"{user_line()} writes into an array while it is being traced; compute a new array instead, as with "
            "x = x + y or mx.np.where"
        )

    def value_of(self, head: Entry) -> NDArray:
        if self not in (current.tracer, modes.tracer):
            raise MXNetError(
                f"{user_line()} uses an array that a hybridized forward kept while it was traced, and which has no "
                "values; return it from forward instead, or call hybridize(False)"
            )
        raise NeedsValues(
            f"{user_line()} needs the values of a traced array, and a graph would not see them change; use "
            "mx.npx.cond, mx.npx.while_loop or mx.np.where, or leave this block unhybridized"
        )

    # Shapes and dtypes. They are worked out only when asked for.

    def read_type(self, head: Entry) -> Type:
        """An entry's shape and dtype. From now on the graph holds only for the inputs' present ones."""
        self.reads_types |= head[0] not in self.parameters
        untyped, pending = set(), [head]
        while pending:
            entry = pending.pop()
            if entry not in self.types and entry[0] not in untyped:
                untyped.add(entry[0])
                pending += entry[0].inputs
        nodes = sorted(untyped, key=lambda node: node.serial)
        for node in nodes:
            if node.op and node.op.data_dependent:
                raise UnknownType(f"{user_line()} reads a shape that depends on the values given to {node.op.name}")
            if node.op is None:
                self._note_variable(node)
        if any(is_open(node) or (node.op is None and (node, 0) not in self.types) for node in nodes):
            self._infer_sources(SourceGraph([head]))
        for node in nodes:
            if node.op and (node, 0) not in self.types:
                given = [self.types[entry] for entry in node.inputs]
                found = output_types(node.op, tuple(shape for shape, _ in given), tuple(dtype for _, dtype in given))
                self.types.update(zip(node.outputs, found))
        return self.types[head]

    def _note_variable(self, node: Node) -> None:
        parameter = self.parameters.get(node)
        if node in self.steps:
            source, is_row = self.steps[node]
            shape, dtype = self.read_type(source)
            self.types[node, 0] = shape[is_row:], dtype
        elif parameter is not None and parameter._has_whole_shape:
            self.types[node, 0] = parameter.shape, np.dtype(parameter.dtype)

    def _partial_shape(self, variable: Node) -> PartialShape:
        if (variable, 0) in self.types:
            return self.types[variable, 0][0]
        shape = self.parameters[variable].shape if variable in self.parameters else None
        return None if shape is None else tuple(size if size > 0 else None for size in shape)

    def _infer_sources(self, graph: SourceGraph) -> None:
        """Find the shapes that only their readers tell: those of deferred parameters, and of an RNN's first states."""
        known = [self._partial_shape(node) for node in graph.variables]
        shapes = ShapeInference(graph, known).shapes
        for node in graph.nodes:
            if (node, 0) not in self.types and (node.op is None or is_open(node)):
                shape, holder = shapes[node, 0], self.parameters.get(node, node.op)
                if holder is None or not is_whole(shape):
                    raise UnknownType(f"{user_line()} reads a shape that depends on that of {node.name}, not known yet")
                self.types[node, 0] = shape, as_dtype(holder.dtype)


def mapped(convert: Callable[[Any], Any], value: Any) -> Any:
    """Nested lists, tuples and dicts, with each leaf converted. What has no converted leaf is kept, not copied."""
    if not isinstance(value, list | tuple | dict):
        return convert(value)
    old = list(value.values() if isinstance(value, dict) else value)
    new = [mapped(convert, part) for part in old]
    if all(mine is theirs for mine, theirs in zip(old, new)):
        return value
    if isinstance(value, dict):
        return dict(zip(value, new))
    return type(value)(*new) if hasattr(value, "_fields") else new if isinstance(value, list) else tuple(new)


def user_line() -> str:
    """The innermost line being run that is not this library's, or NumPy's."""
    frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_LIBRARIES)]
    return f"{frames[-1].filename}, line {frames[-1].lineno} ({frames[-1].line or frames[-1].name})"
