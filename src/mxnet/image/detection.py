"""Augmenters that move an image's boxes along with it.

A label is a NumPy matrix with a row for each object: its class, then left, top, right and bottom as shares of the
image's size, then anything else.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mxnet._ops import pixels
from mxnet._ops.pixels import Box, Range, Size
from mxnet._support.coerce import as_list
from mxnet._support.old_paths import names_of_package
from mxnet.image.augmenters import Augmenter, Described, ForceResizeAug, ResizeAug, colour_augmenters
from mxnet.image.image import as_image, fixed_crop, pixels_of
from mxnet.ndarray import NDArray

__all__ = [
    "CreateDetAugmenter", "CreateMultiRandCropAugmenter", "DetAugmenter", "DetBorrowAug", "DetHorizontalFlipAug",
    "DetRandomCropAug", "DetRandomPadAug", "DetRandomSelectAug",
]  # fmt: skip

Example = tuple[NDArray, np.ndarray]
_Proposal = tuple[int, int, int, int, np.ndarray] | tuple[()]
"""A new frame's x, y, width and height, and the label in that frame; or nothing."""


def _range(value: Range) -> tuple[float, float]:
    low, high = np.broadcast_to(value, 2).tolist()
    return low, high


class DetAugmenter(Described):
    """The base of augmenters that take and return an image and its label."""

    def __call__(self, src: NDArray, label: np.ndarray) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class DetBorrowAug(DetAugmenter):
    """Applies an image augmenter that leaves the boxes where they are."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise TypeError(f"DetBorrowAug needs an Augmenter, not {type(augmenter).__name__}")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> object:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: np.ndarray) -> Example:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Applies one of `aug_list` at random or, with probability `skip_prob`, none."""

    def __init__(self, aug_list: DetAugmenter | Sequence[DetAugmenter], skip_prob: float = 0) -> None:
        super().__init__()
        self.aug_list = as_list(aug_list)
        self.skip_prob = skip_prob
        if not all(isinstance(each, DetAugmenter) for each in self.aug_list):
            raise ValueError("DetRandomSelectAug chooses among DetAugmenters only")

    def dumps(self) -> object:
        return [type(self).__name__.lower(), [each.dumps() for each in self.aug_list]]

    def __call__(self, src: NDArray, label: np.ndarray) -> Example:
        if not self.aug_list or random.random() < self.skip_prob:
            return src, label
        return random.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """With probability `p`, swaps left and right."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray, label: np.ndarray) -> Example:
        if random.random() >= self.p:
            return src, label
        label = label.copy()
        self._flip_label(label)
        return as_image(pixels_of(src)[:, ::-1]), label

    def _flip_label(self, label: np.ndarray) -> None:
        label[:] = pixels.mirrored_objects(label)


class _Reframing(DetAugmenter):
    """Looks for a new frame, with its width to height and its area, relative to the image's, in given ranges."""

    def __init__(self, aspect_ratio_range: Range, area_range: Range, max_attempts: int, **settings: object) -> None:
        self.aspect_ratio_range, self.area_range = _range(aspect_ratio_range), _range(area_range)
        self.max_attempts = max_attempts
        super().__init__(**vars(self), **settings)
        if not 0 < self.aspect_ratio_range[0] <= self.aspect_ratio_range[1] or self.area_range[0] > self.area_range[1]:
            raise ValueError(f"aspect_ratio_range {aspect_ratio_range} or area_range {area_range} is not a range")
        self.enabled = True

    def _frame_sizes(self, size: Size, inside: bool) -> Iterator[Size]:
        """Random sizes that fit inside the image, or around it; as many as `max_attempts` tries give."""
        area = size[0] * size[1]
        for _ in range(self.max_attempts if self.enabled else 0):
            ratio = random.uniform(*self.aspect_ratio_range)
            low, high = (math.sqrt(max(share, 0) * area / ratio) for share in self.area_range)
            if inside:
                high = min(high, size[1], size[0] / ratio)
            else:
                low = max(low, size[1], size[0] / ratio)
            if max(low, 1) <= high:
                height = random.uniform(max(low, 1), high)
                yield max(round(height * ratio), 1), round(height)


class DetRandomCropAug(_Reframing):
    """Crops at random, so that every object in view keeps more than `min_object_covered` of its area.

    Objects left with no more than `min_eject_coverage` are dropped. If no crop keeps an object, nothing changes.
    """

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Range = (0.75, 1.33),
        area_range: Range = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        coverages = {"min_object_covered": min_object_covered, "min_eject_coverage": min_eject_coverage}
        super().__init__(aspect_ratio_range, area_range, max_attempts, **coverages)
        self.min_object_covered, self.min_eject_coverage = min_object_covered, min_eject_coverage

    def __call__(self, src: NDArray, label: np.ndarray) -> Example:
        proposal = self._random_crop_proposal(label, *src.shape[:2])
        return (fixed_crop(src, *proposal[:4]), proposal[4]) if proposal else (src, label)

    def _random_crop_proposal(self, label: np.ndarray, height: int, width: int) -> _Proposal:
        for frame in self._frame_sizes((width, height), inside=True):
            x, y, w, h = window = pixels.random_box((width, height), frame, random)
            suits = self._check_satisfy_constraints(label, x, y, x + w, y + h, width, height)
            if suits and (moved := self._update_labels(label, window, height, width)) is not None:
                return x, y, w, h, moved
        return ()

    def _check_satisfy_constraints(
        self, label: np.ndarray, xmin: int, ymin: int, xmax: int, ymax: int, width: int, height: int
    ) -> bool:
        _, coverage = pixels.objects_in_window(label, (xmin, ymin, xmax - xmin, ymax - ymin), (width, height))
        return bool(coverage.any() and (coverage[coverage > 0] > self.min_object_covered).all())

    def _update_labels(self, label: np.ndarray, crop_box: Box, height: int, width: int) -> np.ndarray | None:
        moved, coverage = pixels.objects_in_window(label, crop_box, (width, height))
        kept = coverage > self.min_eject_coverage
        return moved[kept] if kept.any() else None


class DetRandomPadAug(_Reframing):
    """Places the image at random on a larger canvas of colour `pad_val`."""

    def __init__(
        self,
        aspect_ratio_range: Range = (0.75, 1.33),
        area_range: Range = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: float | Sequence[float] = (128, 128, 128),
    ) -> None:
        super().__init__(aspect_ratio_range, area_range, max_attempts, pad_val=pad_val)
        self.pad_val = pad_val

    def __call__(self, src: NDArray, label: np.ndarray) -> Example:
        proposal = self._random_pad_proposal(label, *src.shape[:2])
        if not proposal:
            return src, label
        return as_image(pixels.on_canvas(pixels_of(src), proposal[:4], self.pad_val)), proposal[4]

    def _random_pad_proposal(self, label: np.ndarray, height: int, width: int) -> _Proposal:
        if frame := next(self._frame_sizes((width, height), inside=False), None):
            placement = *pixels.random_box(frame, (width, height), random)[:2], frame[0], frame[1]
            return *placement, self._update_labels(label, placement, height, width)
        return ()

    def _update_labels(self, label: np.ndarray, pad_box: Box, height: int, width: int) -> np.ndarray:
        return pixels.objects_on_canvas(label, pad_box, (width, height))


def CreateMultiRandCropAugmenter(
    min_object_covered: float | list[float] = 0.1,
    aspect_ratio_range: Range | list[Range] = (0.75, 1.33),
    area_range: Range | list[Range] = (0.05, 1.0),
    min_eject_coverage: float | list[float] = 0.3,
    max_attempts: int | list[int] = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A choice among `DetRandomCropAug`s. An argument that is a list gives each of them its own value."""
    settings: list[object] = [min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts]
    columns: list[list] = [each if isinstance(each, list) else [each] for each in settings]
    count = max(map(len, columns))
    assert all(len(column) in (1, count) for column in columns), "the lists of settings differ in length"
    crops = [DetRandomCropAug(*(column[i % len(column)] for column in columns)) for i in range(count)]
    return DetRandomSelectAug(crops, skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: float | list[float] = 0.1,
    aspect_ratio_range: Range = (0.75, 1.33),
    area_range: Range = (0.05, 3.0),
    min_eject_coverage: float | list[float] = 0.3,
    max_attempts: int = 50,
    pad_val: float | Sequence[float] = (127, 127, 127),
) -> list[DetAugmenter]:
    """`CreateAugmenter` for detection. `rand_crop` and `rand_pad` are probabilities."""
    steps: list[DetAugmenter] = [DetBorrowAug(ResizeAug(resize, inter_method))] if resize > 0 else []
    if rand_crop > 0:
        limits = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps.append(CreateMultiRandCropAugmenter(*limits, skip_prob=1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        padding = DetRandomPadAug(aspect_ratio_range, (1.0, max(_range(area_range)[1], 1.0)), max_attempts, pad_val)
        steps.append(DetRandomSelectAug([padding], 1 - rand_pad))
    colours = colour_augmenters((brightness, contrast, saturation, hue, pca_noise, rand_gray), mean, std)
    return steps + [DetBorrowAug(each) for each in (ForceResizeAug(data_shape[:0:-1], inter_method), *colours)]


__getattr__ = names_of_package(__name__)
