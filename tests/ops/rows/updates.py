"""Rows check the returned weight. What happens to the states is checked in tests/training/test_update_operators.py."""

import numpy as np

from mxnet import nd
from ops.table import Bad, Draw, Row, Scenario

draw = Draw()
COMMON = {"wd": 0.1, "rescale_grad": 2.0}


def single(*arrays):
    return [array.astype(np.float32) for array in arrays]


w, g, s = single(draw(2, 3), draw(2, 3), draw(2, 3))
(p,) = single(draw.between(0.5, 1.5, 2, 3))
(two,) = single(np.array([0.5, 0.25]))
half = [w.astype(np.float16), g.astype(np.float16)]


def slope(w, g):
    return 2 * g.astype(np.float32) + 0.1 * w


def moments(g, m, v):
    return 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g


def plain(w, g, lr=0.5):
    return w - lr * slope(w, g)


def heavy(w, g, v, lr=0.5):
    return plain(w, g, lr) + 0.8 * v


def nesterov(w, g, v):
    return w + 0.64 * v - 0.9 * slope(w, g)


def adam(w, g, m, v):
    m, v = moments(slope(w, g), m, v)
    return w - 0.5 * m / np.sqrt(v)


def adamw(w, g, m, v, scale, lr=0.5):
    m, v = moments(scale * g.astype(np.float32), m, v)
    return w - 0.3 * (lr * m / np.sqrt(v) + 0.1 * w)


def direction(w, g, m, v):
    m, v = moments(2 * g.astype(np.float32), m, v)
    return m / 0.1 / np.sqrt(v / 0.001) + 0.1 * w


def lamb(w, g, m, v):
    towards = direction(w, g, m, v)
    return w - 0.5 * np.linalg.norm(w) / np.linalg.norm(towards) * towards


def adabelief(w, g, m, v, scale):
    g = scale * g.astype(np.float32) + 0.1 * w
    m = 0.9 * m + 0.1 * g
    return w - 0.3 * 0.5 * m / np.sqrt(0.999 * v + 0.001 * (g - m) ** 2)


def lans(w, g, m, v):
    g = g.astype(np.float32) / np.linalg.norm(g.astype(np.float32))
    m, v = moments(g, m, v)
    ahead, here = (each / np.sqrt(v / 0.001) + 0.1 * w for each in (m / 0.1, g))
    return w - 0.5 * np.linalg.norm(w) * (0.9 * ahead / np.linalg.norm(ahead) + 0.1 * here / np.linalg.norm(here))


def ftml(w, g, d, v, z):
    g = slope(w, g)
    new_d = 0.4 / 0.5 * np.sqrt((0.999 * v + 0.001 * g * g) / 0.001)
    return -(0.6 * z + 0.4 * g - (new_d - 0.6 * d) * w) / new_d


def ftrl(w, g, z, n):
    root = np.sqrt(n + 4 * g * g)
    z = z + 2 * g - (root - np.sqrt(n)) * w / 0.5
    return np.where(abs(z) > 1, np.sign(z) - z, 0) / ((1 + root) / 0.5 + 0.1)


def rmsprop(w, g, n, mean=None, velocity=0):
    g = slope(w, g)
    centre = 0 if mean is None else 0.95 * mean + 0.05 * g
    return w + 0.9 * velocity - 0.5 * g / np.sqrt(0.95 * n + 0.05 * g * g - centre**2)


def step(op, inputs, formula, **attrs):
    return Row(op, inputs, formula, **{"lr": 0.5, **COMMON, **attrs})


def master(op, states, formula, scalars=(), **attrs):
    """The float16 weight is ignored, in favour of the copy that follows the states."""

    def expected(_, grad, *rest):
        return formula(rest[len(states)], grad, *states, *scalars).astype(np.float16)

    return Row(op, [*half, *states, s, *scalars], expected, tolerance=2e-3, **attrs)


def descents():
    for name, states, formula, attrs in ("sgd", [], plain, {}), ("sgd_mom", [p], heavy, {"momentum": 0.8}):
        for prefix, group, dtype in ("", [s, g, *states], np.float32), ("mp_", [*half, *states, s], np.float16):
            moved = tuple(formula(s, group[1], *states, lr=lr).astype(dtype) for lr in two)
            op, inputs = f"multi_{prefix}{name}_update", [array.copy() for array in group * 2]
            options = {"rescale_grad": 2.0, "num_weights": 2, "tolerance": 2e-3, **attrs}
            yield Row(op, inputs, lambda *_, moved=moved: moved, lrs=(0.5, 0.25), wds=(0.1, 0.1), **options)
            yield Row(f"preloaded_{op}", [*inputs, two, two * 0 + 0.1], lambda *_, moved=moved: moved, **options)


ADAMW = {"lr": 0.5, "wd": 0.1, "eta": 0.3}
MULTI_ADAMW = {"lrs": (0.5,), "wds": (0.1,), "etas": (0.3,)}
MULTI_LAMB = {"learning_rates": (0.5,), "wds": (0.1,), "step_count": (1,), "rescale_grad": 2.0}
one = two[:1]


def after_reset(*arrays):
    nd.reset_arrays(*arrays, num_arrays=len(arrays))
    return nd.concat(*arrays, dim=0)


ROWS = [
    step("sgd_update", [w, g], plain),
    step("sgd_update", [w, g], lambda w, g: w - 0.5 * (np.clip(2 * g, -0.3, 0.3) + 0.1 * w), clip_gradient=0.3),
    step("signsgd_update", [w, g], lambda w, g: 0.95 * w - 0.5 * np.sign(g)),
    step("sgd_mom_update", [w, g, s], heavy, momentum=0.8),
    step("nag_mom_update", [w, g, s], nesterov, momentum=0.8),
    step("signum_update", [w, g, s], lambda w, g, v: w + 0.5 * np.sign(0.8 * v - 0.2 * slope(w, g)), momentum=0.8),
    step("adam_update", [w, g, s, p], adam),
    step("ftml_update", [w, g, p, p * 2, s], ftml, t=1),
    step("ftrl_update", [w, g, s, p], ftrl, lamda1=1.0),
    step("rmsprop_update", [w, g, p], rmsprop),
    step("rmspropalex_update", [w, g, p + 3, p / 2, s], rmsprop),
    step("_sparse_adagrad_update", [w, g, p], lambda w, g, h: 0.95 * w - g / np.sqrt(h + 4 * g * g)),
    Row(
        "_contrib_group_adagrad_update",
        [w, g, p[:, :1]],
        lambda w, g, h: w - 0.5 * g / np.sqrt(h + (g * g).mean(1, keepdims=True)),
        lr=0.5,
    ),
    master("mp_sgd_update", [], plain, lr=0.5, **COMMON),
    master("mp_sgd_mom_update", [p], heavy, lr=0.5, momentum=0.8, **COMMON),
    master("mp_nag_mom_update", [p], nesterov, lr=0.5, momentum=0.8, **COMMON),
    Row("_adamw_update", [w, g, s, p, one], adamw, **ADAMW),
    Row("_adamw_update", [w, g, s, p, one * np.inf], lambda w, *_: w, **ADAMW),
    master("_mp_adamw_update", [w, p], adamw, [one], **ADAMW),
    Row("_multi_adamw_update", [w, g, s, p, one], adamw, **MULTI_ADAMW),
    master("_multi_mp_adamw_update", [w, p], adamw, [one], **MULTI_ADAMW),
    Row("lamb_update_phase1", [w, g, s, p], direction, t=1, **COMMON),
    Row("mp_lamb_update_phase1", [*half, w, p, s], lambda _, g, m, v, w: direction(w, g, m, v), t=1, **COMMON),
    Row("lamb_update_phase2", [w, g, one, one * 4], lambda w, g, *_: w - 0.5 * g / 4, lr=0.5),
    Row(
        "mp_lamb_update_phase2",
        [half[0], g, one, one, s],
        lambda *_: (s - 0.25 * g).astype(np.float16),
        lr=0.5,
        upper_bound=0.25,
        tolerance=2e-3,
    ),
    Row("_multi_lamb_update", [w, g, s, p], lamb, **MULTI_LAMB),
    master("_multi_mp_lamb_update", [w, p], lamb, **MULTI_LAMB),
    Row("_adabelief_update", [w, g, s, p, one], adabelief, **ADAMW),
    master("_mp_adabelief_update", [w, p], adabelief, [one], **ADAMW),
    Row("_multi_adabelief_update", [w, g, s, p, one], adabelief, **MULTI_ADAMW),
    master("_multi_mp_adabelief_update", [w, p], adabelief, [one], **MULTI_ADAMW),
    Row("_multi_lans_update", [w, g, s, p], lans, **MULTI_LAMB),
    master("_multi_mp_lans_update", [w, p], lans, **MULTI_LAMB),
    *descents(),
    Row(
        "multi_lars",
        single(two, np.array([4, 0]), np.array([9, 1]), two),
        lambda *_: np.float32([0.5 * 0.1 * 2 / (3 + 0.5 * 2), 0.25]),
        eta=0.1,
        eps=0.0,
    ),
    Row("multi_sum_sq", [w, two], lambda *arrays: np.array([(x * x).sum() for x in arrays]), num_arrays=2),
    Scenario("reset_arrays", [[1, 2], [3]], after_reset, [0, 0, 0]),
    Bad("sgd_update", [w, two], "the gradient is", lr=0.1),
    Bad("multi_sgd_update", [w, g], "for each of 1 weights", lrs=(0.1, 0.2), wds=(0.0,)),
]
