"""The Numba kernels. Large outputs come from NumPy, whose allocator asks for huge pages."""

from math import exp, lgamma, log, pi

import numpy as np
from numba import njit, prange

# Every fast-math flag but the two that assume away infinities and NaN.
FAST = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy", "cache": True}
parallel, serial = njit(parallel=True, **FAST), njit(**FAST)
LOG_ROOT_TAU = 0.5 * log(2 * pi)
PARTS = 64


@serial
def compute_weight(log_ratio):
    # The C library's exp is slow where it underflows.
    return exp(log_ratio) if log_ratio > -708 else 0.0


@parallel
def compute_mean_and_evidence(x, log_weights, peak):
    total = moment = 0.0
    for i in prange(len(x)):
        w = compute_weight(log_weights[i] - peak)
        total += w
        moment += w * x[i]
    return moment / total, peak + log(total / len(x))


@parallel
def sample_coin(values, log_weights):
    peak = -np.inf
    for i in prange(len(log_weights)):
        values[0, i] = theta = np.random.random()
        log_weights[i] = log(4 * theta * (1 - theta) ** 3)
        peak = max(peak, log_weights[i])
    return peak


@parallel
def sample_square(values, log_weights):
    peak = -np.inf
    for i in prange(len(log_weights)):
        values[0, i] = x = 2 * np.random.random() - 1
        log_weights[i] = -50 * (0.2 - x * x) ** 2 - log(0.1) - LOG_ROOT_TAU
        peak = max(peak, log_weights[i])
    return peak


@parallel
def sample_interval(values, log_weights):
    peak = -np.inf
    for i in prange(len(log_weights)):
        values[0, i] = b = np.random.exponential(1.0)
        values[1, i] = a = np.random.exponential(2.0)
        log_weights[i] = -6 * log(b) if a <= 1.8 and a + b >= 3.14 else -np.inf
        peak = max(peak, log_weights[i])
    return peak


@parallel
def sum_student_terms(p, y, out):
    for i in prange(len(p)):
        mu, scale, total = p[i, 0], 0.5 / p[i, 1], 0.0
        for j in range(len(y)):
            total += log(1 + ((y[j] - mu) * scale) ** 2)
        out[i] = len(y) * log(0.75 * scale) - 2.5 * total
    return out


@serial
def compute_linear_predictor(p, i, x, j):
    return p[i, 0] * x[j, 0] + p[i, 1] * x[j, 1] + p[i, 2] * x[j, 2] + p[i, 3] * x[j, 3]


@parallel
def sum_logistic_terms(p, signed, out):
    for i in prange(len(p)):
        total = 0.0
        for j in range(len(signed)):
            total -= log(1 + exp(compute_linear_predictor(p, i, signed, j)))
        out[i] = total
    return out


@parallel
def sum_poisson_terms(p, x, xy, constant, out):
    for i in prange(len(p)):
        total = constant[0] + compute_linear_predictor(p, i, xy, 0)
        for j in range(len(x)):
            total -= exp(compute_linear_predictor(p, i, x, j))
        out[i] = total
    return out


@parallel
def sum_negative_binomial_terms(p, x, y, xy, distinct, counts, constant, out):
    for i in prange(len(p)):
        r = p[i, 4]
        total = constant[0] + compute_linear_predictor(p, i, xy, 0) + len(y) * (r * log(r) - lgamma(r))
        for j in range(len(distinct)):
            total += counts[j] * lgamma(distinct[j] + r)
        for j in range(len(y)):
            total -= (y[j] + r) * log(r + exp(compute_linear_predictor(p, i, x, j)))
        out[i] = total
    return out


@parallel
def sum_weibull_terms(p, log_y, node_weights, out):
    for i in prange(len(p)):
        shape, log_scale, total = p[i, 0], log(p[i, 1]), 0.0
        log_shape = log(shape)
        for j in range(len(log_y)):
            t = shape * (log_y[j] - log_scale)
            total += node_weights[j] * (log_shape + t - log_y[j] - exp(t))
        out[i] = total
    return out


@parallel
def sum_mixture_terms(p, y, out):
    for i in prange(len(p)):
        first, second, scale, fraction, total = p[i, 0], p[i, 1], -0.5 / p[i, 2] ** 2, p[i, 3], 0.0
        for j in range(len(y)):
            total += log(
                fraction * exp(scale * (y[j] - first) ** 2) + (1 - fraction) * exp(scale * (y[j] - second) ** 2)
            )
        out[i] = total - len(y) * (log(p[i, 2]) + LOG_ROOT_TAU)
    return out


@parallel
def sum_hierarchy_terms(p, group, x, sign, out):
    for i in prange(len(p)):
        slope, total = p[i, -1], 0.0
        for j in range(len(x)):
            total -= log(1 + exp(sign[j] * (p[i, group[j]] + slope * x[j])))
        out[i] = total
    return out


@parallel
def sum_student_nodes(p, z, node_weights, out):
    for i in prange(len(p)):
        mu, scale, total = p[i, 0], 0.5 / p[i, 1], 0.0
        constant = log(0.75 * scale)
        for j in range(len(z)):
            total += node_weights[j] * (constant - 2.5 * log(1 + ((z[j] - mu) * scale) ** 2))
        out[i] = total
    return out


@parallel
def sum_normal_nodes(p, z, node_weights, out):
    for i in prange(len(p)):
        mu, total, n = p[i, 0], 0.0, 0.0
        for j in range(len(z)):
            total += node_weights[j] * (z[j] - mu) ** 2
            n += node_weights[j]
        out[i] = -0.5 * total / p[i, 1] ** 2 - n * log(p[i, 1])
    return out


@parallel
def evaluate_normal_statistics(p, statistics, out):
    n, mean, variance = statistics[0, 0], statistics[0, 1], statistics[0, 2]
    for i in prange(len(p)):
        out[i] = -n * (0.5 * (variance + (mean - p[i, 0]) ** 2) / p[i, 1] ** 2 + log(p[i, 1]))
    return out


@parallel
def find_maximum(log_weights):
    peak = -np.inf
    for i in prange(len(log_weights)):
        peak = max(peak, log_weights[i])
    return peak


@parallel
def logsumexp(log_weights):
    peak, total = find_maximum(log_weights), 0.0
    for i in prange(len(log_weights)):
        total += compute_weight(log_weights[i] - peak)
    return peak + log(total)


@parallel
def normalize(log_weights, out):
    peak, total = find_maximum(log_weights), 0.0
    for i in prange(len(log_weights)):
        out[i] = w = compute_weight(log_weights[i] - peak)
        total += w
    for i in prange(len(log_weights)):
        out[i] /= total
    return out


@parallel
def compute_mean(x, log_weights):
    total = 0.0
    for i in prange(len(x)):
        total += compute_weight(log_weights[i]) * x[i]
    return total


@parallel
def compute_dot(x, weights):
    total = 0.0
    for i in prange(len(x)):
        total += weights[i] * x[i]
    return total


@parallel
def compute_bin_masses(x, log_weights, low, high, bins):
    masses = np.zeros((PARTS, bins))
    for part in prange(PARTS):
        for i in range(part * len(x) // PARTS, (part + 1) * len(x) // PARTS):
            masses[part, min(int((x[i] - low) * (bins / (high - low))), bins - 1)] += compute_weight(log_weights[i])
    return masses.sum(axis=0)


@parallel
def compute_histogram(x, log_weights):
    return compute_bin_masses(x, log_weights, x.min(), x.max(), 50)


@parallel
def compute_median(x, log_weights):
    """The median: a fine histogram finds its bin, and only that bin is sorted."""
    low, high, bins = x.min(), x.max(), 1024
    cumulative = np.cumsum(compute_bin_masses(x, log_weights, low, high, bins))
    k = np.searchsorted(cumulative, 0.5)
    indices = np.flatnonzero(np.floor((x - low) * (bins / (high - low))) == k)
    indices = indices[np.argsort(x[indices])]
    return x[indices[np.searchsorted(cumulative[k - 1] + np.cumsum(np.exp(log_weights[indices])), 0.5)]]


@serial
def resample_values(x, log_weights, offset, out):
    position, filled_count = -offset, 0
    for i in range(len(x)):
        position += len(out) * compute_weight(log_weights[i])
        while filled_count < min(position, len(out)):
            out[filled_count] = x[i]
            filled_count += 1
    return out


@parallel
def draw_prior(family, out):
    for i in prange(len(out)):
        if family == 0:
            out[i] = np.random.normal(1.0, 2.0)
        elif family == 1:
            out[i] = np.random.gamma(2.5, 0.5)
        elif family == 2:
            out[i] = np.random.beta(2.0, 5.0)
        elif family == 3:
            out[i] = np.random.poisson(4.0)
        elif family == 4:
            out[i] = np.random.poisson(200.0)
        elif family == 5:
            out[i] = np.random.binomial(20, 0.3)
        else:
            out[i] = np.random.binomial(1000, 0.3)
    return out
