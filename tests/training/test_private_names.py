"""Programs that reach into modules, trainers and metrics, or rebuild their steps from MXNet's helpers."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import model, nd, sym
from mxnet.io import DataBatch, NDArrayIter
from mxnet.module import executor_group
from training.test_module import W, X, Y, descended, fit, regression
from training.test_trainer import TWO, give_gradients, parameter, values

BATCH = DataBatch([nd.array(X)], [nd.array(Y)])


def ready(**options):
    module = mx.mod.Module(regression(), **options)
    fit(module, 0)
    return module


class OwnOptimizerSetup(mx.mod.Module):
    def init_optimizer(self, kvstore, optimizer, optimizer_params):
        group = self._exec_group
        self._optimizer = mx.optimizer.SGD(rescale_grad=1 / group.batch_size, **optimizer_params)
        self._kvstore, self._update_on_kvstore = model._create_kvstore(kvstore, len(self._context), self._arg_params)
        if self._update_on_kvstore:
            model._initialize_kvstore(self._kvstore, group.param_arrays, self._arg_params, self._param_names, True)
            self._kvstore.set_optimizer(self._optimizer)
        else:
            self._updater = mx.optimizer.get_updater(self._optimizer)
        self.optimizer_initialized = True


@pytest.mark.parametrize("context", [mx.cpu(), TWO])
def test_a_subclass_sets_up_its_own_optimizer(context, tmp_path):
    module = OwnOptimizerSetup(regression(), context=context)
    fit(module, 2, 0.9)
    module.save_optimizer_states(tmp_path / "states")
    module.load_optimizer_states(tmp_path / "states")
    module.forward_backward(BATCH)
    module.update()
    assert_allclose(module._arg_params["fc_weight"].asnumpy(), descended(3, 0.9), atol=1e-5)


def test_a_step_by_hand_from_the_group_s_arrays():
    group = ready(context=TWO)._exec_group
    executor_group._load_data(BATCH, group.data_arrays, group.data_layouts)
    executor_group._load_label(BATCH, group.label_arrays, group.label_layouts)
    for run in group.execs:
        run.forward(is_train=True)
        run.backward()
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=0.1, rescale_grad=0.1))
    model._update_params(group.param_arrays, group.grad_arrays, updater, 2, mx.kv.create(), group.param_names)
    for replica in group.param_arrays[0]:
        assert_allclose(replica.asnumpy(), descended(1), atol=1e-6)
    assert sorted(updater.states) == [0, 1]


def test_gradients_that_are_put_in_the_group_are_applied():
    module = ready()
    module._exec_group.grad_arrays[0] = [nd.full((1, 3), 100)]
    module.update()
    assert_allclose(module._arg_params["fc_weight"].asnumpy(), W - 1, atol=1e-6)


def test_shapes_follow_the_batch_and_weights_outlive_a_reset():
    module = ready()
    module.forward(DataBatch([nd.ones((3, 3))], [nd.ones((3, 1))]))
    assert (module._data_shapes[0].shape, module._label_shapes[0].shape) == ((3, 3), (3, 1))
    snapshot = copy.deepcopy(module._arg_params)
    module._reset_bind()
    assert module._data_shapes is None
    module.bind([("data", (10.0, 3))], for_training=False)
    assert_allclose(module.predict(X).asnumpy(), X @ snapshot["fc_weight"].asnumpy().T, atol=1e-6)


def test_a_module_s_weights_can_be_pulled_from_its_store():
    store, module = mx.kv.create(), mx.mod.Module(regression())
    fit(module, 2, kvstore=store)
    store.pull("fc_weight", out := nd.zeros((1, 3)))
    assert_allclose(out.asnumpy(), descended(2), atol=1e-6)


def test_a_key_that_is_pushed_twice_in_one_call_is_added_up():
    store = mx.kv.create()
    store.init([1, 2], [nd.zeros(1)] * 2)
    store.push([1, 2, 1], [nd.ones(1), nd.ones(1), nd.full(1, 2)])
    store.pull(1, out := nd.zeros(1))
    assert out.asscalar() == 3


def test_a_trainer_s_updaters_can_be_replaced():
    w = parameter()
    trainer = mx.gluon.Trainer([w], "sgd")
    trainer._optimizer = mx.optimizer.SGD(learning_rate=2)
    trainer._updaters = [mx.optimizer.get_updater(trainer._optimizer)]
    trainer._scale /= 2
    give_gradients(w, 3)
    trainer.step(1)
    assert values(w) == [-3] and trainer._kv_initialized and not trainer._params_to_init


def test_feedforward_takes_a_function_of_the_bucket():
    batches = NDArrayIter(X, Y, 10)
    batches.default_bucket_key = 3
    trained = model.FeedForward(
        lambda key: regression(), num_epoch=2, learning_rate=0.1, arg_params={"fc_weight": nd.array(W)}
    )
    trained.fit(batches, eval_metric="mse")
    assert_allclose(trained.predict(batches), X @ descended(2).T, atol=1e-5)


def test_f1_shows_its_precision_and_recall():
    score = mx.metric.F1(average="micro")
    score.update([nd.array([1, 1, 1, 1, 0, 0])], [nd.array([1, 1, 0, 0, 1, 0])])
    assert (score.metrics.precision, score.metrics.recall, score.metrics.true_negatives) == (2 / 3, 0.5, 1)


def test_a_cell_s_sequence_is_brought_to_the_layout_asked_for():
    merged, axis = mx.rnn.rnn_cell._normalize_sequence(2, sym.var("x"), "NTC", True, in_layout="TNC")
    x = np.arange(6.0).reshape(2, 3, 1)
    assert axis == 1
    assert_array_equal(merged.eval(x=nd.array(x))[0].asnumpy(), x.swapaxes(0, 1))
