"""The networks of `gpu.py` in PyTorch, at its best: channels last, tuned cuDNN, TensorFloat-32 and fused SGD."""

import itertools

import torch
from torch import nn


def normalized(inputs, outputs, kernel, stride=1):
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    """Strided in its first convolution, as Gluon's version 1 is."""

    def __init__(self, inputs, outputs, stride):
        super().__init__()
        narrow = outputs // 4
        reducing, mixing = normalized(inputs, narrow, 1, stride), normalized(narrow, narrow, 3)
        self.branch = nn.Sequential(*reducing, nn.ReLU(True), *mixing, nn.ReLU(True), *normalized(narrow, outputs, 1))
        self.shortcut = nn.Sequential(*(normalized(inputs, outputs, 1, stride) if inputs != outputs else []))

    def forward(self, x):
        return (self.branch(x) + self.shortcut(x)).relu_()


def resnet50():
    widths = [64] + [256] * 3 + [512] * 4 + [1024] * 6 + [2048] * 3
    blocks = [Bottleneck(a, b, 2 if b == 2 * a else 1) for a, b in itertools.pairwise(widths)]
    stem = [*normalized(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    net = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))
    return net.to(memory_format=torch.channels_last)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def transformer():
    encoders = [nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True) for _ in range(4)]
    return nn.Sequential(*encoders, Function(lambda x: x.mean(1)), nn.Linear(256, 10))


def chain(x):
    gelu = 0.5 * x * (1 + (0.7978846 * (x + 0.044715 * x * x * x)).tanh())
    return gelu * x.sigmoid() + (x - 1).relu()


NETWORKS = {"resnet50": resnet50, "transformer": transformer, "pointwise": lambda: Function(chain)}


def card(device):
    return torch.cuda.get_device_name() if device == "cuda" else device


def step(kind, network, shape, device, compiled):
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    net = NETWORKS[network]().to(device).train(kind == "train")
    layout = torch.channels_last if len(shape) == 4 else torch.contiguous_format
    batches = itertools.cycle([torch.randn(shape, device=device).contiguous(memory_format=layout) for _ in range(2)])
    run, wait = torch.compile(net) if compiled else net, getattr(torch, device).synchronize

    def infer():
        with torch.no_grad():
            run(next(batches))
        wait()

    if kind == "infer":
        return infer
    labels = torch.randint(10, shape[:1], device=device)
    optimizer = torch.optim.SGD(net.parameters(), 1e-4, momentum=0.9, fused=True)

    def train():
        nn.functional.cross_entropy(run(next(batches)), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        wait()

    return train
