"""The store of several processes, started by `mpiexec`. There are no servers: every rank holds every value."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mxnet.base import require
from mxnet.kvstore import _launchers as launchers
from mxnet.kvstore.base import Key, Keys, Values, copy_to_each
from mxnet.kvstore.kvstore import KVStore, _pair
from mxnet.ndarray import NDArray
from mxnet.ndarray.sparse import RowSparseNDArray
from mxnet.ndarray.sparse._dispatch import stand_ins
from regluon import settings
from regluon.dtypes import is_half

BUCKET_BYTES = 1 << 20
"""Smaller arrays travel together, to share a message's latency. Larger ones go alone, without being copied."""
_MESSAGE_BYTES = 1 << 30
"""MPI libraries count in 32 bits, so a larger array goes in pieces."""
_LEAVING = -1


class DistributedStore(KVStore):
    """Every rank must make the same calls in the same order, except `pull`."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._job = _job()

    @property
    def rank(self) -> int:
        return self._job.world.rank

    @property
    def local_rank(self) -> int:
        """This process's place among the ranks on its host."""
        return self._job.host.rank

    @property
    def num_workers(self) -> int:
        return self._job.world.size

    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        if self.type != "horovod":
            return super().pushpull(key, value, out)
        # Horovod's store keeps nothing, so its keys need no `init`.
        for total, targets in zip(self._sums(*_pair(key, value)), _pair(key, value if out is None else out)[1]):
            copy_to_each(total, targets)

    def _broadcast_ranks(self, keys: Sequence[Key], arrays: Sequence[NDArray]) -> None:
        with stand_ins(arrays) as dense:
            self._job.exchange(
                f"broadcast {list(map(str, keys))}", dense, lambda flat: self._job.world.Bcast(flat.view(np.uint8))
            )

    def _sum_ranks(self, arrays: Sequence[NDArray]) -> None:
        with stand_ins([array for array in arrays if array.stype != "row_sparse"]) as dense:
            self._job.exchange("sum", dense, self._job.add)
        for array in arrays:
            if isinstance(array, RowSparseNDArray):
                with stand_ins([array], self._rows_of_any_rank(array.indices.asnumpy())) as rows:
                    self._job.exchange("sum of rows", rows, self._job.add)

    def _rows_of_any_rank(self, own: np.ndarray) -> np.ndarray:
        """The union of the ranks' row numbers."""
        return np.unique(np.concatenate(self._job.gather("numbers of rows", own)))

    def _barrier(self) -> None:
        self._job.meet("barrier")


class _Job:
    """This process's part in an MPI job."""

    def __init__(self) -> None:
        launch = launchers.this_launch()
        self.mpi = require("mpi4py.MPI", extra="distributed")
        launchers.check_joined(launch, self.mpi.COMM_WORLD.size, self.mpi.get_vendor()[0])
        self.world = self.mpi.COMM_WORLD.Dup()  # Keeps our messages apart from the program's own.
        self.host = self.world.Split_type(self.mpi.COMM_TYPE_SHARED)
        self._pid = os.getpid()
        if self.world.size > 1:
            self._share_cores()
            sys.excepthook = functools.partial(self._fail, sys.excepthook)
            atexit.register(self._leave)

    def _share_cores(self) -> None:
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
        rivals = sum(not cores.isdisjoint(theirs) for theirs in self.host.allgather(cores))
        settings.limit_threads(len(cores) // rivals)

    def _fail(self, report: Callable[..., None], *exception: object) -> None:
        report(*exception)
        if os.getpid() == self._pid:
            self._abort("failed")

    def _leave(self) -> None:
        if os.getpid() == self._pid and not self.mpi.Is_finalized():
            self.meet(None)

    def _abort(self, cause: str) -> None:
        sys.stdout.flush()
        print(f"regluon: ending the job, since rank {self.world.rank} {cause}", file=sys.stderr, flush=True)
        self.world.Abort(1)

    def meet(self, purpose: str | None) -> None:
        """End the job unless all ranks have come for the same purpose, since they would wait or add up nonsense."""
        code = _LEAVING if purpose is None else zlib.crc32(purpose.encode())
        extremes = np.array([code, -code], np.int64)
        self.world.Allreduce(self.mpi.IN_PLACE, extremes, self.mpi.MAX)
        if extremes[0] != -extremes[1]:
            someone_left = -extremes[1] == _LEAVING
            self._abort(
                "found that " + ("a rank exited early" if someone_left else "the ranks' calls or shapes differ")
            )

    def gather(self, purpose: str, own: np.ndarray) -> list[np.ndarray]:
        """Every rank's vector, whatever their lengths."""
        self.meet(purpose)
        return self.world.allgather(own)

    def add(self, flat: np.ndarray) -> None:
        wide = flat.astype(np.float32) if is_half(flat.dtype) else flat  # MPI has no half precision.
        self.world.Allreduce(self.mpi.IN_PLACE, wide, self.mpi.SUM)
        if wide is not flat:
            flat[:] = wide

    def exchange(self, purpose: str, arrays: Sequence[NDArray], collective: Callable[[np.ndarray], None]) -> None:
        """Run a collective that works in place on flat arrays."""
        if self.world.size == 1:
            return
        self.meet(f"{purpose}{[(array.size, array.element_type.char) for array in arrays]}")
        with contextlib.ExitStack() as stack:
            flats = [stack.enter_context(array.editing()).reshape(-1) for array in arrays]
            for bucket in _buckets(flats):
                if len(bucket) == 1:
                    collective(bucket[0])
                    continue
                joined, start = np.concatenate(bucket), 0
                collective(joined)
                for part in bucket:
                    part[:] = joined[start : start + part.size]
                    start += part.size


_job = functools.cache(_Job)


def _buckets(arrays: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Groups of one dtype: a piece of a large array alone, or small ones until they fill a bucket."""
    for dtype in dict.fromkeys(array.dtype for array in arrays):
        bucket, size = [], 0
        for array in (array for array in arrays if array.dtype == dtype):
            if array.nbytes >= BUCKET_BYTES:
                length = _MESSAGE_BYTES // max(dtype.itemsize, 4)  # Half precision is summed as single.
                yield from ([array[start : start + length]] for start in range(0, array.size, length))
                continue
            bucket.append(array)
            size += array.nbytes
            if size >= BUCKET_BYTES:
                yield bucket
                bucket, size = [], 0
        if bucket:
            yield bucket
