"""The cached graph: built once for each way of calling it, and replayed."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from regluon.backend import Backend, Runnable
from regluon.backend.memory import MIXED_DEVICES, devices
from regluon.cpu import CPU
from regluon.ir import GraphError, Scope, Value
from regluon.runtime.call import Call
from regluon.runtime.frame import Frame, HostState, aliased, run_into, writable_arrays
from regluon.runtime.keys import UNSEEDED, KeyStream
from regluon.runtime.plan_cache import MOST_CALLS, PlanCache
from regluon.runtime.program import Build
from regluon.runtime.storage import Snapshot, Tensor, last_retirement, last_watched_write, touch_all

_Binding = tuple[Sequence[Tensor] | None, list[object], int, Any, list[np.ndarray], list[np.ndarray]]
"""The latest call: its parameters, key, stamp of the last watched write, Call, parameter arrays and derived arrays."""
_NEVER = -1
"""The stamp of derived arrays that do not last."""
_UNBOUND: _Binding = (None, [], _NEVER, None, [], [])


class CachedGraph:
    """Runs the graph that `build(inputs, scope)` makes. Any number of threads may share one.

    Inputs are data and then parameters. Parameters are those that seldom change: what depends on them alone is cached,
    and checking that cache takes constant time if each call passes the same tuple. Only speed depends on the split.

    An `eager` graph sends small work straight to NumPy, and keeps no parameter alive. With `checkpoint`, a recorded
    call saves only a few values, and its backward pass computes the rest again. One that `meets` has a step that,
    in training, waits for other calls, so its callers go through `deferred`.
    """

    def __init__(
        self, build: Build, eager: bool = False, checkpoint: bool = False, backend: Backend = CPU, meets: bool = False
    ) -> None:
        self._plans, self._eager = PlanCache(build, backend, eager, checkpoint), eager
        self._build, self._checkpoint, self._last = build, checkpoint, _UNBOUND
        self.backend, self.meets = backend, meets
        self.shortcuts: dict[tuple[Hashable, ...], Runnable] = {}
        """For calls that `run` has met, which only compute new arrays from data on the host: what to run next time.

        A key is `training`, and then the shape and the dtype of each input.
        """
        self._elsewhere: dict[Backend, CachedGraph] = {}

    def on(self, backend: Backend) -> CachedGraph:
        """The same graph for a device, where its results will be. A GPU fetches any operand that is not there."""
        if backend is self.backend:
            return self
        return self._elsewhere.get(backend) or self._elsewhere.setdefault(
            backend, CachedGraph(self._build, self._eager, self._checkpoint, backend, self.meets)
        )

    @cached_property
    def with_inference_gradients(self) -> CachedGraph:
        """Computes the same, but is differentiated as at inference even where it trains."""

        def build(inputs: Sequence[Value], scope: Scope) -> Sequence[Value]:
            scope.training_gradient = False
            return self._build(inputs, scope)

        return CachedGraph(build, self._eager, backend=self.backend, meets=self.meets)

    def call_for(
        self, data: Sequence[Tensor], parameters: Sequence[Tensor], training: bool, wanted: tuple[bool, ...] | None
    ) -> Call:
        """What such a call gives, overwrites and draws, found without reading any value."""
        types = [(x.array.shape, x.array.dtype) for x in (*data, *parameters)]
        return self._plans.lookup((training, wanted, len(parameters), *types))

    def _bind(
        self, data: Sequence[Tensor], parameters: Sequence[Tensor], training: bool, wanted: tuple[bool, ...] | None
    ) -> tuple[Call, list[np.ndarray], list[np.ndarray]]:
        """The call, its inputs, and what is derived from its parameters."""
        if devices and self.backend is CPU and not all(isinstance(x.array, np.ndarray) for x in (*data, *parameters)):
            raise GraphError(MIXED_DEVICES)
        key: list[object] = [training, wanted, len(parameters)]
        inputs = []
        for tensor in data:
            inputs.append(array := tensor.array)
            key.append((array.shape, array.dtype))
        last_parameters, last_key, last_stamp, call, arrays, derived = self._last
        stamp = last_watched_write[0]
        if last_parameters is not parameters or last_key != key or last_retirement[0] > last_stamp:
            arrays = [tensor.array for tensor in parameters]
            call = self._plans.lookup((*key, *[(array.shape, array.dtype) for array in arrays]))
        elif last_stamp == stamp or not derived:
            inputs += arrays
            return call, inputs, derived
        derived, lasts = [], True
        if call.program.derivation:
            self._last = _UNBOUND
            derived, lasts = call.program.derivation.arrays(parameters)
        if type(parameters) is tuple and not (self._eager and parameters):
            self._last = parameters, key, stamp if lasts else _NEVER, call, arrays, derived
        return call, inputs + arrays, derived

    def run(
        self,
        data: Sequence[Tensor],
        parameters: Sequence[Tensor] = (),
        training: bool = False,
        keys: KeyStream | None = None,
        out: Sequence[Tensor] | None = None,
    ) -> list[np.ndarray]:
        """The outputs: new arrays, or those of `out`."""
        call, inputs, derived = self._bind(data, parameters, training, None)
        if not call.is_plain or out is not None:
            return _forward(call, (*data, *parameters), inputs, derived, keys, out)[0][: call.output_count]
        if not (parameters or derived or self.meets) and call.is_on_host:
            if len(self.shortcuts) >= MOST_CALLS:
                self.shortcuts.clear()
            self.shortcuts[(training, *itertools.chain(*call.input_types))] = call.forward
        return call.forward.run(inputs + derived if derived else inputs, None)

    def repeat(self, data: Sequence[Tensor], parameters: Sequence[Tensor], training: bool) -> list[np.ndarray] | None:
        """The short way to `run` on the host, for a call like an earlier one that only made new arrays. Else None."""
        if not parameters:
            types: tuple[Hashable, ...] = (training,)
            inputs = []
            for tensor in data:
                inputs.append(array := tensor.array)
                types += array.shape, array.dtype
            routine = self.shortcuts.get(types)
            return routine.run(inputs, None) if routine else None
        last_parameters, key, stamp, call, arrays, derived = self._last
        if last_parameters is parameters and stamp == last_watched_write[0] and len(data) == 1 and call.is_plain:
            array = data[0].array
            if key == [training, None, len(parameters), (array.shape, array.dtype)]:
                return call.forward.run([array, *arrays, *derived], None)
        return None

    def fix(
        self, data: Sequence[Tensor], parameters: tuple[Tensor, ...], training: bool, out: Sequence[Tensor]
    ) -> FixedCall | None:
        """A call that `run` has just made, ready to be repeated. None if it needs more than its arrays each time."""
        stamp, retired = last_watched_write[0], last_retirement[0]
        last_parameters, _, last_stamp, call, _, _ = self._last
        if last_parameters is not parameters or (last_stamp != stamp and call.program.derivation):
            return None
        call, inputs, derived = self._bind(data, parameters, training, None)
        tensors = (*data, *parameters)
        targets = [*out, *(tensors[at] for at in call.updates)]
        if call.draws or call.stateful or self.meets or not call.is_on_host:
            return None
        if aliased([x.array for x in targets], [inputs[at] for at in call.read_only]):
            return None
        watch = (last_watched_write, stamp) if derived else (last_retirement, retired)
        return FixedCall(call.forward, inputs + derived, targets, *watch)

    def record(
        self,
        data: Sequence[Tensor],
        parameters: Sequence[Tensor],
        training: bool,
        wanted: tuple[bool, ...],
        keys: KeyStream | None = None,
        out: Sequence[Tensor] | None = None,
    ) -> tuple[list[Tensor], Frame]:
        """The outputs, and a frame from which to get the gradient of each input that is `wanted`."""
        call, inputs, derived = self._bind(data, parameters, training, wanted)
        tensors = [*data, *parameters]
        snapshots = list(map(Snapshot, tensors))
        if call.is_plain and out is None:
            results, state = call.forward.run(inputs + derived, None), None
        else:
            results, state = _forward(call, tensors, inputs, derived, keys, out)
        outputs = list(out) if out else [Tensor(array) for array in results[: call.output_count]]
        return outputs, Frame(call, snapshots, outputs, inputs + results, state, self)


class FixedCall:
    """A call from the same tensors into the same tensors, with nothing left to look up."""

    def __init__(
        self, routine: Runnable, inputs: list[np.ndarray], out: Sequence[Tensor], clock: list[int], stamp: int
    ) -> None:
        """It holds for as long as the `clock` shows the `stamp`."""
        self._routine, self._inputs, self._clock, self._stamp = routine, inputs, clock, stamp
        self._outputs, self._storages = [x.array for x in out], [x.storage for x in out]

    def repeat(self) -> bool:
        """Run it, unless its arrays, or what it derived from them, may be stale. Returns whether it ran."""
        if self._clock[0] != self._stamp:
            return False
        for storage in self._storages:
            if storage.snapshots or storage.writer:
                storage.prepare_write()
        try:
            self._routine.run(self._inputs, self._outputs)
        finally:
            touch_all(self._storages)
        return True


def _forward(
    call: Call,
    tensors: Sequence[Tensor],
    inputs: list[np.ndarray],
    derived: list[np.ndarray],
    keys: KeyStream | None,
    out: Sequence[Tensor] | None,
) -> tuple[list[np.ndarray], HostState | None]:
    """A call that draws, writes to existing arrays, or keeps state. Appends its random counter to `inputs`."""
    if out is not None and [(x.array.shape, x.array.dtype) for x in out] != call.output_types:
        given = ", ".join(f"{x.array.dtype}{list(x.array.shape)}" for x in out)
        raise GraphError(f"the outputs are {call.output_types}, but the arrays given for them are [{given}]")
    targets: list[Tensor | None] = [None] * call.output_count if out is None else list(out)
    targets += [tensors[at] for at in call.updates]
    arrays = writable_arrays(targets, call.is_on_host)
    is_direct = not aliased(arrays, [inputs[at] for at in call.read_only])
    if not is_direct:  # The plan takes its arrays to be distinct, so let it write to copies.
        for at in call.updates:
            inputs[at] = inputs[at].copy()
        arrays = [None] * call.output_count + [inputs[at] for at in call.updates]
    if call.draws:
        inputs.append((keys or UNSEEDED).reserve(call.draws))
    state = HostState(call, tensors) if call.stateful else None
    results = run_into(call.forward, inputs + derived, targets, arrays, state)
    for at in () if is_direct else reversed(range(len(targets))):
        if (target := targets[at]) is not None:
            target.overwrite(results[at])
            results[at] = target.array
    return results, state
