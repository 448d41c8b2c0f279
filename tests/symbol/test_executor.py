"""Executors: binding, gradients, sharing, reshaping, monitors and partitioning."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, subgraph, sym
from mxnet._graph.callable import weights_of

x, y = sym.var("x"), sym.var("y")
dense = sym.FullyConnected(x, num_hidden=2, name="fc")


def close(array, expected):
    np.testing.assert_allclose(array.asnumpy(), expected, rtol=1e-5, atol=1e-6)


def watch(executor, monitor_all=False):
    seen = {}
    executor.set_monitor_callback(lambda name, array: seen.update({name: array.asnumpy().tolist()}), monitor_all)
    return seen


@pytest.mark.parametrize("monitored", [False, True])
@pytest.mark.parametrize("is_train", [False, True])
def test_gradient_requests(is_train, monitored):
    net = x * y + sym.BlockGrad(sym.var("z")) + sym.var("n")
    arrays = {name: nd.array([value]) for name, value in zip("xyzn", (2, 3, 4, 5))}
    grads = {name: nd.array([100]) for name in "xyzn"}
    executor = net.bind(mx.cpu(), arrays, grads, {"x": "write", "y": "add", "z": "write"})
    if monitored:
        watch(executor)
    (output,) = executor.outputs
    assert executor.forward(is_train)[0] is output and executor.arg_dict["x"] is arrays["x"]
    executor.backward(nd.array([10]))
    executor.backward()
    close(output, [15])
    assert [grads[name].asscalar() for name in "xyzn"] == [3, 122, 0, 100]


def test_variables_of_one_name_sum_their_gradients():
    grad = nd.array([100])
    executor = (sym.var("x") * 2 + sym.var("x") * 3).bind(mx.cpu(), {"x": nd.ones(1)}, {"x": grad})
    executor.forward(is_train=True)
    executor.backward()
    close(grad, [5])


def test_backward_after_inference_repeats_its_random_draws():
    executor = sym.Dropout(x, p=0.5, mode="always").simple_bind(mx.cpu(), x=(64,))
    executor.forward(x=nd.ones(64))
    executor.backward()
    close(executor.grad_dict["x"], executor.outputs[0].asnumpy())


def test_shapes_that_depend_on_data():
    executor = (sym.contrib.boolean_mask(x, y) * 3).simple_bind(mx.cpu(), {"x": "write"}, x=(3,), y=(3,))
    for mask in ([1, 0, 1], [0, 1, 0]):
        (output,) = executor.forward(True, x=nd.array([1, 2, 3]), y=nd.array(mask))
        executor.backward()
        close(output, 3 * (np.flatnonzero(mask) + 1))
        close(executor.grad_dict["x"], 3 * np.array(mask))


def test_the_head_of_an_output_without_a_gradient_is_not_read():
    executor = sym.Group([sym.argsort(x), x * 2]).simple_bind(mx.cpu(), x=(3,))
    executor.forward(is_train=True)
    executor.backward([nd.ones(7), nd.ones(3)])
    close(executor.grad_dict["x"], [2, 2, 2])


def test_mirroring_keeps_the_gradient(monkeypatch):
    monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", "1")
    executor = sym.sin(sym.exp(sym.sin(x))).simple_bind(mx.cpu(), x=(1,))
    assert executor._program.checkpoint
    executor.forward(is_train=True)
    executor.backward()
    close(executor.grad_dict["x"], [np.cos(1)])


def test_an_integer_argument_gets_its_gradient():
    executor = sym.cast(x, dtype="float32").simple_bind(mx.cpu(), type_dict={"x": "int32"}, x=(1,))
    executor.forward(is_train=True)
    executor.backward(nd.array([3]))
    close(executor.grad_dict["x"], [3])


def test_simple_bind_infers_dtypes():
    executor = dense.simple_bind(mx.cpu(), type_dict={"x": "float64"}, x=(1, 3))
    assert {array.dtype for array in executor.arg_arrays + executor.grad_arrays + executor.outputs} == {np.float64}


def test_weights_are_told_from_data():
    net = sym.FullyConnected(sym.BatchNorm(x, name="bn"), sym.transpose(sym.var("w")), y, num_hidden=1) + y
    weights = {"w", "bn_gamma", "bn_beta", "bn_moving_mean", "bn_moving_var"}
    assert {variable.name for variable in weights_of(net._graph)} == weights


def test_executors_share_named_arguments_and_pooled_buffers():
    buffers, shared = {}, ["fc_weight", "fc_bias"]
    large = dense.simple_bind(mx.cpu(), shared_arg_names=shared, shared_buffer=buffers, x=(4, 3))
    small = dense.simple_bind(mx.cpu(), shared_arg_names=shared, shared_buffer=buffers, shared_exec=large, x=(2, 3))
    assert set(buffers) == {"x", "grad of x"}
    assert small.arg_dict["fc_weight"] is large.arg_dict["fc_weight"]
    assert small.grad_dict["fc_bias"] is large.grad_dict["fc_bias"]
    small.arg_dict["x"][:] = 1
    close(large.arg_dict["x"][:, 0], [1, 1, 0, 0])


def test_reshaped_executors_train_on_shared_weights():
    first = executor = dense.simple_bind(mx.cpu(), x=(4, 3))
    for step, batch in enumerate((2, 7, 1), start=1):
        executor = executor.reshape(allow_up_sizing=True, x=(batch, 3))
        first.copy_params_from({"fc_weight": nd.full((2, 3), step)})
        close(executor.forward(is_train=True, x=nd.ones((batch, 3)))[0], np.full((batch, 2), 3 * step))
        executor.backward()
        close(first.grad_dict["fc_weight"], np.full((2, 3), batch))
    assert executor._program is first._program


def test_a_monitor_sees_inner_values_and_survives_reshape():
    executor = sym.square(sym.negative(x, name="n"), name="s").simple_bind(mx.cpu(), x=(2,))
    seen = watch(executor, monitor_all=True)
    executor = executor.reshape(x=(1,))
    executor.forward(is_train=True, x=nd.array([3]))
    executor.backward()
    assert seen == {b"x": [3], b"n_data": [3], b"n_output": [-3], b"s_data": [-3], b"s_output": [9], b"x_grad": [6]}


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda bound: dense.simple_bind(mx.cpu(), z=(1, 3)), RuntimeError, "no input named z.*fc_weight"),
        (lambda bound: dense.bind(mx.cpu(), {"x": nd.ones(1)}), ValueError, "fc_weight"),
        (lambda bound: dense.bind(mx.cpu(), [nd.ones((1, 1))] * 3), mx.MXNetError, "operator fc"),
        (lambda bound: dense.bind(mx.cpu(), bound.arg_arrays, {"x": nd.ones(1)}), mx.MXNetError, "its gradient"),
        (lambda bound: dense.simple_bind(mx.cpu(), "sum", x=(1, 3)), ValueError, "grad_req"),
        (lambda bound: bound.forward(x=nd.ones((1, 3))), ValueError, "bound with shape"),
        (lambda bound: bound.backward(nd.ones(1)), mx.MXNetError, "its gradient"),
        (lambda bound: bound.reshape(x=(5, 3)), mx.MXNetError, "allow_up_sizing"),
        (lambda bound: bound.reshape(x=(4, 2)), mx.MXNetError, "partial_shaping"),
        (lambda bound: bound.copy_params_from({"w": nd.ones(1)}), ValueError, "no argument 'w'"),
        (lambda bound: sym.take(x, y, mode="raise").eval(x=nd.ones(1), y=nd.ones(1)), mx.MXNetError, "take"),
        (lambda bound: dense.optimize_for("TensorRT"), mx.MXNetError, "no back end 'TensorRT'"),
    ],
)
def test_misuse_is_explained(action, error, message):
    with pytest.raises(error, match=message):
        action(dense.simple_bind(mx.cpu(), x=(4, 3)))


@subgraph.register_backend("scaled")
class Scaled(subgraph.Backend):
    """Scales what its regions give, so that a test can see where it acted."""

    def select(self, node):
        return node.op in ("exp", "elemwise_add")

    def implement(self, region):
        return sym.Group([output * self.options.get("factor", 10) for output in region])


def operators(symbol):
    return [node.op for node in subgraph.operators(symbol)]


def test_a_region_is_cut_where_a_path_leaves_and_returns():
    top = sym.exp(sym.exp(x))
    net = (top + sym.negative(top) * 2).optimize_for("scaled", factor=3)
    assert operators(net) == ["_CachedOp", "negative", "_mul_scalar", "_CachedOp"]
    close(sym.load_json(net.tojson()).eval(x=nd.zeros(1))[0], [-9 * np.e])


def test_a_partitioned_executor_stays_so_through_reshape(monkeypatch):
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "scaled")
    executor = sym.relu(sym.exp(x) + y).simple_bind(mx.cpu(), x=(4,))
    monkeypatch.delenv("MXNET_SUBGRAPH_BACKEND")
    for size in (2, 5):
        executor = executor.reshape(True, True, x=(size,))
        close(executor.forward(is_train=True, x=nd.zeros(size), y=nd.ones(size))[0], [20] * size)
        executor.backward()
        close(executor.grad_dict["y"], [10] * size)
        assert operators(executor.get_optimized_symbol()) == ["_CachedOp", "relu"]
        assert "Op:_CachedOp, Name=scaled0" in executor.debug_str()


def test_built_in_back_ends_keep_the_graph():
    assert dense.get_backend_symbol("MKLDNN").tojson() == dense.tojson()


def test_a_repeated_pass_sees_every_change():
    executor = dense.simple_bind(mx.cpu(), "null", x=(1, 3))
    weight, ones = executor.arg_dict["fc_weight"], nd.ones((1, 3))
    weight[:] = 1
    for value in 1, 2:
        close(executor.forward(x=ones * value)[0], [[3 * value] * 2])
    assert executor._fixed
    weight[:] = 2
    close(executor.forward(x=ones)[0], [[6, 6]])
    with pytest.raises(ValueError, match="bound with shape"):
        executor.forward(x=nd.ones(3))
    seen = watch(executor)
    executor.forward()
    assert seen[b"fc_output"] == [[6, 6]]


@pytest.mark.parametrize("name", ["x", "fc_weight", "fc_bias", "output"])
@pytest.mark.parametrize("width", [1, 100], ids=["nothing derived", "packed weight"])
@pytest.mark.parametrize("change", ["other memory", "outside write"])
def test_a_repeated_pass_follows_its_arrays(name, width, change):
    executor = sym.FullyConnected(x, num_hidden=width, name="fc").simple_bind(mx.cpu(), "null", x=(1, 3))
    arrays = executor.arg_dict | {"output": executor.outputs[0]}
    for array in arrays.values():
        array[:] = 1
    for _ in range(2):
        executor.forward()
    lent = arrays[name].lend() if change == "outside write" else None
    for value in 2, 3:
        if lent is None:
            arrays[name].__setstate__(nd.full(arrays[name].shape, value).__getstate__())
        else:
            lent[...] = value
        data, weight, bias = (value if name == key else 1 for key in ("x", "fc_weight", "fc_bias"))
        close(executor.forward()[0], np.full((1, width), 3 * data * weight + bias))


def test_a_repeated_pass_spares_what_a_recording_saved():
    executor = (x * 2).simple_bind(mx.cpu(), "null", x=(1,))
    output, factor = executor.forward(x=nd.array([3]))[0], nd.array([1])
    factor.attach_grad()
    with mx.autograd.record():
        product = factor * output + factor * executor.arg_dict["x"]
    close(executor.forward(x=nd.array([10]))[0], [20])
    product.backward()
    close(factor.grad, [9])


def test_a_repeated_pass_keeps_to_its_mode():
    executor = sym.Dropout(x, p=0.5).simple_bind(mx.cpu(), "null", x=(200,))
    executor.arg_dict["x"][:] = 1
    first, second, third, fourth, fifth = (executor.forward(mode)[0].asnumpy() for mode in (0, 0, 1, 1, 0))
    assert first.all() and second.all() and fifth.all()
    assert not third.all() and (third != fourth).any()
