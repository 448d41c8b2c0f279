"""The arrays that a network learns, and dictionaries of them."""

from mxnet.gluon.parameter.dictionary import ParameterDict
from mxnet.gluon.parameter.parameter import Constant, DeferredInitializationError, Parameter, tensor_types

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]
