"""From a kernel's description to its address."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import threading
import weakref
from typing import Any, Protocol

from regluon import settings
from regluon.cpu import disk_cache
from regluon.cpu.builder import Builder
from regluon.cpu.target import Target
from regluon.ir import GraphError

MOST_LOADED = 2048

lock = threading.RLock()
"""Held while building or compiling. A fork waits for it, since the child would have no thread to finish the work."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Spec(Protocol):
    """A hashable description of a function. It holds numbers and our own names, never text from a model."""

    def __hash__(self) -> int: ...

    def emit(self, target: Target) -> Builder: ...


_unused_engines: list[Any] = []
"""Closed at the next load. A finalizer can run anywhere, so it must wait for no lock, and closing takes llvmlite's."""


class Kernel:
    """Loaded code, which stays loaded for as long as this object lives."""

    def __init__(self, engine: Any) -> None:
        self.address: int = engine.get_function_address("kernel")
        # The finalizer alone holds the engine, so the collector never takes LLVM's objects apart in its own order.
        weakref.finalize(self, _unused_engines.append, engine).atexit = False


def may_execute() -> bool:
    """False where a security policy forbids making memory executable. LLVM would load code regardless, and crash."""
    from llvmlite import binding

    try:
        with lock:
            binding.check_jit_execution()
    except OSError:
        return False
    return True


@functools.lru_cache(MOST_LOADED)
def load(spec: Spec, target: Target) -> Kernel:
    from llvmlite import binding

    text = spec.emit(target).text()
    if settings.debugging("llvm"):
        print(f"; {spec}\n{text}\n", file=sys.stderr)
    key = hashlib.sha256(f"{binding.llvm_version_info}{target}{text}".encode()).hexdigest()
    with lock:
        code = disk_cache.read(key)
        if code is None:
            disk_cache.write(key, code := _compile(text, target))
        while _unused_engines:
            _unused_engines.pop().close()
        if not may_execute():
            raise GraphError("this process may no longer make memory executable; set REGLUON_DISABLE=compile")
        # In LLVM's global context, which outlives every engine.
        empty = binding.parse_assembly(f'target triple = "{target.triple}"', binding.get_global_context())
        engine = binding.create_mcjit_compiler(
            empty, binding.Target.from_triple(target.triple).create_target_machine(opt=0)
        )
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return Kernel(engine)


@functools.cache
def _machine(target: Target) -> Any:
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
