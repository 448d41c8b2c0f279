"""MXNet 2.0's loaders of images, and its transforms of images with boxes."""

from mxnet.gluon.contrib.data.vision import transforms  # noqa: F401
from mxnet.gluon.contrib.data.vision.dataloader import *  # noqa: F403
from mxnet.gluon.contrib.data.vision.transforms.bbox import *  # noqa: F403
