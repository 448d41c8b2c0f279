"""The IDX files that MNIST and its relatives come in, plain or compressed with gzip."""

from __future__ import annotations

import gzip
import io
import math
import struct
import zlib

import numpy as np

from mxnet._formats.files import PathLike, diagnose, open_binary, path_name
from mxnet.base import MXNetError

MAX_BYTES = 1 << 33
_CHUNK = 1 << 22


def _read_array(stream: io.BufferedIOBase, rank: int) -> np.ndarray:
    header = stream.read(4 + 4 * rank)
    if len(header) < 4 + 4 * rank or header[:4] != bytes([0, 0, 8, rank]):
        raise ValueError(diagnose(header + stream.read(1024)) or "it has the wrong magic number")
    shape = struct.unpack(f">{rank}I", header[4:])
    size = math.prod(shape)
    if size > MAX_BYTES:
        raise ValueError(f"its shape {shape} is over the limit of {MAX_BYTES} bytes")
    content = bytearray()  # Grown as bytes arrive, so a false size allocates nothing.
    while chunk := stream.read(min(_CHUNK, size - len(content))):
        content += chunk
    if len(content) < size:
        raise ValueError(f"it is truncated: shape {shape} needs {size} bytes, but {len(content)} are there")
    stream.read(1)  # At its end, gzip checks its checksum.
    return np.frombuffer(content, np.uint8).reshape(shape)


def _read_file(path: PathLike, rank: int, holds: str) -> np.ndarray:
    with open_binary(path) as file:
        compressed = file.peek(2).startswith(b"\x1f")
        try:
            return _read_array(gzip.GzipFile(fileobj=file) if compressed else file, rank)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise MXNetError(f"{path_name(path)} is not an IDX file of {holds}: {error}") from None


def read_examples(image_path: PathLike, label_path: PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Images as (N, height, width) bytes, and their N labels."""
    images, labels = _read_file(image_path, 3, "images"), _read_file(label_path, 1, "labels")
    if len(images) != len(labels):
        raise MXNetError(
            f"{path_name(image_path)} has {len(images)} images, but {path_name(label_path)} has {len(labels)} labels"
        )
    return images, labels
