"""Batches of augmented images, from a record file or from files on disk."""

from __future__ import annotations

import logging
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet import recordio
from mxnet._formats import files, pictures, tables
from mxnet._formats.recordio import RecordFile
from mxnet._ops import pixels as _pixels
from mxnet.base import MXNetError
from mxnet.image.augmenters import CreateAugmenter, normalisation
from mxnet.image.detection import CreateDetAugmenter
from mxnet.image.image import as_image, decode_named, pixels_of
from mxnet.io.epochs import check_last_batch_handle, share
from mxnet.io.protocol import BatchSource, DataBatch, DataDesc
from mxnet.ndarray import NDArray

__all__ = ["ImageDetIter", "ImageIter"]

_Example = tuple[np.ndarray, np.ndarray]


class ImageIter(BatchSource):
    """Batches of (C, H, W) images and their labels.

    Images come from the record file `path_imgrec`, or from files under `path_root` that are named in the list file
    `path_imglist` or in `imglist`, whose entries are [label, file name]. A list file given with a record file
    replaces its labels. Without `aug_list`, other keywords go to `CreateAugmenter`. `dtype` is that of the labels.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: Any = None,
        path_imglist: Any = None,
        path_root: Any = None,
        path_imgidx: Any = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        assert path_imgrec or path_imglist or imglist is not None, "give path_imgrec, path_imglist or imglist"
        self.check_data_shape(data_shape)
        self.data_shape, self.label_width, self.dtype = tuple(data_shape), label_width, dtype
        self.path_root, self.shuffle = path_root, shuffle
        self.last_batch_handle = check_last_batch_handle(last_batch_handle)
        self.auglist: Any = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_label = [DataDesc(label_name, label_shape, np.dtype(dtype).type)]

        self.imglist: dict[int, tuple[np.ndarray, Any]] = {}
        if path_imglist:
            self.imglist = tables.read_image_list(path_imglist)
        elif imglist is not None:
            self.imglist = {key: (np.ravel(entry[:-1]), entry[-1]) for key, entry in enumerate(imglist)}
        self._records = RecordFile(path_imgrec) if path_imgrec else None
        self._offsets = self._records.offsets(path_imgidx) if self._records else {}
        keys = list(self._offsets or self.imglist)
        self.seq = keys[share(len(keys), num_parts, part_index)]
        self.num_image = len(self.seq)
        self._origin = "an image"
        self.hard_reset()

    def reset(self) -> None:
        if self.shuffle:
            random.shuffle(self.seq)
        self.cur, self._finished = 0, False

    def hard_reset(self) -> None:
        """Start another epoch, dropping any images that were rolled over."""
        self._carried: list[_Example] = []
        self.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """The next label and encoded image; StopIteration after the last."""
        if self.cur >= len(self.seq):
            raise StopIteration
        key = self.seq[self.cur]
        self.cur += 1
        if self._records is None:
            label, self._origin = self.imglist[key]
            return label, self.read_image(self._origin)
        self._origin = f"record {key} of {self._records.name}"
        header, encoded = recordio.unpack(self._records.read(self._offsets[key])[0], origin=self._origin)
        if self.imglist and header.id not in self.imglist:
            raise MXNetError(f"{self._origin} has id {header.id}, which the image list lacks")
        return self.imglist[header.id][0] if self.imglist else header.label, encoded

    def read_image(self, fname: Any) -> bytes:
        """The bytes of a file under `path_root`."""
        return files.read_bytes(os.path.join(self.path_root or "", fname))

    def imdecode(self, s: bytes) -> NDArray:
        """Decode the latest sample."""
        return decode_named(s, self._origin, flag=self.data_shape[0] == 3)

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Raise ValueError unless this is the shape of a colour or grey image, channels first."""
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise ValueError(f"data_shape must be (3, height, width) or (1, height, width), not {data_shape}")

    def check_valid_image(self, data: Any) -> None:
        """Raise RuntimeError to have a decoded image skipped."""
        if 0 in data.shape:
            raise RuntimeError("the image is empty")

    def augmentation_transform(self, data: NDArray) -> NDArray:
        """Apply the augmenters."""
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """Put the channels first."""
        return as_image(pixels_of(datum).transpose(2, 0, 1))

    def _prepare(self, image: NDArray, label: Any) -> tuple[NDArray, np.ndarray] | None:
        """The augmented image and its row of the batch's labels, or None to skip it."""
        values = pixels_of(label)
        if values.size != self.label_width:
            raise MXNetError(f"{self._origin} has {values.size} labels, but label_width is {self.label_width}")
        return self.augmentation_transform(image), values.reshape(self.provide_label[0][1][1:])

    def _fill(self, examples: list[_Example]) -> None:
        """Add examples until there is a batch of them, or the samples run out."""
        while len(examples) < self.batch_size:
            try:
                label, encoded = self.next_sample()
            except StopIteration:
                return
            image = self.imdecode(encoded)
            try:
                self.check_valid_image(image)
            except RuntimeError as error:
                logging.warning("skipping %s: %s", self._origin, error)
                continue
            if prepared := self._prepare(image, label):
                pixels = pixels_of(self.postprocess_data(prepared[0]))
                if pixels.shape != self.data_shape:
                    raise MXNetError(f"{self._origin} has shape {pixels.shape} once augmented, not {self.data_shape}")
                examples.append((pixels, prepared[1]))

    def _produce(self) -> DataBatch | None:
        if self._finished:
            return None
        examples, self._carried = self._carried, []
        pad = -len(examples) % self.batch_size  # A batch that opens with rolled-over images counts the rest.
        self._fill(examples)
        if len(examples) < self.batch_size:
            self._finished, pad = True, self.batch_size - len(examples)
            if self.last_batch_handle == "roll_over":
                self._carried = examples
            if self.last_batch_handle != "pad" or not examples:
                return None
            self.cur = 0
            self._fill(examples)
        images, labels = zip(*(examples[i % len(examples)] for i in range(self.batch_size)))
        return DataBatch([nd.array(np.stack(images))], [nd.array(np.stack(labels), dtype=self.dtype)], pad)


class ImageDetIter(ImageIter):
    """`ImageIter` for detection, with `CreateDetAugmenter`'s keywords.

    A stored label is a flat list: the header's length, the length of an object, the rest of the header, then the
    objects. A batch's labels are (batch, objects, length), with rows of -1 where an image has fewer objects.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: Any = None,
        path_imglist: Any = None,
        path_root: Any = None,
        path_imgidx: Any = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Any = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        augmenters = CreateDetAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        sources = path_imgrec, path_imglist, path_root, path_imgidx, shuffle, part_index, num_parts
        super().__init__(batch_size, data_shape, 1, *sources, augmenters, imglist, data_name, label_name)
        self.last_batch_handle = check_last_batch_handle(last_batch_handle)
        self.label_shape = (0, 5)
        shapes = [self._parse_label(self.next_sample()[0]).shape for _ in self.seq]
        self.reshape(label_shape=(max([1, *(rows for rows, _ in shapes)]), shapes[0][1] if shapes else 5))
        self.cur = 0

    def _parse_label(self, label: Any) -> np.ndarray:
        """The objects whose boxes have an area."""
        _, objects = _pixels.split_detection_label(pixels_of(label), self._origin)
        return objects[_pixels.object_areas(objects) > 0]

    def augmentation_transform(self, data: NDArray, label: np.ndarray) -> tuple[NDArray, np.ndarray]:  # type: ignore[override]
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def _prepare(self, image: NDArray, label: Any) -> tuple[NDArray, np.ndarray] | None:
        objects = self._parse_label(label)
        if not len(objects):
            logging.warning("skipping %s: it has no valid box", self._origin)
            return None
        image, objects = self.augmentation_transform(image, objects)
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
        mean: Any = None,
        std: Any = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield the remaining augmented images, as BGR with their boxes drawn. `waitKey` shows each in a window.

        `mean` and `std` undo the augmenters' normalisation, and `id2labels` names the classes.
        """
        cv2 = pictures.opencv()
        mean, std = normalisation(mean, std)
        while self.cur < len(self.seq):
            label, encoded = self.next_sample()
            image, objects = self.augmentation_transform(self.imdecode(encoded), self._parse_label(label))
            pixels = pixels_of(image) * (1 if std is None else std) + (0 if mean is None else mean)
            canvas = np.ascontiguousarray((pixels.clip(0, 255) if clip else pixels)[..., ::-1], np.uint8)
            for row in objects:
                left, top, right, bottom = (row[1:5] * np.tile(canvas.shape[1::-1], 2)).astype(int).tolist()
                ink = color or [random.randrange(256) for _ in range(3)]
                cv2.rectangle(canvas, (left, top), (right, bottom), ink, thickness)
                if id2labels and int(row[0]) in id2labels:
                    cv2.putText(canvas, id2labels[int(row[0])], (left + 4, top + 16), cv2.FONT_HERSHEY_PLAIN, 1, ink)
            if waitKey is not None:
                cv2.imshow(window_name, canvas)
                cv2.waitKey(waitKey)
            yield canvas
