"""The functions of `nd.contrib` that arrange their arguments for the operators of AdamW, LAMB and their relatives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from mxnet.ndarray.dispatch import functions
from mxnet.ndarray.ndarray import NDArray

__all__ = ["adamw_update", "multi_adamw_update", "multi_lamb_update"]
__all__ += ["mp_adamw_update", "multi_mp_adamw_update", "multi_mp_lamb_update"]
__all__ += ["adabelief_update", "multi_adabelief_update", "multi_lans_update"]
__all__ += ["mp_adabelief_update", "multi_mp_adabelief_update", "multi_mp_lans_update"]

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
def _scaled_update(
    op: str,
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray,
    rescale_grad: NDArray | float, lr: float, eta: float, *args: object, **kwargs: object,
) -> Results:
    """One step, all scaled by `eta`. A `rescale_grad` of 0, NaN or infinity skips it."""
    return _adamw(op, (weight, grad, mean, var), rescale_grad, lr, eta, *args, **kwargs)


def _mp_scaled_update(
    op: str,
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, weight32: NDArray,
    rescale_grad: NDArray | float, lr: float, eta: float, *args: object, **kwargs: object,
) -> Results:
    """The same through a master copy."""
    return _adamw(op, (weight, grad, mean, var, weight32), rescale_grad, lr, eta, *args, **kwargs)


def _multi_scaled_update(
    op: str,
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, rescale_grad: NDArray | float,
    lrs: Numbers, wds: Numbers, etas: Numbers, out: object = None, name: str = "", size: int = 0, **kwargs: object,
) -> Results:
    """The same for several weights."""
    inputs = *_interleaved(weights, grads, mean, var), _as_array(rescale_grad, weights[0])
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights))
    return functions[op](*inputs, out=out, **kwargs)


def _multi_mp_scaled_update(
    op: str,
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, weights32: Arrays, rescale_grad: NDArray | float,
    lrs: Numbers, wds: Numbers, etas: Numbers, out: object = None, name: str = "", size: int = 0, **kwargs: object,
) -> Results:
    """The same for several weights, through master copies."""
    inputs = *_interleaved(weights, grads, mean, var, weights32), _as_array(rescale_grad, weights[0])
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights))
    return functions[op](*inputs, out=out, **kwargs)


def _multi_layerwise_update(
    op: str,
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays,
    step_count: Numbers, lrs: Numbers, wds: Numbers, out: object = None, num_tensors: int = 0, **kwargs: object,
) -> Results:
    """One step for several weights, each in proportion to its norm."""
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights))
    return functions[op](*_interleaved(weights, grads, mean, var), out=out, **kwargs)


def _multi_mp_layerwise_update(
    op: str,
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, weights32: Arrays,
    step_count: Numbers, lrs: Numbers, wds: Numbers, out: object = None, num_tensors: int = 0, **kwargs: object,
) -> Results:
    """The same through master copies."""
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights))
    return functions[op](*_interleaved(weights, grads, mean, var, weights32), out=out, **kwargs)
# fmt: on


adamw_update = partial(_scaled_update, "_adamw_update")
mp_adamw_update = partial(_mp_scaled_update, "_mp_adamw_update")
multi_adamw_update = partial(_multi_scaled_update, "_multi_adamw_update")
multi_mp_adamw_update = partial(_multi_mp_scaled_update, "_multi_mp_adamw_update")
adabelief_update = partial(_scaled_update, "_adabelief_update")
mp_adabelief_update = partial(_mp_scaled_update, "_mp_adabelief_update")
multi_adabelief_update = partial(_multi_scaled_update, "_multi_adabelief_update")
multi_mp_adabelief_update = partial(_multi_mp_scaled_update, "_multi_mp_adabelief_update")
multi_lamb_update = partial(_multi_layerwise_update, "_multi_lamb_update")
multi_mp_lamb_update = partial(_multi_mp_layerwise_update, "_multi_mp_lamb_update")
multi_lans_update = partial(_multi_layerwise_update, "_multi_lans_update")
multi_mp_lans_update = partial(_multi_mp_layerwise_update, "_multi_mp_lans_update")
