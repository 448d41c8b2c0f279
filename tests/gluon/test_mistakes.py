"""A newcomer's mistakes, each with the words of its message that name the cause."""

import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn

X = nd.ones((3, 5))


def dense():
    layer = nn.Dense(2, in_units=5)
    layer.initialize()
    return layer


def trainer(*arguments):
    return gluon.Trainer(dense().collect_params(), *arguments)


class Unconstructed(gluon.Block):
    def __init__(self, child=None):
        self.child = child


class WithoutF(gluon.HybridBlock):
    def hybrid_forward(self, x):
        return x


def classify(labels):
    return gluon.loss.SoftmaxCrossEntropyLoss()(X, labels)


def fit_unlabelled():
    module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.var("data"), name="out"), label_names=None)
    module.bind([("data", (3, 5))])
    module.init_params()


MISTAKES = {
    "NumPy array to a block": (lambda: dense()(np.ones(5)), "Dense takes .* not a NumPy array; convert it with mx.nd"),
    "list to a block": (lambda: dense()([[1.0] * 5]), "Dense takes .* not list; convert it with mx.nd.array"),
    "no contexts": (lambda: nn.Dense(1).initialize(ctx=[]), "ctx is an empty list.* such as mx.cpu"),
    "context as init": (lambda: nn.Dense(1).initialize(mx.cpu()), r"not cpu\(0\); give contexts as ctx="),
    "class as init": (lambda: nn.Dense(1).initialize(mx.init.Xavier), r"not its class; write Xavier\(\)"),
    "input elsewhere": (lambda: dense()(X.copyto(mx.cpu(1))), "move the input with as_in_context"),
    "child before super": (lambda: Unconstructed(dense()), r"Unconstructed.__init__ must call super\(\)"),
    "call without super": (lambda: Unconstructed()(X), r"Unconstructed.__init__ must call super\(\)"),
    "no F": (lambda: WithoutF()(X), "it is given F, then 1 of the caller's arguments"),
    "surplus argument": (lambda: dense()(X, X), "2 of the caller's arguments, then weight, bias"),
    "too many labels": (lambda: classify(nd.zeros(4)), r"labels of shape \(4,\) .* predictions of shape \(3, 5\)"),
    "one-hot labels": (lambda: classify(X), "one-hot labels need sparse_label=False"),
    "classes for a regression": (lambda: gluon.loss.L2Loss()(X, X[:, 0]), "a label for each prediction"),
    "bare context to split over": (lambda: gluon.utils.split_and_load(X, mx.cpu()), "a list of one or more contexts"),
    "nothing to split over": (lambda: gluon.utils.split_and_load(X, []), "a list of one or more contexts"),
    "ragged examples": (lambda: list(gluon.data.DataLoader([X, X.T], 2)), r"one shape, not \(3, 5\) and \(5, 3\)"),
    "unlisted label": (fit_unlabelled, "'out_label'.* data_names or label_names"),
    "NumPy array to an operator": (lambda: nd.relu(np.ones(2)), "not a NumPy array; convert it with mx.nd.array"),
    "NumPy array in arithmetic": (lambda: X + np.ones(5), "with a NumPy array; convert it with mx.nd.array"),
    "list of arrays": (lambda: nd.concat([X, X], dim=0), "not a list of arrays; pass them one by one"),
    "shape without a tuple": (lambda: nd.zeros(3, 4), "a shape is one tuple"),
    "uncalled context": (lambda: nd.zeros(3, mx.cpu), "such as mx.cpu.*call it"),
    "layers to the constructor": (lambda: nn.Sequential(dense()), "not a Dense; a Sequential takes layers by add"),
    "class as a layer": (lambda: nn.Sequential().add(nn.Dense), r"not their classes; write Dense\(...\)"),
    "list as a layer": (lambda: nn.HybridSequential().add([dense()]), r"write add\(\*layers\)"),
    "network to a trainer": (lambda: gluon.Trainer(dense(), "sgd"), r"net.collect_params\(\), not a Dense"),
    "bare learning rate": (lambda: trainer("sgd", 0.1), "a dict, such as {'learning_rate': 0.1}"),
    "class as an optimizer": (lambda: trainer(mx.optimizer.SGD), r"not its class; write SGD\(\)"),
    "shape as a batch size": (lambda: trainer("sgd").step(X.shape), r"number of samples, .* not \(3, 5\)"),
    "batch size of zero": (lambda: trainer("sgd").step(0), "number of samples, .* not 0"),
    "metric's arguments swapped": (lambda: mx.metric.Accuracy().update(X, X[:, 0]), r"update\(labels, preds\)"),
    "module without contexts": (lambda: mx.mod.Module(mx.sym.var("data"), context=[]), "context is an empty list"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_message_names_the_cause(mistake):
    make, words = MISTAKES[mistake]
    with pytest.raises(Exception, match=words):
        make()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match=r"graphviz, which is not installed: pip install 'regluon\[viz\]'"):
        mx.viz.plot_network(mx.sym.var("x"))


def test_a_broken_extra_gives_its_own_reason(monkeypatch, tmp_path):
    (tmp_path / "graphviz.py").write_text("raise ImportError('a library is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "graphviz", raising=False)
    with pytest.raises(ImportError, match=r"cannot be imported \(a library is missing\)"):
        mx.viz.plot_network(mx.sym.var("x"))


def test_importing_under_the_wrong_input_name(tmp_path):
    layer = dense()
    layer.hybridize()
    layer(X)
    layer.export(tmp_path / "net")
    with pytest.raises(AssertionError, match=r"'data' missing in file .* not among input_names, \['x'\]"):
        gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "x", tmp_path / "net-0000.params")
