"""Small tools for training loops: splitting batches, clipping gradients and fetching files."""

from __future__ import annotations

import itertools
import math
import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mxnet import ndarray as nd
from mxnet import util
from mxnet._formats.downloads import check_sha1, download, repository_file_url, repository_url
from mxnet._support.gates import LayerLayout
from mxnet._tape.nodes import ModeScope
from mxnet.context import Context
from mxnet.ndarray import NDArray
from regluon.runtime import CPU

__all__ = ["HookHandle", "check_sha1", "clip_global_norm", "download", "replace_file", "shape_is_known"]
__all__ += ["split_rnn_params"]
__all__ += ["_get_repo_file_url", "_get_repo_url", "split_and_load", "split_data"]

replace_file = os.replace
_get_repo_url, _get_repo_file_url = repository_url, repository_file_url


def split_data(data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[NDArray]:
    """Cut a batch into `num_slice` parts. Without `even_split`, the first parts may be one sample longer."""
    size = data.shape[batch_axis]
    each, spare = divmod(size, num_slice)
    if spare and even_split:
        raise ValueError(
            f"axis {batch_axis} of shape {data.shape} cannot be cut into {num_slice} equal parts;"
            " even_split=False allows unequal ones"
        )
    if not each and not util.is_np_shape():
        raise ValueError(f"axis {batch_axis} of shape {data.shape} cannot be cut into {num_slice} parts")
    edges = list(itertools.pairwise(part * each + min(part, spare) for part in range(num_slice + 1)))
    if batch_axis == 0:
        return [data[begin:end] for begin, end in edges]
    if data.stype == "csr":  # Only `slice` keeps it sparse.
        whole = (None,) * (batch_axis % 2)
        return [data.slice((*whole, begin), (*whole, end)) for begin, end in edges]
    return [data.slice_axis(axis=batch_axis, begin=begin, end=end) for begin, end in edges]


def split_and_load(
    data: NDArray | ArrayLike, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Cut a batch into one part for each context, and put each part there."""
    if isinstance(ctx_list, Context) or not len(ctx_list):
        raise TypeError(f"ctx_list must be a list of one or more contexts, such as [mx.cpu()], not {ctx_list}")
    batch = data if isinstance(data, NDArray) else util.as_switched(nd.array(data, ctx=ctx_list[0]))
    parts = split_data(batch, len(ctx_list), batch_axis, even_split) if len(ctx_list) > 1 else [batch]
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list)]


def clip_global_norm(arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True) -> float | NDArray:
    """Shrink the arrays in place, all by one factor, until their joint 2-norm is at most `max_norm`.

    Returns the norm that they had: a float with `check_isfinite`, which warns if it is not finite, or else an array.
    """
    if not arrays:
        raise AssertionError("clip_global_norm needs at least one array")
    if not check_isfinite and all(array._is_dense and array.backend is not CPU for array in arrays):
        return _clip_without_waiting(arrays, max_norm)
    stored = (array if array._is_dense else array.data for array in arrays)  # type: ignore[attr-defined]
    norm = math.sqrt(_sum_of_squares(stored))
    if check_isfinite and not math.isfinite(norm):
        warnings.warn(f"the arrays' norm is {norm}, so clipping them gives nothing useful", stacklevel=2)
    if norm > max_norm:
        for array in arrays:
            array *= max_norm / norm
    return norm if check_isfinite else nd.array([norm], ctx=arrays[0].context, dtype=arrays[0].dtype)


def _sum_of_squares(arrays: Iterable[NDArray]) -> float:
    """GPUs sum their own arrays, and give the host one number."""
    total, on_gpus = 0.0, []
    for array in arrays:
        if array.backend is CPU:
            total += np.square(array.host_values(), dtype=np.float64).sum()
        else:
            on_gpus.append(array)
    return total + float(_squares_on_gpu(on_gpus).asscalar()) if on_gpus else total


def _squares_on_gpu(arrays: Sequence[NDArray]) -> NDArray:
    """The sum of all their squares, on the first one's device, from one call for each device and dtype."""
    groups = dict[tuple[Context, np.dtype], list[NDArray]]()
    with ModeScope(False, None):
        for array in arrays:
            groups.setdefault((array.context, array.element_type), []).append(array.as_nd_ndarray())
        sums = [nd.multi_sum_sq(*group, num_arrays=len(group)).sum() for group in groups.values()]
        return nd.add_n(*[total.as_in_context(arrays[0].context) for total in sums])


def _clip_without_waiting(arrays: Sequence[NDArray], max_norm: float) -> NDArray:
    with ModeScope(False, None):
        norm = _squares_on_gpu(arrays).sqrt().reshape(1)
        factor = nd.where(norm > max_norm, max_norm / norm, nd.ones_like(norm))
        for array in arrays:
            elements = array.as_nd_ndarray().reshape(-1)
            elements *= factor.as_in_context(array.context).astype(array.dtype, copy=False)
        return norm.astype(arrays[0].dtype, copy=False)


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether the rank and every size are known, by the shape convention in force."""
    if shape is None:
        return False
    if util.is_np_shape():
        return all(size >= 0 for size in shape)
    return len(shape) > 0 and all(size > 0 for size in shape)


class HookHandle:
    """Removes a hook again, through `detach` or at the end of a `with` block."""

    def __init__(self) -> None:
        self._hooks: dict[Hashable, Callable[..., object]] = {}

    def attach(self, hooks_dict: dict[Hashable, Callable[..., object]], hook: Callable[..., object]) -> None:
        if self in self._hooks:
            raise AssertionError("this handle is attached already")
        self._hooks = hooks_dict
        hooks_dict[self] = hook

    def detach(self) -> None:
        self._hooks.pop(self, None)

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


def _indent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _brief_print_list(lst: Iterable[object], limit: int = 7) -> str:
    items = [f"'{item}'" for item in lst]
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return (", ".join(items[:limit]) or "nothing") + more


def split_rnn_params(
    param: NDArray,
    mode: str,
    num_layers: int,
    input_size: int,
    hidden_size: int,
    bidirectional: bool = False,
    projection_size: int | None = None,
) -> dict[str, NDArray]:
    """The weights and biases in a recurrent layer's `rnn_param`, under names such as `l0_i2h_weight`."""
    layout = LayerLayout(mode, num_layers, hidden_size, bidirectional, projection_size)
    if param.size != layout.size(input_size):
        raise ValueError(f"such a layer has {layout.size(input_size)} values, but param has {param.size}")
    return layout.split(param)
