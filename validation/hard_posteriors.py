"""Small posteriors with distant modes, many modes or long tails, which a sampler can get wrong without a symptom."""

from functools import partial

import numpy as np
from scipy import special, stats

import steelyard as sy
from quadrature import (
    compute_log_scale_density,
    compute_midpoints,
    compute_weighted_moments,
    integrate_collapsed,
    integrate_on_grid,
    sample_near_mode,
    sum_last_axis,
)
from scoring import TailMass, register_problem

HARD_POSTERIORS = {}
problem = partial(register_problem, HARD_POSTERIORS)


def find_tail_masses(name, axis, log_densities, levels):
    """The masses below the cell edges of a one-dimensional grid that are nearest to the quantiles at `levels`."""
    lower, upper, point_count = axis
    cdf, edges = special.softmax(np.ravel(log_densities)).cumsum(), np.linspace(lower, upper, point_count + 1)[1:]
    return tuple(TailMass(name, edges[index], cdf[index]) for index in np.searchsorted(cdf, levels))


@problem
def prior_conflict():
    """The data are 17 prior sds from the prior mean. A local mode explains them by a large sigma."""
    heights = stats.norm.ppf(compute_midpoints(0, 1, 60), 170, 7)
    mu, sigma = sy.sample("mu", sy.Normal(0, 10)), sy.sample("sigma", sy.HalfCauchy(5))
    sy.observe(sy.Normal(mu, sigma), heights)

    def condition_on_sigma(sigma):
        variance = 1 / (10**-2 + len(heights) / sigma**2)
        mean = variance * heights.sum() / sigma**2
        # The marginal likelihood is likelihood × prior / posterior, at any value of mu.
        log_ratio = stats.norm.logpdf(mean, 0, 10) + 0.5 * np.log(2 * np.pi * variance)
        log_likelihood = sum_last_axis(stats.norm.logpdf(heights, mean, sigma))
        return log_likelihood + log_ratio + stats.halfcauchy.logpdf(sigma, 0, 5), {"mu": (mean, variance)}

    axis = (0, 400, 40_000)
    log_densities, _ = condition_on_sigma(compute_midpoints(*axis)[:, None])
    tail_masses = find_tail_masses("sigma", axis, log_densities, [0.05, 0.95])
    return *integrate_collapsed(condition_on_sigma, sigma=axis), tail_masses


@problem
def model_indicator():
    """An indicator chooses between one rate and three. The unused rates follow their prior."""
    trial_count, successes = 10_000, np.array([890, 1000, 1110])
    has_three_rates = sy.sample("has_three_rates", sy.Bernoulli(0.5))
    common_rate, rates = sy.sample("common_rate", sy.Beta(1, 1)), sy.sample("rates", sy.Beta(1, 1), size=3)
    sy.observe(sy.Binomial(trial_count, np.where(has_three_rates == 1, rates, common_rate)), successes)

    # Under a uniform rate a binomial count is uniform. Given their sum, counts of one rate are hypergeometric.
    log_split = stats.multivariate_hypergeom.logpmf(successes, [trial_count] * 3, successes.sum())
    log_joint = np.log(0.5) + np.array([log_split - np.log(3 * trial_count + 1), -3 * np.log(trial_count + 1)])
    probabilities = special.softmax(log_joint)
    common = stats.beta(successes.sum() + 1, 3 * trial_count - successes.sum() + 1)
    moments = compute_weighted_moments(probabilities, np.array([common.mean(), 0.5]), np.array([common.var(), 1 / 12]))
    return {"common_rate": moments}, special.logsumexp(log_joint), (TailMass("has_three_rates", 0.5, probabilities[0]),)


@problem
def binned_mixture():
    """Two lognormals fitted to a histogram with three peaks. A second mode is 224 lower in log evidence."""
    edges = np.array([0, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, np.inf])
    counts = np.array([2965, 26, 167, 601, 741, 366, 18, 2, 114, 0, 0, 0])
    mu, sigma = sy.sample("mu", sy.Normal(-3, 2), size=2), sy.sample("sigma", sy.HalfNormal(1), size=2)
    slow_fraction = sy.sample("slow_fraction", sy.Uniform(0, 1))
    sy.require(mu[0] < mu[1])
    components = [sy.LogNormal(mu[0], sigma[0]), sy.LogNormal(mu[1], sigma[1])]
    sy.observe(sy.Mixture(components, [1 - slow_fraction, slow_fraction]), sy.Binned(edges, counts))

    def compute_log_density(points):
        mu, log_sigma, log_odds = points[:, :2], points[:, 2:4].clip(-50, 50), points[:, 4]
        cdf = special.ndtr((np.log(edges[1:-1]) - mu[..., None]) / np.exp(log_sigma)[..., None])
        weights = special.expit(np.column_stack([-log_odds, log_odds]))
        masses = np.einsum("pk,pkb->pb", weights, np.diff(cdf, prepend=0, append=1))
        log_prior = stats.norm.logpdf(mu, -3, 2) + compute_log_scale_density(stats.halfnorm(), log_sigma)
        log_density = log_prior.sum(axis=1) + stats.logistic.logpdf(log_odds) + special.xlogy(counts, masses).sum(1)
        return np.where(mu[:, 0] < mu[:, 1], log_density, -np.inf)

    draws, weights, log_evidence = sample_near_mode(compute_log_density, [-12, -2.8, 1.7, -0.6, -0.7], 100_000)
    values = {"mu": draws[:, :2], "sigma": np.exp(draws[:, 2:4].clip(-50, 50))}
    values["slow_fraction"] = special.expit(draws[:, 4:])
    moments = {name: np.squeeze(compute_weighted_moments(weights[:, None], x, axis=0)) for name, x in values.items()}
    return moments, log_evidence, (), 1 / (weights @ weights)


@problem
def aliased_frequency():
    """Observations at nearly whole days alias the frequency f with 1 - f, 1 + f and 2 - f."""
    rng = np.random.default_rng(1)
    times = np.sort(rng.choice(365, 40, replace=False)) + rng.normal(0, 0.02, 40)
    y = rng.normal(3 * np.sin(2 * np.pi * 0.37 * times + 1))
    f, amplitude = sy.sample("f", sy.Uniform(0, 2)), sy.sample("amplitude", sy.Normal(0, 2), size=2)
    angle = 2 * np.pi * f * times
    sy.observe(sy.Normal(amplitude[0] * np.sin(angle) + amplitude[1] * np.cos(angle), 1), y)

    axis = (0, 2, 40_000)
    angles = 2 * np.pi * compute_midpoints(*axis)[:, None] * times
    design = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    covariance, projection = np.linalg.inv(design @ design.swapaxes(1, 2) + np.eye(2) / 4), design @ y
    mean = np.einsum("fij,fj->fi", covariance, projection)
    log_densities = 0.5 * (np.linalg.slogdet(covariance / 4)[1] + np.sum(mean * projection, axis=1))
    log_densities += stats.norm.logpdf(y).sum() - np.log(2)
    conditional = log_densities[:, None], {"amplitude": (mean, np.diagonal(covariance, axis1=1, axis2=2))}
    cdf = special.softmax(log_densities).reshape(4, -1).sum(axis=1).cumsum()
    tail_masses = tuple(TailMass("f", 0.5 * (index + 1), cdf[index]) for index in range(3))
    return *integrate_collapsed(lambda f: conditional, f=axis), tail_masses


@problem
def exchangeable_sinusoids():
    """Exchanging the two components leaves the density unchanged, so there are two equal modes."""
    times = np.linspace(0, 12, 40)
    y = np.random.default_rng(11).normal(np.sin(1.3 * times + 0.5) + 0.4 * np.sin(5.1 * times + 2), 0.1).round(2)
    amplitude = sy.sample("amplitude", sy.LogNormal(0, 2), size=2)
    log_frequency = sy.sample("log_frequency", sy.Uniform(-4, 2), size=2)
    phase, noise = sy.sample("phase", sy.Uniform(0, 2 * np.pi), size=2), sy.sample("noise", sy.LogNormal(-2, 1))
    waves = [amplitude[k] * np.sin(np.exp(log_frequency[k]) * times + phase[k]) for k in range(2)]
    sy.observe(sy.Normal(waves[0] + waves[1], noise), y)
    sy.record("log_frequency_ratio", log_frequency[0] - log_frequency[1])

    def compute_log_density(points):
        log_amplitude, log_frequency, phase = (points[:, start : start + 2, None] for start in (0, 2, 4))
        fitted = np.sum(np.exp(log_amplitude) * np.sin(np.exp(log_frequency) * times + phase), axis=1)
        log_prior = stats.norm.logpdf(log_amplitude, 0, 2) + stats.uniform.logpdf(log_frequency, -4, 6)
        log_prior = np.sum(log_prior + stats.uniform.logpdf(phase, 0, 2 * np.pi), axis=(1, 2))
        log_likelihood = stats.norm.logpdf(y, fitted, np.exp(points[:, 6:])).sum(axis=1)
        return log_prior + stats.norm.logpdf(points[:, 6], -2, 1) + log_likelihood

    start = [0, np.log(0.4), np.log(1.3), np.log(5.1), 0.5, 2, np.log(0.1)]
    draws, weights, log_evidence = sample_near_mode(compute_log_density, start, 100_000)
    values = {"amplitude": np.exp(draws[:, :2]), "log_frequency": draws[:, 2:4], "phase": draws[:, 4:6]}
    moments = {name: compute_weighted_moments(weights[:, None] / 2, x) for name, x in values.items()}
    moments["noise"] = compute_weighted_moments(weights, np.exp(draws[:, 6]))
    return moments, log_evidence + np.log(2), (TailMass("log_frequency_ratio", 0, 0.5),), 1 / (weights @ weights)


def define_periodic_modes(transform, side):
    """The density has a mode at each integer point of a square whose coordinates have an even sum."""

    def compute_log_likelihood(x, y):
        return transform(np.cos(np.pi * x) * np.cos(np.pi * y))

    x, y = (sy.sample(name, sy.Uniform(0, side)) for name in "xy")
    sy.factor(compute_log_likelihood(x, y))
    axis = (0, side, 300 * side)
    return integrate_on_grid(lambda x, y: compute_log_likelihood(x, y) - 2 * np.log(side), x=axis, y=axis)


@problem
def many_modes():
    return define_periodic_modes(lambda wave: (2 + wave) ** 5, 5)


@problem
def many_cosine_modes():
    return define_periodic_modes(lambda wave: 300 * wave, 6)


def define_vague_regression(row_count):
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(row_count), rng.normal(size=(row_count, 6))])
    y = rng.normal(design.sum(axis=1), 0.3)
    beta, sigma = sy.sample("beta", sy.Normal(0, 100), size=7), sy.sample("sigma", sy.HalfNormal(100))
    sy.observe(sy.Normal(design @ beta, sigma), y)

    # In the basis of the left singular vectors, the elements of y are independent given sigma.
    left, singular_values, right = np.linalg.svd(design)
    rotated_y, signal_variance = y @ left, np.pad((100 * singular_values) ** 2, (0, row_count - 7))

    def condition_on_sigma(sigma):
        log_likelihood = sum_last_axis(stats.norm.logpdf(rotated_y, 0, np.sqrt(signal_variance + sigma**2)))
        variance = 1 / (100**-2 + (singular_values / sigma) ** 2)
        mean = variance * singular_values * rotated_y[:7] / sigma**2
        return log_likelihood + stats.halfnorm.logpdf(sigma, 0, 100), {"beta": (mean @ right, variance @ right**2)}

    axis = (0.05, 2.05, 10_000)
    log_densities, _ = condition_on_sigma(compute_midpoints(*axis)[:, None])
    tail_masses = find_tail_masses("sigma", axis, log_densities, [0.01, 0.05, 0.95, 0.99])
    return *integrate_collapsed(condition_on_sigma, sigma=axis), tail_masses


@problem
def regression_tail_30():
    return define_vague_regression(30)


@problem
def regression_tail_46():
    return define_vague_regression(46)


@problem
def regression_tail_60():
    return define_vague_regression(60)


@problem
def rare_category():
    """Where a count is 0, the log of the group's proportion has a tail as long as 1 / concentration."""
    counts = np.array(
        [[18, 12, 0], [9, 21, 0], [22, 7, 1], [14, 16, 0], [25, 5, 0], [11, 17, 2], [16, 14, 0], [20, 10, 0]]
    )
    concentration = sy.sample("concentration", sy.LogNormal(0, 1.5), size=3)
    sy.record("log_concentration", np.log(concentration))
    proportions = [sy.sample(f"p{group}", sy.Dirichlet(concentration)) for group in range(len(counts))]
    for group_proportions, group_counts in zip(proportions, counts, strict=True):
        sy.observe(sy.Categorical(group_proportions), np.arange(3), n=group_counts)
    sy.record("first_proportion", np.stack(proportions)[:, 0])

    def condition_on_concentration(*log_alphas):
        alphas, sizes = [np.exp(log_alpha) for log_alpha in log_alphas], counts.sum(axis=1)
        log_density = -sum_last_axis(special.gammaln(sum(alphas) + sizes) - special.gammaln(sum(alphas)))
        for log_alpha, alpha, column in zip(log_alphas, alphas, counts.T, strict=True):
            log_density += stats.norm.logpdf(log_alpha, 0, 1.5)
            log_density += sum_last_axis(special.gammaln(alpha + column) - special.gammaln(alpha))
        mean = (alphas[0] + counts[:, 0]) / (sum(alphas) + sizes)
        return log_density, {"first_proportion": (mean, mean * (1 - mean) / (sum(alphas) + sizes + 1))}

    axes = {f"log_concentration[{index}]": (-2, 7, 70) for index in range(2)} | {"log_concentration[2]": (-7, 4, 40)}
    return integrate_collapsed(condition_on_concentration, **axes)
