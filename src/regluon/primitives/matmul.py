"""Matrix products. Like convolutions, they give the `accumulator` type of their operands."""

from __future__ import annotations

import math

import numpy as np

from regluon.ir import GraphError, Primitive, TensorType, Value
from regluon.ir.records import record
from regluon.primitives.elementwise import cast
from regluon.primitives.narrow import accumulator, can_multiply, multiply_matrices
from regluon.primitives.views import broadcast_shapes, broadcast_to, moveaxis, reshape


@record
class MatMul(Primitive):
    """[*batch, m, k] by [*batch, k, n], or [*rows, k] by one matrix [k, n]."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        ranks_fit = len(a.shape) >= 2 and (len(b.shape) == 2 or (len(b.shape) > 2 and a.shape[:-2] == b.shape[:-2]))
        if not ranks_fit or a.shape[-1] != b.shape[-2] or not can_multiply(a.dtype, b.dtype):
            raise GraphError(f"cannot multiply matrices {a} and {b}")
        return TensorType((*a.shape[:-1], b.shape[-1]), accumulator(a.dtype))

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return multiply_matrices(a, b)

    def vjp(self, grad: Value, out: Value, a: Value, b: Value) -> tuple[Value, Value]:
        grad = cast(grad, a.dtype)
        of_a = cast(self(grad, moveaxis(b, -1, -2)), a.dtype)
        if b.ndim == 2:
            a, grad = (reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])) for x in (a, grad))
        return of_a, cast(self(moveaxis(a, -1, -2), grad), b.dtype)

    def expand(self, a: Value, b: Value) -> Value:
        if b.ndim == 2:
            columns = reshape(moveaxis(b, 0, 1), (1,) * (a.ndim - 1) + b.shape[::-1])
        else:
            columns = moveaxis(b, -1, -2)[..., None, :, :]
        return Contract(1)(a[..., None, :], columns)


@record
class Contract(Primitive):
    """The sum of lhs * rhs over their last `depth` axes; the other axes broadcast.

    Every product and convolution expands to this, over views of its operands. Made after autodiff.
    """

    depth: int

    def infer(self, lhs: TensorType, rhs: TensorType) -> TensorType:
        kept = len(lhs.shape) - self.depth
        if lhs.shape[kept:] != rhs.shape[kept:] or not can_multiply(lhs.dtype, rhs.dtype):
            raise GraphError(f"cannot contract {lhs} and {rhs} over {self.depth} axes")
        return TensorType(broadcast_shapes(lhs.shape[:kept], rhs.shape[:kept]), accumulator(lhs.dtype))

    def evaluate(self, lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        kept = lhs.ndim - self.depth
        shape = np.broadcast_shapes(lhs.shape[:kept], rhs.shape[:kept])
        # One matrix product: the axes that only lhs has are its rows, and those that only rhs has its columns.
        rows = [axis for axis in range(kept) if rhs.shape[axis] == 1]
        columns = [axis for axis in range(kept) if lhs.shape[axis] == 1 and axis not in rows]
        batch = [axis for axis in range(kept) if axis not in rows + columns]
        order, summed = batch + rows + columns, list(range(kept, lhs.ndim))
        b, m, n = (math.prod(shape[axis] for axis in axes) for axes in (batch, rows, columns))
        k = math.prod(lhs.shape[kept:])
        left, right = lhs.transpose(order + summed).reshape(b, m, k), rhs.transpose(order + summed).reshape(b, n, k)
        product = multiply_matrices(left, right.swapaxes(1, 2))
        return product.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def matmul(a: Value, b: Value, *, wide: bool = False) -> Value:
    """As NumPy's, for operands of at least two dimensions. If `wide`, the sums stay in the accumulator's type."""
    if a.ndim < 2 or b.ndim < 2 or not (a.dtype == b.dtype or wide):
        raise GraphError(f"cannot multiply matrices {a.type} and {b.type}")
    if b.ndim > 2:
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    sums = MatMul()(a, b)
    return sums if wide else cast(sums, a.dtype)
