"""The array class of `mx.np`, and making one from values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mxnet._formats import params
from mxnet._tape.nodes import modes
from mxnet.base import FLAG_OF_DTYPE, MXNetError, as_dtype
from mxnet.context import Context, resolve
from mxnet.ndarray import indexing
from mxnet.ndarray.dispatch import functions
from mxnet.ndarray.ndarray import NDArray
from mxnet.numpy import _protocols
from mxnet.numpy._methods import NumpyMethods, function, require_c_order
from mxnet.util import np_shape
from regluon.runtime import allocate


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    def method(self: ndarray, other: Any) -> Any:
        if not self.writable:
            raise ValueError("this array is read-only")
        return function(name)(self, other, out=self)

    return method


class ndarray(NumpyMethods, NDArray):  # type: ignore[misc]
    """An array that follows NumPy: it may be a scalar or empty, and comparing it gives booleans.

    Make one with `mx.np.array`, `zeros` or any other function. `as_nd_ndarray` gives a view of the classic kind.
    """

    __slots__ = ()
    __module__ = "mxnet.numpy"

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __imod__, __ipow__ = _in_place("true_divide"), _in_place("mod"), _in_place("power")
    __iand__, __ior__, __ixor__ = _in_place("bitwise_and"), _in_place("bitwise_or"), _in_place("bitwise_xor")

    __array_ufunc__ = _protocols.array_ufunc
    __array_function__ = _protocols.array_function

    @property
    def dtype(self) -> Any:
        """The type of the elements, as a NumPy dtype."""
        return self.array.dtype

    @property
    def grad(self) -> Any:
        """The buffer that backward passes fill, or None if this is not a variable."""
        grad = super().grad
        return grad.as_np_ndarray() if grad is not None and grad._is_dense else grad

    def as_nd_ndarray(self) -> NDArray:
        """A classic array that shares this one's memory and its place in a recording."""
        return self._as_kind(NDArray)

    def item(self, *index: Any) -> Any:
        """An element as a Python number: the only one, or that at an index."""
        return self.array.item(*index)

    def tolist(self) -> Any:
        """The values as nested lists of Python numbers."""
        return self.array.tolist()

    def __index__(self) -> int:
        return operator.index(self.array)

    def __iter__(self) -> Iterator[Any]:
        """The rows. As in MXNet, a scalar has none."""
        return super().__iter__() if self.ndim else iter(())

    def __getitem__(self, key: Any) -> Any:
        return modes.tracer.index(self, key) if modes.tracer else indexing.select(self, indexing.numpy_key(key))

    def reshape_view(self, *shape: Any, **kwargs: Any) -> Any:
        """The same memory in another shape."""
        return NDArray.reshape(self, *shape, **kwargs)

    def __repr__(self) -> str:
        values = self.array
        text = np.array2string(values, separator=", ", prefix="array(")
        details = [text]
        if values.size == 0 and values.shape != (0,):
            details.append(f"shape={values.shape}")
        if values.dtype not in (np.float32, np.bool_):
            details.append(f"dtype={values.dtype}")
        if self._ctx.device_type == "gpu":
            details.append(f"ctx={self._ctx}")
        return f"array({', '.join(details)})"

    def __str__(self) -> str:
        return f"{self.array} @{self._ctx}" if self._ctx.device_type == "gpu" and self.ndim else str(self.array)

    def __format__(self, spec: str) -> str:
        return format(self.array, spec) if spec or not self.ndim else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return ndarray, (None,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {"handle": params.encode_record(self.array, True)}


ndarray._result_type = ndarray


def array(object: Any, dtype: Any = None, ctx: Context | None = None, *, device: Context | None = None) -> ndarray:
    """Copy anything array-like. An array keeps its dtype; Python numbers and lists give float32."""
    ctx = resolve(ctx or device)
    if (
        dtype is None
        and isinstance(object, NDArray | np.ndarray | np.generic)
        and np.dtype(object.dtype) in FLAG_OF_DTYPE
    ):
        dtype = object.dtype
    if isinstance(object, NDArray) and (modes.recording or modes.tracer):
        with np_shape():
            return functions["Cast"](object.as_np_ndarray(), dtype=as_dtype(dtype), ctx=ctx)
    return ndarray.wrap(indexing.as_numpy(object, as_dtype(dtype)), ctx)


def asarray(obj: Any, dtype: Any = None, ctx: Context | None = None, *, device: Context | None = None) -> ndarray:
    """As `array`, but an array that has the dtype and context already is not copied."""
    if isinstance(obj, NDArray):
        moved = obj.as_np_ndarray().as_in_context(ctx or device or obj.context)
        return moved if dtype is None else moved.astype(dtype, copy=False)
    return array(obj, dtype, ctx or device)


def empty(
    shape: Any, dtype: Any = np.float32, order: str = "C", ctx: Context | None = None, *, device: Context | None = None
) -> ndarray:
    """An array whose values are not set."""
    require_c_order(order)
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
        if min(sizes, default=0) < 0:
            raise ValueError("a size is negative")
        return ndarray.wrap(allocate(sizes, as_dtype(dtype)), resolve(ctx or device))
    except (TypeError, ValueError, MemoryError) as error:
        raise MXNetError(f"cannot make an array of shape {shape}: {error}") from None
