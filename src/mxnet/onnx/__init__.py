"""Export of models to ONNX."""

from mxnet._support.absent import refuse_names
from mxnet.onnx.exporting import export_model, get_model_metadata

__all__ = ["export_model", "get_model_metadata"]
__getattr__ = refuse_names(__name__, "regluon exports whatever lowers to its primitives, and imports no ONNX models")
