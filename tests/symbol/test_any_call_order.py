"""Random networks under random sequences of calls, with every output, statistic and gradient checked against NumPy.

REGLUON_TEST_NETWORKS and REGLUON_TEST_CALLS make the run longer.
"""

import os
from typing import Any, NamedTuple

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from symbol.random_networks import WIDTH, as_symbol, evaluate, random_steps

NETWORKS = int(os.environ.get("REGLUON_TEST_NETWORKS", 4))
CALLS = int(os.environ.get("REGLUON_TEST_CALLS", 80))
DATA = ("x", "flag")
FLAGS = [
    {},
    {"inline_limit": 0, "checkpoint": True},
    {"static_alloc": True},
    {"static_alloc": True, "static_shape": True},
]


class Pending(NamedTuple):
    """A forward pass that can still be differentiated."""

    values: dict
    training: bool
    masks: list
    requests: dict
    grads: dict
    backward: Any
    owner: Any


class Session:
    """One network, reached through CachedOps and an executor that all share its parameters."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.steps = random_steps(rng)
        self.symbol = as_symbol(self.steps)
        self.names = self.symbol.list_inputs()
        self.states = self.symbol.list_auxiliary_states()
        self.learned = [name for name in self.symbol.list_arguments() if name != "flag"]
        # A few choices that recur, so that plans are reused as well as built.
        self.request_choices = [
            {name: rng.choice(["write", "add", "null"]) for name in self.learned} | {rng.choice(self.learned): request}
            for request in ("write", "add")
        ]
        self.ops = [self.cached_op(FLAGS[i], split) for i, split in zip(rng.permutation(4), (True, False))]
        self.arrays = {name: self.draw(name) for name in self.names if name not in DATA}
        self.pending = []
        self.new_requests()

    def cached_op(self, flags, split):
        data = [i for i, name in enumerate(self.names) if name in DATA or not split]
        others = [i for i in range(len(self.names)) if i not in data]
        return nd.CachedOp(self.symbol, [*flags.items(), ("data_indices", data), ("param_indices", others)])

    def draw(self, name, batch=None):
        if name == "flag":
            return nd.array([self.rng.integers(-1, 3)])
        if name.startswith("weight"):
            return nd.array(self.rng.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)))
        if name.startswith(("var", "gamma")):
            return nd.array(self.rng.uniform(0.5, 1, WIDTH))
        return nd.array(self.rng.normal(0, 0.5, (batch, WIDTH) if name == "x" else WIDTH))

    def new_data(self, batch=None):
        batch = batch or self.rng.integers(1, 9)
        return {name: self.draw(name, batch) for name in DATA if name in self.names}

    def check_forward(self, arrays, training, run):
        values = {name: array.asnumpy().astype(np.float64) for name, array in arrays.items()}
        results = run()
        output, *masks = (result.asnumpy() for result in (results if isinstance(results, list) else [results]))
        for mask in masks:
            assert set(np.unique(mask)) <= ({0, 2} if training else {1})
        expected, updated = evaluate(self.steps, values, training, masks)
        np.testing.assert_allclose(output, expected, rtol=2e-3, atol=2e-3)
        for name, array in arrays.items():
            np.testing.assert_allclose(array.asnumpy(), updated[name], rtol=1e-3, atol=1e-4, err_msg=name)
        if training and self.states:  # Passes in inference mode read the statistics that this one overwrote.
            self.pending = [call for call in self.pending if call.training]
        return values, masks, results[0] if isinstance(results, list) else results

    def call(self):
        training, recording = map(bool, self.rng.integers(2, size=2))
        op, requests, arrays = self.ops[self.rng.integers(2)], self.requests, self.arrays | self.new_data()
        if requests["x"] != "null":
            arrays["x"].attach_grad(requests["x"])
        with (autograd.record if recording else autograd.pause)(train_mode=training):
            values, masks, output = self.check_forward(arrays, training, lambda: op(*map(arrays.get, self.names)))
        if recording:
            grads = {name: arrays[name].grad for name in self.learned if requests[name] != "null"}

            def backward(head):
                output.backward(head, retain_graph=True, train_mode=training)

            self.pending = [*self.pending[-5:], Pending(values, training, masks, requests, grads, backward, op)]

    def forward(self):
        executor, training = self.executor, bool(self.rng.integers(2))
        self.pending = [call for call in self.pending if call.owner is not None]
        data = self.new_data(executor.arg_dict["x"].shape[0])
        values, masks, _ = self.check_forward(self.arrays | data, training, lambda: executor.forward(training, **data))
        grads = {name: executor.grad_dict[name] for name in self.learned}
        self.pending.append(Pending(values, training, masks, self.requests, grads, executor.backward, None))

    def backward(self):
        if not self.pending:
            return self.call()
        call = self.pending[self.rng.integers(len(self.pending))]
        for grad in call.grads.values():
            grad[:] = 1
        head = self.rng.normal(size=call.values["x"].shape)
        call.backward(nd.array(head))
        for name, grad in call.grads.items():
            found = grad.asnumpy() - (call.requests[name] != "write")
            if call.requests[name] == "null":
                assert not found.any(), name
                continue
            direction = self.rng.normal(size=grad.shape)
            nudged = call.values | {name: call.values[name] + 1e-20j * direction}
            slope = (evaluate(self.steps, nudged, call.training, call.masks)[0].imag * head).sum() * 1e20
            assert abs((found * direction).sum() - slope) <= 2e-3 * (1 + np.linalg.norm(found)), name

    def reshape(self):
        self.executor = self.executor.reshape(True, True, **{k: v.shape for k, v in self.new_data().items()})

    def new_weights(self):
        self.pending = []
        for name, array in self.arrays.items():
            if self.rng.random() < 0.5:
                array.reshape(-1)[:] = self.draw(name).reshape(-1)  # Through a view, which caches must notice too.

    def new_requests(self):
        self.requests = self.request_choices[self.rng.integers(2)]
        self.arrays = {name: array.copy() for name, array in self.arrays.items()}
        for name in self.arrays.keys() & self.learned:
            if self.requests[name] != "null":
                self.arrays[name].attach_grad(self.requests[name])
        arrays = self.arrays | self.new_data()
        grads = {name: nd.zeros_like(arrays[name]) for name in self.learned}
        previous = getattr(self, "executor", None)
        self.executor = self.symbol.bind(mx.cpu(), arrays, grads, self.requests, arrays, shared_exec=previous)


@pytest.mark.parametrize("seed", range(NETWORKS))
def test_calls_in_any_order_agree_with_numpy(seed):
    session = Session(seed)
    mx.random.seed(seed)
    weights = {"call": 6, "forward": 3, "backward": 6, "reshape": 1, "new_weights": 1, "new_requests": 1}
    for action in session.rng.choice([name for name, count in weights.items() for _ in range(count)], CALLS):
        getattr(session, action)()
