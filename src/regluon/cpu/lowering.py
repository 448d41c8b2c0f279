"""The passes that know the machine, in their order: from a differentiated graph to a fused one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from regluon import primitives as P
from regluon import settings
from regluon.cpu.depthwise import choose_depthwise
from regluon.cpu.narrowing import expand_narrow_products, suit_operands
from regluon.cpu.packing import pack_operands
from regluon.cpu.planar import keep_planar
from regluon.cpu.requantization import round_directly, sum_bytes_in_windows
from regluon.cpu.sorting import choose_sorts
from regluon.cpu.target import Target
from regluon.cpu.thin import choose_direct
from regluon.cpu.winograd import winograd
from regluon.ir import Graph, Value, hint, transform
from regluon.ir.rewrite import map_subgraphs
from regluon.primitives.control import Cond, Scan
from regluon.primitives.host import After
from regluon.primitives.indexing import ScatterAdd
from regluon.primitives.matmul import Contract
from regluon.primitives.reduction import Reduce, identity
from regluon.transforms.fusion import fuse, split_reductions
from regluon.transforms.invariants import cannot_raise, hoist_invariants, invariant_values
from regluon.transforms.layout import sink_transposes
from regluon.transforms.pipeline import expand_products, nested, optimize_for_any_device, run_passes
from regluon.transforms.simplify import join_multiply_add, simplify_late
from regluon.transforms.subsampling import subsample_early


def optimize(graph: Graph, training: bool, target: Target) -> Graph:
    """Settle the layout, and expand products, convolutions and pooling by the best method for each."""
    graph = optimize_for_any_device(run_passes(graph, nested(suit_operands(target, training))))
    expansion = nested(choose_direct(target)), nested(choose_depthwise(target)), nested(expand_products)
    if not settings.enabled("simplify"):
        return run_passes(graph, nested(expand_narrow_products(target)), *expansion)
    graph = run_passes(graph, nested(choose_sorts), keep_planar, nested(sink_transposes))
    graph = run_passes(graph, nested(subsample_early), nested(expand_narrow_products(target)))
    if settings.enabled("winograd"):
        graph = run_passes(graph, winograd(training, target))
    return run_passes(
        graph,
        *expansion,
        nested(sum_bytes_in_windows),
        nested(simplify_late),
        nested(round_directly),
        nested(join_multiply_add),
    )


def _is_empty(value: Value) -> bool:
    return not value.is_tuple and not all(map(hint, value.shape)) and value.size == 0


def pack(graph: Graph, invariant_inputs: Sequence[Value], target: Target) -> Graph:
    """Pack the operands of contractions, outside the loops that they do not change in. Drops what needs no kernel."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | Sequence[Value] | None:
        op = node.op
        if isinstance(op, After):
            return operands[0]
        if isinstance(op, Scan):
            return hoist_invariants(
                replace(op, body=pack(op.body, op.body.inputs[op.carries + op.sequences :], target)), operands
            )
        if isinstance(op, Cond):
            return map_subgraphs(op, lambda branch: pack(branch, (), target))(*operands)
        if operands and _is_empty(node):
            return P.zeros_like(node)
        if isinstance(op, Reduce | Contract | ScatterAdd) and operands[0].size == 0:
            return P.full_like(node, identity(op.combine, node.dtype) if isinstance(op, Reduce) else 0)
        return None

    def pack_products(whole: Graph) -> Graph:
        whole = transform(whole, visit)
        return pack_operands(whole, invariant_values(whole, invariant_inputs, cannot_raise), target)

    return run_passes(graph, pack_products)


def finish(graph: Graph) -> Graph:
    return run_passes(graph, nested(split_reductions), nested(fuse))
