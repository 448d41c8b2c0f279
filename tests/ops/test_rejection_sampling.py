"""The samplers that loop, in each of their regimes, against SciPy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mxnet as mx
from mxnet import nd

COUNT = 40_000
REGIMES = {
    "gamma": (lambda alpha, beta: stats.gamma(alpha, scale=beta), [(0.05, 2), (0.9, 1), (1, 3), (7, 0.5), (1e6, 1)]),
    "poisson": (stats.poisson, [(0.01,), (3,), (9.9,), (10,), (75,), (1e13,)]),
    "binomial": (stats.binom, [(1, 0.3), (19, 0.5), (20, 0.5), (40, 0.9), (500, 0.8), (1e12, 3e-12), (1e10, 0.4)]),
    "negative_binomial": (stats.nbinom, [(1, 0.5), (6, 0.3), (40, 0.05)]),
}


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(1)


def sample(name, rows, count):
    columns = [nd.array(column, dtype="float64") for column in zip(*rows)]
    return getattr(nd._internal, f"_sample_{name}")(*columns, shape=count, dtype="float64").asnumpy()


@pytest.mark.parametrize("name", REGIMES)
def test_samples_follow_the_distribution_in_every_regime(name):
    distribution, rows = REGIMES[name]
    for parameters, drawn in zip(rows, sample(name, rows, COUNT)):
        places, counts = np.unique(drawn, return_counts=True)
        distance = np.abs(counts.cumsum() / COUNT - distribution(*parameters).cdf(places)).max()
        assert distance < 2 / np.sqrt(COUNT), parameters


def test_a_draw_does_not_depend_on_how_many_are_made():
    def first(count):
        mx.random.seed(1)
        return sample("negative_binomial", [(4, 0.3)], count)[0]

    assert_array_equal(first(20_000), first(40_000)[:20_000])
    assert_array_equal(first(20), first(20_000)[:20])


def test_parameters_at_and_beyond_their_limits():
    assert_array_equal(sample("poisson", [(0,), (np.inf,), (-1,), (np.nan,)], 1)[:, 0], [0, np.inf, np.nan, np.nan])
    assert_array_equal(sample("binomial", [(0, 0.5), (50, 0), (50, 1), (5, 2)], 1)[:, 0], [0, 0, 50, np.nan])
    assert_array_equal(sample("negative_binomial", [(0, 0.5), (3, 1)], 1), 0)


def test_many_draws_among_many_classes():
    chances = np.random.default_rng(0).dirichlet(np.ones(37), 2) * (np.arange(37) % 3 > 0)
    for line, drawn in zip(chances, nd.random.multinomial(nd.array(chances), COUNT).asnumpy()):
        assert_allclose(np.bincount(drawn, minlength=37) / COUNT, line / line.sum(), atol=0.008)
        assert (drawn % 3).all()


@pytest.mark.parametrize("trials, size", [(200, 4000), (2, 2000)])
def test_multinomial_counts_add_up_and_skip_impossible_classes(trials, size):
    chances = np.array([0.1, 0, 0.25, 0.05, 0, 0.6, 0])
    counts = mx.np.random.multinomial(trials, chances.tolist(), size).asnumpy()
    assert_array_equal(counts.sum(1), trials)
    assert_allclose(counts.mean(0), trials * chances, rtol=15 / np.sqrt(trials * size))
    assert_allclose(counts.var(0), trials * chances * (1 - chances), rtol=0.2)


def test_choices_without_replacement():
    odds = mx.np.array([0.7, 0, 0.2, 0.1])
    pairs = np.array([mx.np.random.choice(4, 2, replace=False, p=odds).asnumpy() for _ in range(600)])
    assert_allclose(np.bincount(pairs[:, 0]) / 600, odds.asnumpy(), atol=0.06)
    assert (pairs[:, 0] != pairs[:, 1]).all() and 1 not in pairs
    with pytest.raises(ValueError, match="too few"):
        mx.np.random.choice(4, 4, replace=False, p=odds)
    sparse = mx.np.random.choice(100_000, 2000, replace=False).asnumpy()
    assert len(set(sparse)) == 2000 and stats.kstest(sparse / 100_000, "uniform").pvalue > 1e-3


def test_unique_zipfian_counts_the_draws_that_it_took():
    classes, trials = (x.asnumpy() for x in nd._internal._sample_unique_zipfian(range_max=2, shape=(3000, 2)))
    assert_array_equal(np.sort(classes), np.tile([0, 1], (3000, 1)))
    zero = np.log(2) / np.log(3)
    assert trials.mean() == pytest.approx(1 + zero / (1 - zero) + (1 - zero) / zero, rel=0.04)
