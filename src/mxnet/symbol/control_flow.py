"""Symbolic control flow. Each callback runs once, on placeholders, and the nodes that it makes become a subgraph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mxnet._graph.control_flow import Conditional, ControlFlow, Foreach, WhileLoop
from mxnet._graph.node import Entry, Node, SourceGraph, cut_out, next_serial
from mxnet._ops.schema import lookup
from mxnet._support.loop_arguments import Nested, as_pair, call_with, check_count, iteration_limit, leaves, nest_like
from mxnet._support.nesting import map_leaves
from mxnet._tape.nodes import modes
from mxnet.name import current as current_names
from mxnet.symbol.symbol import Symbol, create
from regluon.ir.graph import postorder

__all__ = ["cond", "foreach", "while_loop"]


def foreach(
    body: Callable[[Nested, Nested], Nested],
    data: Nested,
    init_states: Nested,
    name: str = "foreach",
    *,
    states_may_be_unread: bool = False,
) -> tuple[Nested, Nested]:
    """A loop that runs `outputs, states = body(step, states)` on each slice of `data` along axis 0.

    Returns the outputs, stacked along a new first axis, and the last states. The body must read every state,
    as in MXNet 1.9.1, unless `states_may_be_unread`.
    """
    data, init_states = _ungroup(data), _ungroup(init_states)
    sequences, first = _entries(data, "data"), _entries(init_states, "init_states")
    if not sequences:
        raise ValueError("foreach needs at least one sequence")
    steps, states = _placeholders(name, "data", sequences), _placeholders(name, "state", first)

    start = next_serial()
    result = body(nest_like(data, map(_symbol, steps)), nest_like(init_states, map(_symbol, states)))
    outputs, following = _ungroup(as_pair(result, "foreach"))
    emitted, carried = _entries(outputs, "the body's outputs"), _entries(following, "the body's states")
    check_count(carried, first, "states from the body")
    loop = _cut(start, emitted + carried)
    unread = [i for i, state in enumerate(states) if state not in loop.sources]
    if unread and not states_may_be_unread:
        raise AssertionError(f"the body of foreach must read every state, and ignores number {unread[0]}")
    loop = _with_every(steps + states, loop, start, emitted, carried)

    captured = [entry for entry in loop.sources if entry not in (*steps, *states)]
    results = _create(
        Foreach,
        [*sequences, *first, *captured],
        [loop],
        num_out_data=len(loop.graph.heads) - len(carried),
        in_data_locs=_positions(steps, loop.sources),
        in_state_locs=_positions(states, loop.sources),
        remain_locs=_positions(captured, loop.sources),
    )
    return nest_like(outputs, results), nest_like(following, results[len(results) - len(carried) :])


def while_loop(
    cond: Callable[..., Nested],
    func: Callable[..., Nested],
    loop_vars: Nested,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Nested, Nested]:
    """A loop that runs `outputs, variables = func(*variables)` while `cond(*variables)` holds.

    Returns the outputs, stacked and padded with zeros to `max_iterations` rows, and the last variables.
    """
    loop_vars = _ungroup(loop_vars)
    first = _entries(loop_vars, "loop_vars")
    limit = iteration_limit(max_iterations, first)
    variables = _placeholders(name, "var", first)

    test = _cut(next_serial(), [_predicate(call_with(cond, loop_vars, map(_symbol, variables)))])
    start = next_serial()
    outputs, following = _ungroup(as_pair(call_with(func, loop_vars, map(_symbol, variables)), "while_loop"))
    emitted, carried = _entries(outputs, "the body's outputs"), _entries(following, "the next loop variables")
    check_count(carried, first, "loop variables from the body")
    loop = _with_every(variables, _cut(start, emitted + carried), start, emitted, carried)

    sources, initial = _union(test, loop), dict(zip(variables, first))
    results = _create(
        WhileLoop,
        [initial.get(entry, entry) for entry in sources],
        [test, loop],
        num_out_data=len(loop.graph.heads) - len(carried),
        max_iterations=limit,
        cond_input_locs=_positions(test.sources, sources),
        func_input_locs=_positions(loop.sources, sources),
        func_var_locs=_positions(variables, loop.sources),
    )
    return nest_like(outputs, results), nest_like(loop_vars, results[-len(carried) :])


def cond(pred: Symbol, then_func: Callable[[], Nested], else_func: Callable[[], Nested], name: str = "cond") -> Nested:
    """What `then_func` builds if the single element of `pred` is not zero, or else what `else_func` builds.

    Only that branch runs. The two must agree in the number, shapes and dtypes of their results.
    """
    test = _cut(next_serial(), [_predicate(pred)])
    start, results = next_serial(), _ungroup(then_func())
    taken = _cut(start, _entries(results, f"the result of {name}'s then_func"))
    other = _cut(next_serial(), _entries(_ungroup(else_func()), f"the result of {name}'s else_func"))
    check_count(other.graph.heads, taken.graph.heads, "results from else_func, as from then_func")
    sources = _union(test, taken, other)
    locations = {
        f"{part}_input_locs": _positions(subgraph.sources, sources)
        for part, subgraph in (("cond", test), ("then", taken), ("else", other))
    }
    return nest_like(results, _create(Conditional, sources, [test, taken, other], **locations))


@dataclass(frozen=True)
class _Subgraph:
    graph: SourceGraph
    sources: list[Entry]
    """The placeholder or outer entry behind each of the graph's variables."""


def _cut(start: int, heads: Sequence[Entry]) -> _Subgraph:
    """The operators that were made since `start` and that lead to `heads`."""

    if modes.tracer:
        modes.tracer.note_body(start)

    def is_inside(node: Node) -> bool:
        return node.op is not None and node.serial > start

    # MXNet reads a subgraph only if each output is a separate result of an operator inside it.
    distinct: dict[Entry, None] = {}
    for head in heads:
        if head in distinct or not is_inside(head[0]):
            (head,) = create(lookup("_copy"), [_symbol(head)], {}, hint="identity")._graph.heads
        distinct[head] = None

    inside = postorder((node for node, _ in distinct), (), lambda node: [x for x, _ in node.inputs if is_inside(x)])
    return _Subgraph(*cut_out(sorted(inside, key=lambda node: node.serial), list(distinct)))


def _with_every(
    placeholders: list[Entry], body: _Subgraph, start: int, emitted: list[Entry], carried: list[Entry]
) -> _Subgraph:
    """The file format needs a body to use all its placeholders, so an unused one becomes a hidden output."""
    unused = [entry for entry in placeholders if entry not in body.sources]
    return _cut(start, emitted + unused + carried) if unused else body


def _create(kind: type[ControlFlow], inputs: list[Entry], parts: list[_Subgraph], **attrs: object) -> list[Symbol]:
    subgraphs = tuple(part.graph for part in parts)
    attrs.update(subgraphs=subgraphs, num_args=len(inputs) + len(parts), num_outputs=len(subgraphs[-1].heads))
    return list(map(_symbol, create(kind, list(map(_symbol, inputs)), attrs)._graph.heads))


def _placeholders(name: str, role: str, entries: Sequence[Entry]) -> list[Entry]:
    return [(Node(None, current_names().get(None, f"{name}_{role}"), {}), 0) for _ in entries]


def _predicate(condition: object) -> Entry:
    if not isinstance(condition, Symbol) or len(condition._graph.heads) != 1:
        raise ValueError(f"a condition must be a symbol with one output, got {condition!r}")
    return condition._graph.heads[0]


def _ungroup(nested: Nested) -> Nested:
    """A symbol with several outputs stands for a list of them, as an eager operator would have returned."""
    return map_leaves(lambda x: list(x) if isinstance(x, Symbol) and len(x._graph.heads) != 1 else x, nested)


def _entries(nested: Nested, what: str) -> list[Entry]:
    return [leaf._graph.heads[0] for leaf in leaves(nested, Symbol, what)]


def _symbol(entry: Entry) -> Symbol:
    return Symbol(SourceGraph([entry]))


def _union(*parts: _Subgraph) -> list[Entry]:
    return list(dict.fromkeys(entry for part in parts for entry in part.sources))


def _positions(wanted: Sequence[Entry], among: Sequence[Entry]) -> list[int]:
    places = {entry: place for place, entry in enumerate(among)}
    return [places[entry] for entry in wanted]
