"""Symbol JSON, read in every dialect since MXNet 0.8 and written as 1.9.1 writes it."""

from __future__ import annotations

import itertools
import json
from collections.abc import Hashable, Iterator
from typing import Any

from mxnet._graph.construct import make_node, parse_operator
from mxnet._graph.node import HINTS, Entry, Node, SourceGraph, stored_key
from mxnet._graph.shapes import declared_shape
from mxnet._graph.typing_rules import declared_dtype
from mxnet._ops import schema
from mxnet._ops.attributes import spell
from mxnet._support.absent import why_absent
from mxnet.base import MXNetError
from mxnet.util import is_np_shape, np_shape
from regluon.collector import collector_paused

VERSION = 10901
OLDEST_VERSION = 800
"""What a file without a version is taken to have."""
MAX_NODES = 2_000_000
MAX_NESTING = 32
"""How deep graphs may lie inside one another."""
MAX_ARITY = 100_000
"""The most inputs or outputs that one node may have."""

Record = dict[str, Any]
"""A JSON object."""

_ATTRIBUTE_KEYS = ("param", "attr", "attrs")
_CONTAINERS = {**dict.fromkeys(_ATTRIBUTE_KEYS, dict), "subgraphs": list}
_NODE_KEYS = {"op", "name", "inputs", "control_deps", "subgraphs", "backward_source_id", *_ATTRIBUTE_KEYS}


@collector_paused()
def loads(text: str) -> SourceGraph:
    try:
        document = json.loads(text.removeprefix("\ufeff"))
    except RecursionError:
        raise MXNetError("the JSON is nested too deeply to be a symbol") from None
    except ValueError as error:
        raise MXNetError(f"{_json_fault(text)} ({error})") from None
    _refuse_unknown_operators(document)
    header = document.get("attrs") or {}
    match header.get("mxnet_version", ["int", OLDEST_VERSION]) if isinstance(header, dict) else header:
        case ["int", int(version)] | int(version):
            numpy_file = isinstance(header, dict) and "is_np_shape" in header
            # Zero meant "unknown" to such a writer, and would mean "empty" to this reader.
            reader = _Reader(version, zero_is_unknown=is_np_shape() and not numpy_file)
            with np_shape(numpy_file or is_np_shape()):
                return reader.graph(document)
        case other:
            raise MXNetError(f"the version is unreadable: {other!r:.80}")


def _json_fault(text: str) -> str:
    if not text.strip():
        return "it is empty"
    return "the JSON is truncated" if text.count("{") > text.count("}") else "it is not valid JSON"


def dumps(graph: SourceGraph) -> str:
    document = _document(graph)
    document["attrs"] = {"mxnet_version": ["int", VERSION]} | ({"is_np_shape": ["int", 1]} if is_np_shape() else {})
    # MXNet's parser does not know \u escapes. One line for each node keeps files easy to compare.
    encode = json.JSONEncoder(ensure_ascii=False).encode
    nodes = ",\n".join(f"    {encode(node)}" for node in document.pop("nodes"))
    rest = ",\n".join(f'  "{key}": {encode(value)}' for key, value in document.items())
    return f'{{\n  "nodes": [\n{nodes}\n  ],\n{rest}\n}}'


def _document(graph: SourceGraph) -> Record:
    place = {node: i for i, node in enumerate(graph.nodes)}
    writes = dict.fromkeys(graph.variables, 0)  # An entry's third number counts the writes to a variable so far.
    records = []
    for node in graph.nodes:
        for slot in node.auxiliary_slots():
            if (state := node.inputs[slot][0]) in writes:
                writes[state] += 1
        record: Record = {"op": node.op.name if node.op else "null", "name": node.name}
        if reason := getattr(node.op, "unexportable", None):
            raise MXNetError(f"node {node.name!r} cannot be saved: {reason}")
        attrs, subgraphs = dict(node.attrs), getattr(node.op, "subgraphs", ())
        if subgraphs and record["op"] == "_CachedOp":  # MXNet finds this one's graph only among its attributes.
            attrs["subgraph"], subgraphs = dumps(subgraphs[0]), ()
        if attrs:
            record["attrs"] = dict(sorted(attrs.items()))
        record["inputs"] = [[place[source], i, writes.get(source, 0)] for source, i in node.inputs]
        if subgraphs:
            record["subgraphs"] = [_document(subgraph) for subgraph in subgraphs]
        records.append(record)
    counts = (len(node.outputs) + (node.op.hidden_outputs if node.op else 0) for node in graph.nodes)
    return {
        "nodes": records,
        "arg_nodes": [place[variable] for variable in graph.variables],
        "node_row_ptr": list(itertools.accumulate(counts, initial=0)),
        "heads": [[place[node], i, 0] for node, i in graph.heads],
    }


def _records(document: object, depth: int = 0) -> Iterator[Record]:
    """Every node of a document and of its subgraphs, checked for form."""
    if depth > MAX_NESTING:
        raise MXNetError(f"subgraphs are nested more than {MAX_NESTING} deep")
    if not isinstance(document, dict) or not all(isinstance(document.get(key), list) for key in ("nodes", "heads")):
        raise MXNetError('this JSON is not a symbol, which has lists of "nodes" and "heads"')
    for position, record in enumerate(document["nodes"]):
        match record:
            case {"op": str(), "name": str(name), "inputs": list()}:
                if unknown := record.keys() - _NODE_KEYS:
                    raise MXNetError(f"node {name!r} has unknown keys: {', '.join(sorted(unknown)):.200}")
                for key, kind in _CONTAINERS.items():
                    if (given := record.get(key)) and not isinstance(given, kind):
                        raise MXNetError(f'node {name!r} has a malformed "{key}"')
            case _:
                raise MXNetError(f'node {position} needs an "op", a "name" and a list of "inputs"')
        yield record
        for subgraph in record.get("subgraphs") or ():
            yield from _records(subgraph, depth + 1)


def _refuse_unknown_operators(document: object) -> None:
    used = [record["op"] for record in itertools.islice(_records(document), MAX_NODES + 1)]
    if len(used) > MAX_NODES:
        raise MXNetError(f"the graph has more than {MAX_NODES} nodes")
    unknown = sorted(name for name in set(used) - {"null"} if name not in schema.OPERATORS)
    if unknown:
        listed = [_with_suggestions(name[:100]) for name in unknown[:50]] + [name[:100] for name in unknown[50:]]
        raise MXNetError(f"unsupported operator{'s' * (len(unknown) > 1)}: {', '.join(listed)}")


def _with_suggestions(name: str) -> str:
    if reason := why_absent(name):
        return f"{name} ({reason})"
    import difflib

    known = {key.lower(): key for key in schema.OPERATORS}
    nearest = [known[key] for key in difflib.get_close_matches(name.lower(), known, n=2)]
    return f"{name} (nearest: {', '.join(nearest)})" if nearest else name


class _Reader:
    def __init__(self, version: int, zero_is_unknown: bool) -> None:
        self.version = version
        self.zero_is_unknown = zero_is_unknown
        # Layers repeat, and parsing their attributes is most of the cost of loading.
        self.operators: dict[Hashable, schema.Operator] = {}

    def graph(self, document: Record) -> SourceGraph:
        nodes: list[Node] = []
        for record in document["nodes"]:
            try:
                nodes.append(self.node(record, [_entry(entry, nodes) for entry in record["inputs"]]))
            except MXNetError as error:
                raise MXNetError(f"node {record['name']!r}: {error}") from None
            except RecursionError:
                raise MXNetError(f"node {record['name']!r} is nested too deeply") from None
        if not document["heads"]:
            raise MXNetError("the graph has no outputs")
        try:
            return SourceGraph(_entry(head, nodes) for head in document["heads"])
        except MXNetError as error:
            raise MXNetError(f"heads: {error}") from None

    def node(self, record: Record, inputs: list[Entry]) -> Node:
        attrs = {
            stored_key(key): value if isinstance(value, str) else spell(value)
            for section in _ATTRIBUTE_KEYS
            for key, value in (record.get(section) or {}).items()
        }
        if record["op"] == "null":
            return self.variable(record["name"], attrs, inputs)
        kind = schema.OPERATORS[record["op"]]
        if self.version < 905 and kind.name in ("argmax", "argmin") and attrs.get("axis") == "-1":
            del attrs["axis"]
        if kind.name == "Concat" and attrs.get("dim") == "None":  # How 2.0 writes np.concatenate(axis=None).
            kind, attrs["axis"] = schema.OPERATORS["_npi_concatenate"], attrs.pop("dim")
        if kind.variadic in kind.schema():
            attrs.setdefault(kind.variadic, str(len(inputs)))
        for key in ("num_args", "num_outputs", "num_weights", "num_arrays", "sections", kind.variadic):
            if key in attrs and _exceeds(attrs[key], MAX_ARITY):
                raise MXNetError(f"{key} is above the limit of {MAX_ARITY}")
        for_inputs = {key: attrs.pop(key) for key in list(attrs) if key.endswith(HINTS)}
        op = self.operator(kind, attrs, record.get("subgraphs") or [])
        names = op.input_names()
        # Before 0.9, auxiliary states were not part of the graph.
        if len(inputs) < len(names) and self.version >= 900 and set(names[len(inputs) :]) - set(op.auxiliary):
            raise MXNetError(f"{op.name} takes {len(names)} inputs ({', '.join(names):.200}), but has {len(inputs)}")
        node = make_node(op, record["name"], attrs, inputs)
        for name, (source, _) in zip(names, node.inputs) if for_inputs else ():
            moved = {stored_key(hint): for_inputs[key] for hint in HINTS if (key := f"{name}_{hint}") in for_inputs}
            if source.op is None:
                source.attrs = {**source.attrs, **moved}
        return node

    def variable(self, name: str, attrs: dict[str, str], inputs: list[Entry]) -> Node:
        if inputs:
            raise MXNetError("a variable cannot have inputs")
        node = Node(None, name, attrs)
        declared_dtype(node)
        shape = declared_shape(node)
        if self.zero_is_unknown and shape is not None:
            attrs["__shape__"] = spell(tuple(size or -1 for size in shape)) if shape else "None"
        return node

    def operator(self, kind: type[schema.Operator], attrs: dict[str, str], subgraphs: list[Record]) -> schema.Operator:
        if "subgraphs" in attrs:
            raise MXNetError('"subgraphs" belongs beside the attributes, not among them')
        if subgraphs:
            return parse_operator(kind, {**attrs, "subgraphs": tuple(map(self.graph, subgraphs))})
        key = (kind, *attrs.items())
        if key not in self.operators:
            self.operators[key] = parse_operator(kind, attrs)
        return self.operators[key]


def _exceeds(text: str, limit: int) -> bool:
    try:
        return float(text) > limit
    except ValueError:
        return False  # The operator reports it.


def _entry(entry: object, earlier: list[Node]) -> Entry:
    match entry:
        case [int(position), int(index)] | [int(position), int(index), int()]:
            if not 0 <= position < len(earlier):
                raise MXNetError(f"it reads node {position}, which is missing or comes later, as in a cycle")
            source = earlier[position]
            if index != 0 and not (source.op and 0 < index < len(source.op.output_names())):
                raise MXNetError(f"{source.name!r} has no output {index}")
            return source, index
    raise MXNetError(f"{entry!r:.80} is not of the form [node, output] or [node, output, version]")
