"""Stochastic variance-reduced gradients (Johnson and Zhang, 2013)."""

from mxnet.contrib.svrg_optimization import svrg_module

__all__ = ["svrg_module"]
