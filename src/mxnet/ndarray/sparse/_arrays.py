"""The sparse array classes."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet._formats import params
from mxnet._ops import methods
from mxnet._ops.functions import Function
from mxnet._sparse import forms
from mxnet._sparse.forms import Compressed, Content, Form, Rows
from mxnet._tape.nodes import Array, in_place_error, modes, prepare_write
from mxnet.base import MXNetError, NotSupportedForSparseNDArray, as_dtype, numeric_types
from mxnet.context import Context, cpu, resolve
from mxnet.ndarray.dispatch import functions
from mxnet.ndarray.indexing import as_values
from mxnet.ndarray.ndarray import NDArray
from regluon.runtime import Snapshot, Storage, Tensor

_EVERYTHING = slice(None)
_ARITHMETIC = (methods.ADD, methods.SUBTRACT, methods.MULTIPLY, methods.DIVIDE)


class _Holder(Storage):
    """Any write may change which values are stored, so arrays that share memory share this, not the form."""

    form: Any
    shown: Form
    """What the array's parts are read from. It differs from `form` if it was given with its indices out of order."""
    damage: str | None = None

    def hold(self, form: Form) -> None:
        self.form = self.shown = form
        self.damage = None
        self.touch()

    def admit(self, given: Form) -> None:
        """Hold a form from outside. A damaged one is kept for `check_format`, and nothing ever computes on it."""
        self.hold(given)
        self.damage = given.damage()
        if not self.damage and not given.is_ordered():
            self.form = forms.add_up([given])


def _in_place(operation: methods.Binary) -> Function:
    def method(self: BaseSparseNDArray, other: object) -> NDArray:
        self[:] = self._combine(operation, other)
        return self

    return method


def _refused(what: str) -> Function:
    def method(self: BaseSparseNDArray, *args: object, **kwargs: object) -> NoReturn:
        raise NotSupportedForSparseNDArray(what)

    return method


class BaseSparseNDArray(NDArray):
    """What csr and row_sparse arrays share. An operator that has no kernel for them works on a dense copy."""

    __module__ = "mxnet.ndarray.sparse"
    __slots__ = ()
    _is_dense = False
    _kind: ClassVar[type[Form]]
    storage: _Holder

    def __init__(self, handle: BaseSparseNDArray | None, writable: bool = True) -> None:
        """Shares the memory of another array's handle. Unpickling passes None."""
        if handle is not None and not (isinstance(handle, type(self)) and writable):
            raise TypeError(f"make a {type(self).__name__} with csr_matrix, row_sparse_array or tostype")
        self.storage = _Holder() if handle is None else handle.storage
        self._ctx = resolve(cpu()) if handle is None else handle._ctx
        self._entry = None

    @property
    def _form(self) -> Any:
        if damage := self.storage.damage:
            raise MXNetError(f"this {self.stype} array of shape {self.shape} is invalid: {damage}")
        return self.storage.form

    @property
    def array(self) -> np.ndarray:  # type: ignore[override]
        """A dense form of the values, which cannot be written."""
        values = forms.dense(self._form).view()
        values.flags.writeable = False
        return values

    @property
    def stype(self) -> str:
        return self._kind.stype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.storage.form.shape

    @property
    def element_type(self) -> np.dtype:
        return self.storage.form.dtype

    @property
    def writable(self) -> bool:
        return True

    @property
    def data(self) -> NDArray:
        """A copy of the stored values."""
        return NDArray.wrap(self.storage.shown.values.copy(), self._ctx)

    @property
    def indices(self) -> NDArray:
        """A copy of the stored rows' numbers or, for csr, of the stored values' columns."""
        return self._aux_data(-1)

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the indices that this array was made from are invalid or, with `full_check`, out of order."""
        if self._form is not self.storage.shown and full_check:
            raise MXNetError(f"the indices of this {self.stype} array must be distinct and in ascending order")

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._ctx}>"

    def asnumpy(self) -> np.ndarray:
        return self._form.dense()

    reshape = _view = _refused("a view with another shape")
    lend, as_np_ndarray = _refused("DLPack"), _refused("mx.np")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (None,), self.__getstate__()

    def _record(self) -> params.Sparse:
        form = self._form
        return params.Sparse(form.stype, form.shape, form.values, form.index_arrays())

    def __getstate__(self) -> dict[str, Any]:
        return {"handle": params.encode_record(self._record())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        record = params.decode_record(state["handle"])
        if not isinstance(record, params.Sparse) or record.stype != self.stype:
            raise MXNetError(f"the state of a {type(self).__name__} must be a {self.stype} array")
        BaseSparseNDArray.__init__(self, from_record(record))

    # Writing.

    def __getitem__(self, key: object) -> NDArray:
        if not (isinstance(key, slice) and key == _EVERYTHING):
            raise ValueError("a row_sparse array can only be indexed by [:]; retain() selects rows")
        return self

    def __setitem__(self, key: object, value: object) -> None:
        if not (isinstance(key, slice) and key == _EVERYTHING):
            raise ValueError(f"a {self.stype} array can only be assigned as a whole, with [:]")
        if value is self:
            return
        if modes.recording:
            prepare_write(self, None)
        if not isinstance(value, NDArray):
            values = as_values(value, self.element_type)
            self._receive(np.broadcast_to(values, self.shape) if values.ndim or values else None)
        else:
            entry = value._entry if modes.recording else None
            if entry and entry[0].differentiable and (value.shape, value.dtype) != (self.shape, self.dtype):
                raise in_place_error("a value that needs a gradient must have the sparse array's shape and dtype")
            content = content_of(value)
            self._receive(content if content.shape == self.shape else np.broadcast_to(value.host_values(), self.shape))
            self._entry = self._entry or entry

    def overwrite(self, values: ArrayLike, key: object = ...) -> None:
        with self.editing() as whole:
            whole[key] = values  # type: ignore[call-overload]

    @contextlib.contextmanager
    def editing(self) -> Iterator[np.ndarray]:
        yield (whole := self.asnumpy())
        self._receive(whole)

    def _receive(self, content: Content | None, add: bool = False) -> None:
        if content is None:
            form = self._kind.zeros(self.shape, self.dtype)
        else:
            form = forms.converted(
                content if isinstance(content, Form) else np.asarray(content), self.stype, self.dtype
            )
        self.storage.hold(forms.add_up([self._form, form]) if add else form)

    # Arithmetic.

    def _combine(self, operation: methods.Binary, other: object, reflected: bool = False) -> NDArray:  # type: ignore[override]
        if isinstance(other, numeric_types):
            return functions[operation.reflected_scalar if reflected else operation.scalar](self, scalar=other)
        if not isinstance(other, NDArray):
            raise TypeError(f"NDArray cannot be combined with {type(other).__name__}; convert it with mx.nd.array")
        name = operation.elementwise if operation in _ARITHMETIC and other.shape == self.shape else operation.broadcast
        return functions[name](*((other, self) if reflected else (self, other)))

    def _combine_into_dense(self, dense: NDArray, operation: methods.Binary, reflected: bool, out: object) -> NDArray:
        """`dense` combined with this array, which gives a dense result. `+=` and `-=` visit only what is stored."""
        alike = (dense.shape, dense.dtype) == (self.shape, self.dtype)
        if out is dense and alike and operation in (methods.ADD, methods.SUBTRACT) and not modes.recording:
            form = self._form
            with np.errstate(all="ignore"), dense.editing() as values:
                self._kind.cells(values)[form.keys] += form.values if operation is methods.ADD else -form.values
            return dense
        return functions[operation.broadcast](*((self, dense) if reflected else (dense, self)), out=out)

    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, _ARITHMETIC)
    __imod__ = _in_place(methods.MODULO)

    # Copies.

    def copyto(self, other: NDArray | Context) -> NDArray:
        if isinstance(other, Context):
            return functions["cast_storage"](self, stype=self.stype, ctx=other)
        return super().copyto(other)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """Convert to a dtype, keeping the storage type."""
        if modes.recording and self._entry and as_dtype(dtype) != self.dtype:
            return super().astype(dtype).tostype(self.stype)
        if as_dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        return holding(self._form.with_values(NDArray(self._form.values).astype(dtype).host_values()), self._ctx)

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """By default the gradient has this array's storage type."""
        super().attach_grad(grad_req, stype or self.stype)

    def detach(self) -> NDArray:
        return type(self)(self)

    # MXNet's private names, for the programs that use them.

    def _data(self) -> NDArray:
        return self.data

    def _aux_data(self, i: int) -> NDArray:
        """A copy of an array of indices, numbered as in files."""
        return NDArray.wrap(self.storage.shown.index_arrays()[i].copy(), self._ctx)

    def _aux_type(self, i: int) -> type:
        return self._aux_types[i]

    @property
    def _aux_types(self) -> list[type]:
        return [part.dtype.type for part in self.storage.shown.index_arrays()]

    @property
    def _num_aux(self) -> int:
        return len(self._aux_types)


class RowSparseNDArray(BaseSparseNDArray):
    """An array of which only some rows are stored: row `indices[i]` is `data[i]`, and the others are zero."""

    __module__ = "mxnet.ndarray.sparse"
    __slots__ = ()
    _kind = Rows

    def retain(self, *args: object, **kwargs: object) -> NDArray:
        """The operator `retain`, with this as its first input."""
        return functions["_sparse_retain"](self, *args, **kwargs)


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed sparse rows: row `i` owns `data` and `indices` from `indptr[i]` up to `indptr[i + 1]`."""

    __module__ = "mxnet.ndarray.sparse"
    __slots__ = ()
    _kind = Compressed

    @property
    def indptr(self) -> NDArray:
        """A copy of where each row starts, followed by where the last ends."""
        return self._aux_data(0)

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        return self._form.scipy().copy()

    def __getitem__(self, key: object) -> NDArray:
        """A copy of a range of rows, or of one row as a matrix."""
        if isinstance(key, int | np.integer):
            row = range(len(self))[operator.index(key)]
            key = slice(row, row + 1)
        if not isinstance(key, slice) or key.step not in (None, 1):
            raise ValueError(f"a csr array is indexed by a row or a range of rows with no step, not by {key!r}")
        if key == _EVERYTHING:
            return self
        start, stop, _ = key.indices(len(self))
        if modes.recording and self._entry:
            return functions["slice"](self, begin=(start,), end=(stop,))
        return holding(self._form.take(np.arange(start, stop)), self._ctx)


_CLASSES = {Rows: RowSparseNDArray, Compressed: CSRNDArray}


def content_of(array: Array) -> Content:
    return array._form if isinstance(array, BaseSparseNDArray) else array.host_values()


def holding(content: Content, ctx: Context, trusted: bool = True) -> Any:
    """An array of the class that suits this content, on its very memory."""
    if not isinstance(content, Form):
        return NDArray.wrap(content, ctx)
    array = _CLASSES[type(content)](None)  # type: ignore[index]
    array._ctx = ctx
    (array.storage.hold if trusted else array.storage.admit)(content)
    return array


class Saved:
    """What an array of any storage type holds now, whatever is written to it later. Only such a write costs a copy."""

    def __init__(self, array: Array) -> None:
        self.array, self._revision = array, array.revision
        self._form = array._form if isinstance(array, BaseSparseNDArray) else None
        self._values = Snapshot(Tensor(self._form.values, array.storage) if self._form else array)

    def content(self) -> Content:
        values = self._values.host_values()
        return self._form.with_values(values) if self._form else values

    def restored(self) -> Array:
        """The array itself if it is unchanged, or else another with its old values and its place on the tape."""
        array = self.array
        if array.revision == self._revision:
            return array
        if self._form:
            old = holding(forms.converted(self.content(), self._form.stype), array._ctx)
        else:
            old = array._result_type.sharing(self._values, array._ctx)
        old._entry = array._entry
        return old


def from_record(record: params.Sparse) -> Any:
    """An array on the CPU from what a file held."""
    indices = [part.astype(forms.INDEX, copy=False) for part in record.indices]
    try:
        kind: Any = forms.kind_for(record.stype, record.shape)
        unfilled = not len(indices[0])
        form = (
            kind.zeros(record.shape, record.values.dtype) if unfilled else kind(record.shape, *indices, record.values)
        )
    except (ValueError, MemoryError) as error:
        raise MXNetError(f"cannot load a {record.stype} array: {error}") from None
    return holding(form, resolve(cpu()), trusted=False)
