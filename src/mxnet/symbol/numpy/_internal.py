"""The operators whose names start with `_npi_`."""

from mxnet.numpy._namespaces import mirror

__getattr__, __dir__ = mirror(__name__, "mxnet.numpy._internal")
