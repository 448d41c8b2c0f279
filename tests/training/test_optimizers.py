import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import lr_scheduler, nd, optimizer
from mxnet._ops import update_rules

# One weight, starting at 2, after gradients of 1 and then -3, at a learning rate of 0.1.
WORKED = [
    ("sgd", {}, 2 - 0.1 + 0.3),
    ("sgd", {"momentum": 0.5}, 2 - 0.1 + (-0.05 + 0.3)),
    ("sgd", {"wd": 0.5, "clip_gradient": 1.5, "rescale_grad": 2}, (2 - 0.25) * 0.95 + 0.15),
    ("nag", {"momentum": 0.5}, 2 - 0.15 + (-0.025 + 0.45)),
    ("signum", {}, 2 - 0.1 + 0.1),
    ("dcasgd", {"lamda": 1}, 1.9 - 0.1 * (-3 + 9 * -0.1)),
    ("adagrad", {}, 1.9 + 0.3 / math.sqrt(10)),
    ("groupadagrad", {"eps": 0}, 1.9 + 0.3 / math.sqrt(10)),
    ("rmsprop", {"gamma1": 0.75}, 1.8 + 0.3 / math.sqrt(0.1875 + 2.25)),
    ("adadelta", {"rho": 0, "epsilon": 1}, 2 - math.sqrt(0.5) + 3 * math.sqrt(1.5 / 10)),
    ("adam", {"beta1": 0.5, "beta2": 0.5}, 1.9 + 0.1 * (1.25 / 0.75) / math.sqrt(4.75 / 0.75)),
    ("adamax", {"beta1": 0.5}, 1.9 + 0.1 * (1.25 / 0.75) / 3),
    ("nadam", {"beta1": 0, "beta2": 0.5}, 1.9 + 0.3 / math.sqrt(4.75 / 0.75)),
    ("ftml", {"beta1": 0, "beta2": 0}, 2 - 0.1 + 0.1),
    ("ftrl", {"lamda1": 0, "beta": 0}, 1.9 + 0.3 / math.sqrt(10)),
    ("lamb", {}, 2 * 0.9 * 1.1),
    ("lars", {"eta": 0.5}, 2 * 0.95 * 1.05),
    ("lbsgd", {"batch_scale": 2, "warmup_epochs": 0}, 2 + 0.1 * 2),
]


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(("name", "options", "expected"), WORKED)
def test_two_steps_worked_by_hand(name, options, expected, together):
    updater = optimizer.get_updater(optimizer.create(name, learning_rate=0.1, **options))
    weight, grad = nd.full((1, 1), 2), nd.zeros((1, 1))
    for grad[:] in 1, -3:
        updater(*(([0], [grad], [weight]) if together else (0, grad, weight)))
    assert weight.asscalar() == pytest.approx(expected, rel=1e-5)


def test_a_joint_update_is_built_once_and_follows_every_setting(monkeypatch):
    sgd = optimizer.SGD(learning_rate=1, param_idx2name={0: "a_weight", 1: "a_bias"})
    weights, grads = [nd.zeros(2), nd.zeros(3, dtype="float64")], [nd.ones(2), nd.ones(3, dtype="float64")]
    updater = optimizer.get_updater(sgd)
    updater([0, 1], grads, weights)
    monkeypatch.delattr(update_rules, "advance")
    sgd.wd, sgd.rescale_grad, sgd.clip_gradient = 0.25, 4, 3
    sgd.set_learning_rate(2)
    sgd.set_lr_mult({"a_bias": 0.5})
    updater([0, 1], [grad.copy() for grad in grads], weights)
    assert [weight[0].asscalar() for weight in weights] == [-1 - 2 * (3 - 0.25), -1 - 3]


def test_replaced_arrays_and_changing_subsets_are_noticed():
    updater = optimizer.get_updater(optimizer.SGD(learning_rate=1, momentum=1))
    weights, grads = [nd.zeros(1), nd.zeros(1)], [nd.ones(1), nd.ones(1)]
    updater([0, 1], grads, weights)
    updater.states[0], weights[1] = nd.zeros(1), nd.full(1, 10)
    updater([0, 1], grads, weights)
    updater([1], grads[1:], weights[1:])
    assert [weight.asscalar() for weight in weights] == [-2, 5]


@pytest.mark.parametrize(("name", "master_at"), [("sgd", 1), ("adam", 0)])
@pytest.mark.parametrize("together", [False, True])
def test_multi_precision(name, master_at, together):
    updater = optimizer.get_updater(optimizer.create(name, learning_rate=1e-4, multi_precision=True))
    weight, grad = nd.ones(2, dtype="float16"), nd.ones(2, dtype="float16")
    for _ in range(10):
        updater(*(([0], [grad], [weight]) if together else (0, grad, weight)))
    assert_allclose(updater.states[0][master_at].asnumpy(), 0.999, rtol=1e-6)
    assert weight[0].asscalar() == np.float16(0.999)


def test_overriding_update_takes_effect():
    class Doubled(optimizer.SGD):
        def update(self, index, weight, grad, state):
            super().update(index, weight, 2 * grad, state)

    weights = [nd.zeros(1), nd.zeros(1)]
    optimizer.get_updater(Doubled(learning_rate=1))([0, 1], [nd.ones(1)] * 2, weights)
    assert [weight.asscalar() for weight in weights] == [-2, -2]


def test_an_aggregating_optimizer_gets_lists():
    calls = []

    class Grouped(optimizer.Optimizer):
        def update_multi_precision(self, index, weight, grad, state):
            calls.append(index)

    grouped = Grouped()
    grouped.aggregate_num = 2
    optimizer.get_updater(grouped)([0, 1, 2], [nd.ones(1)] * 3, [nd.ones(1)] * 3)
    assert calls == [[0, 1], [2]]


def test_langevin_noise_has_the_rate_as_its_variance():
    mx.random.seed(0)
    weight = nd.zeros(4000)
    optimizer.SGLD(learning_rate=0.25).update(0, weight, nd.full(4000, 8), None)
    assert_allclose([weight.asnumpy().mean(), weight.asnumpy().std()], [-1, 0.5], atol=0.04)


def test_a_copied_updater_leaves_the_original_alone():
    updater, weight, grad = optimizer.get_updater(optimizer.SGD(momentum=1, learning_rate=1)), nd.zeros(1), nd.ones(1)
    updater([0], [grad], [weight])
    copy.deepcopy(updater)([0], [grad], [weight])
    assert (updater.states[0].asscalar(), weight.asscalar()) == (-1, -3)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no optimizer is named 'adan'"):
        optimizer.create("adan")
    with pytest.raises(mx.MXNetError, match="Adam: the gradient is"):
        optimizer.get_updater(optimizer.Adam())(0, nd.ones(2), nd.ones(3))
    with pytest.raises(mx.MXNetError, match="another optimizer's"):
        optimizer.SGD().update(0, nd.ones(2), nd.ones(2), (nd.ones(2), nd.ones(2)))
    with pytest.raises(UserWarning, match="schedule"):
        optimizer.SGD(lr_scheduler=lr_scheduler.CosineScheduler(3)).set_learning_rate(1)
    with pytest.raises(ValueError, match="increasing"):
        lr_scheduler.MultiFactorScheduler([3, 3])


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (lr_scheduler.FactorScheduler(2, 0.5, 0.3, base_lr=1), [1, 1, 1, 0.5, 0.5, 0.3]),
        (lr_scheduler.MultiFactorScheduler([2, 3], 0.5, base_lr=1, warmup_steps=2), [0, 0.5, 1, 0.5, 0.25, 0.25]),
        (lr_scheduler.PolyScheduler(4, 1, warmup_steps=2, warmup_mode="constant"), [0, 0, 1, 0.25, 0, 0]),
        (lr_scheduler.CosineScheduler(3, base_lr=5, final_lr=1), [5, 4, 2, 1, 1, 1]),
    ],
)
def test_schedules(schedule, rates):
    assert_allclose([schedule(count) for count in range(6)], rates)


def test_lbsgd_asks_its_schedule_before_it_counts_a_step():
    rule = optimizer.LBSGD(learning_rate=1, lr_scheduler=lr_scheduler.MultiFactorScheduler([1], 0.1))
    weight = nd.zeros(1)
    for _ in range(3):
        rule.update(0, weight, nd.ones(1), None)
    assert_allclose(weight.asnumpy(), [-2.1], rtol=1e-6)
