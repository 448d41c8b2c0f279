"""The kernel for cumulative sums. It adds in order, as NumPy does."""

from __future__ import annotations

import math

from regluon.cpu.builder import Builder, Register
from regluon.cpu.launch import Launch
from regluon.cpu.loops import vectors
from regluon.cpu.procedures import Array, ItemWriter, launch_items
from regluon.cpu.target import Target
from regluon.ir import hint, same
from regluon.ir.records import record
from regluon.plan.regions import Region


@record
class RunningSums(ItemWriter):
    """Along the middle one of three axes."""

    lanes: int

    def write(self, b: Builder, target: Target, item: Register, terms: Array, sums: Array) -> None:
        vector = terms.element._replace(lanes=self.lanes)
        for column, mask in vectors(b, 0, terms.shape[2], self.lanes, self.lanes > 1):
            total = b.variable(b.constant(vector, -0.0))
            with b.loop(0, terms.shape[1]) as row:
                total.set(total.get() + terms.vector(self.lanes, mask, item, row, column))
                sums.at(item, row, column).store(total.get(), mask)


def launch_running_sums(axis: int, source: Region, result: Region, target: Target) -> Launch | None:
    """None for narrow types, and for a source whose strides do not allow it."""
    shape = math.prod(source.shape[:axis]), source.shape[axis], math.prod(source.shape[axis + 1 :])
    terms, sums, item_size = source.reshaped(shape), result.reshaped(shape), source.buffer.dtype.itemsize
    if terms is None or sums is None or not terms.has_unit_stride or item_size < 4:
        return None
    lanes = 1 if same(shape[2], 1) else 4 * target.lanes(item_size)
    return launch_items(RunningSums(lanes), [terms, sums], hint(shape[1]) * (4 + hint(shape[2])))
