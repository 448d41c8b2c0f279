"""The typed, immutable graph, with its rewrite driver, verifier and printer."""

# ruff: noqa: F401
from regluon.ir.dims import Dim, Expr, Shape, Sizes, Symbols, ceil_div, evaluate, hint, same
from regluon.ir.graph import (
    Built,
    Graph,
    GraphError,
    Input,
    Operand,
    Output,
    Primitive,
    TensorType,
    Value,
    placeholder,
    unpack,
)
from regluon.ir.interpret import call_state, interpret, resolve, using_state
from regluon.ir.origin import Origin
from regluon.ir.rewrite import Rule, inline, rewrite, transform
from regluon.ir.scope import Scope
from regluon.ir.verify import show, verify
