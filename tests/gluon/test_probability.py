"""Distributions against SciPy, and divergences against integration."""

import numpy
import pytest
from scipy import special, stats

import mxnet as mx
from mxnet import np
from mxnet.gluon import probability as mgp

CHANCES = [0.2, 0.5, 0.3]
COV = numpy.array([[2.0, 0.6], [0.6, 1.0]])
UNIVARIATE = {
    "Normal": ((1.0, 2.0), stats.norm(1, 2)),
    "Laplace": ((1.0, 2.0), stats.laplace(1, 2)),
    "Cauchy": ((1.0, 2.0), stats.cauchy(1, 2)),
    "Gumbel": ((1.0, 2.0), stats.gumbel_r(1, 2)),
    "StudentT": ((5.0, 1.0, 2.0), stats.t(5, 1, 2)),
    "Uniform": ((1.0, 4.0), stats.uniform(1, 3)),
    "Exponential": ((2.0,), stats.expon(0, 2)),
    "HalfNormal": ((2.0,), stats.halfnorm(0, 2)),
    "HalfCauchy": ((2.0,), stats.halfcauchy(0, 2)),
    "Weibull": ((1.5, 2.0), stats.weibull_min(1.5, 0, 2)),
    "Pareto": ((3.0, 2.0), stats.pareto(3, 0, 2)),
    "Gamma": ((3.0, 2.0), stats.gamma(3, 0, 2)),
    "Chi2": ((3.0,), stats.chi2(3)),
    "Beta": ((3.0, 2.0), stats.beta(3, 2)),
    "FisherSnedecor": ((3.0, 7.0), stats.f(3, 7)),
    "Bernoulli": ((0.3,), stats.bernoulli(0.3)),
    "Binomial": ((6.0, 0.3), stats.binom(6, 0.3)),
    "Geometric": ((0.3,), stats.geom(0.3, -1)),
    "Poisson": ((2.5,), stats.poisson(2.5)),
}


def close(result, wanted, tolerance=1e-4):
    numpy.testing.assert_allclose(result.asnumpy(), wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", UNIVARIATE)
def test_a_distribution_agrees_with_scipy(name):
    parameters, reference = UNIVARIATE[name]
    ours, levels = getattr(mgp, name)(*parameters, validate_args=True), numpy.float32([0.1, 0.5, 0.9])
    points = reference.ppf(levels).astype("float32")
    close(
        ours.log_prob(np.array(points)), getattr(reference, "logpmf" if hasattr(reference, "pmf") else "logpdf")(points)
    )
    close(ours.mean, reference.mean())
    close(ours.variance, reference.var())
    if name not in ("FisherSnedecor", "Binomial", "Poisson"):
        close(ours.entropy(), reference.entropy())
    if ours.has_grad:
        close(ours.cdf(np.array(points)), levels)
        close(ours.icdf(np.array(levels)), points)
    mx.random.seed(1)
    samples = ours.broadcast_to((2,)).sample_n(2000).asnumpy()
    assert samples.shape == (2000, 2)
    numpy.testing.assert_allclose((samples.reshape(-1, 1) <= points).mean(0), reference.cdf(points), atol=0.03)


@pytest.mark.parametrize(
    ("make", "reference", "value"),
    [
        (lambda: mgp.Dirichlet(np.array([2, 3, 4])), stats.dirichlet([2, 3, 4]).logpdf, CHANCES),
        (lambda: mgp.Multinomial(3, np.array(CHANCES), total_count=4), stats.multinomial(4, CHANCES).logpmf, [1, 3, 0]),
        (lambda: mgp.OneHotCategorical(3, logit=np.log(np.array(CHANCES)) + 1), lambda _: numpy.log(0.3), [0, 0, 1]),
        (lambda: mgp.MultivariateNormal(np.ones(2), COV), stats.multivariate_normal([1, 1], COV).logpdf, [0, 2]),
        (
            lambda: mgp.MultivariateNormal(np.ones(2), precision=numpy.linalg.inv(COV), validate_args=True),
            stats.multivariate_normal([1, 1], COV).logpdf,
            [0, 2],
        ),
    ],
)
def test_a_distribution_of_vectors(make, reference, value):
    mx.random.seed(2)
    ours = make()
    close(ours.log_prob(np.array(value)), reference(value))
    samples = ours.sample_n(4000)
    close(samples.mean(0), ours.mean.asnumpy(), 0.06)
    close(samples.var(0), ours.variance.asnumpy(), 0.06)


def test_negative_binomial_samples_moments_and_probabilities_agree():
    mx.random.seed(3)
    ours = mgp.NegativeBinomial(4, 0.4)
    close(ours.mean, stats.nbinom(4, 0.6).mean())
    close(ours.sample(8000).var(), stats.nbinom(4, 0.6).var(), 0.06)
    close(ours.log_prob(np.array([0.0, 1, 5])), stats.nbinom(4, 0.6).logpmf([0, 1, 5]))


def test_relaxed_densities_are_those_of_their_samples():
    x, logit, heat = numpy.float32([0.2, 0.7]), 0.4, 0.6
    wanted = stats.logistic(logit / heat, 1 / heat).logpdf(special.logit(x)) - numpy.log(x * (1 - x))
    close(mgp.RelaxedBernoulli(heat, logit=logit).log_prob(np.array(x)), wanted)
    pair = mgp.RelaxedOneHotCategorical(heat, 2, logit=np.array([logit, 0]))
    close(pair.log_prob(np.array(numpy.stack([x, 1 - x], 1))), wanted)
    close((pair.sample(4000)[:, 0] > 0.5).astype("float32").mean(), special.expit(logit), 0.03)


@pytest.mark.parametrize(
    ("first", "name", "parameters"),
    [
        *((name, name, (0.5, 3.0)) for name in ("Normal", "Laplace", "Cauchy", "Gumbel")),
        *((name, name, (2.0, 1.5)) for name in ("Gamma", "Beta", "Pareto")),
        *((name, name, (0.6,)) for name in ("Exponential", "HalfNormal", "Bernoulli", "Geometric", "Poisson")),
        *((first, name, (0.5, 3.0)) for first in ("Uniform", "Exponential") for name in ("Normal", "Gumbel")),
        ("Exponential", "Gamma", (2.0, 1.5)),
        ("Uniform", "Uniform", (0.0, 5.0)),
        ("Binomial", "Binomial", (6.0, 0.6)),
    ],
)
def test_divergence_is_the_mean_log_ratio(first, name, parameters):
    own, reference = UNIVARIATE[first]
    p, q = getattr(mgp, first)(*own), getattr(mgp, name)(*parameters)
    points = np.array(reference.ppf((numpy.arange(20000) + 0.5) / 20000).astype("float32"))
    close(mgp.kl_divergence(p, q), (p.log_prob(points) - q.log_prob(points)).mean().item(), 5e-3)


def test_divergences_of_vectors_match_their_estimates():
    mx.random.seed(4)
    for p, q in [
        (mgp.MultivariateNormal(np.ones(2), COV), mgp.MultivariateNormal(np.zeros(2), scale_tril=np.eye(2) * 2)),
        (mgp.Categorical(3, np.array(CHANCES)), mgp.Categorical(3, logit=np.arange(3))),
        (mgp.Independent(mgp.Normal(np.ones(2)), 1), mgp.Independent(mgp.Normal(np.zeros(2), 2), 1)),
    ]:
        close(mgp.kl_divergence(p, q), mgp.empirical_kl(p, q, 8000).item(), 0.03)
    with pytest.raises(NotImplementedError, match=r"Normal \|\| Beta"):
        mgp.kl_divergence(mgp.Normal(), mgp.Beta(1, 1))


def test_a_falling_transformation_exchanges_the_tails():
    steps = [mgp.ExpTransform(), mgp.AffineTransform(1, -2)]
    ours, x = mgp.TransformedDistribution(mgp.Normal(0, 0.5), steps), numpy.float32([-3, 0])
    close(ours.log_prob(np.array(x)), stats.lognorm(0.5, 0, 2).logpdf(1 - x))
    close(ours.cdf(np.array(x)), stats.lognorm(0.5, 0, 2).sf(1 - x))
    close(ours.icdf(ours.cdf(np.array(x))), x)


def test_constraints_refuse_and_bijections_satisfy_them():
    constraint, x = mgp.constraint, np.array([-2, 0.5, 3])
    for allowed in constraint.Positive(), constraint.LessThan(1), constraint.Interval(-1, 2):
        with pytest.raises(ValueError, match="Constraint violated"):
            allowed.check(x)
        close(mgp.biject_to(allowed).inv(allowed.check(mgp.biject_to(allowed)(x))), x.asnumpy())
    close(constraint.Cat([constraint.LessThan(1), constraint.PositiveInteger()], 0, [2, 1]).check(x), x.asnumpy())
    with pytest.raises(ValueError, match="whole and positive"):
        constraint.Stack([constraint.Real(), constraint.PositiveInteger(), constraint.Real()]).check(x)
    with pytest.raises(ValueError, match="positive"):
        mgp.Normal(0, -1, validate_args=True)
    with pytest.raises(ValueError, match="exactly one of prob, logit"):
        mgp.Bernoulli()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hybridize", [False, True])
def test_a_stochastic_block_reports_losses_with_gradients(hybridize):
    class Encoder(mgp.StochasticBlock):
        @mgp.StochasticBlock.collectLoss
        def forward(self, loc):
            posterior = mgp.Normal(loc, 1, validate_args=True)
            self.add_loss(mgp.kl_divergence(posterior, mgp.Normal()))
            return posterior.sample()

    net = mgp.StochasticSequential()
    net.add(Encoder())
    net.hybridize(hybridize)
    for values in [1.0, -2.0], [3.0, 0.5]:
        loc = np.array(values)
        loc.attach_grad()
        with mx.autograd.record():
            total = net(loc) + net.losses[0][0]
        total.backward()
        close(net.losses[0][0], numpy.square(values) / 2)
        close(loc.grad, numpy.add(values, 1))
