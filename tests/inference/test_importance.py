"""Weighted prior draws reproduce the worked examples."""

import numpy as np
import pytest
from scipy import stats

import steelyard as sy
from problems import PROBLEMS

WORKED_EXAMPLES = ["coin", "square", "interval", "naive_reading", "stochastic_reading", "transformed_reading"]
WORKED_EXAMPLES += ["new_york_1", "new_york_2", "new_york_1_flat", "new_york_2_flat"]


@pytest.mark.parametrize("name", [*WORKED_EXAMPLES, "cauchy_prior", "vague_precision", "dice", "skewed_beta", "root"])
def test_within_monte_carlo_error(name):
    model, moments, log_evidence, *_ = PROBLEMS[name]()
    posterior = sy.importance(model, 1_000_000, rng=0)
    for quantity, (mean, sd) in moments.items():
        # The last terms are the rounding of the published answers.
        assert posterior.mean(quantity) == pytest.approx(mean, abs=4 * posterior.mcse(quantity) + 1e-3 * sd)
        squares = (posterior[quantity] - mean) ** 2
        assert posterior.mean(squares) == pytest.approx(sd**2, abs=4 * posterior.mcse(squares) + 2e-3 * sd**2)
    if log_evidence is not None:
        assert posterior.log_evidence == pytest.approx(log_evidence, abs=4 * posterior.log_evidence_se + 5e-4)


def test_the_stochastic_and_transformed_readings_agree_and_the_naive_one_differs():
    naive, stochastic, transformed = (
        sy.importance(PROBLEMS[name]().model, 100_000, rng=0) for name in WORKED_EXAMPLES[3:6]
    )
    np.testing.assert_allclose(stochastic.weights, transformed.weights, rtol=1e-9)
    assert stochastic.log_evidence == pytest.approx(transformed.log_evidence - 0.5)
    assert stochastic.mean("x") - naive.mean("x") > 50 * naive.mcse("x")


def test_probabilities_and_positive_weight_fraction():
    coin, interval = (sy.importance(PROBLEMS[name]().model, 400_000, rng=1) for name in ("coin", "interval"))
    assert coin.probability(coin["theta"] > 0.5) == pytest.approx(0.1875, abs=4 * coin.mcse(coin["theta"] > 0.5))
    assert interval.mean("a") == pytest.approx(1.508420, abs=4 * interval.mcse("a"))
    assert np.mean(interval.weights > 0) == pytest.approx(0.063, abs=0.002)


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("new_york_1", (11.7, 27.1)),
        ("new_york_2", (14.2, 36.9)),
        ("new_york_1_flat", (7.2, 25.7)),
        ("new_york_2_flat", (8.9, 40.8)),
    ],
)
def test_the_population_of_new_york(name, millions):
    posterior = sy.infer(PROBLEMS[name]().model, ess=20_000, rng=0).resample(20_000, rng=2)
    total = sy.LogNormal(posterior["mu"], posterior["sigma"]).sample((804, len(posterior)), rng=1).sum(axis=0)
    for level, bound in zip((0.025, 0.975), millions, strict=True):
        # The published bounds are rounded to 0.1, which moves a probability by up to 0.002.
        below = total < 1e6 * bound
        assert posterior.probability(below) == pytest.approx(level, abs=4 * posterior.mcse(below) + 0.002)


def test_the_interval_model_with_a_million_points():
    y = np.random.default_rng(0).uniform(2, 3, 1_000_000)

    @sy.model
    def interval():
        a, b = sy.sample("a", sy.Exponential(rate=0.5)), sy.sample("b", sy.Exponential(rate=1))
        sy.observe(sy.Uniform(a, a + b), y)

    with pytest.warns(sy.CollapseWarning, match="sy.infer"):
        crude = sy.importance(interval(), 100_000, rng=0)
    assert "collapsed" in str(crude)
    assert crude.mean("b") == pytest.approx(1, abs=0.05)
    # The gaps beyond the extremes are independent exponentials, to within 1 / n.
    gap = stats.gamma(2, scale=np.ptp(y) / len(y))
    posterior = sy.infer(interval(), rng=0)
    assert posterior.mean("b") == pytest.approx(np.ptp(y) + gap.mean(), abs=4 * posterior.mcse("b"))
    assert posterior.std("b") == pytest.approx(gap.std(), rel=0.1)


@pytest.mark.parametrize("particles", [0, -1, 2.5, "10", None, True, np.nan, np.inf])
def test_invalid_particle_counts(particles):
    with pytest.raises(ValueError, match="particles"):
        sy.importance(PROBLEMS["coin"]().model, particles)


def test_too_many_particles_are_refused_with_a_hint():
    with pytest.raises(MemoryError, match=r"160,000 GB.*keep="):
        sy.importance(PROBLEMS["coin"]().model, 10**13)


def test_log_likelihood_of_own_particles():
    mu, y = np.linspace(-1, 1, 5), np.array([0.3, 1.0, -2.0])
    expected = stats.norm.logpdf(y, mu[:, None], [1, 2, 3])
    np.testing.assert_allclose(sy.log_likelihood(sy.Normal(mu, 1), y[0], n=3), 3 * expected[:, 0])
    np.testing.assert_allclose(sy.log_likelihood(sy.Normal(mu[:, None], [1, 2, 3]), y), expected.sum(axis=1))
    np.testing.assert_allclose(
        sy.log_likelihood(sy.Normal(np.tile(mu, (3, 1)).T, [[1, 2, 3]]), y), expected.sum(axis=1)
    )
    with pytest.raises(sy.ModelError):
        sy.log_likelihood(sy.Normal(mu, [1, 2]), y)
