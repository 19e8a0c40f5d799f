"""A slice of simulation-based calibration, and proof that a slice this small can fail."""

from functools import partial

import numpy as np
import pytest
from scipy import special

import steelyard as sy
from calibration import (
    FALSE_POSITIVE_RATE,
    SIMULATORS,
    compute_uniformity_p_value,
    compute_weighted_ranks,
    simulate_constrained,
    simulate_ranks,
)

fit = partial(sy.infer, ess=300, threads=1)


def is_calibrated(simulator, fit):
    ranks = simulate_ranks(simulator, 60, fit, np.random.default_rng(0))
    return compute_uniformity_p_value(np.hstack(list(ranks.values()))) > FALSE_POSITIVE_RATE


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_ranks_are_uniform(simulator):
    assert is_calibrated(simulator, fit)


def test_ignoring_the_data_is_caught():
    def prior(model, rng):
        p = np.sort(rng.beta(1, 2, (1000, 4)))
        return sy.WeightedSample({"p": p[np.ptp(p, axis=1) < 0.4]})

    assert not is_calibrated(simulate_constrained, prior)


def test_a_posterior_of_half_the_width_is_caught():
    assert (
        compute_uniformity_p_value(special.ndtr(np.random.default_rng(0).normal(size=(60, 1)) / 0.5))
        < FALSE_POSITIVE_RATE
    )


def test_ties_spread_over_their_weight():
    values = np.tile([[1], [2], [2], [3]], 2000)
    ranks = compute_weighted_ranks(np.array([0.1, 0.2, 0.3, 0.4]), values, 2, np.random.default_rng(0))
    assert compute_uniformity_p_value((ranks[:, None] - 0.1) / 0.5) > FALSE_POSITIVE_RATE
