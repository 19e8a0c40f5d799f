"""Reference answers by numerical integration, in NumPy and SciPy only."""

import numpy as np
from scipy import optimize, special, stats


def compute_weighted_moments(weights, values, variances=0.0, axis=None):
    """The mean and sd of a mixture whose components have means `values` and these `variances`."""
    mean = np.sum(weights * values, axis=axis)
    return mean, np.sqrt(np.sum(weights * (variances + (values - mean) ** 2), axis=axis))


def compute_midpoints(lower, upper, point_count):
    return lower + (np.arange(point_count) + 0.5) * (upper - lower) / point_count


def integrate_on_grid(log_density, **axes):
    """The moments of each axis and the log evidence, by the midpoint rule over (lower, upper, point_count)."""
    grids = np.meshgrid(*(compute_midpoints(*axis) for axis in axes.values()), indexing="ij", sparse=True)
    log_densities = log_density(*grids)
    weights = special.softmax(log_densities)
    log_cell_volume = sum(np.log((upper - lower) / point_count) for lower, upper, point_count in axes.values())
    moments = {name: compute_weighted_moments(weights, grid) for name, grid in zip(axes, grids, strict=True)}
    return moments, special.logsumexp(log_densities) + log_cell_volume


def integrate_collapsed(conditional, **axes):
    """Like `integrate_on_grid`, with the moments of the unknowns that were integrated out analytically as well.

    `conditional` takes grids with a trailing axis of length 1, to broadcast against data. It returns the log density,
    shaped like them, and a mapping of names to conditional means and variances.
    """
    log_densities = conditional_moments = None

    def compute_log_density(*grids):
        nonlocal log_densities, conditional_moments
        log_densities, conditional_moments = conditional(*(grid[..., None] for grid in grids))
        return log_densities[..., 0]

    moments, log_evidence = integrate_on_grid(compute_log_density, **axes)
    weights, grid_axes = special.softmax(log_densities), tuple(range(len(axes)))
    for name, (mean, variance) in conditional_moments.items():
        moments[name] = compute_weighted_moments(weights, mean, variance, axis=grid_axes)
    return moments, log_evidence


def sample_near_mode(log_density, start, draw_count=200_000):
    """Importance sampling from a Student t at the mode nearest `start`, refitted twice to its own weighted draws.

    `log_density` takes rows of unconstrained coordinates. Returns the draws, their weights and the log evidence.
    """
    location = optimize.minimize(lambda point: -log_density(point[None])[0], start).x
    # Central second differences of the log density.
    step, rng = 1e-3, np.random.default_rng(0)
    offsets = step * np.eye(len(location))
    hessian = [
        sum(a * b * log_density(location + a * offset + b * offsets) for a in (-1, 1) for b in (-1, 1)) / (4 * step**2)
        for offset in offsets
    ]
    scale_matrix = -np.linalg.inv(hessian)
    for size in (draw_count // 10, draw_count // 10, draw_count):
        proposal = stats.multivariate_t(location, scale_matrix, df=4)
        draws = proposal.rvs(size, rng)
        log_weights = log_density(draws) - proposal.logpdf(draws)
        weights = special.softmax(log_weights)
        location, scale_matrix = weights @ draws, np.cov(draws.T, aweights=weights)
    return draws, weights, special.logsumexp(log_weights) - np.log(draw_count)


def sum_last_axis(terms):
    return terms.sum(axis=-1, keepdims=True)


def compute_log_scale_density(dist, log_x):
    """The log density of log x, where x follows `dist`."""
    return dist.logpdf(np.exp(log_x)) + log_x
