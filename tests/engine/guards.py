"""Memory with an inaccessible page on each side, so that a kernel that strays by one byte crashes the tests."""

import ctypes
import itertools
import math
import mmap

import numpy as np

from regluon.cpu import assembler, executable
from regluon.cpu.executable import Native
from regluon.ir import evaluate, resolve
from regluon.plan.memory import Layout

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

    def guarded(shape, dtype):
        size = math.prod(shape) * dtype.itemsize
        memory = _protected(_pages(size) + 2 * PAGE, [0, PAGE + _pages(size)])
        return np.ndarray(shape, dtype, memory, PAGE + (_pages(size) - size) * at_end)

    def holes(temporaries, sizes):
        return list(itertools.accumulate((PAGE + _pages(evaluate(x.size, sizes)) for x in temporaries), initial=0))

    def lay_out(temporaries, sizes):
        places, slack = holes(temporaries, sizes), (-evaluate(x.size, sizes) % PAGE for x in temporaries)
        return Layout([hole + PAGE + spare * at_end for hole, spare in zip(places, slack)], places[-1] + PAGE)

    def copied(array):
        copy = guarded(array.shape, array.dtype)
        copy[...] = array
        return copy

    plain_init, plain_run = Native.__init__, Native.run

    def init(self, routine, sizes):
        plain_init(self, routine, sizes)
        plan = routine.executable
        registers, places = int(plan.words[0]), holes(plan.tiers[0].temporaries, sizes)
        self._outputs = [(guarded, *output) for output in resolve(plan.output_types, sizes)]

        def arena(size, dtype):
            memory = _protected(_pages(registers) + _pages(size), [_pages(registers) + hole for hole in places])
            return memory[_pages(registers) - registers :]

        self._make_arena = arena

    monkeypatch.setattr(assembler, "lay_out", lay_out)
    monkeypatch.setattr(executable, "lay_out", lay_out)
    monkeypatch.setattr(Native, "__init__", init)
    monkeypatch.setattr(
        Native, "run", lambda self, inputs, outputs: plain_run(self, list(map(copied, inputs)), outputs)
    )
