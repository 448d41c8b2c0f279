"""How well the plans for many threads would keep them busy, projected from one core.

usage: partitioning.py [--threads 8 16 64] [--worst N] WORKLOAD...        (the names are those of workloads.py)

Plans are built for each count of threads, and then every task is timed alone. A step is taken to last as long as its
busiest thread, and a barrier. Memory bandwidth, and caches that other cores hold, are left out: these are upper bounds.
"""

import argparse
import ctypes
import heapq
import math
import os
import time
from collections import Counter, defaultdict

import numpy as np
from workloads import WORKLOADS

from regluon.cpu import costs, driver
from regluon.cpu.executable import Native
from regluon.cpu.target import target
from regluon.cpu.threads import POOL

KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
FORK_PART = 9
"""Where a FORK names the register that holds the part's number."""


class Stopwatch:
    """Stands in for every kernel of the plans that are bound while it lives."""

    def __init__(self):
        self.steps = []
        """For each step that has run: its name, and the nanoseconds of each task or, for a chain, each part."""
        self.instructions, self.part_register, self.callback = {}, None, KERNEL(self.call)
        plain = Native.__init__
        Native.__init__ = lambda native, *args: plain(native, *args) or self.attach(native)

    def attach(self, native):
        words, at = native._words, driver.HEADER_WORDS
        names = {step.end: step.name for step in native._plan.steps}
        while at < len(words):
            opcode, end = words[at : at + 2].tolist()
            if opcode in (driver.RUN, driver.RUN_ALONE, driver.FORK):
                self.instructions[words[at + 4 :].ctypes.data] = words[at:], KERNEL(int(words[at + 2])), names.get(end)
                words[at + 2] = ctypes.cast(self.callback, ctypes.c_void_p).value
            at = words[at + 4] if opcode == driver.FORK else end

    def call(self, arguments, bases, task):
        words, kernel, name = self.instructions[arguments]
        if words[0] != driver.RUN_ALONE and task == 0:
            self.steps.append((name or "chain", Counter()))
        if words[0] == driver.FORK:
            self.part_register = int(words[FORK_PART])
            return kernel(arguments, bases, task)
        start = time.thread_time_ns()
        kernel(arguments, bases, task)
        elapsed = time.thread_time_ns() - start
        if words[0] == driver.RUN_ALONE:
            task = ctypes.c_int64.from_address(bases + 8 * self.part_register).value
        self.steps[-1][1][task] += elapsed

    def measure(self, workload, repeats=3):
        """Each step's name, and the least time of each of its tasks."""
        runs = []
        for _ in range(1 + repeats):
            self.steps = []
            workload()
            runs.append(self.steps)
        return [(same[0][0], np.min([list(tasks.values()) for _, tasks in same], 0)) for same in zip(*runs[1:])]


def duration(tasks, threads):
    """Each task goes to the thread that is free first."""
    loads = [0.0] * min(threads, len(tasks))
    for task in tasks:
        heapq.heapreplace(loads, loads[0] + task)
    return max(loads) + costs.BARRIER * math.log2(len(loads))


def report(name, steps, threads, worst):
    work, total = sum(tasks.sum() for _, tasks in steps), sum(duration(tasks, threads) for _, tasks in steps)
    serial = [tasks[0] for _, tasks in steps if len(tasks) == 1]
    print(
        f"{name} on {threads}: {work / 1e6:.2f} ms of work in {total / 1e6:.3f} ms, {work / total:.1f}x; "
        f"{len(serial)} of {len(steps)} steps are serial, and take {sum(serial) / total:.0%} of that"
    )
    idle = defaultdict(float)
    for step, tasks in steps:
        idle[step, len(tasks)] += duration(tasks, threads) - tasks.sum() / threads
    shares = {(step, len(tasks)): tasks.max() / tasks.sum() for step, tasks in steps}
    for (step, count), lost in sorted(idle.items(), key=lambda item: -item[1])[:worst]:
        print(f"    {lost / total:4.0%} idle  {count:4} tasks, the largest {shares[step, count]:4.0%}  {step}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--threads", nargs="+", type=int, default=[8, 16, 64])
    parser.add_argument("--worst", type=int, default=5, help="how many of the steps that idle most to list")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    POOL.start(target())  # Plans for any count of threads are right on a pool of one.
    stopwatch = Stopwatch()
    for name in args.names:
        for threads in args.threads:
            os.environ["OMP_NUM_THREADS"] = str(threads)
            report(name, stopwatch.measure(WORKLOADS[name]()), threads, args.worst)


if __name__ == "__main__":
    main()
