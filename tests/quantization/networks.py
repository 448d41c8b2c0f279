"""Small networks with every pattern that quantizing treats specially, and seeded weights for them."""

import json

import numpy as np

import mxnet as mx
from mxnet import sym


def conv(x, name, **attrs):
    return sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=8, name=name, **attrs)


def residual_network():
    x = sym.BatchNorm(conv(sym.var("data"), "stem", no_bias=True), fix_gamma=False, name="stem_norm")
    x = sym.Pooling(sym.relu(x), kernel=(2, 2), stride=(2, 2), name="pool")
    inner = sym.clip(conv(x, "depthwise", num_group=8), 0, 6)
    x = sym.Activation(x + sym.BatchNorm(conv(inner, "mix"), name="mix_norm"), "relu")
    x = sym.concat(sym.LeakyReLU(conv(x, "left")), sym.relu(conv(x, "right")), name="join")
    x = sym.flatten(sym.Pooling(x, kernel=(2, 2), pool_type="avg", name="mean"))
    return sym.FullyConnected(sym.relu(sym.FullyConnected(x, num_hidden=32, name="hidden")), num_hidden=10, name="out")


def attention_network():
    x = sym.var("data")
    packed = sym.FullyConnected(x, num_hidden=48, flatten=False, name="project")
    weights = sym.softmax(sym.contrib.interleaved_matmul_selfatt_qk(packed, heads=2))
    mixed = sym.contrib.interleaved_matmul_selfatt_valatt(packed, weights, heads=2)
    hidden = sym.LeakyReLU(sym.FullyConnected(mixed + x, num_hidden=16, flatten=False, name="hidden"), act_type="gelu")
    return sym.FullyConnected(hidden, num_hidden=4, flatten=False, name="out")


class Sample:
    """A network, its weights, and data to calibrate on."""

    def __init__(self, symbol, shape):
        random = np.random.default_rng(0)

        def invented(name, shape):
            if name.endswith("var"):
                return random.uniform(0.5, 1.5, shape)
            return random.standard_normal(shape) * (np.prod(shape[1:]) ** -0.5 if name.endswith("weight") else 1)

        arguments, _, states = symbol.infer_shape(data=shape)
        self.arguments, self.states = (
            {name: mx.nd.array(invented(name, size)) for name, size in zip(names, sizes)}
            for names, sizes in ((symbol.list_arguments(), arguments), (symbol.list_auxiliary_states(), states))
        )
        self.symbol, self.data = symbol, self.arguments.pop("data")
        self.checkpoint = self.symbol, self.arguments, self.states

    def quantized(self, function=mx.contrib.quantization.quantize_model_mkldnn, **options):
        usual = {"calib_mode": "naive", "calib_data": mx.io.NDArrayIter(self.data, batch_size=len(self.data))}
        return function(*self.checkpoint, **usual | {"quantized_dtype": "auto"} | options)

    def error(self, checkpoint, data=None):
        data = self.data if data is None else data
        return relative_error(predict(checkpoint, data), predict(self.checkpoint, data))


def predict(checkpoint, data):
    symbol, arguments, states = checkpoint
    return symbol.bind(mx.cpu(), arguments | {"data": data}, aux_states=states, grad_req="null").forward()[0].asnumpy()


def relative_error(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def nodes_of(symbol):
    """The records of its operators, by name."""
    return {node["name"]: node for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"}


def operators_of(symbol):
    return [node["op"].removeprefix("_contrib_") for node in nodes_of(symbol).values()]
