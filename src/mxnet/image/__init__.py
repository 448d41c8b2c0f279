"""Reading, resizing and augmenting images, and iterating over collections of them. Needs the `image` extra."""

# ruff: noqa: F401, F403
from mxnet.image import detection, image
from mxnet.image.augmenters import *
from mxnet.image.detection import *
from mxnet.image.image import *
from mxnet.image.iterators import *

det = detection
