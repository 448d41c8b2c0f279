"""The array class of `mx.np`, and making one from values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mxnet import _release as release
from mxnet._formats import params
from mxnet._support.types import ShapeLike
from mxnet._tape.nodes import modes
from mxnet.base import as_dtype, is_supported
from mxnet.context import resolve
from mxnet.ndarray import creation, indexing
from mxnet.ndarray.creation import DType, Place
from mxnet.ndarray.dispatch import functions
from mxnet.ndarray.ndarray import NDArray
from mxnet.numpy import _protocols
from mxnet.numpy._methods import NumpyMethods, function, require_c_order
from mxnet.util import np_shape, or_default
from regluon.dtypes import is_float


def _in_place(name: str) -> Callable[[ndarray, object], ndarray]:
    def method(self: ndarray, other: object) -> ndarray:
        if not self.writable:
            raise ValueError("this array is read-only")
        if not is_float(self.element_type):
            other = int(other) if isinstance(other, float) and other.is_integer() else other
        elif isinstance(other, NDArray):
            other = other.astype(self.element_type, copy=False)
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
    def dtype(self) -> np.dtype:
        """The type of the elements, as a NumPy dtype."""
        return self.element_type

    @property
    def grad(self) -> Any:
        """The buffer that backward passes fill, or None if this is not a variable."""
        grad = super().grad
        return grad.as_np_ndarray() if grad is not None and grad._is_dense else grad

    def as_nd_ndarray(self) -> NDArray:
        """A classic array that shares this one's memory and its place in a recording."""
        return self._as_kind(NDArray)

    def item(self, *index: int) -> Any:
        """An element as a Python number: the only one, or that at an index."""
        return self.host_values().item(*index)

    def tolist(self) -> Any:
        """The values as nested lists of Python numbers."""
        return self.host_values().tolist()

    def __index__(self) -> int:
        return operator.index(self.host_values())

    def __iter__(self) -> Iterator[NDArray]:
        """The rows. As in MXNet, a scalar has none."""
        return super().__iter__() if self.ndim else iter(())

    def __getitem__(self, key: Any) -> ndarray:
        if modes.tracer and modes.tracer.takes_arrays:
            return modes.tracer.index(self, key)
        return indexing.select(self, indexing.numpy_key(key))

    def reshape_view(self, *shape: ShapeLike, **kwargs: object) -> NDArray:
        """The same memory in another shape."""
        return NDArray.reshape(self, *shape, **kwargs)

    def __repr__(self) -> str:
        values = self.host_values()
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
        return (
            f"{self.host_values()} @{self._ctx}"
            if self._ctx.device_type == "gpu" and self.ndim
            else str(self.host_values())
        )

    def __format__(self, spec: str) -> str:
        return format(self.host_values(), spec) if spec or not self.ndim else str(self)

    def __reduce__(self) -> tuple[object, ...]:
        return ndarray, (None,), self.__getstate__() | self._placement()

    def __getstate__(self) -> dict[str, Any]:
        return {"handle": params.encode_record(self.host_values(), True)}


ndarray._result_type = ndarray


def own_dtype(value: object) -> DType:
    """The dtype of a value that has one which arrays can have."""
    if isinstance(value, NDArray | np.ndarray | np.generic) and is_supported(np.dtype(value.dtype)):
        return value.dtype
    return None


def array(object: Any, dtype: DType = None, ctx: Place = None, *, device: Place = None) -> ndarray:
    """Copy anything array-like. An array keeps its dtype, and Python numbers and lists get the default one.

    So does one of NumPy's arrays, where MXNet 2.0 is followed.
    """
    ctx = resolve(ctx or device)
    if dtype is None and (release.ARRAY_KEEPS_NUMPY_DTYPE or not isinstance(object, np.ndarray)):
        dtype = own_dtype(object)
    dtype = or_default(dtype)
    if isinstance(object, NDArray) and (modes.recording or modes.tracer):
        with np_shape():
            return functions["Cast"](object.as_np_ndarray(), dtype=as_dtype(dtype), ctx=ctx)
    return ndarray.wrap(indexing.as_numpy(object, as_dtype(dtype)), ctx)


def asarray(obj: object, dtype: DType = None, ctx: Place = None, *, device: Place = None) -> ndarray:
    """As `array`, but an array that has the dtype and context already is not copied."""
    if isinstance(obj, NDArray):
        moved = obj.as_np_ndarray().as_in_context(ctx or device or obj.context)
        return moved if dtype is None else moved.astype(dtype, copy=False)
    return array(obj, dtype, ctx or device)


def from_dlpack(x: object) -> ndarray:
    """An array on the memory of any object that has `__dlpack__`."""
    return creation.from_dlpack(x).as_np_ndarray()


def empty(
    shape: ShapeLike, dtype: DType = None, order: str = "C", ctx: Place = None, *, device: Place = None
) -> ndarray:
    """An array whose values are not set."""
    require_c_order(order)
    return creation.empty(shape, ctx or device, or_default(dtype)).as_np_ndarray()
