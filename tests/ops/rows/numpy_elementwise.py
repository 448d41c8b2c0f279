"""Rows for the element-by-element operators of mx.np."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw(31)
inside, positive, signed = draw.between(0.1, 0.9, 2, 3), draw.between(1.1, 3, 2, 3), 3 * draw(2, 3)
integers, others = np.array([[-7, 0, 12], [5, -4, 6]], np.int32), np.array([3, -2, 4], np.int32)
special = np.array([np.nan, np.inf, -np.inf, 0, 2], np.float32)

UNARY = {
    "exp expm1 log log1p log2 log10 sqrt cbrt reciprocal sin cos tan sinh cosh tanh arcsin arccos arctanh": inside,
    "arctan arcsinh absolute square negative sign degrees radians floor ceil trunc fix rint": signed,
    "arccosh": positive,
    "isnan isinf isposinf isneginf isfinite logical_not": special,
    "bitwise_not": integers,
}
BINARY = {
    "add subtract multiply true_divide floor_divide mod maximum minimum arctan2 copysign hypot": (signed, draw(3), 0.7),
    "fmax fmin fmod logaddexp": (signed, draw(3), 0.7),
    "gcd": (integers, others, 6),
    "bitwise_left_shift bitwise_right_shift": (abs(integers), abs(others), 3),
    "power": (positive, draw.between(0.5, 2, 3), 1.5),
    "lcm bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor": (integers, others, 6),
    "equal not_equal less less_equal greater greater_equal": (integers, np.array([5, 0, 4], np.int64), 5),
}
REFLECTED = ("subtract", "true_divide", "floor_divide", "mod", "power", "arctan2", "copysign", "ldexp")
REFLECTED += ("fmod", "bitwise_left_shift", "bitwise_right_shift")


def binary_rows(name, formula, a, b, number):
    yield Row(f"_npi_{name}", [a, b], formula)
    yield Row(f"_npi_{name}_scalar", [a], lambda x: formula(x, number), scalar=number)
    if name in REFLECTED:
        yield Row(f"_npi_r{name}_scalar", [a], lambda x: formula(number, x), scalar=number)


ROWS = [
    *(Row(f"_npi_{name}", [x], getattr(np, name)) for names, x in UNARY.items() for name in names.split()),
    *(
        row
        for names, operands in BINARY.items()
        for name in names.split()
        for row in binary_rows(
            name, getattr(np, name.replace("bitwise_left", "left").replace("bitwise_right", "right")), *operands
        )
    ),
    *binary_rows("ldexp", lambda a, b: a * 2.0**b, signed, draw(3), 3),
    Row("_npi_bitwise_right_shift", [integers, abs(others)], np.right_shift),
    Row("_npi_fmod", [integers, others], np.fmod),
    Row("_npi_fmax", [special, special[::-1]], np.fmax),
    Row("_npi_logaddexp", [special[1:], special[1:]], np.logaddexp),
    Row("_npi_kron", [draw(2, 3), draw(2)], np.kron),
    Row("_npi_cross", [draw(3, 2), draw(3)], lambda a, b: np.cross(a, b, axisa=0, axisc=0), axisa=0, axisc=0),
    Row("_npi_cross", [draw(4, 2), draw(4, 2)], lambda a, b: a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]),
    Bad("_npi_cross", [draw(4), draw(4)], "2 or 3 components"),
    Row("_npi_add", [integers, signed], np.add),
    Row("_npi_floor_divide", [integers, others], np.floor_divide),
    Row("_npi_true_divide", [integers, others], np.true_divide),
    Row("_npi_less_scalar", [integers], lambda x: x < 5.5, scalar=5.5),
    Row("_npi_around", [signed], lambda x: np.around(x, 1), decimals=1),
    Row("_npi_around", [integers * 5], lambda x: np.around(x, -1), decimals=-1),
    Row("_npi_nan_to_num", [special], lambda x: np.nan_to_num(x, nan=7, posinf=9), nan=7, posinf=9),
    Row("_npi_where", [integers > 0, signed, draw(3)], np.where),
    Row("_npi_where_lscalar", [integers, signed], lambda c, y: np.where(c, 2, y), scalar=2),
    Row("_npi_where_rscalar", [integers, signed], lambda c, x: np.where(c, x, 2), scalar=2),
    Row("_npi_where_scalar2", [integers], lambda c: np.where(c, 2, 3), x=2, y=3),
    Row("_npi_polyval", [draw(4), signed], np.polyval),
    Bad("_npi_add", [draw(2, 3), draw(2)], "cannot be broadcast"),
    Bad("_npi_lcm", [signed, signed], "must be integers"),
]
