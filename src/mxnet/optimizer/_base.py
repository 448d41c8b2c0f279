"""What all optimizers share: the registry, rates and decays for each weight, and counts of updates.

Attribute names are MXNet's, since optimizer-state files hold them and users' subclasses read them.
"""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from mxnet import _release as release
from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray import NDArray
from mxnet.ndarray.sparse import RowSparseNDArray
from mxnet.ndarray.sparse._dispatch import stand_ins
from mxnet.registry import Class, enter
from mxnet.symbol import Symbol
from mxnet.util import is_np_array
from regluon.dtypes import is_half

Index = int | str
State = Any
"""None, an array, or nested tuples of them."""
Indices = Index | Sequence[Index]
Arrays = NDArray | Sequence[NDArray]
Update = Callable[[Index, NDArray, NDArray, State], None]


class Multipliers(Protocol):
    """What an optimizer reads of a Gluon `Parameter`."""

    lr_mult: float
    wd_mult: float


def each_weight(
    index: Indices, weight: Arrays, grad: Arrays, state: State
) -> Iterator[tuple[Index, NDArray, NDArray, State]]:
    """The arguments of an update, which are one weight's or lists, for one weight at a time."""
    columns: tuple[Any, ...] = index, weight, grad, state
    return zip(*columns, strict=True) if isinstance(index, list | tuple) else iter([columns])


class Optimizer:
    """The base of all optimizers. A subclass defines `create_state`, and `update` or, as in MXNet 2.0, `step`.

    Gradients are multiplied by `rescale_grad` and then clipped to `clip_gradient`. A weight's learning rate and decay
    are `learning_rate` (or what `lr_scheduler` gives) and `wd`, times the multipliers of its `Parameter` in
    `param_dict`, or else those given to `set_lr_mult` and `set_wd_mult`. With `multi_precision`, a 16-bit weight is
    updated through a float32 master copy.
    """

    opt_registry: ClassVar[dict[str, type[Optimizer]]] = {}
    use_fused_step = False
    """Whether `update` calls `fused_step` instead of `step`."""
    _master_comes_last: ClassVar[bool] = False
    """Whether a multi-precision state is (state, master), as MXNet has it for SGD, instead of (master, state)."""
    _decayed_suffixes: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")
    _trainer_scaling: tuple[float, float] | None = None
    """The `rescale_grad` that a Trainer last wrote, and the program's own, which that divided by a batch size."""

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: dict[Index, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: LRScheduler | None = None,
        sym: Symbol | None = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Index, Multipliers] | None = None,
        aggregate_num: int | None = None,
        use_fused_step: bool | None = None,
    ) -> None:
        assert param_idx2name is None or isinstance(param_idx2name, dict), "param_idx2name maps indices to names"
        if lr_scheduler is not None and learning_rate is not None:
            if getattr(lr_scheduler, "base_lr", learning_rate) != learning_rate:
                logging.warning("learning_rate=%s replaces the schedule's base_lr", learning_rate)
            lr_scheduler.base_lr = learning_rate
        self.lr: Any = 0.01 if learning_rate is None and lr_scheduler is None else learning_rate
        self.lr_scheduler, self.wd = lr_scheduler, wd
        self.rescale_grad, self.clip_gradient, self.multi_precision = rescale_grad, clip_gradient, multi_precision
        self.num_update = self.begin_num_update = begin_num_update
        self._index_update_count: dict[Index, int] = {}
        self._all_index_update_counts = {0: self._index_update_count}
        # If positive, `update_multi_precision` is given lists of up to that many weights.
        self.aggregate_num = int(release.UPDATE_TAKES_LISTS) if aggregate_num is None else aggregate_num
        if use_fused_step is not None:
            self.use_fused_step = use_fused_step
        self.allow_np_array = is_np_array()
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: Class) -> Class:
        """Let `create` find a class by its name, in any case, and let state files hold it."""
        return enter(Optimizer.opt_registry, klass, "optimizer")

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> Optimizer:
        """Make the registered optimizer of this name."""
        if name.lower() not in Optimizer.opt_registry:
            raise ValueError(f"no optimizer is named {name!r}; there are: {', '.join(sorted(Optimizer.opt_registry))}")
        return Optimizer.opt_registry[name.lower()](**kwargs)

    @property
    def learning_rate(self) -> float:
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler is not None:
            raise UserWarning("this optimizer follows a schedule, so its learning rate cannot be set")
        self.lr = lr

    def create_state(self, index: Index, weight: NDArray) -> State:
        """Whatever `update` needs to remember about this weight."""
        return None

    def update(self, index: Indices, weight: Arrays, grad: Arrays, state: State) -> None:
        """Take one step, changing `weight` and `state` in place. The arguments are one weight's, or lists."""
        columns = map(list, zip(*each_weight(index, weight, grad, state)))
        (self.fused_step if self.use_fused_step else self.step)(*columns)

    def step(self, indices: list[Index], weights: list[NDArray], grads: list[NDArray], states: list[State]) -> None:
        """`update`, always on lists."""
        raise NotImplementedError(f"{type(self).__name__} must define update or step")

    def fused_step(
        self, indices: list[Index], weights: list[NDArray], grads: list[NDArray], states: list[State]
    ) -> None:
        """What takes the place of `step` with `use_fused_step`."""
        raise NotImplementedError(f"{type(self).__name__} has use_fused_step set, so it must define fused_step")

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> State:
        """The state, paired with a master copy of the weight if it needs one."""
        if not is_half(weight.element_type):
            return self.create_state(index, weight)
        if not self.multi_precision:
            message = f"small updates are lost on {weight.element_type} weights; consider multi_precision=True"
            warnings.warn(message, stacklevel=2)
            return self.create_state(index, weight)
        master = weight.astype(np.float32)
        state = self.create_state(index, master)
        return (state, master) if self._master_comes_last else (master, state)

    def update_multi_precision(self, index: Indices, weight: Arrays, grad: Arrays, state: State) -> None:
        """`update`, for a state from `create_state_multi_precision`."""
        if release.UPDATE_TAKES_LISTS and not self.multi_precision:
            self.update(*map(list, zip(*each_weight(index, weight, grad, state))))
            return
        for arguments in each_weight(index, weight, grad, state):
            self._through_master(self._update_one, *arguments)

    def _update_one(self, *arguments: Any) -> None:
        self.update(*([argument] if release.UPDATE_TAKES_LISTS else argument for argument in arguments))

    def _through_master(self, update: Update, index: Index, weight: NDArray, grad: NDArray, state: State) -> None:
        master, state = self._split_master(weight, state)
        if master is None:
            update(index, weight, grad, state)
            return
        update(index, master, grad.astype(np.float32), state)
        rows = (
            grad.indices.host_values() if isinstance(grad, RowSparseNDArray) and self._is_lazy(weight, grad) else None
        )
        with stand_ins((master, weight), rows) as (source, target):
            source.astype(weight.dtype).copyto(target)

    def _is_lazy(self, weight: NDArray, grad: NDArray) -> bool:
        """Whether this step changes only the rows that the gradient stores."""
        return False

    def _split_master(self, weight: NDArray, state: State) -> tuple[NDArray | None, State]:
        if not (self.multi_precision and is_half(weight.element_type)):
            return None, state
        return (state[1], state[0]) if self._master_comes_last else (state[0], state[1])

    def set_lr_mult(self, args_lr_mult: Mapping[Index, float]) -> None:
        """Set multipliers of the learning rate, by name or index, over those that the symbol gives."""
        self.lr_mult = {**self._symbol_multipliers("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Index, float]) -> None:
        """Set multipliers of the decay, likewise. By default, named parameters other than weights do not decay."""
        names = () if release.ALL_PARAMETERS_DECAY else self.idx2name.values()
        exempt: list[Index] = [name for name in names if not name.endswith(self._decayed_suffixes)]
        self.wd_mult = {**dict.fromkeys(exempt, 0.0), **self._symbol_multipliers("__wd_mult__"), **args_wd_mult}

    def _symbol_multipliers(self, key: str) -> dict[Index, float]:
        attributes, names = self.sym_info or ({}, ())
        return {name: float(attributes[name][key]) for name in names if key in attributes.get(name, ())}

    def _set_current_context(self, device_id: int) -> None:
        """Each replica of the weights counts its own updates."""
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Indices) -> None:
        counts, start = self._index_update_count, self.begin_num_update
        keys: Any = index if isinstance(index, (list, tuple)) else (index,)
        for key in keys:
            counts[key] = count = counts.get(key, start) + 1
            if count > self.num_update:
                self.num_update = count

    def _multiplier_in(self, table: Mapping[Any, float], index: Index) -> float:
        return table[index] if index in table else table.get(self.idx2name.get(index), 1.0)

    def _get_lrs(self, indices: Iterable[Index]) -> list[float]:
        lr, known = self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update), self.param_dict
        return [lr * (known[i].lr_mult if i in known else self._multiplier_in(self.lr_mult, i)) for i in indices]

    def _get_wds(self, indices: Iterable[Index]) -> list[float]:
        wd, known = self.wd, self.param_dict
        return [wd * (known[i].wd_mult if i in known else self._multiplier_in(self.wd_mult, i)) for i in indices]

    def _get_lr(self, index: Index) -> float:
        return self._get_lrs([index])[0]

    def _get_wd(self, index: Index) -> float:
        return self._get_wds([index])[0]

    def __getstate__(self) -> dict[str, object]:
        # Parameters belong to the network. Whoever loads the state supplies them again.
        return {key: value for key, value in vars(self).items() if key != "param_dict"}

    def __setstate__(self, state: dict[str, object]) -> None:
        # Files from before MXNet 1.5 have one table of counts.
        counts = {0: state.get("_index_update_count", {})}
        vars(self).update({"_all_index_update_counts": counts, "aggregate_num": 0, **state, "param_dict": {}})


register = Optimizer.register
create = Optimizer.create_optimizer
