"""Functions of single images, which are (height, width, channels) arrays. Sizes are (width, height).

`interp` is 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos, 9 whichever suits the sizes, or 10 any at random.
"""

from __future__ import annotations

import numbers
import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mxnet import ndarray as nd
from mxnet._formats import files, pictures
from mxnet._ops import pixels as _pixels
from mxnet._ops.pixels import Box, Range, Size
from mxnet._support.old_paths import names_of_package
from mxnet._tape.nodes import modes
from mxnet.base import MXNetError
from mxnet.ndarray import NDArray
from mxnet.util import as_switched
from regluon.dtypes import is_float

__all__ = [
    "center_crop", "color_normalize", "copyMakeBorder", "fixed_crop", "imdecode", "imread", "imresize", "imrotate",
    "random_crop", "random_rotate", "random_size_crop", "resize_short", "scale_down",
]  # fmt: skip


def pixels_of(src: ArrayLike) -> np.ndarray:
    """An image's pixels, not copied, and so only to be read."""
    return src.host_values() if isinstance(src, NDArray) else np.asarray(src)


def as_image(pixels: np.ndarray, out: NDArray | None = None) -> NDArray:
    """A copy of `pixels`, in `out` if it is given."""
    if out is None:
        return as_switched(nd.array(pixels, dtype=pixels.dtype))
    if (out.shape, out.dtype) != (pixels.shape, pixels.dtype):
        raise MXNetError(f"out must be {pixels.dtype} of shape {pixels.shape}, not {np.dtype(out.dtype)} {out.shape}")
    out[:] = pixels
    return out


def decode_named(content: bytes, name: str, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """`imdecode`, with the bytes' origin for its errors."""
    pixels = pictures.decode_channels(content, 3 if flag else 1, name)
    return as_image(pictures.swap_red_and_blue(pixels) if to_rgb else pixels, out)


def imdecode(buf: bytes | ArrayLike, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """Decode to uint8: one grey channel if `flag` is 0, else three, as RGB or (without `to_rgb`) BGR."""
    if not isinstance(buf, (bytes, bytearray, memoryview, np.ndarray, NDArray)):
        raise ValueError(f"imdecode needs bytes or a uint8 array, not {type(buf).__name__}")
    content = pixels_of(buf).tobytes() if isinstance(buf, (np.ndarray, NDArray)) else bytes(buf)
    return decode_named(content, "the buffer", flag, to_rgb, out)


def imread(filename: files.PathLike, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """`imdecode` a file."""
    return decode_named(files.read_bytes(filename), files.path_name(filename), flag, to_rgb, out)


def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """Resize to `w` by `h` pixels."""
    if modes.recording and isinstance(src, NDArray) and src.ndim == 3 and is_float(np.dtype(src.dtype)):
        method = _pixels.interpolation(interp, random, (src.shape[1], src.shape[0]), (w, h))
        resized = nd.image.resize(src.as_nd_ndarray(), size=(w, h), interp=method, out=out)
        return as_switched(resized) if out is None else out
    return as_image(_pixels.resize(pixels_of(src), (w, h), interp, random), out)


def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Sequence[float] = (),
    out: NDArray | None = None,
) -> NDArray:
    """Add a border of one of OpenCV's types. A constant one is `value`, or `values` channel by channel."""
    pixels, given = pixels_of(src), np.ravel(values)
    colour = (
        np.pad(given, (0, pixels.shape[-1]))[: pixels.shape[-1]] if given.size else np.full(pixels.shape[-1], value)
    )
    sides = [int(side) for side in (top, bot, left, right)]
    return as_image(_pixels.add_border(pixels, sides, type, colour.astype(float)), out)


def _get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """OpenCV's flag for `interp`, given the old and then the new height and width. GluonCV imports this."""
    return _pixels.interpolation(interp, random, sizes[:2], sizes[2:])


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """Shrink `size`, in proportion, until it fits within `src_size`."""
    (most_width, most_height), (width, height) = src_size, size
    if width <= most_width and height <= most_height:
        return int(width), int(height)
    if width * most_height > height * most_width:
        return int(most_width), int(height * most_width // width)
    return int(width * most_height // height), int(most_height)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resize, in proportion, so that the shorter edge is `size`."""
    return imresize(src, *_pixels.with_short_edge(_pixels.size_of(src), size), interp)


def fixed_crop(src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> NDArray:
    """Cut out a box, or as much of it as the image holds, and resize that to `size` if it is given."""
    x, y, width, height = map(int, (x0, y0, w, h))
    if not (0 <= x < min(x + width, src.shape[1]) and 0 <= y < min(y + height, src.shape[0])):
        raise MXNetError(f"the crop {x, y, width, height} does not start within an image of shape {src.shape}")
    box = src[y : y + height, x : x + width]  # An operator, so that a gradient passes.
    return box if size is None or tuple(size) == (width, height) else imresize(box, size[0], size[1], interp)


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """The middle of the image at `size`, enlarged if the image is too small, and its (x, y, width, height)."""
    whole = _pixels.size_of(src)
    box = _pixels.central_box(whole, scale_down(whole, size))
    return fixed_crop(src, *box, size, interp), box


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """As `center_crop`, at a random position."""
    whole = _pixels.size_of(src)
    box = _pixels.random_box(whole, scale_down(whole, size), random)
    return fixed_crop(src, *box, size, interp), box


def random_size_crop(
    src: NDArray, size: Size, area: Range, ratio: Range, interp: int = 2, *, min_area: float | None = None
) -> tuple[NDArray, Box]:
    """A random box resized to `size`, and the box; `center_crop` if none fits.

    `area` is the range of its share of the image, or the least share (once called `min_area`), and `ratio` the range
    of its width to height.
    """
    area = area if min_area is None else min_area
    box = _pixels.random_sized_box(_pixels.size_of(src), area, ratio, random)
    return (fixed_crop(src, *box, size, interp), box) if box else center_crop(src, size, interp)


def color_normalize(src: NDArray, mean: ArrayLike | None, std: ArrayLike | None = None) -> NDArray:
    """(src - mean) / std, where either may be None. The result replaces `src`, if it has the same shape and dtype."""

    def operand(value: ArrayLike) -> ArrayLike:
        listed = isinstance(src, NDArray) and isinstance(value, (np.ndarray, list, tuple))
        return nd.array(value, src.context, src.dtype) if listed else value

    centred = src if mean is None else src - operand(mean)
    result = centred if std is None else centred / operand(std)
    fits = isinstance(src, (NDArray, np.ndarray)) and (result.shape, result.dtype) == (src.shape, src.dtype)
    if not fits or modes.recording or modes.tracer:
        return result
    src[:] = result
    return src


def _rotation_grid(radians: np.ndarray, width: int, height: int, zoom: int) -> np.ndarray:
    """Where each pixel of each turned image comes from, as (N, 2, height, width) coordinates in [-1, 1]."""
    cos, sin = np.cos(radians)[:, None, None], np.sin(radians)[:, None, None]
    growth = abs(cos) + abs(sin) * max(width / height, height / width)  # Of the turned image's bounding box.
    reach_x, reach_y = (width - 1) / 2, (height - 1) / 2
    x, y = np.arange(width) - reach_x, np.arange(height)[:, None] - reach_y
    source = [(x * cos - y * sin) / (reach_x or 1), (x * sin + y * cos) / (reach_y or 1)]
    return np.stack(source, axis=1) * growth[:, None] ** zoom


def imrotate(src: NDArray, rotation_degrees: ArrayLike, zoom_in: bool = False, zoom_out: bool = False) -> NDArray:
    """Turn a float32 (C, H, W) image anticlockwise, or a batch of them by one angle or one each.

    `zoom_in` enlarges so that no padding shows, and `zoom_out` shrinks so that nothing is cut off.
    """
    if zoom_in and zoom_out:
        raise ValueError("choose zoom_in or zoom_out, not both")
    if src.dtype != np.float32:
        raise TypeError(f"imrotate needs float32 images, not {np.dtype(src.dtype)}")
    if src.ndim not in (3, 4):
        raise ValueError(f"imrotate needs a (C, H, W) image or a batch of them, not shape {src.shape}")
    if src.ndim == 3 and not isinstance(rotation_degrees, numbers.Real):
        raise TypeError("a single image takes a single angle, as a number")
    batch = src.reshape((-1, *src.shape[-3:]))
    degrees = pixels_of(rotation_degrees).astype(np.float64)
    if degrees.ndim and degrees.shape != batch.shape[:1]:
        raise ValueError(f"{len(batch)} images need as many angles, not {degrees.shape}")
    radians = np.broadcast_to(np.radians(degrees), batch.shape[:1])
    grid = _rotation_grid(radians, src.shape[-1], src.shape[-2], zoom=bool(zoom_out) - bool(zoom_in))
    return nd.BilinearSampler(batch, nd.array(grid, src.context)).reshape(src.shape)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """`imrotate` each image by its own angle, drawn between the two limits."""
    low, high = angle_limits
    return imrotate(src, np.random.uniform(low, high, len(src) if src.ndim == 4 else None), zoom_in, zoom_out)


__getattr__ = names_of_package(__name__)
