import collections
import logging
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd, sym
from mxnet.io import DataBatch, NDArrayIter

X = np.random.default_rng(0).standard_normal((10, 3)).astype(np.float32)
Y = X @ np.float32([[1], [-2], [3]])
W = np.float32([[0.5, 0.25, -1]])


def linear(name="fc"):
    return sym.FullyConnected(sym.var("data"), num_hidden=1, no_bias=True, name=name)


def regression():
    return sym.LinearRegressionOutput(linear(), name="softmax")


def descended(steps, momentum=0.0):
    weight, velocity = W, 0
    for _ in range(steps):
        velocity = momentum * velocity - 0.1 * (X @ weight.T - Y).T @ X / len(X)
        weight = weight + velocity
    return weight


def fit(module, epochs, momentum=0.0, **options):
    options = {"arg_params": {"fc_weight": nd.array(W)}, "eval_metric": "mse", "num_epoch": epochs, **options}
    module.fit(NDArrayIter(X, Y, 10), optimizer_params={"learning_rate": 0.1, "momentum": momentum}, **options)
    return module.get_params()[0]["fc_weight"].asnumpy()


@pytest.mark.parametrize("options", [{}, {"context": [mx.cpu(0), mx.cpu(1)], "work_load_list": [1, 2]}])
def test_fit_is_gradient_descent(options):
    assert_allclose(fit(mx.mod.Module(regression(), **options), 3, 0.9), descended(3, 0.9), atol=1e-5)


def test_fixed_parameters_stay():
    assert_array_equal(fit(mx.mod.Module(regression(), fixed_param_names=["fc_weight"]), 1), W)


def test_training_resumes_from_a_checkpoint(tmp_path):
    module = mx.mod.Module(regression())
    fit(module, 3, 0.9, epoch_end_callback=mx.callback.module_checkpoint(module, tmp_path / "m", 2, True))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m-0002.params", "m-0002.states", "m-symbol.json"]
    resumed = mx.mod.Module.load(tmp_path / "m", 2, load_optimizer_states=True)
    assert_allclose(fit(resumed, 4, 0.9, begin_epoch=2), descended(4, 0.9), atol=1e-5)


@pytest.mark.parametrize("label_names", [None, ["softmax_label"]])
def test_a_training_graph_predicts_any_batch_without_labels(label_names):
    module = mx.mod.Module(regression(), label_names=label_names)
    module.bind([("data", (4, 3))], for_training=False)
    module.set_params({"fc_weight": nd.array(W)}, {})
    for batches in NDArrayIter(X, batch_size=4), NDArrayIter(X, batch_size=7), X:
        assert_allclose(module.predict(batches).asnumpy(), X @ W.T, atol=1e-6)
    with pytest.raises(mx.MXNetError, match="fc_weight"):
        module.predict(X[:, :2])
    assert module.data_shapes[0].shape == (10, 3)


def test_a_named_tuple_serves_as_a_batch():
    module = mx.mod.Module(regression())
    fit(module, 0)
    module.forward(collections.namedtuple("Batch", "data")([nd.array(X)]), is_train=False)
    assert_allclose(module.get_outputs()[0].asnumpy(), X @ W.T, atol=1e-6)


def test_labels_count_again_after_a_batch_without_them():
    module = mx.mod.Module(regression())
    fit(module, 0)
    for rows in 3, 10:
        module.predict(X[:rows])
    module.forward_backward(DataBatch([nd.array(X)], [nd.array(Y)]))
    module.update()
    assert_allclose(module.get_params()[0]["fc_weight"].asnumpy(), descended(1), atol=1e-6)


def test_rebinding_keeps_the_weights_and_the_optimizer():
    module = mx.mod.Module(regression())
    fit(module, 1, 0.9)
    assert_allclose(fit(module, 1, 0.9, force_rebind=True), descended(2, 0.9), atol=1e-5)


def test_wrong_weights_are_named():
    module = mx.mod.Module(regression())
    module.bind([("data", (4, 3))])
    with pytest.raises(RuntimeError, match="fc_weight"):
        module.set_params({}, {})
    with pytest.raises(ValueError, match="other"):
        module.set_params({"fc_weight": nd.array(W), "other": nd.ones(1)}, {}, allow_missing=True)
    with pytest.raises(mx.MXNetError, match="needs shape"):
        module.set_params({"fc_weight": nd.ones(3)}, {})


def test_an_old_head_s_weights_are_ignored():
    weights = {"fc_weight": nd.array(W), "old_weight": nd.ones(7)}
    assert_allclose(fit(mx.mod.Module(regression()), 1, arg_params=weights), descended(1), atol=1e-6)


@pytest.mark.parametrize("contexts", [1, 2])
def test_edits_to_the_module_s_own_weights_count(contexts):
    module = mx.mod.Module(regression(), context=list(map(mx.cpu, range(contexts))))
    fit(module, 0)
    module._arg_params["fc_weight"][:] = 2
    module.set_params(module._arg_params, module._aux_params)
    assert_allclose(module.predict(X).asnumpy()[:, 0], 2 * X.sum(1), atol=1e-5)
    module._arg_params["fc_weight"] = nd.array(W)
    assert_allclose(module.predict(X).asnumpy(), X @ W.T, atol=1e-5)


def test_weights_that_a_checkpoint_lacks_predict_nothing_but_can_be_trained(tmp_path):
    mx.model.save_checkpoint(tmp_path / "m", 0, regression(), {}, {})
    module = mx.mod.Module.load(tmp_path / "m", 0)
    module.bind([("data", (10, 3))], [("softmax_label", (10, 1))])
    with pytest.raises(mx.MXNetError, match="no values were loaded for .*fc_weight"):
        module.predict(X)
    assert (fit(module, 0, arg_params=None, initializer=mx.init.One()) == 1).all()
    assert_allclose(module.predict(X).asnumpy()[:, 0], X.sum(1), atol=1e-5)


def test_what_may_be_missing_gets_its_default():
    module = mx.mod.Module(sym.BatchNorm(linear(), fix_gamma=False, eps=0) + sym.var("state"), label_names=None)
    module.bind([("data", (10, 3))], for_training=False)
    module.set_params({"fc_weight": nd.array(W)}, {}, allow_missing=True)
    assert_allclose(module.predict(X).asnumpy(), X @ W.T, atol=1e-4)


@pytest.mark.parametrize("watched", [False, True])
def test_an_executor_differentiates_batch_norm_in_the_mode_asked_for(watched):
    executor = sym.BatchNorm(sym.var("x"), eps=0, momentum=1, name="bn").simple_bind(mx.cpu(), x=(10, 3))
    executor.aux_dict["bn_moving_var"][:] = 4
    if watched:
        executor.set_monitor_callback(lambda name, array: None)
    executor.forward(is_train=True, x=X)
    for is_train, slope in (True, 0), (False, 0.5):
        executor.backward(nd.ones((10, 3)), is_train=is_train)
        assert_allclose(executor.grad_dict["x"].asnumpy(), slope, atol=1e-5)


def test_backward_can_be_repeated_after_an_update():
    net = sym.make_loss(sym.Dropout(sym.BatchNorm(sym.var("data"), name="bn", fix_gamma=False)))
    module = mx.mod.Module(net, label_names=None)
    module.bind([("data", (10, 3))])
    module.init_params()
    module.init_optimizer(optimizer_params={"learning_rate": 0})
    module.forward_backward(DataBatch([nd.array(X)]))
    grad, mean = module._exec_group.grad_arrays[0][0], module._aux_params["bn_moving_mean"]
    before = grad.asnumpy(), mean.asnumpy()
    module.update()
    module.backward()
    assert_array_equal((grad.asnumpy(), mean.asnumpy()), before)


def test_states_that_mxnet_numbered_for_each_context_load(tmp_path):
    (tmp_path / "two").write_bytes(pickle.dumps({0: nd.ones((1, 3)), 1: nd.zeros((1, 3))}))
    module = mx.mod.Module(regression())
    fit(module, 0, 1.0)
    module.load_optimizer_states(tmp_path / "two")
    assert list(module._updater.states) == [0]
    assert_allclose(fit(module, 1), descended(1) + 1, atol=1e-5)


def test_buckets_share_weights_and_optimizer_states(tmp_path):
    def generate(length):
        weight = sym.var("fc_weight", shape=(1,))
        return sym.make_loss(sym.broadcast_mul(sym.sum(sym.var("data"), axis=1), weight)), ["data"], []

    module = mx.mod.BucketingModule(generate, default_bucket_key=4)
    module.bind([("data", (1, 4))])
    module.init_params(mx.init.Zero())
    module.init_optimizer(optimizer_params={"learning_rate": 1, "momentum": 1})
    for length in 2, 4, 1:
        module.forward_backward(
            DataBatch([nd.ones((1, length))], bucket_key=length, provide_data=[("data", (1, length))])
        )
        module.update()
    module.save_checkpoint(tmp_path / "b", 0)
    loaded = mx.mod.BucketingModule.load(tmp_path / "b", 0, generate, 4)
    loaded.bind([("data", (1, 4))])
    assert loaded.get_params()[0]["fc_weight"].asscalar() == -2 - 6 - 7


def test_a_chain_with_a_python_loss_matches_one_graph():
    chain = mx.mod.SequentialModule().add(mx.mod.Module(linear(), label_names=None))
    chain.add(mx.mod.Module(sym.var("x") * 1, ["x"], None), auto_wiring=True)
    chain.add(mx.mod.PythonLossModule(grad_func=lambda out, label: out - label), take_labels=True, auto_wiring=True)
    assert_allclose(fit(chain, 2), descended(2), atol=1e-5)


def test_feedforward(tmp_path):
    options = {"num_epoch": 2, "learning_rate": 0.1, "eval_metric": "mse", "arg_params": {"fc_weight": nd.array(W)}}
    mx.model.FeedForward.create(regression(), X, Y, eval_data=(X, Y), **options).save(tmp_path / "f")
    model = mx.model.FeedForward.load(tmp_path / "f", 2, numpy_batch_size=4)
    expected = X @ descended(2).T
    assert_allclose(model.predict(X), expected, atol=1e-5)
    assert model.score(NDArrayIter(X, Y, 5), "mse") == pytest.approx(((expected - Y) ** 2).mean(), rel=1e-4)
    assert_array_equal(model.predict(NDArrayIter(X, Y, 4), return_data=True)[2], Y)
    model.arg_params["fc_weight"][:] = 0
    assert not model.predict(NDArrayIter(X, Y, 4)).any() and not pickle.loads(pickle.dumps(model)).predict(X).any()


def test_the_epochs_score_is_read_before_the_last_callback_resets_it(caplog):
    caplog.set_level(logging.INFO)
    constant = mx.metric.np(lambda label, pred: 3.0, "three")
    options = {"batch_end_callback": lambda param: param.eval_metric.reset(), "num_epoch": 1}
    mx.mod.Module(regression()).fit(NDArrayIter(X, Y, 2), eval_metric=constant, **options)
    assert "Epoch[0] Train-three=3.000000" in caplog.messages


def test_callbacks_and_monitor_log(caplog):
    caplog.set_level(logging.INFO)
    callbacks = [mx.callback.Speedometer(2, 2), mx.callback.log_train_metric(4), mx.callback.ProgressBar(4, 8)]
    monitor = mx.monitor.Monitor(5, lambda array: array.size, "fc_(output|weight)$")
    options = {"batch_end_callback": callbacks, "monitor": monitor, "num_epoch": 1}
    mx.mod.Module(regression()).fit(NDArrayIter(X, Y, 2), NDArrayIter(X, Y, 2), "mse", **options)
    for part in "Batch [2-4]\tSpeed:", "Iter[0] Batch[4] Train-mse=", "[====----] 50%", "Epoch[0] Validation-mse=":
        assert part in caplog.text
    watched = [line.split()[1:] for line in caplog.messages if line.startswith("Batch:")]
    assert watched == [["1", "fc_output", "2"], ["1", "fc_weight", "3"]]
