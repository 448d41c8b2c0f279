"""The operators whose names start with `_npi_`."""

from mxnet.numpy._invoke import functions as _functions

__getattr__, __dir__ = _functions.namespace(__name__, "_npi_")
