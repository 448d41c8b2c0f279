"""Building on sizes that are not known at all, by following both answers to each comparison that they leave open."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn, TypeVar

from regluon.ir.dims import Comparison, Expr, Symbols, hint, rises_with

MOST_CASES = 64

Result = TypeVar("Result")


class _NeedsValue(Exception):
    """The value of an unknown size was asked for."""


class _Case(Symbols):
    """Sizes that are at least 1, and that answer the first open comparisons as `answers` says, and the rest with no."""

    def __init__(self, count: int, answers: list[bool]) -> None:
        super().__init__([1] * count)  # So the hint of what rises with the sizes is its least value.
        self.answers = answers

    def decide(self, test: Comparison, difference: Expr) -> bool:
        for sign in (1, -1):
            rising = difference * sign
            if hint(rising) >= 0 and rises_with(rising) is not None and test(difference.hint, 0) == test(sign, 0):
                return test(sign, 0)
        key = (test, difference.terms)
        if key not in self.guards:
            if len(self.answers) == len(self.guards):
                self.answers.append(False)
            self.guards[key] = self.answers[len(self.guards)]
        return self.guards[key]

    def pin(self, dim: Expr) -> NoReturn:
        raise _NeedsValue


def in_every_case(count: int, build: Callable[[Symbols], Result]) -> list[Result] | None:
    """What `build` gives on `count` unknown sizes, for each way in which its comparisons of them can turn out.

    Some of those ways may be impossible, so only what all results share is certain. Returns None if `build` needs the
    value of a size, or if there are too many cases.
    """
    results: list[Result] = []
    pending: list[list[bool]] = [[]]
    while pending:
        if len(results) == MOST_CASES:
            return None
        answers = pending.pop()
        given = len(answers)
        try:
            results.append(build(_Case(count, answers)))
        except _NeedsValue:
            return None
        pending += ([*answers[:at], True] for at in range(given, len(answers)))
    return results
