"""The operator table. Each module here enters one family of operators, and is imported when the table needs it."""

from mxnet._ops.schema import OPERATORS, Operator, lookup

# Apache MXNet, installed over regluon, replaces mxnet/__init__.py and then fails on its way through here.
from mxnet._support import installation  # noqa: F401

__all__ = ["OPERATORS", "Operator", "lookup"]
