"""Operators written in Python, and questions about the built-in ones."""

# ruff: noqa: F401
from mxnet.operator._catalogue import (
    OperatorArguments,
    get_all_registered_operators,
    get_all_registered_operators_grouped,
    get_operator_arguments,
)
from mxnet.operator._custom import CustomOp, CustomOpProp, register
from mxnet.operator._legacy import NDArrayOp, NumpyOp, PythonOp
