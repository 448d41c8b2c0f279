"""Each primitive without subgraphs as JAX operations, with the meaning that its `evaluate` defines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regluon.ir import Primitive, TensorType, Value
from regluon.primitives.assembly import Concat, Interleave, Pad
from regluon.primitives.constants import INDEX, Constant, Full, Iota
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.elementwise import Cast, Pointwise, Where
from regluon.primitives.host import After
from regluon.primitives.indexing import ArgSort, CumSum, Gather, ScatterAdd
from regluon.primitives.matmul import MatMul
from regluon.primitives.pooling import Pool
from regluon.primitives.reduction import Reduce, identity
from regluon.primitives.views import Broadcast, Reshape, Slice, Transpose, Windows, replaced

Array = jax.Array


class Arithmetic(NamedTuple):
    """How products are computed."""

    precision: lax.Precision
    """DEFAULT lets a GPU round float32 operands to TensorFloat-32."""
    on_gpu: bool
    """There, cuDNN takes no integers and rounds sums of 16-bit products to 16 bits, and float32 division is loose."""


def convert(x: Array, dtype: np.dtype) -> Array:
    """XLA saturates, which is right for 64 bits. Narrower integers wrap from there."""
    if jnp.issubdtype(x.dtype, jnp.floating) and dtype.kind in "iu":
        x = lax.convert_element_type(x, np.uint64 if dtype == np.uint64 else np.int64)
    return lax.convert_element_type(x, dtype)


def _divide(a: Array, b: Array) -> Array:
    if a.dtype.kind in "iu":
        return jnp.where(b == 0, b, lax.div(a, b))
    # XLA multiplies by the reciprocal of a divisor that it sees to repeat, after which 49 / 49 is not 1.
    return lax.div(a, lax.select(lax.ne(a, a), a, b))


def corrected(quotient: Array, a: Array, b: Array) -> Array:
    """One step of Newton's method. A GPU's quotient can be two units in the last place out, even where it is whole."""
    correction = _divide(a - quotient * b, b)
    return lax.select(lax.is_finite(correction) & (correction != 0), quotient + correction, quotient)


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind not in "iu":
        return lax.pow(a, b)

    def square(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        result, factor, exponent = state
        return jnp.where(exponent & 1, result * factor, result), factor * factor, exponent >> 1

    result, _, _ = lax.fori_loop(0, 8 * a.dtype.itemsize, square, (jnp.ones_like(a), a, jnp.where(b < 0, b & 1, b)))
    return jnp.where((b < 0) & (jnp.abs(a) != 1), 0, result)


_POINTWISE: dict[str, Callable[..., Array]] = {
    "subtract": lax.sub,
    "negative": lax.neg,
    "equal": lax.eq,
    "not_equal": lax.ne,
    "less": lax.lt,
    "less_equal": lax.le,
    **{name: getattr(lax, name) for name in ("exp", "log", "sqrt", "tanh", "floor", "bitwise_and", "bitwise_xor")},
    "divide": _divide,
    "power": _power,
    "relu": lambda x: lax.max(x, np.zeros((), x.dtype)),
    "sigmoid": lax.logistic,
    "erf": lax.erf,
    "multiply_add": lambda a, b, c: a * b + c,
}
"""The others are `jax.numpy`'s functions of the same names, which take several times longer to trace."""
_COMBINERS = {"add": lax.add, "multiply": lax.mul, "maximum": lax.max, "minimum": lax.min}


def _combiner(op: Pointwise, dtype: np.dtype) -> Callable[[Array, Array], Array]:
    if dtype.kind == "b":
        return lax.bitwise_or if op.label in ("add", "maximum") else lax.bitwise_and
    return _COMBINERS[op.label]


def _neutral(op: Pointwise, dtype: np.dtype) -> np.ndarray:
    return np.array(identity(op, dtype), dtype)


def _slice(op: Slice, x: Array) -> Array:
    lasts = [start + (count - 1) * step for start, step, count in zip(op.starts, op.steps, op.shape)]
    stops = [end + 1 for end in map(max, op.starts, lasts)]
    forward = lax.slice(x, list(map(min, op.starts, lasts)), stops, list(map(abs, op.steps)))
    return lax.rev(forward, [axis for axis, step in enumerate(op.steps) if step < 0])


def _pad(op: Pad, x: Array) -> Array:
    fill = np.full((), op.fill, x.dtype)
    if x.size == 0:
        return lax.broadcast(fill, op.shape)
    axes = zip(op.starts, op.steps, x.shape, op.shape)
    return lax.pad(x, fill, [(at, size - at - (count - 1) * step - 1, step - 1) for at, step, count, size in axes])


def _interleave(op: Interleave, pieces: Sequence[Array]) -> Array:
    longest, rank = pieces[0].shape, len(op.shape)
    even = [jnp.pad(piece, [(0, most - own) for most, own in zip(longest, piece.shape)]) for piece in pieces]
    order = [axis for place in range(rank) for axis in (rank + place, place)]
    woven = jnp.stack(even).reshape(*op.steps, *longest).transpose(order)
    return lax.slice(woven.reshape([count * step for count, step in zip(longest, op.steps)]), [0] * rank, op.shape)


def _windows(op: Windows, x: Array) -> Array:
    rank = len(op.kernel)
    for axis in reversed(range(rank)):
        starts, taps = np.arange(op.positions[axis]) * op.strides[axis], np.arange(op.kernel[axis]) * op.dilation[axis]
        x = jnp.take(x, starts[:, None] + taps, axis + 1, mode="clip")
    return x.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1)


def _pool(op: Pool, x: Array) -> Array:
    neutral, geometry = _neutral(op.combine, x.dtype), op.geometry
    padded = lax.pad(x, neutral, [(0, 0, 0), *((low, high, 0) for low, high in geometry.padding), (0, 0, 0)])
    window, strides, dilation = ((1, *sizes, 1) for sizes in (op.kernel, geometry.strides, geometry.dilation))
    return lax.reduce_window(padded, neutral, _combiner(op.combine, x.dtype), window, strides, "VALID", None, dilation)


def _gather(x: Array, indices: Array, axis: int) -> Array:
    return jnp.take_along_axis(x, jnp.clip(indices, 0, x.shape[axis] - 1), axis, mode="promise_in_bounds")


def _adjoint(linear: Callable[[Array], Array], operand: TensorType, grad: Array) -> Array:
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(*operand))(grad)[0]


def _scatter_add(op: ScatterAdd, updates: Array, indices: Array) -> Array:
    if updates.dtype == bool:
        return _scatter_add(op, updates.astype(np.int32), indices) > 0
    result = TensorType(replaced(updates.shape, op.axis, op.length), updates.dtype)
    return _adjoint(lambda x: _gather(x, indices, op.axis), result, updates)


def _convolution(op: Conv | ConvData | ConvFilter, result: TensorType, a: Array, b: Array, how: Arithmetic) -> Array:
    conv = op if isinstance(op, Conv) else op.conv
    rank, geometry = conv.geometry.rank, conv.geometry
    if result.dtype.kind in "iu":
        dtype = np.dtype(np.float64) if how.on_gpu else result.dtype
    else:
        dtype = np.dtype(a.dtype) if how.on_gpu else result.dtype
    a, b, wide = convert(a, dtype), convert(b, dtype), TensorType(result.shape, dtype)
    data = (0, rank + 1, *range(1, rank + 1))
    layout = lax.ConvDimensionNumbers(data, (rank + 1, rank, *range(rank)), data)

    def correlate(x: Array, w: Array) -> Array:
        return lax.conv_general_dilated(
            x, w, geometry.strides, geometry.padding, None, geometry.dilation, layout, conv.groups, 1, how.precision
        )

    if isinstance(op, ConvData):
        return convert(_adjoint(lambda x: correlate(x, b), wide, a), result.dtype)
    if isinstance(op, ConvFilter):
        return convert(_adjoint(lambda w: correlate(a, w), wide, b), result.dtype)
    return convert(correlate(a, b), result.dtype)


def _matmul(result: TensorType, a: Array, b: Array, how: Arithmetic) -> Array:
    batch = range(b.ndim - 2)
    if result.dtype.kind == "i":  # Bytes may differ in sign.
        a, b = convert(a, result.dtype), convert(b, result.dtype)
    axes = ((a.ndim - 1,), (b.ndim - 2,)), (batch, batch)
    return lax.dot_general(a, b, axes, how.precision, result.dtype)


_SUMS = MatMul | Conv | ConvData | ConvFilter | ScatterAdd


def translate(node: Value, operands: Sequence[Array], how: Arithmetic) -> Array:
    """A node's result, from its operands'. Its sizes are numbers."""
    op: Primitive = node.op
    if node.size == 0 or (isinstance(op, _SUMS) and operands[0].size == 0):
        return jnp.zeros(node.shape, node.dtype)
    match op, operands:
        case Full() as op, ():
            return lax.broadcast(op.scalar, node.shape)
        case Constant(array), ():
            return jnp.asarray(array)
        case Iota(start, length), ():
            return lax.iota(INDEX, int(length)) + int(start)
        case Pointwise(label) as op, (a, b) if label in _COMBINERS:
            return _combiner(op, node.dtype)(a, b)
        case Pointwise("divide"), (a, b) if how.on_gpu and node.dtype == np.float32:
            return corrected(_divide(a, b), a, b)
        case Pointwise(label), _:
            return (_POINTWISE.get(label) or getattr(jnp, label))(*operands)
        case Cast(dtype), (x,) if x.dtype == bool:
            # XLA turns a product with a converted boolean into a choice, after which 0 * inf is 0.
            return lax.select(x, jnp.ones(x.shape, dtype), jnp.zeros(x.shape, dtype))
        case Cast(dtype), (x,):
            return convert(x, dtype)
        case Where(), (condition, a, b):
            return lax.select(condition, a, b)
        case After(), (x, _):
            return x
        case Reshape(shape), (x,):
            return lax.reshape(x, shape)
        case Transpose(axes), (x,):
            return lax.transpose(x, axes)
        case Broadcast(shape), (x,):
            return lax.broadcast_in_dim(x, shape, range(len(shape)))
        case Slice() as op, (x,):
            return _slice(op, x)
        case Windows() as op, (x,):
            return _windows(op, x)
        case Concat(axis), _:
            return lax.concatenate(operands, axis)
        case Pad() as op, (x,):
            return _pad(op, x)
        case Interleave() as op, _:
            return _interleave(op, operands)
        case Reduce(combine, axes), (x,):
            return lax.reduce(x, _neutral(combine, x.dtype), _combiner(combine, x.dtype), axes).reshape(node.shape)
        case Pool() as op, (x,):
            return _pool(op, x)
        case Gather(axis), (x, indices):
            return _gather(x, indices, axis)
        case ScatterAdd() as op, (updates, indices):
            return _scatter_add(op, updates, indices)
        case ArgSort(axis), (x,):
            return jnp.argsort(x, axis, stable=True).astype(INDEX)
        case CumSum(axis), (x,):
            return jnp.cumsum(x, axis).astype(x.dtype)
        case MatMul(), (a, b):
            return _matmul(node.type, a, b, how)
        case (Conv() | ConvData() | ConvFilter()) as op, (a, b):
            return _convolution(op, node.type, a, b, how)
    raise NotImplementedError(f"{node.op.name} has no translation to XLA")
