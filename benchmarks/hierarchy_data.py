"""Data for the hierarchical models of validation/case_models.py: the reference cases, or simulations of their shape.

A simulation returns the data, and the values of some of the unknowns that generated them.
"""

from functools import cache

import numpy as np
from scipy import special

import harness
from cases import build_case, read_case
from harness import scale_size


def simulate_lines(rng, group, x, values):
    """A Normal response with an intercept and a slope for each group."""
    alpha, beta = (rng.normal(values[f"mu_{k}"], values[f"sigma_{k}"], group.max() + 1) for k in ("alpha", "beta"))
    return rng.normal(alpha[group] + beta[group] * x, values["sigma_y"])


def simulate_radon(rng):
    row_count, county_count = scale_size(12_573, 600), scale_size(386, 20)
    county = rng.choice(county_count, row_count, p=special.softmax(rng.normal(0, 1.3, county_count)))
    floor = rng.binomial(1, 0.4, row_count)
    values = {"mu_alpha": 1.1, "sigma_alpha": 0.5, "mu_beta": -0.5, "sigma_beta": 0.4, "sigma_y": 0.9}
    y = simulate_lines(rng, county, floor, values)
    return {"J": county_count, "county_idx": county + 1, "floor_measure": floor, "log_radon": y}, values


def simulate_rats(rng):
    rat, day = np.tile(np.arange(30), 5), np.repeat(np.arange(8, 37, 7), 30)
    values = {"mu_alpha": 240, "sigma_alpha": 15, "mu_beta": 6, "sigma_beta": 0.5, "sigma_y": 6}
    return {"N": 30, "rat": rat + 1, "x": day, "xbar": 22, "y": simulate_lines(rng, rat, day - 22, values)}, values


def simulate_lsat(rng):
    logits = 0.8 * rng.normal(size=(scale_size(1000, 200), 1)) - [-2.5, -1, -0.2, -1.3, -2]
    patterns, counts = np.unique(rng.binomial(1, special.expit(logits)), axis=0, return_counts=True)
    return {"response": patterns, "culm": counts.cumsum()}, {"beta": 0.8}


def simulate_irt_2pl(rng):
    theta, a, b = rng.normal(size=scale_size(100, 50)), rng.lognormal(0, 0.5, (20, 1)), rng.normal(-1, 2, (20, 1))
    return {"y": rng.binomial(1, special.expit(a * (theta - b)))}, {"sigma_theta": 1, "sigma_a": 0.5, "mu_b": -1}


def simulate_election88(rng):
    row_count = scale_size(11_566, 1000)
    age, edu = rng.integers(4, size=(2, row_count))
    state = rng.choice(51, row_count, p=special.softmax(rng.normal(size=51)))
    black, female = rng.binomial(1, [[0.08], [0.58]], (2, row_count))
    previous_vote = rng.normal(0.55, 0.06, 51)[state]
    data = {"black": black, "female": female, "v_prev_full": previous_vote}
    logits = -1.7 - 2.1 * black - 0.1 * female + 3.4 * previous_vote + 0.4 * black * female
    groupings = {"age": (age, 4), "edu": (edu, 4), "age_edu": (4 * age + edu, 16), "state": (state, 51)}
    for name, (indices, size) in (groupings | {"region_full": (state % 5, 5)}).items():
        data |= {name: indices + 1, f"n_{name}": size}
        logits += rng.normal(0, 0.25, size)[indices]
    return data | {"y": rng.binomial(1, special.expit(logits))}, {"sigma_c": 0.25, "sigma_d": 0.25}


SIMULATORS = {
    "radon": simulate_radon,
    "lsat": simulate_lsat,
    "irt_2pl": simulate_irt_2pl,
    "rats": simulate_rats,
    "election88": simulate_election88,
}


@cache
def load_case(name):
    """The data, the expected values of some scalars, and the ESS that describes the error of those values.

    A value that generated the data differs from the posterior mean about as much as one posterior draw does.
    """
    if harness.cases_directory is None:
        return *SIMULATORS[name](np.random.default_rng(0)), 1
    problem = build_case(harness.cases_directory, name)
    means = {label: mean for label, (mean, _) in problem.moments.items() if "[" not in label}
    return read_case(harness.cases_directory, name)[0], means, problem.reference_ess
