"""Optimizers whose step is a rule on engine values, so that any number of weights are updated by one call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from mxnet._ops import update_rules as rules
from mxnet._sparse.forms import INDEX, Rows
from mxnet._support.coerce import as_list
from mxnet._support.nesting import flatten
from mxnet._support.overrides import overrides
from mxnet.base import MXNetError
from mxnet.ndarray import NDArray, zeros
from mxnet.ndarray.sparse._arrays import holding
from mxnet.ndarray.sparse._dispatch import stand_ins, touched_rows
from mxnet.optimizer._base import Arrays, Index, Indices, Optimizer, State, each_weight
from regluon import primitives as P
from regluon.dtypes import is_half
from regluon.ir import GraphError, Scope, Value
from regluon.runtime import CPU, CachedGraph, Tensor
from regluon.runtime.cached_graph import FixedCall
from regluon.runtime.deferred import settle, unfinished

_IS_DENSE = operator.attrgetter("_is_dense")
_UPDATES = ("update", "step", "fused_step")
_SKIPPED = (*_UPDATES, "update_multi_precision", "_update_count", "_get_lr", "_get_lrs", "_get_wd", "_get_wds")
_STEP, _AGGREGATING_STEP = ((names, operator.attrgetter(*names)) for names in (_SKIPPED, (*_SKIPPED, "_update_impl")))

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
    arrays = [leaf for leaf in flatten(state)[0] if leaf is not None]
    for array in arrays:
        if not isinstance(array, NDArray):
            raise MXNetError(f"an optimizer takes NDArrays, not {type(array).__name__}")
    return arrays


def are_dense(arrays: Sequence[NDArray]) -> bool:
    return all(map(_IS_DENSE, arrays))


class RuleOptimizer(Optimizer):
    """An optimizer defined by its states and `_plan`."""

    use_fused_step = True
    lazy_update = False
    """Whether a row_sparse gradient steps only its own rows, so that all others neither decay nor coast."""
    _state_count = 0
    """How many arrays like the weight are remembered about it."""
    _steps_jointly = True
    """False where a class adds to `_apply_rule`."""

    def create_state(self, index: Index, weight: NDArray) -> State:
        return zeros_like(weight, self._state_count, self.lazy_update) or None

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        """Choose the rule for this step, and adapt the usual settings (lr, wd, rescale, clip) to it in place."""
        raise NotImplementedError

    def _rule_for(
        self, indices: Sequence[Index], lrs: list[float], wds: list[float]
    ) -> tuple[rules.Rule, rules.Settings]:
        clip = rules.limit(self.clip_gradient or None)
        settings: rules.Settings = {"lr": lrs, "wd": wds, "rescale": self.rescale_grad, "clip": clip}
        return self._plan(indices, settings), settings

    def _is_lazy(self, weight: NDArray, grad: NDArray) -> bool:
        return self.lazy_update and grad.stype == "row_sparse"

    def _update_counts_of(self, indices: Sequence[Index]) -> list[int]:
        """How many updates each weight has had, this one included."""
        return [self._index_update_count[index] for index in indices]

    def update(self, index: Indices, weight: Arrays, grad: Arrays, state: State) -> None:
        if overrides(self, "fused_step" if self.use_fused_step else "step"):
            super().update(index, weight, grad, state)
        else:
            self._follow_rule(index, weight, grad, state)

    def step(self, indices: Indices, weights: Arrays, grads: Arrays, states: State) -> None:
        """Apply the rule. It is compiled either way, so this is also `fused_step`."""
        self._follow_rule(indices, weights, grads, states)

    fused_step = step

    def _follow_rule(self, index: Indices, weight: Arrays, grad: Arrays, state: State) -> None:
        for arguments in each_weight(index, weight, grad, state):
            self._apply_rule(*arguments)

    def _rate_and_decay(self, index: Index) -> tuple[float, float]:
        return self._get_lr(index), self._get_wd(index)

    def _apply_rule(self, index: Index, weight: NDArray, grad: NDArray, state: State) -> None:
        self._update_count(index)
        self._apply_at(*self._rate_and_decay(index), index, weight, grad, state)

    def _apply_at(self, lr: float, wd: float, index: Index, weight: NDArray, grad: NDArray, state: State) -> None:
        rule, settings = self._rule_for((index,), [lr], [wd])
        states = arrays_in(state)
        graph = _single_update(rule, rules.layout_of(settings), len(states))
        numbers, operands = Tensor(np.array(rules.pack(settings), np.float64)), arrays_in((weight, grad, states))
        if are_dense(operands):
            _run(self, graph.on(weight.backend), (numbers, *operands), ())
            return
        rows = touched_rows(*operands) if self._is_lazy(weight, grad) else None
        with stand_ins(operands, rows) as dense:
            _run(self, graph.on(dense[0].backend), (numbers, *dense), ())


class AggregatingOptimizer(RuleOptimizer):
    """One whose steps all pass through `_update_impl`, which a subclass may override. It gets lists of weights where
    `aggregate_num` is positive.
    """

    def _follow_rule(self, index: Indices, weight: Arrays, grad: Arrays, state: State) -> None:
        self._update_impl(index, weight, grad, state, multi_precision=False)

    def update_multi_precision(self, index: Indices, weight: Arrays, grad: Arrays, state: State) -> None:
        if overrides(self, *_UPDATES):
            super().update_multi_precision(index, weight, grad, state)
        else:
            has_master = self.multi_precision and is_half(as_list(weight)[0].element_type)
            self._update_impl(index, weight, grad, state, multi_precision=has_master)

    def _update_impl(
        self, indices: Indices, weights: Arrays, grads: Arrays, states: State, multi_precision: bool = False
    ) -> None:
        step = functools.partial(self._through_master, self._apply_rule) if multi_precision else self._apply_rule
        for arguments in each_weight(indices, weights, grads, states):
            step(*arguments)

    def _rate_and_decay(self, index: Index) -> tuple[float, float]:
        """A subclass that overrides both forms means them as alternatives, so only one of them applies."""
        lr = self._get_lrs([index])[0] if self.aggregate_num and overrides(self, "_get_lrs") else self._get_lr(index)
        wd = self._get_wds([index])[0] if self.aggregate_num and overrides(self, "_get_wds") else self._get_wd(index)
        return lr, wd


class RuleCheck:
    """Says whether the rule is all there is to an optimizer's step, so that a `JointUpdate` skips nothing.

    It is asked at every step, so it looks closely only when the class's methods or the attributes' number has changed.
    """

    def __init__(self) -> None:
        self._seen: tuple[object, ...] = ()
        self._follows = False

    def __call__(self, optimizer: Optimizer) -> bool:
        if not (isinstance(optimizer, RuleOptimizer) and optimizer._steps_jointly):
            return False
        names, methods = _AGGREGATING_STEP if isinstance(optimizer, AggregatingOptimizer) else _STEP
        if (seen := (optimizer, methods(type(optimizer)), len(vars(optimizer)))) != self._seen:
            self._seen, self._follows = seen, not overrides(optimizer, *names)
        return self._follows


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
    if unfinished:
        for tensor in (*data, *parameters):
            settle(tensor.storage, writing=True)
    try:
        graph.run(data, parameters)
    except (GraphError, MemoryError) as error:
        raise MXNetError(f"{type(optimizer).__name__}: {error}") from error


class JointUpdate:
    """One graph that steps the weights of a fixed set of indices."""

    def __init__(self, indices: Sequence[Index]) -> None:
        self._indices = indices
        self._members: list[object] = []
        self._form: tuple[object, ...] = ()
        self._fixed: FixedCall | None = None

    def __call__(
        self, optimizer: RuleOptimizer, weights: Sequence[NDArray], grads: Sequence[NDArray], states: Sequence[State]
    ) -> None:
        indices = self._indices
        optimizer._update_count(indices)
        rule, settings = optimizer._rule_for(indices, optimizer._get_lrs(indices), optimizer._get_wds(indices))
        numbers = rules.pack(settings)
        members = [rule, optimizer, *weights, *grads, *states]
        if len(members) != len(self._members) or not all(map(operator.is_, members, self._members)):
            structure = self._collect(optimizer, weights, grads, states)
            if (form := (rule, rules.layout_of(settings), structure)) != self._form:
                self._form, self._graph = form, CachedGraph(functools.partial(_build, *form))
            dtype = np.dtype(np.float64 if any(weight.dtype == np.float64 for weight in weights) else np.float32)
            self._placed = self._graph.on(weights[0].backend if weights else CPU)
            self._members, self._settings = members, Tensor(np.empty(len(numbers), dtype))
            self._fixed = None
        self._settings.overwrite(numbers)
        if unfinished or not (self._fixed and self._fixed.repeat()):
            _run(optimizer, self._placed, (self._settings,), self._operands)
            self._fixed = self._placed.fix((self._settings,), self._operands, False, ())

    def _collect(self, optimizer: Optimizer, *columns: Sequence[State]) -> Structure:
        """Lay the arrays out as the graph takes them. The engine knows that tuple again at a glance."""
        operands, structure = [], []
        for weight, grad, state in zip(*columns, strict=True):
            master, state = optimizer._split_master(weight, state)
            operands += arrays_in((weight, grad, master, state))
            structure.append((master is not None, len(arrays_in(state))))
        self._operands = tuple(operands)
        return tuple(structure)
