"""Times one workload on whatever `import mxnet` finds, and prints the result as a line of JSON.

usage: workloads.py NAME [--mkldnn]        (--mkldnn: real MXNet's fused inference back end)
Every step gets another input array, and waits for its result.
"""

import itertools
import json
import logging
import resource
import statistics
import sys
import time

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn
from mxnet.gluon.model_zoo import vision

STATIC = {"static_alloc": True, "static_shape": True}


def inputs(*shape):
    return itertools.cycle([mx.nd.array(np.random.randn(*shape)) for _ in range(2)])


def stack(*blocks):
    net = nn.HybridSequential()
    net.add(*blocks)
    return net


def mlp(*widths):
    return stack(*[nn.Dense(width, activation="relu") for width in widths[:-1]], nn.Dense(widths[-1]))


def pointwise(F, x):
    gelu = 0.5 * x * (1 + F.tanh(0.7978846 * (x + 0.044715 * x * x * x)))
    return gelu * F.sigmoid(x) + F.relu(x - 1)


class Encoder(gluon.HybridBlock):
    def __init__(self, width=256, heads=4):
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.query, self.key, self.value, self.mix, self.down = (nn.Dense(width, flatten=False) for _ in range(5))
        self.up = nn.Dense(4 * width, flatten=False)
        self.gelu, self.first_norm, self.second_norm = nn.GELU(), nn.LayerNorm(), nn.LayerNorm()

    def hybrid_forward(self, F, x):
        query, key, value = (
            layer(x).reshape((0, 0, self.heads, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
            for layer in (self.query, self.key, self.value)
        )
        scores = F.softmax(F.batch_dot(query, key, transpose_b=True) * self.scale)
        mixed = F.batch_dot(scores, value).reshape((-4, -1, self.heads, 0, 0))
        x = self.first_norm(x + self.mix(mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -1))))
        return self.second_norm(x + self.down(self.gelu(self.up(x))))


def transformer(*head):
    return stack(*[Encoder() for _ in range(4)], *head)


class Loop(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.cell, self.head = gluon.rnn.LSTMCell(64, input_size=64), nn.Dense(10, in_units=64)

    def hybrid_forward(self, F, x):
        _, (hidden, _) = F.contrib.foreach(self.cell, x, [F.zeros((16, 64)), F.zeros((16, 64))])
        return self.head(hidden)


def prepared(net, example, hybrid=True, **flags):
    net.initialize(mx.init.Xavier())
    if hybrid and "--mkldnn" in sys.argv:
        net.optimize_for(example, backend="MKLDNN", **flags)
    else:
        net.hybridize(hybrid, **flags)
    return net


def infer(net, shape, hybrid=True):
    xs = inputs(*shape)
    prepared(net, next(xs), hybrid, **STATIC)
    return lambda: net(next(xs)).wait_to_read()


def new_sizes():
    """A detector's life: each image has a size that the network has not met."""
    net = prepared(vision.mobilenet0_5().features, mx.nd.ones((1, 3, 224, 224)), static_alloc=True)
    sizes = (divmod(i, 160) for i in np.random.RandomState(0).permutation(160 * 160).tolist())
    return lambda: net(mx.nd.ones((1, 3, *(320 + extra for extra in next(sizes))))).wait_to_read()


def train(net, shape, batch_axis=0, hybrid=True, **flags):
    loss, batch = gluon.loss.SoftmaxCrossEntropyLoss(), shape[batch_axis]
    net.initialize(mx.init.Xavier())
    net.hybridize(hybrid, **STATIC, **flags)
    loss.hybridize(hybrid, **STATIC)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-4, "momentum": 0.9})
    xs, labels = inputs(*shape), mx.nd.array(np.random.randint(0, 10, batch))

    def step():
        with autograd.record():
            value = loss(net(next(xs)), labels)
        value.backward()
        trainer.step(batch)
        mx.nd.waitall()

    return step


def module_fit():
    """An epoch of 20 batches of the network of `mlp_train`."""
    net = mx.sym.SoftmaxOutput(mlp(256, 256, 10)(mx.sym.var("data")), name="softmax")
    batches, module = (
        mx.io.NDArrayIter(np.random.randn(1280, 784), np.random.randint(0, 10, 1280), 64),
        mx.mod.Module(net),
    )
    module.bind(batches.provide_data, batches.provide_label)
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer_params={"learning_rate": 1e-4, "momentum": 0.9})
    logging.disable(logging.WARNING)
    return lambda: module.fit(batches, num_epoch=1)


def recurrent(width, layers):
    last = nn.HybridLambda(lambda F, x: F.SequenceLast(x))
    return stack(gluon.rnn.LSTM(width, layers, input_size=width), last, nn.Dense(10))


def eager_op():
    xs = inputs(16, 16)
    return lambda: (next(xs) + next(xs)).wait_to_read()


IMAGE = (1, 3, 224, 224)
WORKLOADS = {
    "resnet18": lambda: infer(vision.resnet18_v1(), IMAGE),
    "resnet50": lambda: infer(vision.resnet50_v1(), IMAGE),
    "mobilenetv2": lambda: infer(vision.mobilenet_v2_1_0(), IMAGE),
    "transformer": lambda: infer(transformer(), (1, 128, 256)),
    "pointwise": lambda: infer(nn.HybridLambda(pointwise), (1024, 1024)),
    "tiny_mlp": lambda: infer(mlp(64, 64, 10), (1, 32)),
    "new_sizes": new_sizes,
    "mlp_train": lambda: train(mlp(256, 256, 10), (64, 784)),
    "loop_train": lambda: train(Loop(), (50, 16, 64), batch_axis=1),
    "transformer_train": lambda: train(
        transformer(nn.HybridLambda(lambda F, x: F.mean(x, axis=1)), nn.Dense(10)), (8, 128, 256)
    ),
    "resnet18_train": lambda: train(vision.resnet18_v1(classes=10), (16, 3, 112, 112)),
    "module_fit": module_fit,
    "rnn_train": lambda: train(recurrent(64, 1), (50, 16, 64), batch_axis=1),
    "rnn_train_wide": lambda: train(recurrent(512, 2), (35, 32, 512), batch_axis=1),
    "eager_op": eager_op,
    "eager_mlp_train": lambda: train(mlp(256, 256, 10), (64, 784), hybrid=False),
    "eager_resnet18": lambda: infer(vision.resnet18_v1(), IMAGE, hybrid=False),
}
LARGE_WORKLOADS = {
    "resnet50_train": lambda: train(vision.resnet50_v1(), (32, *IMAGE[1:])),
    "resnet50_train_checkpointed": lambda: train(vision.resnet50_v1(), (32, *IMAGE[1:]), checkpoint=True),
}


def timed(step, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    return (time.perf_counter() - start) / repeats


def measure(step, seconds=1.5):
    """The first and the median time of a step, in ms, and the process's peak memory."""
    first = timed(step)
    repeats, samples, end = max(1, int(0.02 / min(timed(step), timed(step)))), [], time.perf_counter() + seconds
    while time.perf_counter() < end or len(samples) < 3:
        samples.append(timed(step, repeats))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"first_ms": first * 1e3, "ms": statistics.median(samples) * 1e3, "mib": peak}


if __name__ == "__main__":
    print(json.dumps(measure((WORKLOADS | LARGE_WORKLOADS)[sys.argv[1]]())))
