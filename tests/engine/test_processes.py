"""Loaded kernels, threads, forks, signals and exits. Each case runs in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
from regluon import primitives as P
from regluon.runtime import CachedGraph, Tensor

graph = CachedGraph(lambda xs, scope: [P.relu(P.matmul(xs[0], xs[1]) - 1)])

def compute(size=200):
    (result,) = graph.run([Tensor(np.ones((size, 200), "f4")), Tensor(np.ones((200, 200), "f4"))])
    assert result.shape == (size, 200) and (result == 199).all()
"""


def start(code, **environment):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.Popen(command, env={**os.environ, "OMP_NUM_THREADS": "3", **environment}, stderr=subprocess.PIPE)


def succeed(process):
    try:
        errors = process.communicate(timeout=240)[1].decode()
    finally:
        process.kill()
    assert process.returncode == 0, errors


def test_kernels_can_be_unloaded_while_plans_keep_theirs():
    succeed(
        start("""
        import gc
        from regluon.cpu import jit
        compute()
        CachedGraph(lambda xs, scope: [P.exp(xs[0])]).run([Tensor(np.ones(5))])
        jit.load.cache_clear()
        gc.collect()
        compute()
    """)
    )


def test_an_evicted_kernel_that_only_a_cycle_holds_is_freed_safely():
    succeed(
        start("""
        import gc
        from regluon.cpu import jit
        for function in (P.exp, P.sin, P.tanh):
            cycle = [CachedGraph(lambda xs, scope: [function(xs[0])])]
            cycle.append(cycle)
            cycle[0].run([Tensor(np.ones(5))])
            jit.load.cache_clear()
            del cycle
            gc.collect()
        compute()
    """)
    )


def test_a_signal_handler_may_compute_draw_and_raise_at_any_point():
    succeed(
        start("""
        from regluon.runtime import KeyStream, allocate
        keys, drawn, is_armed = KeyStream(0), [], False
        def draw():
            drawn.append(int(keys.reserve(1)))
            return allocate((1 << 14 + len(drawn) % 9,), np.dtype("f4"))
        def handle(*_):
            compute(), draw()
            signal.setitimer(signal.ITIMER_REAL, 1e-4)
            if is_armed and len(drawn) % 3 == 0:
                raise TimeoutError
        signal.signal(signal.SIGALRM, handle)
        handle()
        while len(drawn) < 20_000:
            try:
                is_armed = True
                assert not np.shares_memory(draw(), draw())
                is_armed = False
            except TimeoutError:
                is_armed = False
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        assert len(set(drawn)) == len(drawn)
    """)
    )


def test_the_pool_starts_after_the_main_thread_has_returned():
    succeed(
        start("""
        import atexit
        done = []
        atexit.register(lambda: os._exit(0 if done else 1))
        threading.Thread(target=lambda: (threading.main_thread().join(), done.append(compute()))).start()
    """)
    )


def test_the_pool_has_real_threads_under_gevent():
    pytest.importorskip("gevent")
    succeed(
        start("""
        import gevent.monkey
        gevent.monkey.patch_all()
        gevent.joinall([gevent.spawn(compute, size) for size in (200, 300)], raise_error=True)
    """)
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
@pytest.mark.parametrize("before", ["", "compute()"])
def test_graphs_run_where_executable_memory_is_forbidden(before):
    succeed(
        start(f"""
        import ctypes
        {before}
        ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)  # PR_SET_MDWE, which holds for this process alone.
        compute(300)
        assert CachedGraph(lambda xs, scope: [xs[0] * 3]).run([Tensor(np.ones(1))])[0] == 3
    """)
    )


def test_forks_while_another_thread_builds_and_computes_and_exit_with_it_alive():
    succeed(
        start("""
        def churn():
            for size in range(1, 10**6):
                compute(size % 400 + 1)
                CachedGraph(lambda xs, scope: [xs[0] * size]).run([Tensor(np.ones(3))])
        threading.Thread(target=churn, daemon=True).start()
        for size in range(12):
            time.sleep(0.02)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                compute(500 + size)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """)
    )


def test_threads_share_the_pool_and_a_graph():
    succeed(
        start("""
        from concurrent.futures import ThreadPoolExecutor
        list(ThreadPoolExecutor(8).map(compute, [size % 97 + 1 for size in range(1500)]))
    """)
    )


def test_an_interrupt_stops_an_endless_loop_and_the_next_call_works():
    succeed(
        start("""
        from regluon.ir import Graph, placeholder
        from regluon.primitives.control import Scan
        state = placeholder((4,), "f4")
        body = Graph([state], [P.sin(state)])
        endless = CachedGraph(lambda xs, scope: Scan(body, xs[1].shape[0] * 10**15, 1, 0)(xs[0]))
        endless.run([Tensor(np.ones(4, "f4")), Tensor(np.ones(0))])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 1)
        try:
            endless.run([Tensor(np.ones(4, "f4")), Tensor(np.ones(1))])
            sys.exit("the loop ended")
        except KeyboardInterrupt:
            compute()
    """)
    )


@pytest.mark.parametrize("exponent", [50, 70])
def test_running_out_of_memory_raises_and_the_next_call_works(exponent):
    succeed(
        start(f"""
        try:
            CachedGraph(lambda xs, scope: [P.broadcast_to(xs[0], (2**{exponent},)) + 1]).run([Tensor(np.ones(1))])
            sys.exit("it was allocated")
        except MemoryError:
            compute()
    """)
    )


@pytest.mark.skipif(not os.environ.get("REGLUON_LARGE_TESTS"), reason="needs 9 GB; set REGLUON_LARGE_TESTS=1")
def test_more_than_two_to_the_31_elements():
    succeed(
        start("""
        def function(xs, scope):
            x, wide = xs[0], P.cast(xs[0], "i8")
            picked = P.take(P.reshape(x, (-1,)), P.constant([2**31 + 2**20 - 1]))
            return [x + 1, P.transpose(x), P.reduce_sum(wide), P.argmax(P.reshape(x, (-1,)), 0), picked]
        x = np.ones((2**11 + 1, 2**20), "i1")
        x[-1, -1] = 9
        more, turned, total, place, picked = CachedGraph(function).run([Tensor(x)])
        assert (more[-1, -2:].tolist(), turned[-1, -2:].tolist()) == ([2, 10], [1, 9])
        assert (total, place, picked[0]) == (x.size + 8, x.size - 1, 9)
    """)
    )
