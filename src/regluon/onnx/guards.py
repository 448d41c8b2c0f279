"""The guards that building a graph recorded about its sizes, as a test that runs with the model."""

from __future__ import annotations

import bisect
import functools
import operator

from regluon.ir import Dim, Symbols, evaluate
from regluon.ir.dims import Comparison, rises_with
from regluon.onnx.builder import Root

_LARGEST = 1 << 30
_TESTS: dict[Comparison, str] = {
    operator.eq: "Equal",
    operator.lt: "Less",
    operator.le: "LessOrEqual",
    operator.gt: "Greater",
    operator.ge: "GreaterOrEqual",
}


def sizes_are_admitted(root: Root, symbols: Symbols) -> str | None:
    """A boolean scalar, or None if every size is. Most guards only bound one symbol, and those are merged."""
    lows, highs, conditions = [1] * symbols.count, [_LARGEST] * symbols.count, []
    for (test, terms), answer in list(symbols.guards.items()):
        dim = symbols.polynomial(terms)
        rising = rises_with(dim)
        if rising is not None:
            least = evaluate(dim, [1] * symbols.count)
            if least >= 0 and test(least, 0) == test(1, 0) == answer:
                continue
            if len(rising) == 1 and (answer or test is not operator.eq):
                (at,) = rising
                low, high = _bounds(symbols, at, dim, test, answer)
                lows[at], highs[at] = max(lows[at], low), min(highs[at], high)
                continue
        condition = root.add(_TESTS[test], root.sizes([dim]), root.sizes([0]))
        conditions.append(condition if answer else root.add("Not", condition))
    for kind, bounds, no_bound in ("GreaterOrEqual", lows, 1), ("LessOrEqual", highs, _LARGEST):
        for at, bound in enumerate(bounds):
            if bound != no_bound:
                conditions.append(root.add(kind, root.sizes([symbols[at]]), root.sizes([bound])))
    return root.add("Squeeze", functools.reduce(functools.partial(root.add, "And"), conditions)) if conditions else None


def _bounds(symbols: Symbols, at: int, dim: Dim, test: Comparison, answer: bool) -> tuple[int, int]:
    """The run of values around its hint at which symbol `at` satisfies a guard."""

    def holds(size: int) -> bool:
        return test(evaluate(dim, [size] * symbols.count), 0) == answer

    hint = symbols.hints[at]
    low = 1 + bisect.bisect_left(range(1, hint), True, key=holds)
    return low, hint + bisect.bisect_left(range(hint + 1, _LARGEST + 1), True, key=lambda size: not holds(size))
