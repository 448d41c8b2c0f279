"""SyncBatchNorm over the parts of a batch gives what BatchNorm gives on the whole."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd, sym
from mxnet.gluon import nn

BATCH = np.random.default_rng(0).standard_normal((7, 3, 2)).astype(np.float32) + np.arange(7).reshape(7, 1, 1)
CONTEXTS = [mx.cpu(0), mx.cpu(1), mx.cpu(2)]


class Network(gluon.HybridBlock):
    def __init__(self, norm, contexts, hybridized):
        super().__init__()
        self.first, self.dense, self.second = norm(), nn.Dense(4, use_bias=False, in_units=6), norm()
        self.initialize(ctx=contexts)
        self.dense.weight.set_data(nd.array(np.random.default_rng(1).standard_normal((4, 6))))
        self.hybridize(hybridized)

    def hybrid_forward(self, F, x):
        return self.second(self.dense(F.tanh(self.first(x)).reshape((0, -1))))


def loss_of(net, x):
    with autograd.record():
        return nd.sin(net(x)[:, 1:].copy())


def together(net, parts):
    autograd.backward(losses := [loss_of(net, x) for x in parts])
    return losses


def part_by_part(net, parts):
    losses = []
    for x in parts:
        losses.append(loss_of(net, x))
        losses[-1].backward()
    return losses


def in_threads(net, parts):
    def train(x):
        (loss := loss_of(net, x)).wait_to_read()
        loss.backward()
        x.grad.wait_to_read()
        return loss

    with ThreadPoolExecutor(len(parts)) as pool:
        return list(pool.map(train, parts))


def results(norm, contexts, hybridized, train):
    net = Network(norm, contexts, hybridized)
    for _ in range(2):
        parts = gluon.utils.split_and_load(BATCH, contexts, even_split=False)
        for x in parts:
            x.attach_grad()
        losses = train(net, parts)
    joined = [np.concatenate([x.asnumpy() for x in arrays]) for arrays in (losses, [x.grad for x in parts])]
    summed = [sum(x.asnumpy() for x in p.list_grad()) for p in (net.first.gamma, net.dense.weight, net.second.beta)]
    return [*joined, *summed, net.second.running_var.data(contexts[-1]).asnumpy()]


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("train", [together, part_by_part, in_threads])
def test_unequal_parts_give_the_results_of_the_whole(train, hybridized):
    found = results(gluon.contrib.nn.SyncBatchNorm, CONTEXTS, hybridized, train)
    for result, answer in zip(found, results(nn.BatchNorm, CONTEXTS[:1], False, together)):
        assert_allclose(result, answer, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("contexts", [CONTEXTS[:1], CONTEXTS[:2]], ids=len)
def test_a_module_synchronises_its_contexts(contexts):
    def fitted(norm, contexts):
        loss = sym.MakeLoss(sym.sin(norm(sym.var("data"), name="norm", fix_gamma=False)))
        module = mx.mod.Module(loss, label_names=(), context=contexts)
        module.fit(mx.io.NDArrayIter(BATCH, None, 7), eval_metric="loss", num_epoch=3)
        return {name: array.asnumpy() for part in module.get_params() for name, array in part.items()}

    found = fitted(lambda x, **options: sym.contrib.SyncBatchNorm(x, ndev=2, key="k", **options), contexts)
    for name, answer in fitted(sym.BatchNorm, CONTEXTS[:1]).items():
        assert_allclose(found[name], answer, rtol=1e-4, atol=1e-6)


def test_a_layer_on_one_context_waits_for_no_other():
    net = Network(lambda: gluon.contrib.nn.SyncBatchNorm(num_devices=4), CONTEXTS[:1], True)
    wanted = loss_of(Network(nn.BatchNorm, CONTEXTS[:1], True), nd.array(BATCH))
    assert_allclose(loss_of(net, nd.array(BATCH)).asnumpy(), wanted.asnumpy(), atol=1e-6)


def test_reading_before_every_part_has_come_raises_and_the_next_batch_works(monkeypatch):
    monkeypatch.setattr("regluon.runtime.deferred.PATIENCE", 0.25)  # Other tests may have left threads.
    net = Network(gluon.contrib.nn.SyncBatchNorm, CONTEXTS[:2], True)
    parts = gluon.utils.split_and_load(BATCH[:6], CONTEXTS[:2])
    with pytest.raises(mx.MXNetError, match="one has not come"):
        loss_of(net, parts[0]).asnumpy()
    assert_allclose(net.first.running_mean.data(CONTEXTS[0]).asnumpy(), 0)
    found = np.concatenate([loss.asnumpy() for loss in [loss_of(net, x) for x in parts]])
    assert_allclose(found, loss_of(Network(nn.BatchNorm, CONTEXTS[:1], True), nd.array(BATCH[:6])).asnumpy(), atol=1e-5)
