"""Loaders that read, augment and batch the images of a record file or a list."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mxnet._ops.pixels import split_detection_label
from mxnet._support.coerce import as_numpy
from mxnet._support.types import DTypeLike
from mxnet.gluon.block import Block
from mxnet.gluon.contrib.data.vision.transforms import bbox
from mxnet.gluon.data import DataLoader, Dataset, batchify
from mxnet.gluon.data.vision import ImageListDataset, ImageRecordDataset, transforms
from mxnet.ndarray import NDArray
from mxnet.util import default_array

__all__ = ["ImageBboxDataLoader", "ImageDataLoader", "create_bbox_augment", "create_image_augment"]

Labelled = tuple[NDArray, NDArray]
_IMAGENET_MEAN, _IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)
_LOADER_OPTIONS = """shuffle sampler last_batch batch_sampler batchify_fn num_workers pin_memory pin_device_id prefetch
    thread_pool timeout try_nopython"""


def _finishing(
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    dtype: DTypeLike = "float32",
) -> list[Block]:
    """From an image of the right size to a tensor."""
    steps: list[Block] = [transforms.Cast()]
    if brightness or contrast or saturation or hue:
        steps.append(transforms.RandomColorJitter(brightness, contrast, saturation, hue))
    if pca_noise > 0:
        steps.append(transforms.RandomLighting(pca_noise))
    if rand_gray > 0:
        steps.append(transforms.RandomGray(rand_gray))
    steps.append(transforms.ToTensor())
    if mean is not None or std is not None:
        centre = np.divide(_IMAGENET_MEAN, 255) if mean is True else 0 if mean is None else mean
        spread = np.divide(_IMAGENET_STD, 255) if std is True else 1 if std is None else std
        steps.append(transforms.Normalize(centre, spread))
    return [*steps, transforms.Cast(dtype)]


def create_image_augment(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    *,
    inter_method: int = 2,
    **colours: Any,
) -> Block:
    """The usual steps from a decoded image to a (C, H, W) `data_shape`, with values from 0 to 1 before normalizing.

    The other keywords are `mean` and `std`, for which True means ImageNet's, and `brightness`, `contrast`,
    `saturation`, `hue`, `pca_noise`, `rand_gray` and `dtype`.
    """
    crop = (
        transforms.RandomResizedCrop if rand_resize else transforms.RandomCrop if rand_crop else transforms.CenterCrop
    )
    steps: list[Block] = [transforms.Resize(resize, interpolation=inter_method)] if resize > 0 else []
    steps.append(crop((data_shape[2], data_shape[1]), interpolation=inter_method))
    if rand_mirror:
        steps.append(transforms.RandomFlipLeftRight())
    return transforms.Compose([*steps, *_finishing(**colours)])


def _in_turn(steps: Sequence[Callable[..., Labelled]], img: NDArray, boxes: NDArray) -> Labelled:
    for step in steps:
        img, boxes = step(img, boxes)
    return img, boxes


def _on_image(transform: Block, img: NDArray, boxes: NDArray) -> Labelled:
    return transform(img), boxes


def create_bbox_augment(
    data_shape: Sequence[int],
    rand_crop: float = 0,
    rand_pad: float = 0,
    *,
    rand_mirror: bool = False,
    inter_method: int = 2,
    max_aspect_ratio: float = 2,
    area_range: tuple[float, float] = (0.3, 3.0),
    max_attempts: int = 50,
    pad_val: Sequence[float] = (127, 127, 127),
    **colours: Any,
) -> Callable[[NDArray, NDArray], Labelled]:
    """As `create_image_augment`, for an image and its boxes. `rand_crop` and `rand_pad` are probabilities."""
    steps = [
        bbox.ImageBboxRandomCropWithConstraints(rand_crop, area_range[0], 1, max_aspect_ratio, None, max_attempts),
        bbox.ImageBboxRandomFlipLeftRight(0.5 * rand_mirror),
        bbox.ImageBboxRandomExpand(rand_pad, area_range[1], pad_val),
        bbox.ImageBboxResize(data_shape[2], data_shape[1], inter_method),
    ]
    return functools.partial(
        _in_turn, [*steps, functools.partial(_on_image, transforms.Compose(_finishing(**colours)))]
    )


def _examples(
    path_imgrec: str | None, listed: str | Sequence[Sequence] | None, root: str, part_index: int, num_parts: int
) -> Dataset:
    if not path_imgrec and not listed:
        raise ValueError("give the images as path_imgrec, path_imglist or imglist")
    dataset = ImageRecordDataset(path_imgrec) if path_imgrec else ImageListDataset(root, listed)
    return dataset.shard(num_parts, part_index) if num_parts > 1 else dataset


def _take_loader_options(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: keywords.pop(name) for name in _LOADER_OPTIONS.split() if name in keywords}


class ImageDataLoader(DataLoader):
    """Batches of images and labels. Further keywords are `DataLoader`'s, or else `create_image_augment`'s.

    `aug_list` is a transform, or a list of them, to apply instead of those.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: str | None = None,
        path_imglist: str | None = None,
        path_root: str = ".",
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Block | Sequence[Block] | None = None,
        imglist: Sequence[Sequence] | None = None,
        **kwargs: Any,
    ) -> None:
        options = _take_loader_options(kwargs)
        augment = create_image_augment(data_shape, **kwargs) if aug_list is None else aug_list
        augment = transforms.Compose(augment) if isinstance(augment, Sequence) else augment
        examples = _examples(path_imgrec, path_imglist or imglist, path_root, part_index, num_parts)
        super().__init__(examples.transform_first(augment), batch_size, **options)


def _with_boxes(coord_normalized: bool, img: NDArray, label: ArrayLike) -> Labelled:
    """A record's label as rows of a box in pixels, then its class, then anything else."""
    objects = split_detection_label(as_numpy(label), "a label")[1]
    corners = objects[:, 1:5] * (np.tile(img.shape[1::-1], 2) if coord_normalized else 1)
    return img, default_array(np.hstack([corners, objects[:, :1], objects[:, 5:]]), dtype=np.float32)


class ImageBboxDataLoader(DataLoader):
    """As `ImageDataLoader`, with `create_bbox_augment`. Each image's boxes are filled up with rows of -1.

    `coord_normalized` says that the stored boxes are shares of the image's size.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: str | None = None,
        path_imglist: str | None = None,
        path_root: str = ".",
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Callable[..., Labelled] | Sequence[Callable[..., Labelled]] | None = None,
        imglist: Sequence[Sequence] | None = None,
        coord_normalized: bool = True,
        **kwargs: Any,
    ) -> None:
        options = _take_loader_options(kwargs)
        options["batchify_fn"] = options.get("batchify_fn") or batchify.Group(batchify.Stack(), batchify.Pad(val=-1))
        augment = create_bbox_augment(data_shape, **kwargs) if aug_list is None else aug_list
        steps = [
            functools.partial(_with_boxes, coord_normalized),
            *(augment if isinstance(augment, Sequence) else [augment]),
        ]
        examples = _examples(path_imgrec, path_imglist or imglist, path_root, part_index, num_parts)
        super().__init__(examples.transform(functools.partial(_in_turn, steps)), batch_size, **options)
