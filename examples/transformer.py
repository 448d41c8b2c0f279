"""Train a small Transformer to predict the next character of a text, and let it write.

usage: python examples/transformer.py [TEXT_FILE] [--steps N] [--prompt TEXT]

It is written as for MXNet 2.0: on `mx.np` arrays, with blocks that define only `forward`. The text defaults to the
language reference that ships with Python.
"""

import argparse
import math
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy

import mxnet as mx
from mxnet import autograd, gluon, np, npx
from mxnet.gluon import nn

CONTEXT = 64
BATCH_SIZE = 16
WIDTH, HEADS, LAYERS = 96, 4, 2
LEARNING_RATE = 4e-3
REPORT_EVERY = 100


class CausalAttention(nn.HybridBlock):
    """Lets each position look at itself and those before it."""

    def __init__(self):
        super().__init__()
        self.project = nn.Dense(3 * WIDTH, flatten=False)
        self.mix = nn.Dense(WIDTH, flatten=False)

    def forward(self, x):
        batch, length, _ = x.shape
        projected = self.project(x).reshape(batch, length, 3, HEADS, -1)
        queries, keys, values = projected.transpose(2, 0, 3, 1, 4)
        scores = queries @ keys.swapaxes(-1, -2) / math.sqrt(WIDTH // HEADS)
        positions = np.arange(length)
        weights = npx.masked_softmax(scores, positions[:, None] >= positions)
        return self.mix((weights @ values).swapaxes(1, 2).reshape(batch, length, WIDTH))


class Layer(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.attend = nn.HybridSequential()
        self.attend.add(nn.LayerNorm(), CausalAttention())
        self.transform = nn.HybridSequential()
        self.transform.add(
            nn.LayerNorm(), nn.Dense(4 * WIDTH, flatten=False), nn.GELU(), nn.Dense(WIDTH, flatten=False)
        )

    def forward(self, x):
        x = x + self.attend(x)
        return x + self.transform(x)


class Transformer(nn.HybridBlock):
    """Maps (batch, length) characters to scores for the character after each."""

    def __init__(self, alphabet_size):
        super().__init__()
        self.embed = nn.Embedding(alphabet_size, WIDTH)
        self.positions = gluon.Parameter("positions", shape=(CONTEXT, WIDTH))
        self.layers = nn.HybridSequential()
        self.layers.add(*(Layer() for _ in range(LAYERS)), nn.LayerNorm())
        self.score = nn.Dense(alphabet_size, flatten=False)

    def forward(self, characters):
        x = self.embed(characters) + self.positions.data()[: characters.shape[1]]
        return self.score(self.layers(x))


def draw_batch(codes, random):
    """Passages of the text, and the same passages one character later."""
    starts = random.integers(len(codes) - CONTEXT, size=(BATCH_SIZE, 1))
    passages = np.array(codes[starts + numpy.arange(CONTEXT + 1)])
    return passages[:, :-1], passages[:, 1:]


def train(net, training, held_out, steps, random):
    schedule = mx.lr_scheduler.CosineScheduler(steps, LEARNING_RATE, warmup_steps=steps // 20)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": LEARNING_RATE, "lr_scheduler": schedule})
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    cross_entropy.hybridize()
    tests = [draw_batch(held_out, random) for _ in range(8)]
    start = time.perf_counter()
    for step in range(1, steps + 1):
        characters, following = draw_batch(training, random)
        with autograd.record():
            loss = cross_entropy(net(characters), following)
        loss.backward()
        trainer.step(BATCH_SIZE)
        if step % REPORT_EVERY == 0 or step == steps:
            bits = sum(float(cross_entropy(net(x), y).mean()) for x, y in tests) / len(tests) / math.log(2)
            print(f"Step {step:4}: {bits:.2f} bits for each held-out character ({time.perf_counter() - start:.0f} s)")


def continue_text(net, codes, count, random, temperature=0.6):
    """`codes` and `count` more. The window is padded on the right, which no earlier position can see."""
    codes = list(codes)
    for _ in range(count):
        window = codes[-CONTEXT:]
        scores = net(np.array([window + [0] * (CONTEXT - len(window))], dtype="int32"))[0, len(window) - 1]
        chances = npx.softmax(scores.astype("float64"), temperature=temperature).asnumpy()
        codes.append(random.choice(len(chances), p=chances))
    return codes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text_file", nargs="?", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--prompt", default="The ")
    options = parser.parse_args()
    text = options.text_file.read_text(errors="replace") if options.text_file else "\n".join(topics.values())
    if len(text) < 20 * CONTEXT or not options.prompt:
        parser.error(f"it needs a prompt, and a text of at least {20 * CONTEXT} characters")
    alphabet = sorted(set(text + options.prompt))
    code_of = {character: code for code, character in enumerate(alphabet)}
    codes = numpy.array([code_of[character] for character in text], numpy.int32)
    print(f"{len(text):,} characters, {len(alphabet)} different ones")

    npx.set_np()
    mx.random.seed(0)
    random = numpy.random.default_rng(0)
    net = Transformer(len(alphabet))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    split = len(codes) * 9 // 10
    train(net, codes[:split], codes[split:], options.steps, random)
    written = continue_text(net, [code_of[character] for character in options.prompt], 400, random)
    print("".join(alphabet[code] for code in written))


if __name__ == "__main__":
    main()
