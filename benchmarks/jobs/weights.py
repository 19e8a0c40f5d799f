"""Sums and statistics of weights. The weighted sample is built beforehand, and the peers' logs are normalised."""

from functools import lru_cache, partial

import numpy as np

import peers
import steelyard as sy
from harness import Job, scale_size
from steelyard.random_streams import create_generator
from steelyard.results import pareto_k

TITLE = "Weights and their statistics"
# The offset that `resample` draws from seed 0.
OFFSET = create_generator(0, "resample").random()


@lru_cache(1)
def draw_log_weights(n, kind):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=n)
    return np.where(rng.random(n) < 0.9, KINDS[kind], 0) + logs


KINDS = {"": 0, ", 90% -inf": -np.inf, ", 90% underflow": -1000}


@lru_cache(1)
def draw_particles(n):
    """Values and normalised log weights."""
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    logs = 0.5 * x + noise
    return x, logs - np.log(np.exp(logs).sum())


def compute_logsumexp_numpy(logs):
    peak, starts = logs.max(), range(0, len(logs), peers.CHUNK)
    # NumPy's exp leaves its vector path where it underflows.
    return peak + np.log(sum(np.exp(np.maximum(logs[i : i + peers.CHUNK] - peak, -700)).sum() for i in starts))


def normalize_numpy(logs):
    peak, weights, total = logs.max(), np.empty(len(logs)), 0.0
    for i in range(0, len(logs), peers.CHUNK):
        total += np.exp(np.maximum(logs[i : i + peers.CHUNK] - peak, -700), out=weights[i : i + peers.CHUNK]).sum()
    weights *= 1 / total
    return weights


def build_sum_job(function, size, kind):
    logs = partial(draw_log_weights, scale_size(size), kind)
    numpy, name = {"logsumexp": (compute_logsumexp_numpy, "logsumexp"), "normalize": (normalize_numpy, "softmax")}[
        function
    ]

    def prepare_numba():
        call, n = peers.bind_numba_kernel(function, logs()), len(logs())
        return call if function == "logsumexp" else lambda: call(np.empty(n))

    sides = {
        "Steelyard": lambda: partial(getattr(sy, function), logs()),
        "NumPy": lambda: partial(numpy, logs()),
        "Numba": prepare_numba,
        "JAX": lambda: peers.compile_with_jax(lambda _, logs: getattr(peers.import_jax().nn, name)(logs), logs()),
    }
    traffic = 8 * scale_size(size) * (1 if function == "logsumexp" else 2), "byte"
    return Job(f"{function}, {size:,}{kind}", sides, at_least=2, atol=1e-300, work=traffic, quick=size == 10**6)


def compute_mean(xp, x, logs):
    if xp is not np:
        return xp.exp(logs) @ x
    parts = (slice(i, i + peers.CHUNK) for i in range(0, len(x), peers.CHUNK))
    return sum(np.einsum("i,i", np.exp(logs[part]), x[part]) for part in parts)


def compute_median(xp, x, logs):
    order = xp.argsort(x, stable=False)
    return x[order[xp.searchsorted(xp.cumsum(xp.exp(logs)[order]), 0.5)]]


def compute_histogram(xp, x, logs):
    low, high = x.min(), x.max()
    bins = xp.minimum(((x - low) * (50 / (high - low))).astype(int), 49)
    return xp.bincount(bins, xp.exp(logs), **({} if xp is np else {"length": 50}))


def resample_values(xp, x, logs):
    cumulative_counts = xp.ceil(xp.cumsum(xp.exp(logs)) * len(x) - OFFSET).astype(int)
    return x[
        xp.cumsum(
            xp.bincount(cumulative_counts, **({"minlength": len(x)} if xp is np else {"length": len(x)}))[: len(x)]
        )
    ]


def estimate_pareto_k(xp, x, logs):
    """Pareto k by Zhang and Stephens (2009), with the prior of Vehtari et al. (2024)."""
    size = int(np.ceil(min(0.2 * len(x), 3 * np.sqrt(len(x)))))
    top = np.exp(np.sort(np.partition(logs, -size - 1)[-size - 1 :]))
    exceedances, grid = top[1:] - top[0], 30 + int(np.sqrt(size))
    slopes = (np.sqrt(grid / (np.arange(grid) + 0.5)) - 1) / (
        3 * exceedances[int(size / 4 + 0.5) - 1]
    ) - 1 / exceedances[-1]
    shapes = np.log1p(slopes[:, None] * exceedances).mean(axis=1)
    profile = size * (np.log(slopes / shapes) - shapes)
    return (np.log1p(np.average(slopes, weights=np.exp(profile - profile.max())) * exceedances).sum() + 5) / (size + 10)


def build_statistic_job(name, size, method, formula, kernel=None, is_linear=False, **options):
    def get_arrays():
        x, logs = draw_particles(scale_size(size))
        return x, np.exp(logs) if is_linear else logs

    def prepare_steelyard():
        x, weights = get_arrays()
        return partial(method, sy.WeightedSample({"x": x}, **{"weights" if is_linear else "log_weights": weights}))

    def prepare_numba():
        call, n = peers.bind_numba_kernel(kernel, *get_arrays()), scale_size(size)
        return (lambda: call(OFFSET, np.empty(n))) if kernel == "resample_values" else call

    sides = {"Steelyard": prepare_steelyard, "NumPy": lambda: partial(formula, np, *get_arrays())}
    if kernel:
        sides |= {"Numba": prepare_numba, "JAX": lambda: peers.compile_with_jax(formula, *get_arrays())}
    return Job(f"{name}, {size:,}", sides, at_least=2, quick=size == 10**6, **options)


JOBS = [
    *(
        build_sum_job(name, size, kind)
        for size in (10**6, 10**7)
        for kind in KINDS
        for name in ("logsumexp", "normalize")
    ),
    build_statistic_job(
        "Weighted mean",
        10**7,
        lambda s: s.mean("x"),
        compute_mean,
        "compute_mean",
        work=(16 * scale_size(10**7), "byte"),
    ),
    build_statistic_job("Weighted mean", 10**6, lambda s: s.mean("x"), compute_mean, "compute_mean"),
    build_statistic_job(
        "Weighted mean from plain weights", 10**6, lambda s: s.mean("x"), lambda _, x, w: w @ x, "compute_dot", True
    ),
    build_statistic_job("Weighted median", 10**6, lambda s: s.quantile("x", 0.5), compute_median, "compute_median"),
    build_statistic_job(
        "Weighted histogram",
        10**6,
        lambda s: s.histogram("x", 50)[0],
        compute_histogram,
        "compute_histogram",
        atol=1e-12,
    ),
    # Rounding in the running sum may move a copy to its neighbour.
    build_statistic_job(
        "Resampling",
        10**6,
        lambda s: s.resample(len(s), 0)["x"],
        resample_values,
        "resample_values",
        answer=np.mean,
        atol=1e-4,
    ),
    # The attribute is cached, so this row calls the function.
    build_statistic_job("Pareto k", 10**6, lambda s: pareto_k(s.log_weights), estimate_pareto_k),
]
