"""Dimensions: integers, or polynomials over symbols and floor quotients.

Every expression has a hint, its value at the sizes for which the graph is being built. Comparing an expression answers
from the hint and records a guard, so whatever is built on the answer is reused only for sizes that answer alike.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Monomial = tuple[int, ...]
"""Sorted indices of atoms. The empty monomial is the constant term."""
Terms = tuple[tuple[Monomial, int], ...]
Sizes = list[int]
"""The value of every atom, for one call."""
Comparison = Callable[[int, int], bool]


class Symbols:
    """The symbols of one graph, the quotients built over them, and the guards that building the graph has recorded."""

    def __init__(self, hints: Iterable[int]) -> None:
        self.hints = list(hints)
        self.count = len(self.hints)
        self._quotients: dict[tuple[Terms, Terms], int] = {}
        self._definitions: list[tuple[Terms, Terms]] = []
        self.guards: dict[tuple[Comparison, Terms], bool] = {}

    def __getitem__(self, index: int) -> Expr:
        return Expr(self, (((index,), 1),))

    def bind(self, values: Iterable[int]) -> Sizes | None:
        """Sizes for these values of the symbols, or None if a guard rules them out. Symbols are at least 1."""
        sizes = list(values)
        if any(size < 1 for size in sizes):
            return None
        self.complete(sizes)
        holds = all(test(_total(terms, sizes), 0) == answer for (test, terms), answer in list(self.guards.items()))
        return sizes if holds else None

    def decide(self, test: Comparison, difference: Expr) -> bool:
        """How `difference` compares with 0 at the hints. The answer becomes a guard."""
        return self.guards.setdefault((test, difference.terms), test(difference.hint, 0))

    def pin(self, dim: Expr) -> int:
        """The hint of `dim`, to which a guard ties it."""
        difference = dim - dim.hint
        if isinstance(difference, Expr):
            self.decide(operator.eq, difference)
        return dim.hint

    def pinned(self) -> set[int]:
        """The symbols that a guard has tied to one value."""
        equations = (terms for (test, terms), answer in self.guards.items() if test is operator.eq and answer)
        lone = ([atoms for atoms, _ in terms if atoms] for terms in equations)
        return {x[0][0] for x in lone if len(x) == 1 and len(x[0]) == 1 and x[0][0] < self.count}

    def complete(self, sizes: Sizes) -> None:
        """Append the quotients that `sizes` does not have yet."""
        for index in range(len(sizes), self.count + len(self._definitions)):
            top, bottom = self._definitions[index - self.count]
            sizes[index : index + 1] = [_total(top, sizes) // (_total(bottom, sizes) or 1)]

    def quotient(self, top: Terms, bottom: Terms) -> Expr:
        if (top, bottom) not in self._quotients:
            self._definitions.append((top, bottom))
            self._quotients[top, bottom] = len(self.hints)
            self.complete(self.hints)
        return self[self._quotients[top, bottom]]

    def definition(self, atom: int) -> tuple[Dim, Dim] | None:
        """The dividend and divisor of an atom, or None for a symbol."""
        if atom < self.count:
            return None
        top, bottom = self._definitions[atom - self.count]
        return self.polynomial(top), self.polynomial(bottom)

    def polynomial(self, terms: Iterable[tuple[Monomial, int]]) -> Dim:
        merged: dict[Monomial, int] = {}
        for monomial, factor in terms:
            merged[monomial] = merged.get(monomial, 0) + factor
        kept = tuple(sorted(term for term in merged.items() if term[1]))
        return Expr(self, kept) if kept and kept[-1][0] else merged.get((), 0)


def _total(terms: Terms, sizes: Sizes) -> int:
    total = 0
    for monomial, factor in terms:
        for atom in monomial:
            factor *= sizes[atom]
        total += factor
    return total


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Expr) else (((), int(dim)),)


def _is_dim(other: object) -> bool:
    return hasattr(other, "__index__") and getattr(other, "ndim", 0) == 0


def _comparison(test: Comparison) -> Callable[[Expr, Dim], bool]:
    def compare(self: Expr, other: Dim) -> bool:
        if not _is_dim(other):
            return test(int(self), other) if isinstance(other, float) else NotImplemented
        difference = self - other
        if isinstance(difference, int):
            return test(difference, 0)
        return self.symbols.decide(test, difference)

    return compare


class Expr:
    """A dimension that depends on symbols. Arithmetic keeps it in a canonical form, and gives an int where it can.

    The form is canonical so that `terms` are equal only if the values are equal at every size, which `same` relies on.
    Arithmetic with a float, and true division, pin the expression.
    """

    __slots__ = ("_hash", "hint", "symbols", "terms")
    __array_ufunc__ = None

    def __init__(self, symbols: Symbols, terms: Terms) -> None:
        self.symbols, self.terms = symbols, terms
        self.hint, self._hash = _total(terms, symbols.hints), hash(terms)

    @property
    def symbol(self) -> int:
        """The number of the symbol that this expression is."""
        (((number,), _),) = self.terms
        return number

    def __add__(self, other: Dim) -> Dim:
        if not _is_dim(other):
            return int(self) + other if isinstance(other, float) else NotImplemented
        return self.symbols.polynomial(self.terms + _terms(other))

    def __mul__(self, other: Dim) -> Dim:
        if not _is_dim(other):
            return int(self) * other if isinstance(other, float | tuple | list) else NotImplemented
        products = ((tuple(sorted(a + b)), f * g) for a, f in self.terms for b, g in _terms(other))
        return self.symbols.polynomial(products)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __abs__(self) -> Dim:
        return self if self >= 0 else -self

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        if isinstance(other, Expr):
            if other == 0:
                raise ZeroDivisionError("a dimension is divided by zero")
            exact = exact_quotient(self, other)
            return self.symbols.quotient(self.terms, other.terms) if exact is None else exact
        if not _is_dim(other):
            return int(self) // other if isinstance(other, float) else NotImplemented
        divisor = int(other)
        if divisor < 0:
            return -self // -divisor
        whole = self.symbols.polynomial((monomial, factor // divisor) for monomial, factor in self.terms)
        rest = self - whole * divisor
        return whole if isinstance(rest, int) else whole + rest._irreducible_quotient(divisor)

    def _irreducible_quotient(self, divisor: int) -> Dim:
        *constant, (monomial, factor) = self.terms
        if factor == 1 and len(monomial) == 1 and not any(atoms for atoms, _ in constant):
            inner = self.symbols.definition(monomial[0])
            if inner and isinstance(inner[1], int):  # (a // b + c) // d is (a + b c) // (b d)
                return (inner[0] + inner[1] * sum(c for _, c in constant)) // (inner[1] * divisor)
        return self.symbols.quotient(self.terms, _terms(divisor))

    def __rfloordiv__(self, other: Dim) -> Dim:
        return Expr(self.symbols, _terms(other)) // self if _is_dim(other) else other // int(self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __truediv__(self, other: Dim | float) -> float:
        return int(self) / other

    def __rtruediv__(self, other: float) -> float:
        return other / int(self) if isinstance(other, int | float) else NotImplemented

    def __pow__(self, other: int) -> Dim:
        return math.prod([self] * other) if isinstance(other, int) and other >= 0 else int(self) ** other

    __eq__ = _comparison(operator.eq)  # type: ignore[assignment]
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        return self.symbols.pin(self)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        """The hint, since error messages are about the call at hand. `formula` gives the expression."""
        return str(self.hint)

    def formula(self) -> str:
        def atom_text(atom: int) -> str:
            parts = self.symbols.definition(atom)
            return "({}//{})".format(*map(formula, parts)) if parts else f"s{atom}"

        products = ([str(f)] * (f != 1 or not atoms) + list(map(atom_text, atoms)) for atoms, f in self.terms[::-1])
        text = "+".join("*".join(product) for product in products)
        return f"({text})" if len(self.terms) > 1 else text


Dim = int | Expr
Shape = tuple[Any, ...]
"""A tuple of Dims. Typed loosely, since a Dim serves wherever an int does."""


def formula(dim: Dim) -> str:
    return dim.formula() if isinstance(dim, Expr) else str(dim)


def hint(dim: Dim) -> int:
    """A typical value, for choices that affect speed alone. Records no guard."""
    return dim.hint if isinstance(dim, Expr) else dim


def same(a: Dim | Shape, b: Dim | Shape) -> bool:
    """Whether two dimensions, or two shapes, are known to be equal at every size. Records no guard."""
    if a is b:
        return True
    if type(a) is Expr or type(b) is Expr:
        return type(a) is Expr and type(b) is Expr and a.terms == b.terms
    if type(a) is not int and isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return a == b


def evaluate(dim: Dim, sizes: Sizes) -> int:
    if not isinstance(dim, Expr):
        return dim
    if len(sizes) < len(dim.symbols.hints):
        dim.symbols.complete(sizes)
    return _total(dim.terms, sizes)


def rises_with(dim: Dim) -> set[int] | None:
    """The symbols that a dimension depends on, if it is known never to fall when one of them rises."""
    found: set[int] = set()
    if not isinstance(dim, Expr):
        return found
    for atoms, factor in dim.terms:
        for atom in atoms:
            quotient = dim.symbols.definition(atom)
            inner = {atom} if quotient is None else rises_with(quotient[0]) if isinstance(quotient[1], int) else None
            if factor < 0 or inner is None:
                return None
            found |= inner
    return found


Size = TypeVar("Size", int, Dim)


def ceil_div(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """`a / b` if that is a whole polynomial, by long division. Records no guard."""
    symbolic = a if isinstance(a, Expr) else b
    if not isinstance(symbolic, Expr):
        return a // b if b and a % b == 0 else None

    def leading(dim: Dim) -> tuple[Monomial, int]:
        return max(_terms(dim), key=lambda term: (len(term[0]), term[0][::-1]))

    divisor_atoms, divisor_factor = leading(b)
    quotient: Dim = 0
    while not same(a, 0):
        atoms, factor = leading(a)
        left = list(atoms)
        for atom in divisor_atoms:
            if atom not in left:
                return None
            left.remove(atom)
        if not divisor_factor or factor % divisor_factor:
            return None
        term = symbolic.symbols.polynomial([(tuple(left), factor // divisor_factor)])
        quotient, a = quotient + term, a - term * b
    return quotient
