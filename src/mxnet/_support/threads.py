"""Threads that work ahead of a program."""

from __future__ import annotations

import atexit
import contextlib
import functools
import queue
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")
_SECONDS_TO_FINISH = 2

_queue_of: weakref.WeakKeyDictionary[threading.Thread, queue.SimpleQueue] = weakref.WeakKeyDictionary()


class ThreadPool:
    """Runs calls in up to `count` threads, in the order given. The threads end when the pool is collected.

    Unlike `ThreadPoolExecutor`, it takes work for as long as any thread of the program runs, and a call that never
    returns does not keep the program from exiting.
    """

    def __init__(self, count: int, name: str) -> None:
        self._unstarted, self._name = count, name
        self._calls: queue.SimpleQueue = queue.SimpleQueue()
        self._has_threads = False
        weakref.finalize(self, _dismiss, self._calls)

    def submit(self, function: Callable[..., _Result], *args: object) -> Future[_Result]:
        if self._unstarted:
            self._start_thread()
        future: Future[_Result] = Future()
        call = functools.partial(function, *args)
        if self._has_threads:
            self._calls.put((future, call))
        else:
            _run(future, call)
        return future

    def _start_thread(self) -> None:
        self._unstarted -= 1
        thread = threading.Thread(target=_serve, args=[self._calls], name=self._name, daemon=True)
        # A limit on threads refuses, and so does early Python 3.12 once the main thread has returned.
        with contextlib.suppress(RuntimeError):
            thread.start()
            _queue_of[thread], self._has_threads = self._calls, True


def _run(future: Future[_Result], call: Callable[[], _Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


def _serve(calls: queue.SimpleQueue) -> None:
    while work := calls.get():
        _run(*work)
        del work  # An idle thread must not keep a batch alive.
    calls.put(None)  # For the next thread.


def _dismiss(calls: queue.SimpleQueue) -> None:
    with contextlib.suppress(queue.Empty):
        while work := calls.get_nowait():
            work[0].cancel()
    calls.put(None)


@atexit.register
def _finish() -> None:
    """Python ends a daemon thread by unwinding its stack, which aborts the process if OpenCV is on it."""
    running = list(_queue_of.items())
    for _, calls in running:
        _dismiss(calls)
    deadline = time.monotonic() + _SECONDS_TO_FINISH
    for thread, _ in running:
        thread.join(max(deadline - time.monotonic(), 0))
