"""Running a graph of fixed sizes: one XLA call, or several with host steps between them.

Host steps run in the calling thread, not in a callback, so they keep its state, may use the device, and may raise.
"""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import lax

from regluon import settings
from regluon.backend import serialization, tracing
from regluon.backend.evaluator import work
from regluon.ir import Graph, Output, Shape, TensorType, Value
from regluon.ir.rewrite import subgraphs
from regluon.primitives.constants import Constant, Full
from regluon.primitives.control import Cond, Scan
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.host import Host
from regluon.primitives.procedures import Procedure
from regluon.primitives.residuals import closed
from regluon.xla.arrays import SMALL_BYTES, DeviceArray, replacing
from regluon.xla.device import Device
from regluon.xla.library import IN_LIBRARY
from regluon.xla.operations import Arithmetic
from regluon.xla.translation import Traceable, checks_in

if TYPE_CHECKING:
    from regluon.xla.backend import XlaBackend

MOST_EXECUTABLES = 1024
MOST_RESHAPING_NODES, MOST_VARIANTS = 64, 8
"""A graph this small takes a reshaped view as it is stored. That spares a copy, and a kernel to compile for it."""
LEAST_TUNED_WORK = 1 << 24
"""Less takes a GPU about as long as its launch, whichever kernel does it."""
Stage = Callable[[Sequence[DeviceArray]], list[DeviceArray]]


def stage_for(graph: Graph, backend: XlaBackend, overwrites: Mapping[int, int] | None = None) -> Stage:
    """A function from the graph's inputs to its outputs, which are new arrays.

    It may use up each input that is a value of `overwrites`, so the caller must put the output there.
    """
    if any(map(_needs_host, graph.nodes)):
        return _Sequence(graph, backend)
    return _Compiled(graph, backend, overwrites or {})


def _needs_host(node: Value) -> bool:
    if isinstance(node.op, IN_LIBRARY):
        return not all(x.size for x in node.inputs)
    if isinstance(node.op, Host | Procedure):
        return True
    return node.is_tuple and any(any(map(_needs_host, body.nodes)) for body in subgraphs(node.op).values())


class _Function:
    """A graph that equals every other that computes the same, so that binding a symbol again compiles nothing."""

    def __init__(self, graph: Graph) -> None:
        borrowed: dict[object, int] = {}
        self.graph, self._key = graph, (serialization.dumps(graph, borrowed), *borrowed)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Function) and self._key == other._key


@functools.lru_cache(MOST_EXECUTABLES)
def _compile(
    function: _Function, device: Device, how: Arithmetic, donated: tuple[int, ...], shapes: tuple[Shape, ...]
) -> jax.stages.Compiled:
    """The inputs come under `shapes`, which need only have as many elements as the graph's."""
    graph = function.graph
    types = [TensorType(shape, value.dtype) for shape, value in zip(shapes, graph.inputs)]
    return device.compile(Traceable(graph, how).function, types, donated, tunes=_repays_tuning(graph, device))


def _repays_tuning(graph: Graph, device: Device) -> bool:
    if not device.is_emulated:
        return work(graph) >= LEAST_TUNED_WORK
    # On a CPU, most products go to a library, but float64 convolutions do not.
    return any(
        x.size >= LEAST_TUNED_WORK or (x.dtype == np.float64 and isinstance(x.op, Conv | ConvData | ConvFilter))
        for x in graph.nodes
        if not x.is_tuple
    )


class _Compiled:
    def __init__(self, graph: Graph, backend: XlaBackend, overwrites: Mapping[int, int]) -> None:
        self._backend, device = backend, backend.device
        outputs = set(graph.outputs)
        self._used = [at for at, value in enumerate(graph.inputs) if graph.users[value] or value in outputs]
        self._graph = Graph([graph.inputs[at] for at in self._used], graph.outputs)
        precision = lax.Precision.DEFAULT if settings.allows_tensor_float() else lax.Precision.HIGHEST
        how = Arithmetic(precision, on_gpu=not device.is_emulated)
        self._checks = checks_in(graph)
        # A call that may fail a check must leave its inputs whole.
        large = {at for at in overwrites.values() if _bytes(graph.inputs[at]) > SMALL_BYTES and not self._checks}
        self._donated = tuple(place for place, at in enumerate(self._used) if at in large)
        self._shapes = tuple(value.shape for value in self._graph.inputs)
        self._reshapes = len(graph.nodes) <= MOST_RESHAPING_NODES and not self._donated
        compile_for = functools.partial(_compile, _Function(self._graph), device, how, self._donated)
        self._executable_for = functools.lru_cache(MOST_VARIANTS)(compile_for)

    def __call__(self, inputs: Sequence[DeviceArray]) -> list[DeviceArray]:
        backend, device = self._backend, self._backend.device
        shapes = tuple([inputs[at].stored_shape for at in self._used]) if self._reshapes else self._shapes
        executable = self._executable_for(shapes)
        start = time.perf_counter_ns() if tracing.listeners else 0
        with replacing:
            values = [inputs[at].value(shape) for at, shape in zip(self._used, shapes)]
            for place in self._donated:
                if (array := inputs[self._used[place]]).size == array.base.size:  # A view's value is a copy already.
                    values[place] = array.exclusive_value()
            results, status = device.call(executable, *values)
        if self._checks and (failed := device.call(int, status)):
            check = self._checks[failed - 1]
            raise check.error(check.message)
        device.note(status)
        if start:
            device.wait()
            tracing.report([self._event(executable, start)])
        return [DeviceArray.holding(backend, result) for result in results]

    def _event(self, executable: jax.stages.Compiled, start: int) -> tracing.Event:
        duration, cost = time.perf_counter_ns() - start, executable.cost_analysis() or {}
        kinds = dict.fromkeys(node.op.name for node in self._graph.nodes if node.inputs)
        name = f"{self._backend.device.name} {'+'.join(kinds) if len(kinds) < 5 else f'{len(self._graph.nodes)} nodes'}"
        flops, size = (max(0, int(cost.get(key, 0))) for key in ("flops", "bytes accessed"))
        return tracing.Event(name, start, duration, flops, size)


def _bytes(value: Value) -> int:
    return value.size * value.dtype.itemsize


class _Sequence:
    """Each node runs as early as the host steps that it depends on allow. Those run in the graph's order."""

    def __init__(self, graph: Graph, backend: XlaBackend) -> None:
        self._graph = graph
        hosted = [node for node in graph.nodes if _needs_host(node)]
        turn = dict.fromkeys(graph.inputs, 0) | {node: at for at, node in enumerate(hosted, 1)}
        given = set(turn)
        between: dict[int, list[Value]] = defaultdict(list)
        for node in graph.nodes:
            turn.setdefault(node, max((turn[operand] for operand in node.inputs), default=0))
            if isinstance(node.op, Output) and node.inputs[0] in given:
                given.add(node)
            elif node not in given:
                between[turn[node]].append(node)

        self._steps: list[tuple[Stage, Sequence[Value], Sequence[Value] | Value]] = []
        for at in range(len(hosted) + 1):
            if at:
                self._steps.append((_on_host(hosted[at - 1], backend), hosted[at - 1].inputs, hosted[at - 1]))
            if between[at]:
                self._add_compiled(between[at], backend)
        last_reader = {value: at for at, (_, reads, _) in enumerate(self._steps) for value in reads}
        self._dropped = [
            [x for x in set(reads) if last_reader[x] == at] for at, (_, reads, _) in enumerate(self._steps)
        ]

    def _add_compiled(self, nodes: list[Value], backend: XlaBackend) -> None:
        """Constants are built again by each part that needs them, so that XLA sees what they are."""
        members, graph = set(nodes), self._graph
        operands = dict.fromkeys(operand for node in nodes for operand in node.inputs)
        reads = [x for x in operands if x not in members and not isinstance(x.op, Full | Constant)]

        def is_read_outside(node: Value) -> bool:
            readers = [user for user in graph.users[node] if user not in members]
            return any(map(_needs_host, readers)) if isinstance(node.op, Full | Constant) else bool(readers)

        if gives := [node for node in nodes if node in graph.outputs or is_read_outside(node)]:
            self._steps.append((_Compiled(closed(reads, gives), backend, {}), reads, gives))

    def __call__(self, inputs: Sequence[DeviceArray]) -> list[DeviceArray]:
        graph = self._graph
        values = dict(zip(graph.inputs, inputs))
        for (stage, reads, gives), dropped in zip(self._steps, self._dropped):
            results = stage([values[value] for value in reads])
            if isinstance(gives, Value):
                values.update({output: results[vars(output.op)["index"]] for output in graph.users[gives]})
            else:
                values.update(zip(gives, results))
            for value in dropped:
                if value not in graph.outputs:
                    del values[value]
        return [values[output].copy() for output in graph.outputs]


def _on_host(node: Value, backend: XlaBackend) -> Stage:
    """A host step, or a branch or a loop that has one, and which Python therefore drives."""
    op = node.op
    if isinstance(op, Cond):
        then, otherwise = stage_for(op.then, backend), stage_for(op.otherwise, backend)
        return lambda operands: (then if np.asarray(operands[0]) else otherwise)(operands[1:])
    if isinstance(op, Scan):
        body, stacks = stage_for(op.body, backend), node.type[op.carries :]
        return lambda operands: op.iterate(body, operands, [backend.allocate(*stack) for stack in stacks])
    if isinstance(op, Host) and op.is_portable:
        return lambda operands: [backend.copy(x, dtype) for x, (_, dtype) in zip(op.function(*operands), op.types)]

    def step(operands: Sequence[DeviceArray]) -> list[DeviceArray]:
        with np.errstate(all="ignore"):
            return [backend.copy(result) for result in op.evaluate(*map(np.asarray, operands))]

    return step
