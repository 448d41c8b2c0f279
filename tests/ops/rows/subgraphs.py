"""Operators that hold a graph."""

from ops.table import Elsewhere

ROWS = [Elsewhere("_CachedOp", "symbol/test_cached_op.py")]
