"""Symbol files: what we write, the old dialects that we read, and the broken ones that we refuse."""

import json
import random

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from mxnet._graph import symbol_json


def node(op, name, *sources, **keys):
    return {"op": op, "name": name, "inputs": [[source, 0] for source in sources], **keys}


def document(*nodes, **keys):
    return json.dumps({"nodes": [node("null", "x"), *nodes], "heads": [[len(nodes), 0]], **keys})


def test_written_form():
    net = sym.BatchNorm(sym.var("größe"), eps=0.5, fix_gamma=False, name="bn")
    written = json.loads(net.tojson())
    assert "größe" in net.tojson()
    assert written["nodes"][-1] == {
        "op": "BatchNorm",
        "name": "bn",
        "attrs": {"eps": "0.5", "fix_gamma": "False"},
        "inputs": [[0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 1], [4, 0, 1]],
    }
    assert written["node_row_ptr"] == [0, 1, 2, 3, 4, 5, 8]
    assert (written["arg_nodes"], written["heads"]) == ([0, 1, 2, 3, 4], [[5, 0, 0]])
    assert sym.load_json(net.tojson()).tojson() == net.tojson()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    text = document(node("sum", "total", 0, attrs={"axis": [1], "keepdims": True}))
    (tmp_path / "m.json").write_bytes(text.replace(",", ",\r\n").encode(encoding))
    assert sym.load(tmp_path / "m.json").eval(x=nd.ones((1, 3)))[0].asnumpy().tolist() == [[3]]


def test_the_oldest_dialect_is_upgraded():
    text = document(
        node("null", "g"),
        node("null", "b"),
        node("BatchNorm", "bn", 0, 1, 2, param={"eps": "0.1"}, attr={"gamma_lr_mult": "2", "wd_mult": "3"}),
        node("argmax", "best", 3, param={"axis": "-1"}, backward_source_id=-1),
    )
    net = sym.load_json(text)
    attributes = net.attr_dict()
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert (attributes["g"]["__lr_mult__"], attributes["bn"]["__wd_mult__"]) == ("2", "3")
    assert net.infer_shape(x=(2, 3))[1] == [(1,)]


def test_a_flattening_concat_from_mxnet_2_loads():
    net = sym.load_json(document(node("Concat", "joined", 0, 0, attrs={"dim": "None", "num_args": "2"})))
    assert net.eval(x=nd.array([[1], [2]]))[0].asnumpy().tolist() == [1, 2, 1, 2]


def test_unknown_dimensions_survive_a_change_of_convention():
    text = sym.var("x", shape=(0, 2)).tojson()
    with mx.util.np_shape():
        assert sym.load_json(text).infer_shape_partial()[0] == [(-1, 2)]


def nested(depth):
    graph = json.loads(document())
    for _ in range(depth):
        graph = json.loads(document(node("_CachedOp", "inner", 0, subgraphs=[graph])))
    return json.dumps(graph)


BROKEN = {
    "truncated": (document()[:-9], "truncated"),
    "empty": ("", "empty"),
    "wrong_case": (document(node("FLATTEN", "a", 0)), "nearest: [Ff]latten"),
    "other_json": ('{"model": 1}', "not a symbol"),
    "web_page": ("<html>", "web page"),
    "deep_json": ("[" * 100_000, "nested"),
    "deep_subgraphs": (nested(symbol_json.MAX_NESTING + 1), "nested"),
    "unknown_operators": (document(node("rellu", "a", 0), node("Frob", "b", 1)), r"Frob.*rellu \(nearest: relu"),
    "cycle": (document(node("relu", "loop", 1)), "loop.*cycle"),
    "negative_index": (document(node("relu", "a", -1)), "missing"),
    "no_such_output": (document(heads=[[0, 3]]), "no output 3"),
    "unknown_key": (document(node("relu", "a", 0, colour=1)), "colour"),
    "too_many_inputs": (document(node("relu", "a", 0, 0)), "takes 1 inputs"),
    "too_few_inputs": (document(node("dot", "a", 0), attrs={"mxnet_version": ["int", 10901]}), "takes 2 inputs"),
    "expression": (document(node("sum", "a", 0, attrs={"axis": "len('a')"})), "axis"),
    "absurd_count": (document(node("split", "a", 0, attrs={"num_outputs": "9" * 15})), "limit"),
    "absurd_rank": (document(node("null", "y", attrs={"__shape__": str((1,) * 99)})), "dimensions"),
    "bad_dtype": (document(node("null", "y", attrs={"__dtype__": "77"})), "__dtype__"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_refused_by_name_and_cause(tmp_path, fault):
    text, cause = BROKEN[fault]
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(mx.MXNetError, match=f"m.json: .*{cause}"):
        sym.load(tmp_path / "m.json")


def test_the_node_count_is_limited(monkeypatch):
    monkeypatch.setattr(symbol_json, "MAX_NODES", 1)
    with pytest.raises(mx.MXNetError, match="more than 1 nodes"):
        sym.load_json(document(node("relu", "a", 0)))


JUNK = [None, True, -1, 0, 1, 2, 7, 2**70, 1.5, "", "0", "1", "-1", "2", "(0,)", "(3, 1)", "(-2, 9)", "nan", "None"]
JUNK += [[], {}, [[]], [0, 0], [[0, 0]], "relu", "null", "Concat", "BatchNorm", "\ud800"]


def mutate(tree, rng):
    """Replace or delete one value, anywhere in a JSON document."""
    places, pending = [], [tree]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    holder, key = rng.choice(places)
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(rng.choice(JUNK)))


def sample_graph():
    x = sym.var("x", shape=(2, 2, 4, 4), dtype="float32")
    x = sym.BatchNorm(sym.Convolution(x, kernel=(3, 3), pad=(1, 1), stride=(1, 1), num_filter=2), axis=1)
    halves = sym.split(sym.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max"), num_outputs=2, axis=1)
    x = sym.reshape(sym.concat(*halves, dim=2), shape=(0, -1)) + sym.zeros((0, 8))
    return sym.FullyConnected(sym._internal._CachedOp(x, subgraph=sym.relu(sym.var("r")).tojson()), num_hidden=2)


def survives(text):
    """Whether a graph runs. Any error other than an MXNetError escapes."""
    try:
        outputs = sym.load_json(text).simple_bind(mx.cpu(), grad_req="null").forward()
    except mx.MXNetError:
        return False
    return all(isinstance(output.asnumpy(), np.ndarray) for output in outputs)


def test_a_mutated_graph_runs_or_is_refused():
    rng, text, outcomes = random.Random(0), sample_graph().tojson(), set()
    for _ in range(200):
        tree = json.loads(text)
        mutate(tree, rng)
        outcomes.add(survives(json.dumps(tree)))
    assert outcomes == {True, False}
