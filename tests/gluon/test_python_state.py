"""A graph stands in only for the Python that it saw: attributes, overridden methods, counters and random draws."""

import copy
import functools
import gc
import random
import weakref
from collections import deque
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn, rnn

both_ways = pytest.mark.parametrize("hybridized", [False, True])


def ready(*layers, hybridized=True):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize()
    net.hybridize(hybridized)
    return net


def scaled_by(read, traces=None):
    """A block of a class of its own, which multiplies by `read(block)`."""

    class Scaled(gluon.HybridBlock):
        default = 1

        def method(self):
            return 1

        def hybrid_forward(self, F, x):
            if traces is not None:
                traces.append(F)
            return x * read(self)

    block = Scaled()
    block._private, block.function, block.items = 1, lambda: 1, [1, {"key": 1}]
    block.array, block.table = nd.ones(1), np.ones(2)
    block.config = SimpleNamespace(inner=SimpleNamespace(gain=1))
    block.long_list, block.long_array, block.queue = [1] * 1000, np.ones(1000), deque([1])
    block.nested, block.slotted = [[[[[1]]]]], Slotted()
    block.schedule = type("Schedule", (), {"value": 1, "__call__": lambda self: self.value})()
    block.bound, block.partial = Slotted().get, functools.partial(Slotted.get, Slotted())
    return block


class Slotted:
    __slots__ = ("value",)

    def __init__(self):
        self.value = 1

    def get(self):
        return self.value


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("read", "change"),
    [
        ("b._private", "b._private = 3"),
        ("b.default", "b.default = 3"),
        ("b.default", "type(b).default = 3"),
        ("getattr(b, 'new', 1)", "b.new = 3"),
        ("getattr(b, '_private', 3)", "del b._private"),
        ("b.function()", "b.function = lambda: 3"),
        ("b.method()", "b.method = lambda: 3"),
        ("b.method()", "type(b).method = lambda b: 3"),
        ("b.array.asscalar()", "b.array[:] = 3"),
        ("float(b.table[0])", "b.table *= 3"),
        ("b.items[0]", "b.items[0] = 3"),
        ("b.items[1]['key']", "b.items[1]['key'] = 3"),
        ("b.config.inner.gain", "b.config.inner.gain = 3"),
        ("b.long_list[700]", "b.long_list[700] = 3"),
        ("float(b.long_array[700])", "b.long_array[700] = 3"),
        ("b.nested[0][0][0][0][0]", "b.nested[0][0][0][0][0] = 3"),
        ("b.queue[-1]", "b.queue.append(3)"),
        ("b.slotted.value", "b.slotted.value = 3"),
        ("b.schedule()", "b.schedule.value = 3"),
        ("b.schedule()", "type(b.schedule).value = 3"),
        ("b.bound()", "b.bound.__self__.value = 3"),
        ("b.partial()", "b.partial.args[0].value = 3"),
    ],
)
def test_a_change_to_what_a_trace_read_is_seen(read, change):
    block = scaled_by(eval(f"lambda b: {read}"))
    net = ready(block)
    assert [net(nd.ones(1)).asscalar() for _ in range(2)] == [1, 1]
    exec(change, {"b": block})
    assert [net(nd.ones(1)).asscalar() for _ in range(2)] == [3, 3]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("read", "change"),
    [
        ("gain", "gain = 3"),
        ("sum(gain for _ in 'x')", "gain = 3"),
        ("helper()", "gain = 3"),
        ("helper()", "helper = lambda: 3"),
        ("options['gain']", "options['gain'] = 3"),
        ("module.gain", "module.gain = 3"),
    ],
)
def test_a_change_to_a_global_is_seen(read, change):
    script = {"gain": 1, "options": {"gain": 1}, "module": ModuleType("configuration")}
    exec("helper = lambda: gain; module.gain = 1", script)
    net = ready(scaled_by(eval(f"lambda b: {read}", script)))
    assert [net(nd.ones(1)).asscalar() for _ in range(2)] == [1, 1]
    exec(change, script)
    assert [net(nd.ones(1)).asscalar() for _ in range(2)] == [3, 3]


def test_a_change_to_a_closures_variable_is_seen():
    gain, net = 1, ready(nn.HybridLambda(lambda F, x: x * gain))
    for gain in 1, 2, 3:
        assert net(nd.ones(1)).asscalar() == gain


def test_blocks_that_write_to_one_log_do_not_make_each_other_stale():
    log = []
    nets = [ready(scaled_by(lambda b: 1, log)) for _ in range(2)]
    for net in nets * 3:
        net(nd.ones(1))
    assert len(log) == 2


def test_other_attributes_may_change_freely():
    block = scaled_by(lambda b: b._private, traces := [])
    net = ready(block)
    for step in range(3):
        net.step = block.step = block.items[0] = step
        block._private = 1
        net(nd.ones(1))
    assert len(traces) == 1


def test_a_child_that_is_made_anew_in_each_trace_does_not_make_it_stale():
    def with_new_child(block):
        block.child = nn.Flatten()
        return 1

    net = ready(scaled_by(with_new_child, traces := []))

    def call_in_both_modes():
        for scope in autograd.predict_mode, autograd.train_mode:
            with scope():
                net(nd.ones(1))
        return len(traces)

    assert call_in_both_modes() == call_in_both_modes()


def test_a_shallow_copy_has_graphs_of_its_own():
    block = scaled_by(lambda b: b._private)
    block.hybridize()
    block(nd.ones(1))
    twin = copy.copy(block)
    twin._private = 3
    assert (twin(nd.ones(1)).asscalar(), block(nd.ones(1)).asscalar()) == (3, 1)


def test_a_traced_network_is_freed_without_the_collector():
    net = ready(nn.Dense(2), nn.BatchNorm())
    net(nd.ones((2, 2)))
    gc.collect()
    alive = weakref.ref(net)
    del net
    assert alive() is None


def test_edits_to_the_layers_own_containers_are_seen():
    net, x = ready(nn.MaxPool1D(2), nn.Flatten()), nd.array([[[1, 3]]])
    assert net(x).asscalar() == 3
    net[0]._kwargs["pool_type"] = "avg"
    assert net(x).asscalar() == 2
    net._children["1"] = nn.HybridLambda("negative")
    assert net(x).asscalar() == -2


@both_ways
def test_edits_to_a_parameters_arrays_are_seen(hybridized):
    net, x = ready(nn.Dense(1, use_bias=False), hybridized=hybridized), nd.ones((1, 1))
    net(x)
    net[0].weight._data[0] = nd.array([[2]])
    assert net(x).asscalar() == 2
    net[0].weight._data = arrays = [nd.array([[3]])]
    assert net(x).asscalar() == 3
    arrays[0] = nd.array([[4]])
    assert net(x).asscalar() == 4


class Counting(gluon.HybridBlock):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


class Drawing(gluon.HybridBlock):
    def forward(self, x):
        return x * random.random() + np.random.rand()


class Skipping(nn.Swish):
    def forward(self, x):
        return x * 1 if random.random() < 0.5 else super().forward(x)


class Remembering(gluon.HybridBlock):
    previous = None

    def hybrid_forward(self, F, x):
        self.previous = x * 1 if self.previous is None else x + self.previous
        return self.previous * 1


class Tallying(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.tally = nd.zeros(1)

    def hybrid_forward(self, F, x):
        self.tally += 1
        return x * self.tally.asscalar()


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("ones", [nd.ones, mx.np.ones], ids=["classic", "numpy"])
@pytest.mark.parametrize("kind", [Counting, Drawing, Skipping, Remembering, Tallying])
def test_python_that_differs_from_call_to_call_runs_once_in_each(kind, ones, nested):
    def results(hybridized):
        random.seed(0)
        np.random.seed(0)
        net = ready(kind()) if nested else kind()
        net.hybridize(hybridized)
        return [net(ones(1)).asnumpy() for _ in range(8)]

    assert_allclose(results(True), results(False), rtol=1e-6)


def test_an_edit_to_a_list_among_the_arguments_reaches_the_caller():
    class Caching(gluon.HybridBlock):
        def hybrid_forward(self, F, x, cache):
            cache[0] = cache[0] + x
            return cache[0] * 1

    net, cache = Caching(), [nd.zeros(1)]
    net.hybridize()
    with pytest.warns(UserWarning, match="edits a list"):
        assert [net(nd.ones(1), cache).asscalar() for _ in range(3)] == [1, 2, 3]


@pytest.mark.filterwarnings("error")
def test_setting_up_in_the_first_call_leaves_a_graph():
    class Lazy(gluon.HybridBlock):
        gain = None

        def hybrid_forward(self, F, x):
            kinds.append(F)
            self.count = getattr(self, "count", 0) + 1
            if self.gain is None:
                self.gain = 2
            return F.identity(x * self.gain, name=f"step{self.count}")

    kinds, net = [], ready(Lazy())
    assert [net(nd.ones(1)).asscalar() for _ in range(3)] == [2, 2, 2]
    assert nd not in kinds and net[0].count == 1


def test_a_parameters_value_is_not_frozen_by_reading_it_in_python():
    block = scaled_by(lambda b: b.params.get("gain").data().asscalar())
    gain = block.params.get("gain", shape=(1,), init="ones")
    net = ready(block)
    with pytest.warns(UserWarning, match="needs the values"):
        net(nd.ones(1))
        gain.set_data(nd.array([3]))
        assert net(nd.ones(1)).asscalar() == 3


@both_ways
def test_a_parameter_that_computes_its_value_is_asked_at_each_call(hybridized):
    class Growing(gluon.Parameter):
        def data(self, ctx=None):
            return self._check_and_get(self._data, ctx) * next(factors)

    factors, layer = iter([2, 3]), nn.Dense(1, in_units=1, use_bias=False)
    layer.weight = Growing("growing", shape=(1, 1), init="ones")
    net = ready(layer, hybridized=hybridized)
    assert net(nd.array([[5]])).asscalar() == 10
    with autograd.record():
        y = net(nd.array([[5]]))
    y.backward()
    assert (y.asscalar(), layer.weight.grad().asscalar()) == (15, 15)


@both_ways
def test_a_blocks_own_infer_shape_is_asked(hybridized):
    class Told(gluon.HybridBlock):
        def infer_shape(self, x):
            asked.append(x.shape)
            self.gain.shape = x.shape

        def hybrid_forward(self, F, x, gain):
            return x * gain

    asked, net = [], Told()
    net.gain = net.params.get("gain", init="ones", allow_deferred_init=True)
    net.initialize()
    net.hybridize(hybridized)
    net(nd.ones(3))
    assert asked == [(3,)]


@both_ways
@pytest.mark.parametrize(
    ("kind", "arguments", "shape", "wanted"),
    [
        (rnn.RNNCell, (1,), (1, 1), 2),
        (rnn.LSTMCell, (1,), (1, 1), 2 * (2 * 2 + 2)),
        (gluon.contrib.rnn.Conv1DLSTMCell, ((1, 1), 1, 1, 1), (1, 1, 1), (2 / 2 + 2) / 2),
    ],
)
def test_a_cell_gets_its_activations_from_its_own_method(kind, arguments, shape, wanted, hybridized):
    class Shifted(kind):
        def _get_activation(self, F, inputs, activation, **kwargs):
            return inputs + 2

    cell = Shifted(*arguments)
    cell.initialize(mx.init.Zero())
    cell.hybridize(hybridized)
    assert cell(nd.ones(shape), cell.begin_state(1))[0].asscalar() == wanted


def test_a_symbol_block_in_half_precision_keeps_its_batch_statistics_whole():
    data = mx.sym.var("data")
    net = gluon.SymbolBlock(mx.sym.BatchNorm(mx.sym.FullyConnected(data, num_hidden=2, name="fc"), name="bn"), data)
    net.initialize()
    net(nd.ones((1, 3)))
    net.cast("float16")
    assert [name for name, value in net.params.items() if value.dtype == "float16"] == ["fc_weight", "fc_bias"]
    assert net(nd.ones((1, 3), dtype="float16")).dtype == np.float16


def test_a_slice_of_concurrent_branches_keeps_its_axis():
    net = gluon.contrib.nn.HybridConcurrent(axis=0)
    net.add(*(gluon.contrib.nn.Identity() for _ in range(3)))
    assert net[:2](nd.ones((1, 1))).shape == (2, 1)
