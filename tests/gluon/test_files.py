"""Saving, exporting and importing networks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

X = np.arange(6, dtype="float32").reshape(2, 3)


def network(units=2, prefix=None, run=True):
    net = nn.HybridSequential(prefix=prefix)
    with net.name_scope():
        net.add(nn.Dense(4), nn.BatchNorm(), nn.Dense(units))
    if run:
        net.initialize(mx.init.Normal(1))
        net.hybridize()
        net(nd.array(X))
    return net


def imported(prefix, names="data"):
    return gluon.SymbolBlock.imports(f"{prefix}-symbol.json", names, f"{prefix}-0000.params")


def assert_same_function(first, second):
    assert_allclose(first(nd.array(X)).asnumpy(), second(nd.array(X)).asnumpy(), rtol=1e-4, atol=1e-5)


def test_weights_are_keyed_by_attribute_path(tmp_path):
    net, fresh = network(), network(run=False)
    net.save_parameters(tmp_path / "w")
    assert list(nd.load(tmp_path / "w"))[:3] == ["0.weight", "0.bias", "1.gamma"]
    fresh.load_parameters(tmp_path / "w")
    assert_same_function(net, fresh)


def test_files_keyed_by_name_load_too(tmp_path):
    net = network(prefix="net_")
    net.export(tmp_path / "m")
    net.collect_params().save(tmp_path / "short", strip_prefix="net_")
    for file, prefix in ("m-0000.params", "net_"), ("short", "other_"):
        fresh = network(prefix=prefix, run=False)
        fresh.load_parameters(tmp_path / file)
        assert_same_function(net, fresh)


def test_a_file_that_does_not_fit_is_named_and_changes_nothing(tmp_path):
    network(units=3).save_parameters(tmp_path / "wide")
    net = network()
    before = net[0].weight.data().asnumpy()
    with pytest.raises(AssertionError, match=r"wide.*dense1_weight.*\(2, 4\).*\(3, 4\)"):
        net.load_parameters(tmp_path / "wide")
    assert_allclose(net[0].weight.data().asnumpy(), before)


def test_missing_and_extra_weights_need_consent(tmp_path):
    net = network()
    net.save_parameters(tmp_path / "all")
    net[:2].save_parameters(tmp_path / "some")
    with pytest.raises(AssertionError, match="2.weight.*allow_missing"):
        net.load_parameters(tmp_path / "some")
    with pytest.raises(AssertionError, match="2.weight.*ignore_extra"):
        net[:2].load_parameters(tmp_path / "all")
    part = network(run=False)[:2]
    part.load_parameters(tmp_path / "all", ignore_extra=True)
    assert_same_function(part, net[:2])


@pytest.mark.parametrize(("source", "dtype"), [("current", np.float64), ("saved", np.float32)])
def test_dtypes_are_converted_only_on_request(tmp_path, source, dtype):
    net = network()
    net.save_parameters(tmp_path / "w")
    net.cast("float64")
    with pytest.raises(AssertionError, match="cast_dtype"):
        net.load_parameters(tmp_path / "w")
    net.load_parameters(tmp_path / "w", cast_dtype=True, dtype_source=source)
    assert net[0].weight.data().dtype == dtype


def test_save_and_load_restore_weights_and_hybridization(tmp_path):
    net, fresh = network(), network(run=False)
    net.save(tmp_path / "m")
    fresh.load(tmp_path / "m")
    assert_same_function(net, fresh)
    assert fresh._active


def test_load_matches_children_by_position(tmp_path):
    def holder(value):
        net, child = gluon.Block(), nn.Dense(1, in_units=1)
        net.register_child(child, child.name)
        net.initialize(mx.init.Constant(value))
        return net, child

    holder(3)[0].save(tmp_path / "m")
    net, child = holder(0)
    net.load(tmp_path / "m")
    assert child.weight.data().asscalar() == 3


def test_an_imported_network_predicts_trains_nests_and_casts(tmp_path):
    net = network(prefix="net_")
    net.export(tmp_path / "m")
    assert {"arg:net_dense0_weight", "aux:net_batchnorm0_running_var"} < set(nd.load(tmp_path / "m-0000.params"))
    loaded = imported(tmp_path / "m")
    outer = nn.HybridSequential()
    outer.add(nn.HybridLambda("identity"), loaded)
    outer.hybridize()
    assert_same_function(net, loaded)
    assert_same_function(net, outer)
    with autograd.record():
        y = loaded(data=nd.array(X))
    y.backward()
    assert_allclose(loaded.params["net_dense1_bias"].grad().asnumpy(), [2, 2])
    loaded.cast("float64")
    assert loaded(nd.array(X, dtype="float64")).dtype == np.float64
    with pytest.raises(ValueError, match="takes 1 inputs"):
        loaded(nd.array(X), nd.array(X))


def test_several_inputs_are_numbered(tmp_path):
    net = nn.HybridLambda(lambda F, x, nothing, pair: [x - pair[0], pair[1] * 2])
    net.hybridize()
    net(nd.ones(1), None, [nd.ones(1), nd.ones(1)])
    net.export(tmp_path / "m")
    assert (net._in_format, net._out_format) == ([0, -1, [0, 0]], [0, 0])
    results = imported(tmp_path / "m", ["data0", "data1", "data2"])(nd.array([5]), None, [nd.array([2]), nd.array([4])])
    assert [result.asscalar() for result in results] == [3, 8]


def test_export_needs_a_call_and_follows_later_changes(tmp_path):
    with pytest.raises(RuntimeError, match="hybridize"):
        network(run=False).export(tmp_path / "m")
    net = network()
    net.add(nn.Activation("tanh"))
    net.export(tmp_path / "m")
    assert_same_function(net, imported(tmp_path / "m"))


def test_a_new_graph_leaves_other_epochs_their_own(tmp_path):
    (narrow := network(prefix="net_")).export(tmp_path / "m")
    old_graph = (tmp_path / "m-symbol.json").read_text()
    wider = network(units=3, prefix="net_")
    (tmp_path / "m-0001.params").mkdir()
    with pytest.raises(mx.MXNetError, match="m-0001.params"):
        wider.export(tmp_path / "m", epoch=1)
    assert (tmp_path / "m-symbol.json").read_text() == old_graph
    wider.export(tmp_path / "m", epoch=2)
    assert (tmp_path / "m-0000.graph.json").read_text() == old_graph
    for epoch, exported in (0, narrow), (2, wider):
        loaded = gluon.SymbolBlock.imports(tmp_path / "m-symbol.json", "data", tmp_path / f"m-000{epoch}.params")
        assert_allclose(loaded(nd.array(X)).asnumpy(), exported(nd.array(X)).asnumpy(), rtol=1e-5)
