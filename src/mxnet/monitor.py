"""Watching the values inside executors."""

from __future__ import annotations

import logging
import math
import re
import weakref
from collections.abc import Callable
from typing import Any

from mxnet._support.coerce import as_list
from mxnet.base import py_str
from mxnet.ndarray import NDArray


def _root_mean_square(array: NDArray) -> NDArray:
    return array.norm() / math.sqrt(array.size)


class Monitor:
    """Every `interval` batches, applies `stat_func` to the outputs and arguments whose names match `pattern`.

    The default statistic is the root mean square. `monitor_all` adds each operator's inputs, and `sort` orders the
    report by name.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], object] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval, self.stat_func, self.re_prog = interval, stat_func or _root_mean_square, re.compile(pattern)
        self.sort, self.monitor_all = sort, monitor_all
        self.step, self.activated = 0, False
        self.queue: list[tuple[int, str, object]] = []
        self._executors: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    exes = property(lambda self: list(self._executors.values()))

    def install(self, exe: Any) -> None:
        exe.set_monitor_callback(self.stat_helper, self.monitor_all)
        self._executors[id(exe)] = exe

    def stat_helper(self, name: bytes | str, array: NDArray) -> None:
        if self.activated and self.re_prog.match(py_str(name)):
            self.queue.append((self.step, py_str(name), self.stat_func(array)))

    def tic(self) -> None:
        """Call before a batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call after a batch. Returns the step, name and statistic of each value, if this batch was watched."""
        if not self.activated:
            return []
        for executor in self.exes:
            for name, array in (*executor.arg_dict.items(), *executor.aux_dict.items()):
                self.stat_helper(name, array)
        found, self.queue, self.activated = self.queue, [], False
        if self.sort:
            found.sort(key=lambda entry: entry[1])
        return [(step, name, "".join(map(_cell, as_list(statistics)))) for step, name, statistics in found]

    def toc_print(self) -> None:
        """`toc`, to the log."""
        for entry in self.toc():
            logging.info("Batch: %7d %-30s %s", *entry)


def _cell(statistic: object) -> str:
    if isinstance(statistic, NDArray):
        statistic = statistic.asscalar() if statistic.size == 1 else statistic.asnumpy()
    return f"{statistic!s}\t"
