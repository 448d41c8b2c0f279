"""From a kernel's description to its address."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import threading
from typing import Any, Protocol

from regluon import settings
from regluon.cpu import disk_cache
from regluon.cpu.builder import Builder
from regluon.cpu.target import Target

MOST_LOADED = 2048

lock = threading.RLock()
"""Held while building or compiling. A fork waits for it, since the child would have no thread to finish the work."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Spec(Protocol):
    """A hashable description of a function. It holds numbers and our own names, never text from a model."""

    def __hash__(self) -> int: ...

    def emit(self, target: Target) -> Builder: ...


class Kernel:
    """Loaded code, which stays loaded for as long as this object lives."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self.address: int = engine.get_function_address("kernel")

    def __del__(self, held: Any = lock, is_finalizing: Any = sys.is_finalizing) -> None:
        """Unloading takes llvmlite's lock, which a fork must not leave held. At exit, a thread may be running it."""
        if not is_finalizing():
            with held:
                self._engine.close()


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
        empty = binding.parse_assembly(f'target triple = "{target.triple}"', binding.create_context())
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
    module = binding.parse_assembly(text, binding.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    # The emitters write vector code and hoist by themselves, so that few passes are needed.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=0)))
    return machine.emit_object(module)
