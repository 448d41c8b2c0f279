"""Weights in safetensors files load as those in .params files do."""

import json

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd
from mxnet._cli import main

library = pytest.importorskip("safetensors.numpy")


def by_hand(tensors, content, header_size=0):
    header = json.dumps(tensors).ljust(header_size).encode()
    return len(header).to_bytes(8, "little") + header + content


def network():
    net = gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(gluon.nn.Dense(4), gluon.nn.BatchNorm())
    return net


def test_what_convert_writes_loads_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net, x = network(), nd.arange(6).reshape(2, 3)
    net.initialize()
    net.hybridize()
    expected = net(x).asnumpy()
    net.export("net")
    assert not main(["convert", "net", "net.safetensors"])
    fresh = network()
    fresh.load_parameters("net.safetensors")
    for block in fresh, gluon.SymbolBlock.imports("net-symbol.json", "data", "net.safetensors"):
        np.testing.assert_allclose(block(x).asnumpy(), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"])
def test_dtypes_and_shapes_are_kept(dtype):
    arrays = {"b": np.arange(6).reshape(2, 3).astype(dtype), "a": np.ones((0, 2), dtype)}
    loaded = nd.load_frombuffer(library.save(arrays, {"note": "ignored"}))
    assert list(loaded) == ["a", "b"]
    for name, array in arrays.items():
        assert loaded[name].dtype == array.dtype
        np.testing.assert_array_equal(loaded[name].asnumpy(), array)


def test_bfloat16_loads_even_where_the_file_starts_as_a_zip_archive_does():
    content = by_hand({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}, b"\x80\x3f\x20\xc0", 0x4B50)
    assert content.startswith(b"PK") and nd.load_frombuffer(content)["w"].asnumpy().tolist() == [1, -2.5]


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "cause"),
    [("F32", [2], 4, "truncated or damaged"), ("F32", [2**40], 8, "damaged"), ("F8_E4M3", [8], 8, "dtype F8_E4M3")],
)
def test_a_bad_file_is_refused(dtype, shape, size, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        nd.load_frombuffer(by_hand({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, 8]}}, bytes(size)))
