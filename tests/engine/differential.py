"""Compares a compiled graph, and its gradients, with the unoptimised NumPy evaluator."""

import numpy as np

from regluon.backend import tracing
from regluon.dtypes import is_bfloat16, is_float
from regluon.ir import Graph, interpret, placeholder
from regluon.primitives.autodiff import linearize
from regluon.runtime import CachedGraph, Tensor


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def reference(function, arrays, heads=None):
    """The outputs, or with `heads` the gradient of each input, which is None if it is zero."""
    inputs = [placeholder(array.shape, array.dtype) for array in arrays]
    graph = Graph(inputs, listed(function(*inputs)))
    if heads is None:
        return interpret(graph, arrays)
    slots = [placeholder(head.shape, head.dtype) for head in heads]
    gradients = linearize(graph, inputs, [is_float(x.dtype) for x in inputs])[1](slots)
    found = iter(interpret(Graph(inputs + slots, filter(None, gradients)), [*arrays, *heads]))
    return [gradient and next(found) for gradient in gradients]


def assert_close(got, expected, tolerance=None):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if not is_float(expected.dtype):
        np.testing.assert_array_equal(got, expected)
        return
    if is_bfloat16(expected.dtype):
        got, expected, tolerance = got.astype(np.float32), expected.astype(np.float32), tolerance or 2e-2
    tolerance = tolerance or {2: 4e-3, 4: 5e-5, 8: 1e-11}[expected.dtype.itemsize]
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * max(scale, 0.1))


def cached(function):
    return CachedGraph(lambda inputs, scope: listed(function(*inputs)))


def steps_run(function, data, parameters=()):
    graph, events = cached(function), []
    tensors = [Tensor(x) for x in data], tuple(Tensor(x) for x in parameters)
    graph.run(*tensors)
    tracing.listeners.append(events.extend)
    try:
        graph.run(*tensors)
    finally:
        tracing.listeners.remove(events.extend)
    return [event.name.split()[0] for event in events]


def check(function, *arrays, gradients=True, parameters=0, tolerance=None, graph=None):
    graph, tensors = graph or cached(function), [Tensor(array) for array in arrays]
    split = len(arrays) - parameters
    expected = reference(function, arrays)
    for got, want in zip(graph.run(tensors[:split], tuple(tensors[split:])), expected, strict=True):
        assert_close(got, want, tolerance)
    if not gradients:
        return
    rng = np.random.default_rng(0)
    heads = [np.asarray(rng.standard_normal(want.shape), want.dtype) for want in expected]
    wanted = tuple(is_float(array.dtype) for array in arrays)
    outputs, frame = graph.record(tensors[:split], tuple(tensors[split:]), False, wanted)
    for got, want in zip(outputs, expected):
        assert_close(got.array, want, tolerance)
    found = frame.backward(heads, [None] * len(arrays), [False] * len(arrays))
    for got, want in zip(found, reference(function, arrays, heads), strict=True):
        assert (got is None) == (want is None)
        if want is not None:
            assert_close(got, want, tolerance)


def draw(*shape, dtype=np.float32):
    rng = np.random.default_rng([len(shape), *shape])
    if is_float(np.dtype(dtype)):
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(rng.integers(-100, 100, shape) if dtype is not bool else rng.random(shape) < 0.5).astype(dtype)
