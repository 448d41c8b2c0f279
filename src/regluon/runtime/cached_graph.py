"""The cached graph: built once for each way of calling it, and replayed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from regluon.ir import GraphError, Sizes, Symbols, TensorType, resolve, using_state
from regluon.runtime.bounded import BoundedCache
from regluon.runtime.frame import Frame
from regluon.runtime.keys import UNSEEDED, KeyStream
from regluon.runtime.program import Build, Mode, Program, Source
from regluon.runtime.storage import Tensor


class Call:
    def __init__(self, program: Program, sizes: Sizes, types: Sequence[TensorType]) -> None:
        source = program.source
        self.program, self.sizes, self.graph_type = program, sizes, CachedGraph
        self.input_types, self.input_count, self.draws = types, len(types), source.draws
        self.updates, self.output_count = source.updates, source.output_count
        self.output_types = [resolve(output.type, sizes) for output in source.graph.outputs[: self.output_count]]
        self.forward = program.forward.at(sizes)
        self.stateful = not source.graph.pure
        self.saved = program.backward.saved if program.backward else []
        first = len(source.graph.inputs)
        self.saved_tensors = [at for at in self.saved if at < self.input_count]
        self.saved_tensors += [
            at - first + self.input_count for at in self.saved if 0 <= at - first < self.output_count
        ]
        self._backward: dict[Any, Any] = {}

    def backward(self, has_head: tuple[bool, ...], add: tuple[bool, ...]) -> Any:
        if (has_head, add) not in self._backward:
            self._backward[has_head, add] = self.program.backward_at(has_head, add, self.sizes)
        return self._backward[has_head, add]


class CachedGraph:
    def __init__(self, build: Build, eager: bool = False) -> None:
        self._build, self._eager = build, eager
        self._calls: BoundedCache[Any, Call] = BoundedCache(64)

    def _go(self, data: Any, parameters: Any, training: bool, wanted: Any, keys: Any, out: Any) -> Any:
        tensors = (*data, *parameters)
        arrays = [tensor.array for tensor in tensors]
        key = (training, wanted, *[(array.shape, array.dtype) for array in arrays])
        call = self._calls.get(key)
        if call is None:
            types = [TensorType(*entry) for entry in key[2:]]
            source = Source(self._build, types, Mode(training, wanted, len(parameters)))
            call = self._calls.put(key, Call(Program(source, Symbols(()), False), [], types))
        if call.draws:
            arrays.append((keys or UNSEEDED).reserve(call.draws))
        if out is not None and [(t.array.shape, t.array.dtype) for t in out] != call.output_types:
            raise GraphError(f"the outputs are {call.output_types}, which do not fit the arrays given for them")
        targets = [*(out or [None] * call.output_count), *[tensors[at] for at in call.updates]]
        state: Any = [] if call.stateful else None
        if state is None:
            results = call.forward(arrays, [None if t is None else t.array for t in targets])
        else:
            with using_state(state):
                results = call.forward(arrays, [None if t is None else t.array for t in targets])
        for target in targets:
            if target is not None:
                target.storage.touch()
        return call, tensors, arrays, results, state

    def run(
        self,
        data: Sequence[Tensor],
        parameters: Sequence[Tensor] = (),
        training: bool = False,
        keys: KeyStream | None = None,
        out: Sequence[Tensor] | None = None,
    ) -> list[np.ndarray]:
        call, _, _, results, _ = self._go(data, parameters, training, None, keys, out)
        return results[: call.output_count]

    def record(
        self,
        data: Sequence[Tensor],
        parameters: Sequence[Tensor],
        training: bool,
        wanted: tuple[bool, ...],
        keys: KeyStream | None = None,
        out: Sequence[Tensor] | None = None,
    ) -> tuple[list[Tensor], Frame]:
        call, tensors, arrays, results, state = self._go(data, parameters, training, wanted, keys, out)
        outputs = list(out) if out else [Tensor(array) for array in results[: call.output_count]]
        return outputs, Frame(call, [*tensors, *outputs], arrays + results, state)
