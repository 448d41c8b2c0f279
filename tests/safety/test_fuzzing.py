"""A seeded slice of each fuzzer, and proof that the fuzzer would notice a fault."""

import collections
import os
import signal

import pytest

from safety.capped import Capped, Fault
from safety.fuzz import TARGETS, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_inputs_work_or_are_refused(target):
    results = list(fuzz(target, range(150 if target == "graphs" else 500)))
    assert [(number, str(fault)) for number, _, fault in results if fault] == []
    assert min(collections.Counter(outcome for _, outcome, _ in results)[kind] for kind in ("worked", "refused")) > 20


@pytest.mark.parametrize(
    ("misbehave", "report"),
    [
        (lambda: {}[0], "KeyError"),
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), f"status {-signal.SIGSEGV}"),
        (lambda: all(iter(lambda: 1, 0)), "out of time"),
        (lambda: bytearray(1 << 31), "MemoryError"),
    ],
)
def test_a_faulty_case_is_reported_and_the_next_one_runs(misbehave, report):
    with Capped(lambda faulty: misbehave() if faulty else "fine", seconds=0.2) as run:
        with pytest.raises(Fault, match=report):
            run(True)
        assert run(False) == "fine"
