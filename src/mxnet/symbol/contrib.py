"""Experimental operators and control flow, on symbols."""

from mxnet.symbol.control_flow import cond, foreach, while_loop  # noqa: F401
from mxnet.symbol.symbol import functions

__getattr__, __dir__ = functions.namespace(__name__, "_contrib_")
