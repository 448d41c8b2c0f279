"""Partitioning back ends, written in Python."""

from mxnet.symbol.backends import Backend, NodeInfo, operators, register_backend

__all__ = ["Backend", "NodeInfo", "operators", "register_backend"]
