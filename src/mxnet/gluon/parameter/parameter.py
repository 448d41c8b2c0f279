"""One parameter: its description, and a copy of its value and gradient for each context."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mxnet import _release as release
from mxnet import autograd, initializer, util
from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet._deferred_compute.tracer import Untraceable, first_call_lock, tracing, user_line
from mxnet._deferred_compute.watched import Watched, WatchedList
from mxnet._support.overrides import overrides
from mxnet._support.types import DTypeLike, ShapeLike
from mxnet._tape.nodes import modes
from mxnet.base import STORAGE_TYPES, MXNetError, as_dtype
from mxnet.context import Context, cpu, current_context, resolve
from mxnet.device import takes_device
from mxnet.gluon.utils import shape_is_known
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.util import as_switched

if TYPE_CHECKING:
    from mxnet.gluon.trainer import Trainer

tensor_types = (Symbol, NDArray)
Contexts = Context | Sequence[Context] | None
Init = str | initializer.Filler | None
"""An initializer, or the name of one."""
DEFAULT_INIT = initializer.Uniform()


class DeferredInitializationError(MXNetError):
    """A parameter's value was asked for while it was still waiting to learn its shape."""


class _Deferred(NamedTuple):
    """An `initialize` call that waits for the shape."""

    init: Init
    contexts: list[Context]
    default_init: Init
    data: NDArray | None = None


def _listed(ctx: Contexts) -> list[Context]:
    contexts = [resolve(each) for each in (ctx if isinstance(ctx, Iterable) and not isinstance(ctx, str) else [ctx])]
    if not contexts:
        raise ValueError("ctx is an empty list, as when no GPU was found; pass at least one context, such as mx.cpu()")
    return contexts


def _check_initializer(init: object) -> None:
    if isinstance(init, type):  # Calling it would make an initializer, and leave the value at zero.
        raise TypeError(f"init must be an initializer, not its class; write {init.__name__}()")
    if not (init is None or isinstance(init, str) or callable(init)):
        raise TypeError(f"init must be an initializer or its name, not {init!r:.40}; give contexts as ctx=")


def same_device(first: Context, second: Context) -> bool:
    """Pinned and shared memory, in which data loaders put batches, belong to the CPU of the same number."""
    return first.device_id == second.device_id and (first.device_type == "gpu") == (second.device_type == "gpu")


def _rows_of(array: NDArray, row_id: NDArray) -> NDArray:
    """The result is the same variable, so it may be taken before recording starts."""
    with autograd.pause():
        rows = nd.sparse.retain(array, row_id)
    rows._entry = array._entry
    return rows


def _require_choice(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise AssertionError(f"{what} must be one of {', '.join(choices)}; got {value!r}")


class Parameter(Watched):
    """A named array of a network, with its gradient.

    A size of 0 in `shape` is unknown. With `allow_deferred_init`, `initialize` then waits for the first forward pass.
    `grad_req` is "write", "add" (gradients pile up until `zero_grad`) or "null" (there is no gradient).
    """

    _is_named = False
    """Whether a ParameterDict made it, and so gave it a name of its own. MXNet 2.0's programs make theirs directly."""
    _trainer: weakref.ref[Trainer] | None = None

    def __init__(
        self,
        name: str = "weight",
        grad_req: str = "write",
        shape: ShapeLike | None = None,
        dtype: DTypeLike = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Init = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        _require_choice(f"stype of {name}", stype, STORAGE_TYPES)
        _require_choice(f"grad_stype of {name}", grad_stype, STORAGE_TYPES)
        self.name, self.init = name, init
        self.lr_mult, self.wd_mult = lr_mult, wd_mult
        self._dtype, self._stype, self._grad_stype = dtype, stype, grad_stype
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._shape: tuple[int, ...] | None = None
        self._ctx_list: list[Context] = []
        self._data: list[NDArray] | None = None
        self._grad: list[NDArray] | None = None
        self._deferred_init: _Deferred | tuple[()] = ()
        self._var: Symbol | None = None
        self._grad_req = "null"
        self.shape, self.grad_req = shape, grad_req

    def __repr__(self) -> str:
        kind = "Constant" if isinstance(self, Constant) else "Parameter"
        return f"{kind} {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_var": None, "_trainer": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if self._data is not None and self._grad is not None:
            autograd.mark_variables(self._data, self._grad, self._grad_req)

    @property
    def grad_req(self) -> str:
        return self._grad_req

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        _require_choice(f"grad_req of {self.name}", req, ("write", "add", "null"))
        req = req if self._differentiable else "null"
        if req != self._grad_req:
            self._grad_req = req
            if self._data is not None:
                self._init_grad()

    @property
    def dtype(self) -> DTypeLike:
        """The element type. Assigning to it casts."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: DTypeLike) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """The shape, or None. Assigning to it can fill in unknown sizes, but not change known ones."""
        if self._shape is not None and util.is_np_shape():
            return tuple(size or -1 for size in self._shape)
        return self._shape

    @shape.setter
    def shape(self, shape: ShapeLike | None) -> None:
        if shape is None:
            return
        new = tuple(max(int(size or 0), 0) for size in np.ravel(shape))
        old = self._shape or (0,) * len(new)
        if len(old) != len(new) or any(a and b and a != b for a, b in zip(old, new)):
            raise AssertionError(f"parameter {self.name!r} has shape {old}, which is incompatible with {new}")
        self._shape = tuple(a or b for a, b in zip(old, new))

    @property
    def _has_whole_shape(self) -> bool:
        return self._shape is not None and 0 not in self._shape

    @property
    def _is_placed(self) -> bool:
        """Whether it has contexts: it has been initialized, or waits only for its shape."""
        return self._data is not None or bool(self._deferred_init)

    @takes_device
    def initialize(
        self, init: Init = None, ctx: Contexts = None, default_init: Init = DEFAULT_INIT, force_reinit: bool = False
    ) -> None:
        """Create the value on each context, from the first there is of `init`, `self.init` and `default_init`."""
        if self._data is not None and not force_reinit:
            warnings.warn(f"{self.name!r} has a value already and keeps it; see force_reinit=True", stacklevel=2)
            return
        known = shape_is_known(self.shape)
        if not known and not self._allow_deferred_init:
            raise ValueError(f"cannot initialize {self.name!r}: its shape {self.shape} is not fully known")
        waiting = _Deferred(self.init if init is None else init, _listed(ctx), default_init)
        _check_initializer(default_init if waiting.init is None else waiting.init)
        self._data = self._grad = None
        self._deferred_init = waiting
        if known:
            self._finish_deferred_init()

    def _finish_deferred_init(self) -> None:
        with first_call_lock, autograd.pause(), tracing(None):
            if not self._deferred_init:
                return
            waiting = _Deferred(*self._deferred_init)  # Programs assign plain tuples.
            if not shape_is_known(self.shape):
                raise DeferredInitializationError(
                    f"the shape of {self.name!r} cannot be inferred beyond {self.shape}; "
                    "give it to the layer, as with in_units or in_channels"
                )
            value = self._first_value(waiting) if waiting.data is None else waiting.data
            self._init_impl(value, waiting.contexts, adopt=True)
            if self._trainer and (trainer := self._trainer()):
                trainer._share_first_value(self)

    def _set_trainer(self, trainer: Trainer | None) -> None:
        """The trainer is told when this gets its first value, so that all ranks can start from the same one."""
        self._trainer = None if trainer is None else weakref.ref(trainer)

    def _first_value(self, waiting: _Deferred) -> NDArray:
        value = as_switched(nd.zeros(self.shape, ctx=cpu(), dtype=self._dtype))
        default = DEFAULT_INIT if waiting.default_init is None else waiting.default_init
        default = initializer.create(default) if isinstance(default, str) else default
        chosen = default if waiting.init is None else waiting.init
        if isinstance(chosen, str | initializer.Initializer):
            default(initializer.InitDesc(self.name, {"__init__": chosen}), value)
        else:  # Mixed and Load go by the name.
            chosen(initializer.InitDesc(self.name), value)
        return value

    def _init_impl(self, data: NDArray, ctx_list: Sequence[Context], adopt: bool = False) -> None:
        """Copy `data` to each context. With `adopt`, nobody else holds it, so the first context takes it as it is."""
        if self._stype != "default" or not data._is_dense:
            with autograd.pause():
                value = data.tostype(self._stype).astype(self._dtype, copy=False)
                self._hold([value.as_in_context(ctx_list[0]), *map(value.copyto, ctx_list[1:])], ctx_list)
            return
        adopted = [NDArray.sharing(data, ctx_list[0])] if adopt and data.dtype == as_dtype(self._dtype) else []
        with autograd.pause():
            copies = [nd.array(data, ctx=ctx, dtype=self._dtype) for ctx in ctx_list[len(adopted) :]]
            self._hold([as_switched(array) for array in adopted + copies], ctx_list)

    def _hold(self, arrays: list[NDArray], contexts: Sequence[Context]) -> None:
        """Adopt new arrays. They are published complete, since other threads read them without a lock."""
        if release.LAYERS_HOLD_NUMPY_ARRAYS and self._is_named and self._stype == "default":
            arrays = [array.as_np_ndarray() for array in arrays]
        self._attach_gradients(arrays)
        self._ctx_list = list(contexts)
        self._data = WatchedList(arrays)
        self._deferred_init = ()
        if overrides(self, "_init_grad"):
            self._init_grad()

    def _init_grad(self) -> None:
        self._attach_gradients(self._replicas())

    def _attach_gradients(self, arrays: list[NDArray]) -> None:
        """The arrays stay the same objects, so freezing and thawing a network keeps its graphs."""
        if self._grad_req == "null":
            self._grad = None
            for array in arrays:
                array._entry = None
        else:
            for array in arrays:  # A new gradient takes up no memory until it is written, which inference never does.
                array.attach_grad(self._grad_req, self._grad_stype)
            self._grad = [array._variable.grad for array in arrays]  # type: ignore[union-attr,misc]

    def _check_loadable(self, data: NDArray, ctx: Contexts, cast_dtype: bool, dtype_source: str) -> None:
        if cast_dtype:
            _require_choice("dtype_source", dtype_source, ("current", "saved"))
        shape = self._shape or data.shape
        if len(shape) != len(data.shape) or any(a and a != b for a, b in zip(shape, data.shape)):
            raise AssertionError(f"parameter {self.name!r} has shape {shape}, but the saved one has {data.shape}")
        if not cast_dtype and as_dtype(self._dtype) != data.dtype:
            raise AssertionError(
                f"parameter {self.name!r} is {as_dtype(self._dtype)}, but the saved one is {np.dtype(data.dtype)}; "
                "cast_dtype=True converts"
            )
        if self._is_placed and ctx is not None and set(_listed(ctx)) != set(self.list_ctx()):
            raise AssertionError(f"parameter {self.name!r} is on {self.list_ctx()}, so it cannot be loaded on {ctx}")

    def _load_init(self, data: NDArray, ctx: Contexts, cast_dtype: bool = False, dtype_source: str = "current") -> None:
        """Take a saved value, whether or not this parameter has been initialized."""
        self._check_loadable(data, ctx, cast_dtype, dtype_source)
        self.shape = data.shape
        if dtype_source == "saved" and as_dtype(self._dtype) != data.dtype:
            self.cast(data.dtype)
        if self._data is not None:
            self.set_data(data)
        elif self._deferred_init:
            self._init_impl(data, self._deferred_init.contexts)
        else:
            self._init_impl(data, _listed(cpu() if ctx is None else ctx))

    def set_data(self, data: NDArray | np.ndarray) -> None:
        """Copy `data` into the value on every context."""
        if modes.tracer and modes.tracer.purpose == "replay":
            raise Untraceable(f"{user_line()} sets the value of a parameter")
        self.shape = data.shape
        if self._data is None:
            if not self._deferred_init:
                raise AssertionError(f"parameter {self.name!r} has not been initialized")
            self._deferred_init = self._deferred_init._replace(data=nd.array(data, dtype=self._dtype))
            return
        with autograd.pause():
            for array in self._data:
                array[:] = data

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the value to other contexts."""
        if self._data is not None:
            self._init_impl(self._reduce(), _listed(ctx))
        elif self._deferred_init:
            self._deferred_init = self._deferred_init._replace(contexts=_listed(ctx))
        else:
            raise ValueError(f"parameter {self.name!r} has not been initialized, so it cannot be moved")

    reset_device = takes_device(reset_ctx)

    def cast(self, dtype: DTypeLike) -> None:
        """Convert the value and the gradient to `dtype`."""
        self._dtype, self._var = dtype, None
        if self._data is None:
            return
        old_grads = self._grad or []
        with autograd.pause():
            self._hold([array.astype(dtype) for array in self._data], self._ctx_list)
            for new, old in zip(self._grad or [], old_grads):
                new[:] = old.astype(dtype)

    def _reduce(self) -> NDArray:
        """The value on `cpu()`: the mean of the copies, which can differ, as running statistics do."""
        copies = self.list_data() if self._stype == "default" else self._replicas()
        values = [array.asnumpy() for array in copies]
        alike = all(np.array_equal(values[0], other) for other in values[1:])
        mean = nd.array(values[0] if alike else np.mean(values, axis=0), ctx=cpu(), dtype=copies[0].dtype)
        return mean if self._stype == "default" else mean.tostype(self._stype)

    def _not_ready(self) -> Exception:
        if self._is_placed:  # It has a value if another thread has just finished.
            return DeferredInitializationError(
                f"parameter {self.name!r} gets its shape and value in the first forward pass, which has not happened"
            )
        return RuntimeError(
            f"parameter {self.name!r} has not been initialized; call initialize() or load_parameters() on the network"
        )

    def _check_and_get(self, arr_list: list[NDArray] | None, ctx: Context | type[list] | None) -> Any:
        """Of the values or gradients, the one on a context, or all of them for `list`."""
        if arr_list is None:
            raise self._not_ready()
        if ctx is self._ctx_list[0] or (ctx is None and len(arr_list) == 1):
            return arr_list[0]
        if not isinstance(ctx, Context | None):
            return arr_list
        ctx = current_context() if ctx is None else ctx
        for held, array in zip(self._ctx_list, arr_list):
            if same_device(held, ctx):
                return array
        raise RuntimeError(
            f"parameter {self.name!r} is not on {ctx}, only on {self._ctx_list}; move the input with as_in_context"
        )

    def data(self, ctx: Context | None = None, *, device: Context | None = None) -> NDArray:
        """The value on `ctx`, which may be left out if there is one context."""
        if (tracer := modes.tracer) and (tracer.takes_arrays or tracer.purpose == "replay"):
            if tracer.purpose == "replay" and overrides(self, "data", "_check_and_get"):
                raise Untraceable(f"{user_line()} reads a parameter that computes its value in Python")
            variable = self.var()
            return tracer.array_for(variable.as_np_ndarray() if self.list_data()[0]._is_numpy else variable)
        return as_switched(
            self._check_and_get(self._data if self._stype == "default" else self.list_data(), ctx or device)
        )

    def list_data(self) -> list[NDArray]:
        """The value on each context."""
        if self._stype != "default":
            raise RuntimeError(f"parameter {self.name!r} is {self._stype}; ask for its rows with row_sparse_data()")
        return self._replicas()

    def _replicas(self) -> list[NDArray]:
        if self._data is None:
            raise self._not_ready()
        return self._data

    def grad(self, ctx: Context | None = None, *, device: Context | None = None) -> NDArray:
        """The gradient on `ctx`, which may be left out if there is one context."""
        return as_switched(self._check_and_get(self.list_grad(), ctx or device))

    def list_grad(self) -> list[NDArray]:
        """The gradient on each context."""
        if self._data is None:
            raise self._not_ready()
        if self._grad is None:
            raise RuntimeError(f"parameter {self.name!r} has no gradient, since its grad_req is 'null'")
        return self._grad

    def list_ctx(self) -> list[Context]:
        """The contexts that hold the value, or will."""
        if self._deferred_init:
            return self._deferred_init.contexts
        self._replicas()
        return self._ctx_list

    list_device = list_ctx

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """A copy of some rows of a row_sparse parameter, on `row_id`'s context. Gradients flow back through it."""
        return _rows_of(self._check_and_get(self._sparse_replicas(), row_id.context), row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """`row_sparse_data` on each context."""
        return [_rows_of(array, row_id) for array in self._sparse_replicas()]

    def _sparse_replicas(self) -> list[NDArray]:
        if self._stype != "row_sparse":
            raise RuntimeError(f"parameter {self.name!r} is not row_sparse; use data()")
        if self._trainer is None:
            raise RuntimeError(f"the rows of parameter {self.name!r} can be read only once it has a Trainer")
        return self._replicas()

    def zero_grad(self) -> None:
        """Clear the gradient, if there is one."""
        with autograd.pause():
            for grad in self._grad or ():
                grad[:] = 0

    def var(self) -> Symbol:
        """The variable that stands for this parameter in graphs."""
        if self._var is None:
            described = self.shape, self.lr_mult, self.wd_mult, self._dtype, self._init_text(), self._stype
            self._var = sym.var(self.name, None, *described)
        if tracer := modes.tracer:
            tracer.parameters[self._var._graph.heads[0][0]] = self
            return as_switched(self._var._from(self._var._graph.heads))  # A write must not reach the one that is kept.
        return as_switched(self._var)

    def _init_text(self) -> str | None:
        if isinstance(self.init, initializer.Initializer):
            return self.init.dumps()
        return self.init if isinstance(self.init, str) else None

    # MXNet's private names that nothing here needs.

    @property
    def _ctx_map(self) -> list[list[int | None]] | None:
        """For GPUs and then CPUs, by device number, the position of each context's arrays."""
        if self._data is None:
            return None
        places = {(ctx.device_type != "gpu", ctx.device_id): place for place, ctx in enumerate(self._ctx_list)}
        counts = [max((number + 1 for kind, number in places if kind == is_cpu), default=0) for is_cpu in (False, True)]
        return [[places.get((is_cpu, number)) for number in range(counts[is_cpu])] for is_cpu in (False, True)]

    @_ctx_map.setter
    def _ctx_map(self, _: object) -> None:
        """It follows from `_ctx_list`, which programs assign along with it."""


class Constant(Parameter):
    """A parameter that has a given value and is never trained. As in MXNet 2.0, the name may be left out."""

    def __init__(self, name: object = "const", value: object = None) -> None:
        if not isinstance(name, str):
            name, value = "const", name
        self.value = value if isinstance(value, NDArray) else nd.array(value)
        init = initializer.Constant(self.value)
        super().__init__(name, "null", self.value.shape, self.value.dtype, init=init, differentiable=False)

    def _init_text(self) -> None:
        """The value may be large, and belongs in the file of parameters rather than the graph."""
