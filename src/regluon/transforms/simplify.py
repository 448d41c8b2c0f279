"""Local identities. With the rewrite driver they also give constant folding, common subexpressions and dead code."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from regluon import primitives as P
from regluon.dtypes import is_float, is_half
from regluon.ir import Graph, Rule, Shape, TensorType, Value, hint, rewrite, same, transform
from regluon.primitives.assembly import Concat, Pad
from regluon.primitives.constants import Full
from regluon.primitives.elementwise import Cast, Pointwise, Where, multiply_add
from regluon.primitives.matmul import MatMul
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Broadcast, Reshape, Slice, Transpose, Windows, inverse, permute, replaced
from regluon.transforms.batching import end_to_end

NARROW = 8
"""An innermost axis shorter than this fills too little of a vector to be worth making contiguous."""
FEWEST_JOINED = 6

_POWERS: dict[float | None, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    -1: lambda x: 1 / x,
    0.5: P.sqrt,
    -0.5: P.rsqrt,
    0.75: lambda x: P.sqrt(x) * P.sqrt(P.sqrt(x)),
    -0.75: lambda x: 1 / (P.sqrt(x) * P.sqrt(P.sqrt(x))),
}


def _number(value: Value) -> float | None:
    return value.op.scalar.item() if isinstance(value.op, Full) else None


def fold_scalars(value: Value) -> Value | None:
    scalars = [operand.op.scalar for operand in value.inputs if isinstance(operand.op, Full)]
    if len(scalars) < len(value.inputs):
        return None
    with np.errstate(all="ignore"):
        return Full(np.asarray(value.op.evaluate(*scalars), value.dtype).tobytes(), value.type)()


def view_of_scalar(value: Value) -> Value | None:
    source = value.inputs[0].op
    return Full(source.bits, value.type)() if isinstance(source, Full) else None


def drop_neutral_operand(value: Value) -> Value | None:
    """x + 0 becomes x, which keeps the sign of a negative zero."""
    match value:
        case Value(Pointwise("add" | "multiply" as name), (a, b)):
            neutral = int(name == "multiply")
            return a if _number(b) == neutral else b if _number(a) == neutral else None
        case Value(Pointwise("subtract" | "divide" as name), (a, b)) if _number(b) == int(name == "divide"):
            return a
    return None


def cheapen_power(value: Value) -> Value | None:
    """Changes rounding, and the root of minus infinity to NaN."""
    match value:
        case Value(Pointwise("power"), (x, exponent)) if is_float(x.dtype) and _number(exponent) in _POWERS:
            return _POWERS[_number(exponent)](x)
    return None


def skip_widening(value: Value) -> Value | None:
    """A 16-bit float is the same number in float32, so a cast from there may as well start from it."""
    match value:
        case Value(Cast(dtype), (Value(Cast(wide), (x,)),)) if is_half(x.dtype) and wide == np.float32:
            return P.cast(x, dtype)
    return None


def cast_in_source_order(value: Value) -> Value | None:
    """A narrow layer's weight gradient is rounded as it comes out of its product, before it is transposed."""
    match value:
        case Value(Cast(dtype), (Value(Transpose() as transpose, (x,)),)) if is_half(dtype) or is_half(x.dtype):
            return transpose(P.cast(x, dtype))
    return None


def compute_before_broadcast(value: Value) -> Value | None:
    """Work whose operands all repeat along an axis is done once for that axis."""
    if not all(isinstance(operand.op, Broadcast | Full) for operand in value.inputs):
        return None
    shape = P.broadcast_shapes(*[x.inputs[0].shape for x in value.inputs if isinstance(x.op, Broadcast)])
    if not any(same(small, 1) and not same(large, 1) for small, large in zip(shape, value.shape)):
        return None
    operands = [
        Full(x.op.bits, TensorType(shape, x.dtype))() if isinstance(x.op, Full) else P.broadcast_to(x.inputs[0], shape)
        for x in value.inputs
    ]
    return P.broadcast_to(value.op(*operands), value.shape)


def merge_views(value: Value) -> Value | None:
    match value:
        case Value(Transpose(outer), (Value(Transpose(inner), (source,)),)):
            return P.transpose(source, permute(inner, outer))
        case Value(Reshape(shape), (Value(Reshape(), (source,)),)):
            return P.reshape(source, shape)
        case Value(Broadcast(shape), (Value(Broadcast(), (source,)),)):
            return P.broadcast_to(source, shape)
        case Value(Transpose(axes), (Value(Broadcast(), (source,)),)):
            return P.broadcast_to(P.transpose(source, axes), value.shape)
    return None


def transpose_of_units(value: Value) -> Value | None:
    """Moving axes of length 1 is a reshape, which fusion sees through."""
    match value:
        case Value(Transpose(axes), (source,)):
            moved = [axis for axis in axes if not same(source.shape[axis], 1)]
            if moved == sorted(moved):
                return P.reshape(source, value.shape)
    return None


def reduce_of_units(value: Value) -> Value | None:
    return value.inputs[0] if same(value.shape, value.inputs[0].shape) else None


def pad_in_source_order(value: Value) -> Value | None:
    """An image of a few channels is padded plane by plane, as it is stored."""
    match value:
        case Value(Pad() as pad, (Value(Transpose(axes), (source,)),)) if hint(value.shape[-1]) < NARROW:
            if hint(source.shape[-1]) >= NARROW:
                return P.transpose(pad.permuted(inverse(axes))(source), axes)
    return None


def pool_slices_at_once(value: Value) -> Value | None:
    """A max-feature-map, the larger of two slices of the channels, joins a pooling whose windows do not overlap."""
    match value:
        case Value(Windows() as windows, (Value(Pointwise("maximum"), (Value(Slice()) as a, Value(Slice()) as b)),)):
            if same(windows.kernel, windows.strides):
                return P.maximum(windows(a), windows(b))
    return None


def transpose_product(value: Value) -> Value | None:
    """A dense layer's weight gradient comes out in the order in which the weight is stored."""
    match value:
        case Value(Transpose((1, 0)), (Value(MatMul() as product, (Value(Transpose(), (a,)), b)),)):
            return product(P.transpose(b), a)
        case Value(
            Transpose((1, 0)), (Value(Cast(dtype), (Value(MatMul() as product, (Value(Transpose(), (a,)), b)),)),)
        ):
            return P.cast(product(P.transpose(b), a), dtype)
    return None


def split_product_batch(value: Value) -> Value | None:
    """Attention merges its batch and head axes after a transpose, which takes a copy. Keeping them apart takes none."""
    for operand in value.inputs if value.ndim == 3 and value.inputs[1].ndim == 3 else ():
        merged = operand.inputs[0] if isinstance(operand.op, Transpose) and operand.op.axes[0] == 0 else operand
        match merged:
            case Value(Reshape(shape), (Value(Transpose(axes)) as source,)) if len(axes) == 4:
                if same(shape, (source.shape[0] * source.shape[1], *source.shape[2:])):
                    return P.reshape(value.op(*[_split_batch(x, source.shape[:2]) for x in value.inputs]), value.shape)
    return None


def _split_batch(x: Value, batch: Shape) -> Value:
    if isinstance(x.op, Transpose) and x.op.axes == (0, 2, 1):
        return P.transpose(_split_batch(x.inputs[0], batch), (0, 1, 3, 2))
    return P.reshape(x, (*batch, *x.shape[1:]))


def slice_of_piece(value: Value) -> Value | None:
    """A slice that takes back exactly one operand of a concatenation is that operand."""
    (source,) = value.inputs
    if isinstance(source.op, Concat) and isinstance(value.op, Slice) and len(source.inputs) <= 16:
        for region, piece in zip(source.op.regions(*[piece.shape for piece in source.inputs]), source.inputs):
            if all(same(a, b) for a, b in zip(vars(region).values(), vars(value.op).values())):
                return piece
    return None


def join_rows(value: Value) -> Value | None:
    """Evenly spaced rows of one array that are concatenated, as a rolled recurrence's are, are one slice of it."""
    pieces, first = value.inputs, 0
    if len(pieces) < FEWEST_JOINED or not isinstance(value.op, Concat):
        return None
    for move, run in itertools.groupby(map(_move_between, pieces, pieces[1:])):
        last = first + len(list(run))
        if move and (count := last + 1 - first) >= FEWEST_JOINED:
            (axis, gap), row = move, _unreshaped(pieces[first])
            starts, steps, shape = vars(row.op).values()
            rows = Slice(starts, replaced(steps, axis, gap), replaced(shape, axis, count))(*row.inputs)
            stack = P.reshape(P.moveaxis(rows, axis, 0), (count, *pieces[first].shape))
            return P.concat([*pieces[:first], end_to_end(stack, value.op.axis), *pieces[last + 1 :]], value.op.axis)
        first = last
    return None


def _unreshaped(value: Value) -> Value:
    return value.inputs[0] if isinstance(value.op, Reshape) else value


def _move_between(piece: Value, following: Value) -> tuple[int, int] | None:
    """The axis and the distance from one row to the next, if both pieces are like rows of one array."""
    match _unreshaped(piece), _unreshaped(following):
        case Value(Slice() as a, source), Value(Slice() as b, other) if source == other:
            moves = [(axis, y - x) for axis, (x, y) in enumerate(zip(a.starts, b.starts)) if not same(x, y)]
            are_alike = same((a.steps, a.shape, piece.shape), (b.steps, b.shape, following.shape))
            if are_alike and len(moves) == 1 and isinstance(moves[0][1], int) and same(a.shape[moves[0][0]], 1):
                return moves[0]
    return None


_ELEMENTWISE = (fold_scalars, compute_before_broadcast)
RULES: dict[type, tuple[Rule, ...]] = {
    Pointwise: (fold_scalars, drop_neutral_operand, cheapen_power, compute_before_broadcast),
    Cast: (*_ELEMENTWISE, skip_widening),
    Where: _ELEMENTWISE,
    Reshape: (view_of_scalar, merge_views),
    Transpose: (view_of_scalar, merge_views, transpose_product),
    MatMul: (split_product_batch,),
    Broadcast: (view_of_scalar, merge_views),
    Slice: (view_of_scalar, slice_of_piece),
    Concat: (join_rows,),
    Reduce: (reduce_of_units,),
}
LATE_RULES = RULES | {
    Transpose: (*RULES[Transpose], transpose_of_units),
    Cast: (*RULES[Cast], cast_in_source_order),
    Pad: (pad_in_source_order,),
    Windows: (pool_slices_at_once,),
}


def join_multiply_add(graph: Graph) -> Graph:
    """Changes rounding. It is decided here, not in kernels, so that a value is the same wherever it is computed."""
    outputs = set(graph.outputs)

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        for at, term in enumerate(node.inputs) if node.op is P.add and is_float(node.dtype) else ():
            if term.op is P.multiply and len(graph.users[term]) == 1 and term not in outputs:
                return Value(multiply_add, (*operands[at].inputs, operands[1 - at]), node.type)
        return None

    return transform(graph, visit)


def simplify(graph: Graph) -> Graph:
    return rewrite(graph, RULES)


def simplify_late(graph: Graph) -> Graph:
    """Also applies the rules that would hide transposes from the layout pass."""
    return rewrite(graph, LATE_RULES)
