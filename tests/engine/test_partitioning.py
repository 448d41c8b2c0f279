"""That plans for many threads would keep them busy, wake no more than the work is worth, and change no result."""

import os
import subprocess
import sys

import numpy as np
import pytest

from engine.differential import cached, check, draw
from engine.test_chains import block, scheduled
from regluon import primitives as P
from regluon.cpu.chaining import chain_steps
from regluon.cpu.selection import select_kernel
from regluon.cpu.target import target
from regluon.ir import ceil_div
from regluon.plan.steps import Chain
from regluon.runtime import Tensor


def tasks_of(function, *shapes):
    """Of the step that computes the most."""
    launches = [select_kernel(step, target()) for step in scheduled(function, *shapes).steps]
    return max(launches, key=lambda launch: launch.flops).tasks


@pytest.mark.parametrize("threads", [8, 16, 64])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (P.conv, [(1, 7, 7, 2048), (1, 1, 2048, 512)]),
        (P.conv, [(1, 14, 14, 1024), (1, 1, 1024, 256)]),
        (P.conv, [(1, 56, 56, 256), (1, 1, 256, 64)]),
        (lambda x, w: P.conv(x, w, (), (1, 1)), [(1, 28, 28, 256), (3, 3, 256, 256)]),
        (lambda x, w: P.conv(x, w, (), (1, 1)), [(1, 7, 7, 1024), (3, 3, 1024, 1024)]),
        (lambda x, w: P.conv(x, w, (), (1, 1), (), 144), [(4, 56, 56, 144), (3, 3, 1, 144)]),
        (P.matmul, [(128, 1024), (1024, 1024)]),
        (P.matmul, [(12, 384, 64), (12, 64, 384)]),
        (lambda x: P.softmax(x, 2), [(12, 384, 384)]),
    ],
)
def test_a_large_step_keeps_most_threads_busy(monkeypatch, function, shapes, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    tasks = tasks_of(function, *shapes)
    assert tasks / (ceil_div(tasks, threads) * threads) >= 0.6


@pytest.mark.parametrize(("size", "fewest", "most"), [(1 << 12, 1, 1), (1 << 16, 3, 6), (1 << 20, 24, 40)])
def test_a_small_step_wakes_few_threads(monkeypatch, size, fewest, most):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    assert fewest <= tasks_of(lambda x: x + 1, (size,)) <= most


@pytest.mark.parametrize(("batch", "threads"), [(16, 8), (16, 16), (65, 16), (4, 16), (16, 64), (1, 64)])
def test_a_chain_leaves_no_thread_without_a_part(batch, threads):
    chains = [step.op for step in chain_steps(block(batch), threads).steps if isinstance(step.op, Chain)]
    assert chains or batch < threads
    assert all(sum(x.count for x in chain.series if not x.is_shared) >= 0.75 * threads for chain in chains)


def network(x, w, v):
    features = P.max_pool(P.relu(P.conv(x, w, (), (1, 1))), (2, 2), (2, 2))
    return P.softmax(P.conv(features, v), 3), P.reduce_sum(features, (0, 1, 2))


def run_network():
    graph, weights = cached(network), (Tensor(draw(3, 3, 32, 48)), Tensor(draw(1, 1, 48, 200)))
    return np.concatenate([x.ravel() for x in graph.run([Tensor(draw(6, 40, 40, 32))], weights)])


def test_plans_for_any_count_of_threads_give_the_same_bits(monkeypatch):
    expected = run_network()
    for threads in 1, 5, 64:
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        np.testing.assert_array_equal(run_network(), expected)


def test_a_pool_of_many_threads_runs_every_task(tmp_path):
    code = (
        "import sys, numpy; from engine.test_partitioning import run_network;"
        "numpy.save(sys.argv[1], [run_network() for _ in range(4)])"
    )
    settings = {"OMP_NUM_THREADS": "19", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code, tmp_path / "results"], env=os.environ | settings, check=True)
    assert (np.load(tmp_path / "results.npy") == run_network()).all()


@pytest.mark.parametrize(("threads", "rows"), [(2, 64), (2, 14), (2, 26), (3, 39), (4, 52)])
def test_rows_that_are_dealt_in_equal_blocks(guarded_kernels, monkeypatch, threads, rows):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    check(lambda x, w: P.relu(P.matmul(x, w)), draw(rows, 600), draw(600, 40), parameters=1)
