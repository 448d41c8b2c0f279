"""The functions of `nd.contrib` that arrange their arguments for AdamW's and LAMB's operators."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet.ndarray.dispatch import functions
from mxnet.ndarray.ndarray import NDArray

__all__ = ["adamw_update", "multi_adamw_update", "multi_lamb_update"]
__all__ += ["mp_adamw_update", "multi_mp_adamw_update", "multi_mp_lamb_update"]

Arrays = Sequence[NDArray]
Results = NDArray | list[NDArray]
Numbers = Sequence[float]


def _as_array(scale: NDArray | float, weight: NDArray) -> NDArray:
    if isinstance(scale, NDArray):
        return scale.as_in_context(weight.context)
    return NDArray.wrap(np.array([scale], np.float32), weight.context)


def _adamw(op: str, arrays: Arrays, scale: NDArray | float, *settings: object, **kwargs: object) -> Results:
    names = "lr", "eta", "beta1", "beta2", "epsilon", "wd", "clip_gradient", "out", "name"
    return functions[op](*arrays, _as_array(scale, arrays[0]), **dict(zip(names, settings)), **kwargs)


def _interleaved(*columns: Arrays) -> list[NDArray]:
    return [array for row in zip(*columns, strict=True) for array in row]


# fmt: off
def adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray,
    rescale_grad: NDArray | float, lr: float, eta: float, *args: object, **kwargs: object,
) -> Results:
    """One step of Adam with decoupled weight decay, all scaled by `eta`. A scale of 0, NaN or infinity skips it."""
    return _adamw("_adamw_update", (weight, grad, mean, var), rescale_grad, lr, eta, *args, **kwargs)


def mp_adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, weight32: NDArray,
    rescale_grad: NDArray | float, lr: float, eta: float, *args: object, **kwargs: object,
) -> Results:
    """`adamw_update` through a master copy."""
    return _adamw("_mp_adamw_update", (weight, grad, mean, var, weight32), rescale_grad, lr, eta, *args, **kwargs)


def multi_adamw_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, rescale_grad: NDArray | float,
    lrs: Numbers, wds: Numbers, etas: Numbers, out: object = None, name: str = "", size: int = 0, **kwargs: object,
) -> Results:
    """`adamw_update` for several weights."""
    inputs = *_interleaved(weights, grads, mean, var), _as_array(rescale_grad, weights[0])
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights))
    return functions["_multi_adamw_update"](*inputs, out=out, **kwargs)


def multi_mp_adamw_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, weights32: Arrays, rescale_grad: NDArray | float,
    lrs: Numbers, wds: Numbers, etas: Numbers, out: object = None, name: str = "", size: int = 0, **kwargs: object,
) -> Results:
    """`mp_adamw_update` for several weights."""
    inputs = *_interleaved(weights, grads, mean, var, weights32), _as_array(rescale_grad, weights[0])
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights))
    return functions["_multi_mp_adamw_update"](*inputs, out=out, **kwargs)


def multi_lamb_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays,
    step_count: Numbers, lrs: Numbers, wds: Numbers, out: object = None, num_tensors: int = 0, **kwargs: object,
) -> Results:
    """One step of LAMB for several weights."""
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights))
    return functions["_multi_lamb_update"](*_interleaved(weights, grads, mean, var), out=out, **kwargs)


def multi_mp_lamb_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, weights32: Arrays,
    step_count: Numbers, lrs: Numbers, wds: Numbers, out: object = None, num_tensors: int = 0, **kwargs: object,
) -> Results:
    """`multi_lamb_update` through master copies."""
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights))
    return functions["_multi_mp_lamb_update"](*_interleaved(weights, grads, mean, var, weights32), out=out, **kwargs)
# fmt: on
