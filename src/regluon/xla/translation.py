"""A graph as a function that JAX can trace.

Compiled code cannot raise. So the function also gives a status: 0, or the number of the first check that failed.
Without checks the status is empty, which costs no kernel, and only tells when the call has finished.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regluon.ir import Graph, Output, Value
from regluon.ir.rewrite import subgraphs
from regluon.primitives.control import Cond, Scan, While
from regluon.primitives.host import Check
from regluon.xla.library import IN_LIBRARY, call_library
from regluon.xla.operations import Arithmetic, translate

Arrays = Sequence[jax.Array]
Results = tuple[list[jax.Array], jax.Array]
"""Outputs, and the status."""


def checks_in(graph: Graph) -> list[Check]:
    found = [node.op for node in graph.nodes if isinstance(node.op, Check)]
    inner = (body for node in graph.nodes if node.is_tuple for body in subgraphs(node.op).values())
    return found + [check for body in inner for check in checks_in(body)]


class Traceable:
    def __init__(self, graph: Graph, how: Arithmetic) -> None:
        self._graph, self._how = graph, how
        self.checks = checks_in(graph)

    def function(self, *inputs: jax.Array) -> Results:
        operands = [lax.reshape(x, value.shape) for x, value in zip(inputs, self._graph.inputs)]
        return self._trace(self._graph, operands, jnp.zeros(() if self.checks else (0,), np.int32))

    def _trace(self, graph: Graph, inputs: Arrays, status: jax.Array) -> Results:
        values: dict[Value, Any] = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            op, operands = node.op, [values[operand] for operand in node.inputs]
            if isinstance(op, Output):
                values[node] = operands[0][op.index]
            elif isinstance(op, Check):
                values[node] = operands[0]
                status = jnp.where((status == 0) & ~operands[1].all(), self.checks.index(op) + 1, status)
            elif isinstance(op, Cond):
                branches = partial(self._trace, op.then), partial(self._trace, op.otherwise)
                values[node], status = lax.cond(operands[0], *branches, operands[1:], status)
            elif isinstance(op, Scan):
                values[node], status = self._loop(op, node, operands, status)
            elif isinstance(op, IN_LIBRARY):
                values[node] = call_library(op, operands)
            else:
                values[node] = translate(node, operands, self._how)
        return [values[output] for output in graph.outputs], status

    def _loop(self, op: Scan, node: Value, operands: list[jax.Array], status: jax.Array) -> Results:
        length, first_captured = int(op.length), op.carries + op.sequences
        carries, sequences = operands[: op.carries], operands[op.carries : first_captured]
        stacks = [jnp.zeros(*stack) for stack in node.type[op.carries :]]

        def step(state: Results, rows: Arrays) -> tuple[Results, list[jax.Array]]:
            results, status = self._trace(op.body, [*state[0], *rows, *operands[first_captured:]], state[1])
            return (results[: op.carries], status), results[op.carries :]

        if length == 0:
            return carries + stacks, status
        if not isinstance(op, While):
            (carries, status), stacks = lax.scan(step, (carries, status), sequences, length, op.reverse)
            return carries + stacks, status

        def goes_on(loop: tuple[jax.Array, Results, list[jax.Array]]) -> jax.Array:
            done, (carries, status), _ = loop
            return (done < length) & carries[0] & ~status.any()

        def advance(loop: tuple[jax.Array, Results, list[jax.Array]]) -> tuple[jax.Array, Results, list[jax.Array]]:
            done, state, stacks = loop
            at = length - 1 - done if op.reverse else done
            state, rows = step(state, [lax.dynamic_index_in_dim(x, at, keepdims=False) for x in sequences])
            return done + 1, state, [lax.dynamic_update_index_in_dim(x, row, at, 0) for x, row in zip(stacks, rows)]

        _, (carries, status), stacks = lax.while_loop(goes_on, advance, (jnp.zeros((), int), (carries, status), stacks))
        return carries + stacks, status
