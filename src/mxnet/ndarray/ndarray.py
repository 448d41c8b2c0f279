"""The array class."""

from __future__ import annotations

import ctypes
import math
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import mxnet
from mxnet import _release as release
from mxnet._formats import params
from mxnet._ops.functions import Function
from mxnet._ops.methods import ADD, DIVIDE, MODULO, MULTIPLY, SUBTRACT, Binary, Operand
from mxnet._support.memory import out_of_memory
from mxnet._support.old_paths import names_of_package
from mxnet._support.types import Axes, DTypeLike, ShapeLike
from mxnet._tape import sweep
from mxnet._tape.calls import moved
from mxnet._tape.nodes import Array, Node, Variable, modes, retained_by, variable_at
from mxnet.base import DTYPE_OF_FLAG, STORAGE_TYPES, MXNetError, as_dtype, as_numbers
from mxnet.context import Context, cpu, gpu, num_gpus, opened_gpus, resolve
from mxnet.ndarray import _capsules, indexing
from mxnet.ndarray.dispatch import combine, functions, infix, output_shape
from mxnet.util import is_np_shape
from regluon.runtime import CPU, Tensor, backend_of

_DTYPE_MX_TO_NP = {flag: dtype.type for flag, dtype in DTYPE_OF_FLAG.items()}
_DTYPE_NP_TO_MX = {kind: flag for flag, kind in _DTYPE_MX_TO_NP.items()}
_STORAGE_TYPE_STR_TO_ID = {"undefined": -1} | {name: flag for flag, name in enumerate(STORAGE_TYPES)}
Bounds = Sequence[int | None]
_STORAGE_TYPE_ID_TO_STR = {flag: name for name, flag in _STORAGE_TYPE_STR_TO_ID.items()}
_BY_POINTER: weakref.WeakValueDictionary[int, NDArray] = weakref.WeakValueDictionary()
_EVERYTHING = slice(None)
py_slice = slice  # Libraries import the built-in from here, since in MXNet an operator hid it.


def _in_place(operation: Binary) -> Function:
    def method(self: NDArray, other: object) -> NDArray:
        if not self.writable:
            raise ValueError("this NDArray is read-only")
        return combine(self, operation, other, out=self)

    return method


class NDArray(Array, Operand):
    """A dense array of numbers. Make one with `mx.nd.array`, `zeros` or any other operator.

    The constructor shares the memory of `handle`: another array's handle, or a NumPy array, which is copied only if
    it is read-only or not C-contiguous.
    """

    __slots__ = ("__weakref__",)
    _functions = functions
    _combine = combine

    def __init__(self, handle: Tensor | np.ndarray | ctypes.c_void_p | None, writable: bool = True) -> None:
        if isinstance(handle, ctypes.c_void_p) and (handle := _BY_POINTER.get(handle.value or 0)) is None:
            raise MXNetError("the only pointer that makes an NDArray is a cast of another that is still alive")
        if handle is None:  # Unpickling fills it in.
            handle = np.empty(0, np.float32)
        if isinstance(handle, Tensor):
            array, storage = handle.array, handle.storage
        else:
            array, storage = np.require(as_numbers(handle), as_dtype(handle.dtype), ["C", "A", "W", "E"]), None
        super().__init__(array if writable else backend_of(array).read_only(array), storage)
        self._ctx = handle._ctx if isinstance(handle, Array) else resolve(cpu())
        self._entry = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        """The type of the elements, such as `np.float32`."""
        return self.element_type.type

    @property
    def context(self) -> Context:
        return self._ctx

    ctx = device = context

    @property
    def stype(self) -> str:
        """The storage type."""
        return "default"

    @property
    def handle(self) -> Tensor:
        """What `NDArray(handle)` takes to share this array's memory."""
        return self

    def __repr__(self) -> str:
        return f"\n{self.host_values()}\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._ctx}>"

    # Reading values out.

    def asnumpy(self) -> np.ndarray:
        """A copy of the values."""
        try:
            return self.host_values().copy()
        except MemoryError as error:
            raise out_of_memory("asnumpy", error) from error

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not a scalar")
        return self.host_values().flat[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("NumPy can share an NDArray's memory only through np.from_dlpack")
        return np.asarray(self.asnumpy(), dtype)

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ValueError(f"an array of shape {self.shape} has no single truth value")
        return bool(self.host_values().any())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def wait_to_read(self) -> None:
        """Wait until the values have been computed, and raise the error if that failed."""
        if self._is_dense and (opened_gpus or self.storage.writer):
            self.backend.wait(self.values())

    wait_to_write = wait_to_read

    def __dlpack__(self, **options: Any) -> object:
        return _capsules.export(self.lend(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (self.array if self.backend is CPU else self.lend()).__dlpack_device__()

    def to_dlpack_for_read(self) -> object:
        """A DLPack capsule that shares this array's memory."""
        return self.__dlpack__()

    to_dlpack_for_write = to_dlpack_for_read

    def __reduce__(self) -> tuple[object, ...]:
        return NDArray, (None,), self.__getstate__() | self._placement()

    def _placement(self) -> dict[str, int]:
        """What a pickle needs to come back on this GPU. Where there is no such GPU, it comes back on the CPU."""
        return {} if self.backend is CPU else {"gpu": self._ctx.device_id}

    def __getstate__(self) -> dict[str, Any]:
        return {"handle": params.encode_record(self.host_values(), is_np_shape())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        record = None if state["handle"] is None else params.decode_record(state["handle"])
        if isinstance(record, params.Sparse):
            raise MXNetError(f"a dense array cannot take the state of a {record.stype} one")
        if hasattr(self, "storage") and self.size:
            self.storage.retire()
        NDArray.__init__(self, record)
        if "gpu" in state and state["gpu"] < num_gpus():
            NDArray.__init__(self, moved(self, resolve(gpu(state["gpu"]))))

    # Indexing.

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError("a scalar has no length")
        return shape[0]

    def __iter__(self) -> Iterator[NDArray]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: object) -> NDArray:
        if type(key) is slice and key == _EVERYTHING:
            return self
        if modes.tracer and modes.tracer.takes_arrays:
            return modes.tracer.index(self, key)
        return indexing.select(self, indexing.numpy_key(key))

    def __setitem__(self, key: object, value: object) -> None:
        if modes.tracer and modes.tracer.takes_arrays:
            return modes.tracer.assign(self, key, value)
        indexing.assign(self, (...,) if type(key) is slice and key == _EVERYTHING else indexing.numpy_key(key), value)

    def slice_assign(self, rhs: object, begin: Bounds, end: Bounds, step: Bounds) -> NDArray:
        """Assign to the part that the `slice` operator would select, and return this array."""
        self[tuple(map(slice, begin, end, step or [None] * len(begin)))] = rhs
        return self

    def slice_assign_scalar(self, value: float, begin: Bounds, end: Bounds, step: Bounds) -> NDArray:
        """As `slice_assign`, with a number."""
        return self.slice_assign(value, begin, end, step)

    __add__, __sub__, __mul__ = infix(ADD), infix(SUBTRACT), infix(MULTIPLY)
    __iadd__, __isub__, __imul__ = _in_place(ADD), _in_place(SUBTRACT), _in_place(MULTIPLY)
    __itruediv__, __imod__ = _in_place(DIVIDE), _in_place(MODULO)

    # Shapes.

    _view = indexing.view

    def reshape(self, *shape: Any, **kwargs: Any) -> NDArray:
        """A view with another shape, which may use the `Reshape` operator's codes and its `reverse` option."""
        if unknown := kwargs.keys() - {"shape", "reverse"}:
            raise TypeError(f"reshape takes the keywords shape and reverse, not {', '.join(unknown)}")
        if not shape and kwargs.get("shape") is None:
            raise AssertionError("reshape needs a shape")
        given = (shape[0] if len(shape) == 1 else shape) if shape else kwargs["shape"]
        sizes = tuple(given) if np.iterable(given) else (given,)
        if any(size == 0 or size < -1 for size in sizes) and not (self.size == 0 and 0 in sizes and is_np_shape()):
            sizes = output_shape(self, "Reshape", shape=sizes, reverse=kwargs.get("reverse", False))
        elif -1 not in sizes and math.prod(sizes) > self.size:
            raise MXNetError(f"cannot reshape an array of shape {self.shape} into the larger shape {sizes}")
        return self._view(sizes)

    def _reshaped(self, name: str, inplace: bool, **attributes: object) -> NDArray:
        return self._view(output_shape(self, name, **attributes)) if inplace else functions[name](self, **attributes)

    def flatten(self, inplace: bool = False) -> NDArray:
        """Merge every axis but the first. The result is a view if `inplace`, else a copy."""
        return self._reshaped("Flatten", inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """Insert an axis of size 1. The result is a view if `inplace`, else a copy."""
        return self._reshaped("expand_dims", inplace, axis=axis)

    def squeeze(self, axis: Axes = None, inplace: bool = False) -> NDArray:
        """Remove axes of size 1. The result is a view if `inplace`, else a copy."""
        return self._reshaped("squeeze", inplace, axis=tuple(axis) if isinstance(axis, list) else axis)

    def broadcast_to(self, shape: Sequence[int]) -> NDArray:
        """Repeat axes of size 1, and new leading axes, to fill a shape. A size of 0 keeps the axis."""
        shape = tuple(shape)
        own = (1,) * (len(shape) - self.ndim) + self.shape
        if len(own) != len(shape) or any(size != 1 and wanted not in (0, size) for size, wanted in zip(own, shape)):
            raise ValueError(f"cannot broadcast an array of shape {self.shape} to {shape}")
        return functions["broadcast_to"](self if own == self.shape else self._view(own), shape=shape)

    def broadcast_like(self, other: NDArray, *args: object, **kwargs: object) -> NDArray:
        """Broadcast to another array's shape."""
        if args or kwargs:
            return functions["broadcast_like"](self, other, *args, **kwargs)
        return self.broadcast_to(other.shape)

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed, or this array if it has fewer than two."""
        return self if self.ndim < 2 else self.transpose()

    def split_v2(self, indices_or_sections: ShapeLike, axis: int = 0, squeeze_axis: bool = False) -> Any:
        """Split along an axis, into a number of equal parts or at the given indices."""
        if isinstance(indices_or_sections, int | np.integer):
            if indices_or_sections < 1 or self.shape[axis] % indices_or_sections:
                raise ValueError(
                    f"cannot split an axis of size {self.shape[axis]} into {indices_or_sections} equal parts"
                )
            starts = [part * (self.shape[axis] // indices_or_sections) for part in range(indices_or_sections)]
        elif isinstance(indices_or_sections, tuple | list):
            starts = [0, *indices_or_sections]
        else:
            raise ValueError("indices_or_sections must be an integer or a tuple of them")
        return functions["_split_v2"](self, indices=starts, axis=axis, squeeze_axis=squeeze_axis)

    # Copies and conversions.

    def copy(self) -> NDArray:
        """A copy on the same context."""
        return self.copyto(self._ctx)

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy into an array of the same shape, converting to its dtype, or into a new array on a context."""
        if isinstance(other, Context):
            if modes.recording or modes.tracer:
                return functions["_copy"](self, ctx=other)
            return moved(self, resolve(other))
        if not isinstance(other, NDArray):
            raise TypeError(f"copyto takes an NDArray or a Context, not {type(other).__name__}")
        if other is self:
            warnings.warn("copying an array to itself does nothing", RuntimeWarning, stacklevel=2)
        elif other.shape != self.shape:
            raise MXNetError(f"cannot copy an array of shape {self.shape} into one of shape {other.shape}")
        elif other._is_dense:
            indexing.assign(other, (...,), self)
        else:
            other[:] = self
        return other

    def as_in_context(self, context: Context) -> NDArray:
        """This array if it is on the context already, else a copy there."""
        return self if self._ctx == context else self.copyto(context)

    def as_in_ctx(self, ctx: Context) -> NDArray:
        return self.as_in_context(ctx)

    def to_device(self, device: Context) -> NDArray:
        return self.as_in_context(device)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """Convert to a dtype. With `copy=False`, an array that has it already is returned itself."""
        dtype = as_dtype(dtype)
        return self if not copy and dtype == self.element_type else functions["Cast"](self, dtype=dtype)

    def tostype(self, stype: str) -> NDArray:
        """A copy with the given storage type."""
        if stype == "csr" and self.ndim != 2:
            raise ValueError(f"only a matrix can be csr, not an array of shape {self.shape}")
        return functions["cast_storage"](self, stype=stype)

    def as_nd_ndarray(self) -> NDArray:
        return self

    def as_np_ndarray(self) -> Any:
        """An `mx.np` array that shares this one's memory and its place in a recording."""
        return self._as_kind(mxnet.np.ndarray)

    def _as_kind(self, kind: type[NDArray]) -> NDArray:
        twin = kind.sharing(self, self._ctx)
        twin._entry = self._entry
        return twin

    # Gradients.

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Make this a variable, with a gradient of zeros in `grad`. Its history is cut, except in MXNet 2.0."""
        if stype in (None, "default"):
            grad = self._filled(0)
        else:
            grad = mxnet.nd.sparse.zeros(stype, self.shape, self._ctx, self.dtype)
        variable, (origin, index) = Variable(grad, grad_req), self._entry or (None, 0)
        if (
            release.ATTACH_GRAD_KEEPS_HISTORY
            and isinstance(origin, Node)
            and origin.differentiable
            and not origin.released
        ):
            origin.retained = retained_by(origin) | {index: variable}
        else:
            self._entry = variable, 0

    def drop_grad(self) -> None:
        """Undo `attach_grad`, also for what has been recorded since."""
        if variable := self._variable:
            variable.differentiable, variable.released = False, True

    @property
    def _variable(self) -> Variable | None:
        origin = self._entry and self._entry[0]
        return origin if type(origin) is Variable and not origin.released else variable_at(self._entry)

    @property
    def grad(self) -> Any:
        """The buffer that backward passes fill, or None if this is not a variable."""
        variable = self._variable
        return variable and variable.grad

    @property
    def _fresh_grad(self) -> bool:
        """Whether a backward pass has reached this variable since the mark was last cleared."""
        variable = self._variable
        return variable is not None and variable.fresh

    @_fresh_grad.setter
    def _fresh_grad(self, fresh: bool) -> None:
        if variable := self._variable:
            variable.fresh = bool(fresh)

    def detach(self) -> NDArray:
        """A view that gradients do not flow through."""
        return self.sharing(self, self._ctx)

    def backward(self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True) -> None:
        """Fill the gradients of the variables that this array was computed from. `out_grad` defaults to ones."""
        sweep.backward((self,), (out_grad,), retain_graph, train_mode)

    # MXNet's private names, for the programs that use them.

    @property
    def _as_parameter_(self) -> int:
        """Hooks were given a C handle, so they call `NDArray(ctypes.cast(given, NDArrayHandle))`."""
        _BY_POINTER[id(self)] = self
        return id(self)

    def _at(self, idx: int) -> NDArray:
        return self[idx]

    def _slice(self, start: int | None, stop: int | None) -> NDArray:
        return self[start:stop, ...]

    def _sync_copyfrom(self, source_array: object) -> None:
        self[:] = source_array

    _full = _sync_copyfrom


Array._result_type = NDArray


__getattr__ = names_of_package(__name__)
