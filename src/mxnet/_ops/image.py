"""The operators of `nd.image`. Images are (height, width, channel), or a batch of such, unless said otherwise."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from mxnet._ops import pixels as _pixels
from mxnet._ops import resampling
from mxnet._ops.common import derive, last_derivative
from mxnet._ops.layer import widen
from mxnet._ops.on_device import Types
from mxnet._ops.schema import Operator, attr, operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.dtypes import is_float, is_half
from regluon.ir import GraphError, Scope, Shape, Value


def _expect_images(data: Value, channel_axis: int | None = None) -> None:
    """Given the channels' axis, also check that the images are grey or RGB."""
    if data.ndim not in (3, 4):
        raise GraphError(f"expected an image of 3 dimensions or a batch of 4, not shape {data.shape}")
    if channel_axis is not None and data.shape[channel_axis] not in (1, 3):
        raise GraphError(f"expected 1 or 3 channels on axis {channel_axis}, not {data.shape[channel_axis]}")


def _draw(scope: Scope, low: float, high: float) -> Value:
    return low + (high - low) * P.uniform(scope.draw_key(), (1,), np.float32)


@operator("_image_to_tensor")
class ToTensor(Operator):
    """Move the channels before height and width, and divide by 255 to give float32."""

    fixed_dtype = np.dtype(np.float32)

    def lower(self, data: Value) -> Value:
        _expect_images(data)
        return P.moveaxis(P.cast(data, np.float32) / 255, -1, -3)


@operator("_image_normalize")
class Normalize(SameShape):
    """(data - mean) / std for (channel, height, width) images. Each is one number, or one for each channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def lower(self, data: Value) -> Value:
        _expect_images(data, -3)
        if any(len(numbers) != 1 and len(numbers) != data.shape[-3] for numbers in (self.mean, self.std)):
            raise GraphError(f"mean and std should each have 1 or {data.shape[-3]} entries")
        x = widen(data)
        mean, std = (P.constant(numbers, x.dtype)[:, None, None] for numbers in (self.mean, self.std))
        return P.cast((x - mean) / std, data.dtype)


@operator("_image_crop")
class CropImage(Operator):
    """The `width` by `height` pixels whose top left corner is (x, y)."""

    x: int = attr(minimum=0)
    y: int = attr(minimum=0)
    width: int = attr(minimum=1)
    height: int = attr(minimum=1)

    def lower(self, data: Value) -> Value:
        _expect_images(data)
        if self.y + self.height > data.shape[-3] or self.x + self.width > data.shape[-2]:
            raise GraphError(f"{self.width} by {self.height} pixels at ({self.x}, {self.y}) do not fit in the image")
        return data[..., self.y : self.y + self.height, self.x : self.x + self.width, :]


class Resampling(Operator):
    """Base of operators that OpenCV does on the host, and that a GPU does from OpenCV's weights."""

    _forward: ClassVar[Callable[..., np.ndarray]]
    """(*operands), of which the images come last."""
    _gradient: ClassVar[Callable[..., np.ndarray]]
    """(head, *operands)."""
    _taps: ClassVar[Callable[..., Sequence[Value]]]
    """(*operands), at fixed sizes."""

    def resampled(self, shape: Shape, *operands: Value) -> Value:
        *others, data = operands

        def forward(types: Types, *given: Value) -> list[Value]:
            return [P.reshape(resampling.resampled(_batch(given[-1]), self._taps(*given)), types[0].shape)]

        def backward(types: Types, head: Value, *given: Value) -> list[Value]:
            return [P.reshape(resampling.spread(_batch(head), self._taps(*given), types[0]), types[0].shape)]

        def gradient(head: Value, _: Value, *given: Value) -> list[Value | None]:
            found = P.host(f"{self.name}_backward", self._gradient, [head, *given], given[-1].type, on_device=backward)
            return [*[None] * len(others), last_derivative(self.name, found, [head])]

        pixels = widen(data) if is_half(data.dtype) else data
        rule = gradient if is_float(data.dtype) else None
        result = P.host(self.name, self._forward, [*others, pixels], (shape, pixels.dtype), rule, on_device=forward)
        return P.cast(result, data.dtype)


def _batch(images: Value) -> Value:
    return images if images.ndim == 4 else images[None]


def _each(images: np.ndarray) -> np.ndarray:
    return images.reshape(-1, *images.shape[-3:])


@operator("_image_resize")
class ResizeImage(Resampling):
    """Resize with OpenCV's method `interp` to `size`: (width, height), or one number for a square.

    With `keep_ratio`, one number is the length of the shorter edge.
    """

    size: tuple[int, ...] = attr((), minimum=1)
    keep_ratio: bool = False
    interp: int = attr(1, minimum=0, maximum=6)

    def _size(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(self.size) == 1 and self.keep_ratio:
            return _pixels.with_short_edge((shape[-2], shape[-3]), self.size[0])
        return (self.size * 2)[:2]

    def lower(self, data: Value) -> Value:
        _expect_images(data)
        if len(self.size) not in (1, 2):
            raise GraphError(f"size should be one number or (width, height), not {self.size}")
        shape = (*data.shape[:-3], *self._size(data.shape)[::-1], data.shape[-1])
        return self.resampled(shape, data)

    def _taps(self, images: Value) -> Sequence[Value]:
        height, width = map(int, images.shape[-3:-1])
        return list(map(P.constant, resampling.taps_of((0, 0, width, height), self._size(images.shape), [self.interp])))

    def _gradient(self, heads: np.ndarray, images: np.ndarray) -> np.ndarray:
        size = images.shape[-2], images.shape[-3]
        return np.reshape([_pixels.resize_gradient(x, size, self.interp, random) for x in _each(heads)], images.shape)

    def _forward(self, images: np.ndarray) -> np.ndarray:
        size = self._size(images.shape)
        resized = [_pixels.resize(image, size, self.interp, random) for image in _each(images)]
        return np.reshape(resized, (*images.shape[:-3], *size[::-1], images.shape[-1]))


class RandomBox(Resampling):
    """Base of operators that cut one random box from all the images, and resize it to `width` by `height`."""

    width: int = attr(minimum=1)
    height: int = attr(minimum=1)
    interp: int = attr(1, minimum=0, maximum=10)

    def choose_box(self, whole: _pixels.Size, rng: random.Random) -> _pixels.Box:
        raise NotImplementedError

    def largest_box(self, whole: _pixels.Size) -> tuple[int, int]:
        """The wanted size, shrunk in proportion if the image is smaller."""
        scale = min(1, whole[0] / self.width, whole[1] / self.height)
        return max(1, round(self.width * scale)), max(1, round(self.height * scale))

    def lower(self, data: Value, *, scope: Scope) -> Value:
        _expect_images(data)
        shape = (*data.shape[:-3], self.height, self.width, data.shape[-1])
        return self.resampled(shape, scope.draw_key(), data)

    def _taps(self, key: Value, images: Value) -> Sequence[Value]:
        """The size of the box is drawn, so the host finds its taps. It sees only the key."""
        (count, height, width, _), size = map(int, _batch(images).shape), (self.width, self.height)
        sets = count if self.interp == _pixels.RANDOM_METHOD else 1
        counts = resampling.most_taps(height, self.height), resampling.most_taps(width, self.width)

        def choose(key: np.ndarray) -> list[np.ndarray]:
            box = self.choose_box((width, height), rng := random.Random(int(key)))
            flags = [_pixels.interpolation(self.interp, rng, box[2:], size) for _ in range(sets)]
            return resampling.taps_of(box, size, flags, counts)

        types = [((sets, *sizes), dtype) for sizes in zip(size[::-1], counts) for dtype in (np.int64, np.float64)]
        return P.host("random box", choose, [key], types)

    def _gradient(self, heads: np.ndarray, key: np.ndarray, images: np.ndarray) -> np.ndarray:
        rng, gradients = random.Random(int(key)), np.zeros(images.shape, images.dtype)
        box = self.choose_box((images.shape[-2], images.shape[-3]), rng)
        was_resized = box[2:] != (self.width, self.height)
        for head, gradient in zip(_each(heads), _each(gradients)):
            cut = _pixels.crop(gradient, box)
            cut[...] = _pixels.resize_gradient(head, box[2:], self.interp, rng) if was_resized else head
        return gradients

    def _forward(self, key: np.ndarray, images: np.ndarray) -> np.ndarray:
        rng, size = random.Random(int(key)), (self.width, self.height)
        box = self.choose_box((images.shape[-2], images.shape[-3]), rng)
        cuts = [_pixels.crop(image, box) for image in _each(images)]
        resized = cuts if box[2:] == size else [_pixels.resize(cut, size, self.interp, rng) for cut in cuts]
        return np.reshape(resized, (*images.shape[:-3], self.height, self.width, images.shape[-1]))


@operator("_image_random_crop")
class RandomCrop(RandomBox):
    """A box of `width` by `height`, enlarged if need be. The ranges bound the share of the slack that comes before."""

    xrange: tuple[float, ...] = attr((0.0, 1.0), minimum=0, maximum=1)
    yrange: tuple[float, ...] = attr((0.0, 1.0), minimum=0, maximum=1)

    def choose_box(self, whole: _pixels.Size, rng: random.Random) -> _pixels.Box:
        width, height = self.largest_box(whole)
        slacks = (whole[0] - width, self.xrange), (whole[1] - height, self.yrange)
        x, y = (rng.randint(int(slack * min(shares)), int(slack * max(shares))) for slack, shares in slacks)
        return x, y, width, height


@operator("_image_random_resized_crop")
class RandomResizedCrop(RandomBox):
    """A box whose share of the image lies in `area` and whose width to height lies in `ratio`, or else the middle."""

    area: tuple[float, ...] = attr((0.08, 1.0), minimum=0)
    ratio: tuple[float, ...] = attr((3 / 4, 4 / 3), minimum=0)
    max_trial: int = attr(10, minimum=0)

    def choose_box(self, whole: _pixels.Size, rng: random.Random) -> _pixels.Box:
        found = _pixels.random_sized_box(whole, self.area, self.ratio, rng, self.max_trial)
        return found or _pixels.central_box(whole, self.largest_box(whole))


@operator("_image_flip_left_right")
class FlipLeftRight(SameShape):
    """Mirror from left to right."""

    axis: ClassVar[int] = -2

    def lower(self, data: Value) -> Value:
        _expect_images(data)
        return P.flip(data, [self.axis])


@operator("_image_flip_top_bottom")
class FlipTopBottom(FlipLeftRight):
    """Turn upside down."""

    axis = -3


@operator("_image_random_flip_left_right")
class RandomFlipLeftRight(SameShape):
    """Mirror from left to right, with probability `p`."""

    axis: ClassVar[int] = -2
    added_later = ("p",)
    p: float = attr(0.5, minimum=0, maximum=1)

    def lower(self, data: Value, *, scope: Scope) -> Value:
        _expect_images(data)
        return P.where(_draw(scope, 0, 1) < self.p, P.flip(data, [self.axis]), data)


@operator("_image_random_flip_top_bottom")
class RandomFlipTopBottom(RandomFlipLeftRight):
    """Turn upside down, with probability `p`."""

    axis = -3


def _luma(x: Value) -> Value:
    return x if x.shape[-1] == 1 else P.reduce_sum(x * P.constant(_pixels.LUMA, x.dtype), -1, True)


def _brightness(x: Value, factor: Value) -> Value:
    return x * factor


def _contrast(x: Value, factor: Value) -> Value:
    return x * factor + P.reduce_mean(_luma(x), (-3, -2), True) * (1 - factor)


def _saturation(x: Value, factor: Value) -> Value:
    return x if x.shape[-1] == 1 else x * factor + _luma(x) * (1 - factor)


def _hue(x: Value, turns: Value) -> Value:
    """Move round the colour hexagon, keeping each pixel's largest and smallest component."""
    if x.shape[-1] == 1:
        return x
    red, green, blue = (x[..., i : i + 1] for i in range(3))
    top = P.maximum(P.maximum(red, green), blue)
    chroma = top - P.minimum(P.minimum(red, green), blue)
    others = P.where(P.equal(top, green), blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = P.where(P.equal(top, red), green - blue, others) / P.where(chroma > 0, chroma, 1) + 6 * turns
    phase = sixths + P.constant([5, 3, 1], x.dtype)
    phase = phase - 6 * P.floor(phase / 6)
    return top - chroma * P.clip(P.minimum(phase, 4 - phase), 0, 1)


def _lighting(x: Value, alpha: Value) -> Value:
    components = P.constant(_pixels.IMAGENET_EIGENVECTORS * _pixels.IMAGENET_EIGENVALUES, x.dtype)
    return x if x.shape[-1] == 1 else x + P.reduce_sum(components * alpha, 1)


def _recolored(data: Value, change: Callable[[Value, Value], Value], amount: Value) -> Value:
    """Apply a change in floating point. Integer pixels saturate."""
    _expect_images(data, -1)
    x = widen(data)
    x = change(x, P.cast(amount, x.dtype))
    if data.dtype.kind in "iu":
        # Conversion rounds down. The nudge keeps a whole number whole, despite rounding on the way.
        x = P.clip(x + 1e-4, np.iinfo(data.dtype).min, np.iinfo(data.dtype).max)
    return P.cast(x, data.dtype)


class RandomColor(SameShape):
    change: ClassVar[Callable[[Value, Value], Value]]
    min_factor: float
    max_factor: float

    def lower(self, data: Value, *, scope: Scope) -> Value:
        return _recolored(data, type(self).change, _draw(scope, self.min_factor, self.max_factor))


_COLOR_CHANGES = {
    "brightness": (_brightness, "Multiply by a factor"),
    "contrast": (_contrast, "Scale each pixel's distance from the image's mean grey, by a factor"),
    "saturation": (_saturation, "Scale each pixel's distance from its own grey, by a factor"),
    "hue": (_hue, "Rotate the hue by a number of whole turns"),
}
for _name, (_change, _doc) in _COLOR_CHANGES.items():
    derive(RandomColor, [f"_image_random_{_name}"], f"{_doc} drawn between the two bounds.", change=_change)


@operator("_image_random_color_jitter")
class RandomColorJitter(SameShape):
    """Scale brightness, contrast and saturation by 1 plus or minus up to their amounts; then turn the hue likewise."""

    brightness: float = attr(minimum=0)
    contrast: float = attr(minimum=0)
    saturation: float = attr(minimum=0)
    hue: float = attr(minimum=0)

    def lower(self, data: Value, *, scope: Scope) -> Value:
        _expect_images(data, -1)
        for change, spread in zip((_brightness, _contrast, _saturation, _hue), self.attributes().values()):
            if spread:
                data = _recolored(data, change, _draw(scope, 1 - spread, 1 + spread))
        return data


@operator("_image_adjust_lighting")
class AdjustLighting(SameShape):
    """Add `alpha` times each of the three principal components of ImageNet's colours."""

    alpha: tuple[float, ...]

    def lower(self, data: Value) -> Value:
        if len(self.alpha) != 3:
            raise GraphError(f"alpha should have 3 entries, not {self.alpha}")
        return _recolored(data, _lighting, P.constant(self.alpha))


@operator("_image_random_lighting")
class RandomLighting(SameShape):
    """adjust_lighting, with normal amounts of standard deviation `alpha_std`."""

    alpha_std: float = 0.05

    def lower(self, data: Value, *, scope: Scope) -> Value:
        return _recolored(data, _lighting, P.normal(scope.draw_key(), (3,)) * self.alpha_std)
