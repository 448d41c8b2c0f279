"""The operators whose names start with an underscore."""

from mxnet.ndarray._pictures import *  # noqa: F403
from mxnet.ndarray.dispatch import functions as _functions

__getattr__, __dir__ = _functions.namespace(__name__, "_")
