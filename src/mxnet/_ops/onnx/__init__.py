"""The operator that imported ONNX models are made of. Running it does not need the `onnx` package."""

from __future__ import annotations

import json

import numpy as np

from mxnet._ops.common import numbered
from mxnet._ops.schema import Dtypes, Operator, attr, operator
from regluon.ir import Scope, Value


@operator("_onnx")
class Imported(Operator):
    """One ONNX node, together with the nodes that compute its constants and sizes. `graph` holds them as JSON.

    Sizes are found again at each lowering, so a model that computes them from its inputs takes any size.
    """

    variadic = "num_args"
    num_args: int = attr(minimum=0)
    graph: str
    dtypes: tuple[np.dtype, ...]
    """Of the outputs."""
    constants: tuple[int, ...] = ()
    """The inputs that are stored with the weights, but not trained."""

    @property
    def auxiliary(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"arg{at}" for at in self.constants)

    def output_names(self) -> tuple[str, ...]:
        return numbered(len(self.dtypes)) if len(self.dtypes) > 1 else ("output",)

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return self.dtypes

    def lower(self, *inputs: Value, scope: Scope) -> list[Value]:
        from mxnet._ops.onnx.table import Body  # Few programs need it, and every one imports this.

        return Body(json.loads(self.graph), {}, scope)(*inputs)
