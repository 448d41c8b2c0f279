import json
from pathlib import Path

import pytest

import mxnet as mx


@pytest.fixture
def network():
    features = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=2, name="conv")
    return mx.sym.FullyConnected(mx.sym.BatchNorm(features, name="norm") + features, num_hidden=3, name="out")


def test_summary(network, capsys):
    mx.viz.print_summary(network, {"data": (1, 3, 8, 8)})
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["conv(Convolution)", "2x6x6", "56", "data"] in rows
    assert ["Total", "params:", str(56 + 4 + 72 * 3 + 3)] in rows


def test_plot(network):
    pytest.importorskip("graphviz")
    source = mx.viz.plot_network(network, shape={"data": (1, 3, 8, 8)}).source
    assert 'norm -> conv [label="2x6x6"' in source and "conv_weight" not in source
    assert "conv -> conv_weight" in mx.viz.plot_network(network, hide_weights=False).source


def test_profile():
    x, domain = mx.nd.ones(4), mx.profiler.Domain("mine")
    mx.profiler.set_config(filename="trace.json")
    mx.profiler.dumps(reset=True)
    mx.profiler.set_state("run")
    task = domain.new_task("work")
    task.start()
    mx.nd.sqrt(x + 1 + 1)
    task.stop()
    domain.new_counter("items", 3).increment()
    mx.profiler.pause()
    mx.nd.sqrt(x)
    mx.profiler.dump()

    statistics = json.loads(mx.profiler.dumps(format="json"))
    assert {name: row["Count"] for name, row in statistics["Time"]["operator"].items()} == {
        "_plus_scalar": 2,
        "sqrt": 1,
    }
    assert statistics["Memory"]["mine"]["items"]["Max"] == 4 and "sqrt" in mx.profiler.dumps()
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    (work,) = (event for event in events if event["name"] == "work")
    kernels = [event for event in events if event["cat"] == "kernel"]
    assert kernels and all(work["ts"] <= event["ts"] <= work["ts"] + work["dur"] for event in kernels)


def test_log():
    logger = mx.log.get_logger("test_log", "log.txt", level=mx.log.INFO)
    logger.debug("hidden")
    logger.info("shown")
    logger.handlers.pop().close()
    (line,) = Path("log.txt").read_text().splitlines()
    assert line.startswith("I") and line.endswith("] shown")
