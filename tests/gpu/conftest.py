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
