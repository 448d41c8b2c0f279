"""Profiles name the layers that each kernel works for."""

import json

import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from regluon.cpu import assembler
from regluon.runtime import tracing


def network(prefix):
    net = nn.HybridSequential(prefix=prefix)
    with net.name_scope():
        net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.Dense(3))
    net.initialize()
    net.hybridize()
    return net


def events_of(call):
    events = []
    tracing.listeners.append(events.extend)
    try:
        call()
    finally:
        tracing.listeners.remove(events.extend)
    return events


def product_layers(net, training=False):
    def call():
        with autograd.record() if training else autograd.pause():
            y = net(nd.ones((2, 3, 6, 6)))
        if training:
            y.backward()

    call()
    return [event.layers for event in events_of(call) if "product" in event.name]


def test_a_fused_kernel_names_all_of_its_layers():
    assert product_layers(network("a_")) == [("a_conv0_fwd", "a_batchnorm0_fwd", "a_relu0_fwd"), ("a_dense0_fwd",)]


@pytest.mark.parametrize("training", [False, True])
def test_a_program_from_disk_names_the_layers_of_the_network_at_hand(training, tmp_path, monkeypatch):
    monkeypatch.setenv("REGLUON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("REGLUON_DEBUG", "")
    first = product_layers(network("a_"), training)
    monkeypatch.delattr(assembler, "assemble")
    second = product_layers(network("b_"), training)
    assert second == [tuple("b" + name[1:] for name in layers) for layers in first]
    assert sum("b_dense0_fwd" in layers for layers in second) == (3 if training else 1)


def test_the_steps_of_a_loop_name_their_layer():
    layer = gluon.rnn.LSTM(4, prefix="memory_")
    layer.initialize()
    layer.hybridize()
    layer(x := nd.ones((9, 2, 3)))
    assert [event.layers for event in events_of(lambda: layer(x)) if "tanh" in event.name] == [("memory_rnn0",)] * 9


def test_the_profiler_shows_the_layers(tmp_path):
    net, x = network("a_"), nd.ones((2, 3, 6, 6))
    net(x)
    mx.profiler.set_config(filename=str(tmp_path / "trace.json"))
    mx.profiler.set_state("run")
    net(x)
    mx.profiler.dump()
    names = [event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]]
    assert any(name.startswith("a_dense0_fwd: product") for name in names)
    assert "a_conv0_fwd, a_batchnorm0_fwd, a_relu0_fwd: product" in mx.profiler.dumps(reset=True)
