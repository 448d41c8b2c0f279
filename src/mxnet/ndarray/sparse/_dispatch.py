"""Running an operator when an input, the result or a gradient is sparse."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mxnet._graph.typing_rules import output_types
from mxnet._ops.schema import Operator
from mxnet._sparse import forms
from mxnet._sparse.forms import Content, Form, Rows
from mxnet._sparse.rules import Kernel, is_row_update, kernel_for
from mxnet._tape.calls import observers
from mxnet._tape.nodes import Array, ModeScope, Node, Targets, deliver, in_place_error, modes, prepare_write
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.ndarray.dispatch import _eager
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse._arrays import Saved, content_of, holding

Arrays = Sequence[NDArray]


@contextlib.contextmanager
def stand_ins(arrays: Sequence[Any], rows: np.ndarray | None = None) -> Iterator[list[NDArray]]:
    """Dense arrays to compute on: whole, with their originals' places on the tape, or some sorted rows and padding.

    Whatever is written to them is written back to the originals.
    """
    taken = None if rows is None else forms.padded(rows)
    dense = [_stand_in(array, taken) for array in arrays]
    revisions = [twin.revision for twin in dense]
    yield dense
    for array, twin, revision in zip(arrays, dense, revisions):
        if twin is array or twin.revision == revision:
            continue
        if rows is None:
            array._receive(twin.host_values())
        elif array._is_dense:
            array.overwrite(twin.host_values()[: len(rows)], rows)
        else:
            array.storage.prepare_write()
            array.storage.hold(array._form.overwritten(rows, twin.host_values()[: len(rows)]))


def _stand_in(array: Any, rows: np.ndarray | None) -> NDArray:
    if rows is not None:
        if array.stype == "csr":
            raise MXNetError("a lazy update needs dense or row_sparse arrays, not csr ones")
        return NDArray.wrap(forms.sample(content_of(array), Rows, rows), array._ctx)
    if array._is_dense:
        return array
    values = forms.dense(array._form)
    twin = NDArray.wrap(values, array._ctx, array.storage if values is array._form.values else None)
    twin._entry = array._entry
    return twin


def touched_rows(weight: NDArray, grad: Any, *states: NDArray) -> np.ndarray:
    """The rows that a lazy update with a row_sparse gradient visits."""
    if grad.shape != weight.shape or any(state.shape[:1] != weight.shape[:1] for state in states):
        shapes = ", ".join(str(array.shape) for array in (grad, *states))
        raise MXNetError(f"a weight of shape {weight.shape} does not fit a gradient and states of shapes {shapes}")
    return grad._form.keys


def run(op: Operator, inputs: Arrays, out: Arrays | None, ctx: Context | None) -> list[NDArray]:
    """The operator's results, in `out` if it is given."""
    stypes = [array.stype for array in inputs]
    if is_row_update(op, stypes):
        results = [_update(op, inputs, out, ctx)]
    elif kernel := kernel_for(op, stypes):
        results = [_run_kernel(op, kernel, inputs, ctx or inputs[0]._ctx)]
    else:
        results = _fall_back(op, inputs, ctx)
    if out is None:
        return results
    if [(x.shape, x.dtype) for x in out] != [(x.shape, x.dtype) for x in results]:
        wanted, given = (", ".join(f"{np.dtype(x.dtype)}{x.shape}" for x in arrays) for arrays in (results, out))
        raise MXNetError(f"{op.name}: the outputs are {wanted}, but the arrays given for them are {given}")
    for target, result in zip(out, results):
        if target is not result:
            _write(target, result, inputs)
    return list(out)


def _write(target: NDArray, result: NDArray, inputs: Arrays) -> None:
    if modes.recording:
        origin = result._entry[0] if result._entry else None
        prepare_write(target, origin)
        if origin and origin.differentiable and any(target is array for array in inputs):
            raise in_place_error("write x = x + y instead")
        target._entry = target._entry or result._entry
    target._receive(content_of(result))


def _fall_back(op: Operator, inputs: Arrays, ctx: Context | None) -> list[NDArray]:
    with stand_ins(inputs) as dense:
        return _eager(op)(dense, None, ctx)


def _update(op: Operator, inputs: Arrays, out: Arrays | None, ctx: Context | None) -> NDArray:
    """An optimizer's step, whose result has the weight's storage type."""
    weight = inputs[0]
    if not getattr(op, "lazy_update", True):
        return _fall_back(op, inputs, ctx)[0].tostype(weight.stype)
    rows = touched_rows(*inputs)
    with ModeScope(False, None):
        result = weight if out and out[0] is weight else weight.copy()
        with stand_ins((result, *inputs[1:]), rows) as parts:
            _eager(op)(parts, parts[:1], ctx)
    return result


def _run_kernel(op: Operator, kernel: Kernel, inputs: Arrays, ctx: Context) -> NDArray:
    if kernel.run is None:
        (result,) = _fall_back(op, inputs, ctx)
        return result if kernel.stype == "default" else result.tostype(kernel.stype)
    start = time.perf_counter_ns()
    contents = [content_of(array) for array in inputs]
    # The dense definition checks the operands, and says what the result must be.
    ((shape, dtype),) = output_types(op, tuple(x.shape for x in contents), tuple(x.dtype for x in contents))
    try:
        with np.errstate(all="ignore"):
            content = _conformed(kernel.run(op, *contents), kernel.stype, shape, dtype)
    except ValueError as error:
        raise MXNetError(f"{op.name}: {error}") from error
    result = holding(content, ctx) if isinstance(content, Form) else inputs[0]._result_type.wrap(content, ctx)
    if modes.recording:
        _KernelCall(op, kernel, inputs).attach((result,))
    for observe in observers:
        observe(op, start)
    return result


def _conformed(content: Content, stype: str, shape: tuple[int, ...], dtype: np.dtype) -> Content:
    if stype == "default":
        return np.asarray(forms.dense(content), dtype, order="C").reshape(shape)
    if isinstance(content, Form) and content.stype == stype and content.dtype == dtype:
        return content
    return forms.converted(content, stype, dtype)


class _KernelCall(Node):
    """A recorded call of a sparse kernel. Its head gradient and its inputs' gradients may be sparse."""

    __slots__ = ("kernel", "op", "saved")
    takes_sparse_heads = True

    def __init__(self, op: Operator, kernel: Kernel, inputs: Sequence[Array]) -> None:
        super().__init__(inputs, op)
        self.op, self.kernel, self.saved = op, kernel, list(map(Saved, inputs))

    def backward(self, heads: Sequence[Any], into: Targets, add: Sequence[bool]) -> Sequence[Any]:
        gradients = self._gradients(heads[0] if isinstance(heads[0], Form) else np.asarray(heads[0]))
        return [
            gradient if gradient is None or target is None else deliver(forms.dense(gradient), target, adding)
            for gradient, target, adding in zip(gradients, into, add)
        ]

    def _gradients(self, head: Content) -> Sequence[Content | None]:
        contents = [saved.content() for saved in self.saved]
        rules, count = self.kernel.gradients, len(contents)
        if all(position in rules for position, wanted in enumerate(self.wanted) if wanted):
            return [rules[i](self.op, head, *contents) if self.wanted[i] else None for i in range(count)]
        if not (isinstance(head, Form) and self.kernel.elementwise):
            return self._repeated(list(map(forms.dense, contents))).backward([forms.dense(head)], *_nowhere(count))
        node = self._repeated([forms.sample(content, type(head), head.keys) for content in contents])
        return [
            None if part is None else head.with_values(np.asarray(part))
            for part in node.backward([head.values], *_nowhere(count))
        ]

    def differentiate(self, heads: Sequence[Array | None]) -> Sequence[Array | None]:
        return self._repeated([forms.converted(x.content(), "default") for x in self.saved]).differentiate(heads)

    def _repeated(self, values: Sequence[np.ndarray]) -> Node:
        """A recording of the dense operator on these values, which take the inputs' places on the tape."""
        arrays = [NDArray.wrap(value, array._ctx) for value, array in zip(values, self.inputs)]
        for array, edge in zip(arrays, self.edges):
            array._entry = edge
        with ModeScope(True, None):
            return _eager(self.op)(arrays, None, None)[0]._entry[0]

    def release(self) -> None:
        super().release()
        self.saved = []


def _nowhere(count: int) -> tuple[Targets, list[bool]]:
    return [None] * count, [False] * count
