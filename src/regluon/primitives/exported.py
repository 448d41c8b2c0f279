"""The primitive that only an exported graph may hold."""

from __future__ import annotations

from regluon.ir import Primitive, TensorType
from regluon.ir.records import record


@record
class OnnxOperator(Primitive):
    """An operator that ONNX has, by its name there, in place of a host step."""

    kind: str
    attributes: tuple[tuple[str, object], ...]
    result: TensorType

    @property
    def pure(self) -> bool:
        """It has no evaluation, and this keeps it from being computed at export."""
        return False

    def infer(self, *operands: TensorType) -> TensorType:
        return self.result
