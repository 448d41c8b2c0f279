"""One of XLA's devices: finding it, compiling for it, and waiting for it.

The user's program may use JAX too, so every option is set for our own calls only.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from regluon import settings
from regluon.ir import TensorType

MOST_HELPERS = 1024
MOST_FILLED_BYTES = 1 << 26
MOST_IN_FLIGHT = 256
"""How many of the latest calls `wait` looks at. A GPU runs them in order."""

_OPTIONS: dict[str, Any] = {"xla_allow_excess_precision": False}  # A cast to float16 and back must round.
_UNTUNED: dict[str, Any] = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
_EMULATED: dict[str, Any] = {
    # Emulation is for tests, which spend their time compiling. These two, and little optimisation, shorten that.
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_experimental_ynn_fusion_type": "",  # That library's maxima lose NaNs.
}
_MEMORY = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.95"}


def find_devices(error: type[Exception]) -> list[Device]:
    if count := settings.emulated_gpus():
        with contextlib.suppress(RuntimeError):  # If JAX has started already, our devices share those that it has.
            jax.config.update("jax_num_cpu_devices", max(count, jax.config.values["jax_num_cpu_devices"]))
        cpus = jax.local_devices(backend="cpu")
        return [Device(cpus[number % len(cpus)], number, error) for number in range(count)]
    # JAX reads these once, as it starts. Left alone, it would reserve three quarters of every card.
    ours = {name: value for name, value in _MEMORY.items() if name not in os.environ}
    if "XLA_CLIENT_MEM_FRACTION" in os.environ:
        ours.pop("XLA_PYTHON_CLIENT_MEM_FRACTION", None)
    os.environ.update(ours)
    try:
        return [Device(gpu, number, error) for number, gpu in enumerate(jax.local_devices(backend="gpu"))]
    except RuntimeError:
        return []
    finally:
        for name in ours:
            del os.environ[name]


class Device:
    def __init__(self, handle: jax.Device, number: int, error: type[Exception]) -> None:
        self.handle, self.name, self.error = handle, f"gpu({number})", error
        self.is_emulated = handle.platform == "cpu"
        self._sharding = jax.sharding.SingleDeviceSharding(handle)
        self._helper = functools.lru_cache(MOST_HELPERS)(self._compile_helper)
        self._fills = functools.lru_cache(MOST_HELPERS)(lambda shape: itertools.count(1))
        self._in_flight: deque[jax.Array] = deque(maxlen=MOST_IN_FLIGHT)
        self._process = os.getpid()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Every use of JAX goes through here, for 64-bit types and for the caller's kind of error."""
        if os.getpid() != self._process:  # XLA's threads are gone, so the call would never return.
            raise self.error(f"{self.name} cannot be used in a forked process; keep its arrays on the CPU, or spawn it")
        try:
            with jax.enable_x64(True):
                return function(*arguments)
        except (jax.errors.JaxRuntimeError, ValueError) as failure:
            is_memory = "RESOURCE_EXHAUSTED" in str(failure) or "ut of memory" in str(failure)
            raise self.error(f"{self.name} {'is out of memory' if is_memory else 'failed'}: {failure}") from failure

    def compile(
        self, function: Callable[..., object], types: Sequence[TensorType], donated: Sequence[int], tunes: bool
    ) -> jax.stages.Compiled:
        """The memory of `donated` inputs is used for results. If it `tunes`, XLA takes longer, for faster kernels."""
        abstract = [jax.ShapeDtypeStruct(shape, dtype, sharding=self._sharding) for shape, dtype in types]
        jitted = jax.jit(function, donate_argnums=tuple(donated), out_shardings=self._sharding)
        options = _OPTIONS if tunes else _OPTIONS | _UNTUNED
        if self.is_emulated:
            options = options | _EMULATED | {"xla_backend_optimization_level": int(tunes)}
        return self.call(lambda: jitted.lower(*abstract).compile(options))

    def apply(
        self,
        helper: Callable[..., jax.Array],
        static: tuple[Hashable, ...],
        *operands: jax.Array | np.ndarray,
        donates: bool = False,
    ) -> jax.Array:
        """`helper(*static, *operands)`, compiled. If it `donates`, the result takes the first operand's memory."""
        types = tuple([TensorType(operand.shape, operand.dtype) for operand in operands])
        return self.call(self._helper(helper, static, types, donates), *operands)

    def _compile_helper(
        self,
        helper: Callable[..., jax.Array],
        static: tuple[Hashable, ...],
        types: Sequence[TensorType],
        donates: bool,
    ) -> jax.stages.Compiled:
        return self.compile(functools.partial(helper, *static), types, [0] * donates, tunes=False)

    def put(self, values: jax.Array | np.ndarray) -> jax.Array:
        """A copy here, of an array on any device, or of one on the host that will never be written."""
        return self.call(functools.partial(jax.device_put, values, self._sharding, may_alias=False))

    def full(self, shape: tuple[int, ...], number: np.ndarray) -> jax.Array:
        """The first arrays of a shape are sent from the host, until compiling a kernel would have been as quick."""
        if next(self._fills(shape)) * math.prod(shape) * number.itemsize <= MOST_FILLED_BYTES:
            return self.put(np.full(shape, number))
        return self.apply(_filled, (shape,), number)

    def note(self, status: jax.Array) -> None:
        """Remember a call by its smallest result, so that it can be waited for after the others are dropped."""
        self._in_flight.append(status)

    def wait(self) -> None:
        while self._in_flight:
            with contextlib.suppress(IndexError):  # Another thread took the last.
                self.call(self._in_flight.popleft().block_until_ready)

    def memory(self) -> tuple[int, int]:
        if stats := self.handle.memory_stats():
            return stats["bytes_limit"] - stats["bytes_in_use"], stats["bytes_limit"]
        total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return total - sum(x.nbytes for x in jax.live_arrays("cpu") if x.sharding == self._sharding), total


def _filled(shape: tuple[int, ...], number: jax.Array) -> jax.Array:
    return jax.lax.broadcast(number, shape)
