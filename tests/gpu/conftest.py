"""These tests need two GPUs, or REGLUON_GPU_EMULATE=2. With one GPU, the CPU is the second context."""

import pytest

import mxnet as mx


@pytest.fixture(autouse=True)
def exact_products(monkeypatch):
    if not mx.context.num_gpus():
        pytest.skip("needs a GPU, or REGLUON_GPU_EMULATE=2")
    monkeypatch.setenv("MXNET_CUDA_ALLOW_TENSOR_CORE", "0")


@pytest.fixture
def pair():
    return [mx.gpu(0), mx.gpu(1) if mx.context.num_gpus() > 1 else mx.cpu()]


@pytest.fixture
def host_steps(monkeypatch):
    """The names of the steps that a GPU has left to the host."""
    from regluon.xla import stages

    names, plan = set(), stages._on_host
    monkeypatch.setattr(stages, "_on_host", lambda node, backend: names.add(node.op.name) or plan(node, backend))
    return names
