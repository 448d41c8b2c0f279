"""Faults during a call raise, and the next call works. Other threads and processes disturb nothing."""

import multiprocessing
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd, sym
from safety.capped import Capped


def eagerly(function):
    return lambda *arrays: function(nd, *arrays)


def hybridized(function):
    block = gluon.nn.HybridLambda(function)
    block.hybridize(static_alloc=True)
    return block


def cached(function):
    return nd.CachedOp(function(sym, sym.var("x")))


def bound(function):
    graph = function(sym, sym.var("x"))
    return lambda x: graph.bind(mx.cpu(), [x]).forward()[0]


every_door = pytest.mark.parametrize("door", [eagerly, hybridized, cached, bound])


@every_door
def test_running_out_of_memory_raises(door):
    def scenario(_):
        call = door(lambda F, x: F.dot(x, x, transpose_b=True))
        for _ in range(2):
            with pytest.raises((MemoryError, mx.MXNetError), match="allocate"):
                call(nd.ones((1 << 15, 2)))
            assert (call(nd.ones((300, 2))).asnumpy() == 2).all()

    with Capped(scenario) as run:
        run(None)


@mx.operator.register("fussy_double")
class FussyProperties(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return FussyDouble()


class FussyDouble(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], self.double(in_data[0]))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], self.double(out_grad[0]))

    def double(self, x):
        if x.min() < 0:
            raise ValueError("a negative number")
        return 2 * x


@pytest.mark.parametrize("door", [eagerly, hybridized, cached])
@pytest.mark.parametrize(("value", "head"), [(-1, 1), (1, -1)], ids=["forward", "backward"])
def test_an_exception_in_a_custom_operator_is_raised(door, value, head):
    call = door(lambda F, x: F.Custom(x * 3, op_type="fussy_double") + 1)

    def step(value, head):
        x = nd.full(1, value)
        x.attach_grad()
        with autograd.record():
            y = call(x)
        y.backward(nd.full(1, head))
        return y.asscalar(), x.grad.asscalar()

    with pytest.raises(mx.MXNetError, match="a negative number"):
        step(value, head)
    assert not autograd.is_recording() and not autograd.is_training()
    assert step(1, 1) == (7, 6)


def count_up(F, x):
    """Reaches 3 from a number below, and otherwise runs for days."""
    return F.contrib.while_loop(lambda n: n != 3, lambda n: ([], [n + 1]), [x], max_iterations=10**15)[1][0]


@every_door
def test_ctrl_c_stops_a_long_loop(door):
    def scenario(_):
        call = door(count_up)
        assert call(nd.zeros(1)).asscalar() == 3
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                call(nd.full(1, 4))
            assert call(nd.ones(1)).asscalar() == 3

    with Capped(scenario, seconds=5) as run:
        run(None)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_a_block_that_has_run_works_in_another_process(method):
    net = gluon.nn.Dense(64, in_units=64)
    net.initialize(mx.init.One())
    net.hybridize()
    x = nd.ones((256, 64))
    assert (net(x).asnumpy() == 64).all()
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert (pool.apply_async(net, [x * 2]).get(timeout=300).asnumpy() == 128).all()


def test_a_program_exits_while_its_threads_compute_and_its_loader_has_workers():
    script = """if True:
        import threading
        import mxnet as mx
        call, running = mx.nd.CachedOp(mx.sym.dot(mx.sym.var("a"), mx.sym.var("b"))), threading.Event()
        def compute(x):
            while call(x, x) is not None:
                running.set()
        threading.Thread(target=compute, args=[mx.nd.ones((400, 400))], daemon=True).start()
        running.wait()
        batches = iter(mx.gluon.data.DataLoader(mx.nd.ones((99, 2)), batch_size=1, num_workers=2))
        print(next(batches).shape)
    """
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "(1, 2)\n", "")


def test_eight_threads_get_right_answers():
    soak = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "soak.py"))["soak"]
    assert [wrong for wrong, _ in soak(calls=400, threads=8)] == [0] * 10


def test_the_pooling_of_regions_has_a_second_derivative():
    x, whole_image = nd.arange(4).reshape(1, 1, 2, 2), nd.array([[0, 0, 0, 1, 1]])
    x.attach_grad()
    with autograd.record():
        mean = nd.contrib.ROIAlign(x, whole_image, pooled_size=(1, 1), spatial_scale=1)
        (slope,) = autograd.grad(mean**2, [x], create_graph=True)
    slope.backward()
    assert x.grad.asnumpy().ravel().tolist() == [0.5] * 4


@every_door
def test_a_size_beyond_64_bits_is_refused(door):
    with pytest.raises(mx.MXNetError, match="_arange.*cannot allocate"):
        door(lambda F, x: F.broadcast_add(x, F.arange(0, 3, 1e-30).sum()))(nd.ones(2))


def test_an_output_that_its_storage_type_cannot_hold_is_refused():
    with pytest.raises(mx.MXNetError, match=r"csr array cannot have the shape \(3, 5, 4\)"):
        sym.dot(*map(sym.var, "ab"), forward_stype="csr").bind(mx.cpu(), [nd.ones((3, 5, 2)), nd.ones((2, 4))])


@pytest.mark.parametrize("decompose", ["svd", "pinv"])
def test_singular_values_of_infinity_are_refused(decompose):
    def scenario(_):
        with pytest.raises(mx.MXNetError, match="infinity"):
            getattr(mx.np.linalg, decompose)(mx.np.array([[float("inf"), 1, 2], [1, 1, 3], [2, 5, 1]]))

    with Capped(scenario) as run:
        run(None)


@pytest.mark.parametrize("ignored", [float("inf"), float("nan"), 1e30])
def test_an_ignored_label_that_no_integer_equals_ignores_nothing(ignored):
    x = nd.zeros((2, 2))
    x.attach_grad()
    with autograd.record():
        out = nd.SoftmaxOutput(x, nd.array([0, 1]), use_ignore=True, ignore_label=ignored)
    out.backward()
    assert x.grad.asnumpy().tolist() == [[-0.5, 0.5], [0.5, -0.5]]
