"""Applying an optimizer to weights, and keeping its states."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet._formats import files, optimizer_state
from mxnet.base import MXNetError
from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray import NDArray
from mxnet.optimizer._base import Index, Optimizer, State
from mxnet.optimizer._compiled import JointUpdate, are_dense, follows_rule

_JOINT_UPDATES = 8
"""How many sets of weights get a graph each. Sets that keep changing would not repay one, and go weight by weight."""


class Updater:
    """Call it with an index, a gradient and a weight, or with a list of each, to take one step.

    Given lists, a built-in optimizer updates all the weights in one compiled call.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, State] = {}
        self._joints: dict[tuple[Index, ...], JointUpdate] = {}

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        together = isinstance(index, (list, tuple))
        indices, grads, weights = (index, grad, weight) if together else ([index], [grad], [weight])
        if not indices:
            return
        optimizer: Any = self.optimizer
        optimizer._set_current_context(weights[0].context.device_id)
        try:
            states = [self.states[key] for key in indices]
        except KeyError:
            states = [self._state(key, array) for key, array in zip(indices, weights, strict=True)]
        if together and follows_rule(optimizer):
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
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        return self.states[index]

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states, and the optimizer too if asked, in the layout of MXNet's state files."""
        return optimizer_state.encode((self.states, self.optimizer) if dump_optimizer else self.states)

    def set_states(self, states: bytes, source: str = "the optimizer state") -> None:
        """Restore what `get_states` gave. Nothing is built but arrays, plain data, optimizers and schedules."""
        admitted = [kind for base in (NDArray, Optimizer, LRScheduler) for kind in _with_subclasses(base)]
        admitted.append(type(self.optimizer.lr_scheduler))
        content = optimizer_state.decode(states, admitted, source)
        found, optimizer = content if isinstance(content, tuple) and len(content) == 2 else (content, self.optimizer)
        if not isinstance(found, dict) or not isinstance(optimizer, Optimizer):
            raise MXNetError(f"{source} is a pickle, but not of an optimizer's states")
        _check_nesting(found, len(states), source)
        optimizer.param_dict = self.optimizer.param_dict
        self.states, self.optimizer = found, optimizer

    def save(self, path: files.PathLike, dump_optimizer: bool = False) -> None:
        with files.atomic_write(path) as file:
            file.write(self.get_states(dump_optimizer))

    def load(self, path: files.PathLike) -> None:
        self.set_states(files.read_bytes(path), files.path_name(path))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_joints": {}}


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


def _with_subclasses(kind: Any) -> list[type]:
    return [kind, *(found for child in kind.__subclasses__() for found in _with_subclasses(child))]


def get_updater(optimizer: Optimizer) -> Updater:
    return Updater(optimizer)
