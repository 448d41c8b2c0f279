"""Object code is loaded without LLVM where that is possible, and by LLVM elsewhere."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

from regluon import primitives as P
from regluon.cpu import elf, host, jit
from regluon.runtime import CachedGraph, Tensor

needs_own_loader = pytest.mark.skipif(not elf.IS_NATIVE, reason="only for x86-64 Linux")
MODEL = """
import sys, mxnet as mx
net = mx.sym.Activation(mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=3, name="fc"), "relu")
values = {"x": mx.nd.ones((2, 5)), "fc_weight": mx.nd.ones((3, 5)), "fc_bias": mx.nd.ones(3)}
assert (net.bind(mx.cpu(), values).forward()[0].asnumpy() == 6).all() and mx.model.load_checkpoint
print(*sys.modules)
"""


@needs_own_loader
@pytest.mark.parametrize("is_supported", [True, False])
def test_constants_and_library_calls_are_linked_by_either_loader(is_supported, monkeypatch):
    monkeypatch.setattr(jit, "_loaded", loaded := {})
    if not is_supported:
        monkeypatch.setattr(elf, "_ABSOLUTE_64", -1)
    x = np.linspace(-3, 3, 50)
    (result,) = CachedGraph(lambda xs, scope: [P.arctan(xs[0]) + P.exp(xs[0]) * 0.3]).run([Tensor(x)])
    np.testing.assert_allclose(result, np.arctan(x) + np.exp(x) * 0.3, rtol=1e-12)
    assert isinstance(next(iter(loaded.values())).library, elf.Image) == is_supported


@needs_own_loader
def test_a_warm_start_imports_no_compiler_and_nothing_for_training(tmp_path):
    environment = os.environ | {"REGLUON_CACHE": str(tmp_path), "REGLUON_DEBUG": ""}
    cold, warm = (
        set(subprocess.check_output([sys.executable, "-c", MODEL], env=environment, text=True).split())
        for _ in range(2)
    )
    compilers = {"llvmlite.binding", "regluon.cpu.assembler"}
    assert compilers <= cold
    assert not warm & {*compilers, "mxnet._ops.every_family", "mxnet.module", "mxnet.optimizer", "mxnet.ndarray.sparse"}


def test_what_is_kept_of_one_processor_does_not_describe_another(tmp_path, monkeypatch):
    monkeypatch.setenv("REGLUON_CACHE", str(tmp_path))
    names = (f"model{number}" for number in itertools.count())
    monkeypatch.setattr(host.llvm(), "get_host_cpu_name", lambda: next(names))
    found = []
    for identity in "one", "other", "one", None, None:
        monkeypatch.setattr(host, "_identity", lambda identity=identity: identity)
        found.append(host.describe_host().cpu)
    assert found == ["model0", "model1", "model0", "model2", "model3"]
