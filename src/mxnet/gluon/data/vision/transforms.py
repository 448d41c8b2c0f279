"""Blocks that prepare and augment images.

They take (height, width, channels) images, except `Normalize` and the rotations, which follow `ToTensor`. A size is
(width, height), or one number for both. `interpolation` is as in `mx.image`.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from mxnet import image
from mxnet import ndarray as nd
from mxnet._ops.pixels import Range
from mxnet._support.coerce import as_numpy
from mxnet._support.types import DTypeLike, ShapeLike
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.block.arguments import as_kind
from mxnet.gluon.nn import HybridSequential, Sequential
from mxnet.ndarray import NDArray


def _pair(size: ShapeLike) -> tuple[int, ...]:
    return tuple(np.broadcast_to(size, 2).tolist())


class Compose(Sequential):
    """Applies transforms one after another."""

    def __init__(self, transforms: Iterable[Block]) -> None:
        super().__init__()
        self.add(*transforms)


class RandomApply(Sequential):
    """Applies a transform, or a list of them, with probability `p`."""

    def __init__(self, transforms: Block | Sequence[Block], p: float = 0.5) -> None:
        super().__init__()
        self.transforms = Compose(transforms) if isinstance(transforms, Sequence) else transforms
        self.p = p

    def forward(self, x: NDArray) -> NDArray:
        return self.transforms(x) if random.random() < self.p else x


class HybridCompose(HybridSequential):
    """Applies transforms one after another, and can be hybridized as a whole."""

    def __init__(self, transforms: Iterable[HybridBlock]) -> None:
        super().__init__()
        self.add(*transforms)


class HybridRandomApply(HybridBlock):
    """Applies a hybrid transform, or a list of them, with probability `p`."""

    def __init__(self, transforms: HybridBlock | Sequence[HybridBlock], p: float = 0.5) -> None:
        super().__init__()
        self.transforms = HybridCompose(transforms) if isinstance(transforms, Sequence) else transforms
        self.p = p

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        chosen = F.contrib.cond(F.random.uniform(shape=1) < self.p, lambda: self.transforms(x), lambda: x)
        return as_kind(chosen, x._is_numpy)


class RandomGray(HybridBlock):
    """Gives float32, and with probability `p` puts the luma in all three channels."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        colours = F.cast(as_kind(x, False), dtype="float32")
        red, green, blue = F.split(colours, num_outputs=3, axis=-1)
        luma, chosen = 0.2989 * red + 0.587 * green + 0.114 * blue, F.random.uniform(shape=1) < self.p
        return as_kind(
            F.broadcast_add(F.broadcast_mul(luma, chosen), F.broadcast_mul(colours, 1 - chosen)), x._is_numpy
        )


class Cast(HybridBlock):
    """Converts to `dtype`."""

    def __init__(self, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        return F.cast(x, dtype=self._dtype)


class _ImageOperator(HybridBlock):
    """One of the operators in `mx.nd.image`, with fixed attributes."""

    def __init__(self, operator: str, **attributes: object) -> None:
        super().__init__()
        self._operator, self._attributes = operator, attributes

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        return getattr(F.image, self._operator)(x, **self._attributes)


def _view_of(*keys: str) -> property:
    """MXNet's name for one of an operator's attributes, or for a tuple of them, which programs read and assign."""

    def read(block: _ImageOperator) -> object:
        values = tuple(block._attributes[key] for key in keys)
        return values if len(keys) > 1 else values[0]

    def write(block: _ImageOperator, value: Sequence[object]) -> None:
        block._attributes = block._attributes | dict(zip(keys, value if len(keys) > 1 else [value]))

    return property(read, write)


class ToTensor(_ImageOperator):
    """Moves the channels before height and width, and maps 0..255 to float32 0..1."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_ImageOperator):
    """Subtracts `mean` and divides by `std`, each a number or one for each channel."""

    _mean, _std = _view_of("mean"), _view_of("std")

    def __init__(self, mean: ArrayLike = 0.0, std: ArrayLike = 1.0) -> None:
        super().__init__("normalize", mean=as_numpy(mean).ravel().tolist(), std=as_numpy(std).ravel().tolist())


class Resize(_ImageOperator):
    """Resizes to `size`. With `keep_ratio`, a single number is the length of the shorter edge."""

    _size, _keep, _interpolation = map(_view_of, ("size", "keep_ratio", "interp"))

    def __init__(self, size: ShapeLike, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size=size, keep_ratio=keep_ratio, interp=interpolation)


class CropResize(_ImageOperator):
    """Cuts out a fixed box, and resizes it if `size` is given."""

    _x, _y, _width, _height = map(_view_of, ("x", "y", "width", "height"))

    def __init__(
        self, x: int, y: int, width: int, height: int, size: ShapeLike | None = None, interpolation: int | None = None
    ) -> None:
        super().__init__("crop", x=x, y=y, width=width, height=height)
        self._size, self._interpolation = size, 1 if interpolation is None else interpolation

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        box = super().hybrid_forward(F, x)
        return F.image.resize(box, size=self._size, interp=self._interpolation) if self._size else box


def _chance(p: float) -> dict[str, float]:
    """The attribute, unless it is the default: MXNet 1 could not load a graph that has it."""
    return {} if p == 0.5 else {"p": p}


class RandomFlipLeftRight(_ImageOperator):
    """Swaps left and right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("random_flip_left_right", **_chance(p))


class RandomFlipTopBottom(_ImageOperator):
    """Swaps top and bottom with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("random_flip_top_bottom", **_chance(p))


class _RandomFactor(_ImageOperator):
    _args = _view_of("min_factor", "max_factor")

    def __init__(self, operator: str, spread: float) -> None:
        super().__init__(operator, min_factor=max(0, 1 - spread), max_factor=1 + spread)


class RandomBrightness(_RandomFactor):
    """Scales brightness by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", brightness)


class RandomContrast(_RandomFactor):
    """Scales contrast by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", contrast)


class RandomSaturation(_RandomFactor):
    """Scales saturation by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", saturation)


class RandomHue(_RandomFactor):
    """Shifts hue by up to `hue` of a full turn, either way."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", hue)


class RandomColorJitter(_ImageOperator):
    """Changes brightness, contrast, saturation and hue by up to these amounts, in random order."""

    _args = _view_of("brightness", "contrast", "saturation", "hue")

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        amounts = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
        super().__init__("random_color_jitter", **amounts)


class RandomLighting(_ImageOperator):
    """Adds noise of deviation `alpha` along the principal components of ImageNet's colours."""

    _alpha = _view_of("alpha_std")

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha_std=alpha)


class CenterCrop(HybridBlock):
    """Cuts out the middle at `size`, enlarging it if the image is too small."""

    def __init__(self, size: ShapeLike, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = _pair(size), interpolation

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        if F is nd and x.ndim != 4:
            return image.center_crop(x, self._size, self._interpolation)[0]
        return F.image.random_crop(x, *self._size, self._interpolation, xrange=(0.5, 0.5), yrange=(0.5, 0.5))


class RandomCrop(HybridBlock):
    """Cuts out `size` at a random place, enlarging it if the image is too small.

    First, `pad` adds a border of `pad_value`: one width for all four sides, or (before, after) for each axis.
    """

    def __init__(
        self,
        size: ShapeLike,
        pad: int | Sequence[Sequence[int]] | None = None,
        pad_value: float = 0,
        interpolation: int = 1,
    ) -> None:
        super().__init__()
        self._size, self._pad_value, self._interpolation = _pair(size), pad_value, interpolation
        self._pad = ((pad, pad), (pad, pad), (0, 0)) if isinstance(pad, int) else pad

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        if self._pad:
            widths = ((0, 0),) * (getattr(x, "ndim", 3) - len(self._pad)) + tuple(self._pad)
            x = as_kind(F.np.pad(x.as_np_ndarray(), widths, constant_values=self._pad_value), x._is_numpy)
        return F.image.random_crop(x, *self._size, self._interpolation)


class RandomResizedCrop(HybridBlock):
    """Resizes a random box to `size`. `scale` bounds its share of the area, and `ratio` its width to height."""

    def __init__(
        self, size: ShapeLike, scale: Range = (0.08, 1.0), ratio: Range = (3 / 4, 4 / 3), interpolation: int = 1
    ) -> None:
        super().__init__()
        self._size, self._scale, self._ratio, self._interpolation = _pair(size), scale, ratio, interpolation

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        if F is nd and x.ndim != 4:
            return image.random_size_crop(x, self._size, self._scale, self._ratio, self._interpolation)[0]
        area = np.append(self._scale, 1)[:2].tolist()
        return F.image.random_resized_crop(x, *self._size, self._interpolation, area=area, ratio=self._ratio)


class Rotate(Block):
    """Applies `mx.image.imrotate`."""

    def __init__(self, rotation_degrees: ArrayLike, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__()
        self._degrees, self._zoom = rotation_degrees, (zoom_in, zoom_out)

    def forward(self, x: NDArray) -> NDArray:
        return image.imrotate(x, self._degrees, *self._zoom)


class RandomRotation(Block):
    """Applies `mx.image.random_rotate`, with probability `rotate_with_proba`."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        if not angle_limits[0] < angle_limits[1]:
            raise ValueError(f"angle_limits must be in increasing order, not {angle_limits}")
        if not 0 <= rotate_with_proba <= 1:
            raise ValueError(f"rotate_with_proba must be between 0 and 1, not {rotate_with_proba}")
        self._limits, self._zoom, self._probability = angle_limits, (zoom_in, zoom_out), rotate_with_proba

    def forward(self, x: NDArray) -> NDArray:
        return image.random_rotate(x, self._limits, *self._zoom) if np.random.rand() < self._probability else x
