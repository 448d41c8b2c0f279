"""The sample table. Each module in `rows/` lists `ROWS` for one family, and `test_table.py` puts them to the test."""

import importlib
import pkgutil
from collections import Counter
from pathlib import Path

import numpy as np


class Row:
    """An operator, small inputs and attributes, and an independent answer.

    `expected` maps the inputs, as NumPy arrays, to the output or a tuple of outputs. Where no formula gives them, as
    for random operators, `holds(outputs, *inputs)` asserts their properties instead.

    Inputs given as float64 are also run as float32, and their gradients are compared with finite differences. `wrt`
    narrows that to some positions, or to none. An operator that prescribes its gradient gives `gradient(head, *inputs)`
    instead, with a result for each position. `training` selects the mode, and other keywords are attributes.
    """

    def __init__(
        self, op, inputs, expected=None, *, holds=None, wrt=None, gradient=None, training=False, tolerance=1e-4, **attrs
    ):
        assert expected or holds, f"a row for {op} needs an answer"
        self.op, self.inputs, self.attrs = op, [np.asarray(x) for x in inputs], attrs
        self.expected, self.holds, self.gradient = expected, holds, gradient
        self.training, self.tolerance = training, tolerance
        self.wrt = [i for i, x in enumerate(self.inputs) if x.dtype == np.float64] if wrt is None else list(wrt)

    def inputs_as(self, dtype):
        return [x.astype(dtype if x.dtype == np.float64 else x.dtype) for x in self.inputs]


class Bad:
    """A call that must raise an MXNetError which names the operator and matches `message`."""

    def __init__(self, op, inputs, message, **attrs):
        self.op, self.message, self.attrs = op, message, attrs
        self.inputs = [x.astype(np.float32) if x.dtype == np.float64 else x for x in map(np.asarray, inputs)]


class Scenario:
    """An operator that does not fit a row, such as one with a subgraph. `use` runs it on arrays made from `inputs`."""

    def __init__(self, op, inputs, use, expected):
        self.op, self.inputs, self.use, self.expected = op, [np.asarray(x, np.float32) for x in inputs], use, expected


class Draw:
    """Seeded inputs. Calling it gives normal ones."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)

    def __call__(self, *shape):
        return self.random.standard_normal(shape)

    def between(self, low, high, *shape):
        return self.random.uniform(low, high, shape)

    def indices(self, count, *shape, dtype=np.float32):
        return self.random.integers(count, size=shape).astype(dtype)


def load():
    """Every entry, under a name such as `products-dot-2`."""
    entries, seen = {}, Counter()
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("rows"))]):
        for entry in importlib.import_module(f"ops.rows.{module.name}").ROWS:
            entries[f"{module.name}-{entry.op}-{seen[entry.op]}"] = entry
            seen[entry.op] += 1
    return entries
