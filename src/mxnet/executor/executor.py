"""Executor: forward and backward passes of a symbol over fixed arrays."""

from __future__ import annotations

import copy
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from mxnet import autograd
from mxnet._graph.callable import CallableGraph
from mxnet._graph.lowering import head_types
from mxnet._graph.node import Node
from mxnet._graph.printing import describe
from mxnet._ops.python_steps import BoundOperators
from mxnet._support.nesting import flatten
from mxnet._support.types import ShapeLike
from mxnet._tape import keys as key_streams
from mxnet.base import MXNetError
from mxnet.context import Context, backend_for
from mxnet.executor.arrays import reuse, whole_shapes, zeros
from mxnet.ndarray.cached_op import call_program, is_one_call, sightings
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol
from regluon.ir import GraphError
from regluon.runtime import FixedCall, KeyStream
from regluon.runtime.deferred import Resource, in_turn, unfinished

Entry = TypeVar("Entry", bound=NDArray | None)
HeadGradients = NDArray | Sequence[NDArray | None] | Mapping[str, NDArray] | None
Gradients = Callable[..., Sequence[np.ndarray | None]]
"""Finishes a recorded forward pass, as `Frame.backward` does after a first argument, which is `is_train`."""


class Executor:
    """A symbol bound to arrays, made by `Symbol.bind` or `Symbol.simple_bind`.

    Each forward pass overwrites the arrays in `outputs`. Where their shapes depend on data, it replaces them instead.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context,
        program: CallableGraph,
        arg_arrays: list[NDArray],
        grad_arrays: list[NDArray | None],
        requests: Sequence[str],
        aux_arrays: list[NDArray],
        spare_outputs: Sequence[NDArray] = (),
    ) -> None:
        # A symbol of its own, since the caller's can be recomposed.
        self._symbol = Symbol(symbol._graph)
        self._ctx, self._program, self._requests = ctx, program, requests
        self.arg_arrays, self.grad_arrays, self.aux_arrays = arg_arrays, grad_arrays, aux_arrays
        graph = symbol._graph
        arrays = dict(zip(graph.arguments + graph.states, arg_arrays + aux_arrays))
        self._data = tuple(arrays[variable] for variable in program.data)
        self._parameters = tuple(arrays[variable] for variable in program.parameters)
        self._plan_gradients()
        self._monitor: tuple[Callable[[bytes, NDArray], object], bool] | None = None
        self._gradients: Gradients | None = None
        self._last_pass: tuple[bool, KeyStream] | None = None
        """The mode and the random state of the last forward pass, from which it can be repeated."""
        self._fixed: dict[bool, FixedCall] = {}
        """The last forward pass, under its `is_train`, if the next can simply repeat it."""
        self._differentiated = False
        self._custom_operators, self._turn = BoundOperators(), Resource()

        inputs = self._data + self._parameters
        self._engine = program.engine.on(backend_for(ctx))
        bound = (*inputs, *(grad for grad in self._into if grad is not None))
        self._is_one_call = is_one_call(program, bound) and all(x.backend is self._engine.backend for x in bound)
        self.outputs: list[NDArray] = []
        if not program.is_dynamic:
            types = [(x.shape, x.element_type) for x in map(arrays.__getitem__, program.graph.variables)]
            stypes = ["default"] * len(program.graph.heads)
            if not self._is_one_call:
                stypes = list(map(program.storage_types([x.stype for x in inputs]).of, program.flattened.heads))
            for i, (shape, dtype) in enumerate(head_types(program.graph, types)):
                spare = reuse(spare_outputs[i], shape, dtype) if spare_outputs else None
                self.outputs.append(zeros(shape, dtype, ctx, stypes[i]) if spare is None else spare)
        self._outputs = list(self.outputs)  # The caller may edit the public list.

    def _plan_gradients(self) -> None:
        """For each of the program's inputs: where its gradient goes, and whether it is added there."""
        targets: dict[Node, NDArray] = {}
        added = set()
        bound = zip(self._symbol._graph.arguments, self.arg_arrays, self.grad_arrays, self._requests)
        for variable, array, grad, request in bound:
            if grad is None or request == "null":
                continue
            if grad.shape != array.shape or grad.dtype != array.dtype:
                mine, theirs = (f"{x.element_type}{x.shape}" for x in (array, grad))
                raise MXNetError(f"{variable.name!r} is {mine}, but the array for its gradient is {theirs}")
            targets[variable] = grad
            if request == "add":
                added.add(variable)
        # Variables of one name may share an array. It is cleared, and then each adds its part.
        uses = Counter(map(id, targets.values()))
        shared = {variable for variable, grad in targets.items() if uses[id(grad)] > 1}
        self._cleared = [targets[variable] for variable in shared - added]
        self._into = [targets.get(variable) for variable in self._program.inputs]
        self._add = [variable in added or variable in shared for variable in self._program.inputs]
        self._wanted = tuple(grad is not None and grad.element_type.kind != "b" for grad in self._into)

    _grad_req = property(lambda self: dict(zip(self._symbol.list_arguments(), self._requests)))

    @cached_property
    def arg_dict(self) -> dict[str, NDArray]:
        return _by_name(self._symbol.list_arguments(), self.arg_arrays)

    @cached_property
    def grad_dict(self) -> dict[str, NDArray | None]:
        return _by_name(self._symbol.list_arguments(), self.grad_arrays)

    @cached_property
    def aux_dict(self) -> dict[str, NDArray]:
        return _by_name(self._symbol.list_auxiliary_states(), self.aux_arrays)

    @property
    def output_dict(self) -> dict[str, NDArray]:
        return _by_name(self._symbol.list_outputs(), self.outputs)

    def forward(self, /, is_train: bool = False, **kwargs: NDArray | np.ndarray) -> list[NDArray]:
        """Copy the given arrays into the arguments of those names, then compute `outputs`."""
        self._gradients = None  # First, or it would be owed a copy of each input that is overwritten.
        for name, source in kwargs.items():
            target = self.arg_dict.get(name)
            if type(source) is not NDArray or type(target) is not NDArray or not target.take_values(source):
                _feed(name, target, source)

        is_train = bool(is_train)
        try:
            if (fixed := self._fixed.get(is_train)) and not unfinished and fixed.repeat():
                self._differentiated = False
                return self.outputs
        except (GraphError, MemoryError) as error:
            raise MXNetError(str(error)) from error
        self._fixed, keys = {}, key_streams.stream(self._ctx)
        if unfinished or self._engine.meets:
            self._in_turn(partial(self._forward, is_train, keys), self._outputs, is_train, ())
        else:
            self._forward(is_train, keys)
        return self.outputs

    def _in_turn(
        self, work: Callable[[], None], results: Sequence[NDArray | None], may_meet: bool, heads: Sequence[object]
    ) -> None:
        """Passes that share statistics with other executors' cannot end before those have begun."""
        if self._program.is_dynamic:  # Its outputs are not known ahead.
            return work()
        written = [x.storage for x in (*results, *self.aux_arrays) if x is not None]
        read = [x.storage for x in (*self.arg_arrays, *heads) if isinstance(x, NDArray)]
        in_turn(work, read, [self._turn, *written], may_meet and self._engine.meets)

    def _forward(self, is_train: bool, keys: KeyStream) -> None:
        self._last_pass, self._differentiated = (is_train, copy.copy(keys)) if any(self._wanted) else None, False
        try:
            with self._custom_operators:
                if self._monitor or not self._is_one_call:
                    self._forward_on_tape(is_train)
                elif is_train and any(self._wanted):
                    self._record(True, keys, self._outputs)
                else:
                    self._engine.run(self._data, self._parameters, is_train, keys, self._outputs)
                    if fixed := self._engine.fix(self._data, self._parameters, is_train, self._outputs):
                        self._fixed = {is_train: fixed}
        except (GraphError, MemoryError) as error:
            raise MXNetError(str(error)) from error

    def _record(self, training: bool, keys: KeyStream, out: list[NDArray] | None) -> None:
        _, frame = self._engine.record(self._data, self._parameters, training, self._wanted, keys, out)
        self._gradients = lambda is_train, *rest: (frame if is_train else frame.as_at_inference()).backward(*rest)

    def _release(self, regardless: bool = False) -> None:
        """Drop what a pass saved for a backward that has been run, since it costs a copy of each array written now."""
        if regardless or (self._differentiated and self._is_one_call):
            self._gradients = None

    def _repeat_forward(self) -> None:
        """Run the last pass again for what it did not keep, with the same draws and no effect on the states."""
        if self._program.is_dynamic:
            raise MXNetError("backward needs a forward pass first")
        training, keys = self._last_pass or (False, key_streams.stream(self._ctx))
        states = [array.copy() for array in self.aux_arrays if training]
        with self._custom_operators:
            if self._is_one_call:
                self._record(training, copy.copy(keys), None)
            else:
                self._forward_on_tape(training)
        for array, state in zip(self.aux_arrays, states):
            _overwrite(array, state)

    def _forward_on_tape(self, training: bool) -> None:
        """The forward pass where it is not one call with fixed outputs. Autograd keeps what backward needs."""
        program = self._program
        inputs = [array.detach() for array in self._data + self._parameters]
        leaves = [array for array, wanted in zip(inputs, self._wanted) if wanted]
        for leaf, grad in zip(leaves, itertools.compress(self._into, self._wanted)):
            leaf.attach_grad(stype=getattr(grad, "stype", None))
        split = len(program.data)
        with (autograd.record if leaves else autograd.pause)(train_mode=training):
            called = program.watched if self._monitor else program
            here = [x if backend_for(x.context) is self._engine.backend else x.copyto(self._ctx) for x in inputs]
            revisions = [x.revision for x in here]
            results = call_program(called, here[:split], tuple(here[split:]), self._ctx)
            outputs = [result.copy() for result in results[: len(program.graph.heads)]]
        for array, twin, revision in zip(inputs, here, revisions):  # `group2ctx` can put states on other devices.
            if twin is not array and twin.revision != revision:
                _overwrite(array, twin)
        if program.is_dynamic:
            self.outputs = [output.detach() for output in outputs]
            self._outputs = list(self.outputs)
        else:
            for target, output in zip(self._outputs, outputs):
                _overwrite(target, output)
        if self._monitor:
            callback, inputs_too = self._monitor
            for name, _, array in sightings(program, inputs, results, inputs_too, variables_too=True):
                callback(name, array)

        def gradients(
            is_train: bool, heads: list[np.ndarray], into: Sequence[NDArray | None], add: Sequence[bool]
        ) -> list[np.ndarray | None]:
            arrays = [NDArray.wrap(head, self._ctx) for head in heads]
            autograd.backward(outputs, arrays, retain_graph=True, train_mode=is_train)
            found = [leaf.grad if wanted else None for leaf, wanted in zip(inputs, self._wanted)]
            for result, target, adds in zip(found, into, add):
                if result is not None and target is not None:
                    _overwrite(target, target + result if adds else result)
            return [None if grad is None else (grad if grad._is_dense else grad.data).values() for grad in found]

        self._gradients = gradients if leaves else None

    def backward(self, out_grads: HeadGradients = None, is_train: bool = True) -> None:
        """Write or add the arguments' gradients, for the last forward pass.

        `out_grads` holds the outputs' gradients, in a list or by name. Those left out are ones; extra ones are ignored.
        Without `is_train`, a BatchNorm that trained is differentiated as if it had used its moving statistics.
        """
        if unfinished or self._engine.meets:
            self._in_turn(partial(self._backward, out_grads, is_train), self._into, True, flatten(out_grads)[0])
        else:
            self._backward(out_grads, is_train)

    def _backward(self, out_grads: HeadGradients, is_train: bool) -> None:
        try:
            if self._gradients is None and any(self._wanted):
                self._repeat_forward()
            self._differentiated = True
            heads = self._head_gradients(out_grads)
            for shared in self._cleared:
                _overwrite(shared, 0)
            gradients = self._gradients
            results = gradients(is_train, heads, self._into, self._add) if gradients else [None] * len(self._into)
        except (GraphError, MemoryError) as error:
            raise MXNetError(str(error)) from error
        for result, target, adds in zip(results, self._into, self._add):
            if result is None and target is not None and not adds:
                _overwrite(target, 0)
        if self._monitor:
            for variable, grad in zip(self._program.inputs, self._into):
                if grad is not None:
                    self._monitor[0](f"{variable.name}_grad".encode(), grad)

    def _head_gradients(self, given: HeadGradients) -> list[np.ndarray]:
        if isinstance(given, Mapping):
            given = [given.get(name) for name in self._symbol.list_outputs()]
        given = [] if given is None else [given] if isinstance(given, NDArray) else list(given)
        heads = []
        for i, output in enumerate(self._outputs):
            grad = given[i] if i < len(given) else None
            if grad is not None and not isinstance(grad, NDArray):
                raise TypeError(f"backward: gradient {i} must be an NDArray, not {type(grad).__name__}")
            if grad is not None and grad.size == output.size:
                head = grad.values().reshape(output.shape)
                heads.append(self._engine.backend.adopt(head.astype(output.element_type, copy=False)))
            elif grad is not None and self._has_gradient(i):
                raise MXNetError(f"backward: output {i} has shape {output.shape}, but its gradient has {grad.shape}")
            else:
                heads.append(self._engine.backend.full(output.shape, 1, output.element_type))
        return heads

    def _has_gradient(self, position: int) -> bool:
        """Whether an output passes anything back. MXNet reads no gradient for one that does not, such as argsort's."""
        if self._gradients is None:
            return False
        heads = [np.full(out.shape, i == position, out.element_type) for i, out in enumerate(self._outputs)]
        results = self._gradients(True, heads, [None] * len(self._into), [False] * len(self._into))
        return any(result is not None and np.asarray(result).any() for result in results)

    def set_monitor_callback(self, callback: Callable[[bytes, NDArray], object], monitor_all: bool = False) -> None:
        """Show `callback` the name and array of each result, and with `monitor_all` of each operator's inputs too.

        After backward it is shown each argument's gradient, as `<name>_grad`. None removes the callback.
        """
        self._monitor, self._fixed = None if callback is None else (callback, monitor_all), {}

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the arguments and auxiliary states of the same names, converting their dtypes."""
        for role, sources, targets in (
            ("argument", arg_params, self.arg_dict),
            ("auxiliary state", aux_params or {}, self.aux_dict),
        ):
            for name, source in sources.items():
                if name not in targets:
                    if not allow_extra_params:
                        raise ValueError(f"the symbol has no {role} {name!r}")
                elif source.shape != targets[name].shape:
                    raise MXNetError(f"{name!r} is bound with shape {targets[name].shape}, not {source.shape}")
                else:
                    _overwrite(targets[name], source)

    def reshape(self, /, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: ShapeLike) -> Executor:
        """An executor for new shapes. It shares this one's compiled code, and the memory of arrays that do not grow.

        `partial_shaping` lets arrays change that are not named, and `allow_up_sizing` lets arrays grow.
        """
        graph = self._symbol._graph
        shapes = whole_shapes(graph, kwargs)

        def resized(variable: Node, array: NDArray) -> NDArray:
            shape, name = shapes[variable], variable.name
            if shape != array.shape and name not in kwargs and not partial_shaping:
                raise MXNetError(f"{name!r} would change from {array.shape} to {shape}; pass partial_shaping=True")
            dtype = array.element_type
            shared = reuse(array, shape, dtype)
            if shared is None and array._is_dense and not allow_up_sizing:
                raise MXNetError(f"{name!r} would grow from {array.shape} to {shape}; pass allow_up_sizing=True")
            return zeros(shape, dtype, array.context, array.stype) if shared is None else shared

        arguments = list(map(resized, graph.arguments, self.arg_arrays))
        grads = [None if g is None else resized(variable, g) for variable, g in zip(graph.arguments, self.grad_arrays)]
        states = list(map(resized, graph.states, self.aux_arrays))
        result = Executor(
            self._symbol, self._ctx, self._program, arguments, grads, self._requests, states, self._outputs
        )
        result._monitor = self._monitor
        return result

    def get_optimized_symbol(self) -> Symbol:
        """The graph that runs, after partitioning."""
        return Symbol(self._program.graph)

    def debug_str(self) -> str:
        """A listing of the graph that runs, and the size of the arrays that are bound to it."""
        arrays = (*self.arg_arrays, *self.grad_arrays, *self.aux_arrays, *self._outputs)
        size = sum(x.size * x.element_type.itemsize for x in arrays if x is not None and x._is_dense)
        return f"{describe(self._program.graph)}Total {size >> 20} MB allocated\n"


def _by_name(names: Sequence[str], arrays: Sequence[Entry]) -> dict[str, Entry]:
    found = dict(zip(names, arrays))
    if not all(map(operator.is_, map(found.get, names), arrays)):
        repeated = next(name for name, array in zip(names, arrays) if found[name] is not array)
        raise ValueError(f"several arrays are named {repeated!r}, so they cannot be looked up by name")
    return found


def _feed(name: str, target: NDArray | None, source: object) -> None:
    if target is None:
        raise TypeError(f"forward: the symbol has no argument {name!r}")
    if not isinstance(source, NDArray | np.ndarray):
        raise ValueError(f"forward: {name!r} must be an NDArray or a NumPy array, not {type(source).__name__}")
    if source.shape != target.shape:
        raise ValueError(f"forward: {name!r} is bound with shape {target.shape}, but was given {source.shape}")
    _overwrite(target, source)


def _overwrite(target: NDArray, source: NDArray | np.ndarray | float) -> None:
    if not target._is_dense:
        with autograd.pause():
            target[:] = source
        return
    target.overwrite(source.values() if isinstance(source, NDArray) else source)
