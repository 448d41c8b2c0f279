"""Geometry and colour on (height, width, channels) NumPy images, shared by `mx.image` and `mx.io`.

Sizes are (width, height), and boxes are (x, y, width, height). Whatever is random draws from `rng`, which is a
`random.Random` or the `random` module.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from random import Random
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet._formats.pictures import opencv
from mxnet.base import MXNetError

Rng = Random | ModuleType
Range = float | Sequence[float]
"""A least and a greatest value, or a single number."""
Size = Sequence[int]
Box = tuple[int, int, int, int]

# The principal components of ImageNet's colours, as columns, and their standard deviations.
IMAGENET_EIGENVALUES = np.array([55.46, 4.794, 1.148])
IMAGENET_EIGENVECTORS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.814], [-0.5836, -0.6948, 0.4203]])

_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
LUMA = _RGB_TO_YIQ[0].astype(np.float32)
_LINEAR, _CUBIC, _AREA = 1, 2, 3
_AUTOMATIC, RANDOM_METHOD = 9, 10
_CONSTANT_BORDER = 0
_CROP_ATTEMPTS = 10
_CHANNELS_AT_ONCE = 4
"""The most that all of OpenCV's methods take."""


class UnknownInterpolation(MXNetError, ValueError):
    """MXNet raises one base or the other, depending on the function."""


def _dimensions(image: ArrayLike) -> tuple[int, ...]:
    if len(shape := image.shape if isinstance(image, np.ndarray) else np.shape(image)) != 3:
        raise MXNetError(f"expected an image of shape (height, width, channels), not {shape}")
    return shape


def size_of(image: ArrayLike) -> Size:
    return _dimensions(image)[1::-1]


def interpolation(method: int, rng: Rng, old: Size = (), new: Size = ()) -> int:
    """OpenCV's flag for a method: 0 to 6 are its own, 9 suits the change of size, and 10 is any at random."""
    if method == RANDOM_METHOD:
        return rng.randint(0, 4)
    if method == _AUTOMATIC:
        if all(after > before for before, after in zip(old, new)):
            return _CUBIC
        return _AREA if all(after < before for before, after in zip(old, new)) else _LINEAR
    if method not in range(7):
        raise UnknownInterpolation(f"the interpolation method must be 0 to 6, 9 or 10, not {method}")
    return method


def transform(function: str, image: np.ndarray, *args: object, **kwargs: object) -> np.ndarray:
    """Call an OpenCV function, keeping the channel axis that it drops from grey images."""
    cv2 = opencv()
    try:
        result = getattr(cv2, function)(image, *args, **kwargs)
    except cv2.error as error:
        raise MXNetError(f"{function} failed on a {image.dtype} image of shape {image.shape}: {error.err}") from None
    if result.dtype != image.dtype:  # OpenCV 4 narrows 64-bit integers.
        raise MXNetError(f"{function} does not take {image.dtype} images")
    return result if result.ndim == 3 else np.atleast_3d(result)


def resize(image: np.ndarray, size: Size, method: int, rng: Rng) -> np.ndarray:
    if min(size) < 1:
        raise MXNetError(f"cannot resize an image to {tuple(size)}")
    return _resize(image, size, interpolation(method, rng, size_of(image), size))


def _resize(image: np.ndarray, size: Size, flag: int) -> np.ndarray:
    new_size = int(size[0]), int(size[1])
    return _by_channel_groups(image, lambda group: transform("resize", image[..., group], new_size, interpolation=flag))


def resize_weights(old: Size, new: Size, flag: int, dtype: DTypeLike) -> list[np.ndarray]:
    """How an OpenCV method mixes rows, and columns, as matrices [new, old].

    Every method mixes the two separately, so resizing an identity matrix shows the weights of each.
    """

    def weights(side: int) -> np.ndarray:
        across = 1 + (new[1 - side] > old[1 - side])  # The area method changes if either edge grows.
        return _resize(np.eye(old[side], dtype=dtype)[:, None], (across, new[side]), flag)[:, 0]

    return [weights(1), weights(0)]


def resize_gradient(head: np.ndarray, size: Size, method: int, rng: Rng) -> np.ndarray:
    """The gradient of an image of `size`, given that of what `resize` made of it."""
    weights = resize_weights(size, size_of(head), interpolation(method, rng, size, size_of(head)), head.dtype)
    return np.einsum("yxc,yi,xj->ijc", head, *weights, optimize=True)


def add_border(image: np.ndarray, sides: Sequence[int], kind: int, colour: np.ndarray) -> np.ndarray:
    """A border of one of OpenCV's kinds at the top, bottom, left and right. `colour` has a value for each channel."""
    return _by_channel_groups(
        image, lambda group: transform("copyMakeBorder", image[..., group], *sides, kind, value=colour[group].tolist())
    )


def _by_channel_groups(image: np.ndarray, change: Callable[[slice], np.ndarray]) -> np.ndarray:
    if (channels := _dimensions(image)[2]) <= _CHANNELS_AT_ONCE:
        return change(slice(None))
    starts = range(0, channels, _CHANNELS_AT_ONCE)
    return np.concatenate([change(slice(start, start + _CHANNELS_AT_ONCE)) for start in starts], axis=2)


def with_short_edge(size: Size, edge: int) -> tuple[int, int]:
    """The size of the same proportions whose shorter edge is `edge`."""
    return size[0] * edge // min(size), size[1] * edge // min(size)


def crop(image: np.ndarray, box: Box) -> np.ndarray:
    x, y, width, height = box
    if min(x, y) < 0 or min(width, height) < 1 or x + width > image.shape[1] or y + height > image.shape[0]:
        raise MXNetError(f"the crop {box} does not lie within an image of size {size_of(image)}")
    return image[y : y + height, x : x + width]


def mirror(image: np.ndarray) -> np.ndarray:
    """A copy with left and right swapped. NumPy is slow to copy pixels of a few channels in reverse."""
    return _by_channel_groups(image, lambda group: transform("flip", image[..., group], 1))


def central_box(outer: Size, inner: Size) -> Box:
    return (outer[0] - inner[0]) // 2, (outer[1] - inner[1]) // 2, inner[0], inner[1]


def random_box(outer: Size, inner: Size, rng: Rng) -> Box:
    return rng.randint(0, outer[0] - inner[0]), rng.randint(0, outer[1] - inner[1]), inner[0], inner[1]


def random_sized_box(outer: Size, areas: Range, ratios: Range, rng: Rng, attempts: int = _CROP_ATTEMPTS) -> Box | None:
    """A box whose share of the area and whose width to height lie in the given ranges, if one is soon found.

    A single number is the least share, or the only ratio.
    """
    for _ in range(attempts):
        side = math.sqrt(rng.uniform(*np.append(areas, 1)[:2]) * outer[0] * outer[1])
        stretch = math.exp(rng.uniform(*np.log(np.resize(ratios, 2))) / 2)
        inner = round(side * stretch), round(side / stretch)
        if 0 < inner[0] <= outer[0] and 0 < inner[1] <= outer[1]:
            return random_box(outer, inner, rng)
    return None


def object_areas(objects: np.ndarray) -> np.ndarray:
    """Objects are rows of a class, then left, top, right and bottom as shares of the image's size."""
    return (objects[:, 3:5] - objects[:, 1:3]).clip(min=0).prod(axis=1)


def mirrored_objects(objects: np.ndarray) -> np.ndarray:
    mirrored = objects.copy()
    mirrored[:, [1, 3]] = 1 - objects[:, [3, 1]]
    return mirrored


def objects_in_window(objects: np.ndarray, window: Box, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The objects of an image of `size` as a window shows them, and the share of each that is in view."""
    moved = objects.copy()
    moved[:, 1:5] = (objects[:, 1:5] * np.tile(size, 2) - np.tile(window[:2], 2)) / np.tile(window[2:], 2)
    whole = object_areas(moved)
    moved[:, 1:5] = moved[:, 1:5].clip(0, 1)
    return moved, object_areas(moved) / np.where(whole > 0, whole, 1)


def on_canvas(image: np.ndarray, placement: Box, colour: float | Sequence[float]) -> np.ndarray:
    """`placement` is the x and y of the image on the canvas, then the width and height of the canvas."""
    x, y, width, height = placement
    sides = y, height - y - image.shape[0], x, width - x - image.shape[1]
    return add_border(image, sides, _CONSTANT_BORDER, np.resize(colour, image.shape[2]))


def objects_on_canvas(objects: np.ndarray, placement: Box, size: Size) -> np.ndarray:
    """The objects of an image of `size`, once `on_canvas` has placed it."""
    x, y, width, height = placement
    return objects_in_window(objects, (-x, -y, width, height), size)[0]


def split_detection_label(label: ArrayLike, origin: str) -> tuple[np.ndarray, np.ndarray]:
    """The header and the objects of a flat label, which starts with the header's length and an object's."""
    flat = np.asarray(label, np.float32).ravel()
    header, width = flat[:2] if flat.size >= 2 else (0, 0)
    if not (2 <= header <= flat.size and 5 <= width < 2**24 and (flat.size - int(header)) % int(width) == 0):
        raise MXNetError(f"{origin}: expected a label of [header length, object length, ...], not {flat}")
    return flat[: int(header)], flat[int(header) :].reshape(-1, int(width))


def map_colours(image: np.ndarray, matrix: np.ndarray, offset: ArrayLike = 0.0) -> np.ndarray:
    """`matrix @ pixel + offset` for each pixel of a uint8 image, rounded and saturated."""
    return transform("transform", image, np.column_stack([matrix, np.broadcast_to(offset, len(matrix))]))


def shift_hls(image: np.ndarray, amounts: Sequence[float]) -> np.ndarray:
    """Add to a uint8 RGB image's hue, of which 180 is a full turn, its lightness and its saturation."""
    cv2 = opencv()
    table = (np.arange(256)[:, None, None] + np.array(amounts)).round()
    table[..., 0] %= 180
    shifted = cv2.LUT(transform("cvtColor", image, cv2.COLOR_RGB2HLS), table.clip(0, 255).astype(np.uint8))
    return cv2.cvtColor(shifted, cv2.COLOR_HLS2RGB)


def _luma(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return image if image.shape[2] == 1 else image[..., :3] @ weights.reshape(3, 1)


def scale_brightness(image: np.ndarray, factor: float) -> np.ndarray:
    return image * np.float32(factor)


def scale_contrast(image: np.ndarray, factor: float, luma: np.ndarray = LUMA) -> np.ndarray:
    return scale_brightness(image, factor) + np.float32((1 - factor) * _luma(image, luma).mean())


def scale_saturation(image: np.ndarray, factor: float, luma: np.ndarray = LUMA) -> np.ndarray:
    return scale_brightness(image, factor) + scale_brightness(_luma(image, luma), 1 - factor)


def rotate_hue(image: np.ndarray, half_turns: float) -> np.ndarray:
    """Turn the colours about the grey axis of YIQ space."""
    cos, sin = math.cos(math.pi * half_turns), math.sin(math.pi * half_turns)
    turn = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    return image @ np.linalg.solve(_RGB_TO_YIQ, turn @ _RGB_TO_YIQ).T.astype(np.float32)
