"""Trains a network that draws random numbers, and prints a digest of its losses and weights for each seed given."""

import hashlib
import sys

import mxnet as mx
from mxnet.gluon import nn, rnn


def train(seed):
    mx.random.seed(seed)
    net = nn.HybridSequential()
    # Large enough for products and reductions to be split among threads.
    net.add(nn.Conv2D(32, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.3))
    net.add(nn.HybridLambda(lambda F, x: x.reshape((0, 0, -1))), rnn.LSTM(32, layout="NTC"), nn.Dense(4))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    digest = hashlib.sha256()
    for _ in range(4):
        with mx.autograd.record():
            loss = net(mx.nd.random.normal(shape=(32, 16, 16, 16))).square().mean()
        loss.backward()
        trainer.step(1)
        digest.update(loss.asnumpy().tobytes())
    for parameter in net.collect_params().values():
        digest.update(parameter.data().asnumpy().tobytes())
    return digest.hexdigest()


if __name__ == "__main__":
    print(*(train(int(seed)) for seed in sys.argv[1:]))
