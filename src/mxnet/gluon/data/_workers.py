"""Pools of threads or processes that turn lists of indices into batches."""

from __future__ import annotations

import multiprocessing
import os
import random
import signal
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from typing import Any

import numpy as np

import mxnet as mx
from mxnet.base import MXNetError
from mxnet.util import is_np_array, is_np_shape, set_np
from regluon.settings import limit_threads

Load = Callable[[Sequence[int]], Any]

_worker = threading.local()


def _start_thread(load: Load, numpy_modes: tuple[bool, bool]) -> None:
    _worker.load = load
    set_np(*numpy_modes)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _start_process(load: Load, numpy_modes: tuple[bool, bool]) -> None:
    _start_thread(load, numpy_modes)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    limit_threads(1)
    mx.autograd.set_recording(False)  # The fork may have happened inside `record()`.


def _load(indices: Sequence[int], seed: int | None) -> Any:
    if seed is not None:
        for generator in (random, np.random, mx.random):
            generator.seed(seed)
    return _worker.load(indices)


class Workers:
    """Calls `load` in `count` threads or processes, which end when this object is closed or collected."""

    def __init__(self, load: Load, count: int, threads: bool) -> None:
        self._threads = threads
        arguments = (load, (is_np_shape(), is_np_array()))
        if threads:
            self._pool: Any = futures.ThreadPoolExecutor(count, "DataLoader", _start_thread, arguments)
        else:
            # Programs written for MXNet count on fork, which takes lambdas and needs no `__main__` guard.
            forking = sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) != "spawn"
            context = multiprocessing.get_context("fork" if forking else None)
            self._pool = futures.ProcessPoolExecutor(count, context, _start_process, arguments)
        self.close = weakref.finalize(self, _shut_down, self._pool, os.getpid())

    def map(self, batches: Iterable[Sequence[int]], ahead: int, timeout: float | None) -> Iterator:
        """The loaded batches in order, with up to `ahead` later ones in the making."""
        # Forked workers would otherwise all draw the same numbers. A seed for each batch also makes the draws
        # independent of which worker takes it.
        seeds = None if self._threads else random.Random(int(np.random.randint(2**31)))
        pending: deque[futures.Future] = deque()
        try:
            for indices in batches:
                pending.append(self._pool.submit(_load, indices, seeds and seeds.getrandbits(31)))
                if len(pending) > ahead:
                    yield self._result(pending.popleft(), timeout)
            while pending:
                yield self._result(pending.popleft(), timeout)
        except futures.BrokenExecutor as error:
            self.close()
            raise MXNetError("a DataLoader worker died, perhaps for lack of memory; try num_workers=0") from error
        finally:
            for future in pending:
                future.cancel()

    def _result(self, future: futures.Future, timeout: float | None) -> Any:
        if futures.wait([future], timeout).not_done:
            for process in [] if self._threads else list(self._pool._processes.values()):
                process.kill()  # A stuck worker would keep the interpreter from exiting.
            self.close()
            raise WorkerTimeout(f"a DataLoader worker took over {timeout} s for one batch; raise `timeout`")
        return future.result()


class WorkerTimeout(MXNetError, multiprocessing.TimeoutError):
    """A batch did not arrive in time."""


def _shut_down(pool: futures.Executor, owner: int) -> None:
    if os.getpid() == owner:  # Workers of a later pool inherit this one.
        pool.shutdown(wait=False)
