"""Batches of augmented images, from a record file or from files on disk."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import random
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet import ndarray as nd
from mxnet import recordio
from mxnet._formats import files, lists, pictures
from mxnet._ops import pixels as _pixels
from mxnet._support.overrides import overrides
from mxnet.base import MXNetError
from mxnet.image._lookahead import Lookahead
from mxnet.image.augmenters import CreateAugmenter, normalisation
from mxnet.image.detection import CreateDetAugmenter
from mxnet.image.image import as_image, pixels_of
from mxnet.io.numbered_records import NumberedRecords
from mxnet.io.protocol import BatchSource, DataBatch, DataDesc
from mxnet.ndarray import NDArray
from mxnet.util import as_switched

__all__ = ["ImageDetIter", "ImageIter"]


def _listed(entries: Sequence[Sequence] | None) -> list[lists.ListedImage]:
    numbered = enumerate(() if entries is None else entries)
    return [lists.ListedImage(key, np.hstack([*map(pixels_of, labels)]), name) for key, (*labels, name) in numbered]


class ImageIter(BatchSource):
    """Batches of (C, H, W) images and their labels.

    Images come from the record file `path_imgrec`, or from files under `path_root` that are named in the list file
    `path_imglist` or in `imglist`, whose entries are [label, file name]. A list file given with a record file
    replaces its labels. Without `aug_list`, other keywords go to `CreateAugmenter`. `dtype` is that of the labels.
    The `num_parts` parts are equal, so that workers take equally many steps, and leave out any remainder.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: files.PathLike | None = None,
        path_imglist: files.PathLike | None = None,
        path_root: str | None = None,
        path_imgidx: files.PathLike | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[..., object]] | None = None,
        imglist: Sequence[Sequence] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        assert path_imgrec or path_imglist or imglist is not None, "give path_imgrec, path_imglist or imglist"
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            raise ValueError(f'last_batch_handle must be "pad", "discard" or "roll_over", not {last_batch_handle!r}')
        assert num_parts <= 1 or 0 <= part_index < num_parts, f"there is no part {part_index} among {num_parts}"
        self.check_data_shape(data_shape)
        self.data_shape, self.label_width, self.dtype = tuple(data_shape), label_width, dtype
        self.path_root, self.shuffle, self.last_batch_handle = path_root, shuffle, last_batch_handle
        self.auglist: Any = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_label = [DataDesc(label_name, label_shape, np.dtype(dtype).type)]

        listed = lists.read_images(path_imglist) if path_imglist else _listed(imglist)
        self.imglist: dict[Hashable, tuple[np.ndarray, str]] = {key: (label, name) for key, label, name in listed}
        self.imgrec = NumberedRecords(path_imgidx, path_imgrec) if path_imgrec else None
        self.imgidx = list(self.imgrec.keys) if self.imgrec else None
        self.seq = [image.id for image in listed] if self.imgidx is None else self.imgidx
        if num_parts > 1:
            length = len(self.seq) // num_parts
            self.seq = self.seq[part_index * length :][:length]
        self.num_image, self.cur, self._origin = len(self.seq), 0, "an image"
        self._carried: tuple[NDArray, NDArray, int] | None = None
        self._finished, self._lookahead = False, Lookahead()
        self.reset()

    def reset(self) -> None:
        if self.shuffle:
            random.shuffle(self.seq)
        self.cur, self._finished = 0, False
        if self.imgrec and self.imgrec.keys:  # For a subclass that calls `imgrec.read` itself.
            self.imgrec.seek(self.imgrec.keys[0])

    def hard_reset(self) -> None:
        """Start another epoch, dropping any images that were rolled over."""
        self._carried = None
        ImageIter.reset(self)

    def next(self) -> DataBatch:
        if not super().iter_next():  # A subclass's `iter_next` may well be written in terms of `next`.
            raise StopIteration
        return self.current_batch

    def next_sample(self) -> tuple[ArrayLike, bytes]:
        """The next label and encoded image. After the last comes StopIteration and then, to fill a batch, the first."""
        if self.cur >= min(self.num_image, len(self.seq)):
            if self.last_batch_handle != "discard":
                self.cur = 0
            raise StopIteration
        self.cur += 1
        return self._sample(self.seq[self.cur - 1])

    def _sample(self, key: Hashable) -> tuple[ArrayLike, bytes]:
        if self.imgrec is None:
            label, self._origin = self.imglist[key]
            return label, self.read_image(self._origin)
        self._origin = f"record {key} of {self.imgrec.uri}"
        header, encoded = recordio.unpack(self.imgrec.read_idx(key) or b"", origin=self._origin)
        if not self.imglist:
            return header.label, encoded
        number = key if self.imgrec.has_stored_keys else header.id
        if number not in self.imglist:
            raise MXNetError(f"{self._origin} has id {number}, which the image list lacks")
        return self.imglist[number][0], encoded

    def read_image(self, fname: str) -> bytes:
        """The bytes of a file under `path_root`."""
        return files.read_bytes(os.path.join(self.path_root or "", fname))

    def imdecode(self, s: bytes) -> NDArray:
        """Decode the latest sample. A subclass that admits other shapes expects colour, and converts it itself."""
        return as_image(self._lookahead.decode(s, self._channels(), self._origin))

    def _channels(self) -> int:
        return 3 if self.data_shape[0] == 3 or overrides(self, "check_data_shape") else 1

    def _look_ahead(self) -> None:
        """Have the next batch's images decoded meanwhile. Augmenters draw random numbers, so they wait their turn."""
        if overrides(self, "next_sample", "read_image", "imdecode"):
            return
        keys = self.seq[self.cur : min(self.cur + self.batch_size, self.num_image)]
        with contextlib.suppress(MXNetError, OSError, KeyError):  # It will be raised again, at its own batch.
            self._lookahead.expect((self._sample(key)[1] for key in keys), self._channels())

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Raise ValueError unless this is the shape of a colour or grey image, channels first."""
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise ValueError(f"data_shape must be (3, height, width) or (1, height, width), not {data_shape}")

    def check_valid_image(self, data: NDArray | list[NDArray]) -> None:
        """Raise RuntimeError to have a decoded image skipped. `ImageDetIter` passes it in a list."""
        if 0 in (data[0] if isinstance(data, list) else data).shape:
            raise RuntimeError("the image is empty")

    def augmentation_transform(self, data: NDArray) -> NDArray:
        """Apply the augmenters."""
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """Put the channels first."""
        return as_image(pixels_of(datum).transpose(2, 0, 1))

    def _passes(self, check: Callable[[Any], None], value: object) -> bool:
        try:
            check(value)
        except RuntimeError as error:
            logging.warning("skipping %s: %s", self._origin, error)
            return False
        return True

    def _prepare(self, image: NDArray, label: ArrayLike) -> tuple[NDArray, np.ndarray] | None:
        """The augmented image and its row of the batch's labels, or None to skip it."""
        if not self._passes(self.check_valid_image, image):
            return None
        values, shape = pixels_of(label), self.provide_label[0][1][1:]
        if values.size not in (1, math.prod(shape)):
            raise MXNetError(f"{self._origin} has {values.size} labels, but label_width is {self.label_width}")
        return self.augmentation_transform(image), np.resize(values, shape)

    def _planes(self, image: NDArray) -> np.ndarray:
        custom = overrides(self, "postprocess_data")
        planes = pixels_of(self.postprocess_data(image)) if custom else pixels_of(image).transpose(2, 0, 1)
        if planes.shape not in (self.data_shape, (1, *self.data_shape[1:]), self.data_shape[1:]):
            raise MXNetError(f"{self._origin} has shape {planes.shape} once augmented, not {self.data_shape}")
        return planes

    def _batchify(self, batch_data: NDArray, batch_label: NDArray, start: int = 0) -> int:
        """Fill the rows from `start` on, until the samples run out, and return how many are then filled."""
        row = start
        with contextlib.suppress(StopIteration):
            while row < self.batch_size:
                label, encoded = self.next_sample()
                if example := self._prepare(self.imdecode(encoded), label):
                    batch_data.overwrite(self._planes(example[0]), row)
                    batch_label.overwrite(example[1], row)
                    row += 1
        return row

    def _open_batch(self) -> tuple[NDArray, NDArray, int] | None:
        """Data and labels filled with what the epoch has left, and the count of those rows; None if it ends here."""
        data = as_switched(nd.zeros((self.batch_size, *self.data_shape)))
        label = as_switched(nd.zeros(self.provide_label[0][1], dtype=self.dtype))
        filled = self._batchify(data, label)
        if filled and filled < self.batch_size:
            self._finished = self.last_batch_handle == "pad"
            if self.last_batch_handle == "roll_over":
                self._carried = data, label, filled
        return (data, label, filled) if filled == self.batch_size or self._finished else None

    def _produce(self) -> DataBatch | None:
        carried, self._carried = self._carried, None
        if self._finished or (opened := carried or self._open_batch()) is None:
            return None
        data, label, own = opened
        before, filled = 0, own
        while before < filled < self.batch_size:  # A small collection takes several rounds.
            before, filled = filled, self._batchify(data, label, filled)
        self._look_ahead()
        return DataBatch([data], [label], pad=self.batch_size - own)


class ImageDetIter(ImageIter):
    """`ImageIter` for detection, with `CreateDetAugmenter`'s keywords.

    A stored label is a flat list: the header's length, the length of an object, the rest of the header, then the
    objects. A batch's labels are (batch, objects, length), with rows of -1 where an image has fewer objects.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: files.PathLike | None = None,
        path_imglist: files.PathLike | None = None,
        path_root: str | None = None,
        path_imgidx: files.PathLike | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[..., object]] | None = None,
        imglist: Sequence[Sequence] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        augmenters = CreateDetAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        sources = path_imgrec, path_imglist, path_root, path_imgidx, shuffle, part_index, num_parts
        names = data_name, label_name
        super().__init__(batch_size, data_shape, 1, *sources, augmenters, imglist, *names, "float32", last_batch_handle)
        self.label_shape = self._estimate_label_shape()
        self.provide_label = [DataDesc(label_name, (batch_size, *self.label_shape))]

    def _estimate_label_shape(self) -> tuple[int, int]:
        """The most objects in an image, and the length of one."""
        most, length = 1, 5
        for label, _ in iter(self.next_sample, None):
            count, length = self._parse_label(label).shape
            most = max(most, count)
        self.reset()
        return most, length

    def _check_valid_label(self, label: np.ndarray) -> None:
        if not (label[:, 0] >= 0).any():
            raise RuntimeError("it has no valid box")

    def _parse_label(self, label: ArrayLike) -> np.ndarray:
        """The objects whose boxes have an area."""
        _, objects = _pixels.split_detection_label(pixels_of(label), self._origin)
        return objects[_pixels.object_areas(objects) > 0]

    def augmentation_transform(self, data: NDArray, label: np.ndarray) -> tuple[NDArray, np.ndarray]:  # type: ignore[override]
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def _prepare(self, image: NDArray, label: ArrayLike) -> tuple[NDArray, np.ndarray] | None:
        objects = self._parse_label(label)
        if not self._passes(self.check_valid_image, [image]):
            return None
        if len(objects):
            image, objects = self.augmentation_transform(image, objects)
        if not self._passes(self._check_valid_label, objects):
            return None
        if len(objects) > self.label_shape[0] or objects.shape[1] != self.label_shape[1]:
            raise MXNetError(f"{self._origin}: a label of shape {objects.shape} does not fit {self.label_shape}")
        return image, np.pad(objects, [(0, self.label_shape[0] - len(objects)), (0, 0)], constant_values=-1)

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Raise ValueError unless labels of this shape can hold the present ones."""
        rows, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < rows or (rows and label_shape[1] != width):
            raise ValueError(f"labels of shape {self.label_shape} do not fit in {label_shape}")

    def reshape(self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None) -> None:
        """Change the shape of an image, which the augmenters must then produce, or of its labels."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = (label_shape[0], label_shape[1])
            self.provide_label = [DataDesc(self.provide_label[0][0], (self.batch_size, *label_shape))]

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Give this iterator and `it` the larger of their label shapes. Returns `it`."""
        shape = max(self.label_shape, it.label_shape)
        for each in (self, it):
            each.reshape(label_shape=shape)
        if verbose:
            logging.info("both iterators now have labels of shape %s", shape)
        return it

    def draw_next(
        self,
        color: Sequence[int] | None = None,
        thickness: int = 2,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield the remaining augmented images, as BGR with their boxes drawn. `waitKey` shows each in a window.

        `color` is RGB, `mean` and `std` undo the augmenters' normalisation, and `id2labels` names the classes.
        """
        cv2 = pictures.opencv()
        mean, std = normalisation(mean, std)
        for label, encoded in iter(self.next_sample, None):
            image, objects = self.augmentation_transform(self.imdecode(encoded), self._parse_label(label))
            pixels = pixels_of(image) * (1 if std is None else std) + (0 if mean is None else mean)
            canvas = np.ascontiguousarray((pixels.clip(0, 255) if clip else pixels)[..., ::-1], np.uint8)
            for row in objects:
                left, top, right, bottom = (row[1:5] * np.tile(canvas.shape[1::-1], 2)).astype(int).tolist()
                ink = color[::-1] if color else [random.randrange(256) for _ in range(3)]
                cv2.rectangle(canvas, (left, top), (right, bottom), ink, thickness)
                if id2labels and int(row[0]) in id2labels:
                    cv2.putText(canvas, id2labels[int(row[0])], (left + 4, top + 16), cv2.FONT_HERSHEY_PLAIN, 1, ink)
            if waitKey is not None:
                cv2.imshow(window_name, canvas)
                cv2.waitKey(waitKey)
            yield canvas
