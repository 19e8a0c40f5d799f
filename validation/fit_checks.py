"""Measures how often `check_fit` rejects correct models, and misspecified ones, at the 5% level."""

import argparse
import sys

import numpy as np

import steelyard as sy

LATENCY_EDGES = np.array([0, *np.geomspace(5, 2000, 24), np.inf])


@sy.model
def normal(data):
    sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 10)), sy.sample("sigma", sy.LogNormal(0, 2))), data, name="y")


@sy.model
def lognormal(data):
    sy.observe(sy.LogNormal(sy.sample("mu", sy.Normal(0, 3)), sy.sample("sigma", sy.LogNormal(0, 1))), data, name="y")


@sy.model
def regression(x, y):
    beta = sy.sample("beta", sy.Normal(0, 10), size=2)
    sy.observe(sy.Normal(beta[0] + beta[1] * x, sy.sample("sigma", sy.LogNormal(0, 2))), y, name="y")


@sy.model
def poisson(y, n=1):
    sy.observe(sy.Poisson(sy.sample("rate", sy.LogNormal(1, 1))), y, n=n, name="y")


@sy.model
def two_lognormals(table):
    mu, sigma = sy.sample("mu", sy.Normal([3, 5], 1)), sy.sample("sigma", sy.LogNormal(-1, 0.5), size=2)
    share = sy.sample("share", sy.Beta(2, 2))
    components = [sy.LogNormal(mu[0], sigma[0]), sy.LogNormal(mu[1], sigma[1])]
    sy.observe(sy.Mixture(components, [share, 1 - share]), table, name="latency")


def simulate_latencies(rng, third_share):
    component = rng.choice(3, 5000, p=[0.8, 0.2 - third_share, third_share])
    values = rng.lognormal(np.array([3.0, 4.6, 6.5])[component], np.array([0.35, 0.4, 0.25])[component])
    return two_lognormals(sy.Binned(LATENCY_EDGES, np.histogram(values, LATENCY_EDGES)[0]))


def simulate_regression(rng, curvature=0.0):
    x = rng.normal(size=100)
    return regression(x, 1 + 2 * x + curvature * x**2 + rng.normal(size=100))


def create_summary(values, has_moments=False):
    quantiles = {level: np.quantile(values, level) for level in (0, 0.25, 0.5, 0.75, 1)}
    return sy.Summary(len(values), quantiles, *([values.mean(), values.std(ddof=1)] if has_moments else []))


def create_censored(rng, values):
    limits = rng.exponential(3, len(values))
    return sy.Censored.from_events(np.minimum(values, limits), values <= limits)


def create_histogram(values):
    edges = [0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, np.inf]
    return sy.Binned(edges, np.histogram(values, edges)[0])


CORRECT = {
    "points": lambda rng: normal(rng.normal(size=100)),
    "regression": simulate_regression,
    "counts": lambda rng: poisson(rng.poisson(3, 100)),
    "bins": lambda rng: lognormal(create_histogram(rng.lognormal(0, 0.8, 300))),
    "censored": lambda rng: lognormal(create_censored(rng, rng.lognormal(0, 0.8, 150))),
    "five numbers": lambda rng: lognormal(create_summary(rng.lognormal(0, 0.5, 101))),
    "five numbers, mean and sd": lambda rng: normal(create_summary(rng.normal(size=101), True)),
    "two modes": lambda rng: simulate_latencies(rng, 0.0),
}
MISSPECIFIED = {
    "heavy tails": lambda rng: normal(rng.standard_t(2, 300)),
    "curvature": lambda rng: simulate_regression(rng, 0.7),
    "overdispersion": lambda rng: poisson(rng.negative_binomial(2, 0.4, 200)),
    "censored gamma": lambda rng: lognormal(create_censored(rng, rng.gamma(0.7, 1, 600))),
    "skewed summary": lambda rng: normal(create_summary(rng.lognormal(0, 1, 201))),
    "third mode of 1.5%": lambda rng: simulate_latencies(rng, 0.015),
}


def compute_p_values(simulate, seed_count):
    fits = (sy.infer(simulate(np.random.default_rng(seed)), ess=500, rng=seed) for seed in range(seed_count))
    return np.array([fit.check_fit().p_value for fit in fits])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="for each correct model; a tenth as many for the others")
    seed_count, failed = parser.parse_args().seeds, []
    for name, simulate in (CORRECT | MISSPECIFIED).items():
        p_values = compute_p_values(simulate, seed_count if name in CORRECT else max(seed_count // 10, 1))
        rate = np.mean(p_values < 0.05)
        print(f"{name:28} rejected {rate:6.1%} of {len(p_values)}, mean p {p_values.mean():.2g}", flush=True)
        is_calibrated = abs(rate - 0.05) <= 3 * np.sqrt(0.05 * 0.95 / seed_count)
        if np.isnan(p_values).any() or not (is_calibrated if name in CORRECT else rate >= 0.8):
            failed.append(name)
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
