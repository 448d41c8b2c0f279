import functools
import gzip
import hashlib
import http.server
import multiprocessing
import os
import struct
import tarfile
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import data
from mxnet.gluon.contrib.data import IntervalSampler, text

NUMBERS = data.SimpleDataset(range(7))


def test_views():
    assert list(NUMBERS.filter(lambda n: n % 2).transform(lambda n: (n, 1)).transform_first(str).take(2)) == [
        ("1", 1), ("3", 1),
    ]  # fmt: skip
    assert [list(NUMBERS.shard(3, index)) for index in range(3)] == [[0, 1, 2], [3, 4], [5, 6]]
    assert list(NUMBERS.sample(IntervalSampler(7, 3))) == [0, 3, 6, 1, 4, 2, 5]


@pytest.mark.parametrize(
    ("last", "second_epoch"),
    [("keep", [[0, 1], [2]]), ("discard", [[0, 1]]), ("rollover", [[2, 0], [1, 2]])],
)
def test_batch_sampler(last, second_epoch):
    sampler = data.BatchSampler(data.SequentialSampler(3), 2, last)
    assert len(sampler) == len(list(sampler))
    assert len(sampler) == len(second_epoch) and list(sampler) == second_epoch


@pytest.mark.parametrize("workers", [{}, {"num_workers": 2}, {"num_workers": 2, "thread_pool": True, "prefetch": 0}])
def test_batches_come_in_order(photos, workers):
    dataset = data.vision.ImageRecordDataset("photos.rec").transform_first(lambda x: mx.image.imresize(x, 16, 12) + 0)
    loader = data.DataLoader(dataset, 2, **workers)
    for _ in range(2):
        images, labels = (np.concatenate([part.asnumpy() for part in column]) for column in zip(*loader))
        assert images.dtype == np.uint8 and (images == photos).all() and labels.tolist() == [10, 11, 12, 13, 14]


def test_workers_draw_different_but_repeatable_numbers():
    def draws(num_workers):
        np.random.seed(1)
        loader = data.DataLoader(NUMBERS.transform(lambda _: np.random.rand()), 1, num_workers=num_workers)
        return [batch.asscalar() for _ in range(2) for batch in loader]

    assert draws(2) == draws(1) and len(set(draws(2))) == 14


@pytest.mark.parametrize(
    ("fault", "timeout", "error", "message"),
    [
        (lambda n: 1 // n, 60, ZeroDivisionError, "zero"),
        (lambda n: os._exit(1), 60, mx.MXNetError, "worker died"),
        (lambda n: time.sleep(60), 0.2, multiprocessing.TimeoutError, "timeout"),
    ],
)
def test_a_worker_fault_is_raised_and_the_next_epoch_works(fault, timeout, error, message):
    dataset = NUMBERS.transform(lambda n: n if os.path.exists("mended") else fault(n))
    loader = data.DataLoader(dataset, 7, num_workers=1, timeout=timeout)
    with pytest.raises(error, match=message):
        list(loader)
    Path("mended").touch()
    loader._timeout = 60
    assert [batch.asnumpy().tolist() for batch in loader] == [list(range(7))]


def test_image_folders(photos):
    for number, folder in enumerate(["dog", "cat", "dog"]):
        os.renames(f"{number}.png", f"pets/{folder}/{number}.png")
    Path("pets/notes.txt").touch()
    with pytest.warns(UserWarning, match="notes.txt"):
        pets = data.vision.ImageFolderDataset("pets")
    assert pets.synsets == ["cat", "dog"] and [label for _, label in pets] == [0, 1, 1]
    np.testing.assert_array_equal(pets[0][0].asnumpy(), photos[1])


@pytest.fixture
def repository(monkeypatch):
    """A folder served on this machine as the Gluon repository."""
    Path("served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=os.path.abspath("served"))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        yield Path("served/gluon/dataset")
        server.shutdown()


def test_cifar_is_fetched_checked_and_unpacked(repository, monkeypatch):
    planes = np.random.randint(0, 256, (3, 32, 32), np.uint8)
    Path("test.bin").write_bytes(bytes([4, 42]) + planes.tobytes())
    archive = repository / "cifar100/cifar-100-binary.tar.gz"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz") as tar:
        tar.add("test.bin", "folder/test.bin")
    with pytest.raises(OSError, match="checksum"):
        data.vision.CIFAR100("root", train=False)
    monkeypatch.setattr(
        data.vision.CIFAR100, "_archive_file", (archive.name, hashlib.sha1(archive.read_bytes()).hexdigest())
    )
    ((image, label),) = data.vision.CIFAR100("root", fine_label=True, train=False)
    assert label == 42 and (image.asnumpy() == planes.transpose(1, 2, 0)).all()


def test_files_that_are_present_need_no_download(repository):
    Path("t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 1, 2, 2) + b"\1\2\3\4"))
    Path("t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2I", 0x801, 1) + b"\7"))
    ((image, label),) = data.vision.MNIST(".", train=False)
    assert (image.asnumpy().tolist(), label) == ([[[1], [2]], [[3], [4]]], 7)

    with zipfile.ZipFile("wikitext-2-v1.zip", "w") as archive:
        archive.writestr("wikitext-2/wiki.test.tokens", " b a b \n\n c b \n")
    corpus = text.WikiText2(".", "test", seq_len=3)
    words = [[corpus.vocabulary.to_tokens(run.asnumpy().tolist()) for run in pair] for pair in corpus]
    assert words == [[["b", "a", "b"], ["a", "b", "<eos>"]], [["<eos>", "c", "b"], ["c", "b", "<eos>"]]]
