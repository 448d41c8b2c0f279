"""Augmenters: callables that change an image, usually at random. They draw from Python's `random` module, and
`LightingAug` from NumPy's.
"""

from __future__ import annotations

import json
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet import ndarray as nd
from mxnet._ops import pixels
from mxnet._ops.pixels import Range, Size
from mxnet.image import image
from mxnet.image.image import as_image, pixels_of
from mxnet.ndarray import NDArray

__all__ = [
    "Augmenter", "BrightnessJitterAug", "CastAug", "CenterCropAug", "ColorJitterAug", "ColorNormalizeAug",
    "ContrastJitterAug", "CreateAugmenter", "ForceResizeAug", "HorizontalFlipAug", "HueJitterAug", "LightingAug",
    "RandomCropAug", "RandomGrayAug", "RandomOrderAug", "RandomSizedCropAug", "ResizeAug", "SaturationJitterAug",
    "SequentialAug",
]  # fmt: skip

_IMAGENET_MEAN, _IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)


class Described:
    """An object that can list the settings it was made with."""

    def __init__(self, **kwargs: object) -> None:
        self._kwargs = kwargs

    def dumps(self) -> object:
        """The class's name and settings, as JSON; for a group, a list of its name and its members' descriptions."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=lambda array: pixels_of(array).tolist())


class Augmenter(Described):
    """The base of augmenters. Its keywords are the settings that `dumps` reports."""

    def __call__(self, src: NDArray) -> NDArray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class SequentialAug(Augmenter):
    """Applies the augmenters `ts` in order."""

    def __init__(self, ts: list[Augmenter]) -> None:
        super().__init__()
        self.ts = ts

    def dumps(self) -> object:
        return [type(self).__name__.lower(), [each.dumps() for each in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        for augmenter in self.ts:
            src = augmenter(src)
        return src


class RandomOrderAug(SequentialAug):
    """Applies the augmenters `ts` in a new order each time."""

    def __call__(self, src: NDArray) -> NDArray:
        random.shuffle(self.ts)
        return super().__call__(src)


class _Resizing(Augmenter):
    def __init__(self, size: Any, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size, self.interp = size, interp


class ResizeAug(_Resizing):
    """Resizes so that the shorter edge is `size`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Resizing):
    """Resizes to (width, height), whatever the proportions."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_Resizing):
    """Applies `random_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_Resizing):
    """Applies `center_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return image.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """Applies `random_size_crop`."""

    def __init__(
        self, size: Size, area: Range, ratio: Sequence[float], interp: int = 2, *, min_area: float | None = None
    ) -> None:
        self.size, self.area, self.ratio, self.interp = size, area if min_area is None else min_area, ratio, interp
        super().__init__(size=size, area=self.area, ratio=ratio, interp=interp)

    def __call__(self, src: NDArray) -> NDArray:
        return image.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


def _factor(spread: float) -> float:
    return 1 + random.uniform(-spread, spread)


class BrightnessJitterAug(Augmenter):
    """Scales brightness by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)
        self.brightness = brightness

    def __call__(self, src: NDArray) -> NDArray:
        return as_image(pixels.scale_brightness(pixels_of(src), _factor(self.brightness)))


class ContrastJitterAug(Augmenter):
    """Scales contrast by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)
        self.contrast, self.coef = contrast, nd.array(pixels.LUMA[None, None])

    def __call__(self, src: NDArray) -> NDArray:
        return as_image(pixels.scale_contrast(pixels_of(src), _factor(self.contrast), pixels_of(self.coef)))


class SaturationJitterAug(Augmenter):
    """Scales saturation by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)
        self.saturation, self.coef = saturation, nd.array(pixels.LUMA[None, None])

    def __call__(self, src: NDArray) -> NDArray:
        return as_image(pixels.scale_saturation(pixels_of(src), _factor(self.saturation), pixels_of(self.coef)))


class HueJitterAug(Augmenter):
    """Shifts hue by up to `hue` half turns either way."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)
        self.hue = hue

    def __call__(self, src: NDArray) -> NDArray:
        return as_image(pixels.rotate_hue(pixels_of(src), random.uniform(-self.hue, self.hue)))


class ColorJitterAug(RandomOrderAug):
    """Jitters brightness, contrast and saturation, in random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        amounts = {BrightnessJitterAug: brightness, ContrastJitterAug: contrast, SaturationJitterAug: saturation}
        super().__init__([kind(amount) for kind, amount in amounts.items() if amount > 0])


class LightingAug(Augmenter):
    """Adds a colour: normal noise of deviation `alphastd` along the principal components of a data set's colours."""

    def __init__(self, alphastd: float, eigval: ArrayLike, eigvec: ArrayLike) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)
        self.alphastd, self.eigval, self.eigvec = alphastd, eigval, eigvec

    def __call__(self, src: NDArray) -> NDArray:
        amounts = pixels_of(self.eigval) * np.random.normal(0, self.alphastd, 3)
        return as_image(pixels_of(src) + (pixels_of(self.eigvec) @ amounts).astype(np.float32))


class ColorNormalizeAug(Augmenter):
    """Subtracts `mean` and divides by `std`. Either may be None."""

    def __init__(self, mean: ArrayLike | None, std: ArrayLike | None) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = (None if each is None else nd.array(each, dtype=np.float32) for each in (mean, std))

    def __call__(self, src: NDArray) -> NDArray:
        image = pixels_of(src)
        centred = image if self.mean is None else image - _along_rows(pixels_of(self.mean), image)
        return as_image(centred if self.std is None else centred / _along_rows(pixels_of(self.std), image))


def _along_rows(colour: np.ndarray, image: np.ndarray) -> np.ndarray:
    """NumPy is slow to broadcast a few channels over every pixel, and quick to broadcast a row."""
    return np.tile(colour, (image.shape[1], 1)) if colour.ndim == 1 and image.ndim == 3 else colour


class _Occasional(Augmenter):
    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p


class RandomGrayAug(_Occasional):
    """With probability `p`, makes all three channels grey, by multiplying each pixel by the matrix `mat`."""

    def __init__(self, p: float) -> None:
        super().__init__(p)
        self.mat = nd.array(np.repeat([[0.21], [0.72], [0.07]], 3, axis=1))

    def __call__(self, src: NDArray) -> NDArray:
        return as_image(pixels_of(src) @ pixels_of(self.mat)) if random.random() < self.p else src


class HorizontalFlipAug(_Occasional):
    """With probability `p`, swaps left and right."""

    def __call__(self, src: NDArray) -> NDArray:
        return as_image(pixels_of(src)[:, ::-1]) if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: DTypeLike = "float32") -> None:
        super().__init__(type=np.dtype(typ).name)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return as_image(pixels_of(src).astype(self.typ, copy=False))


def normalisation(mean: ArrayLike | None, std: ArrayLike | None) -> tuple[ArrayLike | None, ArrayLike | None]:
    """A mean and a deviation, with True replaced by ImageNet's."""
    return _IMAGENET_MEAN if mean is True else mean, _IMAGENET_STD if std is True else std


def colour_augmenters(amounts: Sequence[float], mean: ArrayLike | None, std: ArrayLike | None) -> list[Augmenter]:
    """The steps that follow the geometric ones: conversion to float32, colour changes and normalisation."""
    (*jitter, hue, pca_noise, rand_gray), (mean, std) = amounts, normalisation(mean, std)
    steps = [
        (True, CastAug()),
        (any(jitter), ColorJitterAug(*jitter)),
        (hue, HueJitterAug(hue)),
        (pca_noise > 0, LightingAug(pca_noise, pixels.IMAGENET_EIGENVALUES, pixels.IMAGENET_EIGENVECTORS)),
        (rand_gray > 0, RandomGrayAug(rand_gray)),
        (mean is not None or std is not None, ColorNormalizeAug(mean, std)),
    ]
    return [step for wanted, step in steps if wanted]


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual steps from a decoded image to a (C, H, W) `data_shape`. True for `mean` or `std` means ImageNet's."""
    assert rand_crop or not rand_resize, "rand_resize needs rand_crop"
    size = (data_shape[2], data_shape[1])
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    return steps + colour_augmenters((brightness, contrast, saturation, hue, pca_noise, rand_gray), mean, std)
