"""Operators on integers that stand for real numbers. Those that hold a graph are in `_graph/fused.py`."""

from mxnet._ops.quantized import attention, conversions, entropy, layers  # noqa: F401
