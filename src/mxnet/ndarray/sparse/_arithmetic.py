"""Arithmetic that stays sparse where it can, whichever side its sparse operand is on."""

from __future__ import annotations

from mxnet._ops import methods
from mxnet._ops.functions import Function
from mxnet.ndarray import helpers
from mxnet.ndarray.sparse._arrays import BaseSparseNDArray


def _arithmetic(on_dense: Function, operation: methods.Binary) -> Function:
    def function(lhs: helpers.Operand, rhs: helpers.Operand) -> helpers.Operand:
        if isinstance(rhs, BaseSparseNDArray):
            return rhs._combine(operation, lhs, reflected=True)
        return on_dense(lhs, rhs)

    function.__name__ = function.__qualname__ = on_dense.__name__
    function.__doc__ = on_dense.__doc__
    return function


add, subtract = _arithmetic(helpers.add, methods.ADD), _arithmetic(helpers.subtract, methods.SUBTRACT)
multiply, divide = _arithmetic(helpers.multiply, methods.MULTIPLY), _arithmetic(helpers.divide, methods.DIVIDE)
