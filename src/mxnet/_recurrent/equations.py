"""One step of each kind of cell, given the projections of its input and of its state, whether dense or convolved.

`F` is `mx.nd` or `mx.sym`, and `name` prefixes the step's nodes. Programs look up `out` and `state` by name.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from mxnet._recurrent.sequences import States, Step, Tensor

Activation = str | Callable[..., Tensor]


def activate(F: ModuleType, x: Tensor, activation: Activation, **kwargs: object) -> Tensor:
    """Apply an activation given by name, as an operator or as a block."""
    if isinstance(activation, str):
        return F.Activation(x, act_type=activation, **kwargs)
    return activation(x) if hasattr(activation, "collect_params") else activation(x, **kwargs)


@dataclass(frozen=True)
class Equations:
    alias: str
    gates: tuple[str, ...]
    """The suffix of each gate's parameters when they are stored apart."""
    state_count: int
    step: Callable[..., Step]


def _elman_step(F: ModuleType, i2h: Tensor, h2h: Tensor, states: States, name: str, activation: Activation) -> Step:
    hidden = activate(F, i2h + h2h, activation, name=f"{name}out")
    return hidden, [hidden]


def _lstm_step(
    F: ModuleType,
    i2h: Tensor,
    h2h: Tensor,
    states: States,
    name: str,
    activation: Activation,
    gate_activation: Activation = "sigmoid",
    axis: int = 1,
    output_name: str = "out",
) -> Step:
    parts = F.split(i2h + h2h, num_outputs=4, axis=axis, name=f"{name}slice")
    admit, keep, candidate, emit = (
        activate(F, part, activation if letter == "c" else gate_activation, name=name + letter)
        for part, letter in zip(parts, "ifco")
    )
    memory = F.elemwise_add(keep * states[1], admit * candidate, name=f"{name}state")
    hidden = F.elemwise_mul(emit, activate(F, memory, activation), name=name + output_name)
    return hidden, [hidden, memory]


def _gru_step(
    F: ModuleType,
    i2h: Tensor,
    h2h: Tensor,
    states: States,
    name: str,
    activation: Activation,
    axis: int = 1,
    gate_activation: Activation = "sigmoid",
) -> Step:
    fresh = F.split(i2h, num_outputs=3, axis=axis, name=f"{name}i2h_slice")
    past = F.split(h2h, num_outputs=3, axis=axis, name=f"{name}h2h_slice")
    reset = activate(F, fresh[0] + past[0], gate_activation, name=f"{name}r_act")
    keep = activate(F, fresh[1] + past[1], gate_activation, name=f"{name}z_act")
    candidate = activate(F, fresh[2] + reset * past[2], activation, name=f"{name}h_act")
    hidden = F.elemwise_add((1 - keep) * candidate, keep * states[0], name=f"{name}out")
    return hidden, [hidden]


ELMAN = Equations("rnn", ("",), 1, _elman_step)
LSTM = Equations("lstm", ("_i", "_f", "_c", "_o"), 2, _lstm_step)
GRU = Equations("gru", ("_r", "_z", "_o"), 1, _gru_step)
BY_MODE = {"rnn_relu": ELMAN, "rnn_tanh": ELMAN, "lstm": LSTM, "gru": GRU}


def channel_options(equations: Equations, layout: str) -> dict[str, int]:
    """What tells a step which axis holds the gates."""
    return {"axis": layout.index("C")} if len(equations.gates) > 1 else {}


def zone_out(F: ModuleType, rate: float, new: Tensor, old: Tensor | None) -> Tensor:
    """In training, keep each old element with probability `rate`. None stands for zeros."""
    if not rate:
        return new
    return F.where(F.Dropout(F.ones_like(new), p=rate), new, F.zeros_like(new) if old is None else old)


def convolved_size(size: int, kernel: int, pad: int, dilate: int, stride: int = 1) -> int:
    """An unknown size, 0, stays unknown."""
    return size and (size + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1


def size_keeping_pad(kernel: tuple[int, ...], dilate: tuple[int, ...]) -> tuple[int, ...]:
    if any(extent % 2 == 0 for extent in kernel):
        raise AssertionError(f"h2h_kernel must be odd for the state to keep its size, got {kernel}")
    return tuple(step * (extent // 2) for extent, step in zip(kernel, dilate))
