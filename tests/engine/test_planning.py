"""What fusion and the memory planner achieve, and that the checker objects to plans that are wrong."""

from dataclasses import replace

import numpy as np
import pytest

from engine.differential import check, draw, listed, steps_run
from regluon import primitives as P
from regluon.backend import memory
from regluon.cpu import lowering
from regluon.cpu.target import target
from regluon.ir import Graph, placeholder
from regluon.plan.checker import PlanError, check_plan
from regluon.plan.memory import lay_out, lifetimes
from regluon.plan.schedule import schedule


def scheduled(function, *shapes, overwrites=None):
    inputs = [placeholder(shape, np.float32) for shape in shapes]
    graph = lowering.optimize(Graph(inputs, listed(function(*inputs))), False, target())
    return schedule(lowering.finish(lowering.pack(graph, (), target())), overwrites or {})


def channels_first_conv(x, w):
    return P.moveaxis(P.conv(P.moveaxis(x, 1, -1), P.transpose(w, (2, 3, 1, 0)), (), (1, 1)), -1, 1)


def test_a_residual_block_is_two_products_between_its_transposes():
    def block(x, w, mean, variance):
        def normalized(y):
            scale = P.rsqrt(variance * variance + 1)
            return y * scale - mean * scale

        first = P.relu(normalized(channels_first_conv(x, w)))
        return P.relu(normalized(channels_first_conv(first, w)) + first)

    data, parameters = [draw(1, 8, 9, 9)], [draw(8, 8, 3, 3), draw(8, 1, 1), draw(8, 1, 1)]
    names = [name.split("+")[0] for name in steps_run(block, data, parameters)]
    assert names == ["copy", "border", "product", "border", "product", "copy"]
    check(block, *data, *parameters, parameters=3)


@pytest.mark.parametrize("function", [lambda x: P.softmax(x * 2, 1), lambda x: P.normalize(x, 1, 0.1)[0] * x])
def test_a_row_is_normalized_in_one_kernel(function):
    assert len(steps_run(function, [draw(5, 40)])) == 1


def test_fusion_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("MXNET_USE_FUSION", "0")
    assert steps_run(lambda x: P.exp(P.sin(x)), [draw(4)]) == ["sin", "exp"]
    check(lambda x, w: P.softmax(P.relu(P.matmul(x, w) + 1), 1), draw(3, 4), draw(4, 5))


def chain(x, w):
    for _ in range(6):
        x = P.tanh(P.matmul(x, w)) + P.matmul(x, P.exp(w))
    return x


def test_memory_is_reused_and_updated_in_place():
    plan = scheduled(chain, (64, 16), (16, 16))
    assert lay_out(list(lifetimes(plan).values()), []).size <= 2 * 64 * 16 * 4 + 16 * 16 * 4
    assert len(scheduled(lambda total, x: total + x * x, (9,), (9,), overwrites={0: 0}).steps) == 1
    assert len(scheduled(lambda total: total[::-1] + 1, (9,), overwrites={0: 0}).steps) == 2


def test_the_checker_objects_to_every_overlap_of_live_buffers():
    plan = scheduled(chain, (64, 16), (16, 16))
    lives = lifetimes(plan)
    starts, size = lay_out(list(lives.values()), [])
    offsets = dict(zip(lives, starts))
    check_plan(plan, offsets, size, [])
    clashes = [(a, b) for a in lives for b in lives if lives[a].first < lives[b].first < lives[a].last]
    assert clashes
    for older, newer in clashes:
        with pytest.raises(PlanError):
            check_plan(plan, {**offsets, newer: offsets[older]}, 2 * size, [])
    with pytest.raises(PlanError, match="outside the arena"):
        check_plan(plan, offsets, size - 64, [])


def test_the_checker_objects_to_unsafe_accumulation_and_stray_regions():
    plan = scheduled(lambda total: total[::-1] + 1, (9,))
    with pytest.raises(PlanError, match="yet to read"):
        check_plan(replace(plan, overwrites={0: 0}), {}, 0, [])
    (step,) = plan.steps
    stray = replace(step, writes=(step.writes[0]._replace(offset=1),))
    with pytest.raises(PlanError, match="outside a buffer"):
        check_plan(replace(plan, steps=[stray]), {}, 0, [])


def test_a_large_arena_borrows_an_idle_block_that_is_larger(monkeypatch):
    monkeypatch.setattr(memory, "_pool", memory._Pool())
    byte = np.dtype(np.uint8)
    address = memory.allocate_arena(16 << 20, byte).ctypes.data
    borrowed = memory.allocate_arena(8 << 20, byte)
    assert borrowed.ctypes.data == address
    assert not np.shares_memory(memory.allocate_arena(8 << 20, byte), borrowed)


def test_a_small_block_is_lent_again_once_its_last_view_is_gone():
    first = memory.allocate((12_345,), np.dtype("f4"))
    address, view = first.ctypes.data, first[5:].data
    del first
    assert (other := memory.allocate((12_345,), np.dtype("f4"))).ctypes.data != address
    del view
    assert memory.allocate((12_345,), np.dtype("f4")).ctypes.data == address != other.ctypes.data
