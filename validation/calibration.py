"""Simulation-based calibration of `infer` (Talts et al. 2018). Fails if any quantity's ranks are not uniform.

Each replicate draws unknowns and data with NumPy, fits them, and ranks the drawn values in the posterior. The
log-likelihood is ranked too, since the prior itself would pass on the unknowns alone.
"""

import argparse
import sys

import numpy as np
from scipy import stats

import steelyard as sy

FALSE_POSITIVE_RATE = 0.01
NOISE = np.geomspace(0.3, 3, 6)
YEARS = np.arange(30)


@sy.model
def group_means(y):
    mu, tau = sy.sample("mu", sy.Normal(0, 3)), sy.sample("tau", sy.HalfNormal(2))
    theta = sy.sample("theta", sy.Normal(mu, tau), size=6)
    sy.observe(sy.Normal(theta, NOISE), y)


def simulate_hierarchical(rng):
    """Returns a model of simulated data, the true values, and the log-likelihood of rows of values."""
    mu, tau = rng.normal(0, 3), abs(rng.normal(0, 2))
    theta = rng.normal(mu, tau, 6)
    y = rng.normal(theta, NOISE)
    return group_means(y), {"mu": mu, "tau": tau, "theta": theta}, lambda theta, **_: stats.norm.logpdf(y, theta, NOISE)


@sy.model
def change_point(counts):
    year, rate = sy.sample("year", sy.DiscreteUniform(1, 29)), sy.sample("rate", sy.Gamma(2, rate=0.5), size=2)
    sy.observe(sy.Poisson(np.where(year > YEARS, rate[0], rate[1])), counts)


def simulate_discrete(rng):
    def compute_rates(year, rate):
        return np.where(year > YEARS, rate[..., :1], rate[..., 1:])

    true_values = {"year": rng.integers(1, 30), "rate": rng.gamma(2, 2, 2)}
    counts = rng.poisson(compute_rates(**true_values))
    return change_point(counts), true_values, lambda **values: stats.poisson.logpmf(counts, compute_rates(**values))


@sy.model
def rising_response(cured):
    p = sy.sample("p", sy.Beta(1, 2), size=4)
    sy.require(p[:-1] < p[1:])
    sy.require(p[3] - p[0] < 0.4)
    sy.observe(sy.Binomial(40, p), cured)


def simulate_constrained(rng):
    while np.ptp(p := np.sort(rng.beta(1, 2, 4))) >= 0.4:
        pass
    cured = rng.binomial(40, p)
    return rising_response(cured), {"p": p}, lambda p: stats.binom.logpmf(cured, 40, p)


SIMULATORS = [simulate_hierarchical, simulate_discrete, simulate_constrained]


def compute_weighted_ranks(weights, values, true_values, rng):
    """The weight below the drawn value, plus a uniform fraction of the weight tied with it, for each column."""
    return weights @ (values < true_values) + rng.random(values.shape[1]) * (weights @ (values == true_values))


def simulate_ranks(simulator, replicates, fit, rng):
    """Maps each quantity to its ranks, with a row for each replicate. `fit` takes a model and `rng=`."""
    rows = []
    for stream in rng.spawn(replicates):
        model, true_values, log_likelihood = simulator(stream)
        posterior = fit(model, rng=stream)
        has_weight = posterior.weights > 0
        values = {name: posterior[name][has_weight].reshape(has_weight.sum(), -1) for name in true_values}
        values["likelihood"] = log_likelihood(**values).sum(axis=1, keepdims=True)
        true_values["likelihood"] = log_likelihood(**true_values).sum()
        rows.append(
            {
                name: compute_weighted_ranks(posterior.weights[has_weight], values[name], true_values[name], stream)
                for name in true_values
            }
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def compute_uniformity_p_value(ranks):
    """A p-value for all columns of ranks, by Bonferroni's bound.

    Kolmogorov and Smirnov's test detects a shift. The count in the outer 5% detects a wrong width.
    """
    shift = stats.kstest(ranks, "uniform").pvalue
    width = [stats.binomtest(count, len(ranks), 0.05).pvalue for count in np.sum(np.abs(ranks - 0.5) > 0.475, axis=0)]
    return min(1.0, 2 * ranks.shape[1] * min(*shift, *width))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    p_values = {}
    print(f"{str(options.replicates) + ' replicates':28}      p  % of ranks in each tenth")
    for simulator in SIMULATORS:
        rng = np.random.default_rng(options.seed)
        for name, ranks in simulate_ranks(simulator, options.replicates, sy.infer, rng).items():
            label = f"{simulator.__name__.removeprefix('simulate_')} {name}"
            p_values[label] = compute_uniformity_p_value(ranks)
            decile_fractions = np.bincount(np.minimum(10 * ranks.ravel(), 9).astype(int), minlength=10) / ranks.size
            print(
                f"{label:28}{p_values[label]:7.3f} ",
                *(f"{100 * fraction:4.1f}" for fraction in decile_fractions),
                flush=True,
            )
    failures = [label for label, p in p_values.items() if p < FALSE_POSITIVE_RATE / len(p_values)]
    return f"failed: {', '.join(failures)}" if failures else 0


if __name__ == "__main__":
    sys.exit(main())
