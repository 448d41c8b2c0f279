"""Image operators on symbols."""

from mxnet.symbol.symbol import functions

__getattr__, __dir__ = functions.namespace(__name__, "_image_")
