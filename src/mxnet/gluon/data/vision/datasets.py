"""Data sets of (image, label) pairs. Images are uint8 NDArrays of shape (height, width, channels).

`transform` maps an image and its label to an example. `root` defaults to a folder under MXNET_HOME or ~/.mxnet.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mxnet import image, recordio
from mxnet._formats import files, lists, mnist
from mxnet.base import MXNetError
from mxnet.gluon.data._downloaded import DownloadedDataset
from mxnet.gluon.data.dataset import Dataset, RecordFileDataset
from mxnet.image.image import as_image, decode_named
from mxnet.util import default_array

Transform = Callable[..., object]


class MNIST(DownloadedDataset):
    """Handwritten digits, 28 by 28 and grey. A subclass may name other files, each with its SHA-1."""

    _namespace = "mnist"
    _train_data = ("train-images-idx3-ubyte.gz", "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d")
    _train_label = ("train-labels-idx1-ubyte.gz", "2a80914081dc54586dbdf242f9805a6b8d2a15fc")
    _test_data = ("t10k-images-idx3-ubyte.gz", "c3a25af1f52dad7f726cce8cacb138654b760d48")
    _test_label = ("t10k-labels-idx1-ubyte.gz", "763e7fa3757d93b0cdec073cef058b2004252c17")

    def __init__(self, root: str | None = None, train: bool = True, transform: Transform | None = None) -> None:
        self._train = train
        super().__init__(root, transform)

    def _get_data(self) -> None:
        wanted = (self._train_data, self._train_label) if self._train else (self._test_data, self._test_label)
        images, labels = mnist.read_examples(*(self._fetch(*file) for file in wanted))
        self._data, self._label = as_image(images[..., None]), labels.astype(np.int32)


class FashionMNIST(MNIST):
    """Zalando's pictures of clothing, in MNIST's format."""

    _namespace = "fashion-mnist"
    _train_data = (MNIST._train_data[0], "0cf37b0d40ed5169c6b3aba31069a9770ac9043d")
    _train_label = (MNIST._train_label[0], "236021d52f1e40852b06a4c3008d8de8aef1e40b")
    _test_data = (MNIST._test_data[0], "626ed6a7c06dd17c0eec72fa3be1740f146a2863")
    _test_label = (MNIST._test_label[0], "17f9ab60e7257a1620f4ad76bbbaf857c3920701")


class CIFAR10(DownloadedDataset):
    """Colour photographs, 32 by 32, in ten classes."""

    _namespace = "cifar10"
    _archive_file = ("cifar-10-binary.tar.gz", "fab780a1e191a7eda0f345501ccd62d20f7ed891")
    _train_data: Sequence[tuple[str, ...]] = [(f"data_batch_{number}.bin",) for number in range(1, 6)]
    _test_data: Sequence[tuple[str, ...]] = [("test_batch.bin",)]
    _label_count, _fine_label = 1, False

    def __init__(self, root: str | None = None, train: bool = True, transform: Transform | None = None) -> None:
        self._train = train
        super().__init__(root, transform)

    def _get_data(self) -> None:
        names = [name for name, *_ in (self._train_data if self._train else self._test_data)]
        images, labels = zip(*(self._read_batch(str(path)) for path in self._unpack(self._archive_file, names)))
        self._data, self._label = as_image(np.concatenate(images)), np.concatenate(labels)

    def _read_batch(self, filename: str) -> tuple[np.ndarray, np.ndarray]:
        """A file's images and labels. Each of its rows is labels, then planes of red, green and blue."""
        content, width = files.read_bytes(filename), self._label_count + 3 * 32 * 32
        if not content or len(content) % width:
            cause = files.diagnose(content) or f"its size is not a multiple of {width} bytes, so it may be truncated"
            raise MXNetError(f"{filename} is not a CIFAR batch: {cause}")
        rows = np.frombuffer(content, np.uint8).reshape(-1, width)
        planes = rows[:, self._label_count :].reshape(-1, 3, 32, 32)
        return np.moveaxis(planes, 1, -1), rows[:, int(self._fine_label)].astype(np.int32)


class CIFAR100(CIFAR10):
    """Colour photographs, 32 by 32, in 20 classes or, with `fine_label`, in 100."""

    _namespace = "cifar100"
    _archive_file = ("cifar-100-binary.tar.gz", "a0bb982c76b83111308126cc779a992fa506b90b")
    _train_data, _test_data = [("train.bin",)], [("test.bin",)]
    _label_count = 2

    def __init__(
        self, root: str | None = None, fine_label: bool = False, train: bool = True, transform: Transform | None = None
    ) -> None:
        self._fine_label = fine_label
        super().__init__(root, train, transform)


class ImageRecordDataset(RecordFileDataset):
    """The images of a record file: RGB, or grey if `flag` is 0."""

    def __init__(self, filename: files.PathLike, flag: int = 1, transform: Transform | None = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: int) -> object:
        origin = f"record {idx} of {self.filename}"
        header, encoded = recordio.unpack(super().__getitem__(idx), origin=origin)
        example = decode_named(encoded, origin, self._flag), header.label
        return example if self._transform is None else self._transform(*example)


class ImageFolderDataset(Dataset):
    """JPEG and PNG files in a folder for each class: RGB, or grey if `flag` is 0.

    `synsets` lists the classes' names in the order of their labels, and `items` each image's path and label.
    """

    def __init__(self, root: str, flag: int = 1, transform: Transform | None = None) -> None:
        self._root, self._flag, self._transform = os.path.expanduser(root), flag, transform
        self._exts = [".jpg", ".jpeg", ".png"]
        self._list_images(self._root)

    def _list_images(self, root: str) -> None:
        entries = sorted(Path(root).iterdir(), key=str)
        folders = [entry for entry in entries if entry.is_dir()]
        ignored = [entry for entry in entries if not entry.is_dir()]
        self.synsets = [folder.name for folder in folders]
        self.items: list[tuple[str, int]] = []
        for label, folder in enumerate(folders):
            for path in sorted(folder.iterdir(), key=str):
                if path.suffix.lower() in self._exts:
                    self.items.append((str(path), label))
                else:
                    ignored.append(path)
        if ignored:
            warnings.warn(f"ignoring {len(ignored)} files that are no class's images, like {ignored[0]}", stacklevel=3)

    def __getitem__(self, idx: int) -> object:
        path, label = self.items[idx]
        example = image.imread(path, self._flag), label
        return example if self._transform is None else self._transform(*example)

    def __len__(self) -> int:
        return len(self.items)


class ImageListDataset(Dataset):
    """Images under `root`: RGB, or grey if `flag` is 0.

    `imglist` is a `.lst` file, or a list of entries that each hold the labels and then the image's path.
    """

    def __init__(self, root: str = ".", imglist: str | Path | Sequence[Sequence] | None = None, flag: int = 1) -> None:
        self._root, self._flag = os.path.expanduser(root), flag
        if isinstance(imglist, str | Path):
            self.items = [(entry.name, entry.labels) for entry in lists.read_images(os.path.join(self._root, imglist))]
        else:
            self.items = [(entry[-1], np.ravel(entry[:-1])) for entry in imglist or ()]

    def __getitem__(self, idx: int) -> object:
        path, labels = self.items[idx]
        return image.imread(os.path.join(self._root, path), self._flag), default_array(labels, dtype=np.float32)

    def __len__(self) -> int:
        return len(self.items)
