"""The fully connected layer, and the matrix products of attention."""

from __future__ import annotations

import math

from mxnet._ops.layer import Layer, biased, expect_rank, expect_shape, expect_weight_dtype, misfit
from mxnet._ops.schema import Operator, PartialShape, attr, operator
from mxnet._ops.shape_rules import SameShape, merge, with_size
from regluon import primitives as P
from regluon.ir import GraphError, Shape, Value
from regluon.primitives.normalization import widened


@operator("FullyConnected")
class FullyConnected(Layer):
    """`data @ weight.T + bias`. With `flatten` each sample is one row; without, each vector on the last axis is."""

    mixes_dtypes = False
    inputs = ("data", "weight", "bias")
    num_hidden: int = attr(minimum=1)
    no_bias: bool = False
    flatten: bool = True

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:2] if self.no_bias else self.inputs

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        expect_rank(data, 1)
        features = math.prod(data[1:]) if self.flatten else data[-1]
        return {"weight": (self.num_hidden, features)} | ({} if self.no_bias else {"bias": (self.num_hidden,)})

    def relate(self, data: PartialShape, output: PartialShape) -> tuple[PartialShape, PartialShape]:
        if not self.flatten:
            leading = merge(with_size(data, -1, None), with_size(output, -1, None))
            return merge(data, leading), merge(output, with_size(leading, -1, self.num_hidden))
        output = merge(output, (data[0] if data else None, self.num_hidden))
        return with_size(data, 0, output[0] if output else None), output

    def rows(self, data: Value, weight: Value) -> Value:
        """The data, checked against the weight's shape, with the features on its last axis."""
        units, features = self.parameter_shapes(data.shape)["weight"]
        if weight.ndim == 2 and weight.shape[0] == units and weight.shape[1] != features:
            where = "over all axes but the first" if self.flatten and data.ndim != 2 else "on its last axis"
            raise misfit(features, f"features {where}", "weight", weight.shape[1])
        expect_shape("weight", weight, units, features)
        return P.reshape(data, (data.shape[0], weight.shape[1])) if self.flatten else data

    def lower(self, data: Value, weight: Value, bias: Value | None = None) -> Value:
        data = self.rows(data, weight)
        expect_weight_dtype(data, weight)
        columns = P.transpose(weight)
        out = P.matmul(data, columns, wide=True) if data.ndim > 1 else P.matmul(data[None], columns, wide=True)[0]
        if bias is not None and bias.shape != (self.num_hidden, 1):
            expect_shape("bias", bias, self.num_hidden)
        return biased(out, bias and P.reshape(bias, (self.num_hidden,)), data.dtype)


@operator("_contrib_div_sqrt_dim")
class DivSqrtDim(SameShape):
    """Divide by the square root of the last axis's length."""

    def lower(self, data: Value) -> Value:
        expect_rank(data.shape, 1)
        return _scaled(data)


def _scaled(x: Value) -> Value:
    wide = widened(x)
    return P.cast(wide * P.rsqrt(P.size_value(x.shape[-1], wide.dtype)), x.dtype)


class Attention(Operator):
    """Base of products of projections that are laid out as (length, batch, heads * projections * depth)."""

    heads: int = attr(minimum=1)

    def projection(self, packed: Value, which: int, count: int) -> Value:
        """One of `count` interleaved projections, as (batch, heads, length, depth)."""
        expect_shape("a projection", packed, "length", "batch", "features")
        length, batch, features = packed.shape
        if features % (self.heads * count):
            raise GraphError(f"{features} features do not divide into {count} projections of {self.heads} heads")
        parts = P.reshape(packed, (length, batch, self.heads, count, features // (self.heads * count)))
        return P.transpose(parts[:, :, :, which], (1, 2, 0, 3))

    def scores(self, queries: Value, keys: Value) -> Value:
        batch, heads, length, depth = queries.shape
        expect_shape("the keys, by head,", keys, batch, heads, "length", depth)
        return P.reshape(P.matmul(_scaled(queries), P.moveaxis(keys, 2, 3)), (batch * heads, length, keys.shape[2]))

    def mix(self, attention: Value, values: Value, wide: bool = False) -> Value:
        batch, heads, length, depth = values.shape
        expect_shape("attention", attention, batch * heads, "queries", length)
        mixed = P.matmul(P.reshape(attention, (batch, heads, *attention.shape[1:])), values, wide=wide)
        return P.reshape(P.moveaxis(mixed, 2, 0), (attention.shape[1], batch, heads * depth))


@operator("_contrib_interleaved_matmul_selfatt_qk")
class SelfAttentionScores(Attention):
    """Scaled query-key products, (batch * heads, length, length), from each head's queries, keys and values."""

    inputs = ("queries_keys_values",)

    def lower(self, packed: Value) -> Value:
        return self.scores(self.projection(packed, 0, 3), self.projection(packed, 1, 3))


@operator("_contrib_interleaved_matmul_selfatt_valatt")
class SelfAttentionMix(Attention):
    """The values of self-attention, weighted by `attention`: (length, batch, heads * depth)."""

    inputs = ("queries_keys_values", "attention")

    def lower(self, packed: Value, attention: Value) -> Value:
        return self.mix(attention, self.projection(packed, 2, 3))


@operator("_contrib_interleaved_matmul_encdec_qk")
class CrossAttentionScores(Attention):
    """Scaled products of queries with another sequence's keys: (batch * heads, queries, keys)."""

    inputs = ("queries", "keys_values")

    def lower(self, queries: Value, packed: Value) -> Value:
        return self.scores(self.projection(queries, 0, 1), self.projection(packed, 0, 2))


@operator("_contrib_interleaved_matmul_encdec_valatt")
class CrossAttentionMix(Attention):
    """Another sequence's values, weighted by `attention`: (queries, batch, heads * depth)."""

    inputs = ("keys_values", "attention")

    def lower(self, packed: Value, attention: Value) -> Value:
        return self.mix(attention, self.projection(packed, 1, 2))
