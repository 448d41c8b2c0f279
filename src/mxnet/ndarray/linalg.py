"""Linear algebra on batches of matrices."""

from mxnet.ndarray.dispatch import functions as _functions

__getattr__, __dir__ = _functions.namespace(__name__, "_linalg_")
