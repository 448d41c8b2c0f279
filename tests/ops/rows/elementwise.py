"""Unary, binary and scalar operators, and casts."""

import math
import operator

import numpy as np
from scipy import special

from ops.table import Bad, Draw, Row

draw = Draw()
ANY, POSITIVE, SMALL = 3 * draw(3, 7), draw.between(0.2, 5, 3, 7), draw.between(-0.9, 0.9, 3, 7)
HALVES = np.arange(-2.5, 3, 0.5)
erf = np.vectorize(math.erf)


def by_numpy(names, x):
    return [Row(name, [x], getattr(np, name)) for name in names.split()]


def inverts_erf(outputs, x):
    np.testing.assert_allclose(erf(outputs[0]), x, atol=1e-6)


ROWS = [
    *by_numpy("abs negative square sign exp expm1 cbrt sin cos sinh cosh tanh arctan arcsinh degrees radians", ANY),
    *by_numpy("floor ceil trunc fix zeros_like ones_like", ANY),
    *by_numpy("log log1p log2 log10 sqrt reciprocal", POSITIVE),
    *by_numpy("tan arcsin arccos arctanh", SMALL),
    *by_numpy("arccosh", POSITIVE + 1),
    Row("erf", [ANY], erf),
    Row("erfinv", [SMALL], holds=inverts_erf),
    Row("erfinv", [np.float32([-1, 0, 1, 2])], lambda x: np.array([-np.inf, 0, np.inf, np.nan])),
    Row("gamma", [ANY], np.vectorize(math.gamma)),
    Row("gammaln", [np.append(ANY, [1, 2, 1e3])], np.vectorize(math.lgamma)),
    Row("gammaln", [np.float32([0, -1, np.inf])], lambda x: np.full(3, np.inf)),
    Row("digamma", [np.append(ANY, [1, 2, 1e3])], special.digamma),
    Row("log_sigmoid", [ANY], lambda x: -np.log1p(np.exp(-x))),
    Row("mish", [ANY], lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    Row("relu", [ANY], lambda x: x * (x > 0)),
    Row("sigmoid", [ANY], lambda x: 1 / (1 + np.exp(-x))),
    Row("softsign", [ANY], lambda x: x / (1 + abs(x))),
    Row("hard_sigmoid", [ANY], lambda x: np.clip(0.3 * x + 0.5, 0, 1), alpha=0.3),
    Row("smooth_l1", [SMALL], lambda x: np.where(abs(x) < 0.25, 2 * x * x, abs(x) - 0.125), scalar=2),
    Row("rsqrt", [POSITIVE], lambda x: x**-0.5),
    Row("rcbrt", [POSITIVE], lambda x: x ** (-1 / 3)),
    Row("round", [HALVES], lambda x: np.sign(x) * np.floor(abs(x) + 0.5), wrt=()),
    Row("rint", [HALVES], lambda x: np.ceil(x - 0.5), wrt=()),
    Row("logical_not", [HALVES], lambda x: x == 0, wrt=()),
    Row("sqrt", [np.int32([0, 10, 16])], lambda x: np.array([0, 3, 4])),
    Row("_copy", [ANY], np.copy),
    Row("BlockGrad", [ANY], np.copy, gradient=lambda head, x: 0 * x),
    Row("make_loss", [ANY], np.copy, gradient=lambda head, x: np.ones_like(x)),
    Row("clip", [ANY], lambda x: np.clip(x, -1, 2), a_min=-1, a_max=2),
    Row("clip", [np.uint8([0, 9, 255])], lambda x: x, a_min=-1, a_max=300),
    Row("Cast", [ANY], np.trunc, dtype="int32", wrt=()),
    Row("log10", [10 ** np.arange(19)], lambda x: np.arange(19), tolerance=0),
    Row("log2", [2 ** np.arange(63)], lambda x: np.arange(63), tolerance=0),
    Row("gamma", [np.int32([1, 2, 3, 5, 11])], np.vectorize(math.gamma), tolerance=0),
    Row("Cast", [ANY], np.copy, dtype="float64"),
    Row("amp_cast", [np.float16([1.5])], np.copy, dtype="float32"),
    Row("amp_multicast", [np.float16([1.5]), np.float32([1, 2])], lambda a, b: (a, b)),
    Row("all_finite", [np.float32([1, np.nan])], lambda x: 0),
    Row("multi_all_finite", [ANY, HALVES], lambda *arrays: 1, wrt=()),
    Row("add_n", [ANY, SMALL, POSITIVE], lambda *terms: sum(terms)),
    Row("_identity_with_attr_like_rhs", [ANY, SMALL], lambda lhs, rhs: lhs),
    Row("where", [draw.indices(2, 3, 7), ANY, SMALL], np.where),
    Row("where", [np.int32([1, 0, 2]), ANY, SMALL], lambda rows, x, y: np.where(rows[:, None], x, y)),
    Row("_power_scalar", [ANY], lambda x: x**3, scalar=3),
    Row("_power_scalar", [POSITIVE], np.sqrt, scalar=0.5),
    Row("_mod", [np.float32([7, -7, 7]), np.float32([0, 3, -3])], lambda a, b: np.array([0, 2, -2])),
    Row("_div_scalar", [np.int32([7, -7])], lambda x: np.array([3, -3]), scalar=2.9),
    Row("_plus_scalar", [np.array([True, False])], lambda x: np.array([2, 1]), scalar=1),
    Row("_hypot", [np.float32([3e30]), np.float32([4e30])], lambda a, b: 5e30),
    Bad("elemwise_add", [ANY, ANY[:1]], "one shape"),
    Bad("broadcast_add", [ANY, ANY[:2]], "cannot be broadcast"),
    Bad("broadcast_mul", [ANY, ANY.astype(np.int32)], "one dtype"),
    Bad("add_n", [ANY, ANY.T], "one shape"),
    Bad("where", [ANY[0], ANY, ANY], "each row"),
    Bad("Cast", [ANY], "dtype", dtype="object"),
    Bad("clip", [ANY], "a_max", a_min=0),
]

# Arithmetic is smooth at these inputs. Tests get small whole numbers, so that both outcomes occur.
SMOOTH = POSITIVE, draw.between(0.5, 2, 3, 7), 1.7
WHOLE = draw.indices(3, 3, 7), draw.indices(3, 3, 7), 1
FAMILIES = [
    ("elemwise_add", "add", "plus", operator.add, SMOOTH),
    ("elemwise_sub", "sub", "minus", operator.sub, SMOOTH),
    ("elemwise_mul", "mul", "mul", operator.mul, SMOOTH),
    ("elemwise_div", "div", "div", operator.truediv, SMOOTH),
    *((f"_{name}", name, name, getattr(np, name), SMOOTH) for name in ("mod", "power", "maximum", "minimum", "hypot")),
    *(
        (f"_{name}", name, name, getattr(np, name.replace("lesser", "less")), WHOLE)
        for name in ("equal", "not_equal", "lesser", "lesser_equal", "greater", "greater_equal")
        + ("logical_and", "logical_or", "logical_xor")
    ),
]

for elementwise, broadcast, scalar, function, (a, b, number) in FAMILIES:
    ROWS += [
        Row(elementwise, [a, b], function),
        Row(f"broadcast_{broadcast}", [a[:, :1], b[0]], function),
        Row(f"_{scalar}_scalar", [a], lambda x, f=function, n=number: f(x, n), scalar=number),
    ]
    if scalar in ("minus", "div", "mod", "power"):
        ROWS.append(Row(f"_r{scalar}_scalar", [a], lambda x, f=function, n=number: f(n, x), scalar=number))
