"""Building symbols: names, attributes, indexing, composition and copies."""

import copy
import pickle
import threading

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from mxnet._deferred_compute.tracer import Tracer, tracing


@pytest.fixture(autouse=True)
def fresh_names():
    with mx.name.NameManager():
        yield


def layer(data=None, name="fc"):
    return sym.FullyConnected(data, num_hidden=3, name=name)


def test_nodes_are_numbered_by_the_name_they_were_called_by():
    x = sym.var("x")
    made = [x + x, x + x, 1 - x, x * 2, sym.relu(x, name="mine"), sym.relu(x), sym.identity(x), sym.linalg.gemm2(x, x)]
    names = ["_plus0", "_plus1", "_rminusscalar0", "_mulscalar0", "mine", "relu0", "identity0", "gemm20"]
    assert [symbol.name for symbol in made] == names
    with mx.name.Prefix("net_"):
        assert [sym.relu(x).name, sym.relu(x, name="a").name] == ["net_relu0", "net_a"]


def test_scopes_belong_to_their_thread():
    seen = []
    with mx.name.Prefix("outer_"), mx.AttrScope(__group__="a"):
        thread = threading.Thread(target=lambda: seen.append(sym.relu(sym.var("x"))))
        thread.start()
        thread.join()
    assert (seen[0].name, seen[0].attr("__group__")) == ("relu0", None)


def test_missing_inputs_become_variables():
    net = sym.BatchNorm(layer(), name="bn")
    assert net.list_arguments() == ["fc_data", "fc_weight", "fc_bias", "bn_gamma", "bn_beta"]
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert net.list_outputs() == ["bn_output"]
    assert net.attr_dict()["bn_moving_var"]["__init__"] == '["one", {}]'
    assert sym.FullyConnected(bias=sym.var("b"), num_hidden=1, name="f").list_inputs() == ["f_data", "f_weight", "b"]


def test_attributes_come_from_scopes_and_arguments():
    with mx.AttrScope(ctx_group="one", __mood__="calm"), mx.AttrScope(__mood__="glad"):
        x = sym.var("x", attr={"note": "hello"}, lr_mult=2, shape=(1, 2), dtype="float16")
        y = sym.relu(x, attr={"ctx_group": "two"})
    assert (x.attr("lr_mult"), x.attr("__lr_mult__"), x.attr("__dtype__"), x.attr("note")) == ("2", "2", "2", "hello")
    assert y.list_attr() == {"__mood__": "glad", "__ctx_group__": "two", "ctx_group": "two"}
    assert sym.var("z").list_attr() == {}
    assert sym.relu(x, attr={"__init__": mx.init.One()}).attr("__init__") == '["one", {}]'


def test_outputs_are_indexed_by_position_name_and_slice():
    parts = sym.split(sym.var("x"), num_outputs=3, name="s")
    assert len(parts) == 3 and parts.name == "s"
    assert parts[-1].list_outputs() == parts["s_output2"].list_outputs() == ["s_output2"]
    assert parts[1:].list_outputs() == ["s_output1", "s_output2"]
    assert parts.get_internals().list_outputs() == ["x", "s_output0", "s_output1", "s_output2"]
    assert parts.get_children().list_outputs() == ["x"]
    assert sym.Group([parts[0], sym.var("y")]).name is None


def test_composition_leaves_the_original_alone():
    original = sym.var("a") * 2
    composed = original(a=sym.var("b") + 1, name="top")
    assert (original.list_arguments(), composed.list_arguments(), composed.name) == (["a"], ["b"], "top")
    assert composed.eval(b=nd.array([3]))[0].asscalar() == 8


def test_each_composition_draws_its_own_random_numbers():
    noisy = sym.var("a") + sym.random.uniform(shape=(8,))
    x = sym.var("x")
    assert (noisy(a=x) - noisy(a=x)).eval(x=nd.zeros(8))[0].asnumpy().any()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda symbol: pickle.loads(pickle.dumps(symbol))])
def test_a_copy_is_equal_and_independent(duplicate):
    original = layer()
    other = duplicate(original)
    assert other.tojson() == original.tojson()
    other._set_attr(lr_mult="3")
    assert (other.attr("lr_mult"), original.attr("lr_mult")) == ("3", None)


@pytest.mark.parametrize(
    "code",
    [lambda x: x[:, 1], lambda x: x[-1, ::2], lambda x: x.reshape(3, -1).T, lambda x: x - x.sum(axis=1, keepdims=True)],
)
def test_array_code_gives_the_same_on_symbols(code):
    array = nd.arange(6).reshape(2, 3)
    with tracing(Tracer("export", broadcasts=True)):
        symbol = code(sym.var("x"))
    np.testing.assert_array_equal(symbol.eval(x=array)[0].asnumpy(), code(array).asnumpy())


def test_depth_needs_no_recursion():
    x = sym.var("x")
    for _ in range(3000):
        x = sym.identity(x)
    x = pickle.loads(pickle.dumps(copy.deepcopy(x)))
    assert x.infer_shape(x=(2,))[1] == [(2,)]
    assert x.infer_type(x="int32")[1] == [np.int32]
    assert x.eval(x=nd.array([5]))[0].asscalar() == 5


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: sym.relu(sym.split(x, num_outputs=2)), mx.MXNetError, "one output"),
        (lambda x: sym.relu(nd.ones(1)), TypeError, "must be Symbols"),
        (lambda x: sym.FullyConnected(x, num_hidden=1, colour=2), mx.MXNetError, "colour"),
        (lambda x: sym.FullyConnected(x, x, x, num_hidden=1, no_bias=True), mx.MXNetError, "takes 2 inputs"),
        (lambda x: x(y=x), mx.MXNetError, "no argument 'y'"),
        (lambda x: x["y"], ValueError, "no outputs named"),
        (lambda x: x[1], IndexError, "out of range"),
        (lambda x: x[1:3], IndexError, "slice_axis"),
        (bool, mx.base.NotImplementedForSymbol, "needs values"),
        (lambda x: sym.var("y", colour="red"), ValueError, "__colour__"),
        (lambda x: layer(x)._set_attr(num_hidden="4"), mx.MXNetError, "cannot change"),
    ],
)
def test_misuse_is_explained(action, error, message):
    with pytest.raises(error, match=message):
        action(sym.var("x"))
