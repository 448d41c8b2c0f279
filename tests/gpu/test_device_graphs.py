"""Graphs, training and stores on a GPU, against the CPU or against values worked out by hand."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd, sym
from mxnet.gluon import nn
from regluon import primitives as P
from regluon.ir import Graph, placeholder
from regluon.xla import lowering
from training.test_distributed import LAUNCHER

GPU = mx.gpu()


def on_both(compute, tolerance=1e-4):
    with GPU:
        found = compute()
    for result, answer in zip(found, compute(), strict=True):
        assert result.context == GPU
        assert_allclose(result.asnumpy(), answer.asnumpy(), rtol=tolerance, atol=tolerance)


def outputs_and_gradients(symbol, dtype=np.float32, **shapes):
    run = symbol.simple_bind(mx.current_context(), type_dict=dict.fromkeys(shapes, dtype), **shapes)
    for array in run.arg_arrays:
        array[:] = np.random.default_rng(0).uniform(-1, 1, array.shape)
    run.forward(is_train=True)
    run.backward()
    return run.outputs + run.grad_arrays


@mx.operator.register("doubled_on_device")
class DoubledProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        class Doubled(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], in_data[0] * nd.full(1, 2, ctx))

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], out_grad[0] * 2)

        return Doubled()


@pytest.mark.parametrize("step", [sym.tanh, lambda x: sym.Custom(x, op_type="doubled_on_device")], ids=["xla", "host"])
def test_loops_and_branches(step):
    x, start = sym.var("x"), sym.var("start")
    rows, state = sym.contrib.foreach(lambda row, state: (row * state, step(row + state)), x, start)
    _, (count, looped) = sym.contrib.while_loop(
        lambda i, y: i < 3, lambda i, y: ([], [i + 1, step(y)]), [sym.zeros(1), state], max_iterations=5
    )
    chosen = sym.contrib.cond(count > 2, lambda: step(looped), lambda: looped * 0)
    on_both(lambda: outputs_and_gradients(sym.Group([rows, chosen]), x=(4, 3), start=(3,)))


def test_a_check_inside_a_loop_raises_and_the_next_call_works():
    table = sym.var("table")
    rows, _ = sym.contrib.foreach(lambda i, _: (sym.take(table, i, mode="raise"), []), sym.var("i"), [])
    run = rows.bind(GPU, {"table": nd.arange(3, ctx=GPU), "i": nd.array([[0], [3]], GPU)})
    with pytest.raises(IndexError, match="out of range"):
        run.forward()
    assert_array_equal(run.forward(i=nd.array([[2], [1]]))[0].asnumpy(), [[2], [1]])


def test_half_precision_products_sum_in_single_precision():
    x = sym.var("x")
    net = sym.FullyConnected(sym.Convolution(x, kernel=(3, 3), num_filter=2), num_hidden=2)
    on_both(lambda: outputs_and_gradients(net, np.float16, x=(2, 4, 5, 5)), tolerance=2e-2)
    ones = nd.ones((1, 1 << 17), GPU, "float16")
    assert nd.dot(ones, ones / 4, transpose_b=True).asscalar() == 1 << 15


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arithmetic_is_not_loosened(dtype):
    x = sym.var("x")
    results = sym.Group([x / 49, sym.cast(sym.cast(x + 2**-10, "float16"), "float32")])
    values = np.arange(1, 40) * 49
    quotients, rounded = results.eval(GPU, x=nd.array(values, GPU, dtype))
    assert_array_equal(quotients.asnumpy(), np.arange(1, 40))
    assert_array_equal(rounded.asnumpy(), values)


@pytest.mark.parametrize("dtype, tolerance", [(np.float16, 2e-2), (np.float32, 1e-4)])
def test_the_arithmetic_of_a_real_gpu_also_holds_when_emulated(dtype, tolerance, monkeypatch):
    from regluon.xla.operations import Arithmetic

    monkeypatch.setattr("regluon.xla.stages.Arithmetic", lambda precision, on_gpu: Arithmetic(precision, True))
    x = sym.Convolution(sym.var("x"), kernel=(3, 3), stride=(2, 1), num_filter=4, num_group=2)
    on_both(lambda: outputs_and_gradients(x / (1 + x * x), dtype, x=(2, 4, 6, 5)), tolerance)


def test_a_product_with_a_mask_keeps_nan():
    x = sym.var("x")
    run = sym.Group([x * (x < 0), sym.Dropout(x, p=1)]).bind(GPU, {"x": nd.array([np.inf, np.nan], GPU)})
    assert np.isnan([result.asnumpy() for result in run.forward(is_train=True)]).all()


def test_a_loose_quotient_is_corrected():
    from regluon.xla.operations import corrected

    a, b = np.float32([[49, 14, 3e38, -0.0, 1, 1, 0], [49, 7, 1, 5, np.inf, 0, 0]])
    with np.errstate(all="ignore"):
        exact = a / b
        found = corrected(np.concatenate([np.nextafter(exact[:3], 0), exact[3:]]), a, b)
    assert_array_equal(np.signbit(found)[:-1], np.signbit(exact)[:-1])
    assert_array_equal(found, exact)


def test_integer_arithmetic_matches_the_cpu():
    a, b = sym.var("a"), sym.var("b")
    results = sym.Group([a / b, sym.broadcast_mod(a, b), a**b, sym.cast(sym.cast(a, "float32") * 1e3, "int8")])
    lhs, rhs = [7, -7, 5, -1, 3, -(2**31)], [2, 2, 0, -3, 70, -1]
    on_both(lambda: results.eval(a=nd.array(lhs, dtype="int32"), b=nd.array(rhs, dtype="int32")), tolerance=0)


def trained(contexts, hybridized=True, kvstore="device", step=lambda train: train()):
    net = nn.HybridSequential()
    net.add(nn.Dense(160, activation="tanh", in_units=160), nn.Dense(4, in_units=160))
    net.initialize(ctx=contexts)
    random = np.random.default_rng(0)
    for parameter in net.collect_params().values():
        parameter.set_data(nd.array(random.standard_normal(parameter.shape) / 8))
    net.hybridize(hybridized)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.9}, kvstore=kvstore)
    batch = [gluon.utils.split_and_load(x, contexts) for x in (random.standard_normal((8, 160)), np.arange(8) % 4)]

    def train():
        with autograd.record():
            losses = [gluon.loss.SoftmaxCELoss()(net(x), y) for x, y in zip(*batch)]
        autograd.backward(losses)
        trainer.step(8)

    for _ in range(3):
        step(train)
    return net[0].weight.data(contexts[-1]).asnumpy()


@pytest.mark.parametrize("kvstore", ["device", "nccl"])
def test_training_on_two_devices_follows_one_cpu(pair, kvstore):
    assert_allclose(trained(pair, kvstore=kvstore), trained([mx.cpu()]), atol=1e-5)


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_training_step_copies_nothing_to_the_host(hybridized, monkeypatch):
    from regluon.xla.arrays import DeviceArray

    def without_reading(train):
        with monkeypatch.context() as patch:
            patch.setattr(DeviceArray, "__array__", lambda *_, **__: pytest.fail("an array went to the host"))
            train()

    contexts = [mx.gpu(number) for number in range(min(2, mx.context.num_gpus()))]
    assert_allclose(trained(contexts, hybridized, step=without_reading), trained([mx.cpu()]), atol=1e-5)


def test_synchronized_statistics_stay_on_the_devices(monkeypatch):
    from regluon.xla.arrays import DeviceArray

    def gradient(layer, contexts):
        layer.initialize(ctx=contexts)
        layer.hybridize()
        parts = gluon.utils.split_and_load(np.random.default_rng(0).standard_normal((4, 3, 2)), contexts)
        with autograd.record():
            losses = [layer(part) ** 3 for part in parts]
        autograd.backward(losses)
        nd.waitall()
        return layer.gamma.list_grad()

    contexts, read = [mx.gpu(number) for number in range(min(2, mx.context.num_gpus()))], DeviceArray.__array__
    with monkeypatch.context() as patch:
        patch.setattr(DeviceArray, "__array__", lambda x, **how: read(x, **how) if x.on_host() is not None else 1 / 0)
        found = gradient(gluon.contrib.nn.SyncBatchNorm(in_channels=3), contexts)
    (wanted,) = gradient(nn.BatchNorm(in_channels=3), [mx.cpu()])
    assert_allclose(sum(x.asnumpy() for x in found), wanted.asnumpy(), rtol=1e-4)


def test_an_executor_takes_arguments_from_the_devices_of_their_groups(pair):
    with mx.AttrScope(ctx_group="far"):
        far = sym.var("far")
    run = (sym.var("near") * far).simple_bind(pair[0], group2ctx={"far": pair[1]}, near=(2,), far=(2,))
    run.forward(is_train=True, near=nd.array([1, 2]), far=nd.array([3, 4]))
    run.backward()
    assert run.grad_dict["far"].context == pair[1]
    assert [x.asnumpy().tolist() for x in (*run.outputs, *run.grad_arrays)] == [[3, 8], [3, 4], [1, 2]]


def test_a_sparse_gradient_updates_a_weight_on_the_device():
    def compute():
        layer = nn.Embedding(300, 100, sparse_grad=True)
        layer.initialize(mx.init.One())
        with autograd.record():
            loss = layer(nd.array([3, 3, 7])) ** 2
        loss.backward()
        gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.1}).step(1)
        return [layer.weight.data()]

    on_both(compute)


@pytest.mark.parametrize("check_isfinite", [True, False])
def test_clipping_by_the_global_norm(check_isfinite, monkeypatch):
    arrays = [nd.full((256, 256), 3, GPU), nd.full((256, 256), 4, GPU, "float16")]
    with monkeypatch.context() as patch:
        if not check_isfinite:
            patch.setattr("regluon.xla.arrays.DeviceArray.__array__", None)
        norm = gluon.utils.clip_global_norm(arrays, 256, check_isfinite)
    assert norm == 1280
    assert_allclose([x.asnumpy()[-1, -1] for x in arrays], [0.6, 0.8], rtol=1e-3)


def test_an_eager_operator_reads_a_reshaped_view_without_a_copy(monkeypatch):
    values = np.arange(1 << 15, dtype=np.float32)
    x = nd.array(values, GPU)
    monkeypatch.setattr("regluon.xla.device.Device.apply", None)
    for shape in (8, 4096), (4096, 8):
        assert_array_equal(x.reshape(shape).max(axis=0).asnumpy(), values.reshape(shape)[-1])
        assert_array_equal(x.reshape(shape).copy().asnumpy(), values.reshape(shape))


def test_the_command_line_runs_and_profiles_on_a_device(tmp_path, capsys):
    from mxnet._cli import main

    net = nn.Dense(2, in_units=3, weight_initializer="ones")
    net.initialize()
    net.hybridize()
    net(nd.ones((1, 3)))
    net.export(model := str(tmp_path / "net"))
    np.save(tmp_path / "x.npy", np.ones((1, 3)))
    main(["run", model, str(tmp_path / "x.npy"), "--device", "gpu", "--json"])
    assert json.loads(capsys.readouterr().out)["outputs"][0]["values"] == [[3, 3]]
    main(["bench", model, "--device", "gpu:0", "--runs", "1", "--profile", "--json"])
    assert json.loads(capsys.readouterr().out)["kernels"][0]["name"].startswith("gpu(0)")


def test_half_precision_products_are_given_to_xla_in_half_precision():
    x, w = placeholder((2, 3), np.float16), placeholder((4, 3), np.float16)
    (product,) = lowering.optimize(Graph([x, w], [P.matmul(x, P.transpose(w), wide=True)])).outputs
    assert [operand.dtype for operand in product.inputs] == [np.float16] * 2


@pytest.mark.skipif(not LAUNCHER, reason="needs MPI")
def test_ranks_add_up_arrays_on_their_devices():
    program = """if True:
        import sys, mxnet as mx
        assert "jax" not in sys.modules
        store = mx.kv.create("dist_sync")
        x = mx.nd.ones((256, 256), mx.gpu()) * (store.rank + 1)
        store.init(0, x)
        store.pushpull(0, x)
        assert x.context == mx.gpu() and (x == 3).min().asscalar()
    """
    subprocess.run([LAUNCHER, "-n", "2", sys.executable, "-c", program], check=True, timeout=240)
