"""Export of models to ONNX, and import from it."""

from mxnet.onnx.exporting import export_model
from mxnet.onnx.importing import get_model_metadata, import_model, import_to_gluon

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]
