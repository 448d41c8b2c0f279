"""Data sets and samplers for language models."""

from mxnet.gluon.contrib.data import text, vision
from mxnet.gluon.contrib.data.sampler import IntervalSampler

__all__ = ["IntervalSampler", "text", "vision"]
