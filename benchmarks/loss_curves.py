"""Check that hybridized training on regluon follows Apache MXNet's eager training, step for step.

usage: python benchmarks/loss_curves.py PYTHON_WITH_APACHE_MXNET [--steps 200] [NETWORK...]

Both sides run this file, so they have the same weights, batches and optimizer. Training amplifies rounding, so MXNet
also runs from weights that are one float32 step away: that shows how far two correct runs drift apart.
"""

import argparse
import json
import os
import subprocess
import sys

import numpy as np

import mxnet as mx
from mxnet.gluon import nn, rnn

BATCH, CLASSES = 32, 5
SWITCHED_OFF = "MXNET_MKLDNN_ENABLED", "MXNET_USE_MKLDNN_RNN", "MXNET_STORAGE_FALLBACK_LOG_VERBOSE"
TOLERANCE = 1e-3
"""A curve may differ by this much, or else by ten times MXNet's own drift."""


def mlp():
    return [nn.Dense(128, "relu"), nn.Dense(64, "tanh")], (64,), "sgd", {"learning_rate": 0.02, "momentum": 0.9}


def convolutional():
    layers = []
    for channels in 16, 32:
        layers += [nn.Conv2D(channels, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.Activation("relu")]
        layers += [nn.AvgPool2D()]
    return layers, (3, 12, 12), "sgd", {"learning_rate": 0.005, "momentum": 0.9, "wd": 1e-4}


def lstm():
    return [rnn.LSTM(32, layout="NTC")], (12, 8), "adam", {"learning_rate": 0.003}


NETWORKS = {"mlp": mlp, "convolutional": convolutional, "lstm": lstm}


def train(name, steps, hybridize=False, nudge=False):
    """The loss at each step, then the loss in inference mode, which depends on BatchNorm's moving statistics."""
    layers, shape, optimizer, options = NETWORKS[name]()
    random = np.random.RandomState(0)
    centres = random.randn(CLASSES, *shape) * 2 / np.sqrt(np.prod(shape))

    def batch():
        labels = random.randint(CLASSES, size=BATCH)
        return mx.nd.array(centres[labels] + random.randn(BATCH, *shape)), mx.nd.array(labels)

    net = nn.HybridSequential()
    net.add(*layers, nn.Dense(CLASSES))
    net.initialize()
    net(batch()[0])
    for weight in net.collect_params(".*weight").values():
        values = (random.randn(*weight.shape) / np.sqrt(np.prod(weight.shape[1:]))).astype("float32")
        weight.set_data(mx.nd.array(np.nextafter(values, np.float32(np.inf)) if nudge else values))
    criterion = mx.gluon.loss.SoftmaxCrossEntropyLoss()
    for block in net, criterion:
        block.hybridize(hybridize)
    trainer = mx.gluon.Trainer(net.collect_params(), optimizer, options)
    curve = []
    for step in range(steps + 1):
        data, labels = batch()
        with mx.autograd.record() if step < steps else mx.autograd.pause():
            loss = criterion(net(data), labels)
        if step < steps:
            loss.backward()
            trainer.step(BATCH)
        curve.append(float(loss.asnumpy().mean()))
    return curve


def reference(python, name, steps):
    """Apache MXNet's curve without oneDNN, and its curve from nudged weights."""
    environment = os.environ | dict.fromkeys(SWITCHED_OFF, "0") | {"PYTHONPATH": ""}
    command = [python, __file__, python, name, "--steps", str(steps), "--as-reference"]
    printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return np.array(json.loads(printed.splitlines()[-1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="an interpreter that has Apache MXNet 1.9.1")
    parser.add_argument("networks", nargs="*", default=list(NETWORKS), help=", ".join(NETWORKS))
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--as-reference", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.networks) - NETWORKS.keys():
        parser.error(f"no network is named {unknown.pop()}")
    if args.as_reference:
        if not hasattr(mx.base, "_LIB"):
            sys.exit(f"{args.python} imports regluon, not Apache MXNet")
        print(json.dumps([train(args.networks[0], args.steps, nudge=nudge) for nudge in (False, True)]))
        return
    print("| Network | First loss | Last loss | Largest difference | In inference | MXNet's own drift |")
    print("|---|---|---|---|---|---|")
    astray = []
    for name in args.networks:
        expected, nudged = reference(args.python, name, args.steps)
        gap, drift = abs(train(name, args.steps, hybridize=True) - expected), abs(nudged - expected).max()
        print(
            f"| {name} | {expected[0]:.3f} | {expected[-2]:.3f} | {gap[:-1].max():.1e} | {gap[-1]:.1e} | {drift:.1e} |"
        )
        if not gap.max() <= max(TOLERANCE, 10 * drift):
            astray.append(name)
    if astray:
        sys.exit(f"these do not follow MXNet: {', '.join(astray)}")


if __name__ == "__main__":
    main()
