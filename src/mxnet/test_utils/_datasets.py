"""Fetching the data sets that MXNet's examples and tests train on."""

from __future__ import annotations

import bz2
import gzip
import io
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet._formats import archives, downloads
from mxnet._formats.files import atomic_write

_DATA_URL = "http://data.mxnet.io/mxnet/data/"
_MODEL_URL = "http://data.mxnet.io/models/"
_MNIST_FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
_CHECKPOINTS = {
    "imagenet1k-inception-bn": ("imagenet/inception-bn/Inception-BN", 126),
    **{
        f"imagenet1k-{family}-{size}": (f"imagenet/{family}/{size.partition('-')[0]}-layers/{family}-{size}", 0)
        for family, sizes in {"resnet": "18 34 50 101 152", "resnext": "50 101 101-64x4d"}.items()
        for size in sizes.split()
    },
    "imagenet11k-resnet-152": ("imagenet-11k/resnet-152/resnet-152", 0),
    **{f"imagenet11k-place365ch-resnet-{size}": (f"imagenet-11k-place365-ch/resnet-{size}", 0) for size in (50, 152)},
}


def download(
    url: str, fname: str | None = None, dirname: str | None = None, overwrite: bool = False, retries: int = 5
) -> str:
    """Save `url` as `fname` (by default its last part) under `dirname`, unless it is there. Returns the path."""
    path = os.path.join(dirname or "", fname or url.rsplit("/", 1)[-1])
    return downloads.download(url, path, overwrite=overwrite, retries=retries)


def download_model(
    model_name: str, dst_dir: str = "./", meta_info: Mapping[str, Mapping[str, str]] | None = None
) -> tuple[str | None, int]:
    """Fetch a checkpoint, and return its prefix, or None for an unknown name, and its epoch, 0.

    `meta_info` gives the addresses of each name's "symbol" and "params", in place of MXNet's ImageNet models.
    """
    if meta_info is None:
        meta_info = {
            name: {"symbol": f"{_MODEL_URL}{stem}-symbol.json", "params": f"{_MODEL_URL}{stem}-{epoch:04d}.params"}
            for name, (stem, epoch) in _CHECKPOINTS.items()
        }
    if model_name not in meta_info:
        return None, 0
    prefix = os.path.join(dst_dir, model_name)
    for part, ending in ("symbol", "symbol.json"), ("params", "0000.params"):
        download(meta_info[model_name][part], f"{prefix}-{ending}")
    return prefix, 0


def get_mnist_pkl(path: str = "data") -> None:
    """Put Theano's pickle of MNIST under `path`."""
    download("http://deeplearning.net/data/mnist/mnist.pkl.gz", dirname=path)


def _holds_mnist(folder: str, suffix: str = "") -> bool:
    return all(Path(folder, name + suffix).exists() for name in _MNIST_FILES)


def get_mnist(path: str | None = None) -> dict[str, np.ndarray]:
    """MNIST as `train_data`, `train_label`, `test_data` and `test_label`; images are (N, 1, 28, 28) in [0, 1].

    Without a `path`, the files are those in the current folder, where MXNet 1.9 kept them, or else those in `data`.
    """
    if path is None:
        path = "." if _holds_mnist(".", ".gz") else "data"
    arrays = {}
    for part in ("train", "test"):
        images, labels = mx.gluon.data.vision.MNIST(path, train=part == "train")[:]
        arrays[f"{part}_data"] = images.asnumpy().transpose(0, 3, 1, 2) / np.float32(255)
        arrays[f"{part}_label"] = labels.astype(np.int8)
    return arrays


def _decompress(opener: Callable[[Path], io.BufferedIOBase], source: Path, target: Path) -> None:
    with opener(source) as packed, atomic_write(target) as plain:
        shutil.copyfileobj(packed, plain)


def get_mnist_ubyte(path: str = "data") -> None:
    """Put MNIST's four uncompressed files under `path`."""
    if _holds_mnist(path):
        return
    get_mnist(path)
    for name in _MNIST_FILES:
        if not Path(path, name).exists():
            _decompress(gzip.open, Path(path, f"{name}.gz"), Path(path, name))


def get_mnist_iterator(
    batch_size: int, input_shape: tuple, num_parts: int = 1, part_index: int = 0, path: str = "data"
) -> tuple:
    """Iterators over MNIST's training and test sets; flat ones unless `input_shape` has three axes."""
    get_mnist_ubyte(path)
    options = {
        "batch_size": batch_size,
        "flat": len(input_shape) != 3,
        "num_parts": num_parts,
        "part_index": part_index,
    }
    return tuple(
        mx.io.MNISTIter(image=f"{path}/{part}-images-idx3-ubyte", label=f"{path}/{part}-labels-idx1-ubyte", **options)
        for part in ("train", "t10k")
    )


def get_zip_data(data_dir: str, url: str, data_origin_name: str) -> None:
    """Unpack the zip archive at `url` into `data_dir`, unless `data_origin_name` is there or in the current folder."""
    if not any(Path(folder, data_origin_name).exists() for folder in (data_dir, ".")):
        archives.unpack(Path(download(url, dirname=data_dir)), Path(data_dir))


def get_cifar10(path: str = "data") -> None:
    """Put CIFAR-10's record files under `path`/cifar."""
    get_zip_data(path, _DATA_URL + "cifar10.zip", os.path.abspath(f"{path}/cifar/train.rec"))


def get_bz2_data(data_dir: str, data_name: str, url: str, data_origin_name: str) -> None:
    """Download `url` as `data_origin_name` and decompress it to `data_name`, both under `data_dir`."""
    target = Path(data_dir, data_name)
    if not target.exists():
        packed = Path(download(url, data_origin_name, data_dir))
        _decompress(bz2.open, packed, target)
        packed.unlink()


class DummyIter(mx.io.DataIter):
    """Repeats an iterator's first batch for ever, to time a model without its input pipeline."""

    def __init__(self, real_iter: mx.io.DataIter) -> None:
        super().__init__(real_iter.batch_size)
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.real_iter, self.the_batch = real_iter, next(real_iter)

    def next(self) -> mx.io.DataBatch:
        return self.the_batch
