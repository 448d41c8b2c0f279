"""The native driver, which walks a plan's table with the interpreter lock released.

A table is a list of int64 instructions, after a header. Registers hold the call's base pointers and loop
counters. They lie at the start of the call's arena, so that a table belongs to no call, and the driver can return to
Python, for a host step or a signal, and be called again to go on.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regluon.cpu import jit
from regluon.cpu.builder import BYTE, I64, POINTER, Builder, Register, Variable
from regluon.cpu.float_mode import flush_bits, read_mode, set_mode
from regluon.cpu.target import Target
from regluon.cpu.threads import KEEPS_SUBNORMALS, THREADS, run_tasks
from regluon.ir.records import record

REGISTER_BYTES_WORD, FILE_BYTES_WORD, POOL_WORD, FLUSH_WORD, HEADER_WORDS = range(5)
"""The header says how much of the arena the registers take, with a copy for each strand, and how much one copy takes;
where the thread pool is; and whether the plan flushes subnormal numbers to zero."""
RUN, RUN_ALONE, FORK, COMPUTE, JUMP_IF_EQUAL, JUMP_IF_PAST, JUMP_UNLESS, RETURN = range(8)
"""Each opcode is followed by the position of the next instruction, and then by its operands:

RUN            kernel, tasks, arguments...    a negative count of tasks runs them backward
RUN_ALONE      kernel, tasks, arguments...    all on this thread
FORK           kernel, tasks, target, ...     like RUN; but when steps are timed it jumps to a loop over the same parts
COMPUTE        a, b, number, c, factor        registers[a] = registers[b] + number + registers[c] * factor
JUMP_IF_EQUAL  target, a, number, cost        jumps if registers[a] is number
JUMP_IF_PAST   target, a, number              jumps if registers[a] is number or more
JUMP_UNLESS    target, a, offset              jumps if the byte at registers[a] + offset is 0
RETURN         status, addresses...           for a host step, a register and an offset for each operand
"""
ZERO, POSITION, ARENA, SCRATCH, FIRST_ARRAY = range(5)
"""Registers. SCRATCH is ARENA, moved on to a strand's own temporaries. From FIRST_ARRAY on they hold the addresses of
the call's arrays, of which the arena is the last."""
FINISHED, PAUSED, NEEDS_THREADS, FIRST_HOST_STEP = range(4)
"""Statuses."""
RESUME, ONE_STEP = 1, 2
"""Flags."""

BUDGET = 1 << 31
"""Once the jumps taken have cost this much, the driver pauses so that Python can handle signals."""

# The driver reads addresses straight from a tuple of arrays, which costs a fraction of asking NumPy for them.
_LENGTH = _DATA = object.__basicsize__
_ITEMS = tuple.__basicsize__


class Instruction(NamedTuple):
    address: Register
    registers: Register

    def word(self, at: int) -> Register:
        return self.address.offset(at, I64).load()

    def call(self) -> tuple[Register, Register, Register]:
        """The kernel, its arguments and its base pointers."""
        return self.address.offset(2, I64).load(POINTER), self.address.offset(4, I64), self.registers

    def execute(self, position: Variable) -> None:
        """Move on, and do the instruction if it is one that needs neither other threads nor Python."""
        b, word, opcode = self.address.builder, self.word, self.word(0)

        def register(at: int) -> Register:
            return self.registers.offset(word(at), I64)

        position.set(word(1))
        with b.when(opcode.equals(RUN_ALONE)), b.loop(0, word(3)) as task:
            kernel, *given = self.call()
            b.call(kernel, None, *given, task)
        with b.when(opcode.equals(COMPUTE)):
            register(2).store(register(3).load() + word(4) + register(5).load() * word(6))
        with b.when(opcode.equals(JUMP_IF_EQUAL)), b.when(register(3).load().equals(word(4))):
            position.set(word(2))
        with b.when(opcode.equals(JUMP_IF_PAST)), b.when(register(3).load() >= word(4)):
            position.set(word(2))
        with b.when(opcode.equals(JUMP_UNLESS)), b.when(register(3).load(POINTER).offset(word(4)).load(BYTE).equals(0)):
            position.set(word(2))


@record
class Driver:
    def emit(self, target: Target) -> Builder:
        b = Builder([POINTER, POINTER, I64], I64)
        table, arrays, flags = b.parameters
        pool, count = table.offset(POOL_WORD, I64).load(POINTER), arrays.offset(_LENGTH).load()

        def address(index: Register) -> Register:
            return arrays.offset(_ITEMS).offset(index, I64).load(POINTER).offset(_DATA).load()

        start = (address(count - 1) + 63) & -64
        registers = start.convert("inttoptr", POINTER)
        with b.when((flags & RESUME).equals(0)):
            arena = start + table.offset(REGISTER_BYTES_WORD, I64).load()
            for at, value in (ZERO, 0), (POSITION, HEADER_WORDS), (ARENA, arena), (SCRATCH, arena):
                registers.offset(at, I64).store(value)
            with b.loop(0, count) as index:
                registers.offset(index + FIRST_ARRAY, I64).store(address(index))

        position, spent = b.variable(registers.offset(POSITION, I64).load()), b.variable(0)

        callers_mode = read_mode(b, target)
        flushes = table.offset(FLUSH_WORD, I64).load() > pool.offset(KEEPS_SUBNORMALS, I64).load()
        set_mode(mode := callers_mode | flushes.select(flush_bits(target), 0), target)

        def leave(status: Register | int) -> None:
            set_mode(callers_mode, target)
            registers.offset(POSITION, I64).store(position.get())
            b.leave(status)

        with b.forever():
            instruction = Instruction(table.offset(position.get(), I64), registers)
            word, is_stepping = instruction.word, (flags & ONE_STEP).differs(0)
            opcode = word(0)
            is_shared = opcode.equals(RUN) | (opcode.equals(FORK) & ~is_stepping)
            with (
                b.when(is_shared),
                b.when((word(3).max(-word(3)) > 1) & pool.offset(THREADS, I64).load().equals(0)),
            ):
                leave(NEEDS_THREADS)
            instruction.execute(position)
            with b.when(is_shared):
                run_tasks(pool, *instruction.call(), word(3), mode, target)
            with b.when(is_stepping):
                with b.when(opcode.equals(FORK)):
                    position.set(word(4))
                with b.when(opcode.equals(RUN) | opcode.equals(RUN_ALONE)):
                    leave(PAUSED)
            with b.when(opcode.equals(JUMP_IF_EQUAL)), b.when(position.get().equals(word(2))):
                spent.set(spent.get() + word(5))
                with b.when(spent.get() > BUDGET):
                    leave(PAUSED)
            with b.when(opcode.equals(RETURN)):
                leave(word(2))
        return b


@functools.cache
def load_driver(target: Target) -> Callable[[int, tuple[np.ndarray, ...], int], int]:
    """(the table's address, the call's arrays, flags) -> status."""
    probe = (np.empty(3),)
    item = ctypes.c_int64.from_address(id(probe) + _ITEMS).value
    if item != id(probe[0]) or ctypes.c_int64.from_address(item + _DATA).value != probe[0].ctypes.data:
        raise RuntimeError("regluon's compiled code needs 64-bit CPython; set REGLUON_DISABLE=compile")
    kernel = jit.load(Driver(), target)
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.py_object, ctypes.c_int64)(kernel.address)
    vars(function)["kernel"] = kernel
    return function
