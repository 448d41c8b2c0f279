import os

import pytest

from engine.guards import guard_everything
from regluon.cpu import CPU


@pytest.fixture
def subnormals_kept():
    before = CPU.set_flushing(False)
    yield
    CPU.set_flushing(before)


@pytest.fixture(params=["host-end", "host-start", "avx2-end"])
def guarded_kernels(request, monkeypatch):
    """Runs a test on the host's best vectors and on AVX2, with guard pages after or before every array."""
    instruction_set, side = request.param.split("-")
    monkeypatch.setenv("REGLUON_ISA", instruction_set)
    if os.name == "posix":
        guard_everything(monkeypatch, side == "end")
