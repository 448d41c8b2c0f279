"""Operators that users write in Python. Each is a host step, whose backward half gets what its forward half kept."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Protocol, TypeVar, cast

import numpy as np

from mxnet._ops.common import last_derivative
from mxnet._ops.schema import Dtypes, Operator, PartialShape, operator
from mxnet.base import MXNetError
from mxnet.context import Context, current_context
from regluon import primitives as P
from regluon.ir import GraphError, Scope, TensorType, Value, call_state
from regluon.runtime import Tensor, tensor_given_for, tensors_of_call

Arrays = Sequence[np.ndarray]
Backward = Callable[[Arrays], Arrays]
"""From the gradients of one call's outputs to those of its arguments."""
Forward = Callable[[Arrays], tuple[Arrays, Backward]]

_TICKET = TensorType((), np.dtype(np.int64))


def calling_context() -> Context:
    """In a step: where the call's arrays are."""
    return next((x.context for x in tensors_of_call() if hasattr(x, "context")), current_context())


def python_step(
    name: str,
    forward: Forward,
    inputs: Sequence[Value],
    types: Sequence[TensorType],
    arguments: int,
    outputs: int,
    is_portable: bool = False,
) -> list[Value]:
    """Call `forward` at run time. Only its first `arguments` inputs and first `outputs` results take part in gradients.

    The backward function that it returns is kept with the frame. Its place there travels through the graph as data, so
    each step of a loop finds its own.
    """

    step = functools.partial(P.host, stateful=True, is_portable=is_portable)

    def run_forward(*arrays: np.ndarray) -> list[np.ndarray | int]:
        results, backward = forward(arrays)
        if bound := _bound.get():
            bound.backward_steps.add(backward)
        kept = call_state()
        kept.append(backward)
        return [*results, len(kept) - 1]

    def run_backward(ticket: np.ndarray, *heads: np.ndarray) -> list[np.ndarray]:
        return list(call_state()[int(np.asarray(ticket))](heads))

    def gradient(grads: Sequence[Value], results: Sequence[Value], *operands: Value) -> list[Value | None]:
        wanted = [operand.type for operand in operands[:arguments]]
        found = step(f"{name}_backward", run_backward, [results[-1], *grads[:outputs]], wanted)
        # The results vary with the operands, though they reach the backward step only through the ticket.
        guarded = [last_derivative(name, x, [*operands, *grads]) for x in found]
        return [*guarded, *[None] * (len(operands) - arguments)]

    return list(step(name, run_forward, inputs, [*types, _TICKET], gradient)[:-1])


class Description(Protocol):
    """A registered operator, with its keyword arguments given. Inputs are arguments and then auxiliary states."""

    arguments: tuple[str, ...]
    outputs: tuple[str, ...]
    states: tuple[str, ...]

    def shapes(self, arguments: Sequence[PartialShape]) -> tuple[list[PartialShape], list[PartialShape]]:
        """The shapes of the inputs and of the outputs."""

    def dtypes(self, arguments: Sequence[np.dtype]) -> tuple[list[np.dtype], list[np.dtype]]:
        """The dtypes of the inputs and of the outputs."""

    def forward(
        self, training: bool, types: Sequence[TensorType], inputs: Arrays, originals: Sequence[Tensor | None]
    ) -> tuple[Arrays, Backward]:
        """The outputs, which have `types`, followed by the new auxiliary states.

        `originals` has the caller's own tensor for each input that is not a result inside the graph.
        """


class BoundOperators:
    """Custom operators that last from pass to pass, as an executor's do. Enter it around each forward pass.

    Outside one, every call has operators of its own.
    """

    def __init__(self) -> None:
        self._operators: dict[tuple[Description, int], tuple[object, object]] = {}
        self.backward_steps: weakref.WeakSet[Backward] = weakref.WeakSet()
        """Those of its passes that a frame still holds."""

    def __enter__(self) -> None:
        self._uses: dict[Description, int] = {}
        self._token = _bound.set(self)

    def __exit__(self, *exception: object) -> None:
        _bound.reset(self._token)


class ReusedOperators:
    """Custom operators that last from call to call, but serve no other call while a gradient may yet need them."""

    def __init__(self) -> None:
        self._sets: list[tuple[threading.Lock, BoundOperators]] = []

    @contextlib.contextmanager
    def for_one_call(self) -> Iterator[None]:
        for lock, operators in self._sets:
            if not operators.backward_steps and lock.acquire(blocking=False):
                break
        else:
            (lock := threading.Lock()).acquire()
            self._sets.append((lock, operators := BoundOperators()))
        try:
            with operators:
                yield
        finally:
            lock.release()


_bound: ContextVar[BoundOperators | None] = ContextVar("bound operators", default=None)
Instance = TypeVar("Instance")


def operator_for(description: Description, types: object, create: Callable[[], Instance]) -> Instance:
    """The operator that served this use in the last bound pass, if its inputs had these types. Otherwise a new one."""
    bound = _bound.get()
    if bound is None:
        return create()
    use = bound._uses[description] = bound._uses.get(description, 0) + 1  # Each step of a loop has its own.
    if (description, use) not in bound._operators or bound._operators[description, use][0] != types:
        bound._operators[description, use] = types, create()
    return cast(Instance, bound._operators[description, use][1])


REGISTERED: dict[str, Callable[[dict[str, str]], Description]] = {}


@operator("Custom")
class Custom(Operator):
    """An operator that `mx.operator.register` has named `op_type`. Other keywords reach its CustomOpProp as strings."""

    variadic = "num_args"
    prescribes_gradient = True

    op_type: str

    def __init__(self, **given: object) -> None:
        super().__init__(**{key: given.pop(key) for key in given.keys() & {"op_type"}})
        if self.op_type not in REGISTERED:
            raise MXNetError(f"Custom: {self.op_type!r} is unknown; register it with mx.operator.register first")
        keywords, describe = {key: str(value) for key, value in given.items()}, REGISTERED[self.op_type]
        key = (type(self), describe, *sorted(keywords.items()))
        vars(self).update(_keywords=keywords, _description=describe(keywords), _key=key, _hash=hash(key))

    @property
    def _user(self) -> Description:
        return vars(self)["_description"]

    @property
    def auxiliary(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._user.states

    def attributes(self) -> dict[str, object]:
        return {"op_type": self.op_type, **vars(self)["_keywords"]}

    def input_names(self) -> tuple[str, ...]:
        return self._user.arguments + self._user.states

    def output_names(self) -> tuple[str, ...]:
        return self._user.outputs

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        try:
            inputs[:], outputs[:] = self._user.shapes(inputs[: len(self._user.arguments)])
        except MXNetError:
            # Few rules are written for unknown shapes. One that fails on whole shapes fails again in `lower`.
            return

    def input_dtypes(self, known: Sequence[np.dtype | None]) -> Sequence[np.dtype | None]:
        guessed = [x for x in super().input_dtypes(known[: len(self._user.arguments)]) if x is not None]
        if len(guessed) < len(self._user.arguments):
            return known
        return [rule if given is None else given for given, rule in zip(known, self._user.dtypes(guessed)[0])]

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        count = len(self._user.arguments)
        known = [dtype for dtype in inputs[:count] if dtype is not None]
        return self._user.dtypes(known)[1] if len(known) == count else [None] * len(self._user.outputs)

    def lower(self, *inputs: Value, scope: Scope) -> list[Value]:
        user, count, training = self._user, len(self._user.arguments), scope.training
        given = [tuple(map(int, x.shape)) for x in inputs]
        expected, shapes = user.shapes(given[:count])
        for name, shape, wanted in zip(self.input_names(), given, expected):
            if wanted is not None and shape != wanted:
                raise GraphError(f"{self.op_type} expects {name} to have shape {wanted}")
        if any(shape is None or None in shape for shape in shapes):
            raise GraphError(f"the infer_shape of {self.op_type} left an output's shape unknown: {shapes}")
        types = list(map(TensorType, shapes, self.output_dtypes([x.dtype for x in inputs])))  # type: ignore[arg-type]
        states = inputs[count:]
        results = python_step(
            self.op_type,
            lambda arrays: user.forward(training, types, arrays, list(map(tensor_given_for, inputs))),
            [*inputs[:count], *map(scope.current, states)],
            [*types, *(state.type for state in states)],
            arguments=count,
            outputs=len(types),
        )
        for state, value in zip(states, results[len(types) :]):
            scope.update(state, value)
        return results[: len(types)]
