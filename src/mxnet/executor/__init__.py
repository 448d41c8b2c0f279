"""Executors: symbols bound to arrays."""

from mxnet.executor.executor import Executor

__all__ = ["Executor"]
