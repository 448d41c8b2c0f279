"""Blocks that take a (height, width, channels) image and its boxes, and return both.

Each box is a row of left, top, right and bottom, in pixels. Any further columns are carried along.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

import numpy as np

from mxnet import ndarray as nd
from mxnet._ops import pixels
from mxnet.gluon.block import Block
from mxnet.gluon.block.arguments import as_kind
from mxnet.ndarray import NDArray

__all__ = [
    "ImageBboxCrop", "ImageBboxRandomCropWithConstraints", "ImageBboxRandomExpand", "ImageBboxRandomFlipLeftRight",
    "ImageBboxResize",
]  # fmt: skip

Labelled = tuple[np.ndarray, np.ndarray]
Bounds = tuple[float | None, float | None]


class _BoxTransform(Block):
    """Changes both on the host, with probability `p`."""

    def __init__(self, p: float = 1) -> None:
        super().__init__()
        self.p = p

    def _change(self, picture: np.ndarray, boxes: np.ndarray) -> Labelled:
        raise NotImplementedError

    def forward(self, img: NDArray, bbox: NDArray) -> tuple[NDArray, ...]:
        if bbox.ndim != 2 or bbox.shape[1] < 4:
            raise ValueError(f"boxes must be rows of at least 4 numbers, not of shape {bbox.shape}")
        if random.random() >= self.p:
            return img, bbox
        changed = zip(self._change(img.asnumpy(), bbox.asnumpy().astype(np.float64)), (img, bbox))
        return tuple(as_kind(nd.array(new, old.context, old.dtype), old._is_numpy) for new, old in changed)


def _cropped(picture: np.ndarray, boxes: np.ndarray, window: Sequence[int], any_centre: bool) -> Labelled:
    x, y, width, height = window
    corners = boxes[:, :4] - (x, y, x, y)
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    corners = corners.clip(0, (width, height) * 2)
    kept = (corners[:, :2] < corners[:, 2:]).all(1)
    if not any_centre:
        kept &= ((centres >= 0) & (centres < (width, height))).all(1)
    return picture[y : y + height, x : x + width], np.hstack([corners, boxes[:, 4:]])[kept]


class ImageBboxCrop(_BoxTransform):
    """Cuts out (x, y, width, height), if the image holds it.

    Boxes that vanish are dropped, and so, without `allow_outside_center`, are those whose centre is cut off.
    """

    def __init__(self, crop: Sequence[int], allow_outside_center: bool = False) -> None:
        if len(crop) != 4 or min(crop[:2]) < 0 or min(crop[2:]) < 1:
            raise ValueError(f"crop must be (x, y, width, height) of a box that is not empty, not {crop}")
        super().__init__()
        self._crop, self._allow_outside_center = tuple(crop), allow_outside_center

    def _change(self, picture: np.ndarray, boxes: np.ndarray) -> Labelled:
        x, y, width, height = self._crop
        fits = x + width <= picture.shape[1] and y + height <= picture.shape[0]
        return _cropped(picture, boxes, self._crop, self._allow_outside_center) if fits else (picture, boxes)


class ImageBboxRandomCropWithConstraints(_BoxTransform):
    """SSD's crop (Liu and others, 2016): a random window whose overlap with every box lies within one of `constraints`.

    Each constraint bounds the intersection over union from below and above, and gets `max_trial` tries.
    """

    def __init__(
        self,
        p: float = 0.5,
        min_scale: float = 0.3,
        max_scale: float = 1,
        max_aspect_ratio: float = 2,
        constraints: Sequence[Bounds] | None = None,
        max_trial: int = 50,
    ) -> None:
        super().__init__(p)
        self._scales, self._max_aspect_ratio, self._max_trial = (min_scale, max_scale), max_aspect_ratio, max_trial
        self._constraints = constraints or [*((least / 10, None) for least in range(1, 10, 2)), (None, 1)]

    def _window(self, whole: pixels.Size) -> pixels.Box:
        scale = random.uniform(*self._scales)
        limit = min(self._max_aspect_ratio, scale**-2)
        stretch = math.sqrt(random.uniform(1 / limit, limit))
        size = [min(max(int(side * scale * factor), 1), side) for side, factor in zip(whole, (stretch, 1 / stretch))]
        return pixels.random_box(whole, size, random)

    def _change(self, picture: np.ndarray, boxes: np.ndarray) -> Labelled:
        areas = (boxes[:, 2:4] - boxes[:, :2]).prod(1)
        for least, most in random.sample(list(self._constraints), len(self._constraints)):
            for _ in range(self._max_trial):
                x, y, width, height = window = self._window(pixels.size_of(picture))
                inside = boxes[:, :4].clip((x, y) * 2, (x + width, y + height) * 2)
                shared = (inside[:, 2:] - inside[:, :2]).prod(1)
                overlaps = shared / (areas + width * height - shared)
                if ((overlaps >= (least or 0)) & (overlaps <= (1 if most is None else most))).all():
                    cut, kept = _cropped(picture, boxes, window, any_centre=False)
                    if len(kept) or not len(boxes):
                        return cut, kept
        return picture, boxes


class ImageBboxRandomExpand(_BoxTransform):
    """Puts the image anywhere on a canvas of colour `fill`, whose sides are up to `max_ratio` times as long."""

    def __init__(
        self, p: float = 0.5, max_ratio: float = 4, fill: float | Sequence[float] = 0, keep_ratio: bool = True
    ) -> None:
        super().__init__(p)
        self._max_ratio, self._fill, self._keep_ratio = max(max_ratio, 1), fill, keep_ratio

    def _change(self, picture: np.ndarray, boxes: np.ndarray) -> Labelled:
        (width, height), across = pixels.size_of(picture), random.uniform(1, self._max_ratio)
        down = across if self._keep_ratio else random.uniform(1, self._max_ratio)
        canvas = np.full((int(height * down), int(width * across), picture.shape[2]), self._fill, picture.dtype)
        x, y, _, _ = pixels.random_box(pixels.size_of(canvas), (width, height), random)
        canvas[y : y + height, x : x + width] = picture
        boxes[:, :4] += (x, y, x, y)
        return canvas, boxes


class ImageBboxRandomFlipLeftRight(_BoxTransform):
    """Swaps left and right, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def _change(self, picture: np.ndarray, boxes: np.ndarray) -> Labelled:
        boxes[:, [0, 2]] = picture.shape[1] - boxes[:, [2, 0]]
        return picture[:, ::-1], boxes


class ImageBboxResize(_BoxTransform):
    """Resizes to `width` by `height`. `interp` is as in `mx.image`, or -1 for a random method."""

    def __init__(self, width: int, height: int, interp: int = 1) -> None:
        super().__init__()
        self._size, self._interp = (width, height), 10 if interp == -1 else interp

    def _change(self, picture: np.ndarray, boxes: np.ndarray) -> Labelled:
        boxes[:, :4] *= np.tile(np.divide(self._size, pixels.size_of(picture)), 2)
        return pixels.resize(picture, self._size, self._interp, random), boxes
