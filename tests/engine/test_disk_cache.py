"""What is kept on disk is used only for the very same request, and a bad entry costs only a rebuild."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import regluon
from engine.differential import cached, check, draw
from regluon import primitives as P
from regluon.backend import disk_cache
from regluon.cpu import CPU, codegen, target
from regluon.ir import GraphError
from regluon.runtime import CachedGraph, Tensor, executable_cache


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """An empty cache, and a list that gains an item for each graph that is compiled."""
    monkeypatch.setenv("REGLUON_CACHE", str(tmp_path))
    monkeypatch.delenv("REGLUON_DEBUG", raising=False)
    monkeypatch.setattr(executable_cache, "_small_writes", itertools.count())
    graphs, compile_graph = [], CPU.compile
    monkeypatch.setattr(CPU, "compile", lambda *arguments: graphs.append(arguments[0]) or compile_graph(*arguments))
    return graphs


def layer(x, w):
    return P.tanh(P.matmul(x, P.exp(w)) * 0.1)


def test_a_second_graph_compiles_nothing_in_any_mode_or_at_any_size(compiled):
    for is_warm in (False, True):
        graph = cached(layer)
        for rows in (3, 5, 8):
            check(layer, draw(rows, 6), draw(6, 4), graph=graph, parameters=1)
        assert bool(compiled) != is_warm
        compiled.clear()


def test_a_new_backward_routine_is_made_from_a_stored_program(compiled):
    x, total = draw(7), Tensor(np.ones(7, "f4"))
    for add in (False, True):
        compiled.clear()
        _, frame = cached(lambda x: P.sin(P.exp(x))).record([Tensor(x)], (), True, (True,))
        frame.backward([np.ones(7, "f4")], [total], [add])
    assert len(compiled) == 1
    np.testing.assert_allclose(total.array, 2 * np.cos(np.exp(x)) * np.exp(x), rtol=1e-4)


def scaled_gradient(factor):
    return lambda x: P.custom_vjp(x + 1, [x], lambda grad, out, x: [grad * factor])


@pytest.mark.parametrize(
    "function",
    [
        lambda k: lambda x: x * float(k),
        lambda k: lambda x: x + P.constant(np.r_[np.zeros(2000), k], "f4")[-6:],
        lambda k: lambda x: 1 / P.pad(x, [(0, 0), (0, 1)], 0.0 if k == 2 else -0.0),
        lambda k: lambda x: P.reduce_sum(x, k - 2),
        lambda k: lambda x: (lambda a, b: a - b if k == 2 else b - a)(P.sin(x), P.cos(x)),
        scaled_gradient,
    ],
    ids=["scalar", "constant", "sign of zero", "attribute", "wiring", "prescribed gradient"],
)
def test_graphs_that_differ_in_one_detail_do_not_share_an_entry(compiled, function):
    for k in (2, 3):
        check(function(k), draw(6, 6))


def test_inputs_modes_and_updates_are_in_the_key(compiled):
    def build(inputs, scope):
        if scope.training:
            scope.update(inputs[1], inputs[1] + 1)
        return [inputs[0] * P.exp(inputs[1])]

    for dtype, shape, training, data in (
        ("f4", 3, 0, 2),
        ("f8", 3, 0, 2),
        ("f4", 4, 0, 2),
        ("f4", 3, 1, 2),
        ("f4", 3, 0, 1),
    ):
        tensors = [Tensor(np.ones(shape, dtype)), Tensor(np.zeros(shape, dtype))]
        compiled.clear()
        (result,) = CachedGraph(build).run(tensors[:data], tuple(tensors[data:]), bool(training))
        assert compiled and (result == 1).all() and (tensors[1].array == training).all()


def change_target(monkeypatch, **fields):
    changed = target.target()._replace(**fields)
    monkeypatch.setattr(target, "_describe", lambda instruction_set: changed)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setenv("OMP_NUM_THREADS", "7"),
        lambda patch: patch.setenv("REGLUON_DISABLE", "winograd"),
        lambda patch: patch.setenv("REGLUON_DISABLE", "simplify"),
        lambda patch: patch.setenv("MXNET_USE_FUSION", "0"),
        lambda patch: patch.setattr(disk_cache, "_ENGINE", b"another release"),
        lambda patch: change_target(patch, registers=15),
        lambda patch: change_target(patch, llvm_version=()),
    ],
    ids=["threads", "winograd", "simplify", "fusion", "engine", "processor", "llvm"],
)
def test_the_machine_and_the_switches_are_in_the_key(compiled, monkeypatch, change):
    check(P.exp, draw(5), gradients=False)
    change(monkeypatch)
    check(P.exp, draw(5), gradients=False)
    assert len(compiled) == 2


def test_any_change_to_the_engines_source_changes_its_digest(tmp_path, monkeypatch):
    copy = shutil.copytree(regluon.__path__[0], tmp_path / "engine", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(regluon, "__path__", [str(copy)])
    before = disk_cache._engine_digest()
    with open(copy / "transforms" / "fusion.py", "a") as file:
        file.write("#")
    assert disk_cache._engine_digest() != before


def test_a_stored_program_keeps_its_guards(compiled, monkeypatch):
    optimize = CPU.optimize

    def optimize_for_even_sizes(graph, training):
        bool(graph.inputs[0].shape[0] % 2 == 0)
        return optimize(graph, training)

    monkeypatch.setattr(CPU, "optimize", optimize_for_even_sizes)
    for sizes, builds in ((2, 4), 2), ((2, 4, 6), 0), ((2, 4, 5), 1):
        graph = cached(P.exp)
        compiled.clear()
        for size in sizes:
            check(P.exp, draw(size), graph=graph, gradients=False)
        assert len(compiled) == builds


def test_a_stored_program_calls_the_functions_of_the_graph_at_hand(compiled):
    def function(host_function):
        return lambda x: P.check(P.host("step", host_function, [x + 1], x.type), x < 9, "too large") * 2

    for host_function in (np.sin, np.cos):
        check(function(host_function), draw(5), gradients=False)
    with pytest.raises(GraphError, match="too large"):
        cached(function(np.cos)).run([Tensor(np.full(5, 9, "f4"))])
    assert len(compiled) == 1


def test_a_primitive_from_outside_the_engine_is_never_stored(compiled):
    class Scale(regluon.ir.Primitive):
        def __init__(self, factor):
            self.factor, self.infer = factor, lambda x: x

        def expand(self, x):
            return x * self.factor

    for factor in (2, 3):
        assert cached(Scale(factor)).run([Tensor(np.ones(1))])[0] == factor


PROGRAM = """
import sys
import numpy as np
from regluon import primitives as P
from regluon.runtime import CachedGraph, Tensor, executable_cache

graph = CachedGraph(lambda xs, scope: [P.relu(P.matmul(xs[0], xs[1]) - 1)])
(result,) = graph.run([Tensor(np.ones((200, 200), "f4"))], (Tensor(np.ones((200, 200), "f4")),))
assert (result == 199).all()
print("compiled" if "regluon.cpu.lowering" in sys.modules else "loaded")
"""


def run_programs(cache, count=1, **variables):
    environment = {**os.environ, "REGLUON_DEBUG": "", "OMP_NUM_THREADS": "3", **variables}
    environment.pop("REGLUON_CACHE", None)
    environment.update({"REGLUON_CACHE": str(cache)} if cache else {})
    command = [sys.executable, "-c", PROGRAM]
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(count)]
    outputs = [process.communicate()[0].strip() for process in processes]
    assert not any(process.returncode for process in processes)
    return outputs[-1]


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
def test_a_cache_that_is_filled_at_once_then_damaged_then_read_only(tmp_path):
    folder = tmp_path / "kernels"
    run_programs(tmp_path, 2)
    entries = {path: path.read_bytes() for path in folder.iterdir()}
    assert len(entries) >= 4 and not any(path.stat().st_mode & 0o077 for path in (folder, *entries))
    others = list(entries.values())
    for at, (path, content) in enumerate(entries.items()):
        path.write_bytes(
            [content[:100], content[:-9] + bytes([~content[-9] & 255]) + content[-8:], others[at - 1]][at % 3]
        )
    assert run_programs(tmp_path) == "compiled"
    assert {path: path.read_bytes() for path in folder.iterdir()} == entries
    for path in (*entries, folder):
        path.chmod(0o555)
    assert run_programs(tmp_path) == "loaded"
    folder.chmod(0o700)


def test_a_home_that_cannot_be_written_is_no_obstacle(tmp_path):
    (tmp_path / "file").touch()
    run_programs(None, HOME=str(tmp_path / "file"), XDG_CACHE_HOME="")


def test_a_kernel_on_disk_is_found_without_being_emitted(compiled, monkeypatch):
    monkeypatch.setattr(codegen, "_kept", {})
    check(P.cosh, draw(5), gradients=False)
    codegen._kept.clear()
    monkeypatch.delattr("regluon.cpu.nest.Nest.emit")
    check(P.cosh, draw(6), gradients=False)
    assert len(compiled) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs owners")
def test_only_a_cache_that_no_stranger_could_write_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("REGLUON_CACHE", str(tmp_path))
    disk_cache.write("key", b"code")
    assert disk_cache.read("key") == b"code"
    (tmp_path / "kernels").chmod(0o777)
    assert disk_cache.read("key") is None
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    owners = [
        disk_cache._is_trusted(os.stat_result((0o755, 0, 0, 0, owner, 0, 0, 0, 0, 0))) for owner in (0, 1000, 1001)
    ]
    assert owners == [True, True, False]


@pytest.mark.parametrize(("bound", "limit", "most"), [("MOST_BYTES", 10_000, 9), ("MOST_ENTRIES", 20, 20)])
def test_the_cache_is_bounded(tmp_path, monkeypatch, bound, limit, most):
    monkeypatch.setenv("REGLUON_CACHE", str(tmp_path))
    monkeypatch.setattr(disk_cache, bound, limit)
    for key in range(50):
        disk_cache.write(str(key), bytes(1000))
    assert 0 < len(list(Path(tmp_path, "kernels").iterdir())) <= most


def test_one_write_removes_few_entries_and_the_oldest_first(tmp_path, monkeypatch):
    monkeypatch.setenv("REGLUON_CACHE", str(tmp_path))
    for key in range(10):
        disk_cache.write(str(key), b"code")
        os.utime(tmp_path / "kernels" / str(key), (key, key))
    monkeypatch.setattr(disk_cache, "MOST_ENTRIES", 2)
    monkeypatch.setattr(disk_cache, "MOST_REMOVED", 3)
    disk_cache.write("new", b"code")
    assert sorted(os.listdir(tmp_path / "kernels")) == [*"3456789", "new"]


def test_a_process_stores_only_its_first_small_programs(compiled, monkeypatch):
    monkeypatch.setattr(executable_cache, "MOST_SMALL_WRITES", 2)
    for size in (3, 4, 5) * 2:
        check(P.exp, draw(size), gradients=False)
    assert [graph.inputs[0].shape for graph in compiled] == [(3,), (4,), (5,), (5,)]


def test_programs_of_one_graph_share_what_they_derive_alike(compiled):
    def build(xs, scope):
        x, v, w = xs
        return [x * P.exp(v) + (P.sin(w) if scope.training else P.cos(w))]

    for is_warm in False, True:
        compiled.clear()
        graph, x, parameters = CachedGraph(build), [Tensor(draw(5))], (Tensor(draw(5)), Tensor(draw(5)))
        first, second = (graph._bind(x, parameters, training, None)[2] for training in (False, True))
        assert len({*map(id, first), *map(id, second)}) == 3 and bool(compiled) != is_warm
        for changed in parameters:
            changed.overwrite(draw(5))
            for training, function in (True, np.sin), (False, np.cos):
                expected = x[0].array * np.exp(parameters[0].array) + function(parameters[1].array)
                np.testing.assert_allclose(graph.run(x, parameters, training)[0], expected, rtol=1e-5, atol=1e-6)


def test_nothing_derived_is_shared_where_another_parameter_differs_or_is_trained():
    graph = CachedGraph(lambda xs, scope: [xs[0] * P.exp(xs[1]) * P.reduce_sum(P.exp(xs[2]))])
    x, common = [Tensor(draw(5))], Tensor(draw(5))
    calls = [(9, None), (2, None), (2, (False, False, True))]
    derived = [graph._bind(x, (common, Tensor(draw(size))), False, wanted) for size, wanted in calls]
    makers = [maker for call, _, _ in derived for maker in call.program.derivation._makers]
    assert len(set(makers)) == len(makers) == 3
