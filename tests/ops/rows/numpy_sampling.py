"""Rows for the random operators of mx.np. Samples are held against each distribution's cumulative function."""

import math

import numpy as np

from ops.table import Bad, Row

COUNT = 2000
normal = np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)


def follows(cumulative):
    def holds(outputs, *inputs):
        levels = np.sort(cumulative(outputs[0].astype(np.float64)).ravel())
        assert levels.size >= COUNT
        assert np.abs(levels - np.linspace(0, 1, levels.size)).max() < 2 / math.sqrt(levels.size)

    return holds


def continuous(name, cumulative, first, wrt=None, **attrs):
    """The parameter that is None among `attrs` is an input, with the value `first`."""
    holds = follows(cumulative)
    return Row(f"_npi_{name}", [[first]], holds=holds, wrt=wrt, size=(COUNT,), dtype="float64", **attrs)


def has_mean(expected):
    return lambda outputs, *inputs: np.testing.assert_allclose(outputs[0].mean(0), expected, rtol=0.1)


def is_permutation(outputs, population):
    assert sorted(outputs[0]) == list(range(len(population)))


ROWS = [
    continuous("uniform", lambda x: (x - 2) / 3, 2.0, low=None, high=5),
    continuous("uniform_n", lambda x: (x - 2) / 3, 5.0, low=2, high=None),
    continuous("normal", lambda x: normal((x - 1) / 2), 2.0, loc=1, scale=None),
    continuous("normal_n", lambda x: normal((x - 1) / 2), 1.0, loc=None, scale=2),
    continuous("gamma", lambda x: 1 - np.exp(-x / 3) * (1 + x / 3), 2.0, wrt=(), shape=None, scale=3),
    continuous("logistic", lambda x: 1 / (1 + np.exp((1 - x) / 2)), 2.0, loc=1, scale=None),
    continuous("laplace", lambda x: 0.5 - np.sign(x - 1) * np.expm1(-abs(x - 1) / 2) / 2, 2.0, loc=1, scale=None),
    continuous("gumbel", lambda x: np.exp(-np.exp((1 - x) / 2)), 2.0, loc=1, scale=None),
    continuous("exponential", lambda x: 1 - np.exp(-x / 2), 2.0, scale=None),
    continuous("rayleigh", lambda x: 1 - np.exp(-(x**2) / 8), 2.0, scale=None),
    continuous("weibull", lambda x: 1 - np.exp(-(x**3)), 3.0, a=None),
    continuous("pareto", lambda x: 1 - (1 + x) ** -3, 3.0, a=None),
    continuous("powerd", lambda x: x**3, 3.0, a=None),
    Row("_npi_bernoulli", [], holds=has_mean(0.75), prob=None, logit=math.log(3), is_logit=True, size=COUNT),
    Row("_npi_choice", [[0.2, 0.0, 0.8]], holds=has_mean(1.6), wrt=(), a=3, weighted=True, size=COUNT),
    Row("_npi_choice", [np.zeros((9, 2))], holds=is_permutation, wrt=(), a=None, replace=False, size=9),
    Row("_npi_multinomial", [], holds=has_mean([2, 3, 5]), n=10, pvals=(0.2, 0.3, 0.5), size=COUNT),
    Bad("_npi_normal", [], "scale must be at least 0", loc=0, scale=-1),
    Bad("_npi_weibull", [[1.0, 0.0]], "a must be positive", a=None),
    Bad("_npi_choice", [], "larger sample", a=2, size=3, replace=False),
]
