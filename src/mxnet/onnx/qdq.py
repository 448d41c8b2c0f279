"""Quantized operators in ONNX's QDQ form: float operators between DequantizeLinear and QuantizeLinear.

Runtimes recognise that pattern, and compute it with integers again.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._ops.dense import FullyConnected
from mxnet._ops.quantized.base import Operand, QuantizedOperator, predict
from mxnet._ops.quantized.conversions import Dequantize, QuantizeCalibrated, Requantize
from mxnet._ops.quantized.fused import FusedLayer, follow
from mxnet._ops.quantized.layers import QuantizedEmbedding
from mxnet._ops.quantized.values import Quantized, gain_for, known, rounded
from mxnet._ops.schema import FLOAT32, Operator, attr
from regluon import primitives as P
from regluon.ir import Scope, TensorType, Value
from regluon.primitives.exported import OnnxOperator
from regluon.primitives.narrow import INT32, UINT8, is_byte

_SMALLEST_SCALE = 1e-20
"""Runtimes divide by scales, and by products of them."""


def _linear(kind: str, x: Value, steps: Value, integers: np.dtype, result: np.dtype, axis: int = 0) -> Value:
    """`steps` is one number, or one for each place on `axis`."""
    scale = P.maximum(P.reshape(steps, ()) if steps.size == 1 else steps, _SMALLEST_SCALE)
    attributes = (("axis", axis),) if scale.ndim else ()
    return OnnxOperator(kind, attributes, TensorType(x.shape, result))(x, scale, P.full(scale.shape, 0, integers))


def _dequantized(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    return _linear("DequantizeLinear", operand.values, operand.step, operand.values.dtype, FLOAT32)


def _quantized(real: Value, like: Quantized) -> Quantized:
    dtype = like.values.dtype
    if not is_byte(dtype):
        return like._replace(values=rounded(real * gain_for(like.step), dtype))
    return like._replace(values=_linear("QuantizeLinear", real, like.step, dtype, dtype))


def _layer(op: FusedLayer, operands: Sequence[Operand]) -> Value:
    """The layer with its BatchNorm in the weights' scales, which must be positive, and in a float bias."""
    named = dict(zip(op.operand_names(), operands))
    weight, steps, bias = op.filters(named)
    signs = P.cast(P.sign(steps), weight.dtype)
    weight = weight * P.reshape(signs, (signs.size, *[1] * (weight.ndim - 1)))
    axis = int(isinstance(op.layer, FullyConnected))  # A matrix is stored as MatMul takes it.
    real = _linear("DequantizeLinear", P.moveaxis(weight, 0, axis), P.absolute(steps), weight.dtype, FLOAT32, axis)
    layer = type(op.layer)(**op.layer.attributes() | {"no_bias": False})
    out = predict(layer, _dequantized(named["data"]), P.moveaxis(real, axis, 0), bias)
    return follow(op.steps, out, _dequantized(named.get("sum", named["data"])))


class _QdqForm(Operator):
    """Stands for `inner`. Where that gives int32 for another to narrow, this gives the real numbers."""

    inner: Operator = attr(parser=lambda op: op)
    is_narrowed: bool

    def __init__(self, inner: Operator, is_narrowed: bool) -> None:
        super().__init__(inner=inner, is_narrowed=is_narrowed)
        vars(self)["name"] = inner.name

    def input_names(self) -> tuple[str, ...]:
        return self.inner.input_names()

    def output_names(self) -> tuple[str, ...]:
        return self.inner.output_names()

    def lower(self, *inputs: Value, scope: Scope) -> Sequence[Value]:
        op, data = self.inner, inputs[0]
        if data.dtype == FLOAT32 and isinstance(op, Dequantize):
            return (data,)
        if data.dtype == FLOAT32 and isinstance(op, Requantize):
            op, inputs = QuantizeCalibrated(**op.attributes()), inputs[:1]
        usual = op.apply(inputs, scope)  # This checks the inputs, and gives the result's dtype and range.
        if isinstance(op, QuantizedOperator):
            operands = op.operands(inputs)
            real = _layer(op, operands) if isinstance(op, FusedLayer) else op.real(list(map(_dequantized, operands)))
        elif isinstance(op, QuantizeCalibrated) and data.dtype == FLOAT32:
            real = data
        elif isinstance(op, Dequantize) and is_byte(data.dtype) and _starts_at_zero(*inputs):
            real = _dequantized(op.operand(*inputs))
        else:
            return usual
        stays_real = len(usual) == 1 or (usual[0].dtype == INT32 and self.is_narrowed)
        return (real, *usual[1:]) if stays_real else _quantized(real, Quantized(*usual))


def _starts_at_zero(data: Value, low: Value, high: Value) -> bool:
    return data.dtype != UINT8 or known(P.minimum(low, 0)) == 0


def _has_form(op: Operator) -> bool:
    """A table's rows are gathered as the integers that they are."""
    if isinstance(op, QuantizedOperator):
        return bool(op.quantized_names()) and not isinstance(op, QuantizedEmbedding)
    return isinstance(op, QuantizeCalibrated | Requantize | Dequantize)


def in_qdq_form(graph: SourceGraph) -> SourceGraph:
    """The graph with a stand-in for each operator that has a QDQ form."""

    def rule(node: Node, inputs: tuple[Entry, ...]) -> Sequence[Entry] | None:
        if node.op is None or not _has_form(node.op):
            return None
        is_narrowed = all(
            reader and isinstance(reader.op, Requantize | Dequantize) for reader in graph.readers[node, 0]
        )
        return Node(_QdqForm(node.op, is_narrowed), node.name, {}, inputs, node.line).outputs

    return graph.rewrite(rule)
