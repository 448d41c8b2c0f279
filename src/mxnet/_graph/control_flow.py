"""Loops and branches as operators with subgraphs, in the form that symbol files hold them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import ClassVar

from mxnet._graph import lowering
from mxnet._graph.dtypes import infer_dtypes
from mxnet._graph.node import SourceGraph
from mxnet._graph.shapes import refine
from mxnet._ops.schema import Dtypes, Operator, PartialShape, attr, operator
from mxnet._ops.shape_rules import merge
from mxnet.base import MXNetError
from mxnet.util import is_np_shape
from regluon import primitives as P
from regluon.ir import Dim, Graph, GraphError, Scope, Value, placeholder
from regluon.primitives.control import Cond, Loop, Scan, While, row_of
from regluon.primitives.random import KEY

Locations = tuple[int, ...]


class ControlFlow(Operator):
    """`num_args` counts inputs and subgraphs together. The last subgraph has as many outputs as the operator."""

    variadic = "num_args"
    subgraph_count: ClassVar[int]

    subgraphs: tuple[SourceGraph, ...] = attr(parser=tuple)
    num_args: int = attr(minimum=1)
    num_outputs: int = attr(minimum=1)

    def __init__(self, **given: object) -> None:
        super().__init__(**given)
        graphs = self.subgraphs
        self._require(len(graphs) == self.subgraph_count, f"it needs {self.subgraph_count} subgraphs")
        self._require(all(isinstance(graph, SourceGraph) for graph in graphs), "its subgraphs must be graphs")
        self._require(len(graphs[-1].heads) == self.num_outputs, "num_outputs differs from its subgraph's")
        self._require(self._input_count <= sum(len(graph.variables) for graph in graphs), "num_args is too large")
        self._check_locations()
        for graph, places in zip(graphs, self.bindings()):
            fits = len(places) == len(graph.variables) and all(0 <= place < self._input_count for place in places)
            self._require(fits, f"locations {list(places)} do not match its inputs and those of its subgraph")
            for node in graph.nodes:
                if node.op and node.op.data_dependent:
                    raise MXNetError(f"{self.name} cannot hold {node.op.name}, whose shape depends on the data")

    def bindings(self) -> Sequence[Locations]:
        """For each subgraph, the operator's input behind each of its variables."""
        raise NotImplementedError

    def _check_locations(self) -> None:
        raise NotImplementedError

    def _require(self, holds: bool, complaint: str) -> None:
        if not holds:
            raise MXNetError(f"{self.name} is malformed: {complaint}")

    @property
    def _input_count(self) -> int:
        return self.num_args - self.subgraph_count

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"arg{i}" for i in range(self._input_count))

    def output_names(self) -> tuple[str, ...]:
        return tuple(f"output{i}" for i in range(self.num_outputs)) if self.num_outputs > 1 else ("output",)

    @property
    def auxiliary(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(
            f"arg{place}"
            for graph, places in zip(self.subgraphs, self.bindings())
            for variable, place in zip(graph.variables, places)
            if variable in graph.auxiliary
        )

    @property
    def prescribes_gradient(self) -> bool:  # type: ignore[override]
        return any(graph.prescribes_gradient for graph in self.subgraphs)

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        dtypes = list(known)
        for graph, places in zip(self.subgraphs, self.bindings()):
            for place, dtype in zip(places, infer_dtypes(graph, [dtypes[place] for place in places])[0]):
                dtypes[place] = dtype
        return dtypes

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return infer_dtypes(self.subgraphs[-1], [inputs[place] for place in self.bindings()[-1]])[1]

    def _refine(self, index: int, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        """Refine, in place, the operator's inputs and the outputs of one subgraph."""
        places = self.bindings()[index]
        shapes = [inputs[place] for place in places]
        refine(self.subgraphs[index], shapes, outputs)
        for place, shape in zip(places, shapes):
            inputs[place] = merge(inputs[place], shape)

    def _lower(self, index: int, inputs: Sequence[Value], scope: Scope) -> list[Value]:
        return lowering.lower(self.subgraphs[index], [inputs[place] for place in self.bindings()[index]], scope)

    def _test(self, inputs: Sequence[Value], scope: Scope) -> Value:
        """The first subgraph's result as a boolean scalar."""
        (result,) = self._lower(0, inputs, scope)
        if result.size != 1:
            raise GraphError(f"a condition must have one element, not shape {result.shape}")
        return P.not_equal(P.reshape(result, ()), 0)


class _InnerScope(Scope):
    """The scope of a body or a branch, whose random draws all come from one more input, `key`."""

    def __init__(self, outer: Scope) -> None:
        self.key = placeholder((), KEY)
        super().__init__(outer.training, lambda draw: P.fold_in(self.key, draw))
        self.training_gradient = outer.training_gradient


class _Loop(ControlFlow):
    """The first `num_out_data` outputs are stacked, and the rest are states."""

    num_out_data: int = attr(minimum=0)

    def _refine_step(self, inputs: list[PartialShape], outputs: list[PartialShape], states: Locations) -> None:
        """Refine the shapes of one step, where stacked outputs have no first axis."""
        for output, state in enumerate(states, self.num_out_data):
            inputs[state] = outputs[output] = merge(inputs[state], outputs[output])
        self._refine(self.subgraph_count - 1, inputs, outputs)
        for output, state in enumerate(states, self.num_out_data):
            inputs[state] = outputs[output] = merge(inputs[state], outputs[output])

    def _run(self, loop: Loop, kind: type[Scan], length: Dim, inner: _InnerScope, outer: Scope) -> list[Value]:
        """Build the loop, carrying from step to step whatever the body overwrites, and a key if it draws."""
        count = len(loop.carries)
        overwritten = {value: loop.captured.pop(value) for value in inner.updates if value in loop.captured}
        for value, target in overwritten.items():
            loop.carries[value] = outer.current(target)
            loop.following.append(inner.updates[value])
        if inner.draws:
            loop.carries[inner.key] = outer.draw_key()
            loop.following.append(inner.draw_key())
        last, stacks = loop.run(kind, length)
        for target, value in zip(overwritten.values(), last[count:]):
            outer.update(target, value)
        return stacks + last[count - (self.num_outputs - self.num_out_data) : count]


def _rows(shapes: Iterable[PartialShape]) -> list[PartialShape]:
    return [shape[1:] if shape else None for shape in shapes]


def _stacked(length: int | None, rows: Iterable[PartialShape]) -> list[PartialShape]:
    return [None if row is None else (length, *row) for row in rows]


def _like(values: Iterable[Value]) -> list[Value]:
    return [placeholder(*value.type) for value in values]


@operator("_foreach")
class Foreach(_Loop):
    """Runs a subgraph on each slice of some sequences. Its inputs are those, the first states, and what it captures."""

    subgraph_count = 1

    in_state_locs: Locations
    in_data_locs: Locations
    remain_locs: Locations

    def _check_locations(self) -> None:
        places = sorted(self.in_data_locs + self.in_state_locs + self.remain_locs)
        self._require(places == list(range(self._input_count)), "its locations must name each input once")
        self._require(bool(self.in_data_locs), "it needs a sequence")
        self._require(len(self.in_state_locs) == self.num_outputs - self.num_out_data, "each state needs an output")

    def bindings(self) -> Sequence[Locations]:
        places = self.in_data_locs + self.in_state_locs + self.remain_locs
        return [tuple(sorted(range(len(places)), key=places.__getitem__))]

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        count, emitted = len(self.in_data_locs), self.num_out_data
        sequences = inputs[:count]
        (length,) = merge((None,), *(shape[:1] for shape in sequences + outputs[:emitted] if shape)) or ()
        inputs[:count] = [row if row != () or is_np_shape() else (1,) for row in _rows(sequences)]
        outputs[:emitted] = _rows(outputs[:emitted])
        self._refine_step(inputs, outputs, tuple(range(count, count + len(self.in_state_locs))))
        outputs[:emitted] = _stacked(length, outputs[:emitted])
        for i, (known, found) in enumerate(zip(sequences, _stacked(length, inputs[:count]))):
            inputs[i] = (length,) if known and len(known) == 1 else found

    def lower(self, *inputs: Value, scope: Scope) -> list[Value]:
        count, first_captured = len(self.in_data_locs), len(self.in_data_locs) + len(self.in_state_locs)
        if any(x.ndim == 0 or x.shape[0] != inputs[0].shape[0] for x in inputs[:count]):
            raise GraphError("its sequences must have one length")
        # Without np_shape there are no scalars, so a slice of a vector has one element.
        sequences = [x if x.ndim > 1 or is_np_shape() else x[:, None] for x in inputs[:count]]
        formals = [*map(row_of, sequences), *_like(inputs[count:])]
        inner = _InnerScope(scope)
        results = self._lower(0, formals, inner)
        loop = Loop(
            carries=dict(zip(formals[count:first_captured], inputs[count:])),
            following=results[self.num_out_data :],
            sequences=dict(zip(formals, sequences)),
            captured=dict(zip(formals[first_captured:], inputs[first_captured:])),
            emitted=results[: self.num_out_data],
        )
        return self._run(loop, Scan, inputs[0].shape[0], inner, scope)


@operator("_while_loop")
class WhileLoop(_Loop):
    """Runs its second subgraph while the first holds. Stacked outputs are padded with zeros to `max_iterations`."""

    subgraph_count = 2

    max_iterations: int = attr(minimum=0)
    cond_input_locs: Locations
    func_input_locs: Locations
    func_var_locs: Locations

    def _check_locations(self) -> None:
        self._require(len(self.subgraphs[0].heads) == 1, "its condition must have one output")
        self._require(len(self.func_var_locs) == self.num_outputs - self.num_out_data, "each variable needs an output")
        self._require(all(0 <= i < len(self.func_input_locs) for i in self.func_var_locs), "func_var_locs is invalid")
        self._require(len(set(self._variables)) == len(self._variables), "a loop variable is listed twice")

    def bindings(self) -> Sequence[Locations]:
        return self.cond_input_locs, self.func_input_locs

    @property
    def _variables(self) -> Locations:
        return tuple(self.func_input_locs[i] for i in self.func_var_locs)

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        emitted = self.num_out_data
        self._refine(0, inputs, [None])
        outputs[:emitted] = _rows(outputs[:emitted])
        self._refine_step(inputs, outputs, self._variables)
        outputs[:emitted] = _stacked(self.max_iterations, outputs[:emitted])

    def lower(self, *inputs: Value, scope: Scope) -> list[Value]:
        first_test, formals, inner = self._test(inputs, scope), _like(inputs), _InnerScope(scope)
        results = self._lower(1, formals, inner)
        following = dict(zip(self._variables, results[self.num_out_data :]))
        next_test = self._test([following.get(i, formal) for i, formal in enumerate(formals)], inner)
        loop = Loop(
            carries={placeholder(*first_test.type): first_test} | {formals[i]: inputs[i] for i in following},
            following=[next_test, *following.values()],
            sequences={},
            captured={formal: inputs[i] for i, formal in enumerate(formals) if i not in following},
            emitted=results[: self.num_out_data],
        )
        return self._run(loop, While, self.max_iterations, inner, scope)


@operator("_cond")
class Conditional(ControlFlow):
    """Runs its second subgraph if the first holds, and its third otherwise."""

    subgraph_count = 3

    cond_input_locs: Locations
    then_input_locs: Locations
    else_input_locs: Locations

    def _check_locations(self) -> None:
        counts = [len(graph.heads) for graph in self.subgraphs[:2]]
        self._require(counts == [1, self.num_outputs], "its condition needs one output, and its branches equally many")

    def bindings(self) -> Sequence[Locations]:
        return self.cond_input_locs, self.then_input_locs, self.else_input_locs

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        self._refine(0, inputs, [None])
        self._refine(1, inputs, outputs)
        self._refine(2, inputs, outputs)

    def lower(self, *inputs: Value, scope: Scope) -> list[Value]:
        test, formals, scopes = self._test(inputs, scope), _like(inputs), (_InnerScope(scope), _InnerScope(scope))
        results = [self._lower(index, formals, inner) for index, inner in enumerate(scopes, 1)]
        written = [any(formal in inner.updates for inner in scopes) for formal in formals]
        branches = (
            Graph([inner.key, *formals], [*outputs, *map(inner.current, itertools.compress(formals, written))])
            for inner, outputs in zip(scopes, results)
        )
        key = scope.draw_key() if any(inner.draws for inner in scopes) else P.full((), 0, KEY)
        operands = [scope.current(x) if is_written else x for x, is_written in zip(inputs, written)]
        outputs = Cond(*branches)(test, key, *operands)
        for target, value in zip(itertools.compress(inputs, written), outputs[self.num_outputs :]):
            scope.update(target, value)
        return list(outputs[: self.num_outputs])
