"""Reading a model's inputs from files of arrays and images."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

import numpy as np

from mxnet._cli.console import note, sizes
from mxnet._cli.model import Model, listed
from mxnet._cli.shapes import channel_axis, find_shapes
from mxnet._explain.text import shape_text
from mxnet._formats import params, pictures
from mxnet._formats.files import read_bytes
from mxnet.base import MXNetError

_ARRAY_FILES = (".npy", ".npz", ".params", ".nd")
Source = np.ndarray | list[str]
"""An array, or the files of a batch of images."""


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, or a list such as 123.7,116.3,103.5") from None


def add_image_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--size", type=sizes, metavar="H[xW]", help="resize images (default: as they are, if the model takes that)")
    add("--mean", type=_numbers, default=[0.0], metavar="M[,M,M]", help="subtract this from pixels of 0 to 255")
    add("--scale", type=_numbers, default=[1.0], metavar="S[,S,S]", help="then multiply them by this")
    add("--bgr", action="store_true", help="give images as blue, green, red instead of red, green, blue")


def read_inputs(model: Model, options: argparse.Namespace) -> dict[str, np.ndarray]:
    sources = model.assign(_sources(model, options.inputs))
    if missing := [name for name in model.inputs if name not in sources]:
        raise MXNetError(f"no file was given for {listed(missing)}; the model takes: {listed(model.inputs)}")
    arrays = {name: source for name, source in sources.items() if isinstance(source, np.ndarray)}
    images = {name: source for name, source in sources.items() if isinstance(source, list)}
    if images:
        return arrays | _read_images(model, images, arrays, options)
    if options.size or options.bgr or options.mean != [0] or options.scale != [1]:
        raise MXNetError("--size, --mean, --scale and --bgr are for images; arrays are given to the model as they are")
    batched = {name: array[None] for name, array in arrays.items()}
    return batched if not model.fits(_shapes(arrays)) and model.fits(_shapes(batched)) else arrays


def _shapes(arrays: dict[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def _sources(model: Model, arguments: Sequence[str]) -> list[tuple[str, Source]]:
    found: list[tuple[str, Source]] = []
    batches: dict[str, list[str]] = {}
    for argument in arguments:
        name, _, path = (
            argument.partition("=") if "=" in argument and not os.path.exists(argument) else ("", "", argument)
        )
        if path.lower().endswith(_ARRAY_FILES):
            found += _read_arrays(model, name, path)
        elif name or len(model.inputs) == 1:
            batches.setdefault(name, []).append(path)
        else:
            found.append(("", [path]))
    return found + list(batches.items())


def _read_arrays(model: Model, name: str, path: str) -> list[tuple[str, Source]]:
    """A lone array may have any name. Several go by their names, or by their order if they have none."""
    content = params.load(path)
    entries = list(content.items()) if isinstance(content, dict) else [("", array) for array in content]
    arrays: list[tuple[str, Source]] = [(key, array) for key, array in entries if isinstance(array, np.ndarray)]
    if len(arrays) < len(entries) or (name and len(arrays) != 1):
        raise MXNetError(f"{path} should hold {'one dense array' if name else 'only dense arrays'}")
    if len(arrays) == 1 and (name or arrays[0][0] not in model.inputs):
        return [(name, arrays[0][1])]
    return arrays


def _read_images(
    model: Model, images: dict[str, list[str]], arrays: dict[str, np.ndarray], options: argparse.Namespace
) -> dict[str, np.ndarray]:
    if options.size and len(options.size) > 2:
        raise MXNetError("--size takes a height and a width, or one number for both")
    known = _shapes(arrays)
    try:
        typical = find_shapes(model, known, len(next(iter(images.values()))))
    except MXNetError:
        typical = {}
    batches = {}
    for name, paths in images.items():
        shape = typical.get(name, (len(paths), 3, 0, 0))
        axis = channel_axis(shape)
        if axis is None or shape[axis] not in (1, 3):
            raise MXNetError(f"{name} takes arrays such as {shape_text(shape)}, not grey or colour images")
        decoded = [pictures.decode(read_bytes(path), int(shape[axis] == 3), path) for path in paths]
        batch = _batch(decoded, (options.size * 2)[:2] if options.size else decoded[0].shape[:2], axis, options)
        if typical and not options.size and not model.fits(typical | {name: batch.shape}):
            size = shape[2:] if axis == 1 else shape[1:3]
            note(f"resizing to {shape_text(size)}, which fits the weights; --size gives another")
            batch = _batch(decoded, size, axis, options)
        batches[name] = batch
    return batches


def _batch(images: Sequence[np.ndarray], size: Sequence[int], axis: int, options: argparse.Namespace) -> np.ndarray:
    cv2, resized = pictures.opencv(), []
    for image in images:
        method = cv2.INTER_AREA if size[0] * size[1] < image.shape[0] * image.shape[1] else cv2.INTER_LINEAR
        try:
            resized.append(cv2.resize(image, (size[1], size[0]), interpolation=method).reshape(*size, -1))
        except cv2.error as error:
            raise MXNetError(f"cannot resize to {shape_text(size)}: {error.err}") from None
    pixels = np.stack(resized).astype(np.float32)[..., :: 1 if options.bgr else -1]
    if not {len(options.mean), len(options.scale)} <= {1, pixels.shape[-1]}:
        raise MXNetError(f"--mean and --scale take one number, or one for each of the {pixels.shape[-1]} channels")
    return np.moveaxis((pixels - np.array(options.mean, np.float32)) * np.array(options.scale, np.float32), -1, axis)
