"""One of XLA's devices as a Backend."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from regluon import settings
from regluon.backend import Backend, DeviceBackend, Peaks
from regluon.backend.evaluator import EVALUATOR, SMALL_WORK, Interpreted, work
from regluon.backend.memory import devices
from regluon.ir import Graph, Sizes, Value, placeholder, resolve
from regluon.primitives import matmul
from regluon.transforms.checkpoints import save_checkpoints
from regluon.transforms.rolling import roll
from regluon.transforms.saving import save_sparingly
from regluon.xla import lowering
from regluon.xla.arrays import SMALL_BYTES, DeviceArray, replacing
from regluon.xla.device import Device
from regluon.xla.stages import Stage, stage_for

MOST_BYTES = 1 << 48
"""XLA ends the process when a size overflows, so one that no device could hold is refused first."""


class XlaBackend(DeviceBackend):
    """Its arrays are DeviceArrays, which stand in for NumPy's. That is why its methods take and give `Any`."""

    def __init__(self, device: Device) -> None:
        self.device, self.name = device, device.name
        self._for_small_work = _SmallWork(self)
        devices.append(self)

    def delegate(self, graph: Graph, eager: bool = False, recorded: bool = False) -> Backend:
        return self._for_small_work if eager and work(graph) < SMALL_WORK else self

    def prepare(self, graph: Graph, heads: int) -> Graph:
        return roll(graph, heads) if settings.enabled("roll") else graph

    def optimize(self, graph: Graph, training: bool) -> Graph:
        return lowering.optimize(graph)

    def choose_saved(self, forward: Graph, read: list[Value], checkpoint: bool) -> list[Value]:
        return (save_checkpoints if checkpoint else save_sparingly)(forward, read)

    def compile(self, graph: Graph, overwrites: dict[int, int], sizes: Sizes) -> Any:
        return _Unsized(graph, overwrites, self, False)

    def refuse_huge(self, shape: Sequence[int], dtype: np.dtype) -> None:
        if (size := np.prod(shape, dtype=float) * dtype.itemsize) > MOST_BYTES:
            raise self.device.error(f"{self.name} is out of memory: an array of shape {shape} takes {size:.3g} bytes")

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        return self.full(shape, 0, dtype)

    def full(self, shape: tuple[int, ...], number: float, dtype: np.dtype) -> Any:
        self.refuse_huge(shape, dtype)
        return DeviceArray.from_host(self, np.broadcast_to(np.array(number, dtype), shape))

    def copy(self, values: Any, dtype: np.dtype | None = None) -> Any:
        if not isinstance(values, DeviceArray):
            return DeviceArray.from_host(self, np.array(values, dtype, order="C"))
        here = self.adopt(values)
        return here.astype(values.dtype if dtype is None else dtype, copy=here is values)

    def adopt(self, array: Any) -> Any:
        if not isinstance(array, DeviceArray):
            return self.copy(array)
        if array.backend is self:
            return array
        if (values := array.on_host()) is not None:
            return DeviceArray.from_host(self, values)
        with replacing:
            return DeviceArray.holding(self, self.device.put(array.value()))

    def add_at(self, total: Any, key: object, values: Any) -> None:
        total.update(key, values, add=True)

    def read_only(self, array: Any) -> Any:
        return array.read_only()

    def lend(self, array: Any) -> Any:
        return array.lend()

    def borrow(self, source: object) -> Any:
        array = DeviceArray.holding(self, self.device.call(jax.dlpack.from_dlpack, source))
        array.base.is_shared = array.base.is_lent = True
        return array

    def wait(self, array: Any = None) -> None:
        (self.device if array is None else array).wait()

    def memory(self) -> tuple[int, int]:
        return self.device.memory()

    def measure_peaks(self) -> Peaks:
        side = 1024 if self.device.is_emulated else 8192
        x = placeholder((side, side), np.float32)
        product, doubling = (self._seconds(Graph([x], [result])) for result in (matmul(x, x), x + x))
        return Peaks(2 * side**3 / product / 1e9, 2 * 4 * side**2 / doubling / 1e9)

    def _seconds(self, graph: Graph, repeats: int = 8) -> float:
        stage, inputs = stage_for(graph, self), [self.full(x.shape, 1, x.dtype) for x in graph.inputs]
        stage(inputs)
        self.wait()
        start = time.perf_counter()
        for _ in range(repeats):
            stage(inputs)
        self.wait()
        return (time.perf_counter() - start) / repeats


class _SmallWork(XlaBackend):
    """Eager calls that NumPy does where their operands were made on the host, since they could not repay compiling."""

    def __init__(self, owner: XlaBackend) -> None:
        self.device, self.name, self._owner = owner.device, owner.name, owner

    def prepare(self, graph: Graph, heads: int) -> Graph:
        return graph

    def optimize(self, graph: Graph, training: bool) -> Graph:
        return graph

    def choose_saved(self, forward: Graph, read: list[Value], checkpoint: bool) -> list[Value]:
        return EVALUATOR.choose_saved(forward, read, checkpoint)

    def compile(self, graph: Graph, overwrites: dict[int, int], sizes: Sizes) -> Any:
        return _Unsized(graph, overwrites, self._owner, True)


class _Unsized(NamedTuple):
    """Both the Executable and its Routine. XLA compiles for each set of sizes, when that is first run."""

    graph: Graph
    overwrites: dict[int, int]
    backend: XlaBackend
    is_small: bool

    def load(self) -> _Unsized:
        return self

    def at(self, sizes: Sizes) -> _Sized:
        return _Sized(resolve(self.graph, sizes) if sizes else self.graph, *self[1:])


class _Sized:
    def __init__(self, graph: Graph, overwrites: dict[int, int], backend: XlaBackend, is_small: bool) -> None:
        self._graph, self._overwrites, self._backend, self._is_small = graph, overwrites, backend, is_small
        for node in graph.nodes:
            if not node.is_tuple and node.size > SMALL_BYTES:
                backend.refuse_huge(*node.type)
        self._is_small &= all(x.size * x.dtype.itemsize <= SMALL_BYTES for x in graph.outputs)

    @cached_property
    def _interpreted(self) -> Interpreted:
        return Interpreted(self._graph)

    @cached_property
    def _stage(self) -> Stage:
        return stage_for(lowering.make_translatable(self._graph), self._backend, self._overwrites)

    def run(self, inputs: list[Any], outputs: Sequence[DeviceArray | None] | None) -> list[DeviceArray]:
        backend = self._backend
        arrays = [x if type(x) is DeviceArray and x.backend is backend else backend.adopt(x) for x in inputs]
        values = [x for array in arrays if (x := array.on_host()) is not None] if self._is_small else None
        if values is not None and len(values) == len(arrays):
            results = [DeviceArray.from_host(backend, x) for x in self._interpreted.run(values, None)]
        else:
            results = self._stage(arrays)
        for at, target in enumerate(outputs or ()):
            if target is None:
                continue
            if type(target) is DeviceArray and target.backend is backend:
                target.take_over(results[at])
            else:
                target[...] = results[at]
            results[at] = target
        return results

    def view(self) -> None:
        return None
