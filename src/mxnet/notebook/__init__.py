"""Tables and live charts of training, for Jupyter."""

from mxnet.notebook import callback

__all__ = ["callback"]
