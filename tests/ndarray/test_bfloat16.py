"""bfloat16 as a dtype of arrays, symbols, parameters and files."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import mxnet as mx
from mxnet import autograd, gluon, nd

BITS = np.dtype([("bfloat16", np.uint16)])
spellings = pytest.mark.parametrize("dtype", ["bfloat16", BITS, bfloat16], ids=["name", "bits", "type"])


@spellings
def test_every_spelling_makes_the_same_arrays(dtype):
    x = nd.array([1, 2.01])
    made = [x.astype(dtype), nd.array([1, 2.01], dtype=dtype), nd.amp_cast(x, dtype=dtype), mx.np.array(x, dtype=dtype)]
    for array in made:
        assert array.dtype == bfloat16 and array.asnumpy().tolist() == [1, 2.015625]
    for array in nd.zeros(3, dtype=dtype), nd.arange(3, dtype=dtype), nd.random.normal(shape=3, dtype=dtype):
        assert array.dtype is bfloat16


@spellings
def test_symbols_spell_it_as_mxnet_does(dtype):
    text = mx.sym.Cast(mx.sym.var("x", dtype=dtype), dtype=dtype).tojson()
    assert '"__dtype__": "12"' in text and '"dtype": "bfloat16"' in text
    assert mx.sym.load_json(text).infer_type()[:2] == ([bfloat16], [bfloat16])


def test_numpy_arrays_in_mxnets_spelling_are_read_as_numbers():
    bits = np.uint16([0x3F80, 0xC000]).view(BITS)
    assert nd.array(bits).asnumpy().tolist() == nd.from_numpy(bits).asnumpy().tolist() == [1, -2]


def test_arrays_print_pickle_and_save(tmp_path):
    x = nd.array([[1.5, -2]], dtype="bfloat16")
    assert "1.5" in repr(x) and "1.5" in repr(x.as_np_ndarray()) and "bfloat16" in repr(x.as_np_ndarray())
    mx.npx.savez(str(tmp_path / "x.npz"), x=x.as_np_ndarray())
    for copy in pickle.loads(pickle.dumps(x)), nd.load(tmp_path / "x.npz")["x"]:
        assert copy.dtype is bfloat16 and copy.asnumpy().tolist() == [[1.5, -2]]


def test_dlpack_shares_memory_both_ways():
    x = nd.array([1.5, -2], dtype="bfloat16")
    twin = nd.from_dlpack(x.to_dlpack_for_write())
    twin[0] = 3
    assert twin.dtype is bfloat16 and x.asnumpy().tolist() == [3, -2]
    jnp = pytest.importorskip("jax.numpy")
    theirs = jnp.from_dlpack(x)
    assert theirs.dtype == bfloat16 and nd.from_dlpack(theirs * 2).asnumpy().tolist() == [6, -4]


def test_uniform_draws_are_rounded_from_float32():
    draws = nd.random.uniform(shape=20000, dtype="bfloat16").asnumpy().astype(np.float32)
    assert draws.min() >= 0 and draws.max() <= 1 and draws.mean() == pytest.approx(0.5, abs=0.01)


@spellings
def test_a_cast_network_keeps_its_statistics_wide(dtype):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(4, 3), gluon.nn.BatchNorm(), gluon.nn.MaxPool2D(), gluon.nn.Dense(2))
    net.initialize()
    net.hybridize()
    x = nd.random.normal(shape=(2, 3, 8, 8))
    wanted = net(x).asnumpy()
    net.cast(dtype)
    assert net[1].running_var.data().dtype is np.float32 and net[0].weight.data().dtype is bfloat16
    np.testing.assert_allclose(net(x.astype(dtype)).astype("float32").asnumpy(), wanted, atol=0.01)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_master_weights_gather_updates_that_bfloat16_would_lose(optimizer):
    weight = gluon.Parameter("weight", shape=(3,), dtype="bfloat16", init="ones")
    weight.initialize()
    trainer = gluon.Trainer([weight], optimizer, {"learning_rate": 2**-12, "multi_precision": True})
    for _ in range(64):
        with autograd.record():
            loss = weight.data().sum()
        loss.backward()
        trainer.step(1)
    assert weight.data().dtype is bfloat16 and weight.data().asnumpy().tolist() == [1 - 2**-6] * 3


def test_its_library_is_loaded_only_when_it_is_asked_for():
    program = (
        "import sys, mxnet as mx; x = mx.nd.ones(2) + 1; mx.gluon.nn.Dense; assert 'ml_dtypes' not in sys.modules;"
        "assert mx.gluon.Parameter('w', dtype='bfloat16').var().attr('__dtype__') == '12'; x.astype('bfloat16')"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
