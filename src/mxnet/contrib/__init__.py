"""The contributed operators, at the paths that older programs use."""

from mxnet.contrib import ndarray, onnx, symbol

nd, sym = ndarray, symbol

__all__ = ["nd", "ndarray", "onnx", "sym", "symbol"]
