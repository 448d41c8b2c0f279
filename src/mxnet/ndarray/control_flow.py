"""Eager control flow: ordinary Python loops, with the interface that `mx.sym.contrib` compiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mxnet import ndarray as nd
from mxnet._support.loop_arguments import Nested, as_pair, call_with, check_count, iteration_limit, leaves, nest_like
from mxnet._tape.nodes import modes
from mxnet.ndarray.ndarray import NDArray

__all__ = ["cond", "foreach", "while_loop"]


def foreach(
    body: Callable[[Nested, Nested], object], data: Nested, init_states: Nested, name: str = "foreach"
) -> tuple[Nested, Nested]:
    """Call `outputs, states = body(step, states)` on each slice of `data` along axis 0.

    Returns the outputs, stacked along a new first axis, and the last states. `name` matters only to symbols.
    """
    sequences, first = leaves(data, NDArray, "data"), leaves(init_states, NDArray, "init_states")
    if len({len(sequence) for sequence in sequences}) != 1:
        raise ValueError(f"foreach needs sequences of one length, got shapes {[x.shape for x in sequences]}")
    outputs, states, rows = None, init_states, []
    for step in zip(*map(_slices, sequences)):
        outputs, states = as_pair(body(nest_like(data, step), states), "foreach")
        check_count(leaves(states, NDArray, "the body's states"), first, "states from the body")
        rows.append(leaves(outputs, NDArray, "the body's outputs"))
    return nest_like(outputs, _stack(rows, len(rows))), states


def while_loop(
    cond: Callable[..., object],
    func: Callable[..., object],
    loop_vars: Nested,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Nested, Nested]:
    """Call `outputs, variables = func(*variables)` while `cond(*variables)` holds, at most `max_iterations` times.

    Returns the outputs, stacked and padded with zeros to `max_iterations` rows, and the last variables. If no step
    runs, the outputs are an empty list. `name` matters only to symbols.
    """
    first = variables = leaves(loop_vars, NDArray, "loop_vars")
    limit = iteration_limit(max_iterations, variables)
    outputs, rows = None, list[list[NDArray]]()
    while len(rows) < limit and _holds(call_with(cond, loop_vars, variables)):
        outputs, following = as_pair(call_with(func, loop_vars, variables), "while_loop")
        variables = leaves(following, NDArray, "the next loop variables")
        check_count(variables, first, "loop variables from the body")
        rows.append(leaves(outputs, NDArray, "the body's outputs"))
    return nest_like(outputs, _stack(rows, limit)), nest_like(loop_vars, variables)


def cond(pred: object, then_func: Callable[[], Nested], else_func: Callable[[], Nested], name: str = "cond") -> Nested:
    """The result of `then_func()` if the single element of `pred` is not zero, and of `else_func()` otherwise."""
    return then_func() if _holds(pred) else else_func()


def _slices(sequence: NDArray) -> Sequence[NDArray]:
    if modes.recording and len(sequence) > 1 and sequence.ndim > 1:
        # One gradient for the whole sequence, where indexing would make one of that size at every step.
        return nd.split(sequence, num_outputs=len(sequence), axis=0, squeeze_axis=True)
    return [sequence[t] for t in range(len(sequence))]


def _holds(condition: object) -> bool:
    return bool(condition.asscalar() if isinstance(condition, NDArray) else condition)


def _stack(rows: Sequence[Sequence[NDArray]], length: int) -> list[NDArray]:
    for row in rows:
        if (shapes := [x.shape for x in row]) != (first := [x.shape for x in rows[0]]):
            raise ValueError(f"every step must give outputs of the same shapes, but got {first} and then {shapes}")
    stacks = [nd.stack(*column) for column in zip(*rows)]
    if len(rows) == length:
        return stacks
    spare = length - len(rows)
    return [nd.concat(x, nd.zeros((spare, *x.shape[1:]), x.context, x.dtype), dim=0) for x in stacks]
