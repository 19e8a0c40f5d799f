"""Gaussian hierarchies and random walks of 500 to 5,000 unknowns.

Given the scales each model is linear and Gaussian, so quadrature over the scales gives the means and the log evidence.
"""

from functools import partial

import numpy as np
from scipy import stats

import steelyard as sy
from quadrature import integrate_collapsed, sum_last_axis
from scoring import Problem

LOG_EVIDENCE_TOLERANCE = 0.3
LEVEL_PRIOR_SD = 100.0


@sy.model
def fit_group_means(y, noise, is_centred):
    mu, tau = sy.sample("mu", sy.Normal(0, 5)), sy.sample("tau", sy.HalfNormal(5))
    if is_centred:
        theta = sy.sample("theta", sy.Normal(mu, tau), size=len(y))
    else:
        theta = sy.record("theta", mu + tau * sy.sample("z", sy.Normal(0, 1), size=len(y)))
    sy.observe(sy.Normal(theta, noise), y)


def build_hierarchy(group_count, least_noise, greatest_noise, is_centred=True):
    """Group means with an sd of 1, each observed once. Noise well above 1 makes the centred form a funnel."""
    noise = np.geomspace(least_noise, greatest_noise, group_count)
    y = np.random.default_rng(0).normal(2, np.hypot(1, noise))

    def condition_on_tau(tau):
        variance = noise**2 + tau**2
        mu_variance = 1 / (sum_last_axis(1 / variance) + 5**-2)
        mu = mu_variance * sum_last_axis(y / variance)
        log_density = sum_last_axis(stats.norm.logpdf(y, mu, np.sqrt(variance))) + stats.halfnorm.logpdf(tau, 0, 5)
        log_density += stats.norm.logpdf(mu, 0, 5) + 0.5 * np.log(2 * np.pi * mu_variance)
        shrinkage = noise**2 / variance
        theta = y + shrinkage * (mu - y), shrinkage * tau**2 + shrinkage**2 * mu_variance
        return log_density, {"mu": (mu, mu_variance), "theta": theta}

    answer = integrate_collapsed(condition_on_tau, tau=(0, 5, 600))
    return Problem(fit_group_means(y, noise, is_centred), *answer, log_evidence_tolerance=LOG_EVIDENCE_TOLERANCE)


@sy.model
def fit_random_walk(y, form):
    drift, noise = sy.sample("drift", sy.HalfNormal(1)), sy.sample("noise", sy.HalfNormal(2))
    if form == "loop":
        levels = [0.0]
        for t in range(len(y)):
            levels.append(sy.sample(f"level{t}", sy.Normal(levels[-1], drift)))
        level = sy.record("level", np.stack(levels[1:]))
    elif form == "cumsum":
        level = sy.record("level", np.cumsum(sy.sample("step", sy.Normal(0, drift), size=len(y))))
    else:
        level = sy.sample("level", sy.Normal(0, LEVEL_PRIOR_SD), size=len(y))
        sy.factor(sy.Normal(0, drift).logpdf(level[0]) + sy.Normal(level[:-1], drift).logpdf(level[1:]).sum())
    sy.observe(sy.Normal(level, noise), y)


def smooth_random_walk(y, drift, noise):
    """Kalman filter and Rauch-Tung-Striebel smoother from level 0: the log-likelihood, means and variances."""
    mean, variance, log_likelihood, filtered = 0.0, 0.0, 0.0, []
    for observation in y:
        variance = variance + drift**2
        innovation, innovation_variance = observation - mean, variance + noise**2
        log_likelihood -= 0.5 * (np.log(2 * np.pi * innovation_variance) + innovation**2 / innovation_variance)
        gain = variance / innovation_variance
        mean, variance = mean + gain * innovation, gain * noise**2
        filtered.append((mean, variance))
    smoothed = [filtered.pop()]
    for mean, variance in reversed(filtered):
        gain, (next_mean, next_variance) = variance / (variance + drift**2), smoothed[-1]
        smoothed.append((mean + gain * (next_mean - mean), gain * drift**2 + gain**2 * next_variance))
    return log_likelihood, *(np.concatenate(column[::-1], axis=-1) for column in zip(*smoothed, strict=True))


def build_random_walk(step_count, form):
    """`form` is "loop" (a statement for each level), "cumsum" (of the steps) or "factor" (on one vector of levels)."""
    rng = np.random.default_rng(0)
    y = rng.normal(np.cumsum(rng.normal(0, 0.5, step_count)), 1)

    def condition_on_scales(drift, noise):
        log_density = stats.halfnorm.logpdf(drift) + stats.halfnorm.logpdf(noise, 0, 2)
        if form != "factor":
            log_likelihood, *level = smooth_random_walk(y, drift, noise)
        else:
            # N(level | 0, s) N(y | level, noise) = N(y | 0, h) N(level | y s² / h², s noise / h), for h² = s² + noise².
            marginal_sd = np.hypot(LEVEL_PRIOR_SD, noise)
            ratio = LEVEL_PRIOR_SD / marginal_sd
            log_likelihood, *level = smooth_random_walk((value * ratio**2 for value in y), drift, noise * ratio)
            log_density = log_density + sum_last_axis(stats.norm.logpdf(y, 0, marginal_sd))
        return log_density + log_likelihood, {"level": level}

    # The posterior sd of each scale is near 1.1 / √step_count.
    radius = 10 / np.sqrt(step_count)
    axes = {"drift": (0.5 - radius, 0.5 + radius, 28), "noise": (1 - radius, 1 + radius, 28)}
    answer = integrate_collapsed(condition_on_scales, **axes)
    return Problem(fit_random_walk(y, form), *answer, log_evidence_tolerance=LOG_EVIDENCE_TOLERANCE)


LARGE_GAUSSIANS = {
    "hierarchy_500": partial(build_hierarchy, 500, 0.2, 5),
    "weak_hierarchy_500": partial(build_hierarchy, 500, 4, 8),
    "noncentred_hierarchy_2000": partial(build_hierarchy, 2000, 0.1, 0.5, is_centred=False),
    "hierarchy_5000": partial(build_hierarchy, 5000, 0.3, 3),
    "random_walk_500": partial(build_random_walk, 500, "loop"),
    "cumsum_walk_500": partial(build_random_walk, 500, "cumsum"),
    "random_walk_2000": partial(build_random_walk, 2000, "factor"),
    "random_walk_5000": partial(build_random_walk, 5000, "factor"),
}
