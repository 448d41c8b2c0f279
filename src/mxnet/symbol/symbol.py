"""Symbol: a computation described before it has data."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

import mxnet
from mxnet._formats import files
from mxnet._graph import symbol_json
from mxnet._graph.mixed_precision import remove_casts
from mxnet._graph.node import HINTS, Entry, Node, SourceGraph, is_annotation, stored_key
from mxnet._graph.printing import describe
from mxnet._graph.shapes import is_whole, show_shape
from mxnet._ops.attributes import spell
from mxnet._ops.functions import Functions
from mxnet._ops.schema import Operator
from mxnet._support.members import each_by_name
from mxnet._support.old_paths import names_of_package
from mxnet._support.types import Attributes, ShapeLike
from mxnet._tape.nodes import modes
from mxnet.base import STORAGE_TYPES, MXNetError, NotImplementedForSymbol, as_dtype, flag_of
from mxnet.symbol import indexing
from mxnet.symbol.arguments import Inferred, by_role, dtypes_given, match, shapes_given
from mxnet.symbol.compose import annotations_for, apply_operator, only_entry
from mxnet.symbol.like_arrays import LikeArrays, View

if TYPE_CHECKING:
    from mxnet.context import Context
    from mxnet.executor import Executor
    from mxnet.ndarray import NDArray

    Arrays = Sequence[NDArray] | Mapping[str, NDArray]
    Requests = str | Sequence[str] | Mapping[str, str]

MAX_FILE_BYTES = 1 << 30


def create(
    kind: type[Operator],
    inputs: Sequence[Symbol | None],
    attributes: Attributes,
    name: str | None = None,
    hint: str | None = None,
    attr: Mapping[str, str] | None = None,
    out: Symbol | Sequence[Symbol] | None = None,
) -> Symbol:
    """Apply an operator. Symbols among `attributes` are inputs given by name, and missing inputs become variables.

    `out` is written only while a block is traced.
    """
    for symbol in inputs:
        if symbol is not None and not isinstance(symbol, Symbol):
            raise TypeError(f"the inputs of {kind.name} must be Symbols, not {type(symbol).__name__}")
    named = {key: value._graph for key, value in attributes.items() if isinstance(value, Symbol)}
    others = {key: value for key, value in attributes.items() if key not in named}
    graphs = [None if symbol is None else symbol._graph for symbol in inputs]
    node = apply_operator(kind, graphs, named, others, name, hint or kind.name.lower(), attr)
    first = next((value for value in (*inputs, *attributes.values()) if isinstance(value, Symbol)), None)
    result = (Symbol if first is None else type(first))(SourceGraph(node.outputs))
    return modes.tracer.note_result(result, node, out) if modes.tracer else result


def _call(called: str, kind: type[Operator], inputs: Sequence[Any], keywords: dict[str, Any]) -> Symbol:
    name, attr, out = keywords.pop("name", None), keywords.pop("attr", None), keywords.pop("out", None)
    for family in ("_contrib_", "_linalg_", "_image_", "_sparse_"):
        called = called.removeprefix(family)
    return create(kind, inputs, keywords, name, called.lower(), attr, out)


functions = Functions(_call, "mxnet.symbol", ("name", "attr", "out"))


def _needs_values(name: str) -> Callable[..., NoReturn]:
    def method(self: Symbol, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedForSymbol(name)

    return method


class Symbol(LikeArrays):
    """The outputs of a graph of operators. Build one with `var` and the functions of `mx.sym`."""

    __slots__ = ("_graph",)
    _functions = functions

    def __init__(self, handle: SourceGraph) -> None:
        self._graph = handle

    @property
    def handle(self) -> SourceGraph:
        return self._graph

    def _set_handle(self, handle: SourceGraph) -> None:
        self._graph = handle

    def _from(self, heads: Iterable[Entry]) -> Symbol:
        return type(self)(SourceGraph(heads))

    def _node(self) -> Node | None:
        """The node that all outputs come from, if there is one."""
        nodes = {node for node, _ in self._graph.heads}
        return nodes.pop() if len(nodes) == 1 else None

    # Structure

    @property
    def name(self) -> str | None:
        """The name of the node that computes this symbol. A group of several has none."""
        node = self._node()
        return node.name if node else None

    def list_arguments(self) -> list[str]:
        """The names of the variables, other than auxiliary states."""
        return [node.name for node in self._graph.arguments]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that operators update themselves, such as moving statistics."""
        return [node.name for node in self._graph.states]

    def list_inputs(self) -> list[str]:
        """The names of all variables."""
        return [node.name for node in self._graph.variables]

    def list_outputs(self) -> list[str]:
        return [node.output_name(index) for node, index in self._graph.heads]

    def get_internals(self) -> Symbol:
        """A group of every variable and intermediate result."""
        return self._from(self._graph.internals)

    def get_inputs(self) -> Symbol:
        """A group of every variable."""
        return self._from([(node, 0) for node in self._graph.variables])

    def has_dynamic_shape_op(self) -> bool:
        """Whether the shape of some result depends on values."""
        return any(node.op and node.op.data_dependent for node in self._graph.nodes)

    def get_children(self) -> Symbol | None:
        """A group of the direct inputs of the output nodes, or None if they have none."""
        children = [entry for node in dict.fromkeys(node for node, _ in self._graph.heads) for entry in node.inputs]
        return self._from(children) if children else None

    @property
    def _has_rows(self) -> bool:
        """While a block is traced, a symbol that stands for one array is counted and indexed as that array is."""
        return bool(modes.tracer and modes.tracer.has_rows(self))

    def __len__(self) -> int:
        return modes.tracer.read_type(self)[0][0] if self._has_rows else len(self._graph.heads)

    def __iter__(self) -> Iterator[Symbol]:
        yield from map(self.__getitem__ if self._has_rows else self._output, range(len(self)))

    def _output(self, index: int) -> Symbol:
        return self._outputs(slice(index, index + 1))

    def _outputs(self, span: slice) -> Symbol:
        def put(group: Symbol, value: Symbol) -> Symbol:
            heads = list(group._graph.heads)
            heads[span] = value._graph.heads
            return group._from(heads)

        return self._viewed(View(lambda group: group._from(group._graph.heads[span]), put))

    def __getitem__(self, index: Any) -> Symbol:
        """An output by position or name, or a group of a slice of them. A tuple indexes axes, as on an array."""
        heads = self._graph.heads
        if isinstance(index, tuple) or (self._has_rows and not isinstance(index, str)):
            return indexing.select(self, index)
        if isinstance(index, slice):
            if not heads[index]:
                raise IndexError(f"{index} selects none of the symbol's {len(heads)} outputs; slice_axis slices arrays")
            return modes.tracer.note_list(self._outputs(index)) if modes.tracer else self._outputs(index)
        if isinstance(index, str):
            found = [head for head, name in zip(heads, self.list_outputs()) if name == index]
            if len(found) != 1:
                raise ValueError(f"the symbol has {len(found) or 'no'} outputs named {index!r}")
            return self._from(found)
        if not isinstance(index, int | np.integer):
            raise TypeError(f"a Symbol's outputs are indexed by an integer, a name or a slice, not by {index!r}")
        if not -len(heads) <= index < len(heads):
            raise IndexError(f"output {index} is out of range for a symbol with {len(heads)}")
        return self._output(int(index) % len(heads))

    def __call__(self, *args: Symbol, **kwargs: Any) -> Symbol:
        """A copy with other symbols in place of arguments, given by position or by name."""
        result = self._from(self._graph.heads)
        result._compose(*args, **kwargs)
        return result

    def _compose(self, *args: Symbol, name: str | None = None, **kwargs: Symbol) -> None:
        if args and kwargs:
            raise TypeError("give the inputs of a composition by position or by name, not both")
        if not all(isinstance(symbol, Symbol) for symbol in (*args, *kwargs.values())):
            raise TypeError("only Symbols can be composed")
        chosen = match(self._graph, args, kwargs)
        self._graph = self._graph.applied_to(
            [only_entry(chosen[v]._graph, repr(v.name)) if v in chosen else (v, 0) for v in self._graph.variables]
        )
        if name and (head := self._node()) and head.op:
            renamed = Node(head.op, name, head.attrs, head.inputs)
            self._graph = SourceGraph((renamed, index) for _, index in self._graph.heads)

    def __repr__(self) -> str:
        name = self.name or f"group [{', '.join(node.name for node, _ in self._graph.heads)}]"
        return f"<{type(self).__name__} {name}>"

    def debug_str(self) -> str:
        """A listing of the graph, node by node."""
        return describe(self._graph)

    # Attributes

    def attr(self, key: str) -> str | None:
        node = self._node()
        if node is None:
            return None
        built_in = {"name": node.name, "op_name": node.op.name if node.op else "null"}
        return node.attrs.get(stored_key(key), built_in.get(key))

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The attributes of this symbol's own node."""
        if recursive:
            raise DeprecationWarning("list_attr(recursive=True) is gone; use attr_dict()")
        return _shown(self._graph.heads[0][0].attrs)

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node that has any, by node name."""
        found: dict[str, dict[str, str]] = {}
        for node in self._graph.nodes:
            if node.attrs:
                found.setdefault(node.name, {}).update(_shown(node.attrs))
        return found

    def _set_attr(self, **kwargs: str) -> None:
        """Annotate this symbol's node, for every graph that holds it."""
        node = self._node()
        if node is None:
            raise MXNetError("attributes cannot be set on a group of symbols")
        if not all(isinstance(value, str) for value in kwargs.values()):
            raise ValueError("attribute values must be strings")
        if node.op and (fixed := sorted(kwargs.keys() & node.op.schema().keys())):
            raise MXNetError(f"{', '.join(fixed)} of {node.name!r} cannot change; apply the operator again instead")
        node.name = kwargs.pop("name", node.name)
        node.attrs = {**node.attrs, **{stored_key(key): value for key, value in kwargs.items()}}

    # Inference

    def infer_shape(self, /, *args: Sequence[int] | None, **kwargs: Sequence[int] | None) -> Inferred:
        """The shapes of the arguments, outputs and auxiliary states, or three Nones if some stay unknown."""
        inputs, outputs = shapes_given(self._graph, match(self._graph, args, kwargs))
        if all(map(is_whole, inputs + outputs)):
            return by_role(self._graph, inputs, outputs)
        unknown = [
            name
            for name, shape in zip(self.list_inputs() + self.list_outputs(), inputs + outputs)
            if not is_whole(shape)
        ]
        warnings.warn(f"the given shapes do not determine those of: {', '.join(unknown):.300}", stacklevel=2)
        return None, None, None

    def infer_shape_partial(self, /, *args: Sequence[int] | None, **kwargs: Sequence[int] | None) -> Inferred:
        """Like `infer_shape`, with `()` and 0 for what stays unknown (None and -1 under np_shape)."""
        inputs, outputs = shapes_given(self._graph, match(self._graph, args, kwargs))
        return by_role(self._graph, list(map(show_shape, inputs)), list(map(show_shape, outputs)))

    def infer_type(self, /, *args: DTypeLike, **kwargs: DTypeLike) -> Inferred:
        """The dtypes of the arguments, outputs and auxiliary states, or three Nones if some stay unknown."""
        found = self.infer_type_partial(*args, **kwargs)
        return (None, None, None) if any(dtype is None for dtypes in found for dtype in dtypes) else found

    def infer_type_partial(self, /, *args: DTypeLike, **kwargs: DTypeLike) -> Inferred:
        """Like `infer_type`, with None for what stays unknown."""
        found = dtypes_given(self._graph, match(self._graph, args, kwargs))
        return by_role(self._graph, *([None if dtype is None else dtype.type for dtype in dtypes] for dtypes in found))

    def _infer_shape_impl(self, partial: bool, /, *args: Sequence[int], **kwargs: Sequence[int]) -> Inferred:
        return (self.infer_shape_partial if partial else self.infer_shape)(*args, **kwargs)

    def _infer_type_impl(self, partial: bool, /, *args: DTypeLike, **kwargs: DTypeLike) -> Inferred:
        return (self.infer_type_partial if partial else self.infer_type)(*args, **kwargs)

    # Saving

    def tojson(self, remove_amp_cast: bool = True) -> str:
        return symbol_json.dumps(remove_casts(self._graph) if remove_amp_cast else self._graph)

    def save(self, fname: files.PathLike, remove_amp_cast: bool = True) -> None:
        """Write the graph as JSON, atomically."""
        if not isinstance(fname, str | os.PathLike):
            raise TypeError(f"expected a file name, not {type(fname).__name__}")
        files.write_text(fname, self.tojson(remove_amp_cast))

    def __getstate__(self) -> dict[str, str]:
        return {"handle": self.tojson(remove_amp_cast=False)}

    def __setstate__(self, state: Mapping[str, str]) -> None:
        self._graph = symbol_json.loads(state["handle"])

    def __deepcopy__(self, memo: object = None) -> Symbol:
        copied = self._graph.rewrite(lambda node, inputs: Node(node.op, node.name, node.attrs, inputs).outputs)
        return type(self)(copied)

    __copy__ = __deepcopy__

    # Running. These modules build on Symbol, so they are imported on use.

    def bind(
        self,
        ctx: Context,
        args: Arrays,
        args_grad: Sequence[NDArray | None] | Mapping[str, NDArray] | None = None,
        grad_req: Requests = "write",
        aux_states: Arrays | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An executor that reads and writes these very arrays.

        It shares compiled code with `shared_exec`, if that has the same symbol. `group2ctx` has no effect here.
        """
        from mxnet.executor import binding

        return binding.bind(self, ctx, args, args_grad, grad_req, aux_states, shared_exec)

    def simple_bind(
        self,
        /,
        ctx: Context,
        grad_req: Requests = "write",
        type_dict: Mapping[str, DTypeLike] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **kwargs: Sequence[int],
    ) -> Executor:
        """An executor with arrays of zeros, whose shapes are inferred from those given by keyword.

        It takes the arguments in `shared_arg_names`, their gradients and the auxiliary states from `shared_exec`.
        Other arrays are drawn from `shared_buffer`, and added to it.
        """
        from mxnet.executor import binding

        pool = binding.Pool(ctx, group2ctx, shared_arg_names, shared_exec, shared_buffer)
        return binding.simple_bind(self, pool, grad_req, kwargs, type_dict or {}, stype_dict or {})

    def _bind(
        self,
        ctx: Context,
        args: Arrays,
        args_grad: Arrays | None = None,
        grad_req: Requests = "write",
        aux_states: Arrays | None = None,
        static_alloc: bool = False,
    ) -> Executor:
        """MXNet 2.0's name for `bind`. `static_alloc` has no effect."""
        return self.bind(ctx, args, args_grad, grad_req, aux_states)

    _simple_bind = simple_bind

    def eval(self, /, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """The outputs for arguments given by name."""
        from mxnet.executor import binding

        return binding.bind(self, ctx, kwargs, None, "null", kwargs).forward()

    def optimize_for(
        self,
        backend: str,
        args: Arrays | None = None,
        aux: Arrays | None = None,
        ctx: Context | None = None,
        shape_dict: Mapping[str, ShapeLike] | None = None,
        type_dict: Mapping[str, DTypeLike] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        skip_infer: bool = False,
        **kwargs: object,
    ) -> Symbol:
        """This symbol as a back end partitions it; see `mxnet.subgraph`. Other keywords are the back end's options.

        A partition holds for every shape, so the arrays, shapes and types have no effect.
        """
        from mxnet.symbol import backends

        return backends.partition_for(self, backend, kwargs)

    def get_backend_symbol(self, backend: str) -> Symbol:
        return self.optimize_for(backend)

    def as_nd_ndarray(self) -> Symbol:
        return self

    def as_np_ndarray(self) -> Any:
        """The same graph as a symbol of `mx.sym.np`."""
        return self._retyped(mxnet.sym.np._Symbol)

    def _retyped(self, kind: type[Symbol]) -> Symbol:
        return self._viewed(View(lambda base: kind(base._graph), lambda base, value: value))

    def gradient(self, wrt: Sequence[str]) -> NoReturn:
        raise MXNetError("Symbol.gradient is not supported; bind the symbol and call backward")

    __bool__ = _needs_values("bool")
    asnumpy = asscalar = wait_to_read = backward = each_by_name(_needs_values)


def _shown(attrs: Mapping[str, str]) -> dict[str, str]:
    """Attributes with each hint under both of its spellings."""
    return {**attrs, **{hint: attrs[key] for hint in HINTS if (key := f"__{hint}__") in attrs}}


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int | None] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: DTypeLike | None = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: object,
) -> Symbol:
    """A named input. Further keywords are annotations, whose names start and end with two underscores."""
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, not {type(name).__name__}")
    if plain := [key for key in kwargs if not is_annotation(key)]:
        raise ValueError(f"{plain[0]!r} is not an option of a variable; an annotation would be spelled __{plain[0]}__")
    if not all(isinstance(value, str) for value in (attr or {}).values()):
        raise ValueError("attribute values must be strings")
    if stype is not None and stype not in STORAGE_TYPES:
        raise ValueError(f"stype must be one of {', '.join(STORAGE_TYPES)}, not {stype!r}")
    stated = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else flag_of(as_dtype(dtype)),
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": None if stype is None else STORAGE_TYPES.index(stype),
        **kwargs,
    }
    attrs = annotations_for(attr) | {key: spell(value) for key, value in stated.items() if value is not None}
    return Symbol(SourceGraph([(Node(None, name, attrs), 0)]))


Variable = var


def Group(symbols: Iterable[Symbol], create_fn: Callable[[SourceGraph], Symbol] = Symbol) -> Symbol:
    """One symbol with the outputs of all those given."""
    symbols = list(symbols)
    if not symbols or not all(isinstance(symbol, Symbol) for symbol in symbols):
        raise TypeError("Group needs a list of one or more Symbols")
    group = create_fn(SourceGraph(head for symbol in symbols for head in symbol._graph.heads))
    return modes.tracer.note_list(group) if modes.tracer else group


def load(fname: files.PathLike) -> Symbol:
    """Read a symbol from a JSON file."""
    if not isinstance(fname, str | os.PathLike):
        raise TypeError(f"expected a file name, not {type(fname).__name__}")
    text = files.read_text(fname, MAX_FILE_BYTES)
    try:
        return load_json(text)
    except MXNetError as error:
        raise MXNetError(f"{files.path_name(fname)}: {error}") from None


def load_json(json_str: str | bytes) -> Symbol:
    """Read a symbol from JSON text."""
    if not isinstance(json_str, str | bytes):
        raise TypeError(f"expected JSON text, not {type(json_str).__name__}")
    return Symbol(symbol_json.loads(json_str if isinstance(json_str, str) else files.decode_text(json_str, "the JSON")))


fromjson = load_json


__getattr__ = names_of_package(__name__)
