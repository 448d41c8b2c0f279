"""The arithmetic of each optimizer, shared by the update operators and the `Optimizer` classes.

A rule takes a weight, its gradient and its states, and returns the new weight followed by the new states. Its
keyword arguments are the *settings*: scalars that reach the graph as data, so that changing one compiles nothing.
A limit that is switched off is infinite. MXNet adds weight decay before clipping in some rules and after it in others.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import _release as release
from regluon import primitives as P
from regluon.dtypes import promote_types
from regluon.ir import GraphError, Value

Step = tuple[Value, ...]
Rule = Callable[..., Step]

Settings = dict[str, Any]
"""A rule's keyword arguments for several weights: each is one number for all, or a list with one for each."""
Layout = tuple[tuple[str, int | None], ...]
"""The name and list length of each setting."""


def limit(bound: float | None) -> float:
    """An upper limit, which None or a negative number switches off."""
    return math.inf if bound is None or bound < 0 else bound


def layout_of(settings: Settings) -> Layout:
    return tuple((name, len(value) if isinstance(value, list) else None) for name, value in settings.items())


def pack(settings: Settings) -> list[float]:
    numbers: list[float] = []
    for value in settings.values():
        if isinstance(value, list):
            numbers += value
        else:
            numbers.append(value)
    return numbers


def unpack(numbers: Value, layout: Layout, count: int) -> Iterator[dict[str, Value]]:
    """Each of `count` weights' settings, from the vector that `pack` made."""
    columns, start = {}, 0
    for name, length in layout:
        if length is not None and length != count:
            raise GraphError(f"expected a value of {name} for each of {count} weights, got {length}")
        column = [P.reshape(numbers[i : i + 1], ()) for i in range(start, start + (length or 1))]
        columns[name] = column if length else column * count
        start += length or 1
    return ({name: column[i] for name, column in columns.items()} for i in range(count))


def advance(rule: Rule, weight: Value, grad: Value, states: Sequence[Value], settings: Mapping[str, Value]) -> Step:
    """Apply a rule in at least single precision. The results have their operands' types."""
    if grad.shape != weight.shape:
        raise GraphError(f"the gradient is {grad.type}, but the weight is {weight.type}")
    dtype = promote_types(weight.dtype, np.float32)
    operands = [P.cast(value, dtype) for value in (weight, grad, *states)]
    try:
        results = rule(*operands, **{name: P.cast(value, dtype) for name, value in settings.items()})
    except TypeError as error:
        raise GraphError(f"{len(states)} arrays of state do not fit; are they another optimizer's?") from error
    for old, new in zip((weight, *states), results):
        if old.shape != new.shape:
            raise GraphError(f"a state does not fit the weight: {old.type} would become {new.type}")
    return tuple(P.cast(new, old.dtype) for old, new in zip((weight, *states), results))


def _clip(x: Value, bound: Value) -> Value:
    return P.minimum(P.maximum(x, -bound), bound)


def _slope(weight: Value, grad: Value, wd: Value, rescale: Value, clip: Value) -> Value:
    """The gradient with its decay, for the rules whose order of decay and clipping changed in MXNet 2.0."""
    if release.DECAY_JOINS_CLIPPED_GRADIENT:
        return _clip(grad * rescale, clip) + wd * weight
    return _clip(grad * rescale + wd * weight, clip)


def _slope_and_decay(weight: Value, grad: Value, wd: Value, rescale: Value, clip: Value) -> tuple[Value, Value | float]:
    """What a rule is to adapt, and what it is to add to that afterwards."""
    if release.DECAY_JOINS_CLIPPED_GRADIENT:
        return _slope(weight, grad, wd, rescale, clip), 0
    return _clip(grad * rescale, clip), wd * weight


def _root(squares: Value, epsilon: Value) -> Value:
    return P.sqrt(squares) + epsilon if release.EPSILON_FOLLOWS_ROOT else P.sqrt(squares + epsilon)


def _blend(old: Value, new: Value, keep: Value) -> Value:
    return keep * old + (1 - keep) * new


def norm(x: Value) -> Value:
    return P.sqrt(P.reduce_sum(x * x, tuple(range(len(x.shape)))))


def is_finite(x: Value) -> Value:
    return P.absolute(x) < math.inf


def _descend(weight: Value, slope: Value, velocity: Sequence[Value], lr: Value, momentum: Value | None) -> Step:
    if not velocity:
        return (weight - lr * slope,)
    assert momentum is not None
    if len(velocity) > 1:
        raise TypeError("there is at most one velocity")
    moved = momentum * velocity[0] - lr * slope
    return weight + moved, moved


# fmt: off
def sgd(
    weight: Value, grad: Value, *velocity: Value,
    lr: Value, wd: Value, rescale: Value, clip: Value, momentum: Value | None = None,
) -> Step:
    """Here and in the next three rules, the velocity is optional."""
    return _descend(weight, _clip(grad * rescale, clip) + wd * weight, velocity, lr, momentum)


def nesterov(weight: Value, grad: Value, *velocity: Value, momentum: Value, **settings: Value) -> Step:
    moved, *ahead = sgd(weight, grad, *velocity, momentum=momentum, **settings)
    return (moved + momentum * (ahead[0] - velocity[0]), *ahead) if velocity else (moved,)


def signum(
    weight: Value, grad: Value, *velocity: Value,
    lr: Value, wd: Value, momentum: Value | None = None, wd_lh: Value | float = 0, **scaling: Value,
) -> Step:
    if not velocity or momentum is None:
        return (weight - lr * (P.sign(grad) + (wd + wd_lh) * weight),)
    _, moved = sgd(weight, grad, *velocity, lr=1 - momentum, wd=wd, momentum=momentum, **scaling)
    return weight + lr * (P.sign(moved) - wd_lh * weight), moved


def delay_compensated(
    weight: Value, grad: Value, *states: Value,
    lr: Value, wd: Value, rescale: Value, clip: Value, momentum: Value, lamda: Value,
) -> Step:
    """The last state is the previous weight."""
    *velocity, previous = states
    grad, decay = _slope_and_decay(weight, grad, wd, rescale, clip)
    slope = grad + decay + lamda * grad * grad * (weight - previous)
    return *_descend(weight, slope, velocity, lr, momentum), weight


def _moments(mean: Value, var: Value, grad: Value, beta1: Value, beta2: Value) -> tuple[Value, Value]:
    return _blend(mean, grad, beta1), _blend(var, grad * grad, beta2)


def adam(
    weight: Value, grad: Value, mean: Value, var: Value, *,
    lr: Value, wd: Value, rescale: Value, clip: Value, beta1: Value, beta2: Value, epsilon: Value,
) -> Step:
    """Bias correction is the caller's, who folds it into `lr`."""
    mean, var = _moments(mean, var, _slope(weight, grad, wd, rescale, clip), beta1, beta2)
    return weight - lr * mean / (P.sqrt(var) + epsilon), mean, var


def _if_usable(rescale: Value, after: Step, before: Step) -> Step:
    usable = is_finite(rescale) & (P.absolute(rescale) > 0)
    return tuple(P.where(usable, new, old) for new, old in zip(after, before))


def adamw(
    weight: Value, grad: Value, mean: Value, var: Value, *,
    lr: Value, wd: Value, eta: Value, rescale: Value, clip: Value, beta1: Value, beta2: Value, epsilon: Value,
) -> Step:
    """A scale that is zero or not finite skips the step, which is how loss scaling reports an overflow."""
    new_mean, new_var = _moments(mean, var, _clip(grad * rescale, clip), beta1, beta2)
    moved = weight - eta * (lr * new_mean / (P.sqrt(new_var) + epsilon) + wd * weight)
    return _if_usable(rescale, (moved, new_mean, new_var), (weight, mean, var))


def adabelief(
    weight: Value, grad: Value, mean: Value, var: Value, *,
    lr: Value, wd: Value, eta: Value, rescale: Value, clip: Value, beta1: Value, beta2: Value, epsilon: Value,
) -> Step:
    """`var` follows the gradient's distance from its mean. As in `adamw`, a scale can skip the step."""
    grad = _clip(grad * rescale + wd * weight, clip)
    new_mean = _blend(mean, grad, beta1)
    new_var = _blend(var, (grad - new_mean) * (grad - new_mean), beta2) + epsilon
    moved = weight - eta * lr * new_mean / (P.sqrt(new_var) + epsilon)
    return _if_usable(rescale, (moved, new_mean, new_var), (weight, mean, var))


def adamax(
    weight: Value, grad: Value, mean: Value, peak: Value, *,
    lr: Value, wd: Value, rescale: Value, clip: Value, beta1: Value, beta2: Value, epsilon: Value,
) -> Step:
    grad = _slope(weight, grad, wd, rescale, clip)
    mean, peak = _blend(mean, grad, beta1), P.maximum(beta2 * peak, P.absolute(grad))
    # An element that has never had a gradient stays where it is, instead of moving by 0 / 0.
    return P.where(P.equal(peak, 0), weight, weight - lr * mean / (peak + epsilon)), mean, peak


def nadam(
    weight: Value, grad: Value, mean: Value, var: Value, *,
    lr: Value, wd: Value, rescale: Value, clip: Value, beta1: Value, beta2: Value, epsilon: Value,
    grad_share: Value, mean_share: Value, var_scale: Value,
) -> Step:
    grad = _slope(weight, grad, wd, rescale, clip)
    mean, var = _moments(mean, var, grad, beta1, beta2)
    return weight - lr * (grad_share * grad + mean_share * mean) / (P.sqrt(var * var_scale) + epsilon), mean, var


def ftml(
    weight: Value, grad: Value, d: Value, v: Value, z: Value, *,
    lr: Value, wd: Value, rescale: Value, clip: Value, beta1: Value, beta2: Value, epsilon: Value,
    mean_scale: Value, var_scale: Value,
) -> Step:
    grad = _slope(weight, grad, wd, rescale, clip)
    z, v = _moments(z, v, grad, beta1, beta2)
    new_d = (P.sqrt(v * var_scale) + epsilon) / (lr * mean_scale)
    z = z - (new_d - beta1 * d) * weight
    return -z / new_d, new_d, v, z


def ftrl(
    weight: Value, grad: Value, z: Value, squares: Value, *,
    lr: Value, wd: Value, rescale: Value, clip: Value, lamda1: Value, beta: Value,
) -> Step:
    grad = _clip(grad * rescale, clip)
    total = squares + grad * grad
    z = z + grad - (P.sqrt(total) - P.sqrt(squares)) * weight / lr
    return (_clip(z, lamda1) - z) / ((beta + P.sqrt(total)) / lr + wd), z, total


def rmsprop(
    weight: Value, grad: Value, squares: Value, *,
    lr: Value, wd: Value, rescale: Value, clip: Value, gamma1: Value, epsilon: Value, clip_weights: Value,
) -> Step:
    grad = _slope(weight, grad, wd, rescale, clip)
    squares = _blend(squares, grad * grad, gamma1)
    return _clip(weight - lr * grad / _root(squares, epsilon), clip_weights), squares


def centered_rmsprop(
    weight: Value, grad: Value, squares: Value, mean: Value, velocity: Value, *,
    lr: Value, wd: Value, rescale: Value, clip: Value, gamma1: Value, gamma2: Value, epsilon: Value,
    clip_weights: Value,
) -> Step:
    grad = _slope(weight, grad, wd, rescale, clip)
    mean, squares = _moments(mean, squares, grad, gamma1, gamma1)
    velocity = gamma2 * velocity - lr * grad / P.sqrt(squares - mean * mean + epsilon)
    return _clip(weight + velocity, clip_weights), squares, mean, velocity


def adagrad(
    weight: Value, grad: Value, squares: Value, *, lr: Value, wd: Value, rescale: Value, clip: Value, epsilon: Value
) -> Step:
    grad, decay = _slope_and_decay(weight, grad, wd, rescale, clip)
    squares = squares + grad * grad
    return weight - lr * (grad / _root(squares, epsilon) + decay), squares


def group_adagrad(
    weight: Value, grad: Value, squares: Value, *, lr: Value, rescale: Value, clip: Value, epsilon: Value
) -> Step:
    """AdaGrad with one accumulator for each row."""
    grad = _clip(grad * rescale, clip)
    row_means = P.reduce_mean(grad * grad, tuple(range(1, len(grad.shape))), keepdims=True)
    total = P.reshape(squares, row_means.shape) + row_means
    return weight - lr * grad / _root(total, epsilon), P.reshape(total, squares.shape)


def adadelta(
    weight: Value, grad: Value, squares: Value, squared_moves: Value, *,
    wd: Value, rescale: Value, clip: Value, rho: Value, epsilon: Value, lr: Value,
) -> Step:
    grad, decay = _slope_and_decay(weight, grad, wd, rescale, clip)
    squares = _blend(squares, grad * grad, rho)
    move = P.sqrt(squared_moves + epsilon) / P.sqrt(squares + epsilon) * grad
    return weight - lr * (move + decay), squares, _blend(squared_moves, move * move, rho)


def lamb_direction(
    weight: Value, grad: Value, mean: Value, var: Value, *,
    wd: Value, rescale: Value, clip: Value, beta1: Value, beta2: Value, epsilon: Value,
    mean_scale: Value, var_scale: Value,
) -> Step:
    """The first half of LAMB. In place of the new weight it gives the direction to move against."""
    mean, var = _moments(mean, var, _clip(grad * rescale, clip), beta1, beta2)
    return mean * mean_scale / (P.sqrt(var * var_scale) + epsilon) + wd * weight, mean, var


def lamb_move(
    weight: Value, direction: Value, *, weight_norm: Value, direction_norm: Value, lr: Value, lower: Value, upper: Value
) -> Step:
    weight_norm = P.minimum(P.maximum(weight_norm, lower), upper)
    trust = P.where(P.equal(weight_norm, 0) | P.equal(direction_norm, 0), lr, lr * weight_norm / direction_norm)
    return (weight - trust * direction,)


def lamb(
    weight: Value, grad: Value, mean: Value, var: Value, *, lr: Value, lower: Value, upper: Value, **settings: Value
) -> Step:
    direction, mean, var = lamb_direction(weight, grad, mean, var, **settings)
    norms = {"weight_norm": norm(weight), "direction_norm": norm(direction)}
    return *lamb_move(weight, direction, lr=lr, lower=lower, upper=upper, **norms), mean, var


def lans(
    weight: Value, grad: Value, mean: Value, var: Value, *,
    lr: Value, wd: Value, rescale: Value, clip: Value, beta1: Value, beta2: Value, epsilon: Value,
    mean_scale: Value, var_scale: Value, lower: Value, upper: Value,
) -> Step:
    """Two of LAMB's moves, along the mean and along the gradient itself, which is first scaled to unit length."""
    length = norm(grad := grad * rescale)
    grad = _clip(grad / P.where(length > 0, length, 1), clip)
    mean, var = _moments(mean, var, grad, beta1, beta2)
    spread, moved = P.sqrt(var * var_scale) + epsilon, weight
    for share, slope in (beta1, mean * mean_scale), (1 - beta1, grad):
        direction = slope / spread + wd * weight
        norms = {"weight_norm": norm(weight), "direction_norm": norm(direction)}
        (moved,) = lamb_move(moved, direction, lr=lr * share, lower=lower, upper=upper, **norms)
    return moved, mean, var
# fmt: on


def lars_rate(
    lr: Value, weight_norm: Value, grad_norm: Value, wd: Value, eta: Value | float, epsilon: Value | float
) -> Value:
    """A layer's learning rate, in proportion to the size of its weight over the size of its gradient."""
    adapted = lr * eta * weight_norm / (grad_norm + wd * weight_norm + epsilon)
    return P.where((weight_norm > 0) & (grad_norm > 0), adapted, lr)


def lars(
    weight: Value, grad: Value, *velocity: Value, lr: Value, eta: Value, epsilon: Value, adapt: Value, **settings: Value
) -> Step:
    adapted = lars_rate(lr, norm(weight), norm(grad) * P.absolute(settings["rescale"]), settings["wd"], eta, epsilon)
    return sgd(weight, grad, *velocity, lr=P.where(adapt > 0, adapted, lr), **settings)


def bias_corrections(beta1: float, beta2: float, steps: Sequence[int], wanted: bool = True) -> Settings:
    """The factors that undo the pull of two running averages towards their start at zero."""
    if not wanted:
        beta1 = beta2 = 0
    return {"mean_scale": [1 / (1 - beta1**t) for t in steps], "var_scale": [1 / (1 - beta2**t) for t in steps]}
