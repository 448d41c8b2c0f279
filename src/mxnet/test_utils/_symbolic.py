"""Checking one symbol's outputs and gradients.

A `location` gives the symbol's arguments, as a list in order or a dict by name. NumPy arrays in it are converted
to `dtype`, unless that is "asnumpy"; NDArrays are bound as they are.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet import ndarray as nd
from mxnet._support.coerce import as_list, as_numpy
from mxnet.context import Context, current_context
from mxnet.executor import Executor
from mxnet.symbol import Symbol
from regluon.dtypes import is_float

from ._closeness import Tolerance, assert_almost_equal, checkShapes, default_numeric_eps, get_tolerance

Arrays = Mapping[str, ArrayLike] | Sequence[ArrayLike]
Named = Mapping[str, np.ndarray]
Requests = str | Mapping[str, str] | Sequence[str]


def _by_name(values: Arrays | Requests, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(values, str):
        return dict.fromkeys(names, values)
    return dict(values) if isinstance(values, Mapping) else dict(zip(names, values))


def _to_ndarray(value: ArrayLike, ctx: Context | None, dtype: DTypeLike) -> nd.NDArray:
    if isinstance(value, nd.NDArray):
        return value
    return nd.array(value, ctx=ctx, dtype=np.asarray(value).dtype if str(dtype) == "asnumpy" else dtype)


def _named_arrays(
    values: Arrays | None, names: Sequence[str], ctx: Context | None, dtype: DTypeLike
) -> dict[str, nd.NDArray]:
    assert str(dtype) == "asnumpy" or is_float(np.dtype(dtype)), f'dtype must be a float or "asnumpy", not {dtype}'
    if values is None:
        return {}
    if isinstance(values, Mapping) and set(values) != set(names):
        raise ValueError(f"the symbol needs arrays for {sorted(names)}, but got {sorted(values)}")
    given = _by_name(values, names)
    return {name: _to_ndarray(given[name], ctx, dtype) for name in sorted(given)}


def _states(sym: Symbol, values: Arrays | None, ctx: Context | None, dtype: DTypeLike) -> dict[str, nd.NDArray] | None:
    """Copies of the auxiliary states, which training changes."""
    given = _named_arrays(values, sym.list_auxiliary_states(), ctx, dtype)
    return {name: state.copy() for name, state in given.items()} or None


def _gradient_buffer(start: np.ndarray, like: nd.NDArray, stype: str | None) -> nd.NDArray:
    """A dense buffer starts with noise, which shows whether it was written, added to or left alone."""
    if stype in (None, "default"):
        return nd.array(start, ctx=like.context, dtype=like.dtype)
    return nd.zeros(start.shape, ctx=like.context, dtype=like.dtype, stype=stype)


def _check_gradient(
    name: str, request: str, before: np.ndarray, after: ArrayLike, expected: ArrayLike, **closeness: Any
) -> None:
    if request not in ("write", "add", "null"):
        raise ValueError(f"grad_req for {name} must be write, add or null, not {request!r}")
    found = as_numpy(after) - before.astype(np.float64) if request == "add" else as_numpy(after)
    expected = before if request == "null" else as_numpy(expected)
    checkShapes(expected, found)
    assert_almost_equal(expected, found, names=(f"expected gradient of {name}", "backward's"), **closeness)


def simple_forward(
    sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: ArrayLike
) -> np.ndarray | list[np.ndarray]:
    """Run a symbol on NumPy inputs. Returns a NumPy array, or a list if there are several outputs."""
    executor = sym.bind(ctx or current_context(), {name: nd.array(value, ctx=ctx) for name, value in inputs.items()})
    outputs = [output.asnumpy() for output in executor.forward(is_train=is_train)]
    return outputs if len(outputs) > 1 else outputs[0]


def check_symbolic_forward(
    sym: Symbol,
    location: Arrays,
    expected: Arrays,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Arrays | None = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> list[nd.NDArray]:
    """Assert that inference gives `expected`, a list or a dict by output name. Returns the outputs."""
    arguments = _named_arrays(location, sym.list_arguments(), ctx, dtype)
    outputs = sym.bind(ctx or current_context(), arguments, aux_states=_states(sym, aux_states, ctx, dtype)).forward()
    names = sym.list_outputs()
    wanted = [expected[name] for name in names] if isinstance(expected, Mapping) else expected
    for name, value, output in zip(names, wanted, outputs):
        assert_almost_equal(value, output, rtol, atol, (f"expected {name}", "forward's"), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Symbol,
    location: Arrays,
    out_grads: Arrays | None,
    expected: Arrays,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Arrays | None = None,
    grad_req: Requests = "write",
    ctx: Context | None = None,
    grad_stypes: Mapping[str, str] | None = None,
    equal_nan: bool = False,
    dtype: DTypeLike = np.float32,
) -> dict[str, nd.NDArray]:
    """Assert that head gradients `out_grads` give `expected`, under `grad_req`. Returns the gradients by name."""
    names = sym.list_arguments()
    arguments = _named_arrays(location, names, ctx, dtype)
    expected, requests = _by_name(expected, names), _by_name(grad_req, names)
    if unrequested := sorted(expected.keys() - requests.keys()):
        raise KeyError(f"grad_req does not mention {unrequested}, whose gradients are to be checked")
    stypes = _by_name(grad_stypes or {}, names)
    gradients = {
        name: _gradient_buffer(np.random.normal(size=arguments[name].shape), arguments[name], stypes.get(name))
        for name in sorted(expected)
    }
    before = {name: gradient.asnumpy() for name, gradient in gradients.items()}
    if isinstance(out_grads, Mapping):
        out_grads = [out_grads[name] for name in sym.list_outputs()]
    heads = [_to_ndarray(head, ctx, dtype) for head in as_list(out_grads)] or None

    executor = sym.bind(ctx or current_context(), arguments, gradients, requests, _states(sym, aux_states, ctx, dtype))
    executor.forward(is_train=True)
    executor.backward(heads)
    closeness = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    for name, gradient in gradients.items():
        _check_gradient(name, requests[name], before[name], gradient, expected[name], **closeness)
    return gradients


def _central_differences(
    executor: Executor, names: Iterable[str], auxiliary: Named, step: float, is_train: bool, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """The slope of sum(weights * first output) along each element of the named arguments."""
    arguments, states = executor.arg_dict, executor.aux_dict

    def weighted_output(name: str, point: np.ndarray, index: tuple, offset: float) -> np.ndarray:
        moved = point.copy()
        moved[index] += offset
        arguments[name][:] = moved
        for key, value in auxiliary.items():
            states[key][:] = value
        return executor.forward(is_train=is_train)[0].asnumpy().astype(np.float64) * weights

    slopes = {}
    for name in names:
        point = arguments[name].asnumpy()
        slopes[name] = np.zeros(point.shape)
        if not is_float(point.dtype) or point.size == 0:
            continue
        for index in np.ndindex(point.shape):
            rise = weighted_output(name, point, index, step / 2) - weighted_output(name, point, index, -step / 2)
            slopes[name][index] = rise.sum() / step
        arguments[name][:] = point
    return slopes


def numeric_grad(
    executor: Executor,
    location: Named,
    aux_states: Named | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: DTypeLike = np.float32,
) -> dict[str, np.ndarray]:
    """The gradient of the sum of the executor's first output at `location`, by central differences."""
    for name, value in location.items():
        executor.arg_dict[name][:] = value
    slopes = _central_differences(executor, location, aux_states or {}, eps, use_forward_train, np.ones(()))
    return {name: slope.astype(dtype) for name, slope in slopes.items()}


def check_numeric_gradient(
    sym: Symbol,
    location: Arrays,
    aux_states: Arrays | None = None,
    numeric_eps: float | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: DTypeLike = np.float32,
) -> None:
    """Assert that backward agrees with central differences, for a random positive head gradient.

    `grad_nodes` lists the arguments to check, or maps them to gradient requests; the default is all of them.
    """
    arguments = _named_arrays(location, sym.list_arguments(), ctx, dtype)
    auxiliary = _states(sym, aux_states, ctx, dtype)
    auxiliary_start = {name: state.asnumpy() for name, state in (auxiliary or {}).items()}
    if not isinstance(grad_nodes, Mapping):
        grad_nodes = dict.fromkeys(sym.list_arguments() if grad_nodes is None else grad_nodes, "write")
    stypes = grad_stype_dict or {}
    gradients = {
        name: _gradient_buffer(np.random.normal(0, 0.01, arguments[name].shape), arguments[name], stypes.get(name))
        for name in grad_nodes
    }
    before = {name: gradient.asnumpy() for name, gradient in gradients.items()}

    executor = sym.bind(ctx or current_context(), arguments, gradients, dict(grad_nodes), auxiliary)
    outputs = executor.forward(is_train=True)
    assert len(outputs) == 1, f"a numeric check needs a symbol with one output, not {len(outputs)}"
    head = nd.array(np.random.uniform(0.1, 1.1, outputs[0].shape), ctx=ctx, dtype=outputs[0].dtype)
    executor.backward([head])

    # The differences move single elements, which needs dense copies of the arguments.
    dense = {name: nd.array(value.asnumpy(), ctx=ctx, dtype=value.dtype) for name, value in arguments.items()}
    probe = sym.bind(ctx or current_context(), dense, aux_states=auxiliary)
    step = get_tolerance(outputs[0], numeric_eps, default_numeric_eps())
    assert step >= 1e-5 or np.dtype(dtype) == np.float64, f"a step of {step} is lost to rounding in {np.dtype(dtype)}"
    differentiated = [name for name, request in grad_nodes.items() if request != "null"]
    slopes = _central_differences(probe, differentiated, auxiliary_start, step, use_forward_train, head.asnumpy())
    for name, request in grad_nodes.items():
        slope = slopes.get(name, before[name]).astype(dtype)
        _check_gradient(name, request, before[name], gradients[name], slope, rtol=rtol, atol=atol)


def check_speed(
    sym: Symbol,
    location: Named | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Requests | None = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """Mean seconds for inference (`typ="forward"`) or forward and backward ("whole"). `kwargs` are input shapes."""
    if typ not in ("whole", "forward"):
        raise ValueError(f'typ must be "whole" or "forward", not {typ!r}')
    shapes = {name: value.shape for name, value in location.items()} if location else kwargs
    executor = sym.simple_bind(ctx or current_context(), grad_req=grad_req or "write", **shapes)
    for name, argument in executor.arg_dict.items():
        argument[:] = location[name] if location and name in location else np.random.normal(size=argument.shape)

    def run() -> None:
        outputs = executor.forward(is_train=typ == "whole")
        if typ == "whole":
            executor.backward(outputs)

    run()  # The first call compiles.
    start = time.perf_counter()
    for _ in range(N):
        run()
    return (time.perf_counter() - start) / N
