"""What all optimizers share: the registry, rates and decays for each weight, and counts of updates.

Attribute names are MXNet's, since optimizer-state files hold them and users' subclasses read them.
"""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from mxnet.ndarray import NDArray
from mxnet.ndarray.sparse._dispatch import stand_ins
from mxnet.util import is_np_array

Index = int | str
State = Any
"""None, an array, or nested tuples of them."""
OptimizerClass = TypeVar("OptimizerClass", bound=type)


class Optimizer:
    """The base of all optimizers. A subclass defines `create_state` and `update`.

    Gradients are multiplied by `rescale_grad` and then clipped to `clip_gradient`. A weight's learning rate and decay
    are `learning_rate` (or what `lr_scheduler` gives) and `wd`, times the multipliers of its `Parameter` in
    `param_dict`, or else those given to `set_lr_mult` and `set_wd_mult`. With `multi_precision`, a float16 weight is
    updated through a float32 master copy.
    """

    opt_registry: ClassVar[dict[str, type[Optimizer]]] = {}
    _master_comes_last: ClassVar[bool] = False
    """Whether a multi-precision state is (state, master), as MXNet has it for SGD, instead of (master, state)."""
    _decayed_suffixes: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: dict[Index, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: dict[Index, Any] | None = None,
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
        self.aggregate_num = 0  # If positive, `update_multi_precision` is given lists of up to that many weights.
        self.allow_np_array = is_np_array()
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: OptimizerClass) -> OptimizerClass:
        """Let `create` find a class by its name, in any case, and let state files hold it."""
        assert isinstance(klass, type), f"only classes can be registered, not {klass!r}"
        name = klass.__name__.lower()
        if name in Optimizer.opt_registry:
            warnings.warn(f"{klass!r} replaces {Optimizer.opt_registry[name]!r} as optimizer {name!r}", stacklevel=2)
        Optimizer.opt_registry[name] = klass
        return klass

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

    def update(self, index: Any, weight: Any, grad: Any, state: State) -> None:
        """Take one step, changing `weight` and `state` in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> State:
        """The state, paired with a master copy of the weight if it needs one."""
        if weight.dtype != np.float16:
            return self.create_state(index, weight)
        if not self.multi_precision:
            warnings.warn("small updates are lost on float16 weights; consider multi_precision=True", stacklevel=2)
            return self.create_state(index, weight)
        master = weight.astype(np.float32)
        state = self.create_state(index, master)
        return (state, master) if self._master_comes_last else (master, state)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: State) -> None:
        """`update`, for a state from `create_state_multi_precision`."""
        if isinstance(index, list | tuple):
            for arguments in zip(index, weight, grad, state, strict=True):
                Optimizer.update_multi_precision(self, *arguments)
            return
        master, state = self._split_master(weight, state)
        if master is None:
            self.update(index, weight, grad, state)
        else:
            self.update(index, master, grad.astype(np.float32), state)
            rows = grad._form.keys if self._is_lazy(weight, grad) else None
            with stand_ins((master, weight), rows) as (source, target):
                source.astype(weight.dtype).copyto(target)

    def _is_lazy(self, weight: NDArray, grad: NDArray) -> bool:
        """Whether this step changes only the rows that the gradient stores."""
        return False

    def _split_master(self, weight: NDArray, state: State) -> tuple[NDArray | None, State]:
        if not (self.multi_precision and weight.dtype == np.float16):
            return None, state
        return (state[1], state[0]) if self._master_comes_last else (state[0], state[1])

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Set multipliers of the learning rate, by name or index, over those that the symbol gives."""
        self.lr_mult = {**self._symbol_multipliers("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Set multipliers of the decay, likewise. By default, named parameters other than weights do not decay."""
        exempt = {name: 0.0 for name in self.idx2name.values() if not name.endswith(self._decayed_suffixes)}
        self.wd_mult = {**exempt, **self._symbol_multipliers("__wd_mult__"), **args_wd_mult}

    def _symbol_multipliers(self, key: str) -> dict[Any, float]:
        attributes, names = self.sym_info or ({}, ())
        return {name: float(attributes[name][key]) for name in names if key in attributes.get(name, ())}

    def _set_current_context(self, device_id: int) -> None:
        """Each replica of the weights counts its own updates."""
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Any) -> None:
        counts, start = self._index_update_count, self.begin_num_update
        for key in index if isinstance(index, (list, tuple)) else (index,):
            counts[key] = count = counts.get(key, start) + 1
            if count > self.num_update:
                self.num_update = count

    def _multiplier(self, table: Mapping[Any, float], index: Index) -> float:
        return table[index] if index in table else table.get(self.idx2name.get(index), 1.0)

    def _get_lr(self, index: Index) -> float:
        lr = self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)
        parameter = self.param_dict.get(index)
        return lr * (self._multiplier(self.lr_mult, index) if parameter is None else parameter.lr_mult)

    def _get_wd(self, index: Index) -> float:
        parameter = self.param_dict.get(index)
        return self.wd * (self._multiplier(self.wd_mult, index) if parameter is None else parameter.wd_mult)

    def _get_lrs(self, indices: Iterable[Index]) -> list[float]:
        return list(map(self._get_lr, indices))

    def _get_wds(self, indices: Iterable[Index]) -> list[float]:
        return list(map(self._get_wd, indices))

    def __getstate__(self) -> dict[str, Any]:
        # Parameters belong to the network. Whoever loads the state supplies them again.
        return {key: value for key, value in vars(self).items() if key != "param_dict"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Files from before MXNet 1.5 have one table of counts.
        counts = {0: state.get("_index_update_count", {})}
        vars(self).update({"_all_index_update_counts": counts, "aggregate_num": 0, **state, "param_dict": {}})


register = Optimizer.register
create = Optimizer.create_optimizer
