"""Memory with an inaccessible page on each side, so that a kernel that strays by one byte crashes the tests."""

import ctypes
import itertools
import math
import mmap

import numpy as np

from regluon.ir import evaluate
from regluon.plan.memory import Layout, Lifetimes
from regluon.runtime.native import Native

PAGE = mmap.PAGESIZE


def _pages(size):
    return -(-size // PAGE) * PAGE


def _protected(size, holes):
    memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    for hole in holes:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + hole), ctypes.c_size_t(PAGE), 0) == 0
    return memory


def guard_everything(monkeypatch, at_end):
    """Put every input, output and temporary of a plan flush against the guard at one of its ends."""
    holes = {}

    def guarded(shape, dtype):
        size = math.prod(shape) * dtype.itemsize
        memory = _protected(_pages(size) + 2 * PAGE, [0, PAGE + _pages(size)])
        return np.ndarray(shape, dtype, memory, PAGE + (_pages(size) - size) * at_end)

    def layout(self, sizes):
        lengths = [evaluate(buffer.length, sizes) * buffer.dtype.itemsize for buffer in self.first]
        holes[self] = list(itertools.accumulate((PAGE + _pages(length) for length in lengths), initial=0))
        starts = (hole + PAGE + (_pages(length) - length) * at_end for hole, length in zip(holes[self], lengths))
        return Layout(dict(zip(self.first, starts)), holes[self][-1] + PAGE)

    def copied(array):
        copy = guarded(array.shape, array.dtype)
        copy[...] = array
        return copy

    plain_init, plain_run = Native.__init__, Native.run

    def init(self, table, output_types, sizes):
        plain_init(self, table, output_types, sizes)
        registers, places = int(table.words[0]), holes[table.plan.lifetimes[table.plan.schedule]]
        self._outputs = [(guarded, *output) for output in output_types]

        def arena(size, dtype):
            memory = _protected(_pages(registers) + _pages(size), [_pages(registers) + hole for hole in places])
            return memory[_pages(registers) - registers :]

        self._make_arena = arena

    monkeypatch.setattr(Lifetimes, "layout", layout)
    monkeypatch.setattr(Native, "__init__", init)
    monkeypatch.setattr(
        Native, "run", lambda self, inputs, outputs: plain_run(self, list(map(copied, inputs)), outputs)
    )
