"""What the functions of `mx.np` take. Their results are typed as arrays, though symbols give symbols."""

from __future__ import annotations

from collections.abc import Sequence

from numpy import typing

from mxnet._ops.methods import Operand
from mxnet._support.types import Axes, ShapeLike
from mxnet.ndarray.creation import DType, Place
from mxnet.numpy.multiarray import ndarray

__all__ = ["ArrayLike", "Axes", "DType", "Out", "Place", "Results", "ShapeLike", "Size", "ndarray"]

ArrayLike = Operand | typing.ArrayLike
Out = ndarray | None
Results = ndarray | Sequence[ndarray]
Size = int | tuple[int, ...] | list[int] | None
"""The shape of a sample."""
