"""The small modules that older programs reach for, and the errors from those that are left out."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd
from mxnet.contrib import text


@pytest.mark.parametrize(
    "path", ["io.io.DataIter", "ndarray.ndarray.zeros", "symbol.symbol.ones", "image.image.ImageIter"]
)
def test_names_are_found_where_mxnet_defined_them(path):
    package, module, name = path.split(".")
    defining = importlib.import_module(f"mxnet.{package}.{module}")
    assert getattr(defining, name) is getattr(getattr(mx, package), name)
    assert not hasattr(defining, "nothing")


@pytest.mark.parametrize(
    "use, reason",
    [
        (lambda: mx.contrib.tensorrt.set_use_fp16(True), "GPU"),
        (lambda: mx.rtc.CudaModule(""), "GPU"),
        (lambda: mx.library.load("ops.so"), "C API"),
        (lambda: nd.contrib.intgemm_maxabsolute, "intgemm"),
        (lambda: mx.sym.contrib.dgl_subgraph, "DGL"),
        (lambda: mx.sym.load_json(mx.sym.var("x").exp().tojson().replace('"exp"', '"_TensorRT"')), "TensorRT"),
    ],
)
def test_what_is_absent_says_why(use, reason):
    with pytest.raises(mx.error.MXNetError, match=reason):
        use()


def test_old_autograd():
    old = mx.contrib.autograd
    x, y = nd.array([1, 2]), nd.array([3, 4])
    (dx, dy), product = old.grad_and_loss(lambda x, y: x * x * y)(x, y)
    assert_array_equal([dx.asnumpy(), dy.asnumpy(), product.asnumpy()], [[6, 16], [1, 4], [3, 16]])
    (only,) = old.grad(lambda scale, y: scale * y, 1)(5, y)
    assert_array_equal(only.asnumpy(), [5, 5])
    with old.train_section():
        assert mx.autograd.is_recording() and mx.autograd.is_training()
        assert old.set_is_training(False) and not mx.autograd.is_recording()


def test_a_loader_feeds_padded_batches_in_every_epoch():
    rows = np.arange(10).reshape(5, 2)
    batches = mx.contrib.io.DataLoaderIter(mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(rows, rows[:, 0]), 3))
    assert batches.provide_data[0].shape == (3, 2)
    for _ in range(2):
        first, last = batches
        assert (first.pad, last.pad, last.data[0].dtype) == (0, 1, np.float32)
        assert_array_equal(last.label[0].asnumpy(), [6, 8, 0])
        batches.reset()


def test_executor_manager_splits_a_batch():
    data = np.arange(8, dtype="float32").reshape(4, 2)
    batches = mx.io.NDArrayIter(data, np.zeros((4, 1)), 4, label_name="label")
    fitted = mx.sym.FullyConnected(mx.sym.var("data"), mx.sym.var("w"), num_hidden=1, no_bias=True)
    net = mx.sym.LinearRegressionOutput(fitted, mx.sym.var("label"))
    contexts = [mx.cpu(0), mx.cpu(1)]
    manager = mx.executor_manager.DataParallelExecutorManager(net, contexts, batches, net.list_arguments(), ["w"], [])
    manager.set_params({"w": nd.ones((1, 2))}, {})
    manager.load_data_batch(next(batches))
    manager.forward(is_train=True)
    manager.backward()
    for rows, gradient in zip(np.split(data, 2), manager.grad_arrays[0], strict=True):
        assert_allclose(gradient.asnumpy()[0], rows.sum(1) @ rows)


def test_image_functions_among_the_operators():
    pytest.importorskip("cv2")
    pixels = np.arange(18, dtype="uint8").reshape(2, 3, 3)
    content = b"P6\n3 2\n255\n" + pixels.tobytes()
    decoded = nd._internal._cvimdecode(nd.array(list(content), dtype="uint8"))
    assert_array_equal(decoded.asnumpy(), pixels)
    assert nd._internal._cvimresize(decoded, 6, 4).shape == (4, 6, 3)
    batch = nd.imdecode(content, (1, 0, 3, 1), nd.zeros((2, 3, 1, 2)), index=1, mean=nd.ones((3, 1, 2)))
    assert_array_equal(batch[1].asnumpy(), pixels[:1, 1:].transpose(2, 0, 1) - 1)
    with pytest.raises(mx.MXNetError, match="not inside"):
        nd.imdecode(content, (0, 0, 4, 1))


def test_vocabulary_orders_by_count_then_name():
    counts = text.utils.count_tokens_from_str("Tea or  milk\nor tea or jam", to_lower=True)
    words = text.vocab.Vocabulary(counts, most_freq_count=3, reserved_tokens=["<pad>"])
    assert words.idx_to_token == ["<unk>", "<pad>", "or", "tea", "jam"]
    assert words.to_tokens(words.to_indices(["tea", "milk"])) == ["tea", "<unk>"]
    assert len(text.vocab.Vocabulary(counts, min_freq=3)) == 2
    with pytest.raises(ValueError, match="5 tokens"):
        words.to_tokens(5)


def test_word_vectors(tmp_path, monkeypatch):
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    (folder := tmp_path / "embeddings" / "fasttext").mkdir(parents=True)
    (folder / "wiki.simple.vec").write_text("2 2\ntea 1 2 \njam 3 4 \n")
    assert text.embedding.get_pretrained_file_names("fasttext") == ["wiki.simple.vec"]
    vectors = text.embedding.create("fasttext", init_unknown_vec=nd.ones)
    assert_array_equal(vectors.get_vecs_by_tokens(["Jam", "milk"], True).asnumpy(), [[3, 4], [1, 1]])
    vectors.update_token_vectors("tea", nd.array([5, 6]))
    joined = text.embedding.CompositeEmbedding(text.vocab.Vocabulary({"tea": 1}), [vectors, vectors])
    assert_array_equal(joined.idx_to_vec.asnumpy(), [[1, 1, 1, 1], [5, 6, 5, 6]])


@pytest.mark.parametrize(
    "content, fault", [(b"a 1 2\nb 1\n", "line 2"), (b"a 1 x\n", "line 1"), (b"", "no vectors"), (b"\xff 1 2", "utf8")]
)
def test_bad_word_vectors(tmp_path, content, fault):
    (path := tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(mx.MXNetError, match=fault):
        text.embedding.CustomEmbedding(path)


def test_import_notices_apache_mxnet(tmp_path):
    def errors():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", "import mxnet"], env=environment, capture_output=True).stderr

    (folder := tmp_path / "mxnet").mkdir()
    assert b"Apache" not in errors()
    (folder / "libmxnet.so").touch()
    assert b"hides the Apache MXNet" in errors()
    shutil.copytree(Path(mx.__file__).parent / "_support", folder / "_support")
    for module in Path(mx.__file__).parent.glob("*.py"):
        shutil.copy(module, folder)
    assert b"ImportError: Apache MXNet and regluon have overwritten" in errors()
