"""The fuzzing target that runs graphs: every row of the operator table, and networks with control flow."""

import contextlib
import json
import typing
from typing import Literal, NamedTuple

import numpy as np
import pytest

import mxnet as mx
from engine.guards import guard_everything
from mxnet._ops import OPERATORS
from mxnet._ops.attributes import spell
from ops import table
from symbol import random_networks

INTEGERS = [0, 1, 2, 3, 5, 17, -1, -2, -7] * 3 + [2**31, 2**40, 2**62, -(2**62)]
REALS = [0, 1, -1, 0.5, 2.5, 1e-30, 1e30, -1e30, 1e300, np.inf, -np.inf, np.nan]
SIZES = [0, 1, 1, 2, 3, 4, 7, 17, 33]
DTYPES = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"]


class Case(NamedTuple):
    graph: dict
    inputs: dict
    """NumPy arrays by name."""


class Trial(NamedTuple):
    case: Case
    resized: dict
    training: bool
    guard_at_end: bool


def row_case(row):
    inputs = {f"x{i}": x for i, x in enumerate(row.inputs_as(np.float32))}
    node = {"op": row.op, "name": "op", "inputs": [[i, 0] for i in range(len(inputs))]}
    node["attrs"] = {key: spell(value) for key, value in row.attrs.items()}
    variables = [{"op": "null", "name": name, "inputs": []} for name in inputs]
    return Case({"nodes": [*variables, node], "heads": [[len(inputs), 0]]}, inputs)


def network_case(seed):
    rng, width = np.random.default_rng(seed), random_networks.WIDTH
    graph = random_networks.as_symbol(random_networks.random_steps(rng, depth=1))
    shapes = {"x": (3, width), "flag": (1,), "weight0": (width, width), "weight1": (width, width)}
    inputs = {name: rng.random(shapes.get(name, width), np.float32) for name in graph.list_inputs()}
    return Case(json.loads(graph.tojson()), inputs)


def any_value(annotation, rng):
    """A value that an attribute's parser accepts, so that it reaches the lowering."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return rng.choice(arguments)
    if origin is tuple:
        return tuple(any_value(arguments[0], rng) for _ in range(rng.choice([0, 1, 2, 2, 2, 3, 4, 6])))
    if arguments:
        return any_value(rng.choice(arguments), rng)
    choices = {bool: [True, False], float: REALS, np.dtype: DTYPES, type(None): [None]}
    return rng.choice(choices.get(annotation, INTEGERS))


def any_node(graph, rng):
    """An operator's node, at any depth, with the graph that holds it."""
    node = rng.choice([node for node in graph["nodes"] if node["op"] != "null"] or graph["nodes"])
    return any_node(rng.choice(node["subgraphs"]), rng) if "subgraphs" in node and rng.random() < 0.5 else (graph, node)


def run_bound(symbol, inputs, training):
    arrays = {name: mx.nd.array(x, dtype=x.dtype) for name, x in inputs.items()}
    states = {name: arrays.pop(name) for name in symbol.list_auxiliary_states()}
    executor = symbol.bind(mx.cpu(), arrays, {name: x.copy() for name, x in arrays.items()}, aux_states=states)
    executor.forward(is_train=training)
    if training:
        executor.backward()


def run_cached(call, inputs, training):
    arrays = [mx.nd.array(x, dtype=x.dtype) for x in inputs]
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record() if training else mx.autograd.pause():
        outputs = call(*arrays)
    if training:
        mx.autograd.backward(outputs)


class Graphs:
    refusals = (mx.MXNetError, MemoryError)

    def __init__(self):
        self.rows = [row_case(row) for row in table.load().values() if isinstance(row, table.Row)]
        self.networks = [network_case(seed) for seed in range(20)]

    def mutate(self, rng):
        graph, inputs = rng.choice(self.networks if rng.random() < 0.08 else self.rows)
        case = Case(json.loads(json.dumps(graph)), dict(inputs))
        changes = [self.attribute] * 4 + [self.operator, self.wire, self.append]
        if inputs:
            changes += [self.shape, self.size, self.size, self.dtype, self.values]
        for change in rng.choices(changes, k=rng.choice([1, 1, 2, 3])):
            change(case, rng)
        resized = Case(case.graph, dict(case.inputs))
        self.size(resized, rng)
        return Trial(case, resized.inputs, training=rng.random() < 0.8, guard_at_end=rng.random() < 0.7)

    def use(self, trial):
        """Bind the graph. If that works, call it at two sizes between guard pages, where a stray access crashes."""
        graph, inputs = trial.case
        with mx.np_shape(any(0 in x.shape or not x.shape for x in [*inputs.values(), *trial.resized.values()])):
            symbol = mx.sym.load_json(json.dumps(graph))
            implied = dict.fromkeys(symbol.list_inputs(), np.ones(1, np.float32))  # A mutation may add variables.
            run_bound(symbol, implied | inputs, trial.training)
            with pytest.MonkeyPatch.context() as patch:
                guard_everything(patch, trial.guard_at_end)
                call = mx.nd.CachedOp(symbol)
                run_cached(call, [inputs.get(name, x) for name, x in implied.items()], trial.training)
                with contextlib.suppress(*self.refusals):
                    run_cached(call, [trial.resized.get(name, x) for name, x in implied.items()], trial.training)

    def attribute(self, case, rng):
        _, node = any_node(case.graph, rng)
        schema = OPERATORS[node["op"]].schema() if node["op"] != "null" else {}
        if not schema:
            return self.append(case, rng)
        key = rng.choice(list(schema))
        node.setdefault("attrs", {})[key] = str(any_value(schema[key].annotation, rng))

    def operator(self, case, rng):
        _, node = any_node(case.graph, rng)
        nodes = [row.graph["nodes"][-1] for row in self.rows]
        donor = rng.choice([other for other in nodes if len(other["inputs"]) == len(node["inputs"])] or nodes)
        node.pop("subgraphs", None)
        node.update(op=donor["op"], attrs=dict(donor["attrs"]))

    def wire(self, case, rng):
        graph, node = any_node(case.graph, rng)
        entries, source = rng.choice([node["inputs"] or graph["heads"]] * 3 + [graph["heads"]]), graph["nodes"]
        place = rng.randrange(len(entries) + (entries is graph["heads"]))
        entries[place : place + 1] = [[rng.randrange(len(source)), rng.choice([0, 0, 0, 1])]]

    def append(self, case, rng):
        """Put another row's operator after the first output, for the passes to fuse."""
        nodes, donor = case.graph["nodes"], rng.choice(self.rows).graph["nodes"][-1]
        inputs = [case.graph["heads"][0]] * len(donor["inputs"])
        nodes.append({"op": donor["op"], "name": f"after{len(nodes)}", "attrs": dict(donor["attrs"]), "inputs": inputs})
        case.graph["heads"][0] = [len(nodes) - 1, 0]

    def shape(self, case, rng):
        name = rng.choice(list(case.inputs))
        shape = list(case.inputs[name].shape)
        at = rng.randint(0, len(shape))
        shape[at : at + rng.choice([0, 1, 1, 2])] = rng.choices(SIZES, k=rng.choice([0, 1, 1]))
        case.inputs[name] = np.resize(case.inputs[name], shape)

    def size(self, case, rng):
        """Change a size wherever it occurs, so that the inputs still fit each other."""
        old = rng.choice([size for x in case.inputs.values() for size in x.shape] or [1])
        new = rng.choice(SIZES)
        for name, x in case.inputs.items():
            case.inputs[name] = np.resize(x, [new if size == old else size for size in x.shape])

    def dtype(self, case, rng):
        dtype = rng.choice(DTYPES)
        for name in rng.choice([list(case.inputs), [rng.choice(list(case.inputs))]]):
            case.inputs[name] = case.inputs[name].astype(dtype)

    def values(self, case, rng):
        name = rng.choice(list(case.inputs))
        x = case.inputs[name] = case.inputs[name].copy()
        for _ in range(rng.choice([1, x.size]) if x.size else 0):
            x.flat[rng.randrange(x.size)] = np.array(rng.choice(INTEGERS + REALS)).astype(x.dtype)
