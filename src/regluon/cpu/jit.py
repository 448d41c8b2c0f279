"""From a kernel's description to its address."""

from __future__ import annotations

import functools
import hashlib
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from regluon import settings
from regluon.backend.building import build_lock
from regluon.cpu import disk_cache
from regluon.cpu.builder import Builder
from regluon.cpu.target import Target
from regluon.ir import GraphError

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine, TargetMachine

MOST_KEPT = 2048


class Spec(Protocol):
    """A hashable description of a function. It holds numbers and our own names, never text from a model."""

    def __hash__(self) -> int: ...

    def emit(self, target: Target) -> Builder: ...


class ObjectCode(NamedTuple):
    symbol: str
    """The function's name, which is a hash of all that its code depends on."""
    code: bytes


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


@functools.lru_cache(MOST_KEPT)
def _object_code(spec: Spec, target: Target) -> ObjectCode:
    from llvmlite import binding

    text = spec.emit(target).text()
    if settings.debugging("llvm"):
        print(f"; {spec}\n{text}\n", file=sys.stderr)
    symbol = "kernel_" + hashlib.sha256(f"{binding.llvm_version_info}{target}{text}".encode()).hexdigest()
    with build_lock:
        code = disk_cache.read(symbol)
        if code is None:
            disk_cache.write(symbol, code := _compile(text.replace("@kernel(", f"@{symbol}("), target))
    return ObjectCode(symbol, code)


def compile_kernels(specs: Sequence[Spec], target: Target) -> list[ObjectCode]:
    return [_object_code(spec, target) for spec in specs]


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
    return link(compile_kernels([spec], target), target)[0]


@functools.cache
def _machine(target: Target) -> TargetMachine:
    from llvmlite import binding

    return binding.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, opt=2, jit=True)


def _compile(text: str, target: Target) -> bytes:
    from llvmlite import binding

    machine = _machine(target)
    # A module must be freed before its context, even if an exception leaves both to the collector.
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        # The emitters write vector code and hoist by themselves, so that few passes are needed.
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_aggressive_dce_pass()
        tuning = binding.create_pipeline_tuning_options(speed_level=0)
        passes.run(module, binding.create_pass_builder(machine, tuning))
        return machine.emit_object(module)
