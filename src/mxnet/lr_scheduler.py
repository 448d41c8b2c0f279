"""Learning-rate schedules. Their attribute names are MXNet's, since optimizer-state files hold them."""

from __future__ import annotations

import logging
import math

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]


class LRScheduler:
    """Maps a count of updates to a learning rate.

    The first `warmup_steps` updates rise linearly from `warmup_begin_lr` to `base_lr`, or stay at
    `warmup_begin_lr` if `warmup_mode` is "constant".
    """

    def __init__(
        self, base_lr: float = 0.01, warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear"
    ) -> None:
        assert isinstance(warmup_steps, int), "warmup_steps counts updates, so it is an integer"
        if warmup_steps < 0:
            raise ValueError(f"warmup_steps is negative: {warmup_steps}")
        if warmup_begin_lr > base_lr:
            raise ValueError(f"a warm-up cannot start at {warmup_begin_lr}, above base_lr={base_lr}")
        if warmup_mode not in ("linear", "constant"):
            raise ValueError(f"warmup_mode is 'linear' or 'constant', not {warmup_mode!r}")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_mode, self.warmup_steps, self.warmup_begin_lr = warmup_mode, warmup_steps, warmup_begin_lr

    def get_warmup_lr(self, num_update: int) -> float:
        assert num_update < self.warmup_steps, "the warm-up is over"
        progress = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + progress * (self.warmup_final_lr - self.warmup_begin_lr)

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        self._advance(num_update)
        return self.base_lr

    def _advance(self, num_update: int) -> None:
        """Bring `base_lr` up to date. It holds the current rate, so assigning to it takes effect."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


def _check_factor(factor: float) -> float:
    if factor > 1:
        raise ValueError(f"a factor of {factor} would raise the learning rate")
    return factor


class FactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if step < 1:
            raise ValueError(f"step must be at least 1, got {step}")
        self.step, self.factor, self.stop_factor_lr, self.count = step, _check_factor(factor), stop_factor_lr, 0

    def _advance(self, num_update: int) -> None:
        while self.count + self.step < num_update:
            self.count += self.step
            self.base_lr = max(self.base_lr * self.factor, self.stop_factor_lr)
            logging.info("Update[%d]: the learning rate is now %0.5e", num_update, self.base_lr)


class MultiFactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after each of the update counts in `step`."""

    def __init__(
        self,
        step: list[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        assert isinstance(step, list | tuple) and step, "step is a list of update counts"
        if step[0] < 1 or list(step) != sorted(set(step)):
            raise ValueError(f"step must hold increasing counts of at least 1, got {step}")
        self.step, self.factor, self.cur_step_ind, self.count = step, _check_factor(factor), 0, 0

    def _advance(self, num_update: int) -> None:
        while self.cur_step_ind < len(self.step) and self.step[self.cur_step_ind] < num_update:
            self.count, self.cur_step_ind = self.step[self.cur_step_ind], self.cur_step_ind + 1
            self.base_lr *= self.factor
            logging.info("Update[%d]: the learning rate is now %0.5e", num_update, self.base_lr)


class _Curve(LRScheduler):
    """Falls from `base_lr`, at the end of the warm-up, to `final_lr` at `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        assert isinstance(max_update, int), "max_update counts updates, so it is an integer"
        if max_update < 1:
            raise ValueError(f"max_update must be at least 1, got {max_update}")
        self.max_update, self.max_steps = max_update, max_update - warmup_steps
        self.base_lr_orig, self.final_lr = base_lr, final_lr

    def _height(self, progress: float) -> float:
        raise NotImplementedError

    def _advance(self, num_update: int) -> None:
        progress = 1.0 if num_update >= self.max_update else (num_update - self.warmup_steps) / self.max_steps
        self.base_lr = self.final_lr + self._height(progress) * (self.base_lr_orig - self.final_lr)


class PolyScheduler(_Curve):
    """Falls to `final_lr` at `max_update`, as the remaining fraction of the run to the power `pwr`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return float((1 - progress) ** self.power)


class CosineScheduler(_Curve):
    """Falls to `final_lr` at `max_update` along half a cosine wave."""

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
