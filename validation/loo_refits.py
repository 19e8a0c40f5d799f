"""Compares `compute_loo` with exact refits, and exits with status 1 if they differ by more than their errors.

The directory must hold eight_schools.json and covid_age_meta.json.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from scipy import stats

import steelyard as sy

PREDICTIVE_DRAWS = 50


@sy.model
def regression(x, y):
    beta, sigma = sy.sample("beta", sy.Normal(0, 10), size=2), sy.sample("sigma", sy.HalfNormal(5))
    sy.observe(sy.Normal(beta[0] + beta[1] * x, sigma), y)


@sy.model
def eight_schools(y, sigma):
    mu, tau = sy.sample("mu", sy.Normal(0, 5)), sy.sample("tau", sy.HalfCauchy(5))
    sy.observe(sy.Normal(mu + tau * sy.sample("eta", sy.Normal(0, 1), size=len(y)), sigma), y)


@sy.model
def ages(summaries):
    mu, tau = sy.sample("mu", sy.Normal(60, 30)), sy.sample("tau", sy.HalfNormal(20))
    means = sy.sample("means", sy.Normal(mu, tau), size=len(summaries))
    sds = sy.sample("sds", sy.LogNormal(np.log(12), 0.4), size=len(summaries))
    for index, summary in enumerate(summaries):
        sy.observe(sy.Normal(means[index], sds[index]), summary, name="age")


def create_regression_case():
    """A model of the selected rows, the row count, and a row's density under each particle of a refit."""
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    x[0], noise[:2] = 5, (-7, 5)
    y = 1 + 2 * x + noise
    compute_density = lambda fit, i: stats.norm.pdf(y[i], fit["beta"] @ [1, x[i]], fit["sigma"])  # noqa: E731
    return lambda rows: regression(x[rows], y[rows]), len(y), compute_density


def create_schools_case(data):
    y, sigma = np.array(data["y"], float), np.array(data["sigma"], float)
    compute_density = lambda fit, i: stats.norm.pdf(y[i], fit["mu"], np.hypot(fit["tau"], sigma[i]))  # noqa: E731
    return lambda rows: eight_schools(y[rows], sigma[rows]), len(y), compute_density


def create_covid_case(data):
    """The ages of the patients who died, as quartiles or as a mean and sd."""
    columns = zip(*(data[f"{key}.g1"] for key in ("n", "q1", "med", "q3", "mean", "sd")), strict=True)
    summaries = [sy.Summary(n, {0.25: q1, 0.5: q2, 0.75: q3}, mean, sd) for n, q1, q2, q3, mean, sd in columns]

    def compute_density(fit, index):
        rng, shape = np.random.default_rng(index), (PREDICTIVE_DRAWS, len(fit))
        means, sds = rng.normal(fit["mu"], fit["tau"], shape), rng.lognormal(np.log(12), 0.4, shape)
        return np.exp(sy.log_likelihood(sy.Normal(means.ravel(), sds.ravel()), summaries[index])).reshape(shape).mean(0)

    return lambda rows: ages([summaries[row] for row in rows]), len(summaries), compute_density


def check_case(name, case, refit_count, ess):
    build_model, row_count, compute_density = case
    loo = sy.infer(build_model(np.arange(row_count)), rng=0, evidence=False).compute_loo()
    scores = []
    for row in np.argsort(-loo.initial_pareto_k)[:refit_count]:
        fit = sy.infer(build_model(np.delete(np.arange(row_count), row)), ess=ess, rng=row + 1, evidence=False)
        densities = compute_density(fit, row)
        mean = fit.mean(densities)
        scores.append((loo.pointwise[row] - np.log(mean)) / np.hypot(loo.mcse[row], fit.mcse(densities) / mean))
    print(f"{name}: {loo}\n  largest mcse {loo.mcse.max():.3f}; z against refits: {np.round(scores, 1)}", flush=True)
    return np.abs(scores).max() < 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--refits", type=int, help="check only this many observations, those with the highest k")
    arguments = parser.parse_args()
    schools, covid = (
        json.loads((arguments.directory / f"{name}.json").read_text())["data"]
        for name in ("eight_schools", "covid_age_meta")
    )
    # An outlier's density has a heavy tail under a refit, so its mean needs many particles.
    cases = {
        "regression with outliers": (create_regression_case(), 200_000),
        "eight_schools": (create_schools_case(schools), 4000),
        "covid_age_meta": (create_covid_case(covid), 2000),
    }
    failed = [name for name, (case, ess) in cases.items() if not check_case(name, case, arguments.refits, ess)]
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
