"""The likelihoods that the manual says fold cost the same for any number of points, and stay right."""

import numpy as np
import pytest
from scipy import special, stats

import steelyard as sy
from steelyard.density.likelihood import get_likelihood

FOLDING = {
    "line": (
        lambda t, x, g: sy.Normal(t[0] + t[1] * x, np.exp(t[2])),
        lambda t, x, g, y: stats.norm.logpdf(y, t[0] + t[1] * x, np.exp(t[2])),
    ),
    "groups": (lambda t, x, g: sy.Normal(t[g], 2), lambda t, x, g, y: stats.norm.logpdf(y, t[g], 2)),
    "exposure": (
        lambda t, x, g: sy.Poisson(x * np.exp(t[0])),
        lambda t, x, g, y: stats.poisson.logpmf(y, x * np.exp(t[0])),
    ),
    "logits": (
        lambda t, x, g: sy.Bernoulli(logit=t[g]),
        lambda t, x, g, y: stats.bernoulli.logpmf(y, special.expit(t[g])),
    ),
    "trials": (
        lambda t, x, g: sy.Binomial(9, logit=t[g]),
        lambda t, x, g, y: stats.binom.logpmf(y, 9, special.expit(t[g])),
    ),
}


@sy.model
def grouped_model(family, x, group, y):
    sy.observe(family(sy.sample("t", sy.Normal(0, 1), size=3), x, group), y)


@pytest.mark.parametrize("name", FOLDING)
def test_cost_is_independent_of_the_point_count(name):
    (family, reference), rng, costs = FOLDING[name], np.random.default_rng(0), []
    for size in (100, 10_000):
        data = rng.uniform(1, 2, size), rng.integers(3, size=size), rng.integers(2, size=size)
        model = grouped_model(family, *data)
        likelihood = get_likelihood(model)
        costs.append(likelihood.build_plan([likelihood.log_weight]).cost)
        posterior = sy.importance(model, 1, rng=0)
        assert posterior.log_evidence == pytest.approx(reference(posterior["t"][0], *data).sum(), rel=1e-11)
    assert costs[0] == costs[1]
