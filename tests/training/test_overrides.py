"""What a subclass overrides is called, although the built-in classes take shorter ways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import nd, optimizer
from training.test_module import W, fit, regression
from training.test_trainer import give_gradients, parameter, values


def stepped(made, weight=0.0, dtype="float32"):
    """Two weights after one joint step with gradients of 1."""
    weights = [nd.full(1, weight, dtype=dtype) for _ in range(2)]
    optimizer.get_updater(made)([0, 1], [nd.ones(1, dtype=dtype)] * 2, weights)
    return [float(array.asscalar()) for array in weights]


@pytest.mark.parametrize("base", [optimizer.SGD, optimizer.NAG, optimizer.Adam, optimizer.AdaGrad, optimizer.Signum])
@pytest.mark.parametrize(
    "method",
    [{"_get_lrs": lambda self, indices: [index + 1 for index in indices]}, {"_get_lr": lambda self, index: index + 1}],
)
def test_a_subclass_chooses_the_rates(base, method):
    assert_allclose(stepped(type("Own", (base,), method)()), [-1, -2], rtol=1e-4)


def test_a_subclass_chooses_the_decay():
    class Own(optimizer.SGD):
        def _get_wds(self, indices):
            return [index / 2 for index in indices]

    assert stepped(Own(learning_rate=1), weight=4) == [3, 1]


def test_both_forms_of_the_rate_apply_once():
    class Own(optimizer.SGD):
        def _get_lrs(self, indices):
            return [rate / 2 for rate in super()._get_lrs(indices)]

        def _get_lr(self, index):
            return super()._get_lr(index) / 2

    assert stepped(Own(learning_rate=1)) == [-0.5, -0.5]


@pytest.mark.parametrize(("dtype", "has_master"), [("float32", False), ("float16", True)])
def test_update_impl_gets_lists_of_aggregate_num(dtype, has_master):
    calls = []

    class Own(optimizer.SGD):
        def _update_impl(self, indices, weights, grads, states, multi_precision=False):
            calls.append((list(indices), multi_precision))
            super()._update_impl(indices, weights, [grad * 3 for grad in grads], states, multi_precision)

    assert stepped(Own(learning_rate=1, multi_precision=True), dtype=dtype) == [-3, -3]
    assert calls == [([0, 1], has_master)]


def test_a_method_that_is_replaced_on_the_instance_counts():
    made = optimizer.SGD(learning_rate=1)
    made._get_lrs = lambda indices: [5] * len(indices)
    assert stepped(made) == [-5, -5]


def test_a_step_calls_the_private_halves_only():
    calls = []

    class Own(mx.gluon.Trainer):
        def update(self, batch_size):
            self.step(batch_size)

        def _init_kvstore(self):
            calls.append("store")
            super()._init_kvstore()

        def _allreduce_grads(self):
            calls.append("sum")

    w = parameter()
    trainer = Own([w], "sgd", {"learning_rate": 1})
    for _ in range(2):
        give_gradients(w, 2)
        trainer.update(2)
    assert values(w) == [-2] and calls == ["store", "sum", "sum"]


def test_a_module_s_own_reshape_and_save_params_are_used(tmp_path):
    sizes = []

    class Own(mx.mod.Module):
        def reshape(self, data_shapes, label_shapes=None):
            sizes.append(data_shapes[0].shape[0])
            super().reshape(data_shapes, label_shapes)

        def save_params(self, fname):
            nd.save(fname, {"arg:fc_weight": self.get_params()[0]["fc_weight"] * 2})

    module = Own(regression())
    fit(module, 0)
    module.predict(np.ones((3, 3), "float32"))
    module.save_checkpoint(tmp_path / "m", 1)
    assert sizes == [3]
    assert_allclose(mx.model.load_checkpoint(tmp_path / "m", 1)[1]["fc_weight"].asnumpy(), W * 2)


def test_a_cell_s_own_activation_is_used():
    class Own(mx.rnn.RNNCell):
        def _get_activation(self, inputs, activation, **kwargs):
            return inputs * 10

    output, _ = Own(1, prefix="")(mx.sym.var("x"), [mx.sym.var("h")])
    arrays = {name: nd.ones(1 if "bias" in name else (1, 1)) for name in output.list_arguments()}
    assert output.eval(**arrays)[0].asscalar() == 40


def test_an_initializer_s_rule_for_bare_names_is_used():
    class Own(mx.init.Zero):
        def _legacy_init(self, name, arr):
            arr[:] = len(name)

    Own()("a_weight", array := nd.zeros(1))
    assert array.asscalar() == 8
