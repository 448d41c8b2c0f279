"""Which kernel does each step."""

from __future__ import annotations

import math

from regluon.cpu.body import BodyBuilder
from regluon.cpu.border import launch_border
from regluon.cpu.depthwise import launch_depthwise, launch_depthwise_gradient
from regluon.cpu.detection import RegionMaxima, Suppression
from regluon.cpu.direct import launch_direct
from regluon.cpu.launch import Launch
from regluon.cpu.linalg import LARGEST_FACTORED, CholeskyFactor, Elimination, PivotProduct, Substitution
from regluon.cpu.nest import launch_nest
from regluon.cpu.planar import launch_planar
from regluon.cpu.procedures import launch_items
from regluon.cpu.product import launch_product
from regluon.cpu.region_mean import launch_region_mean
from regluon.cpu.running_sums import launch_running_sums
from regluon.cpu.sorting import HeapSelection, Ranking
from regluon.cpu.target import Target
from regluon.cpu.tile_convolution import launch_convolution, launch_filters
from regluon.cpu.tile_gradient import launch_gradient
from regluon.cpu.transposition import launch_transposition
from regluon.cpu.words import launch_zip
from regluon.ir import Shape, hint, same
from regluon.plan.regions import Region, merged
from regluon.plan.steps import Border, Chain, Step
from regluon.primitives.detection import RegionMax, Survivors
from regluon.primitives.indexing import CumSum, ScatterAdd
from regluon.primitives.linalg import Cholesky, LogDeterminant, Solve, TriangularSolve
from regluon.primitives.lowered import (
    Copy,
    Depthwise,
    DepthwiseGradient,
    DirectConv,
    Fused,
    PanelProduct,
    PartialReduce,
    PlanarConv,
    PlanarGradient,
    Smallest,
)
from regluon.primitives.procedures import Procedure
from regluon.primitives.region_mean import RegionMean, RegionSpread
from regluon.primitives.tiled import TileConv, TileFilters, TileGradient
from regluon.primitives.views import permute

SHORT_ROW_BYTES = 256
_FACTORIZATIONS = {Cholesky: CholeskyFactor(), Solve: Elimination(), LogDeterminant: PivotProduct()}


def select_kernel(step: Step, target: Target) -> Launch | None:
    """None for a step that has no kernel, and is left to NumPy."""
    match step.op:
        case Fused():
            return _fused(step.op, step, target)
        case Copy():
            regions = step.reads[0], step.writes[0]
            return launch_zip(*regions) or launch_transposition(*regions, target) or _copy(*regions, target)
        case Border(inside):
            return launch_border(inside, step.reads[0], step.writes[0])
        case ScatterAdd(axis):
            builder = BodyBuilder(step.reads[0].shape)
            builder.store(builder.load(step.reads[0]), step.writes[0], axis, builder.load(step.reads[1]))
            return launch_nest(builder, target)
        case CumSum(axis):
            return launch_running_sums(axis, step.reads[0], step.writes[0], target)
        case Procedure():
            return _procedure(step.op, [*step.reads, *step.writes], target)
    return None


def _procedure(op: Procedure, regions: list[Region], target: Target) -> Launch | None:
    shape = [hint(size) for size in regions[0].shape]
    match op:
        case DepthwiseGradient():
            return launch_depthwise_gradient(op, regions, target)
        case PlanarConv() | PlanarGradient():
            return launch_planar(op, regions)
        case TileFilters():
            return launch_filters(op, *regions)
        case TileGradient():
            return launch_gradient(op, regions, target)
        case Smallest(count, descending) if same(count, regions[0].shape[1]):
            return launch_items(Ranking(descending), regions, shape[1] * (8 + shape[1] / 8))
        case Smallest(count, descending):
            return launch_items(HeapSelection(descending), regions, shape[1] / 2 + 500 * hint(count))
        case Survivors(threshold, enough):
            return launch_items(Suppression(threshold, enough), regions, shape[2] ** 2)
        case RegionMax(cells, scale):
            return launch_items(RegionMaxima(scale), regions, 4 * math.prod(cells) * shape[3])
        case RegionMean() | RegionSpread():
            return launch_region_mean(op, regions, target)
        case TriangularSolve(lower):
            width = hint(regions[1].shape[2])
            registers = 4 if width > 2 * target.lanes(regions[1].buffer.dtype.itemsize) else 1
            return launch_items(Substitution(lower, registers), regions, shape[1] ** 2 * (1 + width / 16))
        case Cholesky() | Solve() | LogDeterminant():
            if all(isinstance(size, int) and size <= LARGEST_FACTORED for x in regions for size in x.shape[1:]):
                return launch_items(_FACTORIZATIONS[type(op)], regions, shape[1] ** 2 * (16 + shape[1] / 4))
    return None


def _copy(source: Region, result: Region, target: Target) -> Launch:
    if _has_short_rows(source):
        order = sorted(range(len(source.shape)), key=lambda axis: -hint(source.strides[axis]))
        source, result = (
            x._replace(shape=permute(x.shape, order), strides=permute(x.strides, order)) for x in (source, result)
        )
    builder = BodyBuilder(result.shape)
    builder.store(builder.load(source), result)
    return launch_nest(builder, target)


def _has_short_rows(region: Region) -> bool:
    """Such a region is read in the order in which it is stored: scattered writes cost less than scattered reads."""
    axes = merged(region.shape, [region.strides])
    if not axes or min(hint(axis.strides[0]) for axis in axes) <= 0:
        return False
    return same(axes[-1].strides[0], 1) and hint(axes[-1].length) * region.buffer.dtype.itemsize <= SHORT_ROW_BYTES


def _fused(op: Fused, step: Step, target: Target) -> Launch:
    # Each part of a partial reduction has the shape of the whole reduction's result.
    writes, part_size = list(step.writes), 0
    for at, output in enumerate(op.body.outputs):
        if isinstance(output.op, PartialReduce):
            writes[at] = writes[at]._replace(shape=writes[at].shape[1:], strides=writes[at].strides[1:])
            part_size = math.prod(writes[at].shape)
    builder, reads = BodyBuilder.of(op.body, op.shape, step.reads, writes), dict(zip(op.body.inputs, step.reads))
    for node in op.body.nodes:
        if isinstance(node.op, PanelProduct):
            return launch_product(node.op, reads[node.inputs[0]], reads[node.inputs[1]], builder, target)
        if isinstance(node.op, Depthwise):
            return launch_depthwise(node.op, reads[node.inputs[0]], reads[node.inputs[1]], builder, target)
        if isinstance(node.op, DirectConv):
            return launch_direct(node.op, reads[node.inputs[0]], reads[node.inputs[1]], builder, target)
        if isinstance(node.op, TileConv):
            return launch_convolution(node.op, [reads[x] for x in node.inputs], builder, target)
    return launch_nest(builder, target, op.axes, op.parts, part_size)


def describe(step: Step) -> str:
    """What a step does and to which shape, for profiles. A product also shows the axes that it sums over."""
    if isinstance(step.op, Chain):
        return f"chain in {sum(series.count for series in step.op.series)} parts"
    if not isinstance(step.op, Fused):
        return f"{step.op.name} {_shape_text(step.writes[0].shape)}" if step.writes else step.op.name
    names, summed = [], ""
    for node in step.op.body.nodes:
        if isinstance(node.op, PanelProduct):
            summed = f" over {_shape_text(node.inputs[0].shape[-node.op.depth :])}"
        elif isinstance(node.op, DirectConv):
            summed = f" over {_shape_text((*node.op.windows.kernel, node.inputs[0].shape[-1] // node.op.groups))}"
        names.append(node.op.name)
    return f"{'+'.join(dict.fromkeys(x for x in names if x != 'broadcast'))} {_shape_text(step.op.shape)}{summed}"


def _shape_text(shape: Shape) -> str:
    return "x".join(str(dim) for dim in shape if not same(dim, 1)) or "1"
