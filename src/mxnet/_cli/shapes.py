"""Finding input shapes that fit a model's weights, since its files do not record any."""

from __future__ import annotations

import argparse
import itertools
from typing import Any

from mxnet._cli.console import note, progress
from mxnet._cli.model import Model, Shapes, listed
from mxnet._explain.text import shape_text
from mxnet._graph.node import Node
from mxnet._graph.shapes import declared_shape, is_whole
from mxnet.base import MXNetError

_SIDES = tuple(
    dict.fromkeys((224, 299, 227, 112, 128, 96, 100, 256, 300, 32, 28, 64, *range(48, 641, 16), *range(1, 64)))
)
"""Of square images, the usual ones first."""
_SEQUENCE_LENGTHS = (128, 384, 512, 64, 32)
_MOST_TRIALS = 300
_FIRST_LAYERS = ("Convolution", "Convolution_v1", "Deconvolution", "FullyConnected", "dot", "Embedding")


def chosen_shapes(model: Model, options: argparse.Namespace) -> Shapes:
    """The shapes that the options give, and for other inputs the first that fit."""
    given = model.assign(options.shape)
    shapes = find_shapes(model, given, options.batch)
    if assumed := [f"{name}={shape_text(shape)}" for name, shape in shapes.items() if name not in given]:
        note(f"assuming {' '.join(assumed)}; --shape gives others")
    return shapes


def find_shapes(model: Model, given: Shapes, batch: int) -> Shapes:
    missing = [name for name in model.inputs if name not in given]
    if not missing:
        model.all_shapes(given)
        return given
    choices = [[(batch, *sample) for sample in _sample_shapes(model, name)] for name in missing]
    with progress("looking for input shapes that fit"):
        for trial in itertools.islice(itertools.product(*choices), _MOST_TRIALS):
            shapes = given | dict(zip(missing, trial))
            if model.fits(shapes):
                return shapes
    raise MXNetError(f"cannot work out the shape of {listed(missing)}; give it as --shape {missing[0]}=1,...")


def _sample_shapes(model: Model, name: str) -> list[tuple[int, ...]]:
    """Shapes without a batch axis to try for an input, going by the first layer with weights that it reaches."""
    reached = {node for node in model.graph.variables if node.name == name}
    declared = declared_shape(next(iter(reached)))
    if declared and is_whole(sample := declared[1:]):
        return [sample]
    for node in model.graph.nodes:
        if node.op and node.inputs and node.inputs[0][0] in reached:
            if node.op.name in _FIRST_LAYERS:
                return _taken_by(node, model)
            reached.add(node)
    return [()]


def _taken_by(layer: Node, model: Model) -> list[tuple[int, ...]]:
    op: Any = layer.op
    weight = model.weights.get(layer.inputs[1][0].name)
    if op.name == "Embedding":
        return [(length,) for length in _SEQUENCE_LENGTHS]
    if op.name in ("FullyConnected", "dot"):
        return [] if weight is None else [(weight.shape[1 if op.name != "dot" else -op.transpose_b],)]
    if weight is None:
        counts = [3, 1]
    else:
        counts = [weight.shape[0] if op.name == "Deconvolution" else weight.shape[op.channel_axis()] * op.num_group]
    spaces = [(side,) * len(op.kernel) for side in _SIDES]
    return [shape for space in spaces for count in counts for shape in ((count, *space), (*space, count))]


def channel_axis(shape: tuple[int, ...]) -> int | None:
    """Where a batch of images has its channels, or None if the shape is not of one."""
    return None if len(shape) != 4 else 3 if shape[3] in (1, 3, 4) and shape[1] > 4 else 1
