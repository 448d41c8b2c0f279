"""Checkpoints that keep each gate's weights apart, so that fused and unfused cells can both load them."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence

from mxnet import model, symbol
from mxnet._checkpoint import every
from mxnet._recurrent.sequences import States, Steps
from mxnet._support.coerce import as_list
from mxnet.rnn._base import Arrays, BaseRNNCell

__all__ = ["do_rnn_checkpoint", "load_rnn_checkpoint", "rnn_unroll", "save_rnn_checkpoint"]

Cells = BaseRNNCell | Sequence[BaseRNNCell]


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Steps | None = None,
    begin_state: States | None = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> tuple[Steps, States]:
    """The old spelling of `cell.unroll`. Without `inputs`, it makes a variable for each step."""
    warnings.warn("rnn_unroll is deprecated: call cell.unroll", stacklevel=2)
    if inputs is None:
        inputs = [symbol.Variable(f"{input_prefix}t{t}_data") for t in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)


def save_rnn_checkpoint(
    cells: Cells, prefix: str, epoch: int, symbol: symbol.Symbol, arg_params: Arrays, aux_params: Arrays
) -> None:
    """Like `mx.model.save_checkpoint`, with the cells' weights unpacked."""
    for cell in as_list(cells):
        arg_params = cell.unpack_weights(arg_params)
    model.save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Cells, prefix: str, epoch: int) -> tuple[symbol.Symbol, Arrays, Arrays]:
    """Like `mx.model.load_checkpoint`, with the weights packed for these cells."""
    network, arguments, auxiliary = model.load_checkpoint(prefix, epoch)
    for cell in as_list(cells):
        arguments = cell.pack_weights(arguments)
    return network, arguments, auxiliary


def do_rnn_checkpoint(cells: Cells, prefix: str, period: int = 1) -> Callable[..., None]:
    """An end-of-epoch callback that saves a checkpoint every `period` epochs."""
    return every(period, functools.partial(save_rnn_checkpoint, cells, prefix))
