"""The error classes. Operators here raise Python's errors directly, so there are no messages to map to classes."""

from mxnet.base import MXNetError

__all__ = ["InternalError", "MXNetError"]


class InternalError(MXNetError):
    """A fault in the library itself. Programs name it in `except` clauses."""
