"""From object code to addresses."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from regluon.backend.building import build_lock
from regluon.cpu.codegen import MOST_KEPT, KernelBatch, ObjectCode, Spec
from regluon.cpu.target import Target
from regluon.ir import GraphError

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine


class _Library:
    """Code that was linked together. It stays loaded for as long as this object lives."""

    def __init__(self, engine: ExecutionEngine) -> None:
        # The finalizer alone holds the engine, so the collector never takes LLVM's objects apart in its own order.
        weakref.finalize(self, _unused_engines.append, engine).atexit = False


@dataclass(frozen=True)
class Kernel:
    address: int
    library: _Library


_loaded: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()
_unused_engines: list[ExecutionEngine] = []
"""Closed at the next link. A finalizer can run anywhere, so it must wait for no lock, and closing takes llvmlite's."""


def may_execute() -> bool:
    """False where a security policy forbids making memory executable. LLVM would load code regardless, and crash."""
    from llvmlite import binding

    try:
        with build_lock:
            binding.check_jit_execution()
    except OSError:
        return False
    return True


def link(objects: Sequence[ObjectCode], target: Target) -> list[Kernel]:
    """Load those that are not loaded already, all at once."""
    from llvmlite import binding

    with build_lock:
        while _unused_engines:
            _unused_engines.pop().close()
        kernels = {symbol: kernel for symbol, _ in objects if (kernel := _loaded.get(symbol))}
        if missing := {symbol: code for symbol, code in objects if symbol not in kernels}:
            if not may_execute():
                raise GraphError("this process may no longer make memory executable; set REGLUON_DISABLE=compile")
            # In LLVM's global context, which outlives every engine.
            empty = binding.parse_assembly(f'target triple = "{target.triple}"', binding.get_global_context())
            machine = binding.Target.from_triple(target.triple).create_target_machine(opt=0)
            engine = binding.create_mcjit_compiler(empty, machine)
            library = _Library(engine)
            for code in missing.values():
                engine.add_object_file(binding.ObjectFileRef.from_data(code))
            engine.finalize_object()
            for symbol in missing:
                kernels[symbol] = _loaded[symbol] = Kernel(engine.get_function_address(symbol), library)
    return [kernels[symbol] for symbol, _ in objects]


@functools.lru_cache(MOST_KEPT)
def load(spec: Spec, target: Target) -> Kernel:
    """A function that is no part of a plan."""
    with build_lock:
        batch = KernelBatch(target)
        symbol = batch.add(spec)
        return link([batch.finish()[symbol]], target)[0]
