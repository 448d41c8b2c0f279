"""CachedOp gives one answer under every flag."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd, sym

FLAGS = [
    {},
    {"inline_limit": 0, "forward_bulk_size": 1, "backward_bulk_size": "3", "is_dynamic": True, "checkpoint": True},
    {"static_alloc": True, "static_shape": "True", "data_indices": [1], "param_indices": "[0]"},
]
every_flag = pytest.mark.parametrize("flags", [list(flags.items()) for flags in FLAGS], ids=str)
a, b = sym.var("a"), sym.var("b")


def leaf(values, request="write"):
    array = nd.array(values)
    array.attach_grad(request)
    return array


def close(array, expected):
    np.testing.assert_allclose(array.asnumpy(), expected, rtol=1e-5)


@every_flag
def test_interleaved_calls_keep_their_own_state(flags):
    op = nd.CachedOp(sym.sin(a) * b, flags)
    pairs = [(leaf([0.5] * size), leaf([size] * size, "add")) for size in (1, 2, 3)]
    with autograd.record():
        results = [op(*pair) for pair in pairs]
    close(op(nd.ones(2), nd.ones(2)), [np.sin(1)] * 2)
    for size, (x, y), result in zip((1, 2, 3), pairs, results):
        result.backward(retain_graph=True)
        result.backward()
        close(x.grad, [size * np.cos(0.5)] * size)
        close(y.grad, [2 * np.sin(0.5)] * size)


@every_flag
def test_outputs_that_are_inputs_or_repeats(flags):
    product = a * b
    x, y = leaf([2.0]), leaf([3.0])
    with autograd.record():
        results = nd.CachedOp(sym.Group([product, product, a]), flags)(x, y)
    autograd.backward(results)
    close(x.grad, [7])
    close(y.grad, [4])
    results[0].detach()[:] = 0
    close(results[1], [6])
    assert results[2] is x


@every_flag
def test_out_is_filled_and_returned(flags):
    op = nd.CachedOp(sym.Group([a - b, a]), flags)
    x, y = nd.array([5.0]), nd.array([3.0])
    out = [x, y]  # Each output overwrites an input that the other needs.
    assert op(x, y, out=out) is out
    close(x, [2])
    close(y, [5])
    with pytest.raises(mx.MXNetError):
        op(x, y, out=[nd.zeros(2), nd.zeros(1)])


@every_flag
def test_shapes_that_depend_on_data(flags):
    kept = sym.contrib.boolean_mask(a * 2, b)
    inner = sym.contrib.boolean_mask(sym.square(kept), kept > 2)
    op = nd.CachedOp(sym.Group([sym._internal._CachedOp(a, b, subgraph=inner.tojson()), a + 1]), flags)
    for mask, expected, slope in [([1, 1, 0], [16], [0, 16, 0]), ([0, 1, 1], [16, 36], [0, 16, 24])]:
        x = leaf([1.0, 2.0, 3.0])
        with autograd.record():
            squares, shifted = op(x, nd.array(mask))
        squares.backward()
        close(squares, expected)
        close(shifted, [2, 3, 4])
        close(x.grad, slope)


def test_an_embedded_graph_infers_shapes_and_updates_its_states():
    inner = sym.BatchNorm(sym.var("x"), momentum=0.5, name="bn")
    outer = sym._internal._CachedOp(*map(sym.var, "xgbmv"), subgraph=inner.tojson())
    assert outer.list_auxiliary_states() == ["m", "v"]
    executor = sym.load_json(outer.tojson()).simple_bind(mx.cpu(), x=(2, 1))
    executor.forward(is_train=True, x=nd.array([[2], [6]]))
    close(executor.aux_dict["m"], [2])


def test_a_graph_without_inputs():
    assert nd.CachedOp(sym.ones((2,)))(None, default_ctx=mx.cpu(1)).context == mx.cpu(1)


def test_a_hook_sees_every_result():
    op, seen = nd.CachedOp(sym.exp(sym.relu(a, name="r"), name="e")), []
    op._register_op_hook(lambda name, operator, array: seen.append((name, operator, array.asscalar())))
    close(op(nd.array([-1])), [1])
    assert seen == [(b"r_output", b"relu", 0), (b"e_output", b"exp", 1)]


@pytest.mark.parametrize(("limit", "output"), [(2, "e_output"), (1, "_cachedop_e_output")])
def test_inline_limit_decides_how_a_call_appears_on_the_tape(limit, output):
    op = nd.CachedOp(sym.exp(sym.relu(a), name="e"), [("inline_limit", limit)])
    with autograd.record():
        result = op(leaf([1.0]))
    recorded = autograd.get_symbol(result)
    assert recorded.list_outputs() == [output]
    close(nd.CachedOp(recorded)(nd.array([2])), [np.exp(2)])


@pytest.mark.parametrize(
    ("flags", "arguments", "message"),
    [
        ({"speed": 1}, [], "speed"),
        ({"static_shape": True}, [], "static_alloc"),
        ({"data_indices": [0], "param_indices": [0]}, [], "each of the 2 inputs"),
        ({}, [(1, 0)], "takes 2 inputs"),
        ({}, [(1, 0), (1, 1)], "cpu"),
        ({}, [(2, 0), (3, 0)], "operator join"),
    ],
)
def test_misuse_is_explained(flags, arguments, message):
    with pytest.raises(mx.MXNetError, match=message):
        op = nd.CachedOp(sym.elemwise_add(a, b, name="join"), flags.items())
        op(*[nd.ones(size, mx.cpu(device)) for size, device in arguments])
