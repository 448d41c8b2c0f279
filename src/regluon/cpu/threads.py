"""The thread pool. Its workers spin briefly, and then sleep.

They are the system's threads, unknown to `threading`, so neither gevent nor the end of the main thread affects them.

Each thread is dealt a range of a step's tasks, so that it meets the same data from step to step. It claims them from
the front, and then helps others from the back. So the caller never waits for a worker that has claimed nothing.
A step of few tasks goes to as few threads, always the first, and leaves the others undisturbed.
"""

from __future__ import annotations

import ctypes
import os
from typing import TypeVar

import numpy as np

from regluon import settings
from regluon.backend.building import build_lock
from regluon.cpu import jit
from regluon.cpu.builder import I32, I64, POINTER, Builder, Index, Register
from regluon.cpu.float_mode import set_mode
from regluon.cpu.target import Target
from regluon.ir.records import record

Item = TypeVar("Item")
MOST_THREADS = 256
NEIGHBOURS = 8
"""How many seats a worker goes round. The caller goes round them all."""
SPINS, YIELDS = 128, 200
"""A waiting thread offers its core to others after each SPINS polls. A worker sleeps after YIELDS such offers."""

# The shared state is words in lines of LINE. Whatever different threads write is kept a line apart.
LINE = 16
THREADS, ACQUIRE, RELEASE, YIELD, KEEPS_SUBNORMALS = range(5)
IN_USE = LINE
DEALT = LINE + 1
DONE = 2 * LINE
"""Tasks dealt and tasks done, since the pool began."""
FIRST_SEAT = 3
RANGE, ASLEEP, ALARM, FUNCTION, ARGUMENTS, BASES, MIRROR, MODE, TEAM, NUMBER = range(10)
"""A seat's line: its next task, in the low half, and its end; whether it sleeps; the lock that wakes it; the step;
if its tasks are to run from the last, the sum of the first and the last; the caller's floating-point mode; how many
threads have the step; and its number."""


def _seat(state: Register, thread: Index, field: int) -> Register:
    return state.offset((thread + FIRST_SEAT) * LINE + field, I64)


def _read(word: Register) -> Register:
    return word.builder.assign(I64, f"load atomic i64, {word} seq_cst, align 8")


def update(operation: str, word: Register, value: Index) -> Register:
    return word.builder.assign(I64, f"atomicrmw {operation} {word}, {word.builder.index(value)} seq_cst")


def _swap_if(word: Register, expected: Index, value: Index) -> Register:
    b = word.builder
    pair = b.assign(I64, f"cmpxchg {word}, {b.index(expected)}, {b.index(value)} seq_cst seq_cst")
    return b.assign(I64, f"extractvalue {{ i64, i1 }} {pair.name}, 0").equals(expected)


def _has_tasks(span: Register) -> Register:
    return (span & 0xFFFFFFFF) < (span >> 32)


def _work(state: Register, thread: Index, count: Register, target: Target) -> None:
    """Go round the seats from the thread's own. A claim is one swap of a seat's range, so each task runs once."""
    b, is_worker = state.builder, isinstance(thread, Register)
    with b.loop(0, count.min(NEIGHBOURS) if is_worker else count) as turn:
        seat = (turn + thread < count).select(turn + thread, turn + thread - count)
        word, is_own, finished = _seat(state, seat, RANGE), turn.equals(0), b.variable(0)
        with b.forever() as exhausted:
            span = _read(word)
            b.jump_if(~_has_tasks(span), exhausted)
            with b.when(_swap_if(word, span, is_own.select(span + 1, span - (1 << 32)))):
                # The step cannot end, or be replaced by the next, while this claim is unfinished.
                function, *given = (_seat(state, seat, at).load(POINTER) for at in (FUNCTION, ARGUMENTS, BASES))
                task, mirror = is_own.select(span & 0xFFFFFFFF, (span >> 32) - 1), _seat(state, seat, MIRROR).load()
                if is_worker:  # It computes as the caller would.
                    set_mode(_seat(state, seat, MODE).load(), target)
                b.call(function, None, *given, (mirror > 0).select(mirror - task, task))
                finished.set(finished.get() + 1)
        with b.when(finished.get() > 0):
            update("add", state.offset(DONE, I64), finished.get())


def _pause(state: Register, polls: Register, target: Target) -> None:
    b = state.builder
    if target.is_x86:
        b.call("@llvm.x86.sse2.pause", None)
    with b.when((polls % SPINS).equals(SPINS - 1)):
        b.call(state.offset(YIELD, I64).load(POINTER), I32)


def run_tasks(
    state: Register,
    function: Register,
    arguments: Register,
    bases: Register,
    tasks: Register,
    mode: Register,
    target: Target,
) -> None:
    """Emit code that runs a kernel's tasks: on the pool if it is free, and otherwise on the calling thread.

    A negative count has each thread go through its tasks backward.
    """
    backward, tasks = tasks < 0, tasks.max(-tasks)
    b, count, end = state.builder, state.offset(THREADS, I64).load(), state.builder.fresh("ran")
    with b.when((tasks > 1) & (count > 1) & (tasks < 1 << 31)), b.when(_swap_if(state.offset(IN_USE, I64), 0, 1)):
        count = state.offset(THREADS, I64).load().min(tasks)
        state.offset(DEALT, I64).store(dealt := state.offset(DEALT, I64).load() + tasks)
        with b.loop(0, count) as turn:
            thread = count - 1 - turn
            first, last = (((thread + k) * tasks + count - 1) / count for k in (0, 1))
            for at, value in (FUNCTION, function), (ARGUMENTS, arguments), (BASES, bases), (MODE, mode):
                _seat(state, thread, at).store(value)
            _seat(state, thread, TEAM).store(count)
            _seat(state, thread, MIRROR).store(backward.select(first + last - 1, 0))
            b.emit(f"store atomic {first + (last << 32)}, {_seat(state, thread, RANGE)} release, align 8")
        b.emit("fence seq_cst")  # One for all the seats, so that their lines are fetched side by side.
        with b.loop(1, count) as thread:
            asleep = _seat(state, thread, ASLEEP)
            with b.when(_read(asleep).equals(1)), b.when(update("xchg", asleep, 0).equals(1)):
                b.call(state.offset(RELEASE, I64).load(POINTER), None, _seat(state, thread, ALARM).load(POINTER))
        _work(state, 0, count, target)
        polls = b.variable(0)
        with b.forever() as all_done:
            b.jump_if(_read(state.offset(DONE, I64)).equals(dealt), all_done)
            _pause(state, polls.get(), target)
            polls.set(polls.get() + 1)
        update("xchg", state.offset(IN_USE, I64), 0)
        b.jump(end)
    with b.loop(0, tasks) as task:
        b.call(function, None, arguments, bases, task)
    b.label(end)


@record
class Worker:
    """A thread's whole life. It is given the address of its seat."""

    def emit(self, target: Target) -> Builder:
        b = Builder([POINTER])
        thread = b.parameters[0].offset(NUMBER, I64).load()
        state = b.parameters[0].offset((thread + FIRST_SEAT) * -LINE, I64)
        span, asleep, polls = _seat(state, thread, RANGE), _seat(state, thread, ASLEEP), b.variable(0)
        with b.forever():
            with b.when(_has_tasks(_read(span))):
                _work(state, thread, _seat(state, thread, TEAM).load(), target)
                polls.set(0)
            _pause(state, polls.get(), target)
            polls.set(polls.get() + 1)
            with b.when(polls.get() > SPINS * YIELDS), b.when(_read(state.offset(IN_USE, I64)).equals(0)):
                polls.set(0)
                update("xchg", asleep, 1)
                # Whoever clears the flag decides: the caller by releasing the lock, or this thread by not taking it.
                awake = b.fresh("awake")
                with b.when(_has_tasks(_read(span))):
                    b.jump_if(update("xchg", asleep, 0).equals(1), awake)
                alarm = _seat(state, thread, ALARM).load(POINTER)
                b.call(state.offset(ACQUIRE, I64).load(POINTER), I32, alarm, b.constant(I32, 1))
                b.label(awake)
        return b


def _address(function: ctypes._CData) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _immortal(item: Item) -> Item:
    """Workers may still be spinning while the interpreter frees everything else."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))
    return item


class Pool:
    """Has no threads, and says so by a count of 0, until a step needs them."""

    def __init__(self) -> None:
        words = _immortal(np.zeros((FIRST_SEAT + MOST_THREADS + 1) * LINE, np.int64))
        self._state = words[-words.ctypes.data % (8 * LINE) // 8 :]
        self.address: int = self._state.ctypes.data
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_threads)

    def _forget_threads(self) -> None:
        self._state[:KEEPS_SUBNORMALS] = self._state[KEEPS_SUBNORMALS + 1 :] = 0

    def set_flushing(self, allowed: bool) -> bool:
        """Let the plans that ask for it flush subnormal numbers to zero, or not. Returns the setting before."""
        before, self._state[KEEPS_SUBNORMALS] = not self._state[KEEPS_SUBNORMALS], not allowed
        return before

    def start(self, target: Target) -> None:
        count = min(settings.thread_count(), MOST_THREADS)
        with build_lock:
            worker = _immortal(jit.load(Worker(), target)).address if count > 1 else 0
            if self._state[THREADS]:
                return
            self._state[THREADS] = 1  # Until the workers are there, as a signal handler may find.
            # CPython's own threads and locks are portable, and need no interpreter lock.
            api, word = ctypes.pythonapi, ctypes.c_int64
            give_way = ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
            self._state[[ACQUIRE, RELEASE, YIELD]] = list(
                map(_address, [api.PyThread_acquire_lock, api.PyThread_release_lock, give_way])
            )
            new_lock = ctypes.PYFUNCTYPE(word)(_address(api.PyThread_allocate_lock))
            acquire = ctypes.PYFUNCTYPE(ctypes.c_int, word, ctypes.c_int)(int(self._state[ACQUIRE]))
            launch = ctypes.PYFUNCTYPE(ctypes.c_long, word, word)(_address(api.PyThread_start_new_thread))
            for thread in range(1, count):
                seat, alarm = self._state[(FIRST_SEAT + thread) * LINE :], new_lock()
                seat[[ALARM, NUMBER]] = alarm, thread
                acquire(alarm, 1)
                if launch(worker, seat.ctypes.data) == -1:
                    break  # The system allows no more threads, so make do.
                self._state[THREADS] = thread + 1


POOL = Pool()
