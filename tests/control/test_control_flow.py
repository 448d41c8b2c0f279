"""foreach, while_loop and cond: a hybridized block gives what the eager Python loop gives."""

import json

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd, sym

pytestmark = pytest.mark.filterwarnings("error:.*runs eagerly")


class Lambda(gluon.HybridBlock):
    def __init__(self, function, hybrid=True, child=None):
        super().__init__()
        self.function, self.child = function, child
        self.initialize()
        self.hybridize(hybrid)

    def hybrid_forward(self, F, *inputs):
        return self.function(F, *inputs)


def close(found, expected):
    np.testing.assert_allclose(found.asnumpy(), getattr(expected, "asnumpy", lambda: expected)(), atol=1e-5, rtol=1e-5)


def arrays(steps=4):
    rng = np.random.default_rng(0)
    found = [nd.array(rng.uniform(0.1, 1, shape)) for shape in ((steps, 2), (2,), (2,))]
    for x in found:
        x.attach_grad()
    return found


def running_product(F, xs, s, w):
    doubled = w * 2
    outputs, state = F.contrib.foreach(lambda x, t: (F.sin(t) * doubled, t * x + w), xs, s)
    return [outputs, state]


def unused_arguments(F, xs, s, w):
    (outputs,), states = F.contrib.foreach(lambda x, t: ([x[0]], [t[1], t[0]]), [xs, xs * 2], [s, w])
    return [outputs, *states]


def halving(F, xs, s, w):
    outputs, (state, _) = F.contrib.while_loop(
        lambda t, _: F.sum(t) > 0.3, lambda t, u: (t * w, (t * 0.5, u)), [s + 1, xs], max_iterations=6
    )
    return [outputs, state]


def branch_in_loops(F, xs, s, w):
    def inner(x, t):
        following = F.contrib.cond(F.sum(x) > 0.8, lambda: t * x, lambda: F.cos(t) + w)
        return following, following

    return list(F.contrib.foreach(lambda x, t: F.contrib.foreach(inner, xs, t + x), xs, s))


PROGRAMS = [running_product, unused_arguments, halving, branch_in_loops]


@pytest.mark.parametrize("program", PROGRAMS)
def test_results_and_gradients_match_eager_code(program):
    blocks = Lambda(program, hybrid=False), Lambda(program)
    for steps in (4, 2):
        results = []
        for block in blocks:
            inputs = arrays(steps)
            with autograd.record():
                outputs = block(*inputs)
                loss = sum((y * y).sum() for y in outputs)
            loss.backward()
            results.append(outputs + [x.grad for x in inputs])
        for found, expected in zip(*results, strict=True):
            close(found, expected)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_graph_survives_its_file(program):
    text = sym.Group(program(sym, *map(sym.var, "xsw"))).tojson()
    loaded, inputs = sym.load_json(text), arrays()
    assert loaded.tojson() == text
    for found, expected in zip(loaded.eval(**dict(zip("xsw", inputs))), program(nd, *inputs), strict=True):
        close(found, expected)


@pytest.mark.parametrize("hybrid", [False, True])
def test_the_second_derivative_of_a_power(hybrid):
    cube = Lambda(lambda F, x: F.contrib.foreach(lambda _, t: ([], t * x), F.zeros((2, 1)), x)[1], hybrid)
    x = nd.array([2.0])
    x.attach_grad()
    with autograd.record():
        (slope,) = autograd.grad(cube(x), [x], create_graph=True)
    slope.backward()
    close(slope, [12])
    close(x.grad, [12])


def test_each_step_draws_anew_and_backward_sees_the_same_draws():
    block = Lambda(lambda F, xs: F.contrib.foreach(lambda x, t: (F.Dropout(x), t), xs, [])[0])
    xs = nd.ones((3, 64))
    xs.attach_grad()
    mx.random.seed(0)
    with autograd.record():
        first, second = block(xs), block(xs)
    first.backward()
    assert len(np.unique(nd.concat(first, second, dim=0).asnumpy(), axis=0)) == 6
    close(xs.grad, first)


@pytest.mark.parametrize("hybrid", [False, True])
def test_batch_norm_updates_its_statistics_at_each_step_that_runs_it(hybrid):
    norm = gluon.nn.BatchNorm(momentum=0.5, in_channels=1)

    def network(F, xs):
        return F.contrib.foreach(lambda x, t: (F.contrib.cond(F.sum(x) > 0, lambda: norm(x), lambda: x), t), xs, [])[0]

    with autograd.train_mode():
        Lambda(network, hybrid, norm)(nd.array([[[4], [4]], [[-9], [-9]], [[8], [8]]]))
    close(norm.running_mean.data(), [(4 / 2 + 8) / 2])


def test_slices_of_a_vector_have_one_element():
    outputs, total = Lambda(lambda F, x, s: F.contrib.foreach(lambda x, t: (t, t + x), x, s))(nd.arange(3), nd.ones(1))
    assert (outputs.asnumpy().tolist(), total.asscalar()) == ([[1], [1], [2]], 4)


def test_shapes_and_dtypes_are_inferred_through_a_body():
    def body(x, state):
        hidden = sym.FullyConnected(x, num_hidden=5, name="fc") + state
        return hidden, hidden

    outputs, _ = sym.contrib.foreach(body, sym.var("x"), sym.zeros((0, 5), dtype="float64"))
    assert outputs.infer_shape(x=(7, 2, 3)) == ([(7, 2, 3), (5, 3), (5,)], [(7, 2, 5)], [])
    assert outputs.infer_type(x="float64")[0] == [np.float64] * 3


def test_the_file_has_the_attributes_that_mxnet_reads():
    x, s, w = map(sym.var, "xsw")
    outputs, _ = sym.contrib.while_loop(lambda i, j: i < w, lambda i, j: (j, [i + 1, j]), [x, s], 5)
    node = json.loads(outputs.tojson())["nodes"][-1]
    assert (node["op"], len(node["subgraphs"])) == ("_while_loop", 2)
    assert node["attrs"] == {
        **{"cond_input_locs": "[0, 1]", "func_input_locs": "[2, 0]", "func_var_locs": "[1, 0]"},
        **{"max_iterations": "5", "num_args": "5", "num_out_data": "1", "num_outputs": "3"},
    }


@pytest.mark.parametrize("key, value", [("in_data_locs", "[7]"), ("num_outputs", "3"), ("num_out_data", "2")])
def test_a_malformed_loop_is_refused(key, value):
    graph = json.loads(running_product(sym, *map(sym.var, "xsw"))[0].tojson())
    graph["nodes"][-1]["attrs"][key] = value
    with pytest.raises(mx.MXNetError, match="_foreach is malformed"):
        sym.load_json(json.dumps(graph))


@pytest.mark.parametrize(
    "program, message",
    [
        (lambda F, xs, s, w: F.contrib.foreach(lambda x, t: ([], F.concat(t, x, dim=0)), xs, s)[1], "states change"),
        (lambda F, xs, s, w: F.contrib.foreach(lambda x, t: (x[0], t), [xs, s], [])[0], "one length"),
        (lambda F, xs, s, w: F.contrib.cond(s, lambda: s, lambda: w), "one element"),
        (lambda F, xs, s, w: F.contrib.cond(F.sum(s), lambda: xs, lambda: w), "one branch gives"),
    ],
)
def test_misuse_is_explained(program, message):
    with pytest.raises(mx.MXNetError, match=message):
        sym.Group([program(sym, *map(sym.var, "xsw")), sym.var("y")]).eval(**dict(zip("xswy", arrays() * 2)))


@pytest.mark.parametrize("F, x", [(nd, nd.ones(1)), (sym, sym.var("x"))])
def test_a_while_loop_needs_a_limit_and_all_its_variables_back(F, x):
    with pytest.raises(ValueError, match="needs max_iterations"):
        F.contrib.while_loop(lambda i: i, lambda i: ([], i), x)
    with pytest.raises(ValueError, match="expected 2 loop variables"):
        F.contrib.while_loop(lambda i, j: i, lambda i, j: ([], i), [x, x], 3)


def test_a_symbolic_foreach_refuses_a_state_that_it_never_reads():
    with pytest.raises(AssertionError, match="ignores number 1"):
        sym.contrib.foreach(lambda x, t: (x, [t[0], x]), sym.var("x"), [sym.var("a"), sym.var("b")])


def test_a_body_with_data_dependent_shapes_runs_eagerly():
    def positive_sums(F, xs):
        return F.contrib.foreach(lambda x, t: (F.sum(F.contrib.boolean_mask(x, x > 0)), t), xs, [])[0]

    with pytest.warns(UserWarning, match="depends on the data"):
        close(Lambda(positive_sums)(nd.array([[1, -2], [3, 4]])), [[1], [7]])
