"""Export of graphs to ONNX. It works on primitives, so whatever lowers to them needs no converter of its own."""

from regluon.onnx.builder import OPSET
from regluon.onnx.model import export

__all__ = ["OPSET", "export"]
