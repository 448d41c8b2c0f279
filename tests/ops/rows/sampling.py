"""Random operators, judged by their first two moments, and densities, judged by SciPy."""

import numpy as np
from scipy import stats

from ops.table import Bad, Draw, Row

draw = Draw()
COUNT = 4000
PROBABILITIES = np.array([[0.2, 0.0, 0.8], [0.5, 0.5, 0.0]])

# name: (parameters, the distribution that is sampled)
DISTRIBUTIONS = {
    "uniform": ({"low": 0.5, "high": 4.0}, lambda low, high: stats.uniform(low, high - low)),
    "normal": ({"loc": 1.0, "scale": 2.0}, stats.norm),
    "exponential": ({"lam": 2.0}, lambda lam: stats.expon(scale=1 / lam)),
    "gamma": ({"alpha": 3.0, "beta": 0.5}, lambda alpha, beta: stats.gamma(alpha, scale=beta)),
    "poisson": ({"lam": 3.0}, stats.poisson),
    "binomial": ({"n": 8, "p": 0.4}, stats.binom),
    "negative_binomial": ({"k": 3, "p": 0.4}, stats.nbinom),
    "generalized_negative_binomial": (
        {"mu": 2.0, "alpha": 0.3},
        lambda mu, alpha: stats.nbinom(1 / alpha, 1 / (1 + mu * alpha)),
    ),
}


def assert_follows(samples, distribution):
    assert samples.shape == (COUNT,)
    assert abs(samples.mean() - distribution.mean()) < 5 * distribution.std() / COUNT**0.5
    assert abs(samples.var() / distribution.var() - 1) < 0.2


def rows_for(name, attrs, make):
    def follows_attributes(outputs, *like):
        assert_follows(outputs[0], make(*attrs.values()))

    def follows_inputs(outputs, *parameters):
        for samples, *own in zip(outputs[0], *parameters):
            assert_follows(samples, make(*own))

    def density(x, *parameters):
        columns = [parameter[:, None] for parameter in parameters]
        distribution = make(columns[0], 1 / columns[1]) if name == "gamma" else make(*columns)
        return distribution.pmf(x) if is_discrete else distribution.pdf(x)

    parameters = [np.array([value, 1.5 * value]) for value in attrs.values()]
    is_discrete = hasattr(make(*parameters), "pmf")
    wrt = range(is_discrete + (name == "binomial"), 1 + len(parameters))
    return [
        Row(f"_random_{name}", [], holds=follows_attributes, shape=COUNT, **attrs),
        Row(f"_random_{name}_like", [np.zeros(COUNT, np.float32)], holds=follows_attributes, **attrs),
        Row(f"_sample_{name}", parameters, holds=follows_inputs, shape=COUNT, wrt=()),
        Row(f"_random_pdf_{name}", [np.array([[1.0, 2, 3], [3, 1, 1]]), *parameters], density, wrt=wrt),
    ]


def counts_trials(outputs, trials, chances):
    np.testing.assert_array_equal(outputs[0].sum(-1).T, np.broadcast_to(trials, (COUNT, 2)))
    np.testing.assert_allclose(outputs[0].mean(1), trials[:, None] * chances, rtol=0.1)


def covers_range(outputs):
    assert set(outputs[0]) == {-2, -1, 0, 1} and outputs[0].dtype == np.int32


def follows_probabilities(outputs, probabilities):
    drawn, logarithms = outputs
    np.testing.assert_allclose(np.eye(3)[drawn].mean(1), probabilities, atol=0.04)
    np.testing.assert_allclose(np.exp(logarithms), np.take_along_axis(probabilities, drawn, 1), rtol=1e-5)


def permutes_rows(outputs, x):
    assert sorted(outputs[0].tolist()) == sorted(x.tolist()) and (outputs[0] != x).any()


def is_unique_and_skewed(outputs):
    classes, trials = outputs
    assert all(len(set(row)) == 50 for row in classes) and (trials >= 50).all()
    assert classes.min() >= 0 and classes.max() < 1000 and np.median(classes) < 250


ROWS = [
    Row("_sample_multinomial_counts", [[5.0, 9.0], PROBABILITIES], holds=counts_trials, wrt=(), shape=COUNT),
    *(row for name, (attrs, make) in DISTRIBUTIONS.items() for row in rows_for(name, attrs, make)),
    Row(
        "_random_pdf_dirichlet",
        [np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]), np.array([0.5, 2, 3])],
        lambda x, alpha: stats.dirichlet.logpdf(x.T, alpha),
        is_log=True,
    ),
    Row("_random_randint", [], holds=covers_range, low=-2, high=2, shape=100),
    Row("_sample_multinomial", [PROBABILITIES], holds=follows_probabilities, shape=COUNT, get_prob=True, wrt=()),
    Row("_shuffle", [draw(9, 2)], holds=permutes_rows),
    Row("_sample_unique_zipfian", [], holds=is_unique_and_skewed, range_max=1000, shape=(2, 50)),
    Bad("_random_normal", [], "scale > 0", scale=-1),
    Bad("_random_uniform", [], "floating-point", dtype="int32"),
    Bad("_random_randint", [], "not empty", low=2, high=2),
    Bad("_random_randint", [], "range of int32", low=0, high=2**40),
    Bad("_sample_normal", [draw(2), draw(3)], "one shape"),
    Bad("_sample_multinomial", [np.ones(300)], "wider dtype", dtype="uint8"),
    Bad("_sample_unique_zipfian", [], "at most range_max", range_max=3, shape=(1, 4)),
]
