"""Checking that two ways of computing one thing agree."""

from __future__ import annotations

import inspect
import itertools
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet import autograd
from mxnet import ndarray as nd
from mxnet.optimizer import Optimizer
from mxnet.symbol import Symbol
from mxnet.util import use_np

from ._closeness import Tolerance, assert_almost_equal, checkShapes, compare_ndarray_tuple, get_tols
from ._sparse import rand_ndarray
from ._symbolic import Requests, _by_name


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two symbols apply the same operators in the same order."""
    first, second = ([node["op"] for node in json.loads(sym.tojson())["nodes"]] for sym in (sym1, sym2))
    return first == second


def check_consistency(
    sym: Symbol | Sequence[Symbol],
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Requests = "write",
    arg_params: Mapping[str, ArrayLike] | None = None,
    aux_params: Mapping[str, ArrayLike] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, ArrayLike] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: DTypeLike = np.float64,
) -> Mapping[str, ArrayLike]:
    """Assert that several bindings of a symbol, or of one symbol each, agree on outputs and gradients.

    Each entry of `ctx_list` holds keywords for `simple_bind`. All get the same random inputs, and are compared with
    `ground_truth`, or else with the most precise of them. Returns that reference's outputs and gradients by name.
    """
    symbols = list(sym) if isinstance(sym, Sequence) else [sym] * len(ctx_list)
    assert len(symbols) == len(ctx_list) > 1, "a comparison needs two or more bindings, and a symbol for each"
    argument_names, output_names = symbols[0].list_arguments(), symbols[0].list_outputs()
    assert all(each.list_arguments() == argument_names for each in symbols), "the symbols' arguments differ"
    assert all(each.list_outputs() == output_names for each in symbols), "the symbols' outputs differ"
    executors = [each.simple_bind(grad_req=grad_req, **options) for each, options in zip(symbols, ctx_list)]
    requests = _by_name(grad_req, argument_names)
    trained = [name for name in argument_names if requests.get(name, "null") != "null"]

    def draw(shape: tuple[int, ...]) -> np.ndarray:
        values = np.random.uniform(-0.92, 0.92, shape) if use_uniform else np.random.normal(size=shape)
        return (values * scale).astype(rand_type)

    inputs = {name: draw(value.shape) for name, value in sorted(executors[0].arg_dict.items())} | dict(arg_params or {})
    for executor in executors:
        for name, argument in executor.arg_dict.items():
            argument[:] = inputs[name]
        for name, state in executor.aux_dict.items():
            state[:] = (aux_params or {}).get(name, 0)
    widths = [np.dtype(executor.outputs[0].dtype).itemsize for executor in executors]
    coarsest, finest = executors[int(np.argmin(widths))], int(np.argmax(widths))

    def compare(results: list[dict[str, nd.NDArray]], stage: str) -> Mapping[str, ArrayLike]:
        reference = ground_truth or results[finest]
        for position, result in enumerate(results):
            if position == finest and stage == "inference" and trained:
                continue  # A given reference holds this binding's outputs in training.
            for name, value in result.items():
                labels = (f"{name} of binding {position} in {stage}", "the reference")
                # A gradient is no more precise than the output that it came through.
                coarser = min(value, executors[position].outputs[0], key=lambda each: np.dtype(each.dtype).itemsize)
                try:
                    checkShapes(value, reference[name])
                    tolerances = get_tols(coarser, reference[name], rtol, atol)
                    assert_almost_equal(value, reference[name], *tolerances, labels, equal_nan)
                except AssertionError as error:
                    if raise_on_err:
                        raise
                    logging.warning("%s", error)
        return reference

    results = [dict(zip(output_names, executor.forward(is_train=False))) for executor in executors]
    reference = compare(results, "inference")
    if not trained:
        return reference
    # Head gradients that every binding can hold exactly, so that only the computation differs.
    heads = [np.random.normal(size=output.shape).astype(output.dtype) for output in coarsest.outputs]
    for executor, result in zip(executors, results):
        outputs = executor.forward(is_train=True)
        executor.backward([nd.array(head, ctx=like.context, dtype=like.dtype) for head, like in zip(heads, outputs)])
        gradients = [(name, grad) for name, grad in executor.grad_dict.items() if name in trained and grad is not None]
        result.update([*zip(output_names, outputs), *gradients])
    return compare(results, "training")


def _twins(shape: Sequence[int], stype: str, dtype: DTypeLike, density: float | None) -> tuple[nd.NDArray, nd.NDArray]:
    """One random array twice: dense, and in the given storage type."""
    dense = stype == "default"
    stored = nd.array(np.random.random(shape), dtype=dtype) if dense else rand_ndarray(shape, stype, density, dtype)
    return nd.array(stored.asnumpy(), dtype=dtype), stored


def compare_optimizer(
    opt1: Optimizer,
    opt2: Optimizer,
    shape: Any,
    dtype: DTypeLike,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Assert that a step of `opt2`, on the given storage types, matches a dense step of the reference `opt1`.

    If `shape` is a list of shapes, or `ntensors` is above one, `opt2` updates all the weights in one call.
    """
    several = isinstance(shape, list) and not isinstance(shape[0], int)
    shapes = shape if several else [shape] * ntensors
    weights1, weights2 = zip(*(_twins(each, w_stype, dtype, 1.0) for each in shapes))
    gradients1, gradients2 = zip(*(_twins(each, g_stype, dtype, None) for each in shapes))
    indices = range(len(shapes))
    states1 = [opt1.create_state_multi_precision(i, weights1[i]) for i in indices]
    states2 = [opt2.create_state_multi_precision(i, weights2[i]) for i in indices]
    if compare_states:
        compare_ndarray_tuple(states1, states2)

    for i in indices:
        opt1.update_multi_precision(i, weights1[i], gradients1[i], states1[i])
    if several or ntensors > 1:
        opt2.update_multi_precision(list(indices), list(weights2), list(gradients2), states2)
    else:
        opt2.update_multi_precision(0, weights2[0], gradients2[0], states2[0])
    if compare_states:
        compare_ndarray_tuple(states1, states2, rtol, atol)
    compare_ndarray_tuple(weights1, weights2, rtol, atol)


@use_np
def check_gluon_hybridize_consistency(
    net_builder: Callable[..., Any],
    data_l: Sequence[nd.NDArray],
    numpy_func: Callable[..., ArrayLike] | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Assert that a block gives one output and one set of input gradients, hybridized or recorded or not.

    If `numpy_func` is given, the output must match it too.
    """
    net = net_builder(prefix="net_") if _takes_prefix(net_builder) else net_builder()
    net.initialize()
    outputs, gradients = [], []
    for hybridize, record in itertools.product((False, True), (False, True) if test_grad else (False,)):
        net.hybridize(hybridize)
        inputs = [value.copy() for value in data_l]
        for value in inputs if record else ():
            value.attach_grad()
        with autograd.record() if record else autograd.pause():
            output = net(*inputs)
        outputs.append(output.asnumpy())
        if record:
            output.backward(output)  # Ones would hide the gradient of anything normalised.
            gradients.append([value.grad.asnumpy() for value in inputs])
    for results in outputs, gradients:
        for later in results[1:]:
            compare_ndarray_tuple(later, results[0], rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(outputs[0], numpy_func(*(value.asnumpy() for value in data_l)), rtol, atol)


def _takes_prefix(builder: Callable[..., object]) -> bool:
    """Builders written for MXNet 1.x do, and those for 2.0 do not."""
    parameters = inspect.signature(builder).parameters.values()
    return any(each.name == "prefix" or each.kind is each.VAR_KEYWORD for each in parameters)
