"""Pooling layers. Sizes are one number, or one for each spatial axis; `strides` defaults to `pool_size`."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from mxnet._deferred_compute.watched import WatchedDict
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._windows import Sizes, checked_layout, per_axis

if TYPE_CHECKING:
    from mxnet.gluon._types import ModuleType, Naming, Tensor, Unpack


class _Pooling(HybridBlock):
    _rank: ClassVar[int]

    def __init__(
        self,
        pool_size: Sizes,
        strides: Sizes | None,
        padding: Sizes,
        ceil_mode: bool,
        global_pool: bool,
        pool_type: str,
        layout: str | None,
        count_include_pad: bool | None = None,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        rank = getattr(self, "_rank", None) or len(layout or "NCHW") - 2
        self._kwargs = WatchedDict(
            kernel=per_axis(pool_size, rank, "pool_size"),
            stride=per_axis(pool_size if strides is None else strides, rank, "strides"),
            pad=per_axis(padding, rank, "padding"),
            global_pool=global_pool,
            pool_type=pool_type,
            layout=checked_layout(layout, rank),
            pooling_convention="full" if ceil_mode else "valid",
        )
        if count_include_pad is not None:
            self._kwargs["count_include_pad"] = count_include_pad

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.Pooling(x, **self._kwargs, name="fwd")

    def __repr__(self) -> str:
        shown = "size={kernel}, stride={stride}, padding={pad}, ceil_mode={}, global_pool={global_pool}, "
        shown += "pool_type={pool_type}, layout={layout}"
        return f"{type(self).__name__}({shown.format(self._kwargs['pooling_convention'] == 'full', **self._kwargs)})"


class _MaxPool(_Pooling):
    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", layout, **kwargs)


class _AvgPool(_Pooling):
    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "avg", layout, count_include_pad, **kwargs)


class _GlobalPool(_Pooling):
    _pool_type: ClassVar[str]

    def __init__(self, layout: str | None = None, **kwargs: Unpack[Naming]) -> None:
        super().__init__(1, None, 0, True, True, self._pool_type, layout, **kwargs)


class MaxPool1D(_MaxPool):
    """The largest value of each window of sequences. `ceil_mode` keeps a last window that overhangs."""

    _rank = 1


class MaxPool2D(_MaxPool):
    """The largest value of each window of images. `ceil_mode` keeps a last window that overhangs."""

    _rank = 2


class MaxPool3D(_MaxPool):
    """The largest value of each window of volumes. `ceil_mode` keeps a last window that overhangs."""

    _rank = 3

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)


class AvgPool1D(_AvgPool):
    """The mean of each window of sequences. `ceil_mode` keeps a last window that overhangs."""

    _rank = 1

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, count_include_pad, **kwargs)


class AvgPool2D(_AvgPool):
    """The mean of each window of images. `ceil_mode` keeps a last window that overhangs."""

    _rank = 2


class AvgPool3D(_AvgPool):
    """The mean of each window of volumes. `ceil_mode` keeps a last window that overhangs."""

    _rank = 3


class GlobalMaxPool1D(_GlobalPool):
    """The largest value of each channel of sequences."""

    _rank, _pool_type = 1, "max"


class GlobalMaxPool2D(_GlobalPool):
    """The largest value of each channel of images."""

    _rank, _pool_type = 2, "max"


class GlobalMaxPool3D(_GlobalPool):
    """The largest value of each channel of volumes."""

    _rank, _pool_type = 3, "max"


class GlobalAvgPool1D(_GlobalPool):
    """The mean of each channel of sequences."""

    _rank, _pool_type = 1, "avg"


class GlobalAvgPool2D(_GlobalPool):
    """The mean of each channel of images."""

    _rank, _pool_type = 2, "avg"


class GlobalAvgPool3D(_GlobalPool):
    """The mean of each channel of volumes."""

    _rank, _pool_type = 3, "avg"
