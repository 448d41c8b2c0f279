"""Loss layers in graphs: what they divide by, and where their gradient applies."""

import numpy as np
import pytest

from mxnet import autograd, nd, sym

SCORES, LABELS = np.log([[1.0, 3.0], [4.0, 1.0]]), [0, 1]
PRESCRIBED = [[-0.75, 0.75], [0.8, -0.8]]

WITHOUT_GRADIENT = {
    "blocked": sym.BlockGrad,
    "argmax": lambda out: sym.argmax(out, axis=1),
    "compared": lambda out: out > 0.5,
    "booleans": lambda out: sym.cast(out, dtype="bool"),
    "only its shape": sym.zeros_like,
    "rounded and blocked": lambda out: sym.BlockGrad(sym.round(out)) * 2,
}


def gradient(graph, heads=slice(None)):
    arrays = {"x": nd.array(SCORES), "label": nd.array(LABELS)}
    arrays["x"].attach_grad()
    with autograd.record():
        outputs = nd.CachedOp(graph, [("inline_limit", 0)])(*map(arrays.get, graph.list_inputs()))
    autograd.backward(outputs[heads] if isinstance(outputs, list) else outputs)
    return arrays["x"].grad.asnumpy()


def loss():
    return sym.SoftmaxOutput(sym.var("x"), sym.var("label"))


@pytest.mark.parametrize("after", WITHOUT_GRADIENT.values(), ids=WITHOUT_GRADIENT)
def test_the_gradient_applies_behind_an_operator_that_has_none(after):
    np.testing.assert_allclose(gradient(after(loss())), PRESCRIBED, rtol=1e-6)


@pytest.mark.parametrize("heads", [slice(0, 1), slice(1, 2), slice(0, 2)])
def test_it_applies_once_whichever_heads_reach_it(heads):
    out = loss()
    np.testing.assert_allclose(gradient(sym.Group([out, sym.BlockGrad(out)]), heads), PRESCRIBED, rtol=1e-6)


def test_it_does_not_apply_if_no_head_reaches_it():
    x = sym.var("x")
    np.testing.assert_array_equal(gradient(sym.Group([x * 2, sym.BlockGrad(sym.MakeLoss(x))]), slice(1)), 2)


@pytest.mark.parametrize("inside", [True, False])
def test_it_applies_at_every_step_of_a_loop(inside):
    def body(row, states):
        out = sym.MakeLoss(row * row)
        return sym.BlockGrad(out) if inside else out, []

    stacked = sym.contrib.foreach(body, sym.var("x"), [])[0]
    np.testing.assert_allclose(gradient(stacked if inside else sym.BlockGrad(stacked)), 2 * SCORES, rtol=1e-6)


@pytest.mark.parametrize("shape, batch", [((5,), 1), ((5, 2), 5), ((5, 2, 3), 10)])
def test_the_batch_of_makeloss_is_every_axis_but_the_last(shape, batch):
    x = nd.ones(shape)
    x.attach_grad()
    with autograd.record():
        out = nd.MakeLoss(x, normalization="batch", grad_scale=3)
    out.backward()
    np.testing.assert_allclose(x.grad.asnumpy(), 3 / batch, rtol=1e-6)
