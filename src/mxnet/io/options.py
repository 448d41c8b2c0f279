"""The keywords of the iterators that read files. Like operator attributes, they may be given as strings."""

from __future__ import annotations

import os
import typing
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from mxnet._ops.attributes import REQUIRED, Attribute, attr
from mxnet.base import MXNetError

# These tune MXNet's logging, buffers and devices, and have nothing to act on here.
_WITHOUT_EFFECT = {"verbose", "silent", "ctx", "device_id"}


def path(default: object = REQUIRED) -> Any:
    """Declare a file's name."""
    return attr(default, parser=os.fsdecode)


class Options:
    """Annotated class attributes declare the keywords, with their types and defaults."""

    batch_size: int = attr(minimum=1)
    round_batch: bool = True
    """Whether the examples that fill up the last batch count as the start of the next epoch."""
    prefetch_buffer: int = attr(4, minimum=1)
    dtype: np.dtype | None = None
    data_name: str = "data"
    label_name: str = "softmax_label"

    def __init__(self, iterator: str, given: Mapping[str, object]) -> None:
        annotations = typing.get_type_hints(type(self))
        if unknown := sorted(given.keys() - annotations.keys() - _WITHOUT_EFFECT):
            warnings.warn(f"{iterator} ignores {', '.join(unknown)}", stacklevel=3)
        for key, annotation in annotations.items():
            declared = Attribute.declared(annotation, getattr(self, key, REQUIRED))
            if given.get(key) is None and declared.default is REQUIRED:
                raise MXNetError(f"{iterator} needs {key}")
            try:
                setattr(self, key, declared.parse(given.get(key)))
            except (ValueError, TypeError) as error:
                raise MXNetError(f"{iterator}: {key}={given[key]!r} is invalid: {error}") from None


class RecordOptions(Options):
    """What the iterators over record files of images share."""

    path_imgrec: str = path()
    path_imgidx: str = path("")
    path_imglist: str = path("")
    label_width: int = attr(1, minimum=1)
    preprocess_threads: int = attr(4, minimum=1)
    num_parts: int = 1
    part_index: int = 0
    shuffle: bool = False
    seed: int = 0
    shuffle_chunk_size: int = 0
    """Without `shuffle` or an index, runs of about this many MiB are read in random order."""
    shuffle_chunk_seed: int = 0
    seed_aug: int | None = None

    data_shape: tuple[int, ...] = attr(minimum=1)
    resize: int = -1
    """The length that the shorter edge gets before any augmentation."""
    inter_method: int = 1

    mean_img: str = path("")
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1
