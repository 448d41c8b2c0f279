"""MXNet 1's path to sampling at a stride."""

from mxnet.gluon.data.sampler import IntervalSampler

__all__ = ["IntervalSampler"]
