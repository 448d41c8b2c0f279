"""What one recorded call keeps for its backward pass."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from operator import is_
from typing import TYPE_CHECKING

import numpy as np

from regluon.backend import Runnable
from regluon.backend.memory import MIXED_DEVICES
from regluon.ir import Graph, GraphError, Scope, TensorType, Value, call_state, resolve, using_state
from regluon.primitives import constant, zeros_like
from regluon.primitives.autodiff import linearize
from regluon.runtime.call import Call
from regluon.runtime.keys import KeyStream
from regluon.runtime.storage import Snapshot, Tensor

if TYPE_CHECKING:
    from regluon.runtime.cached_graph import CachedGraph


class HostState(list[object]):
    """What a call's host steps keep for its backward pass, and the tensors that the call was given."""

    def __init__(self, call: Call, tensors: Sequence[Tensor]) -> None:
        self.inputs, self.tensors = call.program.source.graph.inputs, tensors


def tensor_given_for(value: Value) -> Tensor | None:
    """In a stateful host step: the caller's own tensor, if this value of the source graph is one of its inputs."""
    state = call_state()
    return dict(zip(state.inputs, state.tensors)).get(value) if isinstance(state, HostState) else None


def tensors_of_call() -> Sequence[Tensor]:
    """In a stateful host step: all that the caller gave."""
    state = call_state()
    return state.tensors if isinstance(state, HostState) else ()


class _Repeated(KeyStream):
    def __init__(self, counter: np.ndarray) -> None:
        self._first = counter

    def reserve(self, count: int) -> np.ndarray:
        return self._first


class Frame:
    """Owns the call's saved values until it is dropped. Backward only reads them, so it can be repeated."""

    __slots__ = ("_call", "_counter", "_graph", "_saved", "_state", "inputs")

    def __init__(
        self,
        call: Call,
        inputs: list[Snapshot],
        outputs: Sequence[Tensor],
        arrays: Sequence[np.ndarray],
        state: HostState | None,
        graph: CachedGraph,
    ) -> None:
        """`arrays` are the source graph's inputs and all forward results."""
        self.inputs = inputs
        """Every input as the call found it, saved or not, since a `gradient_graph` starts from them."""
        self._call, self._state, self._graph = call, state, graph
        self._counter = arrays[call.input_count] if call.draws else None
        first_output = len(inputs) + bool(call.draws)
        self._saved: list[Snapshot | np.ndarray] = []
        for at in call.saved:  # Only inputs and outputs can be written from outside.
            if at < len(inputs):
                self._saved.append(inputs[at])
            else:
                is_output = 0 <= at - first_output < len(outputs)
                self._saved.append(Snapshot(outputs[at - first_output]) if is_output else arrays[at])

    def backward(
        self, heads: Sequence[np.ndarray | None], into: Sequence[Tensor | None], add: Sequence[bool]
    ) -> list[np.ndarray | None]:
        """Each input's gradient, written or added into its entry of `into` if any. None if no head reaches it."""
        call, has_head = self._call, tuple([head is not None for head in heads])
        if all(map(is_, into, repeat(None))):  # As for every call but those next to variables. Nothing can then alias.
            routine, reached = call.backward(has_head, (False,) * len(into))
            results = run_into(routine, self._operands(heads), (), (), self._state)
        else:
            adds = tuple([flag and target is not None for flag, target in zip(add, into)])
            routine, reached = call.backward(has_head, adds)
            targets = [into[at] for at in reached]
            arrays = writable_arrays(targets, call.is_on_host)  # First, since a target may hold a saved value.
            inputs, totals = self._operands(heads), []
            for at, array in zip(reached, arrays):
                if array is not None:
                    if (array.shape, array.dtype) != call.input_types[at]:
                        raise GraphError(f"the gradient of {call.input_types[at]} cannot go into {_type_of(array)}")
                    if adds[at]:
                        totals.append(array)
            if aliased(arrays, inputs):
                return self._backward_through_copies(heads, into, adds)
            results = run_into(routine, inputs + totals, targets, arrays, self._state)
        gradients: list[np.ndarray | None] = [None] * len(into)
        for at, result in zip(reached, results):
            gradients[at] = result
        return gradients

    def _operands(self, heads: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        """Of the backward routine: the saved values, and the heads that are present."""
        operands = [x.array if type(x) is Snapshot else x for x in self._saved]
        for head, (shape, dtype) in zip(heads, self._call.output_types):
            if head is not None:
                if head.shape != shape or head.dtype != dtype:
                    raise GraphError(f"an output of {dtype}{list(shape)} was given a head gradient of {_type_of(head)}")
                operands.append(np.asarray(head, order="C") if self._call.is_on_host else head)
        return operands  # type: ignore[return-value]

    def _backward_through_copies(
        self, heads: Sequence[np.ndarray | None], into: Sequence[Tensor | None], add: Sequence[bool]
    ) -> list[np.ndarray | None]:
        gradients = self.backward(heads, [None] * len(into), add)
        for at, (target, gradient) in enumerate(zip(into, gradients)):
            if target is not None and gradient is not None:
                target.overwrite(target.array + gradient if add[at] else gradient)
                gradients[at] = target.array
        return gradients

    def as_at_inference(self) -> Frame:
        """A frame of the same call, whose gradients are those of inference for operators that have two kinds.

        Only those that update statistics have. A training call with such an operator is recorded again, on copies.
        """
        call, mode = self._call, self._call.program.source.mode
        if not (mode.training and mode.wanted and call.updates):
            return self
        inputs = [Tensor(x.backend.copy(x.array)) if at in call.updates else x for at, x in enumerate(self.inputs)]
        keys = None if self._counter is None else _Repeated(self._counter)
        frame = self._graph.with_inference_gradients.record(inputs, (), True, mode.wanted, keys)[1]
        if frame._state is not None and self._state is not None:
            frame._state.tensors = self._state.tensors
        return frame

    def gradient_graph(self, has_head: Sequence[bool]) -> CachedGraph:
        """A CachedGraph from the call's inputs and the heads present to the wanted gradients, to be recorded in turn.

        It repeats the forward computation in the call's mode, with the call's random draws.
        """
        call, counter = self._call, [] if self._counter is None else [constant(self._counter)]
        source = call.program.source
        graph = resolve(Graph(source.graph.inputs, source.graph.outputs[: source.output_count]), call.sizes)
        wanted = [*(source.mode.wanted or ()), *[False] * len(counter)]

        def build(inputs: Sequence[Value], scope: Scope) -> list[Value]:
            operands, heads = [*inputs[: call.input_count], *counter], iter(inputs[call.input_count :])
            gradients = linearize(graph, operands, wanted)[1](
                [next(heads) if present else None for present in has_head]
            )
            return [gradient or zeros_like(x) for gradient, x, want in zip(gradients, operands, wanted) if want]

        return type(self._graph)(build, eager=True, backend=self._graph.backend)


def _type_of(array: np.ndarray) -> TensorType:
    return TensorType(array.shape, array.dtype)


def run_into(
    routine: Runnable,
    inputs: list[np.ndarray],
    targets: Sequence[Tensor | None],
    arrays: Sequence[np.ndarray | None],
    state: HostState | None,
) -> list[np.ndarray]:
    """Run with a call's state, writing to `arrays`. The `targets` count as written even if the call fails."""
    try:
        if state is None:
            return routine.run(inputs, arrays)
        with using_state(state):
            return routine.run(inputs, arrays)
    finally:
        for target in targets:
            if target is not None:
                target.storage.touch()


def writable_arrays(targets: Sequence[Tensor | None], is_on_host: bool) -> list[np.ndarray | None]:
    """The memory of a call's targets, ready to be written."""
    arrays: list[np.ndarray | None] = []
    for target in targets:
        if target is None:
            arrays.append(None)
            continue
        arrays.append(array := target.array)
        if is_on_host and not isinstance(array, np.ndarray):
            raise GraphError(MIXED_DEVICES)
        if not array.flags.writeable:
            raise GraphError("an array that the call writes to is read-only")
        if target.storage.snapshots or target.storage.writer:
            target.storage.prepare_write()
    return arrays


def aliased(targets: Sequence[np.ndarray | None], inputs: Sequence[np.ndarray]) -> bool:
    """Whether a target may share memory with an input or with another target."""
    written = [id(target if target.base is None else target.base) for target in targets if target is not None]
    distinct = set(written)
    return len(distinct) < len(written) or not distinct.isdisjoint(
        [id(x if x.base is None else x.base) for x in inputs]
    )
