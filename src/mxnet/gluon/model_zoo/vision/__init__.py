"""Image classifiers. Their published weights expect RGB in [0, 1], standardized by ImageNet's channel statistics."""

# ruff: noqa: F403

from __future__ import annotations

import re

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.model_store import _model_sha1
from mxnet.gluon.model_zoo.vision.alexnet import *
from mxnet.gluon.model_zoo.vision.densenet import *
from mxnet.gluon.model_zoo.vision.inception import *
from mxnet.gluon.model_zoo.vision.mobilenet import *
from mxnet.gluon.model_zoo.vision.resnet import *
from mxnet.gluon.model_zoo.vision.squeezenet import *
from mxnet.gluon.model_zoo.vision.vgg import *

_FAMILIES = rf"{__name__}(\.[a-z]+)?"


def get_model(name: str, **kwargs: object) -> HybridBlock:
    """Build a model by name, such as "resnet50_v1" or "mobilenetv2_1.0".

    `pretrained=True` loads its ImageNet weights onto `ctx`, from the folder `root` or else MXNET_HOME/models, fetching
    them if need be. `classes` sets the number of outputs.
    """
    if name.lower() not in _model_sha1:
        raise ValueError(f"there is no model named {name!r}; choose from {', '.join(_model_sha1)}")
    function = re.sub(r"(?<=[a-z])v(?=\d)", "_v", name.lower()).replace(".", "_")
    return globals()[function](**kwargs)


__all__ = [name for name, value in globals().items() if re.fullmatch(_FAMILIES, getattr(value, "__module__", ""))]
