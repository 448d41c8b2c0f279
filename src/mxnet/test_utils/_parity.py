"""Checking that two ways of computing one thing agree."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import mxnet as mx
from mxnet import ndarray as nd

from ._closeness import assert_almost_equal, compare_ndarray_tuple
from ._sparse import rand_ndarray
from ._symbolic import _by_name

if TYPE_CHECKING:
    from mxnet.symbol import Symbol


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two symbols apply the same operators in the same order."""
    first, second = ([node["op"] for node in json.loads(sym.tojson())["nodes"]] for sym in (sym1, sym2))
    return first == second


def check_consistency(
    sym: Symbol | Sequence[Symbol],
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Any = None,
    atol: Any = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> Mapping[str, Any]:
    """Assert that several bindings of a symbol, or of one symbol each, agree on outputs and gradients.

    Each entry of `ctx_list` holds keywords for `simple_bind`. All get the same random inputs, and are compared with
    `ground_truth`, or else with the most precise of them. Returns that reference's outputs and gradients by name.
    """
    symbols: list[Any] = list(sym) if isinstance(sym, (list, tuple)) else [sym] * len(ctx_list)
    assert len(symbols) == len(ctx_list) > 1, "a comparison needs two or more bindings, and a symbol for each"
    argument_names, output_names = symbols[0].list_arguments(), symbols[0].list_outputs()
    assert all(each.list_arguments() == argument_names for each in symbols), "the symbols' arguments differ"
    executors = [each.simple_bind(grad_req=grad_req, **options) for each, options in zip(symbols, ctx_list)]
    requests = _by_name(grad_req, argument_names)
    trained = [name for name in argument_names if requests.get(name, "null") != "null"]

    def draw(shape: tuple[int, ...]) -> np.ndarray:
        values = np.random.uniform(-0.92, 0.92, shape) if use_uniform else np.random.normal(size=shape)
        return (values * scale).astype(rand_type)

    inputs = {name: draw(value.shape) for name, value in executors[0].arg_dict.items()} | dict(arg_params or {})
    for executor in executors:
        for name, argument in executor.arg_dict.items():
            argument[:] = inputs[name]
        for name, state in executor.aux_dict.items():
            state[:] = (aux_params or {}).get(name, 0)
    widths = [np.dtype(executor.outputs[0].dtype).itemsize for executor in executors]
    coarsest = executors[int(np.argmin(widths))]

    def compare(results: list[dict[str, nd.NDArray]], stage: str) -> Mapping[str, Any]:
        reference = ground_truth or results[int(np.argmax(widths))]
        for position, result in enumerate(results):
            for name, value in result.items():
                labels = (f"{name} of binding {position} in {stage}", "the reference")
                try:
                    assert_almost_equal(value, reference[name], rtol, atol, labels, equal_nan)
                except AssertionError as error:
                    if raise_on_err:
                        raise
                    logging.warning("%s", error)
        return reference

    results = [dict(zip(output_names, executor.forward(is_train=False))) for executor in executors]
    if not trained:
        return compare(results, "inference")
    if ground_truth is None:  # A given reference describes the training pass.
        compare(results, "inference")
    # Head gradients that every binding can hold exactly, so that only the computation differs.
    heads = [np.random.normal(size=output.shape).astype(output.dtype) for output in coarsest.outputs]
    for executor, result in zip(executors, results):
        outputs = executor.forward(is_train=True)
        executor.backward([nd.array(head, ctx=like.context, dtype=like.dtype) for head, like in zip(heads, outputs)])
        result.update(zip(output_names, outputs))
        result.update({name: executor.grad_dict[name] for name in trained})
    return compare(results, "training")


def _twins(shape: Sequence[int], stype: str, dtype: Any, density: float | None) -> tuple[nd.NDArray, nd.NDArray]:
    """One random array twice: dense, and in the given storage type."""
    if stype == "default":
        stored = nd.array(np.random.uniform(size=shape), dtype=dtype)
        return stored.copy(), stored
    stored = rand_ndarray(shape, stype, density=density, dtype=dtype)
    return stored.tostype("default"), stored


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Any,
    dtype: Any,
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


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[nd.NDArray],
    numpy_func: Callable | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Assert that a block gives one output and one set of input gradients, hybridized or not.

    If `numpy_func` is given, the output must match it too.
    """
    net = net_builder()
    net.initialize()

    def run(hybridize: bool) -> list[np.ndarray]:
        net.hybridize(hybridize)
        inputs = [value.copy() for value in data_l]
        if not test_grad:
            return [net(*inputs).asnumpy()]
        for value in inputs:
            value.attach_grad()
        with mx.autograd.record():
            output = net(*inputs)
        output.backward()
        return [output.asnumpy(), *(value.grad.asnumpy() for value in inputs)]

    eager = run(hybridize=False)
    compare_ndarray_tuple(eager, run(hybridize=True), rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(eager[0], numpy_func(*(value.asnumpy() for value in data_l)), rtol, atol)
