"""Automatic differentiation of array code: record some calls, then pass gradients back through them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mxnet._tape import sweep
from mxnet._tape.nodes import ModeScope, Variable, modes
from mxnet.autograd.function import Function
from mxnet.autograd.history import get_symbol
from mxnet.base import MXNetError
from mxnet.ndarray.ndarray import NDArray

__all__ = [
    "Function",
    "backward",
    "get_symbol",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]

_RecordingStateScope = ModeScope  # MXNet's name, under which programs make scopes of their own.

Arrays = NDArray | Sequence[NDArray]
HeadGradients = NDArray | Sequence[NDArray | None] | None


def is_recording() -> bool:
    """Whether this thread's calls are being recorded."""
    return modes.recording


def is_training() -> bool:
    """Whether this thread's calls use training behaviour, such as dropout and batch statistics."""
    return modes.training


def set_recording(is_recording: bool) -> bool:
    """Switch recording on or off for this thread, and return the previous setting."""
    previous, modes.recording = modes.recording, bool(is_recording)
    return previous


def set_training(train_mode: bool) -> bool:
    """Switch training behaviour on or off for this thread, and return the previous setting."""
    previous, modes.training = modes.training, bool(train_mode)
    return previous


def record(train_mode: bool = True) -> ModeScope:
    """A `with` scope whose calls are recorded."""
    return ModeScope(True, train_mode)


def pause(train_mode: bool = False) -> ModeScope:
    """A `with` scope whose calls are not recorded."""
    return ModeScope(False, train_mode)


def train_mode() -> ModeScope:
    """A `with` scope with training behaviour. It neither starts nor stops recording."""
    return ModeScope(None, True)


def predict_mode() -> ModeScope:
    """A `with` scope with inference behaviour. It neither starts nor stops recording."""
    return ModeScope(None, False)


def mark_variables(variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write") -> None:
    """Make arrays variables, whose gradients go to the given buffers as 'write', 'add' or 'null' asks."""
    arrays, buffers = _listed(variables, "variables"), _listed(gradients, "gradients")
    requests = [grad_reqs] * len(arrays) if isinstance(grad_reqs, str) else grad_reqs
    if not len(arrays) == len(buffers) == len(requests):
        raise MXNetError(f"got {len(arrays)} variables, {len(buffers)} gradients and {len(requests)} requests")
    for array, buffer, request in zip(arrays, buffers, requests):
        if array.shape != buffer.shape:
            raise MXNetError(f"a variable of shape {array.shape} cannot have a gradient of shape {buffer.shape}")
        array._entry = Variable(buffer, request), 0


def backward(
    heads: Arrays, head_grads: HeadGradients = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Fill the gradients of the variables that the heads were computed from. Head gradients default to ones.

    Without `train_mode`, BatchNorm is differentiated as at inference, through its moving statistics, even where it
    trained. A call that ran in inference always is. `train_mode` is also what a `Function` sees in its backward.
    """
    sweep.backward(*_paired(heads, head_grads), retain_graph, train_mode)


def grad(
    heads: Arrays,
    variables: Arrays,
    head_grads: HeadGradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """A list of the variables' gradients; their buffers are left alone.

    With `create_graph` the results are recorded, so that they can be differentiated, and the graph is always kept.
    """
    arrays = _listed(variables, "variables")
    return sweep.gradients(*_paired(heads, head_grads), arrays, bool(retain_graph), create_graph, train_mode)


def _listed(arrays: NDArray | Sequence[NDArray | None], what: str, optional: bool = False) -> list[Any]:
    found = [arrays] if isinstance(arrays, NDArray) else list(arrays)
    for array in found:
        if not (isinstance(array, NDArray) or (optional and array is None)):
            raise TypeError(f"{what} must be NDArrays, not {type(array).__name__}")
    return found


def _paired(heads: Arrays, head_grads: HeadGradients) -> tuple[list[NDArray], list[NDArray | None]]:
    outputs = _listed(heads, "heads")
    seeds = [None] * len(outputs) if head_grads is None else _listed(head_grads, "head gradients", optional=True)
    if len(seeds) != len(outputs):
        raise AssertionError(f"got {len(outputs)} heads but {len(seeds)} head gradients")
    return outputs, seeds
