"""What the tape is made of. Arrays point at the nodes that made them, and nodes at their inputs, never forward."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mxnet._ops.schema import Operator
from mxnet._sparse import forms
from mxnet._sparse.forms import Content
from mxnet._support.memory import out_of_memory
from mxnet._support.types import Shape
from mxnet.base import MXNetError
from mxnet.context import GPU, Context, backend_for
from regluon.runtime import Storage, Tensor

if TYPE_CHECKING:
    from typing_extensions import Self

Source = Operator | Callable[[list[Any]], Sequence[Any]] | None
"""What was called, so that it can be repeated on symbols: an operator, or a function of them."""
Gradients = Sequence[np.ndarray | None]
Targets = Sequence[Tensor | None]


class _Modes(threading.local):
    recording = False
    training = False
    tracer: Any = None
    """While it is set, operators on arrays do not run, but add to its graph."""


modes = _Modes()


class ModeScope:
    """Sets this thread's modes inside a `with` block. None leaves a mode as it is."""

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._recording, self._training = recording, training
        self._previous: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._previous.append((modes.recording, modes.training))
        if self._recording is not None:
            modes.recording = bool(self._recording)
        if self._training is not None:
            modes.training = bool(self._training)

    def __exit__(self, *exception: object) -> None:
        recording, training = self._previous.pop()
        if self._recording is not None:
            modes.recording = recording
        if self._training is not None:
            modes.training = training


class Array(Tensor):
    """A tensor with a context and a place on the tape: the part of an NDArray that recording needs."""

    __slots__ = ("_ctx", "_entry")

    _ctx: Context
    _entry: Entry | None
    _result_type: ClassVar[type[Any]]
    """The class of what operators return when this is their first input."""
    _is_numpy: ClassVar[bool] = False
    """Whether this is an array of `mx.np`."""
    _is_dense: ClassVar[bool] = True
    """If not, `host_values` are made on demand."""

    @classmethod
    def wrap(cls, array: np.ndarray, ctx: Context, storage: Storage | None = None) -> Self:
        """An array that takes over a C-contiguous array, of the host's or the context's. A view passes its storage."""
        if ctx.device_typeid == GPU and (placed := backend_for(ctx).adopt(array)) is not array:
            array, storage = placed, None
        self = _new(cls)
        self.array, self.storage = array, storage or Storage()
        self._ctx, self._entry = ctx, None
        return self

    def _filled(self, number: int) -> Any:
        """A dense array of this shape and dtype."""
        try:
            return self._result_type.wrap(backend_for(self._ctx).full(self.shape, number, self.element_type), self._ctx)
        except MemoryError as error:
            raise out_of_memory("gradient", error) from error

    def _receive(self, content: Content | None, add: bool = False) -> None:
        """Take a copy of content of any storage type, or add it to what is held. None is all zeros."""
        deliver(np.zeros((), self.element_type) if content is None else forms.dense(content), self, add)

    @classmethod
    def sharing(cls, tensor: Tensor, ctx: Context, shape: Shape | None = None) -> Self:
        """An array with no history on a dense tensor's memory: all of it, or the first elements under a shape."""
        array = tensor.array if shape is None else tensor.array.reshape(-1)[: math.prod(shape)].reshape(shape)
        return cls.wrap(array, ctx, tensor.storage)


_new = object.__new__
_clock = itertools.count()


class Variable:
    """A leaf of the tape, with the buffer that receives its gradient."""

    __slots__ = ("differentiable", "fresh", "grad", "released", "request")

    prescribes_gradient = False

    def __init__(self, grad: Array, request: str) -> None:
        if request not in ("write", "add", "null"):
            raise KeyError(f"grad_req must be 'write', 'add' or 'null', not {request!r}")
        self.grad, self.request = grad, request
        self.differentiable = request != "null"
        self.fresh = self.released = False


class Node:
    """One recorded call. A subclass defines `differentiate`, and may define a faster `backward`."""

    __slots__ = (
        "differentiable",
        "edges",
        "inputs",
        "output_count",
        "released",
        "retained",
        "source",
        "time",
        "wanted",
    )

    differentiable: bool
    """Whether any input wants a gradient."""
    released: bool
    retained: dict[int, Variable]
    """The variables that get a copy of an output's gradient on its way through. Most nodes never set it."""
    meets: ClassVar[bool] = False
    """Whether `backward` waits for that of a node on another context."""
    takes_sparse_heads: ClassVar[bool] = False
    """Whether `backward` can be given sparse forms. Any node may return them."""

    def __init__(self, inputs: Sequence[Array], source: Source = None) -> None:
        edges: list[Entry | None] = []
        wanted = []
        for array in inputs:
            entry = array._entry
            if entry is not None and entry[0].released:  # What a backward pass has used up is a constant, or a leaf.
                entry = (variable, 0) if (variable := variable_at(entry)) else None
            if entry is None:
                edges.append(None)
                wanted.append(False)
            else:
                edges.append(entry)
                wanted.append(entry[0].differentiable)
        self.inputs, self.edges, self.source = inputs, edges, source
        self.wanted = tuple(wanted)
        self.differentiable = True in wanted
        self.released = False
        self.time = next(_clock)

    @property
    def prescribes_gradient(self) -> bool:
        """Whether it may give a gradient whatever its heads are, as a loss layer does."""
        return getattr(self.source, "prescribes_gradient", False)

    def attach(self, outputs: Sequence[Array]) -> None:
        """Make this node the origin of its outputs."""
        self.output_count = len(outputs)
        for index, array in enumerate(outputs):
            array._entry = (self, index)

    def differentiate(self, heads: Sequence[Any]) -> Sequence[Array | None]:
        """Each input's gradient or None, from each output's or None, in arrays and by calls that can be recorded."""
        raise NotImplementedError

    def backward(self, heads: Gradients, into: Targets, add: Sequence[bool]) -> Gradients:
        """As `differentiate`, on bare values. Where `into` has a tensor, the gradient is written or added there."""
        wrap, ctx = Array._result_type.wrap, self.inputs[0]._ctx
        # Copies, since heads may be shared and `differentiate` may be a user's code that writes to them.
        copy = backend_for(ctx).copy
        gradients = self.differentiate([None if head is None else wrap(copy(head), ctx) for head in heads])
        return [
            None if gradient is None or not wanted else deliver(gradient.values(), target, adding)
            for gradient, wanted, target, adding in zip(gradients, self.wanted, into, add)
        ]

    def release(self) -> None:
        """Drop everything that was kept for the backward pass."""
        self.released = True
        self.inputs, self.edges, self.source = (), [], None


Entry = tuple[Node | Variable, int]
"""A place on the tape: a node and the index of one of its outputs."""


def retained_by(node: Node) -> dict[int, Variable]:
    return getattr(node, "retained", {})


def variable_at(entry: Entry | None) -> Variable | None:
    """The variable that receives the gradient at a place, if one does."""
    if entry is None:
        return None
    variable = entry[0] if isinstance(entry[0], Variable) else retained_by(entry[0]).get(entry[1])
    return None if variable is None or variable.released else variable


def deliver(gradient: np.ndarray, target: Tensor | None, add: bool) -> np.ndarray:
    """Write or add a gradient into its target, if it has one, and return where it now is."""
    if target is None:
        return gradient
    if add:
        target.add(gradient)
    else:
        target.overwrite(gradient)
    return target.values()


def in_place_error(advice: str) -> MXNetError:
    # Programs recognise this error by its opening words, so those are MXNet's.
    return MXNetError(
        f"Inplace operations (+=, -=, x[:]=, etc) are not supported when recording with autograd: {advice}"
    )


def prepare_write(target: Array, node: Node | Variable | None) -> None:
    """Check that a recorded call may overwrite an array. It may overwrite a constant, which loses its history."""
    if target._entry is None:
        return
    origin = target._entry[0]
    if isinstance(origin, Node) and (origin.released or not origin.differentiable):
        target._entry = None
    elif origin.differentiable or (node and node.differentiable):
        raise in_place_error("the target is a variable or a recorded result; make a new array, or use autograd.pause()")
