"""Cheaper ways between bytes and floats, for the work that lies between quantized products."""

from __future__ import annotations

import math

from regluon import primitives as P
from regluon.cpu.depthwise import before_widening
from regluon.ir import Graph, Value, transform
from regluon.primitives.constants import Full
from regluon.primitives.elementwise import Cast, Pointwise
from regluon.primitives.lowered import Round, Whole
from regluon.primitives.narrow import FLOAT32, INT32, is_byte
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Windows, permute


def sum_bytes_in_windows(graph: Graph) -> Graph:
    """Average pooling reads bytes as they are, so that no copy of them is stored as floats."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        match node.op, operands:
            case Reduce(Pointwise("add"), axes), (Value(Windows() as windows, (image,)) as taps,):
                narrow, terms = before_widening(image), math.prod(permute(taps.shape, axes))
                if node.dtype == FLOAT32 and is_byte(narrow.dtype) and isinstance(terms, int) and terms < 2**16:
                    return P.cast(node.op(P.cast(windows(narrow), INT32)), FLOAT32)
        return None

    return transform(graph, visit)


def round_directly(graph: Graph) -> Graph:
    """Floats that are known to fit an integer type need none of the care that a cast takes."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        match node.op, operands:
            case Cast(dtype), (Value(Whole(), (whole,)),) if dtype == FLOAT32:
                return whole
            case Cast(dtype), (Value(Pointwise("rint"), (x,)),) if is_byte(dtype) and _is_clipped(x):
                return P.cast(Round()(x), dtype)
            case Pointwise("maximum"), (Value(Pointwise("relu"), (x,)) as rectified, Value(Full() as low)):
                return P.maximum(x, 0) if low.scalar <= 0 and rectified.dtype == FLOAT32 else None
        return None

    return transform(graph, visit)


def _is_clipped(x: Value) -> bool:
    """Whether it is a float32 that is held within the reach of bytes."""
    match x.op, x.inputs:
        case Pointwise("minimum"), (Value(Pointwise("maximum"), (_, Value(Full() as low))), Value(Full() as high)):
            return x.dtype == FLOAT32 and -256 <= float(low.scalar) <= float(high.scalar) <= 256
    return False
