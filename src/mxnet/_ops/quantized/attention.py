"""The products of attention, as oneDNN's passes leave them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from mxnet._ops.common import expect
from mxnet._ops.dense import Attention
from mxnet._ops.layer import expect_rank, expect_shape
from mxnet._ops.quantized.base import Fused, Operand, with_bounds
from mxnet._ops.quantized.values import Quantized
from mxnet._ops.schema import FLOAT32, operator
from regluon import primitives as P
from regluon.ir import Dim, Value


class FusedProduct(Fused):
    """Base of products of two arrays, or of two parts of one, which are both data."""

    operands_taken: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.inputs = with_bounds(cls.operands_taken)

    def operand_names(self) -> tuple[str, ...]:
        return self.operands_taken

    def sums(self, operands: Sequence[Value]) -> Value:
        """The product, in the accumulator's dtype."""
        raise NotImplementedError

    def divisor(self, first: Value) -> Dim:
        """The square of what the product is divided by."""
        return 1

    def real(self, operands: Sequence[Value]) -> Value:
        sums = self.sums(operands)
        return P.cast(sums * P.rsqrt(P.size_value(self.divisor(operands[0]), sums.dtype)), operands[0].dtype)

    def compute(self, *operands: Quantized) -> Operand:
        sums = P.cast(self.sums([operand.values for operand in operands]), FLOAT32)
        step = operands[0].step * operands[-1].step * P.rsqrt(P.size_value(self.divisor(operands[0].values), FLOAT32))
        return self.finish(lambda gain: sums * (step * gain), step)


@operator("_sg_mkldnn_selfatt_qk")
class InterleavedScores(FusedProduct, Attention):
    """`interleaved_matmul_selfatt_qk`, of floats or of bytes."""

    operands_taken = ("queries_keys_values",)

    def sums(self, operands: Sequence[Value]) -> Value:
        queries, keys = (self.projection(operands[0], which, 3) for which in (0, 1))
        batch, heads, length, _ = queries.shape
        return P.reshape(P.matmul(queries, P.moveaxis(keys, 2, 3), wide=True), (batch * heads, length, length))

    def divisor(self, first: Value) -> Dim:
        return first.shape[-1] // (3 * self.heads)


@operator("_sg_mkldnn_selfatt_valatt")
class InterleavedMix(FusedProduct, Attention):
    """`interleaved_matmul_selfatt_valatt`, of floats or of bytes."""

    operands_taken = ("queries_keys_values", "attention")

    def sums(self, operands: Sequence[Value]) -> Value:
        return self.mix(operands[1], self.projection(operands[0], 2, 3), wide=True)


class BatchFirst(FusedProduct, Attention):
    """Base of MXNet 2.0's products, whose projections are (batch, length, 3 * heads * depth)."""

    def third(self, packed: Value, which: int) -> Value:
        """The queries, the keys or the values, as (batch, heads, length, depth)."""
        expect_shape("queries_keys_values", packed, "batch", "length", "features")
        batch, length, features = packed.shape
        expect(features % (3 * self.heads) == 0, f"{features} features are not 3 projections of {self.heads} heads")
        parts = P.reshape(packed, (batch, length, 3, self.heads, features // (3 * self.heads)))
        return P.moveaxis(parts[:, :, which], 2, 1)


@operator("_sg_onednn_selfatt_qk")
class BatchFirstScores(BatchFirst):
    """Products of queries and keys, unscaled: (batch, heads, length, length)."""

    operands_taken = ("queries_keys_values",)

    def sums(self, operands: Sequence[Value]) -> Value:
        return P.matmul(self.third(operands[0], 0), P.moveaxis(self.third(operands[0], 1), 2, 3), wide=True)


@operator("_sg_onednn_selfatt_valatt")
class BatchFirstMix(BatchFirst):
    """The values, weighted by `attention`: (batch, length, heads * depth)."""

    operands_taken = ("attention", "queries_keys_values")

    def sums(self, operands: Sequence[Value]) -> Value:
        attention, values = operands[0], self.third(operands[1], 2)
        expect_shape("attention", attention, *values.shape[:2], "queries", values.shape[2])
        mixed = P.moveaxis(P.matmul(attention, values, wide=True), 1, 2)
        return P.reshape(mixed, (*mixed.shape[:2], math.prod(mixed.shape[2:])))


@operator("_sg_onednn_batch_dot")
class BatchProduct(FusedProduct):
    """`batch_dot`, of floats or of bytes."""

    operands_taken = ("lhs", "rhs")
    transpose_a: bool = False
    transpose_b: bool = False
    forward_stype: str | None = None

    def sums(self, operands: Sequence[Value]) -> Value:
        lhs, rhs = operands
        expect_rank(lhs.shape, 3)
        expect_shape("rhs", rhs, *lhs.shape[:-2], "rows", "columns")
        lhs = P.moveaxis(lhs, -1, -2) if self.transpose_a else lhs
        return P.matmul(lhs, P.moveaxis(rhs, -1, -2) if self.transpose_b else rhs, wide=True)
