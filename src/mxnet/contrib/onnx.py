"""ONNX export, at the path that older programs use."""

from mxnet._support.absent import refuse_names
from mxnet.onnx import export_model, get_model_metadata

__all__ = ["export_model", "get_model_metadata"]
__getattr__ = refuse_names(__name__, "regluon exports to ONNX, but does not import from it")
