"""The operator that holds a whole graph."""

from __future__ import annotations

from mxnet._graph import symbol_json
from mxnet._graph.dtypes import infer_dtypes
from mxnet._graph.lowering import lower
from mxnet._graph.node import SourceGraph
from mxnet._graph.shapes import refine
from mxnet._ops.schema import Dtypes, Operator, PartialShape, attr, operator
from mxnet.base import MXNetError
from regluon.ir import Scope, Value


class Flags(Operator):
    """How a cached graph is kept and scheduled. No flag changes a result."""

    static_alloc: bool = False
    static_shape: bool = False
    inline_limit: int = attr(2, minimum=0)
    forward_bulk_size: int = attr(15, minimum=0)
    backward_bulk_size: int = attr(15, minimum=0)
    data_indices: tuple[int, ...] = attr((), minimum=0)
    param_indices: tuple[int, ...] = attr((), minimum=0)
    subgraph: SourceGraph | None = attr(None, parser=lambda text: symbol_json.loads(text) if text else None)
    is_dynamic: bool = False


class CachedOpFlags(Flags):
    """MXNet's flags, and one that its files cannot hold."""

    name = "CachedOp"
    checkpoint: bool = False


@operator("_CachedOp")
class Subgraph(Flags):
    """Applies the graph whose JSON is `subgraph` to inputs given in the order of its `list_inputs()`."""

    variadic = "num_inputs"
    subgraphs: tuple[SourceGraph, ...] = attr((), parser=tuple)

    def __init__(self, **given: object) -> None:
        super().__init__(**given)
        if len(self.subgraphs) + (self.subgraph is not None) != 1:
            raise MXNetError("_CachedOp needs exactly one subgraph")

    @property
    def body(self) -> SourceGraph:
        return self.subgraph or self.subgraphs[0]

    @property
    def auxiliary(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(variable.name for variable in self.body.states)

    @property
    def data_dependent(self) -> bool:  # type: ignore[override]
        return any(node.op and node.op.data_dependent for node in self.body.nodes)

    @property
    def prescribes_gradient(self) -> bool:  # type: ignore[override]
        return self.body.prescribes_gradient

    def input_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.body.variables)

    def output_names(self) -> tuple[str, ...]:
        return tuple(node.output_name(index) for node, index in self.body.heads)

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        refine(self.body, inputs, outputs)

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        return infer_dtypes(self.body, known)[0]

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return infer_dtypes(self.body, inputs)[1]

    def lower(self, *inputs: Value, scope: Scope) -> list[Value]:
        return lower(self.body, inputs, scope)
