"""Switching mixed precision on, and training under it."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mxnet._deferred_compute.watched import tell_readers
from mxnet._ops.precision import Policy, automatic
from mxnet._support.types import DTypeLike
from mxnet._tape.sweep import reaches_loss_layer
from mxnet.base import BFLOAT16_BITS, MXNetError
from mxnet.contrib.amp._conversion import convert_bucketing_module, convert_hybrid_block, convert_model, convert_symbol
from mxnet.contrib.amp._policy import (
    Conditions,
    Names,
    list_conditional_fp32_ops,
    list_fp32_ops,
    list_loss_output_functions,
    list_lp16_fp32_ops,
    list_lp16_ops,
    list_lp16_use_fp32_params,
    list_widest_type_cast,
    make_policy,
)
from mxnet.contrib.amp.loss_scaler import LossScaler
from mxnet.ndarray import NDArray
from mxnet.ndarray.dispatch import forget_operators

if TYPE_CHECKING:
    from mxnet.gluon.trainer import Trainer

__all__ = [
    "convert_bucketing_module",
    "convert_hybrid_block",
    "convert_model",
    "convert_symbol",
    "init",
    "init_trainer",
    "list_conditional_fp32_ops",
    "list_fp32_ops",
    "list_loss_output_functions",
    "list_lp16_fp32_ops",
    "list_lp16_ops",
    "list_lp16_use_fp32_params",
    "list_widest_type_cast",
    "scale_loss",
    "unscale",
]

bfloat16 = BFLOAT16_BITS
_amp_initialized = False
"""Libraries read this to choose constants that fit float16."""


def init(
    target_dtype: DTypeLike = "float16",
    target_precision_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    fp32_ops: Names = None,
    layout_optimization: bool = False,
) -> None:
    """From now on, run operators in mixed precision: on arrays, in new symbols, and in all Gluon blocks.

    `target_dtype` is float16 or bfloat16. The lists replace those of `list_lp16_ops`, `list_conditional_fp32_ops` and
    `list_fp32_ops`. Only the first call counts. `layout_optimization` has no effect, since layouts are always chosen.
    """
    policy = make_policy(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops)
    if automatic.policy is None:
        _set_policy(policy)
    elif policy != automatic.policy:
        warnings.warn("amp.init was called before with other arguments, and those stay in force", stacklevel=2)


def _set_policy(policy: Policy | None) -> None:
    global _amp_initialized
    automatic.policy, _amp_initialized = policy, policy is not None
    forget_operators()
    tell_readers(automatic)


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Give a Trainer a loss scaler. From then on it skips each step whose gradients are not all finite."""
    if automatic.policy is None:
        raise MXNetError("call amp.init before amp.init_trainer")
    trainer = optimizer_or_trainer
    if not hasattr(trainer, "_scale"):
        raise TypeError(f"amp.init_trainer takes a Gluon Trainer, not {type(trainer).__name__}")
    if not hasattr(trainer, "_amp_loss_scaler"):
        trainer._amp_loss_scaler, trainer._amp_original_scale = LossScaler(), trainer._scale


def _scaler_of(trainer: Trainer) -> LossScaler:
    if not hasattr(trainer, "_amp_loss_scaler"):
        raise MXNetError("this trainer has no loss scaler; pass it to amp.init_trainer first")
    return trainer._amp_loss_scaler


@contextlib.contextmanager
def scale_loss(loss: NDArray | Sequence[NDArray], optimizer_or_trainer: Trainer) -> Iterator[NDArray | list[NDArray]]:
    """Gives the loss, or each in a list, times the scale. Call `backward` on that; the next step divides it out.

    Layers such as SoftmaxOutput ignore the gradient that reaches them, so a loss that comes from one is not scaled.
    """
    trainer, losses = optimizer_or_trainer, [loss] if isinstance(loss, NDArray) else list(loss)
    scale = _scaler_of(trainer).loss_scale
    if reaches_loss_layer(losses):
        scale = 1.0
    trainer._scale = trainer._amp_original_scale / scale
    # The first scale is already beyond float16.
    scaled = [(x.astype("float32") if x.element_type.itemsize == 2 else x) * scale for x in losses]
    yield scaled[0] if isinstance(loss, NDArray) else scaled


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Divide the scale out of the gradients now, rather than in the step, so that they can be read or clipped."""
    trainer = optimizer_or_trainer
    _scaler_of(trainer)
    for parameter in trainer._trained().values():
        for grad in parameter.list_grad():
            grad *= trainer._scale
    trainer._scale = 1.0
