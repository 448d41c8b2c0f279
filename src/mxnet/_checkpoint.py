"""Checkpoints: `prefix-symbol.json`, with `prefix-0007.params` for the weights of epoch 7."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet._formats import checkpoints
from mxnet._formats.files import PathLike, path_name, together
from mxnet.base import MXNetError
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

Params = dict[str, NDArray]


def epoch_path(prefix: PathLike, epoch: int, extension: str) -> str:
    return f"{path_name(prefix)}-{int(epoch):04d}.{extension}"


def write_params(path: PathLike, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]) -> None:
    groups = ("arg", arg_params), ("aux", aux_params)
    nd.save(path, {f"{role}:{name}": array for role, arrays in groups for name, array in arrays.items()})


def read_params(path: PathLike) -> tuple[Params, Params]:
    content = nd.load(path) or {}
    if not isinstance(content, dict):
        raise MXNetError(f"{path_name(path)} holds a list of arrays, but a checkpoint's have names")
    groups: dict[str, Params] = {"arg": {}, "aux": {}}
    for key, array in content.items():
        role, _, name = key.partition(":")
        if role not in groups:
            raise MXNetError(
                f"{path_name(path)} is not a checkpoint: {key!r} starts with neither 'arg:' nor 'aux:'."
                " If Gluon's save_parameters wrote it, use load_parameters"
            )
        groups[role][name] = array
    return groups["arg"], groups["aux"]


def save_checkpoint(
    prefix: PathLike,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write the weights and, unless it is None, the symbol."""
    name, weights_file = path_name(prefix), epoch_path(prefix, epoch, "params")
    with together(name):
        write_params(weights_file, arg_params, aux_params)
        if symbol is not None:
            checkpoints.save_graph(name, symbol.tojson(remove_amp_cast), weights_file)
    import logging  # It is slow to import, and a program that only loads a model may never need it.

    logging.info('Saved checkpoint to "%s"', weights_file)


def load_params(prefix: PathLike, epoch: int) -> tuple[Params, Params]:
    """A checkpoint's weights and auxiliary states."""
    return read_params(epoch_path(prefix, epoch, "params"))


def load_checkpoint(prefix: PathLike, epoch: int) -> tuple[Symbol, Params, Params]:
    """A checkpoint's symbol, weights and auxiliary states."""
    graph_file = checkpoints.graph_for(f"{path_name(prefix)}-symbol.json", epoch_path(prefix, epoch, "params"))
    return sym.load(graph_file), *load_params(prefix, epoch)


def every(period: int, save: Callable[..., None]) -> Callable[..., None]:
    """An epoch-end callback that calls `save`, with the number of finished epochs first, after every `period`."""

    def callback(epoch: int, *model: object) -> None:
        if (epoch + 1) % int(max(1, period)) == 0:
            save(epoch + 1, *model)

    return callback
