"""Applying an optimizer to weights, and keeping its states."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from mxnet._formats import files, optimizer_state
from mxnet._formats.pickled_objects import Vocabulary
from mxnet._support.nesting import flatten, map_leaves
from mxnet._support.overrides import overrides
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray import NDArray
from mxnet.optimizer._base import Arrays, Index, Indices, Optimizer, State
from mxnet.optimizer._compiled import JointUpdate, RuleCheck, are_dense

_JOINT_UPDATES = 8
"""How many sets of weights get a graph each. Sets that keep changing would not repay one, and go weight by weight."""


class Updater:
    """Call it with an index, a gradient and a weight, or with a list of each, to take one step.

    Given lists, a built-in optimizer updates all the weights in one compiled call.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, State] = {}
        self.states_synced: dict[Index, bool] = {}
        """The states that are known to be on their weights' contexts."""
        self._joints: dict[tuple[Index, ...], JointUpdate] = {}
        self._follows_rule = RuleCheck()

    _counter: int | None = None
    """Which of the optimizer's tables counts this updater's steps. It stays with the states when the weights move."""
    _resumed_counts: dict[Index, int] | None = None

    aggregate_updates = property(lambda self: self.optimizer.aggregate_num > 0)

    def __call__(self, index: Indices, grad: Arrays, weight: Arrays) -> None:
        together = isinstance(index, (list, tuple))
        columns: tuple[Any, ...] = (index, grad, weight) if together else ([index], [grad], [weight])
        indices, grads, weights = columns
        if not indices:
            return
        optimizer: Any = self.optimizer
        if self._counter is None:
            self._counter = weights[0].context.device_id
        optimizer._set_current_context(self._counter)
        if self._resumed_counts is not None:
            optimizer._index_update_count.update(self._resumed_counts)
            self._resumed_counts = None
        known, synced = self.states, self.states_synced
        states = [known[key] for key in indices if key in synced and key in known]
        if len(states) < len(indices):
            states = list(map(self._state, indices, weights))
        if together and self._follows_rule(optimizer):
            if not are_dense((*weights, *grads)):
                self._step_mixed(indices, grads, weights)
                return
            if joint := self._joint(tuple(indices)):
                joint(optimizer, weights, grads, states)
                return
        for arguments in _calls(optimizer, indices, weights, grads, states):
            optimizer.update_multi_precision(*arguments)

    def _step_mixed(self, *columns: Sequence[Any]) -> None:
        """Dense weights with dense gradients go together, and the others one by one."""
        dense = []
        for row in zip(*columns, strict=True):
            if are_dense(row[1:]):
                dense.append(row)
            else:
                self(*row)
        if dense:
            self(*zip(*dense))

    def _joint(self, indices: tuple[Index, ...]) -> JointUpdate | None:
        joint = self._joints.get(indices)
        if joint is None and len(self._joints) < _JOINT_UPDATES:
            joint = self._joints[indices] = JointUpdate(indices)
        return joint

    def _state(self, index: Index, weight: NDArray) -> State:
        if index in self.states:
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
        else:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        self.states_synced[index] = True
        return self.states[index]

    def sync_state_context(self, state: State, context: Context) -> State:
        """The state, with its arrays on a context."""
        if all(leaf.context == context for leaf in flatten(state)[0] if isinstance(leaf, NDArray)):
            return state
        return map_leaves(lambda leaf: leaf.as_in_context(context) if isinstance(leaf, NDArray) else leaf, state)

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states, and the optimizer too if asked, in the layout of MXNet's state files.

        It raises if `set_states` would refuse the result, which is better learnt now than when the work is lost.
        """
        others = [leaf for leaf in flatten(self.states)[0] if not isinstance(leaf, NDArray)]
        trial = optimizer_state.encode((others, self.optimizer if dump_optimizer else None))
        optimizer_state.decode(trial, self._vocabulary(), "what is to be saved")
        return optimizer_state.encode((self.states, self.optimizer) if dump_optimizer else self.states)

    def _vocabulary(self) -> Vocabulary:
        return Vocabulary((NDArray, Optimizer, LRScheduler), self.optimizer)

    def set_states(self, states: bytes, source: str = "the optimizer state") -> None:
        """Restore what `get_states` gave, without running any code that the bytes name."""
        content = optimizer_state.decode(states, self._vocabulary(), source)
        found, optimizer = content if isinstance(content, tuple) and len(content) == 2 else (content, self.optimizer)
        if not isinstance(found, dict) or not isinstance(optimizer, Optimizer):
            raise MXNetError(f"{source} is a pickle, but not of an optimizer's states")
        _check_nesting(found, len(states), source)
        if optimizer is not self.optimizer:
            self._resumed_counts = _latest_counts(optimizer, source)
            optimizer.param_dict = self.optimizer.param_dict
        self.states, self.states_synced, self.optimizer = found, {}, optimizer

    def _replica(self, counter: int) -> Updater:
        """An updater for another copy of the weights, which goes on from this one's states and counts."""
        replica = Updater(self.optimizer)
        replica.states, replica._counter = copy.deepcopy(self.states), counter
        replica._resumed_counts = _latest_counts(self.optimizer, "the optimizer")
        return replica

    def save(self, path: files.PathLike, dump_optimizer: bool = False) -> None:
        with files.atomic_write(path) as file:
            file.write(self.get_states(dump_optimizer))

    def load(self, path: files.PathLike) -> None:
        if overrides(self, "set_states"):
            self.set_states(files.read_bytes(path))
        else:
            self.set_states(files.read_bytes(path), files.path_name(path))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("_joints", "_follows_rule")}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, states_synced={}, _joints={}, _follows_rule=RuleCheck())


def _calls(optimizer: Optimizer, *columns: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Indices, weights, gradients and states: one at a time, or in lists of one dtype if the optimizer asks."""
    rows = list(zip(*columns, strict=True))
    size = optimizer.aggregate_num
    if not size:
        yield from rows
        return
    for dtype in dict.fromkeys(row[1].dtype for row in rows):
        alike = [row for row in rows if row[1].dtype == dtype]
        for start in range(0, len(alike), size):
            yield tuple(map(list, zip(*alike[start : start + size])))


def _check_nesting(states: dict[Index, State], limit: int, source: str) -> None:
    """A small pickle can describe lists that contain themselves, or that unfold to any size."""
    pending = [(state, 0) for state in states.values()]
    for state, depth in pending:
        if isinstance(state, list | tuple):
            if depth > 16 or len(pending) + len(state) > limit:
                raise MXNetError(f"{source} holds states that are nested too deeply")
            pending += [(part, depth + 1) for part in state]


def _latest_counts(optimizer: Optimizer, source: str) -> dict[Index, int]:
    """Each weight's number of updates, on whichever context they were made."""
    latest: dict[Index, int] = {}
    try:
        for counts in optimizer._all_index_update_counts.values():
            latest.update({index: max(count, latest.get(index, count)) for index, count in counts.items()})
    except (AttributeError, TypeError) as error:
        raise MXNetError(f"{source} has damaged counts of updates") from error
    return latest


def get_updater(optimizer: Optimizer) -> Updater:
    return Updater(optimizer)
