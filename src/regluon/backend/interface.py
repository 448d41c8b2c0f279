"""All that the runtime knows of a device.

A graph goes through `prepare`, autodiff and `optimize`. It is cut into a forward and a backward half, and each goes
through `lower` and `compile`. That gives an Executable, which is loaded as a Routine, and bound to sizes as a Runnable.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from regluon.ir import Graph, Sizes, Value


class Peaks(NamedTuple):
    gflops: float
    """Of float32 multiply-adds, on the whole device."""
    gbytes: float
    """Read from main memory in a second. Caches are faster."""


class PlannedStep(NamedTuple):
    name: str
    """As in a profile."""
    reads: tuple[int, ...]
    """The positions of the steps whose results it reads."""
    depth: int
    """How many loops and branches it lies in."""


class PlannedBuffer(NamedTuple):
    """Bytes of the arena, and the positions of the first and the last step that use them."""

    offset: int
    size: int
    first: int
    last: int


class PlanView(NamedTuple):
    steps: list[PlannedStep]
    temporaries: list[PlannedBuffer]
    """Those of the outermost steps. A loop's own lie above them."""
    arena_size: int


class Runnable(Protocol):
    """A graph at one set of sizes. It holds nothing of a call, so any number of threads may run it at once."""

    def run(self, inputs: list[np.ndarray], outputs: Sequence[np.ndarray | None] | None) -> list[np.ndarray]:
        """Results go into `outputs` where one is given, and into new arrays elsewhere."""

    def view(self) -> PlanView | None:
        """The steps and their memory, for tools that show them, if the back end plans those itself."""


class Routine(Protocol):
    """An Executable that is loaded in this process."""

    def at(self, sizes: Sizes) -> Runnable: ...


class Executable(Protocol):
    """A compiled graph, for every size. It is plain data, which `serialization` can store, and holds no address."""

    def load(self) -> Routine:
        """Runs no pass."""


class Backend(ABC):
    """Its choices depend on the graph, its sizes and the machine, never on timing, so that results repeat.

    The host's arrays are NumPy's. A device's stand in for those: they have `shape`, `dtype`, `size`, `flags`, a `base`
    that all views share, `reshape`, `astype`, `copy`, `fill`, `+`, indexing and assignment, and name their `backend`.
    NumPy reads one by copying it to the host.
    """

    name: str

    def delegate(self, graph: Graph, eager: bool = False, recorded: bool = False) -> Backend:
        """What should run the graph: this back end, or one that shares its memory.

        An `eager` graph has fixed sizes. One that is `recorded` will be differentiated, and probably at every step.
        """
        return self

    def keeping_subnormals(self) -> Backend:
        """The like of this back end that flushes no subnormal number to zero, if the device has the choice."""
        return self

    def signature(self) -> str | None:
        """All that an Executable depends on, apart from its graph. None if Executables are not worth keeping."""
        return None

    def prepare(self, graph: Graph, heads: int) -> Graph:
        """Restate a source graph before autodiff. Its first `heads` outputs may be given gradients."""
        return graph

    def optimize(self, graph: Graph, training: bool) -> Graph:
        """Improve a graph. If `training`, it gives gradients too."""
        return graph

    @abstractmethod
    def choose_saved(self, forward: Graph, read: list[Value], checkpoint: bool) -> list[Value]:
        """What a recorded call saves, given the values that its backward pass reads. The rest are computed again."""

    def lower(self, graph: Graph, steady: Sequence[Value]) -> tuple[list[Value], Graph]:
        """The values worth computing ahead from the `steady` inputs, and a graph that takes them after its own."""
        return [], graph

    @abstractmethod
    def compile(self, graph: Graph, overwrites: dict[int, int], sizes: Sizes) -> Executable:
        """`overwrites` gives each output that the caller may put where an input lies. `sizes` are typical ones."""

    @abstractmethod
    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """An uninitialised array on the device. Raises MemoryError if there is no room."""

    @abstractmethod
    def copy(self, values: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
        """A new C-contiguous array on the device, from one that is anywhere."""

    @abstractmethod
    def full(self, shape: tuple[int, ...], number: float, dtype: np.dtype) -> np.ndarray:
        """It may take no memory until it is used."""

    @abstractmethod
    def adopt(self, array: np.ndarray) -> np.ndarray:
        """The array itself if it is on the device, or else a copy there."""

    @abstractmethod
    def add_at(self, total: np.ndarray, key: tuple[Any, ...], values: np.ndarray) -> None:
        """As NumPy's `add.at`, for a key with an ellipsis."""

    @abstractmethod
    def read_only(self, array: np.ndarray) -> np.ndarray:
        """A view that refuses writes."""

    @abstractmethod
    def lend(self, array: np.ndarray) -> np.ndarray:
        """The array's memory, in a form that offers DLPack's protocol."""

    @abstractmethod
    def wait(self, array: np.ndarray | None = None) -> None:
        """Until an array has been computed, or all have. Calls may return before that."""

    def measure_peaks(self) -> Peaks:
        raise NotImplementedError(f"{type(self).__name__} cannot measure its device")


class DeviceBackend(Backend):
    """A back end with memory of its own."""

    @abstractmethod
    def memory(self) -> tuple[int, int]:
        """The bytes that are free, and how many there are."""

    @abstractmethod
    def borrow(self, source: object) -> np.ndarray:
        """An array on the memory of an object that offers DLPack's protocol."""
