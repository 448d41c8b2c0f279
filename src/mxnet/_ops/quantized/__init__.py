"""Operators on integers that stand for real numbers."""

from mxnet._ops.quantized import attention, conversions, entropy, fused, layers  # noqa: F401
