"""What `ImageRecordIter` does to each decoded image. It works on NumPy arrays, and so runs well in threads."""

from __future__ import annotations

import functools
import math
from random import Random
from typing import Literal

import numpy as np

from mxnet._formats.pictures import opencv
from mxnet._ops import pixels
from mxnet._ops.attributes import attr, spell
from mxnet.base import MXNetError
from mxnet.io.options import RecordOptions


def _parse_angles(given: object) -> tuple[int, ...]:
    """From a sequence, or from text such as "0,90,180"."""
    return tuple(int(float(word)) for word in spell(given).strip("()[]").split(",") if word.strip())


class AugmentationOptions(RecordOptions):
    """The steps' keywords, in the order in which they act."""

    aug_seq: Literal["aug_default"] = "aug_default"
    fill_value: int = 255

    rotate: int = -1
    """A fixed angle in degrees, in place of a random one."""
    rotate_list: tuple[int, ...] = attr((), parser=_parse_angles)
    """Angles to choose from, in place of that."""
    max_rotate_angle: int = 0
    max_shear_ratio: float = 0
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    """Without `min_aspect_ratio`, the largest distance from 1."""
    min_img_size: float = 0
    max_img_size: float = 1e10
    pad: int = 0

    random_resized_crop: bool = False
    """Crop by area and aspect ratio, which then no longer stretches the image."""
    min_random_area: float = 1
    max_random_area: float = 1
    min_crop_size: int = -1
    max_crop_size: int = -1
    rand_crop: bool = False

    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0
    mirror: bool = False
    rand_mirror: bool = False
    max_random_contrast: float = 0
    """This and the next act after the mean is taken off."""
    max_random_illumination: float = 0

    @property
    def aspect_ratios(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return max(1 - self.max_aspect_ratio, 1e-3), 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    @functools.cached_property
    def warps(self) -> bool:
        turns = self.rotate > 0 or self.rotate_list or self.max_rotate_angle > 0 or self.max_shear_ratio
        stretches = self.aspect_ratios != (1, 1) and not self.random_resized_crop
        sizes = self.min_random_scale, self.max_random_scale, self.min_img_size, self.max_img_size
        return bool(turns or stretches) or sizes != (1, 1, 0, 1e10)

    @functools.cached_property
    def recolours(self) -> bool:
        jitters = self.brightness, self.contrast, self.saturation, self.pca_noise
        return any((*jitters, self.random_h, self.random_s, self.random_l))


def augment(image: np.ndarray, options: AugmentationOptions, rng: Random) -> np.ndarray:
    """A uint8 RGB or grey image, augmented and cut to the height and width of `data_shape`."""
    if options.warps:
        image = _warp(image, options, rng)
    if options.pad > 0:
        image = pixels.transform("copyMakeBorder", image, *[options.pad] * 4, 0, value=[options.fill_value] * 4)
    image = _crop(image, options, rng)
    if options.recolours:
        image = _recolour(image, options, rng)
    return pixels.mirror(image) if options.mirror or (options.rand_mirror and rng.random() < 0.5) else image


def _warp(image: np.ndarray, options: AugmentationOptions, rng: Random) -> np.ndarray:
    """Rotate, shear, scale and stretch about the centre."""
    limit = max(options.max_rotate_angle, 0)
    angles = options.rotate_list or ([options.rotate] if options.rotate > 0 else range(-limit, limit + 1))
    angle = math.radians(rng.choice(angles))
    shear = rng.uniform(-options.max_shear_ratio, options.max_shear_ratio)
    scale = rng.uniform(options.min_random_scale, options.max_random_scale)
    ratio = 1 if options.random_resized_crop else rng.uniform(*options.aspect_ratios)
    size = pixels.size_of(image)
    stretch = np.array([1, ratio]) * (2 * scale / (1 + ratio))
    extent = np.clip(scale * np.array(size), max(options.min_img_size, 1), options.max_img_size)
    new_size = tuple(extent.astype(int).tolist())
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    linear = turn @ np.array([[1, 0], [shear, 1]]) * stretch
    matrix = np.column_stack([linear, (extent - linear @ size) / 2])
    method = pixels.interpolation(options.inter_method, rng, size, new_size)
    return pixels.transform("warpAffine", image, matrix, new_size, flags=method, borderValue=(options.fill_value,) * 4)


def _crop(image: np.ndarray, options: AugmentationOptions, rng: Random) -> np.ndarray:
    size, target = pixels.size_of(image), options.data_shape[:0:-1]

    def place(inner: pixels.Size) -> pixels.Box:
        return pixels.random_box(size, inner, rng) if options.rand_crop else pixels.central_box(size, inner)

    box = None
    if options.random_resized_crop:
        areas = options.min_random_area, options.max_random_area
        if areas != (1, 1) or options.aspect_ratios != (1, 1):
            sideways = rng.choice((1, -1))  # Half of the crops have their width and height exchanged.
            box = pixels.random_sized_box(size, areas, [ratio**sideways for ratio in options.aspect_ratios], rng)
    elif options.max_crop_size > 0:
        if not 0 < options.min_crop_size <= options.max_crop_size <= min(size):
            raise MXNetError(f"min_crop_size and max_crop_size must be in order, and fit an image of size {size}")
        box = place((rng.randint(options.min_crop_size, options.max_crop_size),) * 2)
    if box is not None:
        return pixels.resize(pixels.crop(image, box), target, options.inter_method, rng)
    growth = max(target[0] / size[0], target[1] / size[1])
    if growth > 1:
        size = max(int(size[0] * growth), target[0]), max(int(size[1] * growth), target[1])
        image = pixels.resize(image, size, options.inter_method, rng)
    return pixels.crop(image, place(target))


def _brighten(image: np.ndarray, factor: float) -> np.ndarray:
    return pixels.map_colours(image, np.eye(image.shape[2]) * factor)


def _luma_weights(channels: int) -> np.ndarray:
    return np.ones(1) if channels == 1 else np.append(pixels.LUMA, 0)[:channels]


def _contrast(image: np.ndarray, factor: float) -> np.ndarray:
    channels = image.shape[2]
    grey = _luma_weights(channels) @ opencv().mean(image)[:channels]
    return pixels.map_colours(image, np.eye(channels) * factor, grey * (1 - factor))


def _saturate(image: np.ndarray, factor: float) -> np.ndarray:
    channels = image.shape[2]
    return pixels.map_colours(image, np.eye(channels) * factor + _luma_weights(channels) * (1 - factor))


def _recolour(image: np.ndarray, options: AugmentationOptions, rng: Random) -> np.ndarray:
    spreads = (_brighten, options.brightness), (_contrast, options.contrast), (_saturate, options.saturation)
    jitters = [(jitter, spread) for jitter, spread in spreads if spread > 0]
    rng.shuffle(jitters)
    for jitter, spread in jitters:
        image = jitter(image, 1 + rng.uniform(-spread, spread))
    if image.shape[2] != 3:
        return image
    limits = options.random_h, options.random_l, options.random_s
    if any(limits):
        image = pixels.shift_hls(image, [rng.uniform(-limit, limit) for limit in limits])
    if options.pca_noise > 0:
        amounts = pixels.IMAGENET_EIGENVALUES * [rng.gauss(0, options.pca_noise) for _ in range(3)]
        image = pixels.map_colours(image, np.eye(3), pixels.IMAGENET_EIGENVECTORS @ amounts)
    return image
