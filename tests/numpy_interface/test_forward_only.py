"""Blocks that define only `forward`, which is traced on arrays."""

import copy
import zipfile

import numpy
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
import mxnet._deferred_compute as dc
from mxnet import autograd, gluon, np, npx
from mxnet.gluon import nn
from mxnet.gluon.block.graphs import MAX_GRAPHS

pytestmark = pytest.mark.filterwarnings("error")


class Traced(nn.HybridBlock):
    """A function as a hybridized block, which counts how often its code runs."""

    _unwatched = nn.HybridBlock._unwatched | {"_runs"}

    def __init__(self, function):
        super().__init__()
        self._function, self._runs = function, 0
        self.hybridize()

    def forward(self, *args):
        self._runs += 1
        return self._function(*args)


class Scaled(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(3, flatten=False)
        self.scale = gluon.Parameter(shape=(-1,), allow_deferred_init=True)

    def infer_shape(self, x):
        self.scale.shape = x.shape[-1:]

    def forward(self, x):
        return np.tanh(self.dense(x * self.scale.data(device=x.device)))


def network():
    net = nn.HybridSequential()
    net.add(nn.Dense(5), Scaled(), nn.BatchNorm(), Scaled())
    mx.random.seed(0)
    numpy.random.seed(0)
    net.initialize(mx.init.Normal(0.5), device=mx.cpu())
    return net


def data(*shape):
    return np.array(numpy.random.default_rng(0).standard_normal(shape), "float32")


def result_and_gradients(block, *inputs):
    for x in inputs:
        x.attach_grad()
    with autograd.record():
        y = block(*inputs)
        loss = (y * y).sum()
    loss.backward()
    parameters = [p for p in block.collect_params().values() if p.grad_req != "null"]
    return [array.asnumpy() for array in (y, *(x.grad for x in inputs), *(p.grad() for p in parameters))]


def assert_same_when_hybridized(block, *inputs):
    block.hybridize()
    hybridized = result_and_gradients(block, *inputs)
    block.hybridize(False)
    for found, wanted in zip(hybridized, result_and_gradients(block, *inputs), strict=True):
        assert_allclose(found, wanted, rtol=1e-3, atol=1e-4)


def test_a_network_learns_its_shapes_while_it_is_traced():
    assert_same_when_hybridized(network(), data(4, 2))


def test_code_that_reads_no_shape_is_traced_once():
    block = Traced(lambda x: x.reshape(-1)[1:].mean())
    assert [float(block(np.arange(size))) for size in (3, 5, 7)] == [1.5, 2.5, 3.5]
    assert block._runs == 1


def test_code_that_reads_a_shape_is_traced_for_each():
    block = Traced(lambda x: x.sum() / (x * 2).shape[0])
    assert [float(block(np.arange(size))) for size in (3, 5, 3, 5)] == [1, 2, 1, 2]
    assert block._runs == 2


def test_a_shape_read_inside_a_classic_parent_is_noticed():
    net = nn.HybridSequential()
    net.add(nn.Flatten(), Traced(lambda x: x + x.shape[1]))
    net.hybridize()
    assert [net(np.zeros((1, 2, size)))[0, 0].item() for size in (1, 3)] == [2, 6]


def test_shapes_that_lead_to_one_graph_share_it():
    block = Traced(lambda x: x + x.ndim)
    for size in range(1, MAX_GRAPHS + 5):
        assert block(np.zeros(size))[0] == 1
    assert block._runs == MAX_GRAPHS + 4


def test_too_many_graphs_run_eagerly():
    block = Traced(lambda x: x + len(x))
    with pytest.warns(UserWarning, match="different graphs"):
        assert all(block(np.zeros(size))[0] == size for size in range(1, MAX_GRAPHS + 2))


def accumulate(x):
    x += 1
    return x


@pytest.mark.parametrize(
    "function, line, wanted",
    [
        (lambda x: x if x.sum() > 0 else -x, "x.sum() > 0", 2),
        (lambda x: x * x.asnumpy().max(), "x.asnumpy()", 4),
        (lambda x: x * float(x[0]), "float(x[0])", 4),
        (accumulate, "x += 1", 3),
    ],
)
def test_reading_values_or_writing_an_argument_runs_eagerly_and_names_the_line(function, line, wanted):
    with pytest.warns(UserWarning, match=r"test_forward_only.py, line \d+") as caught:
        assert Traced(function)(np.array([2.0])).item() == wanted
    assert line in str(caught[0].message)


def test_on_classic_arrays_it_runs_at_every_call_and_can_still_be_exported(tmp_path):
    block, x = Traced(lambda x: mx.nd.relu(x.reshape((0, -1)) - mx.nd.arange(2))[1] / 2), mx.nd.ones((2, 1, 2))
    assert [block(x).asnumpy().tolist() for _ in range(2)] == [[0.5, 0]] * 2
    assert block._runs == 2
    graph_file, _ = block.export(tmp_path / "net")
    assert mx.sym.load(graph_file).eval(data=x)[0].asnumpy().tolist() == [0.5, 0]


class Lookup(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.table = np.array([10, 20])

    def forward(self, index):
        return self.table[index] + np.array([1])


def test_a_graph_follows_the_arrays_that_it_captured():
    block, index = Lookup(), np.array([1], "int32")
    block.hybridize()
    seen = [block(index).item()]
    block.table[1] = 30
    seen.append(block(index).item())
    block.table = np.array([0, 40])
    assert [*seen, block(index).item()] == [21, 31, 41]


def test_state_that_is_kept_between_calls_makes_a_block_run_eagerly():
    class Total(nn.HybridBlock):
        def forward(self, x):
            self.total = self.total + x
            return self.total

    block = Total()
    block.total = np.zeros(1)
    block.hybridize()
    with pytest.warns(UserWarning, match="keeps state"):
        assert [block(np.ones(1)).item() for _ in range(5)] == [1, 2, 3, 4, 5]


def test_an_array_that_outlives_its_trace_says_so():
    kept = []
    Traced(lambda x: kept.append(x * 2) or x + 1)(np.ones(1))
    with pytest.raises(mx.MXNetError, match="kept while it was traced"):
        kept[0].asnumpy()


class Doubling(autograd.Function):
    def forward(self, x):
        return x.copy()

    def backward(self, head):
        return 2 * head


def paused(x):
    with autograd.pause():
        scale = x.sum()
    return x * scale


def looping(x):
    outputs, _ = npx.foreach(lambda row, state: (row * state / len(row), np.tanh(state + row)), x, x[0])
    return outputs


def repeating(x):
    _, (_, power) = npx.while_loop(lambda i, y: i < 2, lambda i, y: (None, (i + 1, y * x)), (np.zeros(()), x), 5)
    return power


def branching(x):
    return npx.cond(lambda y: y.sum() > 0, lambda y: y * 2, lambda y: y * y, x)


@pytest.mark.parametrize(
    "function", [paused, looping, repeating, branching, lambda x: Doubling()(x), lambda x: x[x > 0] * x.detach().sum()]
)
def test_control_of_flow_and_of_gradients_survives_tracing(function):
    assert_same_when_hybridized(Traced(function), data(3, 2))


def test_parameters_go_by_attribute_path_even_in_copied_blocks():
    net = nn.HybridSequential()
    net.add(first := Scaled(), copy.deepcopy(first))
    net.initialize()
    assert list(net.collect_params("1.")) == ["1.scale", "1.dense.weight", "1.dense.bias"]
    assert_same_when_hybridized(net, data(2, 4))


def test_shared_parameters_are_trained_once():
    net = nn.HybridSequential()
    net.add(first := Scaled(), Scaled().share_parameters(first.collect_params()))
    net.initialize(mx.init.Normal(1))
    assert net[1].dense.weight is first.dense.weight
    net.hybridize()
    result_and_gradients(net, data(2, 3))
    wanted = (first.scale.data() - first.scale.grad()).asnumpy()
    gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1}).step(1)
    assert_allclose(first.scale.data().asnumpy(), wanted, rtol=1e-5)


def test_a_shape_that_nothing_gives_is_an_error():
    block = Traced(lambda x: x)
    block.weight = gluon.Parameter(allow_deferred_init=True)
    block.initialize()
    with pytest.raises(RuntimeError, match="infer_shape"):
        block(np.ones(1))


def test_export_follows_mxnet_two(tmp_path):
    net, x = network(), data(4, 2)
    net.hybridize()
    wanted = net(x).asnumpy()
    graph_file, weights_file = net.export(tmp_path / "net")
    assert {"arg:1.scale.npy", "aux:2.running_var.npy"} < set(zipfile.ZipFile(weights_file).namelist())
    imported = gluon.SymbolBlock.imports(graph_file, "data", weights_file, device=mx.cpu())
    outer = Traced(imported)
    outer.inner = imported
    for loaded in (imported, outer):
        assert type(loaded(x)) is np.ndarray
        assert_allclose(loaded(x).asnumpy(), wanted, rtol=1e-5)
    again = network()
    again.load_parameters(weights_file)
    assert_allclose(again(x).asnumpy(), wanted, rtol=1e-4, atol=1e-5)


def test_deferred_compute_gives_values_and_a_graph():
    x = np.array([1, 2, 3])
    dc.set_variable(x, mx.sym.var("x"))
    with dc.context():
        noise = np.random.uniform(size=3)
        shifted, tail = x + noise, x[1:] * 2
    assert not dc.is_deferred_compute()
    assert_allclose((shifted - noise).asnumpy(), [1, 2, 3], rtol=1e-6)
    assert dc.get_symbol(tail).eval(x=mx.nd.array([0, 5, 6]))[0].asnumpy().tolist() == [10, 12]
