"""The public operators, without the helpers that mx.nd puts in front of some."""

from mxnet.ndarray.dispatch import functions as _functions

__getattr__, __dir__ = _functions.namespace(__name__)
