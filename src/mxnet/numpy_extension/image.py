"""`mx.npx.image`: the image operators, and all that `mx.image` has."""

from typing import Any

from mxnet import image as _image
from mxnet.numpy._invoke import functions as _functions

_operator, _operator_names = _functions.namespace(__name__, "_npx__image_")


def __getattr__(name: str) -> Any:
    return _operator(name) if name.startswith("_") or name in _operator_names() else getattr(_image, name)


def __dir__() -> list[str]:
    return sorted({*_operator_names(), *dir(_image)})
