"""A `Density` written in NumPy, so that tests drive the samplers without a model."""

import numpy as np
from scipy import special, stats

from steelyard.samplers.context import RunContext


class NumpyDensity:
    """Independent Normal(0, prior_sd) coordinates. `log_likelihood` and `gradient` take points in columns."""

    cost, gradient_compile_work, can_refit = 200.0, 0.0, False
    discrete_rows = improper_rows = scale_rows = np.empty(0, dtype=int)

    def __init__(self, dimension, prior_sd, log_likelihood, gradient=None):
        self.dimension, self.row_count, self.has_gradient = dimension, dimension + 3, gradient is not None
        self.prior_sd, self.log_likelihood, self.gradient = prior_sd, log_likelihood, gradient

    def get_name(self, row):
        return f"x[{row}]"

    def compute_log_prior(self, points):
        return compute_normal_log_density(points, 0.0, self.prior_sd)

    def evaluate(self, state, threads):
        points = state[: self.dimension]
        state[self.dimension], state[self.dimension + 1] = self.compute_log_prior(points), self.log_likelihood(points)

    def bind_gradient(self, points, values, gradients, threads, prior_weights):
        def evaluate():
            values[:] = prior_weights * self.compute_log_prior(points) + self.log_likelihood(points)
            gradients[:] = self.gradient(points) - prior_weights * points / self.prior_sd**2

        return evaluate

    def draw_prior(self, points, key, threads):
        points[:] = np.random.default_rng(key).normal(0, self.prior_sd, points.shape)

    def map_from_base(self, base_points, threads):
        return base_points[: self.dimension]

    def compute_quantities(self, state, threads):
        return [state[: self.dimension].T.copy()]

    def check_invalid_points(self, points):
        raise AssertionError(f"the log likelihood is NaN or +inf at {points[:, 0]}")


def compute_normal_log_density(points, mean, sd):
    return np.sum(-0.5 * np.square((points - mean) / sd) - np.log(sd * np.sqrt(2 * np.pi)), axis=0)


def create_mixture_density(dimension, prior_sd, weights, means, sds):
    """A likelihood of spherical Normal components on the diagonal, their posterior masses, and the log evidence."""

    def compute_log_likelihood(points):
        components = zip(weights, means, sds, strict=True)
        return np.logaddexp.reduce([np.log(w) + compute_normal_log_density(points, m, s) for w, m, s in components])

    log_masses = np.log(weights) + dimension * stats.norm.logpdf(means, 0, np.hypot(prior_sd, sds))
    density = NumpyDensity(dimension, prior_sd, compute_log_likelihood)
    return density, special.softmax(log_masses), special.logsumexp(log_masses)


def create_context(seed=0):
    return RunContext(np.random.default_rng(seed))
