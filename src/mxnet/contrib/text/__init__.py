"""Counting words, numbering them, and looking up their vectors."""

from mxnet.contrib.text import embedding, utils, vocab

__all__ = ["embedding", "utils", "vocab"]
