"""The calls that follow a fit, on a small and a large regression. ArviZ starts from a log-likelihood matrix."""

import warnings
from functools import cache, partial

import numpy as np
import pytest
from scipy import stats

import steelyard as sy
from harness import Job, measure_best_time, scale_size

TITLE = "Model checks and cross-validation"
build_short_job = partial(Job, method=partial(measure_best_time, time_budget=0.1))


@sy.model
def regression(x, y):
    beta, sigma = sy.sample("beta", sy.Normal(0, 10), size=2), sy.sample("sigma", sy.HalfNormal(5))
    sy.observe(sy.Normal(beta[0] + beta[1] * x, sigma), y, name="y")


@cache
def get_fit(size):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size)
    y = 1 + 2 * x + rng.permutation(stats.norm.ppf((np.arange(size) + 0.5) / size))
    return sy.infer(regression(x, y), rng=0), x, y


def compute_scipy_log_likelihood(size):
    post, x, y = get_fit(size)
    return stats.norm.logpdf(y, post["beta"][:, :1] + post["beta"][:, 1:] * x, post["sigma"][:, None])


def prepare_arviz_loo(size):
    with warnings.catch_warnings(action="ignore"):
        arviz = pytest.importorskip("arviz")
    data = arviz.from_datatree(get_fit(size)[0].to_xarray(4000, rng=0, log_likelihood=True))
    return lambda: arviz.loo(data, reff=1.0).elpd_loo


def build_jobs(size, label):
    def bind(call):
        return lambda: partial(call, get_fit(size)[0])

    def export(post):
        return post.to_xarray(400, rng=0, log_likelihood=True, posterior_predictive=True)["log_likelihood"]["y"].size

    log_likelihood_sides = {
        "Steelyard": bind(lambda post: post.compute_log_likelihood()),
        "SciPy": lambda: partial(compute_scipy_log_likelihood, size),
    }
    loo_sides = {"Steelyard": bind(lambda post: post.compute_loo().elpd), "ArviZ": partial(prepare_arviz_loo, size)}
    check_sides = {"Steelyard": bind(lambda post: post.check_fit().p_value > 0.001)}
    return [
        build_short_job(f"compute_log_likelihood, {label}", log_likelihood_sides, answer=lambda values: values[:10]),
        build_short_job(f"compute_loo, {label}", loo_sides, atol=0.3),
        build_short_job(f"check_fit, {label}", check_sides, expected=lambda: True),
        build_short_job(
            f"to_xarray with all groups, {label}", {"Steelyard": bind(export)}, expected=lambda: 400 * size
        ),
    ]


JOBS = [*build_jobs(100, "100 points"), *build_jobs(scale_size(10_000, 200), "10,000 points")]
