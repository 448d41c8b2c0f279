"""The operators that oneDNN's passes put in place of a convolution or a dense layer and the work that follows it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import ClassVar

from mxnet._ops.common import expect
from mxnet._ops.convolution import Convolution
from mxnet._ops.dense import FullyConnected
from mxnet._ops.layer import expect_floats, expect_shape
from mxnet._ops.normalization import BatchNorm
from mxnet._ops.quantized.base import Fused, Operand, predict, predicting
from mxnet._ops.quantized.layers import Product, filter_axis, integer_sums, scale_and_shift
from mxnet._ops.quantized.values import Quantized, by_filter
from mxnet._ops.schema import FLOAT32, Dtypes, Operator, operator
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Scope, Shape, Value

SUMS = ("elemwise_add", "_npi_add")
_NEVER_NEGATIVE = {"relu", "sigmoid", "softrelu", "square", "sqrt", "exp", "abs"}
_FUNCTIONS = {*_NEVER_NEGATIVE, "tanh", "softsign", "log_sigmoid", "mish", "clip", "leaky", "elu", "selu", "gelu"}
_SCALE_FREE = {"relu", "leaky", "sum"}
"""The steps for which scaling the operands scales the result."""


def function_of(op: Operator) -> str:
    """What an operator computes, whichever of its spellings this is."""
    if op.name in SUMS:
        return "sum"
    return getattr(op, "act_type", op.name.removeprefix("_npi_").removeprefix("_npx_").replace("absolute", "abs"))


def normalizes_filters(norm: BatchNorm, layer: Product) -> bool:
    if not isinstance(layer, Convolution):
        return norm.axis == -1 or (layer.flatten and norm.axis == 1)
    rank = len(layer.kernel) + 2
    return norm.axis in (layer.channel_axis() % rank, layer.channel_axis() % rank - rank)


class FusedLayer(Fused):
    """A layer, perhaps a BatchNorm, and then a chain of elementwise functions with at most one sum among them.

    Quantized, its epilogue is one multiply-add for each sum of products. The ranges, the weights' steps and the
    BatchNorm all go into that scale and shift, which depend on parameters alone.
    """

    layer_type: ClassVar[type[Product]]
    auxiliary = BatchNorm.auxiliary

    def __init__(self, **given: object) -> None:
        super().__init__(**given)
        if len(self.subgraphs) != 1 or len(self.subgraphs[0].heads) != 1:
            raise MXNetError(f"{self.name} needs one subgraph, with one output")
        nodes = [node for node in self.subgraphs[0].nodes if node.op]
        is_chain = all((earlier, 0) in node.inputs for earlier, node in itertools.pairwise(nodes))
        if not (is_chain and nodes and isinstance(nodes[0].op, self.layer_type)):
            raise MXNetError(f"{self.name}: its subgraph is not a chain that starts with a {self.layer_type.name}")
        functions = list(map(function_of, self.steps))
        if set(functions) - {*_FUNCTIONS, "sum"} or functions.count("sum") > 1:
            raise MXNetError(f"{self.name} cannot follow its layer with {', '.join(functions)}")

    @functools.cached_property
    def chain(self) -> list[Operator]:
        return [node.op for node in self.subgraphs[0].nodes if node.op]

    @property
    def layer(self) -> Product:
        assert isinstance(self.chain[0], Product)
        return self.chain[0]

    @property
    def norm(self) -> BatchNorm | None:
        return next((op for op in self.chain[1:2] if type(op) is BatchNorm), None)

    @property
    def steps(self) -> list[Operator]:
        return self.chain[2 if self.norm else 1 :]

    @property
    def takes_sum(self) -> bool:
        """Whether the sum has an operand of its own, and does not add the layer's data."""
        return any(op.name in SUMS for op in self.steps) and not getattr(self, "dedup_sum", False)

    def operand_names(self) -> tuple[str, ...]:
        return self.layer.input_names() + (BatchNorm.inputs[1:] if self.norm else ()) + ("sum",) * self.takes_sum

    def quantized_names(self) -> tuple[str, ...]:
        return ("data", *("sum",) * self.takes_sum) if self.quantized else ()

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        own = self.layer.parameter_shapes(data)
        return {**own, **dict.fromkeys(BatchNorm.inputs[1:], own["weight"][:1]), **super().parameter_shapes(data)}

    def is_unsigned(self, inputs: Dtypes) -> bool:
        last = self.chain[-1]
        return function_of(last) in _NEVER_NEGATIVE or (last.name == "clip" and last.attributes()["a_min"] >= 0)

    def lower(self, *inputs: Value, scope: Scope) -> Operand:
        return super().lower(*inputs, scope=scope) if self.quantized else self.real(inputs, scope)

    def real(self, operands: Sequence[Value], scope: Scope | None = None) -> Value:
        given = dict(zip(self.operand_names(), operands))
        out = predict(self.layer, *(given[name] for name in self.layer.input_names()))
        if self.norm:
            out = self.norm.apply([out, *(given[name] for name in BatchNorm.inputs[1:])], scope or predicting())[0]
        return follow(self.steps, out, given.get("sum", given["data"]))

    def filters(self, operands: Mapping[str, Operand]) -> tuple[Value, Value, Value]:
        """The weights as int8, and for each filter what one step of them stands for and what is added to its sums."""
        weight, bias = operands["weight"], operands.get("bias")
        if isinstance(weight, Quantized):
            integers, scale = weight.values, weight.step
        else:
            expect_floats(weight)
            expect(weight.ndim > 1, "weight should have at least 2 dimensions")
            integers, scale = by_filter(P.cast(weight, FLOAT32))
        count = integers.shape[0]
        shift = P.full((count,), 0, FLOAT32) if bias is None else bias.real() if isinstance(bias, Quantized) else bias
        expect_shape("bias", shift, count)
        if not self.norm:
            return integers, scale, P.cast(shift, FLOAT32)
        expect(normalizes_filters(self.norm, self.layer), "its BatchNorm is not over the layer's filters")
        vectors = [vector for name in BatchNorm.inputs[1:] if isinstance(vector := operands[name], Value)]
        factor, offset = scale_and_shift(self.norm, count, vectors)
        return integers, scale * factor, P.cast(shift, FLOAT32) * factor + offset

    def compute(self, data: Quantized, *others: Operand) -> Operand:
        operands = dict(zip(self.operand_names(), (data, *others)))
        weight, scale, shift = self.filters(operands)
        sums, scale = P.cast(integer_sums(self.layer, data.values, weight), FLOAT32), scale * data.step
        axis, functions = filter_axis(self.layer), list(map(function_of, self.steps))
        addend = operands.get("sum", data)
        assert isinstance(addend, Quantized)
        steps = self.steps
        if functions[-1:] == ["relu"] and self.max_calib_range is not None and not self.gives_floats:
            steps = steps[:-1]  # Narrowing to uint8 does it.

        def scaled(gain: Value | float) -> Value:
            before, after = (gain, 1.0) if _SCALE_FREE.issuperset(functions) else (1.0, gain)
            out = P.moveaxis(sums * (scale * before) + shift * before, -1, axis)
            return follow(steps, out, addend.real(before)) * after

        # An int32 result has room for the products, and for what is added to them.
        added = P.maximum(P.reduce_max(P.absolute(shift)), addend.step * 255)
        return self.finish(scaled, P.maximum(P.reduce_max(P.absolute(scale)), added * 2.0**-29))


def follow(steps: Sequence[Operator], out: Value, addend: Value) -> Value:
    """Apply the steps after a fused layer's BatchNorm to real numbers."""
    for op in steps:
        out = predict(op, out, addend) if op.name in SUMS else predict(op, out)
    return out


@operator("_sg_mkldnn_conv")
class FusedConvolution(FusedLayer):
    """The Convolution in its subgraph, with the BatchNorm, sum and activations there. Its weights are always real."""

    layer_type = Convolution
    with_bn: bool = False
    with_act: bool = False
    with_sum: bool = False
    with_postsum_act: bool = False
    with_relu: bool = False
    with_postsum_relu: bool = False
    dedup_sum: bool = False


@operator("_sg_mkldnn_fully_connected")
class FusedFullyConnected(FusedLayer):
    """The FullyConnected in its subgraph, with the function there. Its weights are real if `channel_wise_quantize`."""

    layer_type = FullyConnected
    with_eltwise: bool = False
    with_relu: bool = False
    channel_wise_quantize: bool | None = None

    def quantized_names(self) -> tuple[str, ...]:
        stored = self.layer.input_names()[1:] if self.quantized and not self.channel_wise_quantize else ()
        return (*super().quantized_names()[:1], *stored, *super().quantized_names()[1:])


@operator("_sg_onednn_conv")
class FusedConvolution2(FusedConvolution):
    """`_sg_mkldnn_conv`, as MXNet 2.0 names it."""


@operator("_sg_onednn_fully_connected")
class FusedFullyConnected2(FusedFullyConnected):
    """`_sg_mkldnn_fully_connected`, as MXNet 2.0 names it."""
