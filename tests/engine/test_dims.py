import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regluon.ir import Expr, Symbols, evaluate, same
from regluon.ir.dims import exact_quotient

LEAVES = st.sampled_from(["a", "b"]) | st.integers(-9, 9)
FORMULAS = st.recursive(
    LEAVES,
    lambda inner: (
        st.tuples(st.sampled_from([operator.add, operator.sub, operator.mul]), inner, inner)
        | st.tuples(
            st.sampled_from([operator.floordiv, operator.mod]), inner, st.integers(1, 7) | st.sampled_from([-3, "a"])
        )
    ),
    max_leaves=8,
)
SIZES = st.tuples(st.integers(1, 60), st.integers(1, 60))


def compute(formula, a, b):
    if isinstance(formula, tuple):
        return formula[0](*(compute(part, a, b) for part in formula[1:]))
    return {"a": a, "b": b}.get(formula, formula)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(FORMULAS, SIZES, SIZES)
def test_expressions_evaluate_as_integers_do(formula, hints, sizes):
    symbols = Symbols(hints)
    expression = compute(formula, symbols[0], symbols[1])
    assert evaluate(expression, symbols.bind(sizes)) == compute(formula, *sizes)


def test_equal_formulas_take_one_form():
    height = Symbols([30])[0]
    assert same((height + 2 - 3) // 2 + 1, (height + 1) // 2)
    assert same(height // 2 // 3, height // 6)
    assert same(exact_quotient((height + 1) * (height + 2) * 6, height + 2), 6 * height + 6)
    assert exact_quotient(height + 1, height) is None


def test_a_branch_admits_only_sizes_that_branch_alike():
    symbols = Symbols([10])
    assert symbols[0] > 4
    assert symbols.bind([5]) == [5]
    assert symbols.bind([4]) is None


@pytest.mark.parametrize("use", [int, float, range, lambda size: size / 2])
def test_using_a_symbol_as_a_number_pins_it(use):
    symbols = Symbols([10, 3])
    assert isinstance(symbols[0], Expr)
    assert use(symbols[0]) == use(10)
    assert symbols.pinned() == {0}
    assert symbols.bind([10, 8]) and not symbols.bind([11, 3])
