"""Optimizers whose step is a rule on engine values, so that any number of weights are updated by one call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet._ops import update_rules as rules
from mxnet._sparse.forms import INDEX, Rows
from mxnet.base import MXNetError
from mxnet.ndarray import NDArray, zeros
from mxnet.ndarray.sparse._arrays import holding
from mxnet.ndarray.sparse._dispatch import stand_ins, touched_rows
from mxnet.optimizer._base import Index, Optimizer, State
from regluon import primitives as P
from regluon.ir import GraphError, Scope, Value
from regluon.runtime import CachedGraph, Tensor

_IS_DENSE = operator.attrgetter("_is_dense")

Structure = tuple[tuple[bool, int], ...]
"""For each weight: whether it has a master copy, and how many arrays of state."""


def zeros_like(weight: NDArray, count: int, lazy: bool = False) -> tuple[NDArray, ...]:
    """A lazy optimizer's states have a row_sparse weight's type. They store every row, so none is ever inserted."""
    if lazy and weight.stype == "row_sparse":
        whole = (
            Rows(weight.shape, np.arange(len(weight), dtype=INDEX), np.zeros(weight.shape, weight.dtype))
            for _ in range(count)
        )
        return tuple(holding(rows, weight.context) for rows in whole)
    return tuple(zeros(weight.shape, weight.context, dtype=weight.dtype) for _ in range(count))


def arrays_in(state: State) -> list[NDArray]:
    if isinstance(state, list | tuple):
        return [array for part in state for array in arrays_in(part)]
    if state is not None and not isinstance(state, NDArray):
        raise MXNetError(f"an optimizer takes NDArrays, not {type(state).__name__}")
    return [] if state is None else [state]


def are_dense(arrays: Sequence[NDArray]) -> bool:
    return all(map(_IS_DENSE, arrays))


class RuleOptimizer(Optimizer):
    """An optimizer defined by `create_state` and `_plan`."""

    lazy_update = False
    """Whether a row_sparse gradient steps only its own rows, so that all others neither decay nor coast."""

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        """Choose the rule for this step, and adapt the usual settings (lr, wd, rescale, clip) to it in place."""
        raise NotImplementedError

    def _begin_step(self, indices: Sequence[Index]) -> tuple[rules.Rule, rules.Settings]:
        self._update_count(indices)
        settings: rules.Settings = {
            "lr": list(map(self._get_lr, indices)),
            "wd": list(map(self._get_wd, indices)),
            "rescale": self.rescale_grad,
            "clip": rules.limit(self.clip_gradient or None),
        }
        return self._plan(indices, settings), settings

    def _is_lazy(self, weight: NDArray, grad: NDArray) -> bool:
        return self.lazy_update and grad.stype == "row_sparse"

    def _steps(self, indices: Sequence[Index]) -> list[int]:
        """How many updates each weight has had, this one included."""
        return [self._index_update_count[index] for index in indices]

    def update(self, index: Any, weight: Any, grad: Any, state: State) -> None:
        if isinstance(index, list | tuple):
            for arguments in zip(index, weight, grad, state, strict=True):
                RuleOptimizer.update(self, *arguments)
            return
        rule, settings = self._begin_step((index,))
        states = arrays_in(state)
        graph = _single_update(rule, rules.layout_of(settings), len(states))
        numbers, operands = Tensor(np.array(rules.pack(settings), np.float64)), arrays_in((weight, grad, states))
        if are_dense(operands):
            _run(self, graph, (numbers, *operands), ())
            return
        rows = touched_rows(*operands) if self._is_lazy(weight, grad) else None
        with stand_ins(operands, rows) as dense:
            _run(self, graph, (numbers, *dense), ())


def follows_rule(optimizer: Optimizer) -> bool:
    """Whether the rule is all there is to this optimizer's step, with nothing overridden."""
    kind = type(optimizer)
    return (
        kind.update is RuleOptimizer.update
        and kind.update_multi_precision is Optimizer.update_multi_precision
        and "update" not in optimizer.__dict__
    )


def _build(
    rule: rules.Rule, layout: rules.Layout, structure: Structure, inputs: Sequence[Value], scope: Scope
) -> Sequence[Value]:
    """The inputs are the packed settings, then each weight with its gradient, its master copy and its states."""
    remaining = iter(inputs)
    for (has_master, count), settings in zip(structure, rules.unpack(next(remaining), layout, len(structure))):
        weight, grad = next(remaining), next(remaining)
        precise = next(remaining) if has_master else weight
        states = [next(remaining) for _ in range(count)]
        results = rules.advance(rule, precise, grad, states, settings)
        for target, result in zip((precise, *states), results):
            scope.update(target, result)
        if has_master:
            scope.update(weight, P.cast(results[0], weight.dtype))
    return ()


@functools.lru_cache(maxsize=64)
def _single_update(rule: rules.Rule, layout: rules.Layout, count: int) -> CachedGraph:
    return CachedGraph(functools.partial(_build, rule, layout, ((False, count),)), eager=True)


def _run(optimizer: Optimizer, graph: CachedGraph, data: Sequence[Tensor], parameters: tuple[Tensor, ...]) -> None:
    try:
        graph.run(data, parameters)
    except GraphError as error:
        raise MXNetError(f"{type(optimizer).__name__}: {error}") from error


class JointUpdate:
    """One graph that steps the weights of a fixed set of indices."""

    def __init__(self, indices: Sequence[Index]) -> None:
        self._indices = indices
        self._members: list[Any] = []
        self._form: tuple[Any, ...] = ()

    def __call__(
        self, optimizer: RuleOptimizer, weights: Sequence[NDArray], grads: Sequence[NDArray], states: Sequence[State]
    ) -> None:
        rule, settings = optimizer._begin_step(self._indices)
        numbers = rules.pack(settings)
        members = [rule, optimizer, *weights, *grads, *states]
        if len(members) != len(self._members) or not all(map(operator.is_, members, self._members)):
            structure = self._collect(optimizer, weights, grads, states)
            if (form := (rule, rules.layout_of(settings), structure)) != self._form:
                self._form, self._graph = form, CachedGraph(functools.partial(_build, *form))
            dtype = np.result_type(np.float32, *{weight.dtype for weight in weights})
            self._members, self._settings = members, Tensor(np.empty(len(numbers), dtype))
        self._settings.array[:] = numbers
        self._settings.storage.touch()
        _run(optimizer, self._graph, (self._settings,), self._operands)

    def _collect(self, optimizer: Optimizer, *columns: Sequence[Any]) -> Structure:
        """Lay the arrays out as the graph takes them. The engine knows that tuple again at a glance."""
        operands, structure = [], []
        for weight, grad, state in zip(*columns, strict=True):
            master, state = optimizer._split_master(weight, state)
            operands += arrays_in((weight, grad, master, state))
            structure.append((master is not None, len(arrays_in(state))))
        self._operands = tuple(operands)
        return tuple(structure)
