"""Threads or processes that turn lists of indices into batches.

Each process is driven by one thread at a time, which sends it a request and waits for the reply. So both kinds of
worker share one pool, a dead process shows as the end of its pipe, and nothing depends on the main thread.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.util
import os
import pickle
import queue
import random
import signal
import sys
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

import mxnet.random
from mxnet import autograd
from mxnet._support.threads import ThreadPool
from mxnet.base import MXNetError
from mxnet.gluon.data import _pipes
from mxnet.gluon.data.sampler import Examples
from mxnet.util import is_np_array, is_np_shape, set_np
from regluon.settings import use_one_thread

Batchify = Callable[[list], object]


class Recipe(NamedTuple):
    """How a list of indices becomes a batch."""

    dataset: Examples
    batchify: Batchify

    def load(self, indices: Sequence[int]) -> object:
        return self.batchify([self.dataset[index] for index in indices])


class WorkerTimeout(MXNetError, multiprocessing.TimeoutError):
    """A batch did not arrive in time."""


class WorkerDied(MXNetError):
    """A worker's process ended without replying."""


class ThreadWorkers:
    """Loads batches in `count` threads, which end when this object is collected."""

    def __init__(self, recipe: Recipe, count: int) -> None:
        self._recipe, self._numpy_modes = recipe, (is_np_shape(), is_np_array())
        self._threads = ThreadPool(count, "DataLoader")
        self._owner: int | None = os.getpid()

    def serves(self, recipe: Recipe) -> bool:
        """Whether these workers are running, for this process, and on this very recipe."""
        return self._owner == os.getpid() and all(ours is theirs for ours, theirs in zip(self._recipe, recipe))

    def terminate(self) -> None:
        """Give up the workers."""
        self._owner = None

    def map(self, batches: Iterable[Sequence[int]], ahead: int, timeout: float | None) -> Iterator[object]:
        """The loaded batches in order, with up to `ahead` later ones in the making."""
        pending: deque[futures.Future] = deque()
        try:
            for future in self._submitted(batches):
                pending.append(future)
                if len(pending) > ahead:
                    yield self._result(pending.popleft(), timeout)
            while pending:
                yield self._result(pending.popleft(), timeout)
        finally:
            for future in pending:
                future.cancel()

    def _submitted(self, batches: Iterable[Sequence[int]]) -> Iterator[futures.Future]:
        return (self._threads.submit(_load_in_thread, self._recipe, self._numpy_modes, each) for each in batches)

    def _result(self, future: futures.Future, timeout: float | None) -> object:
        if futures.wait([future], timeout).not_done:
            self.terminate()
            raise WorkerTimeout(f"a DataLoader worker took over {timeout} s for one batch; raise `timeout`")
        if isinstance(future.exception(), WorkerDied):
            self.terminate()
        return future.result()


def _load_in_thread(recipe: Recipe, numpy_modes: tuple[bool, bool], indices: Sequence[int]) -> object:
    set_np(*numpy_modes)
    return recipe.load(indices)


class ProcessWorkers(ThreadWorkers):
    """Loads batches in `count` processes, each with a copy of the data set as it is now."""

    def __init__(self, recipe: Recipe, count: int) -> None:
        super().__init__(recipe, count)
        processes: list[_Process] = []
        self._kill = weakref.finalize(self, _kill, processes, os.getpid())
        self._idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        for _ in range(count):
            processes.append(_Process(recipe, self._numpy_modes))
            self._idle.put(processes[-1])

    def terminate(self) -> None:
        super().terminate()
        self._kill()

    def _submitted(self, batches: Iterable[Sequence[int]]) -> Iterator[futures.Future]:
        # Forked workers would otherwise all draw the same numbers. A seed for each batch also makes the draws
        # independent of which worker takes it.
        seeds = random.Random(int(np.random.randint(2**31)))
        for indices in batches:
            # Programs change a batchify object between batches. A lambda has reached the worker by the fork.
            request = pickle.dumps((indices, seeds.getrandbits(31), _pickled(self._recipe.batchify)))
            yield self._threads.submit(_load_in_process, self._idle, request)


def _pickled(value: object) -> bytes | None:
    """None for what cannot be pickled, such as a lambda or a local class."""
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def _load_in_process(idle: queue.SimpleQueue[_Process], request: bytes) -> object:
    process = idle.get()
    try:
        outcome, story = _pipes.unpack(process.ask(request))
    finally:
        idle.put(process)
    if story and outcome:
        raise pickle.loads(outcome) from story
    if story:
        raise story
    return outcome


def _start_method() -> str | None:
    """The program's choice. Otherwise fork, which MXNet's users expect to take lambdas and need no main guard."""
    method = multiprocessing.get_start_method(allow_none=True)
    # Any use of multiprocessing, even for a lock, makes Python's default look chosen.
    is_default = method in (None, multiprocessing.get_all_start_methods()[0])
    return "fork" if is_default and sys.platform == "linux" else method


class _Process:
    def __init__(self, recipe: Recipe, numpy_modes: tuple[bool, bool]) -> None:
        context: Any = multiprocessing.get_context(_start_method())  # Each kind has its own `Process`.
        # One-way pipes, since a two-way one is a socket, which gevent makes non-blocking.
        (requests, self._requests), (self._replies, replies) = context.Pipe(False), context.Pipe(False)
        _pipes.widen(replies)
        for end in self._requests, self._replies:  # No child may keep these open, or no worker would see us end.
            multiprocessing.util.register_after_fork(end, type(end).close)
        self._process = context.Process(target=_serve, args=(recipe, numpy_modes, requests, replies), daemon=True)
        with requests, replies:
            self._process.start()

    def ask(self, request: bytes) -> _pipes.Parcel:
        try:
            self._requests.send_bytes(request)
            self._replies.poll(None)  # Lets gevent run other greenlets meanwhile.
            return _pipes.receive(self._replies)
        except (EOFError, OSError) as error:
            raise WorkerDied("a DataLoader worker died, perhaps for lack of memory; try num_workers=0") from error

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _kill(processes: Iterable[_Process], owner: int) -> None:
    if os.getpid() == owner:  # Workers of a later loader inherit this one.
        for process in processes:
            process.kill()


def _serve(recipe: Recipe, numpy_modes: tuple[bool, bool], requests: Connection, replies: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The parent's handler might save a checkpoint.
    _leave_cores_to_siblings()
    set_np(*numpy_modes)
    autograd.set_recording(False)  # The fork may have happened inside `record()`.
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            _pipes.send(replies, _reply(recipe, requests.recv_bytes()))


def _leave_cores_to_siblings() -> None:
    use_one_thread()
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(0)  # With 1 it would wait for threads that the fork left behind.


def _reply(recipe: Recipe, request: bytes) -> _pipes.Parcel:
    try:
        indices, seed, batchify = pickle.loads(request)
        for generator in random, np.random, mxnet.random:
            generator.seed(seed)
        current = recipe._replace(batchify=pickle.loads(batchify)) if batchify else recipe
        return _pipes.pack((current.load(indices), None))
    except Exception as error:
        story = MXNetError(f"a DataLoader worker raised:\n{traceback.format_exc()}")
        return _pipes.pack((_pickled(error), story))
