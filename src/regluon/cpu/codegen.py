"""From kernels' descriptions to object code: out of memory, from disk, or through LLVM on every core."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from regluon import settings
from regluon.backend import disk_cache
from regluon.cpu.host import llvm
from regluon.cpu.target import Target

if TYPE_CHECKING:
    from llvmlite.binding import TargetMachine

    from regluon.cpu.builder import Builder

MOST_KEPT = 2048


class Spec(Protocol):
    """A hashable description of a function. It holds numbers and our own names, never text from a model.

    Its `repr` is its key, so that must show all that `emit` reads.
    """

    def __hash__(self) -> int: ...

    def emit(self, target: Target) -> Builder: ...


class ObjectCode(NamedTuple):
    symbol: str
    """The function's name, which is a hash of all that its code depends on."""
    code: bytes


_kept: dict[str, bytes] = {}
_idle_machines: dict[Target, list[TargetMachine]] = defaultdict(list)
"""Each serves one thread at a time."""


class KernelBatch:
    """Kernels that are compiled in the background, while the caller goes on. Use it under the build lock.

    The caller writes and parses each kernel's IR. Helper threads run only LLVM's code generator, which takes most of
    the time. They wait for nothing, so neither a signal handler nor gevent can leave the caller waiting for them.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._codes: dict[str, bytes] = {}
        self._jobs: list[_Job] = []
        self._waiting: deque[_Job] = deque()
        self._helpers: list[threading.Thread] = []

    def add(self, spec: Spec) -> str:
        """Returns the kernel's symbol."""
        symbol = "kernel_" + disk_cache.key(f"{self._target}{spec!r}".encode())
        if settings.debugging("llvm"):
            print(f"; {spec}\n{spec.emit(self._target).text(symbol)}\n", file=sys.stderr)
        if code := _kept.get(symbol) or disk_cache.read(symbol):
            self._codes[symbol] = code
            return symbol
        self._jobs.append(job := _Job(symbol, spec.emit(self._target).text(symbol), self._target))
        self._waiting.append(job)
        self._helpers = [helper for helper in self._helpers if helper.is_alive()]
        if len(self._helpers) < settings.thread_count() - 1:
            helper = threading.Thread(target=self._work, args=(_take_machine(self._target),), name="regluon-compiler")
            with contextlib.suppress(RuntimeError):  # No thread may start now, so the caller does more.
                helper.start()
                self._helpers.append(helper)
        return symbol

    def _work(self, machine: TargetMachine) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._waiting.popleft().generate(machine)
        _idle_machines[self._target].append(machine)

    def finish(self) -> dict[str, ObjectCode]:
        if self._waiting:
            self._work(_take_machine(self._target))
        for helper in self._helpers:
            helper.join()
        for job in self._jobs:
            self._codes[job.symbol] = code = job.result()
            disk_cache.write(job.symbol, code)
        _kept.update(self._codes)
        while len(_kept) > MOST_KEPT:
            del _kept[next(iter(_kept))]
        return {symbol: ObjectCode(symbol, code) for symbol, code in self._codes.items()}


def _take_machine(target: Target) -> TargetMachine:
    if idle := _idle_machines[target]:
        return idle.pop()
    return llvm().Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, opt=2, jit=True)


@functools.cache
def _unlocked_generator() -> Callable[..., int | None]:
    """llvmlite puts one lock around all its calls. LLVM needs none where threads share no context and no machine."""
    from llvmlite.binding import ffi

    pointer = ctypes.c_void_p
    signature = ctypes.CFUNCTYPE(pointer, pointer, pointer, ctypes.c_int, pointer)
    return signature(("LLVMPY_TargetMachineEmitToMemory", ffi.lib))


class _Job:
    """One kernel's module, in a context of its own."""

    def __init__(self, symbol: str, text: str, target: Target) -> None:
        binding = llvm()
        self.symbol, self._context, machine = symbol, binding.create_context(), _take_machine(target)
        module = binding.parse_assembly(text, self._context)
        try:
            module.triple, module.data_layout = target.triple, str(machine.target_data)
            module.verify()
            # The emitters write vector code and hoist by themselves, so that few passes are needed.
            passes = binding.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_aggressive_dce_pass()
            tuning = binding.create_pipeline_tuning_options(speed_level=0)
            passes.run(module, binding.create_pass_builder(machine, tuning))
            self._module = ctypes.cast(module, ctypes.c_void_p)
        finally:
            module.detach()  # The context frees it. Were both to have a finalizer, they could run in either order.
        _idle_machines[target].append(machine)
        self._generator, self._error = _unlocked_generator(), ctypes.c_char_p()

    def generate(self, machine: TargetMachine) -> None:
        self._buffer = self._generator(machine, self._module, True, ctypes.byref(self._error))

    def result(self) -> bytes:
        from llvmlite.binding import ffi

        if not self._buffer:
            raise RuntimeError(f"LLVM could not compile a kernel: {self._error.value!r}")
        buffer = ctypes.cast(self._buffer, ffi.LLVMMemoryBufferRef)
        code = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
        return code
