"""Fetching and unpacking, from a server of the test's own."""

import gzip
import http.server
import io
import os
import struct
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

import mxnet as mx
from mxnet._formats import archives
from mxnet.contrib import text
from mxnet.gluon.utils import download


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Sets the reply for a path, and gives its address."""
    replies = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = replies.get(self.path, (404, {}, b""))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        root = f"http://127.0.0.1:{server.server_port}"

        def add(path, body, status=200, headers=None):
            replies[path] = status, headers or {}, body
            return root + path

        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MXNET_GLUON_REPO", root)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield add
        server.shutdown()


@pytest.mark.parametrize(("status", "headers"), [(202, {}), (206, {}), (200, {"Content-Length": "99"})])
def test_a_reply_that_is_not_the_whole_file_is_not_saved(serve, status, headers):
    with pytest.raises(OSError, match="cannot download"):
        download(serve("/file", b"part", status, headers), retries=1)
    assert not os.listdir()


def test_compression_for_the_journey_is_undone(serve):
    name = download(serve("/file", gzip.compress(b"whole"), headers={"Content-Encoding": "gzip"}))
    assert Path(name).read_bytes() == b"whole"


def test_word_vectors_are_fetched(serve):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("glove.6B.2d.txt", "tea 1 2\n")
        archive.writestr("glove.6B.3d.txt", "tea 1 2 3\n")
    serve("/gluon/embeddings/glove/glove.6B.zip", packed.getvalue())
    vectors = text.embedding.create("GloVe", pretrained_file_name="glove.6B.2d.txt", embedding_root=".")
    assert vectors.get_vecs_by_tokens("tea").asnumpy().tolist() == [1, 2] and os.listdir("glove") == ["glove.6B.2d.txt"]


def test_a_checkpoint_is_fetched(serve):
    addresses = {"net": {"symbol": serve("/graph", b"{}"), "params": serve("/weights", b"w")}}
    assert mx.test_utils.download_model("other", "models", addresses) == (None, 0)
    assert mx.test_utils.download_model("net", "models", addresses) == (os.path.join("models", "net"), 0)
    assert sorted(os.listdir("models")) == ["net-0000.params", "net-symbol.json"]


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    (tmp_path / "inside").mkdir()
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        for name in "good", "../../outside":
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(mx.MXNetError, match=r"a\.tar\.gz"):
        archives.unpack(tmp_path / "a.tar.gz", tmp_path / "inside")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar.gz", "inside"]


def _write_mnist(folder, suffix):
    """Two white images of the digit 7, as both the training set and the test set."""
    Path(folder).mkdir(exist_ok=True)
    images, labels = struct.pack(">4I", 0x803, 2, 28, 28) + b"\xff" * 1568, struct.pack(">2I2B", 0x801, 2, 7, 7)
    for part in ("train", "t10k"):
        for kind, content in ("images-idx3", images), ("labels-idx1", labels):
            Path(folder, f"{part}-{kind}-ubyte{suffix}").write_bytes(gzip.compress(content) if suffix else content)


@pytest.mark.parametrize("folder", [".", "data"])
def test_get_mnist_reads_the_files_that_either_mxnet_left(serve, folder):
    _write_mnist(folder, ".gz")
    arrays = mx.test_utils.get_mnist()
    assert arrays["test_label"].tolist() == [7, 7] and arrays["train_data"].sum() == 1568


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_mnist_iterators_need_only_one_form_of_the_files(serve, suffix):
    _write_mnist("digits", suffix)
    train, _ = mx.test_utils.get_mnist_iterator(2, (784,), path="digits")
    assert next(train).label[0].asnumpy().tolist() == [7, 7]


def test_an_archive_is_not_fetched_for_a_file_named_from_the_current_folder(serve):
    _write_mnist("data", "")
    mx.test_utils.get_zip_data("data", serve("/gone.zip", b"", 404), "data/train-labels-idx1-ubyte")
    assert len(os.listdir("data")) == 4


@pytest.mark.parametrize(("headers", "amount"), [({"Content-Length": "1310720"}, "10% of 1.3 MB"), ({}, "0.1 MB")])
def test_progress_is_shown_on_a_terminal_alone(serve, capsys, monkeypatch, headers, amount):
    url = serve("/weights", bytes(10 << 17), headers=headers)
    download(url)
    assert "downloading" not in capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    download(url, overwrite=True)
    *lines, last = capsys.readouterr().err.strip("\r").split("\r")
    assert f"downloading weights: {amount}" in map(str.strip, lines) and last.isspace()
