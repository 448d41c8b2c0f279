"""Every public operator, as a function of symbols."""

from mxnet.symbol.symbol import functions

__getattr__, __dir__ = functions.namespace(__name__)
