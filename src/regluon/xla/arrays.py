"""Arrays on a device. XLA's values never change, so views share a Buffer, and a write gives it a new value."""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike, DTypeLike

from regluon.xla.operations import convert

if TYPE_CHECKING:
    from regluon.xla.backend import XlaBackend

SMALL_BYTES = 1 << 16
"""NumPy is done with an array of this size sooner than a kernel could be launched, let alone compiled."""

Shape = tuple[int, ...]
Key = tuple[Any, ...]
replacing = threading.RLock()
"""Held from taking a buffer's value to storing the next, so that writes to different views of it all last."""


class Buffer:
    """The elements that all views of an array share, under the shape of any whole view.

    They are in `value`, on the device, or in `origin`, on the host, or in both. Neither is ever written to. An origin
    is a small array that was made on the host, or one number repeated, and goes to the device when first needed there.
    """

    __slots__ = ("is_lent", "is_shared", "origin", "size", "value")

    def __init__(self, size: int, value: jax.Array | None, origin: np.ndarray | None = None) -> None:
        self.size, self.value, self.origin = size, value, origin
        self.is_shared = False
        """Whether something else may hold `value`, which therefore cannot be donated."""
        self.is_lent = False
        """Whether another library may write to `value`, which therefore cannot be shared."""


class Flags(NamedTuple):
    writeable: bool = True
    c_contiguous: bool = True


_WRITABLE = Flags()


class DeviceArray:
    """Consecutive elements of a buffer. It has as much of a NumPy array's interface as `Backend` asks for."""

    __slots__ = ("backend", "base", "dtype", "flags", "offset", "shape", "size")

    def __init__(
        self,
        backend: XlaBackend,
        base: Buffer,
        shape: Shape,
        dtype: np.dtype,
        offset: int = 0,
        flags: Flags = _WRITABLE,
    ) -> None:
        self.backend, self.base, self.shape, self.dtype = backend, base, shape, dtype
        self.offset, self.flags, self.size = offset, flags, math.prod(shape)

    @staticmethod
    def holding(backend: XlaBackend, value: jax.Array) -> DeviceArray:
        """An array that takes over a value on its device."""
        return DeviceArray(backend, Buffer(value.size, value), value.shape, value.dtype)

    @staticmethod
    def from_host(backend: XlaBackend, values: np.ndarray) -> DeviceArray:
        """An array that takes over values on the host."""
        if values.nbytes <= SMALL_BYTES or not any(values.strides):
            return DeviceArray(backend, Buffer(values.size, None, values), values.shape, values.dtype)
        return DeviceArray.holding(backend, backend.device.put(values))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def _view(self, shape: Shape, offset: int = 0) -> DeviceArray:
        return DeviceArray(self.backend, self.base, shape, self.dtype, self.offset + offset, self.flags)

    def _shadow(self) -> np.ndarray:
        """An array of this shape without memory, on which NumPy checks a key or a new shape."""
        return np.broadcast_to(False, self.shape)

    def _window_of(self, whole: np.ndarray) -> np.ndarray:
        if whole.shape == self.shape:
            return whole
        return whole.reshape(-1)[self.offset : self.offset + self.size].reshape(self.shape)

    # Reading.

    def on_host(self) -> np.ndarray | None:
        """The values, if they are small and were made on the host."""
        origin = self.base.origin
        return self._window_of(origin) if origin is not None and origin.nbytes <= SMALL_BYTES else None

    @property
    def stored_shape(self) -> Shape:
        """The shape under which `value` needs no copy, if there is one."""
        whole = self.base.value
        return whole.shape if whole is not None and self.size == self.base.size else self.shape

    def value(self, shape: Shape | None = None) -> jax.Array:
        """The values on the device, to pass to a call at once: under this array's shape, or another of its size."""
        whole, shape = self.base.value, self.shape if shape is None else shape
        if whole is not None and whole.shape == shape:
            return whole
        with replacing:
            whole = self._whole()
            if whole.shape == shape:
                return whole
            value = self.backend.device.apply(_window, (shape,), whole, np.asarray(self.offset))
            if self.size == self.base.size and not self.base.is_lent:  # The next use is likelier under this shape.
                self.base.value, self.base.is_shared = value, False
            return value

    def _whole(self) -> jax.Array:
        base, device = self.base, self.backend.device
        if base.value is None:
            assert base.origin is not None
            origin = base.origin.reshape(self.shape) if self.size == base.size else base.origin
            if origin.nbytes <= SMALL_BYTES:
                base.value = device.put(origin)
            else:
                base.value = device.full(origin.shape, np.asarray(origin.flat[0]))
        return base.value

    def exclusive_value(self) -> jax.Array:
        """The whole buffer's value, which nothing else holds, so that a call can put its result in the same memory."""
        whole = self.value() if self.size == self.base.size else self._whole()
        if self.base.is_shared:
            whole = self.base.value = self.backend.device.put(whole)
            self.base.is_shared = self.base.is_lent = False
        return whole

    def wait(self) -> None:
        if self.on_host() is None:
            with replacing:
                whole = self._whole()
            self.backend.device.call(whole.block_until_ready)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        values = self.on_host()
        if values is None:
            with replacing:
                value = self.value(self.stored_shape)
                self.base.is_shared |= value is self.base.value  # NumPy may get a view of it.
            values = self.backend.device.call(np.asarray, value).reshape(self.shape)
        return np.array(values, dtype, order="C") if copy else np.asarray(values, dtype, order="C")

    def lend(self) -> jax.Array:
        """The device's memory itself, for another library. That sees no later write of ours."""
        with replacing:
            if self.size != self.base.size or (self.base.is_lent and self._whole().shape != self.shape):
                return self.value()
            value = self.value() if self.base.is_lent else self.exclusive_value()
            self.base.origin, self.base.is_shared, self.base.is_lent = None, True, True
            return value

    def copy(self) -> DeviceArray:
        if (values := self.on_host()) is not None:
            return DeviceArray.from_host(self.backend, values)
        with replacing:
            if self.base.value is None and self.base.origin is not None:
                return DeviceArray.from_host(self.backend, self._window_of(self.base.origin))
            value = self.value(self.stored_shape)
            twin = DeviceArray.holding(self.backend, self.backend.device.put(value) if self.base.is_lent else value)
            if twin.base.value is self.base.value:
                twin.base.is_shared = self.base.is_shared = True
            return twin._view(self.shape)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> DeviceArray:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self.copy() if copy else self
        if (values := self.on_host()) is not None:
            return DeviceArray.from_host(self.backend, values.astype(dtype))
        return DeviceArray.holding(self.backend, self.backend.device.apply(_cast, (dtype,), self.value()))

    def __add__(self, other: DeviceArray | np.ndarray) -> DeviceArray:
        """The sum, in this array's dtype."""
        other = self.backend.adopt(other)
        if (left := self.on_host()) is not None and (right := other.on_host()) is not None:
            return DeviceArray.from_host(self.backend, np.asarray(left + right, self.dtype))
        return DeviceArray.holding(self.backend, self.backend.device.apply(_sum, (), self.value(), other.value()))

    # Views and indexing.

    def reshape(self, shape: int | Shape) -> DeviceArray:
        return self._view(self._shadow().reshape(shape).shape)

    def overlaps(self, other: DeviceArray) -> bool:
        """Of two views of one buffer."""
        return max(self.offset, other.offset) < min(self.offset + self.size, other.offset + other.size)

    def read_only(self) -> DeviceArray:
        return DeviceArray(self.backend, self.base, self.shape, self.dtype, self.offset, Flags(writeable=False))

    def _selection(self, key: Key) -> tuple[Shape, DeviceArray | None]:
        """The shape that a key selects, and a view of it if the key is basic and the elements are adjacent."""
        if any(isinstance(part, np.ndarray) for part in key):
            return self._shadow()[key].shape, None
        # With one byte for each element, the distance between two addresses is an offset. Nothing is read.
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]
        whole = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), self.shape, strides)
        part = whole[key]
        offset = part.ctypes.data - whole.ctypes.data if part.size else 0
        return part.shape, self._view(part.shape, offset) if part.flags.c_contiguous else None

    def __getitem__(self, key: object) -> DeviceArray:
        """A view where the key is basic and the elements are adjacent, else a copy."""
        key = _with_ellipsis(key)
        shape, view = self._selection(key)
        if view is not None:
            return view
        if (values := self.on_host()) is not None:
            return DeviceArray.from_host(self.backend, np.array(values[key], order="C"))
        if 0 in shape:
            return DeviceArray.from_host(self.backend, np.empty(shape, self.dtype))
        pattern, indices = _split_key(key)
        return DeviceArray.holding(self.backend, self.backend.device.apply(_select, (pattern,), self.value(), *indices))

    def __setitem__(self, key: object, values: DeviceArray | ArrayLike) -> None:
        self.update(key, values)

    def fill(self, number: float) -> None:
        """Unlike an assignment, this takes the device's memory at once."""
        self[...] = number
        if self.on_host() is None:
            self.value()

    def update(self, key: object, values: DeviceArray | ArrayLike, add: bool = False) -> None:
        """Assign to the selection or, as NumPy's `add.at` does, add to it."""
        if not self.flags.writeable:
            raise ValueError("assignment destination is read-only")
        key = _with_ellipsis(key)
        shape, view = self._selection(key)
        source = self._source(values, shape)
        if 0 in shape:
            return
        with replacing:
            base, device, given = self.base, self.backend.device, source.on_host()
            if view is not None and view.size == base.size and not add and (given is not None and given.size == 1):
                base.value, base.origin = None, np.broadcast_to(given.reshape(()), shape)
                base.is_shared = base.is_lent = False
            elif view is not None and view.size == base.size == source.size and not add:
                self.take_over(source.copy())
            elif given is not None and self.on_host() is not None:
                origin = np.array(base.origin, order="C")
                if add:
                    np.add.at(self._window_of(origin), key, given)
                else:
                    self._window_of(origin)[key] = given
                base.value, base.origin = None, origin
            else:
                target, (pattern, indices) = (self, _split_key(key)) if view is None else (view, ((...,), []))
                donates = base.size * self.dtype.itemsize > SMALL_BYTES and source.base is not base
                operands: list[jax.Array | np.ndarray] = [np.asarray(target.offset), source.value(), *indices]
                whole = self.exclusive_value() if donates else self._whole()
                self.replace(device.apply(_updated, (target.shape, pattern, add), whole, *operands, donates=donates))

    def _source(self, values: DeviceArray | ArrayLike, shape: Shape) -> DeviceArray:
        """What is assigned, on this device, in this dtype, and known to broadcast to `shape`."""
        if isinstance(values, DeviceArray):
            source = self.backend.adopt(values).astype(self.dtype, copy=False)
        else:
            source = self.backend.copy(np.asarray(values), self.dtype)
        if source.shape != shape:
            spare = max(0, source.ndim - len(shape))
            try:
                source = source.reshape(source.shape[spare:])
                np.broadcast_to(source._shadow(), shape)
            except ValueError:
                raise ValueError(f"could not broadcast an array of shape {np.shape(values)} into {shape}") from None
        return source

    def replace(self, value: jax.Array) -> None:
        """Give the whole buffer a value that nothing else holds."""
        base = self.base
        base.value, base.origin, base.is_shared, base.is_lent = value, None, False, False

    def take_over(self, result: DeviceArray) -> None:
        """Assign an array of this size and dtype that is no view, and is not used again."""
        base, new = self.base, result.base
        if self.size != base.size:
            self[...] = result.reshape(self.shape)
        else:
            base.value, base.origin, base.is_shared, base.is_lent = new.value, new.origin, new.is_shared, False


def _with_ellipsis(key: object) -> Key:
    parts = key if isinstance(key, tuple) else (key,)
    return parts if any(part is ... for part in parts) else (*parts, ...)


def _split_key(key: Key) -> tuple[tuple[Hashable, ...], list[np.ndarray]]:
    """What a helper is compiled for, with `int` in place of each index, and those indices, which are its data."""
    pattern: list[Hashable] = []
    indices: list[np.ndarray] = []
    for part in key:
        if isinstance(part, slice):
            pattern.append(tuple(None if x is None else int(x) for x in (part.start, part.stop, part.step)))
        elif part is None or part is ...:
            pattern.append(part)
        elif (index := np.asarray(part)).dtype == bool and index.ndim == 0:
            pattern.append(bool(index))
        else:
            found = index.nonzero() if index.dtype == bool else [index]
            pattern += [int] * len(found)
            indices += found
    return tuple(pattern), indices


def _joined_key(pattern: Key, indices: tuple[jax.Array, ...]) -> Key:
    rest = iter(indices)
    return tuple(next(rest) if part is int else slice(*part) if isinstance(part, tuple) else part for part in pattern)


# The helpers that `Device.apply` compiles.


def _cast(dtype: np.dtype, x: jax.Array) -> jax.Array:
    return convert(x, dtype)


def _sum(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.add(a, convert(b, a.dtype))


def _window(shape: Shape, whole: jax.Array, offset: jax.Array) -> jax.Array:
    return lax.dynamic_slice(whole.reshape(-1), [offset], [math.prod(shape)]).reshape(shape)


def _select(pattern: Key, x: jax.Array, *indices: jax.Array) -> jax.Array:
    return x[_joined_key(pattern, indices)]


def _updated(
    shape: Shape, pattern: Key, add: bool, whole: jax.Array, offset: jax.Array, source: jax.Array, *indices: jax.Array
) -> jax.Array:
    places = _window(shape, whole, offset).at[_joined_key(pattern, indices)]
    window = places.add(source) if add else places.set(source)
    return lax.dynamic_update_slice(whole.reshape(-1), window.reshape(-1), [offset]).reshape(whole.shape)
