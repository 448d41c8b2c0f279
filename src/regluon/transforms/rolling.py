"""Rolling an unrolled recurrence into a loop, so that its step is differentiated, optimised and planned once.

A weight that a chain of products shares is the clock: a node's *time* is how many of those products lie on its longest
path from an input. The nodes of one time are a step. In a run of steps that are built alike, the nodes that play one
part form a *column*, and each column becomes a value of the loop's body. Steps that differ, such as the last, which
holds all that follows the recurrence, stay as they are.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable

from regluon import primitives as P
from regluon.ir import Graph, Output, Value, hint, inline, placeholder, same
from regluon.primitives.control import Loop, Scan
from regluon.primitives.convolution import Conv, ConvData
from regluon.primitives.host import CustomGradient, Host
from regluon.primitives.matmul import MatMul
from regluon.primitives.views import viewed

FEWEST_STEPS = 8
LARGEST_VALUE = 1 << 20
"""In elements. Larger steps take longer to run than to build, and save more sparingly outside a loop."""

Column = tuple[Value, ...]


def roll(graph: Graph, heads: int) -> Graph:
    """The first `heads` outputs may or may not be given a gradient."""
    uses = Counter(filter(None, map(_weight, graph.nodes)))
    untried = [weight for weight, count in uses.items() if count > FEWEST_STEPS]
    while untried:
        steps = _Steps(graph, untried.pop(0))
        # A weight that is used within these steps would tell the same time.
        within = {_weight(node) for step in steps.nodes[1:-1] for node in step}
        untried = [weight for weight in untried if weight not in within]
        run = steps.longest_run()
        # A loop would give zeros to the steps after an output that alone has a head, and 0 times infinity is NaN.
        if len(run) >= FEWEST_STEPS and not any(steps.time[x] in run[:-1] for x in graph.outputs[:heads]):
            graph = _Body(steps, run).substitute() or graph
    return graph


def _weight(node: Value) -> Value | None:
    return viewed(node.inputs[1]) if type(node.op) is MatMul and node.inputs[1].ndim == 2 else None


class _Steps:
    def __init__(self, graph: Graph, clock: Value) -> None:
        self.graph, self.time = graph, dict.fromkeys(graph.inputs, 0)
        by_time: dict[int, list[Value]] = defaultdict(list)
        for node in graph.nodes:
            time = max(map(self.time.__getitem__, node.inputs), default=0) + (_weight(node) is clock)
            self.time[node] = time
            by_time[time].append(node)
        self.nodes = [by_time[time] for time in range(max(by_time) + 1)]
        """Those of each step. Step 0 is all that comes before the recurrence."""
        self._numbers: dict[Hashable, int] = {}
        self.parts = [{}, *map(self._parts, self.nodes[1:])] if len(self.nodes) > FEWEST_STEPS else []

    def _parts(self, step: list[Value]) -> dict[int, Value]:
        """Each node, by a number that is equal in two steps only for the same operation on the same parts."""
        numbers: dict[Value, int] = {}
        parts: dict[int, Value] = {}
        for node in step:
            key: Hashable = node.op, node.is_tuple or node.type, *map(numbers.get, node.inputs)
            while (number := self._numbers.setdefault(key, len(self._numbers))) in parts:
                key = number  # A twin, which differs at most in what it takes from outside the step.
            numbers[node], parts[number] = number, node
        return parts

    def longest_run(self) -> range:
        runs = (list(times) for _, times in itertools.groupby(range(len(self.parts)), lambda t: self.parts[t].keys()))
        longest = max(runs, key=len, default=[0])
        return range(longest[0], longest[-1] + 1)

    def owners(self) -> dict[Value, int]:
        """The nodes from before the recurrence that only one step needs, such as its input's product, and that step."""
        owners: dict[Value, int] = {}
        for node in reversed(self.nodes[0]):
            times = {owners.get(user) or self.time[user] for user in self.graph.users[node]}
            if len(times) == 1:
                owners[node] = times.pop()
        return owners


class _Body:
    """Sorts the columns of a run, and those of their operands, into what a loop computes, carries and is given."""

    def __init__(self, steps: _Steps, run: range) -> None:
        self.graph, self.time, self.run, self.owners = steps.graph, steps.time, run, steps.owners()
        self.members = {tuple(steps.parts[time][part] for time in run): None for part in steps.parts[run[0]]}
        self.loop = Loop({}, [], {}, {}, [])
        self.inner: dict[Column, Value] = {}
        self.fixed: set[Value] = set()
        """The body's values that are the same at every step."""
        self.carried: list[Column] = []

    def substitute(self) -> Graph | None:
        """The graph with a loop in place of the run, or None if no loop would do."""
        if not self._gather():
            return None
        position = {node: at for at, node in enumerate(self.graph.nodes)}
        for column in sorted(self.members, key=lambda column: position[column[0]]):
            operands = tuple(self.inner[operand] for operand in _operands(column))
            node = self.inner[column] = Value(column[0].op, operands, column[0].type, column[0].origin)
            if self.fixed.issuperset(operands):
                self.fixed.add(node)
            if not _suits_loop(node) or (_weight(node) and operands[1] not in self.fixed):
                return None
        replaced = self._results()
        cut = Graph([*self.graph.inputs, *replaced], self.graph.outputs)
        return Graph(self.graph.inputs, inline(cut, [*self.graph.inputs, *replaced.values()]))

    def _gather(self) -> bool:
        """Whether each operand comes from its own step, from the one before, or from outside the run."""
        by_history = {column[:-1]: column for column in self.members}
        pending = list(self.members)
        while pending:
            for column in _operands(pending.pop()):
                if column in self.members or column in self.inner:
                    continue
                first = column[0]
                if self._is_owned(column):
                    self.members[column] = None
                    pending.append(column)
                    continue
                if first.is_tuple or not all(same(x.shape, first.shape) and x.dtype == first.dtype for x in column):
                    return False
                inner = self.inner[column] = placeholder(*first.type)
                if len(set(column)) == 1:
                    self.loop.captured[inner] = first
                    self.fixed.add(inner)
                elif column[1:] in by_history:
                    self.loop.carries[inner] = first
                    self.carried.append(by_history[column[1:]])
                elif any(self.time[x] in self.run for x in column):
                    return False
                else:
                    self.loop.sequences[inner] = P.stack(column, 0)
        return True

    def _is_owned(self, column: Column) -> bool:
        """Whether each step has a node of its own that does the same."""
        sources = [x.inputs[0] if isinstance(x.op, Output) else x for x in column]
        if list(map(self.owners.get, sources)) != list(self.run):
            return False
        return len({(x.op, x.is_tuple or x.type, len(x.inputs)) for x in column}) == 1

    def _results(self) -> dict[Value, Value]:
        """Build the loop, and give what stands for each member that something outside it reads."""
        inside, outputs = {node for column in self.members for node in column}, set(self.graph.outputs)
        users = self.graph.users
        read = {x for x in inside if self.time[x] and (x in outputs or not inside.issuperset(users[x]))}
        stacked = [x for x in self.members if not read.isdisjoint(x[:-1] if x in self.carried else x)]
        self.loop.following, self.loop.emitted = ([self.inner[x] for x in part] for part in (self.carried, stacked))
        last, stacks = self.loop.run(Scan, len(self.run))
        results: dict[Value, Value] = {}
        for column, stack in zip(stacked, stacks):
            rows = P.split(stack, [1] * len(column), 0)
            results.update({node: P.reshape(row, node.shape) for node, row in zip(column, rows)})
        return results | {column[-1]: value for column, value in zip(self.carried, last)}


def _operands(column: Column) -> list[Column]:
    return list(zip(*[node.inputs for node in column]))


def _suits_loop(node: Value) -> bool:
    """A prescribed gradient must know whether its own step has a head. Convolutions have faster methods outside."""
    op = node.op
    if not op.pure or isinstance(op, Conv | ConvData) or (isinstance(op, CustomGradient | Host) and op.gradient):
        return False
    return node.is_tuple or hint(node.size) <= LARGEST_VALUE
