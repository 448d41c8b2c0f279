"""The interface that came before `mx.autograd`. One switch sets both recording and training."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from mxnet import autograd
from mxnet._tape.nodes import ModeScope
from mxnet.autograd import Arrays, HeadGradients, mark_variables
from mxnet.ndarray import NDArray

__all__ = [
    "TrainingStateScope", "backward", "compute_gradient", "grad", "grad_and_loss", "mark_variables",
    "set_is_training", "test_section", "train_section",
]  # fmt: skip

Positions = int | Sequence[int] | None


def set_is_training(is_train: bool) -> bool:
    """Switch recording and training together, and return whether training was on."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


class TrainingStateScope(ModeScope):
    """A `with` scope in which recording and training are both `enter_state`."""

    def __init__(self, enter_state: bool) -> None:
        super().__init__(enter_state, enter_state)


def train_section() -> ModeScope:
    """A `with` scope that records, with training behaviour."""
    return TrainingStateScope(True)


def test_section() -> ModeScope:
    """A `with` scope that does not record, with inference behaviour."""
    return TrainingStateScope(False)


def backward(outputs: Arrays, out_grads: HeadGradients = None, retain_graph: bool = False) -> None:
    """Fill the gradients of the variables that the outputs were computed from."""
    autograd.backward(outputs, out_grads, retain_graph)


compute_gradient = backward


def grad_and_loss(func: Callable[..., Arrays], argnum: Positions = None) -> Callable[..., tuple[list[NDArray], Arrays]]:
    """A function that gives the gradients for the arguments at `argnum` (by default all), then `func`'s result."""
    positions = [argnum] if isinstance(argnum, int) else argnum

    @functools.wraps(func)
    def differentiated(*args: object) -> tuple[list[NDArray], Arrays]:
        variables: Sequence[Any] = args if positions is None else [args[place] for place in positions]
        for variable in variables:
            if not isinstance(variable, NDArray):
                raise AssertionError(f"only NDArrays have gradients, not {type(variable).__name__}")
            variable.attach_grad()
        with train_section():
            result = func(*args)
        backward(result)
        return [variable.grad for variable in variables], result

    return differentiated


def grad(func: Callable[..., Arrays], argnum: Positions = None) -> Callable[..., list[NDArray]]:
    """As `grad_and_loss`, without the result."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])
