"""Finding or allocating the arrays that an executor works on."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet._graph.callable import CallableGraph, weights_of
from mxnet._graph.node import Node
from mxnet._support.types import DTypeLike, Shape, ShapeLike
from mxnet.base import MXNetError, as_dtype
from mxnet.context import Context, resolve
from mxnet.executor.arrays import reuse, storage_types, whole_shapes, zeros
from mxnet.executor.executor import Executor
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.arguments import by_name, dtypes_given
from mxnet.symbol.backends import partition_by_default
from mxnet.symbol.symbol import Symbol
from regluon.collector import collector_paused

Bound = Sequence[NDArray | None] | Mapping[str, NDArray | None]
Requests = str | Sequence[str] | Mapping[str, str]


@collector_paused()
def bind(
    symbol: Symbol,
    ctx: Context | None,
    args: Bound,
    args_grad: Bound | None,
    grad_req: Requests,
    aux_states: Bound | None,
    shared_exec: Executor | None = None,
) -> Executor:
    graph = symbol._graph
    arguments = _in_order("args", args, graph.arguments)
    states = _in_order("aux_states", aux_states or [], graph.states)
    grads = _in_order("args_grad", {} if args_grad is None else args_grad, graph.arguments, optional=True)
    requests = _requests(grad_req if args_grad else "null", graph.arguments)
    return Executor(symbol, resolve(ctx), _program(symbol, shared_exec), arguments, grads, requests, states)


class Pool:
    """Where `simple_bind` gets its arrays: from another executor, from shared buffers, or new."""

    def __init__(
        self,
        ctx: Context,
        group2ctx: Mapping[str, Context] | None,
        shared_names: Sequence[str] | None,
        shared_exec: Executor | None,
        buffers: dict[str, NDArray] | None,
    ) -> None:
        self.ctx = resolve(ctx)
        self.group2ctx = group2ctx or {}
        self.shared_names = frozenset(shared_names or ())
        self.shared_exec, self.buffers = shared_exec, buffers
        self.lent: dict[str, NDArray] = {}
        if shared_exec is not None:
            grads = shared_exec.grad_dict
            self.lent = dict(shared_exec.aux_dict)
            for name in self.shared_names & shared_exec.arg_dict.keys():
                self.lent[name] = shared_exec.arg_dict[name]
                if (grad := grads[name]) is not None:
                    self.lent[f"grad of {name}"] = grad

    def take(self, variable: Node, key: str, shape: Shape, dtype: np.dtype, stype: str, pooled: bool) -> NDArray:
        if (lent := self.lent.get(key)) is not None:
            if (lent.shape, lent.dtype, lent.stype) != (shape, dtype, stype):
                found = f"{lent.stype} {np.dtype(lent.dtype)}{lent.shape}"
                raise MXNetError(f"{key} must be {stype} {dtype}{shape}, but the array to share is {found}")
            return lent
        ctx = resolve(self.group2ctx.get(variable.attrs.get("__ctx_group__", ""), self.ctx))
        if self.buffers is None or not pooled or variable.name in self.shared_names:
            return zeros(shape, dtype, ctx, stype)
        array = reuse(self.buffers.get(key), shape, dtype)
        if array is None or array.stype != stype:
            array = self.buffers[key] = zeros(shape, dtype, ctx, stype)
        return array


@collector_paused()
def simple_bind(
    symbol: Symbol,
    pool: Pool,
    grad_req: Requests,
    shapes: Mapping[str, ShapeLike],
    dtypes: Mapping[str, DTypeLike],
    stypes: Mapping[str, str],
) -> Executor:
    graph = symbol._graph
    stype_of, grad_stype_of = storage_types(graph, stypes)
    try:
        shape_of = whole_shapes(graph, shapes)
        types = dtypes_given(graph, by_name(graph, dtypes), complete=True)[0]
    except MXNetError as error:
        given = ", ".join(f"{name}={shape}" for name, shape in shapes.items())
        raise MXNetError(f"simple_bind({given:.500}): {error}") from error.__cause__
    requests = _requests(grad_req, graph.arguments)
    dtype_of = dict(zip(graph.variables, map(as_dtype, types)))

    def take(node: Node, key: str, stypes: Mapping[Node, str]) -> NDArray:
        return pool.take(node, key, shape_of[node], dtype_of[node], stypes[node], node not in graph.auxiliary)

    arguments, states = ([take(node, node.name, stype_of) for node in part] for part in (graph.arguments, graph.states))
    asked = zip(graph.arguments, requests)
    grads = [None if req == "null" else take(node, f"grad of {node.name}", grad_stype_of) for node, req in asked]
    return Executor(symbol, pool.ctx, _program(symbol, pool.shared_exec), arguments, grads, requests, states)


def _program(symbol: Symbol, shared_exec: Executor | None) -> CallableGraph:
    if shared_exec is not None and shared_exec._symbol._graph.heads == symbol._graph.heads:
        return shared_exec._program
    variables, weights = symbol._graph.variables, weights_of(symbol._graph)
    data, parameters = [v for v in variables if v not in weights], [v for v in variables if v in weights]
    checkpoint = os.environ.get("MXNET_BACKWARD_DO_MIRROR", "0") not in ("", "0")
    return CallableGraph(partition_by_default(symbol)._graph, data, parameters, checkpoint)


def _in_order(role: str, given: Bound, variables: Sequence[Node], optional: bool = False) -> list[Any]:
    names = [variable.name for variable in variables]
    if isinstance(given, Mapping):
        if not optional and (missing := [name for name in names if name not in given]):
            raise ValueError(f"{role} has no array for: {', '.join(missing):.500}")
        given = [given.get(name) for name in names]
    elif not isinstance(given, list | tuple):
        raise TypeError(f"{role} must be a list or a dict of NDArrays, not {type(given).__name__}")
    if len(given) != len(names):
        raise ValueError(f"{role} needs {len(names)} arrays ({', '.join(names):.500}), but has {len(given)}")
    for name, array in zip(names, given):
        if not isinstance(array, NDArray) and not (optional and array is None):
            raise TypeError(f"{role}: {name!r} must be an NDArray, not {type(array).__name__}")
    return list(given)


def _requests(grad_req: Requests, arguments: Sequence[Node]) -> list[str]:
    if isinstance(grad_req, str):
        requests = [grad_req] * len(arguments)
    elif isinstance(grad_req, Mapping):
        requests = [grad_req.get(variable.name, "null") for variable in arguments]
    else:
        requests = list(grad_req)
    if len(requests) != len(arguments):
        raise ValueError(f"grad_req has {len(requests)} entries for {len(arguments)} arguments")
    if unknown := set(requests) - {"write", "add", "null"}:
        raise ValueError(f"grad_req must be 'write', 'add' or 'null', not {unknown.pop()!r}")
    return requests
