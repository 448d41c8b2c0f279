"""The operators whose names start with an underscore."""

from mxnet.ndarray._pictures import *  # noqa: F403
from mxnet.ndarray.dispatch import functions as _functions
from mxnet.ndarray.ndarray import NDArray as _NDArray

__getattr__, __dir__ = _functions.namespace(__name__, "_")


def _set_value(src: float, out: _NDArray, name: str | None = None) -> _NDArray:
    """Fill `out` with a number."""
    out[:] = src
    return out
