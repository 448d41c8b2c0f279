"""A hybridized block accepts what eager code does, gives the same answers, and notices when it is changed."""

import copy
import pickle
import sys
import warnings
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.block.graphs import MAX_GRAPHS

pytestmark = pytest.mark.filterwarnings("error:.*runs eagerly")


class Traced(gluon.HybridBlock):
    """Runs `body`, hybridized, and counts how often on symbols and on arrays."""

    _unwatched = gluon.HybridBlock._unwatched | {"_traces", "_eager_calls"}

    def __init__(self, body, **children):
        super().__init__()
        self._body, self._traces, self._eager_calls = body, 0, 0
        for name, child in children.items():
            setattr(self, name, child)
        self.initialize()
        self.hybridize()

    def hybrid_forward(self, F, *args, **kwargs):
        self._traces += F is mx.sym
        self._eager_calls += F is nd
        return self._body(F, *args, **kwargs)


def times(factor, **options):
    return nn.Dense(1, use_bias=False, weight_initializer=mx.init.Constant(factor), **options)


def sequence(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize()
    net.hybridize()
    return net


def one():
    return nd.ones((1, 1))


def test_new_shapes_and_new_weights_need_no_new_trace():
    layer = times(2)
    net = Traced(lambda F, x: layer(x), layer=layer)
    assert net(one()).asscalar() == 2
    layer.weight.set_data(nd.array([[5]]))
    assert_allclose(net(nd.ones((3, 1))).asnumpy(), np.full((3, 1), 5))
    assert (net._traces, net._eager_calls) == (1, 0)


def test_scalars_none_and_keywords_are_traced_once_each():
    net = Traced(lambda F, x, scale=1, shift=None: x * scale if shift is None else x * scale + shift)
    for _ in range(2):
        assert net(one()).asscalar() == 1
        assert net(one(), 3).asscalar() == 3
        assert net(one(), 4, None).asscalar() == 4
        assert net(shift=one() * 10, x=one() * 2, scale=3).asscalar() == 16
    assert (net._traces, net._eager_calls) == (4, 0)


def test_nested_arguments_and_results():
    Pair = namedtuple("Pair", "sum rest")
    net = Traced(
        lambda F, xs, more: Pair(sum(xs) + more["a"], {"parts": F.split(F.tile(xs[0], (1, 2)), 2), "n": len(xs)})
    )
    for count in (1, 3):
        result = net([one()] * count, {"a": one(), "unused": one()})
        assert (result.sum.asscalar(), result.rest["n"]) == (count + 1, count)
        assert [part.shape for part in result.rest["parts"]] == [(1, 1), (1, 1)]


def test_a_number_that_keeps_changing_stops_being_traced():
    net = Traced(lambda F, x, k: x if k else x * 0)
    assert [net(one(), k).asscalar() for k in range(MAX_GRAPHS + 5)] == [0] + [1] * (MAX_GRAPHS + 4)
    assert (net._traces, net._eager_calls) == (MAX_GRAPHS, 5)


def test_code_may_branch_on_the_autograd_mode():
    net = Traced(lambda F, x: x * (2 if autograd.is_training() else 3))
    for _ in range(2):
        assert net(one()).asscalar() == 3
        with autograd.record():
            assert net(one()).asscalar() == 2


@pytest.mark.parametrize(
    ("body", "extra"), [(lambda F, x: x * x.shape[0], ()), (lambda F, x, table: x * float(table[0]), (np.full(1, 2),))]
)
def test_what_cannot_be_traced_runs_eagerly_and_says_so(body, extra):
    with pytest.warns(UserWarning, match="runs eagerly"):
        assert_allclose(Traced(body)(nd.ones(2), *extra).asnumpy(), [2, 2])


def test_arithmetic_broadcasts_as_it_does_eagerly():
    layer = times(1)
    centre = Traced(lambda F, x: x - F.mean(x, axis=1, keepdims=True))
    assert centre(one()).asscalar() == 0
    assert_allclose(centre(nd.array([[1, 3]])).asnumpy(), [[-1, 1]])
    deferred = Traced(lambda F, x, y: layer(x * y), layer=layer)
    assert deferred(nd.array([[1, 3]]), one() * 2).asscalar() == 8
    assert centre._eager_calls == deferred._eager_calls == 0


def test_branches_of_different_shapes_run_eagerly():
    net = Traced(lambda F, x: F.contrib.cond(x.sum() > 0, lambda: F.tile(x, 2), lambda: x * 1))
    with pytest.warns(UserWarning, match="runs eagerly"):
        assert [net(nd.array([sign])).shape for sign in (1, -1)] == [(2,), (1,)]


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
@pytest.mark.parametrize("index", [0, -1, 1, slice(2), slice(None, None, -1)], ids=str)
def test_indexing_picks_rows_as_it_does_eagerly(index, shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    result = Traced(lambda F, x: x[index] * 2)(nd.array(values))
    assert result.asnumpy().tolist() == np.atleast_1d(values[index] * 2).tolist()


def test_a_fault_in_the_users_code_is_raised_as_it_is():
    with pytest.raises(ZeroDivisionError):
        Traced(lambda F, x: x * (1 / 0))(one())


def test_arrays_and_symbols_or_contexts_cannot_be_mixed():
    net = Traced(lambda F, x, y: x + y)
    for args in [(one(), mx.sym.var("y")), (None, None), (one(), one().as_in_context(mx.cpu(1)))]:
        with pytest.raises(ValueError, match="Traced"):
            net(*args)


def test_changes_deep_inside_are_seen_by_the_next_call():
    layer = times(2)
    inner = nn.HybridSequential()
    inner.add(layer)
    net = sequence(inner)
    assert net(one()).asscalar() == 2
    inner.add(nn.HybridLambda("negative"))
    assert net(one()).asscalar() == -2
    layer.weight = gluon.Constant("replacement", [[7]])
    layer.weight.initialize()
    assert net(one()).asscalar() == -7
    layer.weight.cast("float64")
    assert net(one().astype("float64")).dtype == np.float64


def test_reinitializing_and_freezing_are_seen_by_the_next_call():
    net, x = sequence(times(2), times(3)), one()
    net(x)
    net[0].weight.initialize(mx.init.Constant(5), force_reinit=True)
    net[1].weight.grad_req = "null"
    with autograd.record():
        y = net(x)
    y.backward()
    assert (y.asscalar(), net[0].weight.grad().asscalar()) == (15, 3)


def test_a_changed_setting_is_seen_by_the_next_call():
    inner = Traced(lambda F, x: x * inner.gain)
    inner.gain = 2
    net = sequence(inner)
    assert net(one()).asscalar() == 2
    inner.gain = 2
    net(one())
    inner.gain = 3
    assert (net(one()).asscalar(), inner._traces) == (3, 2)


@pytest.mark.parametrize("hybridized", [False, True])
def test_threads_share_a_deferred_network_from_its_first_call(hybridized):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(5):
            net = sequence(*(nn.Dense(2) for _ in range(4)))
            net.hybridize(hybridized)
            with ThreadPoolExecutor(4) as pool:
                results = list(pool.map(net, [one()] * 8))
            for result in results:
                assert_allclose(result.asnumpy(), net(one()).asnumpy(), rtol=1e-6)
    finally:
        sys.setswitchinterval(interval)


def test_each_context_uses_its_own_copy():
    net, contexts = times(2), [mx.cpu(0), mx.cpu(1)]
    net.initialize(ctx=contexts)
    net.hybridize()
    for value, ctx in enumerate(contexts, 3):
        with autograd.record():
            y = net(nd.full((1, 1), value, ctx=ctx))
        y.backward()
        assert y.context == ctx
    assert [grad.asscalar() for grad in net.weight.list_grad()] == [3, 4]


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_batch_in_shared_or_pinned_memory_needs_no_move(hybridized):
    net = sequence(times(2))
    net.hybridize(hybridized)
    for ctx in mx.Context("cpu_shared"), mx.cpu_pinned():
        assert net(nd.ones((1, 1), ctx=ctx)).asscalar() == 2


def test_a_size_that_depends_on_data_is_still_inferred():
    layer = times(1)
    net = Traced(lambda F, x, keep: layer(F.contrib.boolean_mask(x, keep)), layer=layer)
    for _ in range(3):
        assert net(nd.array([[1, 2], [3, 4]]), nd.array([0, 1])).asscalar() == 7
    assert net._eager_calls <= 1


def test_an_error_names_the_node_and_the_block():
    inner = nn.HybridSequential()
    inner.add(nn.Dense(2, in_units=1), nn.Dense(2, in_units=5, prefix="misfit_"))
    with pytest.raises(mx.MXNetError, match=r"(?s)misfit_fwd.*in block \w+\.0\.1 \(Dense\)"):
        sequence(inner)(one())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_has_its_own_weights_and_gradients(duplicate):
    net = sequence(times(2))
    net(one())
    twin = duplicate(net)
    twin[0].weight.set_data(nd.array([[5]]))
    with autograd.record():
        y = twin(one() * 3)
    y.backward()
    assert (net(one()).asscalar(), y.asscalar()) == (2, 15)
    assert (net[0].weight.grad().asscalar(), twin[0].weight.grad().asscalar()) == (0, 3)


def test_an_operator_hook_sees_each_result():
    net, seen = sequence(times(2, prefix="a_"), times(3, prefix="b_")), []
    net(one())
    net.register_op_hook(lambda name, op, array: seen.append((name, op, array.asscalar())))
    net(one())
    assert seen == [(b"a_fwd_output", b"FullyConnected", 2), (b"b_fwd_output", b"FullyConnected", 6)]


def test_optimize_for_prepares_a_graph_without_running_it(tmp_path):
    layer = times(2)
    net = Traced(lambda F, x: layer(x), layer=layer)
    with pytest.raises(ValueError, match="backend"):
        net.optimize_for(one())
    net.optimize_for(one(), backend="MKLDNN")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        net.export(tmp_path / "m")
    assert (net(one()).asscalar(), net._traces, net._eager_calls) == (2, 1, 0)


def test_autograd_scopes_inside_a_block_mean_what_they_do_eagerly():
    def paused(F, x):
        with autograd.pause():
            first, second = F.split(x * x, 2, axis=0)
        return x * F.broadcast_like(first + second, x)

    def predicting(F, x):
        with autograd.predict_mode():
            return F.Dropout(x, p=0.9)

    x, net = nd.array([1, 2]), Traced(paused)
    x.attach_grad()
    with autograd.record():
        y = net(x)
    y.backward()
    assert x.grad.asnumpy().tolist() == [5, 5] and net._eager_calls == 0
    with autograd.record(), pytest.warns(UserWarning, match="training switched"):
        assert Traced(predicting)(x).asnumpy().tolist() == [1, 2]


def test_a_loss_layer_in_a_graph_prescribes_its_gradient_behind_an_eager_block_grad():
    x = nd.zeros((1, 2))
    x.attach_grad()
    with autograd.record():
        y = nd.BlockGrad(Traced(lambda F, x, label: F.SoftmaxOutput(x, label))(x, nd.ones(1)))
    y.backward()
    assert_allclose(x.grad.asnumpy(), [[0.5, -0.5]])
