"""`regluon compile` fills a cache that serves every way of loading the model."""

import itertools
import os

import pytest

import mxnet as mx
from mxnet._cli import main
from regluon.cpu import CPU
from regluon.runtime import executable_cache


@pytest.fixture
def prefix(tmp_path):
    features = mx.sym.BatchNorm(mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4))
    module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.FullyConnected(features, num_hidden=5), name="softmax"))
    module.bind([("data", (2, 3, 8, 8))], for_training=False)
    module.init_params()
    module.save_checkpoint(str(tmp_path / "net"), 0)
    return str(tmp_path / "net")


def test_a_compiled_model_needs_no_compiling(prefix, tmp_path, monkeypatch):
    monkeypatch.delenv("REGLUON_DEBUG", raising=False)
    monkeypatch.setenv("REGLUON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(executable_cache, "_small_writes", itertools.count())
    assert main(["compile", prefix, "--shape", "2,3,8,8"]) == 0
    assert os.name != "posix" or all(path.stat().st_mode & 0o044 for path in (tmp_path / "cache").rglob("*"))

    monkeypatch.setattr(CPU, "compile", None)
    images, label = mx.nd.ones((2, 3, 8, 8)), mx.nd.zeros(2)
    module = mx.mod.Module.load(prefix, 0)
    module.bind([("data", images.shape)], for_training=False)
    expected = module.predict(images).asnumpy()
    symbol, weights, states = mx.model.load_checkpoint(prefix, 0)
    bound = symbol.bind(mx.cpu(), {**weights, "data": images, "softmax_label": label}, aux_states=states)
    block = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data", "softmax_label"], f"{prefix}-0000.params")
    assert (bound.forward()[0].asnumpy() == expected).all() and (block(images, label).asnumpy() == expected).all()


def test_compiling_needs_a_named_folder(prefix, monkeypatch, capsys):
    monkeypatch.delenv("REGLUON_CACHE", raising=False)
    assert main(["compile", prefix]) == 1
    assert "REGLUON_CACHE" in capsys.readouterr().err
