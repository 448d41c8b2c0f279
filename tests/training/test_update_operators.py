import numpy as np
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import nd
from mxnet._ops import update_rules


def test_states_change_in_place_and_the_weight_only_as_out():
    weight, grad, velocity = nd.ones(3), nd.full(3, 2), nd.ones(3)
    moved = nd.sgd_mom_update(weight, grad, velocity, lr=0.25, momentum=0.75)
    assert [x[0].asscalar() for x in (moved, weight, grad, velocity)] == [1.25, 1, 2, 0.25]
    nd.sgd_mom_update(weight, grad, velocity, lr=0.25, momentum=1, out=weight)
    assert [x[0].asscalar() for x in (weight, velocity)] == [0.75, -0.25]


def test_a_master_copy_keeps_steps_too_small_for_float16():
    weight, master = nd.ones(2, dtype="float16"), nd.ones(2)
    for _ in range(10):
        nd.mp_sgd_update(weight, nd.ones_like(weight), master, lr=1e-4, out=weight)
    assert_allclose(master.asnumpy(), 0.999, rtol=1e-6)
    assert weight[0].asscalar() == np.float16(0.999)


def test_new_settings_build_no_new_graph(monkeypatch):
    weight = nd.zeros(7)
    nd.sgd_update(weight, nd.ones(7), lr=1.0, out=weight)
    monkeypatch.delattr(update_rules, "advance")
    for lr in 2.0, 3.0:
        nd.sgd_update(weight, nd.ones(7), lr=lr, clip_gradient=0.5, out=weight)
    assert weight[0].asscalar() == -3.5


def test_a_bound_update_keeps_its_state_as_auxiliary():
    step = mx.sym.sgd_mom_update(mx.sym.var("w"), mx.sym.var("g"), mx.sym.var("v"), lr=1, momentum=0.5)
    run = step.bind(mx.cpu(), {"w": nd.zeros(2), "g": nd.ones(2)}, aux_states={"v": nd.zeros(2)})
    assert [run.forward()[0][0].asscalar() for _ in range(2)] == [-1, -1.5]


def test_contrib_functions_take_lists_and_plain_scales():
    weights, grads, means, variances = ([nd.full(n, value) for n in (2, 3)] for value in (1, 4, 0, 0))
    options = {"beta1": 0, "beta2": 0, "out": weights}
    nd.contrib.multi_adamw_update(weights, grads, means, variances, 0.5, [0.25, 0.5], [0, 0], [1, 1], **options)
    assert [x[0].asscalar() for x in (*weights, *means, *variances)] == [0.75, 0.5, 2, 2, 4, 4]
    nd.contrib.adamw_update(weights[0], grads[0], means[0], variances[0], np.nan, 1, 1, out=weights[0])
    assert (weights[0][0].asscalar(), means[0][0].asscalar()) == (0.75, 2)


def test_reset_arrays():
    arrays = nd.ones(2), nd.full((2, 2), np.nan)
    nd.reset_arrays(*arrays, num_arrays=2)
    assert not any(array.asnumpy().any() for array in arrays)
