"""Transforms of labelled images."""

from mxnet.gluon.contrib.data.vision.transforms.bbox import *  # noqa: F403
