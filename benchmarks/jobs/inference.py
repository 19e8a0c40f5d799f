"""Effective draws per second: 1 / (mean time × mean squared error of the posterior means, in posterior sds).

The errors are over seeds, against truth.json, which `python benchmarks/truth.py` makes.
"""

import json
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import harness
import steelyard as sy
from harness import Job

TITLE = "infer with its defaults, in effective draws per second"
TRUTH = Path(__file__).parents[1] / "truth.json"


@sy.model
def logistic(x, y):
    sy.observe(sy.Bernoulli(logit=x @ sy.sample("beta", sy.Normal(0, 2.5), size=x.shape[1])), y)


@sy.model
def linear(x, y):
    beta = sy.sample("beta", sy.Normal(0, 2.5), size=x.shape[1])
    sy.observe(sy.Normal(x @ beta, sy.sample("sigma", sy.HalfNormal(2))), y)


@sy.model
def robust(x, y):
    beta = sy.sample("beta", sy.Normal(0, 2.5), size=x.shape[1])
    sy.observe(sy.StudentT(4, x @ beta, sy.sample("sigma", sy.HalfNormal(2))), y)


@sy.model
def groups(noise, y):
    mu, tau = sy.sample("mu", sy.Normal(0, 5)), sy.sample("tau", sy.HalfNormal(5))
    sy.observe(sy.Normal(mu + tau * sy.sample("z", sy.Normal(0, 1), size=len(y)), noise), y)


@sy.model
def mixture(y):
    low, gap = sy.sample("low", sy.Normal(0, 3)), sy.sample("gap", sy.LogNormal(1, 0.5))
    sigma, share = sy.sample("sigma", sy.LogNormal(0, 0.5), size=2), sy.sample("share", sy.Beta(5, 5))
    sy.observe(sy.Mixture([sy.Normal(low, sigma[0]), sy.Normal(low + gap, sigma[1])], [share, 1 - share]), y)


@sy.model
def intercepts(group, x, y):
    mu, tau = sy.sample("mu", sy.Normal(0, 5)), sy.sample("tau", sy.HalfNormal(2))
    theta, slope = sy.sample("theta", sy.Normal(mu, tau), size=group.max() + 1), sy.sample("slope", sy.Normal(0, 2.5))
    sy.observe(sy.Normal(theta[group] + slope * x, sy.sample("sigma", sy.HalfNormal(2))), y)


def simulate_regression(rows, columns, draw_response):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    x[:, 0] = 1
    return x, draw_response(rng, x @ rng.normal(0, 1.5 / np.sqrt(columns), columns))


def draw_binary(rng, eta):
    return rng.binomial(1, special.expit(eta))


def simulate_groups():
    rng, group = np.random.default_rng(0), np.arange(600) % 30
    x = rng.normal(size=600)
    return group, x, rng.normal(rng.normal(1, 1, 30)[group] + 0.5 * x)


class Problem(NamedTuple):
    """`seeds` is for NUTS, and is enough for a figure good to about a quarter."""

    model: Any
    data: tuple
    target: float
    seeds: int
    smc: bool = False
    dense: bool = True


NOISE = np.linspace(9, 16, 8)
PROBLEMS = {
    "Logistic regression, 532 × 5": Problem(logistic, simulate_regression(532, 5, draw_binary), 20, 16, smc=True),
    "Linear regression, 200 × 4": Problem(
        linear, simulate_regression(200, 4, lambda rng, eta: rng.normal(eta)), 20, 16, True
    ),
    "Student t regression, 300 × 3": Problem(
        robust, simulate_regression(300, 3, lambda rng, eta: eta + rng.standard_t(4, len(eta))), 20, 16
    ),
    "Eight groups, non-centred": Problem(
        groups, (NOISE, np.random.default_rng(2).normal(4, NOISE)), 20, 12, dense=False
    ),
    "Two Normals, 300 points": Problem(mixture, (np.random.default_rng(0).normal([-2] * 120 + [2] * 180),), 20, 16),
    "Logistic regression, 1,000 × 25": Problem(logistic, simulate_regression(1000, 25, draw_binary), 2, 4),
    "Logistic regression, 1,000 × 50": Problem(logistic, simulate_regression(1000, 50, draw_binary), 2, 3, dense=False),
    "Varying intercepts, 30 groups, 600 points": Problem(intercepts, simulate_groups(), 2, 4, dense=False),
}


@cache
def read_truth(name):
    return json.loads(TRUTH.read_text(encoding="utf-8"))[name]


def measure_over_seeds(benchmark, side, name):
    """Returns the root mean squared error. The first call compiles, and is left out."""
    run, seeds = side
    results = []
    if not harness.is_smoke_run:
        run(seeds)
    harness.wait_until_idle()
    benchmark.pedantic(lambda: results.append(run(len(results))), rounds=harness.scale_size(seeds, 1))
    reference = read_truth(name).items()
    errors = np.array(
        [np.hstack([(means[k] - np.array(v["mean"])) / v["sd"] for k, v in reference]) for means in results]
    )
    mean_squared_error = np.mean(errors**2)
    # With too few seeds to see the spread, the unknowns' errors are taken to be independent and Gaussian.
    relative_sd = (
        np.std(np.mean(errors**2, axis=1), ddof=1) / mean_squared_error
        if len(errors) >= 8
        else np.sqrt(2 / errors.shape[1])
    )
    details = {"effective": 1 / mean_squared_error, "relative_error": relative_sd / np.sqrt(len(errors))}
    return np.sqrt(mean_squared_error), {
        "cost": benchmark.stats.stats.mean * mean_squared_error,
        "unit": "s/draw",
    } | details


def prepare_steelyard(problem):
    def run(seed):
        posterior = sy.infer(problem.model(*problem.data), rng=seed)
        return {name: posterior.mean(name) for name in posterior.names}

    return run, 2 * problem.seeds


def build_peer_side(name, problem, seeds, **options):
    return lambda: (getattr(import_module("peers.samplers"), name)(problem, **options), seeds)


def build_job(name, problem, statistics=False):
    sides = {
        "Steelyard": partial(prepare_steelyard, problem),
        "NumPyro": build_peer_side("prepare_nuts", problem, problem.seeds, statistics=statistics),
    }
    if problem.smc and not statistics:
        sides |= {
            "BlackJAX": build_peer_side("prepare_blackjax_smc", problem, 4),
            "PyMC": build_peer_side("prepare_pymc_smc", problem, 3),
        }
    return Job(
        name + ", NUTS handed sufficient statistics" * statistics,
        sides,
        at_least=None if statistics else problem.target,
        expected=lambda: 0.0,
        atol=0.1,
        method=partial(measure_over_seeds, name=name),
        quick=problem.smc and not statistics,
    )


LINEAR = "Linear regression, 200 × 4"
JOBS = [*(build_job(*item) for item in PROBLEMS.items()), build_job(LINEAR, PROBLEMS[LINEAR], statistics=True)]
