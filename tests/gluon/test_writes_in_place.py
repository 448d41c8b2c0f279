"""Writes in place mean the same once a block is hybridized. Random programs of them are run both ways."""

import os
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd

PROGRAMS = int(os.environ.get("REGLUON_TEST_PROGRAMS", 15))
KEYS = ["0", "-1", "1:", ":1", ":", "::-1", "::2", "..., 0", "..., 1:", "None", "0, ..."]


def block_of(body, style="classic"):
    """A block with one parameter, whose code is `body(F, x, weight)`."""

    class Symbolic(gluon.HybridBlock):
        def hybrid_forward(self, F, x, weight):
            return body(F if style == "classic" else F.np, x, weight)

    class ForwardOnly(gluon.HybridBlock):
        def forward(self, x):
            return body(mx.np, x, self.weight.data())

    net = ForwardOnly() if style == "forward" else Symbolic()
    net.weight = net.params.get("weight", shape=(2, 3), init="ones")
    net.initialize()
    return net


def random_program(rng, style, writes_outside):
    """Source code that aliases, views, copies and writes arrays, and returns them all. It is run as it grows."""
    F = nd if style == "classic" else mx.np
    scope = {"F": F, "x": F.ones((2, 3)), "weight": F.ones((2, 3))}
    lines, names = [], ["x", "weight"] if writes_outside else []

    def add(line):
        exec(line, scope)
        lines.append(line)

    add("a = x * 2 + weight")
    names.append("a")
    for step in range(10):
        one, new = rng.choice(names), f"v{step}"
        shape = scope[one].shape
        other = rng.choice([name for name in names if scope[name].shape == shape])
        key = rng.choice([key for key in KEYS if shape and 0 not in eval(f"np.empty(shape)[{key}]").shape] or ["..."])
        derived = [one, f"{one}[{key}]", f"{one}[{key}]", f"{one}.reshape(-1)", f"{one}.T", f"{one}.detach()"]
        derived += [f"{one}.copy()", f"{one}.astype('float32', copy=False)"]
        written = [f"{one} += {other} * 1", f"{one} *= 2", f"{one}[{key}] = {step}", f"{one}[{key}] -= 3"]
        written += [f"{one}[{key}] = {other}[{key}] * 3", f"F.negative({other} * 1, out={one})"]
        if rng.random() < 0.5:
            add(f"{new} = {rng.choice(derived)}")
            names.append(new)
        else:
            add(rng.choice(written))
    results = ", ".join(f"{name} * 1" for name in names)
    return "def body(F, x, weight):\n" + "".join(f"    {line}\n" for line in [*lines, f"return [{results}]"])


@pytest.mark.parametrize("style", ["classic", "numpy", "forward"])
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_programs_agree_with_eager_calls(seed, style):
    writes_outside, seen = seed % 3 == 0, {}
    with mx.util.np_shape(style != "classic"), mx.util.np_array(style != "classic"), warnings.catch_warnings():
        warnings.filterwarnings("ignore" if writes_outside else "error", ".*runs eagerly")
        source = random_program(np.random.default_rng(seed), style, writes_outside)
        exec(source, scope := {})
        for hybridized in False, True:
            net = block_of(scope["body"], style)
            net.hybridize(hybridized)
            x = (nd if style == "classic" else mx.np).arange(6).reshape((2, 3))
            seen[hybridized] = [array.asnumpy() for _ in range(2) for array in (*net(x), x, net.weight.data())]
    for found, wanted in zip(seen[True], seen[False], strict=True):
        np.testing.assert_array_equal(found, wanted, source)
        assert found.shape == wanted.shape, source


def hybridized(body):
    net = block_of(body)
    net.hybridize()
    return net


@pytest.mark.filterwarnings("error")
def test_writes_to_intermediate_results_are_differentiated_and_exported(tmp_path):
    def body(F, x, weight):
        y = x * x
        y += weight
        y[0] = x[1] * 5
        parts = F.split(y, num_outputs=2, axis=0)
        parts[1] *= 2
        return F.concat(*parts, dim=0)

    net, x = hybridized(body), nd.arange(6).reshape((2, 3))
    x.attach_grad()
    with autograd.record():
        y = net(x)
    y.backward()
    assert_allclose(y.asnumpy(), [[15, 20, 25], [20, 34, 52]])
    assert_allclose(x.grad.asnumpy(), [[0, 0, 0], [17, 21, 25]])
    assert_allclose(net.weight.grad().asnumpy(), [[0, 0, 0], [2, 2, 2]])
    net.export(tmp_path / "net")
    loaded = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params")
    assert_allclose(loaded(x).asnumpy(), y.asnumpy())


def test_a_graph_that_would_lose_a_write_is_not_exported(tmp_path):
    def body(F, x, weight):
        weight += x
        return weight * 1

    net = hybridized(body)
    with pytest.warns(UserWarning, match=r"weight \+= x"):
        assert [net(nd.ones((2, 3))).max().asscalar() for _ in range(2)] == [2, 3]
    with pytest.raises(mx.MXNetError, match="does not own"):
        net.export(tmp_path / "net")


def test_a_loop_may_add_into_an_array_from_outside_it():
    def body(F, x, weight):
        total = F.sum(weight, axis=0)

        def step(row, states):
            nonlocal total
            total += row
            return row * 1, states

        F.contrib.foreach(step, x, [])
        return total * 1

    with pytest.warns(UserWarning, match="from outside"):
        assert hybridized(body)(nd.ones((2, 3))).asnumpy().tolist() == [4, 4, 4]


def test_an_update_operator_writes_its_state():
    def body(F, x, weight):
        momentum = F.zeros_like(x)
        F.sgd_mom_update(weight, x, momentum, lr=2, momentum=0.5)
        return momentum * 1

    with pytest.warns(UserWarning, match="overwrites its states"):
        assert_allclose(hybridized(body)(nd.ones((2, 3))).asnumpy(), -2)


def test_a_paused_write_changes_the_value_but_not_the_gradient():
    def body(F, x, weight):
        y = x * 2
        with autograd.pause():
            y *= 10
        return y + 1

    x = nd.ones((2, 3))
    x.attach_grad()
    with autograd.record(), pytest.warns(UserWarning, match="autograd"):
        y = hybridized(body)(x)
    y.backward()
    assert (y.max().asscalar(), x.grad.max().asscalar()) == (21, 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (lambda F, x, _: F.split(x, num_outputs=1)[0], lambda x: x),
        (lambda F, x, _: F.split(x, num_outputs=1)[0][1], lambda x: x[1]),
        (lambda F, x, _: F.concat(*F.split(x, num_outputs=1), x, dim=0), lambda x: np.tile(x, (2, 1))),
        (lambda F, x, _: F.split(x, num_outputs=3)[2:][0], lambda x: x[:, 2:]),
        (lambda F, x, _: sum(row for row in x) / len(x), lambda x: x.mean(0)),
    ],
)
def test_a_split_has_parts_and_anything_else_has_rows(body, wanted):
    net = hybridized(body)
    for rows in 2, 4:
        x = np.arange(3 * rows).reshape(rows, 3)
        assert_allclose(net(nd.array(x)).asnumpy(), wanted(x))
