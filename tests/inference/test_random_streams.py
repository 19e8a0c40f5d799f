"""Different calls with one seed are independent."""

from itertools import combinations

import numpy as np
import pytest

import steelyard as sy


@sy.model
def observe_level(y):
    mu = sy.sample("mu", sy.Normal(0, 1))
    sy.observe(sy.Normal(mu, 1), y, name="y")
    sy.observe(sy.Normal(mu, 1), [], name="empty")
    sy.observe(sy.Normal(mu, 1), y, name="copy", n=0)


@sy.model
def toss_coin():
    sy.observe(sy.Bernoulli(sy.sample("p", sy.Uniform(0, 1))), 1, name="y")


@pytest.mark.parametrize(("model", "expected"), [(lambda: observe_level(2.0), 1.0), (toss_coin, 2 / 3)])
def test_the_predictive_mean_after_importance_with_the_same_seed(model, expected):
    posterior = sy.importance(model(), 50_000, rng=0)
    replicates = posterior.predict("y", rng=0)
    assert posterior.mean(replicates) == pytest.approx(expected, abs=4 * posterior.mcse(replicates))


def test_calls_with_one_seed_are_uncorrelated_and_repeatable():
    size = 4000
    first, second = (sy.importance(observe_level(y), size, rng=0) for y in (0.0, 0.1))
    draws = {
        "importance": first["mu"],
        "predict": first.predict("y", rng=0) - first["mu"],
        "another name": first.predict("copy", rng=0) - first["mu"],
        "another fit": second.predict("y", rng=0) - second["mu"],
        "sample": sy.Normal(0, 1).sample(size, rng=0),
        "infer": sy.infer(observe_level(0.0), rng=0)["mu"][:size],
        "update": first.update(observe_level(0.0), rng=0)["mu"][:size],
    }
    for a, b in combinations(draws, 2):
        assert abs(np.corrcoef(draws[a], draws[b])[0, 1]) < 4 / np.sqrt(size), (a, b)
    np.testing.assert_array_equal(first.predict("y", rng=0) - first["mu"], draws["predict"])
