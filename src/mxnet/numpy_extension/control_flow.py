"""Loops and branches for `mx.np`. On arrays they are Python's own; traced or on symbols, they become subgraphs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from mxnet._deferred_compute.tracer import mapped
from mxnet._support.loop_arguments import Nested, leaves
from mxnet._tape.nodes import modes
from mxnet.ndarray import control_flow as eager
from mxnet.numpy._invoke import TENSORS
from mxnet.symbol import Symbol
from mxnet.symbol import control_flow as symbolic
from mxnet.util import use_np_shape

__all__ = ["cond", "foreach", "while_loop"]

Callback = Callable[..., Any]


@use_np_shape
def foreach(body: Callback, data: Nested, init_states: Nested, name: str = "foreach") -> Any:
    """Call `outputs, states = body(step, states)` on each slice of `data` along axis 0.

    Returns the outputs, stacked along a new first axis, and the last states.
    """
    if (tracer := modes.tracer) and tracer.takes_arrays:
        return tracer.on_symbols(foreach, functools.partial(tracer.on_arrays, body), data, init_states, name)
    if not _has_symbols(data):
        return _as_numpy(eager.foreach(body, _as_numpy(data), init_states))

    def step(rows: Nested, states: Nested) -> Any:
        return body(_placeholders(rows, data, are_rows=True), _placeholders(states, init_states))

    return _as_numpy(symbolic.foreach(step, data, init_states, name, states_may_be_unread=True))


@use_np_shape
def while_loop(
    cond: Callback, func: Callback, loop_vars: Nested, max_iterations: int | None = None, name: str = "while_loop"
) -> Any:
    """Call `outputs, variables = func(*variables)` while `cond(*variables)` holds, at most `max_iterations` times.

    Returns the outputs, stacked and padded with zeros to `max_iterations` rows, and the last variables.
    """
    if (tracer := modes.tracer) and tracer.takes_arrays:
        callbacks = (functools.partial(tracer.on_arrays, callback) for callback in (cond, func))
        return tracer.on_symbols(while_loop, *callbacks, loop_vars, max_iterations, name)
    if not _has_symbols(loop_vars):
        return _as_numpy(eager.while_loop(cond, func, loop_vars, max_iterations))

    def taking_placeholders(callback: Callback) -> Callback:
        return lambda *variables: callback(*_placeholders(variables, loop_vars))

    test, step = taking_placeholders(cond), taking_placeholders(func)
    return _as_numpy(symbolic.while_loop(test, step, loop_vars, max_iterations, name))


@use_np_shape
def cond(pred: Callback, then_func: Callback, else_func: Callback, inputs: Nested, name: str = "cond") -> Any:
    """`then_func(*inputs)` if the single element of `pred(*inputs)` is not zero, and `else_func(*inputs)` otherwise."""
    if (tracer := modes.tracer) and tracer.takes_arrays:
        callbacks = (functools.partial(tracer.on_arrays, callback) for callback in (pred, then_func, else_func))
        return tracer.on_symbols(cond, *callbacks, inputs, name)
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    choose = symbolic.cond if _has_symbols(inputs) else eager.cond
    return _as_numpy(choose(pred(*given), lambda: then_func(*given), lambda: else_func(*given), name))


def _has_symbols(nested: Nested) -> bool:
    return any(isinstance(leaf, Symbol) for leaf in leaves(nested, TENSORS, "the arguments"))


def _as_numpy(nested: Nested) -> Nested:
    return mapped(lambda leaf: leaf.as_np_ndarray() if isinstance(leaf, TENSORS) else leaf, nested)


def _placeholders(inner: Nested, outer: Nested, are_rows: bool = False) -> Nested:
    """Hand a body its placeholders, having told the trace where their shapes come from."""
    if modes.tracer:
        for placeholder, source in zip(leaves(inner, Symbol, "a step"), leaves(outer, Symbol, "the arguments")):
            modes.tracer.steps[placeholder._graph.heads[0][0]] = source, are_rows
    return _as_numpy(inner)
