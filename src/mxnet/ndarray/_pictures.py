"""The image functions that MXNet also offered among its array operators. `mx.image` does their work."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import mxnet
from mxnet.base import MXNetError
from mxnet.ndarray.ndarray import NDArray

__all__ = ["_cvcopyMakeBorder", "_cvimdecode", "_cvimread", "_cvimresize"]


def _from_image_module(name: str) -> Callable[..., NDArray]:
    """`mx.image` is built on arrays, so it is looked up only at the call."""
    return lambda *args, **kwargs: getattr(mxnet.image, name)(*args, **kwargs)


_cvimdecode, _cvimread = _from_image_module("imdecode"), _from_image_module("imread")
_cvimresize, _cvcopyMakeBorder = _from_image_module("imresize"), _from_image_module("copyMakeBorder")


def imdecode(
    str_img: bytes,
    clip_rect: Sequence[int] = (0, 0, 0, 0),
    out: NDArray | None = None,
    index: int = 0,
    channels: int = 3,
    mean: NDArray | None = None,
) -> NDArray:
    """Decode to float32 (channels, height, width), less `mean`. Given a batch `out`, fill `out[index]`.

    `clip_rect` is the (left, top, right, bottom) to keep, or zeros for the whole image.
    """
    if channels not in (1, 3):
        raise MXNetError(f"imdecode gives 1 or 3 channels, not {channels}")
    pixels = mxnet.image.imdecode(str_img, flag=channels == 3).as_nd_ndarray()
    if any(clip_rect):
        left, top, right, bottom = clip_rect
        if not (0 <= left < right <= pixels.shape[1] and 0 <= top < bottom <= pixels.shape[0]):
            raise MXNetError(f"imdecode: clip_rect {clip_rect} is not inside an image of shape {pixels.shape}")
        pixels = pixels[top:bottom, left:right]
    planes = pixels.transpose((2, 0, 1)).astype("float32") - (0 if mean is None else mean)
    if out is None:
        return planes
    out[index] = planes
    return out
