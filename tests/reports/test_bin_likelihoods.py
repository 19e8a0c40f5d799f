"""Suppressed cells and a histogram's own mean, against enumeration, convolution and conjugate posteriors."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import steelyard as sy

INF, NAN = np.inf, np.nan


def enumerate_suppressed_counts(probabilities, counts, limits, n):
    """The log-likelihood, as a sum of multinomial probabilities with the prior 1 / n on an unknown total."""
    is_missing = np.isnan(counts)
    known = counts[~is_missing]
    missing = np.array(list(itertools.product(range(limits[0], limits[1] + 1), repeat=is_missing.sum())))
    missing = missing if n is None else missing[missing.sum(axis=1) == n - known.sum()]
    terms = (special.xlogy(missing, probabilities[is_missing]) - special.gammaln(missing + 1)).sum(axis=1)
    if n is None:
        terms += special.gammaln(known.sum() + missing.sum(axis=1)) - special.gammaln(known.sum())
    else:
        terms += special.gammaln(n - known.sum() + 1)
    return special.logsumexp(terms) + known @ np.log(probabilities[~is_missing])


@pytest.mark.parametrize(
    ("counts", "limits", "n"),
    [
        ([NAN, NAN, 14, 21, 13, NAN], (1, 9), None),
        ([NAN, NAN, 14, 21, 13, NAN], (1, 9), 62),
        ([0, NAN, 900, 2000, NAN, 7], (0, 4), None),
        ([2, 5, 14, 21, 13, NAN], (3, 30), None),
        ([NAN, 5, 14, 21, 13, NAN], (0, INF), None),
        ([NAN, 5, 14, 21, 13, NAN], (0, INF), 70),
    ],
)
def test_suppressed_cells_sum_over_the_allowed_counts(counts, limits, n):
    edges, counts, sigmas = [0, 35, 45, 55, 65, 75, INF], np.array(counts), [0.03, 0.2, 0.4]
    expected = []
    for sigma in sigmas:
        reference = stats.lognorm(sigma, scale=60)
        probabilities = np.maximum(np.diff(reference.cdf(edges)) * (np.arange(6) < 4), -np.diff(reference.sf(edges)))
        expected.append(enumerate_suppressed_counts(probabilities, counts, (limits[0], min(limits[1], 150)), n))
    report = sy.Binned(edges, np.ma.masked_invalid(counts), suppressed=limits, n=n)
    assert_allclose(sy.log_likelihood(sy.LogNormal(np.log(60), sigmas), report), expected, 1e-9)
    assert_allclose(sy.log_likelihood(sy.LogNormal(np.log(60), 0.2), report), expected[1], 1e-9)


def test_the_posterior_with_suppressed_cells():
    @sy.model
    def fit_lognormal():
        family = sy.LogNormal(sy.sample("mu", sy.Normal(4, 3)), sy.sample("sigma", sy.HalfNormal(2)))
        sy.observe(family, sy.Binned([0, 35, 45, 55, 65, 75, INF], [NAN, NAN, 14, 21, 13, NAN], suppressed=(1, 9)))

    posterior = sy.infer(fit_lognormal(), rng=0)
    # From a grid over both parameters and the Poisson intensity of the bins, to three decimals.
    assert abs(posterior.mean("sigma") - 0.225) < 4 * posterior.mcse("sigma") + 0.0005


def test_a_suppressed_cell_outside_the_support():
    edges, counts = [-1, 0, 1, 2, 3], [NAN, 4, 6, NAN]
    actual = sy.log_likelihood(sy.Uniform(0, [2.0, 3.0]), sy.Binned(edges, counts, suppressed=(0, 1)))
    assert_allclose(actual, [10 * np.log(1 / 2), 10 * np.log(1 / 3) + np.log(1 + 10 / 3)])
    with pytest.raises(sy.ModelError, match="cannot put a point"):
        sy.log_likelihood(sy.Exponential(scale=1), sy.Binned(edges, counts, suppressed=(1, 9)))


def compute_moments(grid, log_density):
    weights = special.softmax(log_density)
    return weights @ grid, np.sqrt(weights @ np.square(grid - weights @ grid))


# Families for which the mean is sufficient, so that the bins add nothing to it.
SUFFICIENT_MEAN_CASES = {
    "exponential": (lambda m: sy.Exponential(scale=m), lambda m: stats.expon(scale=m), 33, [0, 10, 25, 50, 100, INF]),
    "gamma": (lambda m: sy.Gamma(0.5, scale=m), lambda m: stats.gamma(0.5, scale=m), 4, [0, 1, 3, INF]),
    "normal": (lambda m: sy.Normal(m, 2), lambda m: stats.norm(m, 2), 10, [-INF, 9, 12, INF]),
    "poisson": (sy.Poisson, stats.poisson, 12, [0, 8, 11, 20, INF]),
    "one bin": (lambda m: sy.Exponential(scale=m), lambda m: stats.expon(scale=m), 2, [0, 500, INF]),
}


@pytest.mark.parametrize("n", [30, 200, 100_000])
@pytest.mark.parametrize("name", SUFFICIENT_MEAN_CASES)
def test_a_sample_with_a_mean_counts_once(name, n):
    build, build_reference, parameter, edges = SUFFICIENT_MEAN_CASES[name]
    points = build_reference(parameter).rvs(n, random_state=0)
    grid = parameter * np.exp(np.linspace(-8, 8, 64) / np.sqrt(n) / (4 if name in ("normal", "poisson") else 1))
    report = sy.Binned(edges, np.histogram(points, edges)[0], mean=points.mean(), resolution=0)
    # The likelihood is linear in the sum, so two points stand for all.
    reference, pair = build_reference(grid[:, None]), np.array([1, 2])
    logs = reference.logpmf(pair) if name == "poisson" else reference.logpdf(pair)
    expected_mean, expected_sd = compute_moments(grid, n * logs @ [2 - points.mean(), points.mean() - 1])
    mean, sd = compute_moments(grid, sy.log_likelihood(build(grid), report))
    assert abs(mean - expected_mean) < 0.05 * expected_sd
    assert abs(sd / expected_sd - 1) < 0.05


def convolve_bins(reference, edges, counts, total, size=2**16):
    """The density of the sum at `total`, for positive points, by FFT on a lattice that is damped against wrapping."""
    step = 2 * total / size
    cell_edges, damping = step * (np.arange(size + 1) - 0.5), np.exp(-12 * np.arange(size) / size)
    spectrum = 1.0
    for lower, upper, count in zip(edges, edges[1:], counts, strict=False):
        masses = -np.diff(reference.sf(np.clip(cell_edges, lower, upper))) / (reference.sf(lower) - reference.sf(upper))
        spectrum = spectrum * np.fft.rfft(masses * damping) ** count
    return (np.fft.irfft(spectrum) / damping)[size // 2] / step


@pytest.mark.parametrize(
    ("sigma", "counts", "mean"),
    [
        (1.0, [25, 20, 10, 5], 1.7),
        (2.0, [40, 20, 15, 25], 6.0),
        (2.0, [40, 20, 15, 25], 30.0),
        (1.0, [9, 6, 4, 1], 1.5),
    ],
)
def test_the_density_of_the_mean_under_a_heavy_tail(sigma, counts, mean):
    edges, n, dist = [0, 1, 2, 4, INF], sum(counts), sy.LogNormal([0.0], sigma)
    joint = sy.log_likelihood(dist, sy.Binned(edges, counts, mean=mean, resolution=0))
    actual = joint - sy.log_likelihood(dist, sy.Binned(edges, counts))
    assert_allclose(actual, np.log(n * convolve_bins(stats.lognorm(sigma), edges, counts, n * mean)), atol=0.05)


def test_a_rounded_mean_stands_for_an_interval():
    edges, counts, dist = [0, 1, INF], [400_000, 600_000], sy.Exponential(scale=[1.96, 2.0, 2.1])
    histogram = sy.log_likelihood(dist, sy.Binned(edges, counts))
    # Given the counts, the mean is 1.96, 1.98 or 2.04, with an sd of 0.002.
    rounded = sy.log_likelihood(dist, sy.Binned(edges, counts, mean=2.0, resolution=0.1)) - histogram
    assert_allclose(rounded, np.log(1 / 0.1), atol=1e-3)
    assert [sy.Binned(edges, counts, mean=mean).resolution for mean in (2, 1.9, "1.98")] == pytest.approx(
        [1, 0.1, 0.01]
    )


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([1, NAN], {}, r"empty.*withheld.*suppressed="),
        ([1, NAN], {"suppressed": 9}, "minimum and maximum"),
        ([1, NAN], {"suppressed": (9, 1)}, "minimum and maximum"),
        ([1, NAN], {"suppressed": (1, 10**9)}, "limit of 1,000"),
        ([1, NAN], {"suppressed": (1, 9), "n": 50}, "from 2 to 10"),
        ([0.6, NAN], {"suppressed": (1, 9)}, "integers"),
        ([1, NAN], {"suppressed": (1, 9), "mean": 1}, "needs every count"),
        ([5, 5], {"mean": 1.7}, "allow only 0.5 to 1.5"),
        ([0, 0], {"mean": 1}, "all counts are 0"),
        ([5, 5], {"mean": NAN}, "finite"),
        ([5, 5], {"resolution": 1}, "mean="),
    ],
)
def test_invalid_options_raise(counts, options, message):
    with pytest.raises(sy.ModelError, match=message):
        sy.Binned([0, 1, 2], counts, **options)
