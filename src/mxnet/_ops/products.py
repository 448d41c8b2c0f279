"""Matrix products."""

from __future__ import annotations

import functools
import math
from typing import Literal

from mxnet._ops.common import ShapeConvention, expect
from mxnet._ops.schema import Operator, PartialShape, attr, operator
from mxnet._ops.shape_rules import is_whole, merge
from regluon import primitives as P
from regluon.ir import Value


def transposed(matrices: Value, really: bool = True) -> Value:
    return P.moveaxis(matrices, -1, -2) if really else matrices


class Product(Operator):
    mixes_dtypes = False
    inputs = ("lhs", "rhs")
    transpose_a: bool = False
    transpose_b: bool = False
    forward_stype: Literal["csr", "default", "row_sparse"] | None = None


@operator("dot")
class Dot(Product, ShapeConvention):
    """Sums over the last axis of lhs and the first of rhs. Transposing an operand takes the axis at its other end."""

    def lower(self, lhs: Value, rhs: Value) -> Value:
        expect(lhs.ndim and rhs.ndim, "scalars have no axis to sum over")
        lhs = P.moveaxis(lhs, 0, -1) if self.transpose_a else lhs
        rhs = P.moveaxis(rhs, -1, 0) if self.transpose_b else rhs
        (*rows, depth), (other_depth, *columns) = lhs.shape, rhs.shape
        expect(depth == other_depth, f"the axes to sum over have lengths {depth} and {other_depth}")
        product = P.matmul(P.reshape(lhs, (math.prod(rows), depth)), P.reshape(rhs, (depth, math.prod(columns))))
        return self.boxed(P.reshape(product, rows + columns))


@operator("batch_dot")
class BatchDot(Product):
    """A matrix product over the last two axes, for each position along the others."""

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        """As in MXNet, nothing follows until the sizes of the matrices are known."""
        lhs, rhs = inputs
        if lhs and rhs and is_whole(lhs[-2:] + rhs[-2:]):
            rows, columns = lhs[-1 if self.transpose_a else -2], rhs[-2 if self.transpose_b else -1]
            batch = merge(lhs[:-2], rhs[:-2], outputs[0] and outputs[0][:-2]) or ()
            inputs[:], outputs[0] = (batch + lhs[-2:], batch + rhs[-2:]), (*batch, rows, columns)

    def lower(self, lhs: Value, rhs: Value) -> Value:
        expect(lhs.ndim == rhs.ndim >= 3, "the operands must have one rank, of at least 3")
        expect(lhs.shape[:-2] == rhs.shape[:-2], "the operands must agree in all but their last two axes")
        return P.matmul(transposed(lhs, self.transpose_a), transposed(rhs, self.transpose_b))


@operator("khatri_rao")
class KhatriRao(Operator):
    """The Kronecker product of matching columns of matrices."""

    variadic = "num_args"
    num_args: int = attr(minimum=1)

    def lower(self, *matrices: Value) -> Value:
        fits = all(x.ndim == 2 and x.shape[1] == matrices[0].shape[1] for x in matrices)
        expect(fits, "the inputs must be matrices with equally many columns")
        return functools.reduce(
            lambda a, b: P.reshape(a[:, None] * b[None], (a.shape[0] * b.shape[0], a.shape[1])), matrices
        )
