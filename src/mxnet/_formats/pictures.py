"""Encoded images, through OpenCV. Colour images are in its BGR order."""

from __future__ import annotations

from typing import Any

import numpy as np

from mxnet._formats.files import diagnose
from mxnet.base import MXNetError, require


def opencv() -> Any:
    return require("cv2", extra="image")


def decode(content: Any, flag: int, name: str) -> np.ndarray:
    """Decode with `cv2.imdecode`'s flag. `name` says where the bytes came from, for errors."""
    cv2 = opencv()
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flag) if len(content) else None
    except cv2.error as error:
        raise MXNetError(f"cannot decode {name} as an image: {error.err}") from None
    if image is None:
        raise MXNetError(f"cannot decode {name} as an image: {diagnose(content) or 'it is damaged, or not an image'}")
    return image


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
