"""The first schedules of learning rates, which `lr_scheduler` replaced."""

from __future__ import annotations

import logging


class LearningRateScheduler:
    """Called with the number of iterations so far, it gives a learning rate."""

    def __init__(self) -> None:
        self.base_lr = 0.01

    def __call__(self, iteration: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class FactorScheduler(LearningRateScheduler):
    """Multiplies `base_lr` by `factor` once for every `step` iterations."""

    def __init__(self, step: int, factor: float = 0.1) -> None:
        super().__init__()
        if step < 1 or factor >= 1:
            raise ValueError(f"step must be at least 1 and factor below 1, but they are {step} and {factor}")
        self.step, self.factor = step, factor
        self.old_lr: float | None = None

    def __call__(self, iteration: int) -> float:
        rate = self.base_lr * self.factor ** (iteration // self.step)
        if rate != (self.old_lr or self.base_lr):
            logging.info("iteration %d: the learning rate is now %.5f", iteration, rate)
        self.old_lr = rate
        return rate
