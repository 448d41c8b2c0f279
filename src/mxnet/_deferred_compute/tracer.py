"""The one state of tracing. While `modes.tracer` is set, symbols behave as arrays do, and arrays may be symbols."""

from __future__ import annotations

import contextlib
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from mxnet._deferred_compute.aliases import Aliases
from mxnet._deferred_compute.arrays import Traced
from mxnet._deferred_compute.dependencies import Reads
from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.shapes import ShapeInference, is_open, is_whole
from mxnet._graph.typing_rules import Type, output_types
from mxnet._ops.methods import Binary
from mxnet._ops.schema import Operator, PartialShape, takes_scope
from mxnet._support.nesting import flatten, unflatten
from mxnet._support.types import Shape
from mxnet._support.user_code import user_line
from mxnet._tape.nodes import modes
from mxnet.base import MXNetError, as_dtype, numeric_types
from mxnet.context import Context, current_context
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol import indexing
from mxnet.symbol.like_arrays import LikeArrays, View
from mxnet.symbol.symbol import Symbol, create, functions
from regluon.ir.graph import postorder

_SPLITS = ("SliceChannel", "_split_v2")

Purpose = Literal["replay", "export", "inference"]
"""A graph that is replayed must do all that the code does. An exported one may freeze what the Python around the
operators does, as in MXNet. For inference only its shapes and dtypes matter."""

first_call_lock = threading.RLock()
"""Held while tracing or finishing a deferred initialization. One lock serves all, as networks may share parts."""


class Untraceable(MXNetError):
    """A call involves something that a graph cannot hold. Without a message, there is nothing to warn of."""


class UnknownType(Untraceable):
    """Traced code asked for a shape or dtype that does not follow from those of the inputs."""


@contextlib.contextmanager
def tracing(tracer: Tracer | None, arrays: bool = False) -> Iterator[None]:
    """Make `tracer` the trace under way, on arrays or else on symbols. None suspends tracing."""
    previous, modes.tracer = modes.tracer, tracer
    if tracer:
        arrays, tracer.takes_arrays = tracer.takes_arrays, arrays
    try:
        yield
    finally:
        modes.tracer = previous
        if tracer:
            tracer.takes_arrays = arrays


class Tracer:
    """One trace: what its variables stand for, which of its symbols share memory, and what the code has looked at."""

    def __init__(self, purpose: Purpose, ctx: Context | None = None, broadcasts: bool = False) -> None:
        self.purpose, self.ctx = purpose, ctx or current_context()
        self.broadcasts = broadcasts
        """Whether `a + b` and the like broadcast on symbols. Inference then cannot go back across them."""
        self.takes_arrays = False
        """Whether operators on arrays are added to the graph. While the code works on symbols, they run."""
        self.training, self.recording = modes.training, modes.recording
        self.inputs: list[Node] = []
        self.parameters: dict[Node, Any] = {}
        """The Gluon parameter behind each variable that has one."""
        self.captured: dict[int, tuple[Node, NDArray]] = {}
        """By identity, the arrays that the code used without being given them, each with its variable."""
        self.types: dict[Entry, Type] = {}
        self.steps: dict[Node, tuple[Symbol, bool]] = {}
        """For each placeholder of a loop, the symbol that it is like, and whether it lacks that one's first axis."""
        self.reads_types = False
        self.reads = Reads()
        self._aliases = Aliases()
        self._lists: dict[int, Symbol] = {}

    def undo(self) -> None:
        """Put back the Python state that the traced code changed. That makes no trace of the same block stale."""
        with tracing(self):
            self.reads.undo()

    # What symbols report.

    def note_result(self, result: Symbol, node: Node, out: Symbol | Sequence[Symbol] | None) -> Any:
        """What an operator returns, now that its node has been made."""
        if self.purpose == "replay" and getattr(node.op, "rule", None):
            raise Untraceable(f"{user_line()} applies an optimizer's update, which overwrites its states")
        result = self.in_current_scope(result, [node])
        if out is None:
            return self.note_list(result) if node.op and node.op.name in _SPLITS else result
        if not node.inputs:
            raise Untraceable(f"{user_line()} leaves the shape of a result to out=")
        for target, head in zip([out] if isinstance(out, Symbol) else out, result._graph.heads, strict=True):
            self.write(target, result._from([head]))
        return result if isinstance(out, list | tuple) else out

    def in_current_scope(self, result: Symbol, added: Sequence[Node]) -> Symbol:
        """The result of some new nodes, as it would be on arrays inside `autograd.pause()` and the like."""
        for node in added if modes.training != self.training else ():
            if node.op and node.inputs and takes_scope(type(node.op)):  # type: ignore[arg-type]
                raise Untraceable(f"{user_line()} applies {node.op.name} with training switched")
        if self._is_paused and not all(node.op and node.op.name == "BlockGrad" for node in added):
            outputs = (functions["BlockGrad"](result._from([head])) for head in result._graph.heads)
            return result._from([output._graph.heads[0] for output in outputs])
        return result

    @property
    def _is_paused(self) -> bool:
        return self.recording and not modes.recording

    def note_list(self, symbol: Symbol) -> Symbol:
        """Programs index and count the parts of a split or a group, even where there is only one."""
        self._lists[id(symbol)] = symbol
        return symbol

    def has_rows(self, symbol: Symbol) -> bool:
        """Whether indexing, iteration and `len` mean a symbol's rows, as on an array, rather than its outputs."""
        return len(symbol._graph.heads) == 1 and id(symbol) not in self._lists and not self.takes_arrays

    def note_view(self, symbol: Symbol, base: Symbol, view: View) -> None:
        self._aliases.add(symbol, base, view._replace(keeps_gradient=False) if self._is_paused else view)

    def note_body(self, start: int) -> None:
        """The nodes since a serial number are the body of a loop or branch, which may run any number of times."""
        if self._aliases.wrote_across(start):
            raise Untraceable(f"the loop or branch at {user_line()} writes into an array from outside it")

    # Writes in place.

    def write(self, target: Symbol, value: Symbol) -> Symbol:
        """`target[:] = value`, for a value of the target's shape. Returns the target."""
        if target._is_numpy:  # Only these promote dtypes.
            (shape, dtype), (given_shape, given_dtype) = self.read_type(target), self.read_type(value)
            if shape != given_shape:
                raise Untraceable(f"{user_line()} writes a result of shape {given_shape} into an array of {shape}")
            value = value if dtype == given_dtype else value.astype(dtype)
        self._aliases.write(target, value, self._check_write)
        return target

    def _check_write(self, replaced: list[Node], views: list[View]) -> None:
        if self.purpose == "inference":
            return
        # The results of a loop or branch may be the very arrays that went into it.
        if any(node.op is None or getattr(node.op, "subgraphs", None) for node in replaced):
            raise Untraceable(f"{user_line()} writes into an array that the graph does not own, such as an argument")
        if self.recording and (self._is_paused or not all(view.keeps_gradient for view in views)):
            raise Untraceable(f"{user_line()} writes into an array behind the back of autograd")

    def assign(self, target: Symbol | NDArray, key: object, value: Any) -> None:
        """`target[key] = value`."""
        if isinstance(value, list | tuple | np.ndarray):
            value = self.constant(np.asarray(value))
        symbol, key, value = mapped(self.symbol_for, (target, key, value))
        with tracing(self):
            if self.has_rows(symbol):
                self.write(symbol, indexing.assigned(symbol, key, value))
            elif symbol[key]._graph.heads != value._graph.heads:  # As they are after `parts[0] += 1`.
                raise Untraceable(f"{user_line()} replaces one of an operator's outputs; make a list of them first")

    # Crossing between arrays and symbols.

    def on_symbols(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        """Call a function of symbols with arrays, and return traced arrays."""
        with tracing(self):
            return mapped(self.array_for, self._call_mapped(function, self.symbol_for, args, kwargs))

    def on_arrays(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        """Call a function of arrays with symbols, and return symbols."""
        with tracing(self, arrays=True):
            return mapped(self.symbol_for, self._call_mapped(function, self.array_for, args, kwargs))

    def _call_mapped(
        self,
        function: Callable[..., object],
        convert: Callable[[Any], object],
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> object:
        args, kwargs = [mapped(convert, value) for value in args], {k: mapped(convert, v) for k, v in kwargs.items()}
        with self.unedited((args, kwargs)):
            return function(*args, **kwargs)

    @contextlib.contextmanager
    def unedited(self, arguments: object) -> Iterator[None]:
        """Traced code is given copies of its caller's lists and dicts, so an edit to one would be lost."""
        leaves, layout = flatten(arguments)
        yield
        after, layout_after = flatten(arguments)
        if self.purpose == "replay" and not (layout == layout_after and all(map(operator.is_, leaves, after))):
            raise Untraceable("it edits a list or dict among its arguments")

    def symbol_for(self, value: object) -> Any:
        if not isinstance(value, NDArray):
            return value
        if isinstance(value, Traced):
            if value._tracer is not self:
                raise Untraceable(f"{user_line()} uses an array that was kept from another trace")
            return value._symbol
        if id(value) not in self.captured:
            variable = Node(None, f"constant{len(self.captured)}", {})
            self.captured[id(value)] = variable, value
            self.types[variable, 0] = value.shape, value.element_type
        return symbol_like(value, (self.captured[id(value)][0], 0))

    def array_for(self, value: object) -> Any:
        if not isinstance(value, Symbol):
            return value
        count = len(value._graph.heads)
        if count > 1:
            return [self.array_for(value[index]) for index in range(count)]
        self._lists.pop(id(value), None)
        return Traced.create(self, value)

    def constant(self, values: np.ndarray) -> Symbol:
        return self.symbol_for(NDArray(np.array(values)))

    # What arrays do in place of running.

    def apply(self, called: str, kind: type[Operator], inputs: Sequence[object], keywords: dict[str, object]) -> Any:
        keywords.pop("ctx", None)
        name, attr, out = (keywords.pop(option, None) for option in ("name", "attr", "out"))
        result = self.on_symbols(create, kind, inputs, keywords, name, called.lower().lstrip("_"), attr, out)
        return result if out is None else out

    def combine(self, array: NDArray, operation: Binary, other: object, reflected: bool, out: NDArray | None) -> Any:
        if isinstance(other, numeric_types):
            name = operation.reflected_scalar if reflected else operation.scalar
            return array._functions[name](array, scalar=other, out=out)
        return array._functions[operation.broadcast](*((other, array) if reflected else (array, other)), out=out)

    def index(self, array: NDArray | Symbol, key: object) -> Any:
        return self.on_symbols(indexing.select, array, key)

    def reshape(self, array: NDArray, shape: Shape) -> Any:
        return self.on_symbols(LikeArrays.reshape, array, shape)

    def value_of(self, symbol: Symbol) -> NDArray:
        if modes.tracer is not self:
            raise MXNetError(
                f"{user_line()} uses an array that a hybridized forward kept while it was traced, and which has no "
                "values; return it from forward instead, or call hybridize(False)"
            )
        raise Untraceable(f"{user_line()} needs the values of an array, and a graph would not see them change")

    # Shapes and dtypes. They are worked out only when asked for.

    def read_type(self, symbol: Symbol) -> Type:
        """A symbol's shape and dtype. From now on the graph holds only for the inputs' present ones."""
        head = symbol._graph.heads[0]
        self.reads_types |= head[0] not in self.parameters
        untyped = postorder([head], self.types, lambda entry: entry[0].inputs)
        nodes = sorted({node for node, _ in untyped}, key=lambda node: node.serial)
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
            self.types[node, 0] = parameter.shape, as_dtype(parameter.dtype)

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


def symbol_like(array: NDArray, head: Entry) -> Symbol:
    """A classic symbol or one of `mx.np`, as the array is."""
    symbol = Symbol(SourceGraph([head]))
    return symbol.as_np_ndarray() if array._is_numpy else symbol


def mapped(convert: Callable[[Any], object], value: object) -> Any:
    """As `map_leaves`, but a value with no converted leaf is kept as it is, whatever its class."""
    leaves, layout = flatten(value)
    converted = list(map(convert, leaves))
    return value if all(map(operator.is_, leaves, converted)) else unflatten(layout, converted)
