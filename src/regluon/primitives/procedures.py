"""The base of primitives that have loops of their own."""

from __future__ import annotations

from collections.abc import Sequence

from regluon.ir import Primitive, Value


class Procedure(Primitive):
    """Work that neither fuses nor follows from other primitives, such as a greedy search. It gives a list of results.

    A device that has no kernel for a procedure evaluates it on the host.
    """

    def vjp(self, grads: Sequence[Value | None], outs: Sequence[Value], *operands: Value) -> Sequence[Value | None]:
        return [None] * len(operands)
