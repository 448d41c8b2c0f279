"""Encoded images, through OpenCV. Colour images are in its BGR order."""

from __future__ import annotations

import functools
from types import ModuleType

import numpy as np

from mxnet._formats.files import diagnose
from mxnet.base import MXNetError, require

_JPEG_START, _JPEG_END, _PNG_START = b"\xff\xd8", b"\xff\xd9", b"\x89PNG"
SMALL_BYTES = 4096
"""A smaller image takes longer in Python than in OpenCV, so more threads would only queue for the interpreter."""


@functools.cache
def opencv() -> ModuleType:
    return require("cv2", extra="image")


def decode(content: bytes, flag: int, name: str) -> np.ndarray:
    """Decode with `cv2.imdecode`'s flag. `name` says where the bytes came from, for errors."""
    if content[:2] == _JPEG_START and content[-2:] != _JPEG_END:
        content = bytes(content) + _JPEG_END  # OpenCV 5 refuses a JPEG without it, which MXNet read.
    cv2 = opencv()
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flag) if len(content) else None
    except cv2.error as error:
        raise MXNetError(f"cannot decode {name} as an image: {error.err}") from None
    if image is None:
        raise MXNetError(f"cannot decode {name} as an image: {diagnose(content) or 'it is damaged, or not an image'}")
    return image


def decode_channels(content: bytes, channels: int, name: str, *, turn_jfif: bool = False) -> np.ndarray:
    """Decode to uint8 of shape (height, width, channels): grey, BGR or BGRA.

    Annotations were made for the way that MXNet showed a photo, so an EXIF orientation acts only where it did there:
    never on a PNG, and on a JPEG with a JFIF header only in the record iterators, which pass `turn_jfif`.
    """
    cv2 = opencv()
    flag = {1: cv2.IMREAD_GRAYSCALE, 3: cv2.IMREAD_COLOR, 4: cv2.IMREAD_UNCHANGED}[channels]
    is_jfif = content.startswith(_JPEG_START + b"\xff\xe0") and content[6:11] == b"JFIF\0"
    if content.startswith(_PNG_START) or (is_jfif and not turn_jfif):
        flag |= cv2.IMREAD_IGNORE_ORIENTATION
    image = np.atleast_3d(decode(content, flag, name))
    if image.shape[2] != channels:
        raise MXNetError(f"{name} has {image.shape[2]} channels, but {channels} are needed")
    return (image >> 8).astype(np.uint8) if image.dtype == np.uint16 else image


def swap_red_and_blue(image: np.ndarray) -> np.ndarray:
    """Between OpenCV's order and RGB or RGBA."""
    cv2, channels = opencv(), image.shape[2]
    return image if channels == 1 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB if channels == 3 else cv2.COLOR_BGRA2RGBA)


def encode(image: np.ndarray, extension: str, quality: int) -> bytes:
    """Encode in the format that a file name's extension stands for."""
    cv2 = opencv()
    jpeg, png = [cv2.IMWRITE_JPEG_QUALITY, quality], [cv2.IMWRITE_PNG_COMPRESSION, min(quality, 9)]
    options = {".jpg": jpeg, ".jpeg": jpeg, ".png": png}.get(extension.lower(), [])
    try:
        succeeded, content = cv2.imencode(extension, image, options)
    except cv2.error as error:
        raise MXNetError(f"cannot encode the image as {extension}: {error.err}") from None
    if not succeeded:
        raise MXNetError(f"cannot encode the image as {extension}")
    return content.tobytes()
