"""Batches from a record file of images with boxes."""

from __future__ import annotations

import math
from random import Random
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mxnet._ops import pixels
from mxnet._ops.attributes import attr
from mxnet.base import MXNetError
from mxnet.io.image_records import Decoder, ImageRecordIter
from mxnet.io.options import RecordOptions

_PREFIX_LENGTH = 4


class DetectionOptions(RecordOptions):
    """The steps' keywords, in the order in which they act. Each `_prob` is the chance of its step."""

    aug_seq: Literal["det_aug_default"] = "det_aug_default"
    label_width: int = -1
    label_pad_width: int = 0
    label_pad_value: float = -1

    max_random_hue: int = 0
    random_hue_prob: float = 0
    max_random_illumination: int = 0
    random_illumination_prob: float = 0
    max_random_saturation: int = 0
    random_saturation_prob: float = 0
    max_random_contrast: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    fill_value: int = 127

    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    """Samplers are tried in random order. The tuples below have one value for each, or one for all."""
    max_crop_trials: tuple[int, ...] = (25,)
    min_crop_scales: tuple[float, ...] = attr((0,), minimum=0, maximum=1)
    max_crop_scales: tuple[float, ...] = attr((1,), minimum=0, maximum=1)
    min_crop_aspect_ratios: tuple[float, ...] = attr((1,), minimum=0)
    max_crop_aspect_ratios: tuple[float, ...] = attr((1,), minimum=0)
    min_crop_overlaps: tuple[float, ...] = (0,)
    """Some object's intersection with the crop must be within bounds: over their union, the crop, and itself."""
    max_crop_overlaps: tuple[float, ...] = (1,)
    min_crop_sample_coverages: tuple[float, ...] = (0,)
    max_crop_sample_coverages: tuple[float, ...] = (1,)
    min_crop_object_coverages: tuple[float, ...] = (0,)
    max_crop_object_coverages: tuple[float, ...] = (1,)
    crop_emit_mode: Literal["center", "overlap"] = "center"
    """An object is kept if its centre is in the crop, or if more of it is than `emit_overlap_thresh`."""
    emit_overlap_thresh: float = 0.3

    resize_mode: Literal["force", "fit", "shrink"] = "force"
    """Stretch to `data_shape`; or keep the proportions, always or only to shrink, and fill the rest with black."""

    def for_sampler(self, key: str, sampler: int) -> float:
        values = getattr(self, key)
        if len(values) not in (1, self.num_crop_sampler):
            raise MXNetError(f"{key} has {len(values)} values, but num_crop_sampler is {self.num_crop_sampler}")
        return values[sampler % len(values)]

    def bounds(self, quantity: str, sampler: int) -> tuple[float, float]:
        return self.for_sampler(f"min_crop_{quantity}", sampler), self.for_sampler(f"max_crop_{quantity}", sampler)


def _recolour(image: np.ndarray, options: DetectionOptions, rng: Random) -> np.ndarray:
    def amount(name: str) -> float:
        limit = getattr(options, f"max_random_{name}")
        return rng.uniform(-limit, limit) if rng.random() < getattr(options, f"random_{name}_prob") else 0

    shifts, contrast = [amount(name) for name in ("hue", "illumination", "saturation")], amount("contrast")
    if any(shifts):
        image = pixels.shift_hls(image, shifts)
    return pixels.map_colours(image, np.eye(image.shape[2]) * (1 + contrast)) if contrast else image


def _trial_windows(size: pixels.Size, options: DetectionOptions, sampler: int, rng: Random) -> np.ndarray:
    """A row of x, y, width and height, in pixels, for each of a sampler's trials."""
    count = max(int(options.for_sampler("max_crop_trials", sampler)), 0)
    draws = np.reshape([rng.random() for _ in range(4 * count)], (count, 4))
    scale = np.interp(draws[:, :1], (0, 1), options.bounds("scales", sampler))
    ratio = np.interp(draws[:, 1:2], (0, 1), options.bounds("aspect_ratios", sampler)).clip(min=1e-6)
    frames = (size * scale * (ratio * size[1] / size[0]) ** [0.5, -0.5]).round().clip(1, size)
    return np.hstack([draws[:, 2:] * (size - frames + 1), frames]).astype(int)


def _try_crops(
    image: np.ndarray, objects: np.ndarray, options: DetectionOptions, sampler: int, rng: Random
) -> tuple[np.ndarray, np.ndarray] | None:
    """The first of a sampler's trials that suits it. All are judged at once, on axes of (trial, object, x and y)."""
    size = pixels.size_of(image)
    windows = _trial_windows(size, options, sampler, rng)
    start, extent = windows[:, None, :2] / size, windows[:, None, 2:] / size
    first, last = objects[:, 1:3], objects[:, 3:5]
    shared = (np.minimum(last, start + extent) - np.maximum(first, start)).clip(min=0).prod(axis=2)
    crop_area, object_area = extent.prod(axis=2), pixels.object_areas(objects)
    wholes = {
        "overlaps": crop_area + object_area - shared,
        "sample_coverages": crop_area,
        "object_coverages": object_area,
    }
    suits = np.ones(shared.shape, bool)
    for name, whole in wholes.items():
        (low, high), share = options.bounds(name, sampler), (shared / whole).clip(max=1)
        suits &= (low <= share + 1e-6) & (share <= high)
    centres = (first + last) / 2 - start
    centred = ((centres >= 0) & (centres < extent)).all(axis=2)
    kept = centred if options.crop_emit_mode == "center" else shared / object_area > options.emit_overlap_thresh
    for trial in np.flatnonzero((suits.any(axis=1) & kept.any(axis=1)) | (len(objects) == 0)):
        window = tuple(windows[trial].tolist())
        return pixels.crop(image, window), pixels.objects_in_window(objects[kept[trial]], window, size)[0]
    return None


def _reframe(
    image: np.ndarray, objects: np.ndarray, options: DetectionOptions, rng: Random
) -> tuple[np.ndarray, np.ndarray]:
    if rng.random() < options.rand_mirror_prob:
        image, objects = pixels.mirror(image), pixels.mirrored_objects(objects)
    if rng.random() < options.rand_pad_prob and options.max_pad_scale > 1:
        size, growth = pixels.size_of(image), rng.uniform(1, options.max_pad_scale)
        canvas = int(size[0] * growth), int(size[1] * growth)
        placement = *pixels.random_box(canvas, size, rng)[:2], *canvas
        image = pixels.on_canvas(image, placement, options.fill_value)
        objects = pixels.objects_on_canvas(objects, placement, size)
    if rng.random() < options.rand_crop_prob and options.num_crop_sampler > 0:
        for sampler in rng.sample(range(options.num_crop_sampler), options.num_crop_sampler):
            if cropped := _try_crops(image, objects, options, sampler, rng):
                return cropped
    return image, objects


def _final_size(size: pixels.Size, options: DetectionOptions) -> pixels.Size:
    target = options.data_shape[:0:-1]
    if options.resize_mode == "force":
        return target
    factor = min(target[0] / size[0], target[1] / size[1], 1 if options.resize_mode == "shrink" else math.inf)
    return [max(round(edge * factor), 1) for edge in size]


class _DetectionDecoder(Decoder):
    def _label_width(self) -> int:
        labels = self.listed.values() if self.listed else (self._read(offset)[1] for offset in self.offsets)
        widths = set(map(np.size, labels))
        exact, padded = self.options.label_width, self.options.label_pad_width
        if (exact > 0 and widths != {exact}) or 0 < padded < max(widths):
            found = f"{self.records.name} has labels of lengths {min(widths)} to {max(widths)}"
            raise MXNetError(f"{found}, which do not suit label_width={exact} and label_pad_width={padded}")
        return _PREFIX_LENGTH + max(padded, *widths)

    def _mean(self) -> np.ndarray:
        colour = self._by_channel("mean")
        return colour if (colour > 0).any() else super()._mean()

    def _augment(self, image: np.ndarray, label: np.ndarray, origin: str, rng: Random) -> tuple[np.ndarray, ArrayLike]:
        options = self.options
        header, objects = pixels.split_detection_label(label, origin)
        objects = objects[pixels.object_areas(objects) > 0]
        image, objects = _reframe(_recolour(image, options, rng), objects, options, rng)
        image = pixels.resize(image, _final_size(pixels.size_of(image), options), options.inter_method, rng)
        height, width, channels = image.shape
        row = np.concatenate([[channels, height, width, header.size + objects.size], header, objects.ravel()])
        if (height, width) != options.data_shape[1:]:
            image = pixels.on_canvas(image, (0, 0, options.data_shape[2], options.data_shape[1]), 0)
        return image, np.append(row, [options.label_pad_value] * (self.label_width - row.size))

    def _jitter_centred(self, values: np.ndarray, rng: Random) -> None:
        """Here contrast and illumination were varied with the other colour changes."""


class ImageDetRecordIter(ImageRecordIter):
    """`ImageRecordIter` for detection, with the steps of `mxnet.io.detection_records.DetectionOptions`.

    A row of labels holds the image's channels, height and width, its label's length, that label (in the layout that
    `mx.image.ImageDetIter` reads), and then `label_pad_value`.
    """

    _option_type = DetectionOptions
    _decoder_type = _DetectionDecoder
