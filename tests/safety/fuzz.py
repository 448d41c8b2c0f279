"""Feed mutated inputs to the public API. Each must work or be refused: no other error, no crash and no hang.

PYTHONPATH=tests python -m safety.fuzz graphs --seconds 600     a long run
PYTHONPATH=tests python -m safety.fuzz graphs --replay 1234     one case, in this process, with its traceback
"""

import argparse
import collections
import functools
import itertools
import os
import random
import sys
import tempfile
import time
import warnings

from safety import mutated_files, mutated_graphs
from safety.capped import Capped, Fault, cap_memory

TARGETS = {**mutated_files.TARGETS, "graphs": mutated_graphs.Graphs}
"""Classes whose instances hold samples. `mutate(rng)` makes an input from them, and `use(input)` tries it."""


def attempt(target, number):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mutant = target.mutate(random.Random(number))
        try:
            target.use(mutant)
        except target.refusals:
            return "refused"
    return "worked"


def fuzz(name, numbers):
    """Yield each case's number, outcome and fault, if it has one. Files are written in the working directory."""
    with Capped(functools.partial(attempt, TARGETS[name]())) as run:
        for number in numbers:
            try:
                yield number, run(number), None
            except Fault as fault:
                yield number, "faulty", fault


def replay(name, number):
    target = TARGETS[name]()
    mutant = target.mutate(random.Random(number))
    print(mutant, flush=True)
    cap_memory()
    target.use(mutant)


def long_run(name, first, seconds):
    deadline, counts = time.monotonic() + seconds, collections.Counter()
    numbers = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(first))
    for number, outcome, fault in fuzz(name, numbers):
        counts[outcome] += 1
        if fault:
            print(f"case {number}: {fault}", flush=True)
    print(f"{name}: {counts.total()} inputs, {dict(counts)}, {sum(os.times()[:4]):.0f} s of processor time")
    return counts["faulty"] > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--replay", type=int, metavar="CASE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if options.replay is not None:
            return replay(options.target, options.replay)
        return long_run(options.target, options.first, options.seconds)


if __name__ == "__main__":
    sys.exit(main())
