import pytest


@pytest.fixture(params=["host", "avx2"])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("REGLUON_ISA", request.param)
