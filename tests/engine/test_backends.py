"""The two seams: what each back end chooses, that no switch changes a result, and that Executables are plain data."""

import os
import subprocess
import sys

import numpy as np
import pytest

from engine.differential import check, draw, listed, steps_run
from regluon import primitives as P
from regluon.backend import serialization
from regluon.backend.evaluator import EVALUATOR
from regluon.cpu import CPU
from regluon.ir import Graph, Symbols, placeholder, show
from regluon.primitives import elementwise
from regluon.primitives.control import scan


def steps_of(function, *arrays, parameters=0):
    """The names of all that the second call runs."""
    split = len(arrays) - parameters
    return {name for step in steps_run(function, arrays[:split], arrays[split:]) for name in step.split("+")}


@pytest.mark.parametrize(
    ("channels", "kernel", "strides", "groups", "expected"),
    [
        (64, (3, 3), (1, 1), 1, {"tileconv"}),
        (64, (3, 3), (2, 2), 1, {"product"}),
        (8, (3, 3), (1, 1), 1, {"direct"}),
        (64, (3, 3), (2, 2), 64, {"depthwise"}),
        (64, (11, 3), (1, 1), 64, {"direct"}),
        (4, (3, 3), (1, 1), 4, set()),
    ],
)
def test_the_method_chosen_for_a_convolution(channels, kernel, strides, groups, expected):
    arrays = draw(2, 24, 24, channels), draw(*kernel, channels // groups, channels)
    steps = steps_of(lambda x, w: P.conv(x, w, strides, (1, 1), (), groups), *arrays, parameters=1)
    assert steps & {"tileconv", "depthwise", "direct", "product"} == expected


def network(x, dense, depthwise):
    features = P.conv(P.tanh(P.conv(x * 1, dense, (), (1, 1)) * 0.05), depthwise, (2, 2), (), (), 64)
    rows = P.reshape(features, (x.shape[0], -1, 64))
    (total,), _ = scan(lambda states, row, _: ([P.sigmoid(states[0] + row[0])], []), [rows[0]], [rows])
    return P.softmax(total, 1), P.cumsum(total, 0)


def network_inputs(batch):
    return [draw(batch, 24, 24, 64), draw(3, 3, 64, 64), draw(3, 3, 1, 64)]


@pytest.mark.parametrize(
    ("stage", "appears", "vanishes"),
    [
        ("", "tileconv", "numpy"),
        ("compile", "numpy", "product"),
        ("simplify", "depthwise", "multiply_add"),
        ("winograd", "product", "tileconv"),
        ("fuse", "tanh", "numpy"),
    ],
)
def test_a_stage_that_is_turned_off_changes_no_result(monkeypatch, stage, appears, vanishes):
    monkeypatch.setenv("REGLUON_DISABLE", stage)
    check(network, *network_inputs(2), parameters=2, tolerance=2e-4)
    steps = steps_of(network, *network_inputs(2), parameters=2)
    assert appears in steps and vanishes not in steps


def network_graph(symbols):
    inputs = [placeholder((symbols[0], 24, 24, 64), "f4"), *(placeholder(x.shape, "f4") for x in network_inputs(1)[1:])]
    return Graph(inputs, listed(network(*inputs)))


LOAD_AND_RUN = """
import sys
import numpy as np
from regluon.backend import serialization
from regluon.ir import Symbols
from regluon.transforms import pipeline

pipeline.run_passes = None
with open("executable", "rb") as file:
    routine = serialization.loads(file.read(), Symbols([2]), []).load()
np.savez("outputs", *routine.at([3]).run(list(np.load("inputs.npz").values()), None))
"""


@pytest.mark.parametrize("backend", [CPU, EVALUATOR], ids=["cpu", "evaluator"])
def test_a_stored_executable_gives_the_same_bits_in_another_process(backend, tmp_path, monkeypatch):
    monkeypatch.delenv("REGLUON_DEBUG", raising=False)
    symbols, inputs, borrowed = Symbols([2]), network_inputs(3), {}
    _, graph = backend.lower(backend.optimize(network_graph(symbols), False), ())
    executable = backend.compile(graph, {}, symbols.hints)
    (tmp_path / "executable").write_bytes(serialization.dumps(executable, borrowed))
    assert not borrowed
    np.savez(tmp_path / "inputs", *inputs)
    environment = {**os.environ, "REGLUON_CACHE": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", LOAD_AND_RUN], cwd=tmp_path, env=environment, check=True)
    expected = executable.load().at(symbols.bind([3])).run(inputs, None)
    assert [x.tobytes() for x in np.load(tmp_path / "outputs.npz").values()] == [x.tobytes() for x in expected]


def test_a_graph_comes_back_as_it_was_and_equal_graphs_give_equal_bytes():
    graph = network_graph(Symbols([2]))
    data = serialization.dumps(graph, {})
    assert show(serialization.loads(data, Symbols([2]), [])) == show(graph)
    assert serialization.dumps(network_graph(Symbols([2])), {}) == data


def test_values_that_python_calls_equal_are_kept_apart():
    items = (1, True, 1.0, 0.0, -0.0, (1,), (True,), [1], b"1", "1", None, 2**70)
    assert repr(serialization.loads(serialization.dumps(items, {}), Symbols([]), [])) == repr(items)


def test_functions_are_borrowed_and_every_pointwise_primitive_is_stored_by_name():
    pointwise, borrowed = [x for x in vars(elementwise).values() if isinstance(x, elementwise.Pointwise)], {}
    data = serialization.dumps((print, pointwise), borrowed)
    assert borrowed == {print: 0}
    assert serialization.loads(data, Symbols([]), [len]) == (len, pointwise)


@pytest.mark.parametrize("kind", ["settings:Path", "settings:thread_count"])
def test_loading_builds_nothing_but_the_engines_records(kind):
    table = f'[["{kind}"],["tuple",[0]]]'.encode()
    with pytest.raises(ValueError, match="not a record"):
        serialization.loads(len(table).to_bytes(8, "little") + table, Symbols([]), [])
