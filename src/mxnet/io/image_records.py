"""Batches from a record file of images, decoded and augmented in threads."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mxnet import ndarray as nd
from mxnet import recordio
from mxnet._formats import lists, pictures
from mxnet._formats.recordio import RecordFile
from mxnet._ops import pixels as _pixels
from mxnet._support.threads import ThreadPool
from mxnet.base import MXNetError, as_dtype
from mxnet.io.augmentation import AugmentationOptions, augment
from mxnet.io.epochs import EpochCursor, share
from mxnet.io.files import MXDataIter
from mxnet.io.options import RecordOptions
from mxnet.io.protocol import DataBatch
from regluon.runtime import CPU

_PIXELS_PER_TASK = 200_000
"""Tasks are cut by size, and not by the number of threads, so that a seed gives one result on any machine."""
_MOST_KEPT_BYTES = 256 << 20
"""Threads cannot speed up small records, so their pixels are kept for later epochs, up to this much. CIFAR's fit."""
_BYTES_OF_OBJECTS = 800


class _Slots(NamedTuple):
    """A batch's arrays, or the rows of them that one task fills."""

    data: np.ndarray
    label: np.ndarray
    ids: np.ndarray


class _Decoded(NamedTuple):
    pixels: np.ndarray
    label: np.ndarray
    id: int
    origin: str


class _Pending(NamedTuple):
    slots: _Slots
    pad: int
    tasks: list[Future[None]]


class Decoder:
    """Turns records into examples. Threads share it, unless it `has_small_records`, which one thread decodes."""

    def __init__(self, options: Any, dtype: np.dtype) -> None:
        self.options, self.dtype = options, dtype
        self.records = RecordFile(options.path_imgrec)
        offsets = sorted(offset for _, offset in self.records.index(options.path_imgidx))
        self.offsets = offsets[share(len(offsets), options.num_parts, options.part_index)]
        if not self.offsets:
            raise MXNetError(f"{options.path_imgrec} has no records for part {options.part_index}")
        self.has_small_records = self.offsets[-1] - self.offsets[0] < pictures.SMALL_BYTES * (len(self.offsets) - 1)
        self._kept: dict[int, _Decoded] = {}
        self._room = _MOST_KEPT_BYTES if self.has_small_records else 0
        images = lists.read_images(options.path_imglist, options.label_width) if options.path_imglist else []
        self.listed = {image.id: image.labels for image in images}
        self.label_width = self._label_width()
        self.mean = self._mean()
        deviation = self._by_channel("std")
        self.gain = (options.scale / np.where(deviation > 0, deviation, 1)).astype(np.float32)

    def _label_width(self) -> int:
        return self.options.label_width

    def _augment(self, image: np.ndarray, label: np.ndarray, origin: str, rng: Random) -> tuple[np.ndarray, ArrayLike]:
        if label.size != self.label_width:
            raise MXNetError(f"{origin} has {label.size} labels, but label_width is {self.label_width}")
        return augment(image, self.options, rng), label

    def _jitter_centred(self, values: np.ndarray, rng: Random) -> None:
        contrast, light = self.options.max_random_contrast, self.options.max_random_illumination
        for image in values if contrast or light else ():
            image *= 1 + rng.uniform(-contrast, contrast)
            image += rng.uniform(-light, light)

    def _by_channel(self, name: str) -> np.ndarray:
        colours = "rgba"[: self.options.data_shape[0]]
        return np.array([getattr(self.options, f"{name}_{colour}") for colour in colours], np.float32)[:, None, None]

    def _mean(self) -> np.ndarray:
        """A colour or an image. The image is computed and saved first if its file does not exist."""
        name, shape = self.options.mean_img, self.options.data_shape
        if not name or self.dtype == np.uint8:
            return self._by_channel("mean")
        if not os.path.exists(name):
            images = (self._example(offset, Random(offset))[0].transpose(2, 0, 1) for offset in self.offsets)
            total = sum(images, np.zeros(shape))
            nd.save(name, {"mean_img": nd.array(total / len(self.offsets))})
        saved = nd.load(name)
        arrays = list(saved.values() if isinstance(saved, dict) else saved)
        if [array.shape for array in arrays] != [shape]:
            raise MXNetError(f"{name} must hold one mean image of shape {shape}, not {[a.shape for a in arrays]}")
        return arrays[0].asnumpy()

    def _read(self, offset: int) -> tuple[bytes, ArrayLike, int, str]:
        """A record's encoded image, its labels, its id, and what errors call it."""
        origin = f"the record at byte {offset} of {self.records.name}"
        header, encoded = recordio.unpack(self.records.read(offset)[0], origin=origin)
        if self.listed and header.id not in self.listed:
            raise MXNetError(f"{origin} has id {header.id}, which {self.options.path_imglist} lacks")
        return encoded, self.listed[header.id] if self.listed else header.label, header.id, origin

    def _decode(self, offset: int) -> _Decoded:
        encoded, label, number, origin = self._read(offset)
        image = pictures.decode_channels(encoded, self.options.data_shape[0], origin, turn_jfif=True)
        decoded = _Decoded(pictures.swap_red_and_blue(image), np.array(label), number, origin)
        if (size := image.nbytes + decoded.label.nbytes + _BYTES_OF_OBJECTS) <= self._room:
            self._kept[offset], self._room = decoded, self._room - size
        return decoded

    def _example(self, offset: int, rng: Random) -> tuple[np.ndarray, ArrayLike, int]:
        """A record's augmented pixels, its labels and its id. No step writes to the pixels that it is given."""
        image, label, number, origin = self._kept.get(offset) or self._decode(offset)
        if self.options.resize > 0:
            size = _pixels.with_short_edge(_pixels.size_of(image), self.options.resize)
            image = _pixels.resize(image, size, self.options.inter_method, rng)
        return *self._augment(image, label, origin, rng), number

    def fill(self, slots: _Slots, rows: list[int], seed: int) -> None:
        """Decode the records with these numbers into `slots`, augmenting them as `seed` decides."""
        rng = Random(seed)
        direct = self.dtype in (np.float32, np.uint8)
        values = slots.data if direct else np.empty(slots.data.shape, np.float32)
        images = np.empty_like(values.transpose(0, 2, 3, 1), np.uint8, "C")
        for place, row in enumerate(rows):
            images[place], slots.label[place], slots.ids[place] = self._example(self.offsets[row], rng)
        values[:] = images.transpose(0, 3, 1, 2)
        if self.dtype == np.int8:
            values = (values - self.mean.round()).clip(-128, 127)
        elif self.dtype != np.uint8:
            values -= self.mean
            self._jitter_centred(values, rng)
            values *= self.gain
        if not direct:
            slots.data[:] = values


def _shuffler(options: RecordOptions, offsets: list[int]) -> Callable[[np.ndarray], None] | None:
    """What reorders the records, in place, for each epoch."""
    rng = np.random.default_rng([options.seed % 2**32, options.shuffle_chunk_seed % 2**32])
    if options.shuffle:
        return rng.shuffle
    if options.shuffle_chunk_size <= 0 or options.path_imgidx:
        return None
    count = (offsets[-1] - offsets[0]) // (options.shuffle_chunk_size << 20) + 1

    def shuffle_chunks(order: np.ndarray) -> None:
        chunks = np.array_split(np.sort(order), count)
        order[:] = np.concatenate([chunks[number] for number in rng.permutation(count)])

    return shuffle_chunks


class ImageRecordIter(MXDataIter):
    """Batches of `data_shape` (C, H, W) images from the record file `path_imgrec`, in RGB order.

    `preprocess_threads` threads work up to `prefetch_buffer` batches ahead; the results depend only on `seed` and
    `seed_aug`. `path_imglist` replaces the labels, of which each image has `label_width`. After the steps of
    `mxnet.io.augmentation.AugmentationOptions`, a pixel loses `mean_img` or `mean_r` and its like, and is multiplied
    by `scale` over `std_r` and its like; uint8 pixels stay as they are, and int8 ones only lose the mean.
    """

    _dtype: type | None = None
    _option_type: type[RecordOptions] = AugmentationOptions
    _decoder_type = Decoder

    def __init__(self, **kwargs: object) -> None:
        options = self._option_type(type(self).__name__, kwargs)
        if len(options.data_shape) != 3 or options.data_shape[0] not in (1, 3, 4):
            raise MXNetError(f"data_shape must be (1, 3 or 4 channels, height, width), not {options.data_shape}")
        dtype = as_dtype(self._dtype or options.dtype)
        self._options, self._decoder = options, self._decoder_type(options, dtype)
        super().__init__(options, (options.data_shape, dtype), ((self._decoder.label_width,), np.float32))
        shuffle = _shuffler(options, self._decoder.offsets)
        last_batch = "wrap" if options.round_batch else "pad"
        self._cursor = EpochCursor(len(self._decoder.offsets), self.batch_size, last_batch, shuffle)
        self._seeds = Random(options.seed if options.seed_aug is None else options.seed_aug)
        threads = 1 if self._decoder.has_small_records else min(options.preprocess_threads, os.cpu_count() or 1)
        self._threads = ThreadPool(threads, "decode")
        # Batches in the making, in order. None marks the end of an epoch, past which the work goes on.
        self._ahead: deque[_Pending | None] = deque()
        self._work_ahead()

    def reset(self) -> None:
        if self._ahead[0] is None:
            self._ahead.popleft()
        else:  # The epoch was cut short, so its last batch borrowed nothing from the next.
            for task in (task for pending in self._ahead if pending for task in pending.tasks):
                task.cancel()
            self._ahead.clear()
            self._cursor.hard_reset()
        self._work_ahead()

    def _work_ahead(self) -> None:
        while len(self._ahead) < self._options.prefetch_buffer:
            step = self._cursor.advance()
            self._ahead.append(self._submit(*step) if step else None)
            if not step:
                self._cursor.reset()

    def _submit(self, rows: np.ndarray, pad: int) -> _Pending:
        size, shape = len(rows), self._options.data_shape
        data = CPU.allocate((size, *shape), self._decoder.dtype)
        slots = _Slots(data, np.empty((size, self._decoder.label_width), np.float32), np.empty(size, np.uint64))
        length, tasks = max(_PIXELS_PER_TASK // (shape[1] * shape[2]), 1), []
        for start in range(0, size, length):
            run = slice(start, start + length)
            work = _Slots(*(array[run] for array in slots)), rows[run].tolist(), self._seeds.getrandbits(64)
            tasks.append(self._threads.submit(self._decoder.fill, *work))
        return _Pending(slots, pad, tasks)

    def _produce(self) -> DataBatch | None:
        if (pending := self._ahead[0]) is None:
            return None
        self._ahead.popleft()
        self._work_ahead()
        for task in pending.tasks:
            task.result()
        return self._batch(pending.slots.data, pending.slots.label, pending.pad, pending.slots.ids)


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype="uint8"`."""

    _dtype = np.uint8


class ImageRecordInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype="int8"`."""

    _dtype = np.int8


ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter
