"""From object code to addresses."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from regluon.backend.building import build_lock
from regluon.cpu import elf
from regluon.cpu.codegen import MOST_KEPT, KernelBatch, ObjectCode, Spec
from regluon.cpu.host import llvm
from regluon.cpu.target import Target
from regluon.ir import GraphError
from regluon.ir.records import unique_record

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine


class _Engine:
    """Object files that LLVM has linked. They stay loaded for as long as this object lives."""

    def __init__(self, files: Mapping[str, bytes], target: Target) -> None:
        while _unused_engines:
            _unused_engines.pop().close()
        binding = llvm()
        # In LLVM's global context, which outlives every engine.
        empty = binding.parse_assembly(f'target triple = "{target.triple}"', binding.get_global_context())
        machine = binding.Target.from_triple(target.triple).create_target_machine(opt=0)
        engine = binding.create_mcjit_compiler(empty, machine)
        # The finalizer alone holds the engine, so the collector never takes LLVM's objects apart in its own order.
        weakref.finalize(self, _unused_engines.append, engine).atexit = False
        for file in files.values():
            engine.add_object_file(binding.ObjectFileRef.from_data(file))
        engine.finalize_object()
        self.addresses: dict[str, int] = {name: engine.get_function_address(name) for name in files}


@unique_record
class Kernel:
    address: int
    library: elf.Image | _Engine


_loaded: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()
_unused_engines: list[ExecutionEngine] = []
"""Closed at the next link. A finalizer can run anywhere, so it must wait for no lock, and closing takes llvmlite's."""


def may_execute() -> bool:
    """False where a security policy forbids making memory executable. LLVM would load code regardless, and crash."""
    try:
        with build_lock:
            elf.Image({}) if elf.IS_NATIVE else llvm().check_jit_execution()
    except OSError:
        return False
    return True


def link(objects: Sequence[ObjectCode], target: Target) -> list[Kernel]:
    """Load those that are not loaded already, all at once."""
    with build_lock:
        kernels = {symbol: kernel for symbol, _ in objects if (kernel := _loaded.get(symbol))}
        if missing := {symbol: code for symbol, code in objects if symbol not in kernels}:
            if not may_execute():
                raise GraphError("this process may no longer make memory executable; set REGLUON_DISABLE=compile")
            library = _library(missing, target)
            for symbol, address in library.addresses.items():
                kernels[symbol] = _loaded[symbol] = Kernel(address, library)
    return [kernels[symbol] for symbol, _ in objects]


def _library(files: Mapping[str, bytes], target: Target) -> elf.Image | _Engine:
    if elf.IS_NATIVE:
        with contextlib.suppress(elf.Unsupported):
            return elf.Image(files)
    return _Engine(files, target)


@functools.lru_cache(MOST_KEPT)
def load(spec: Spec, target: Target) -> Kernel:
    """A function that is no part of a plan."""
    with build_lock:
        batch = KernelBatch(target)
        symbol = batch.add(spec)
        return link([batch.finish()[symbol]], target)[0]
