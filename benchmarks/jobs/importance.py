"""Draw, weight, normalise and take a mean. Every side keeps its particles and log weights."""

from functools import partial

import numpy as np
from scipy import stats

import peers
import steelyard as sy
from harness import Job, scale_size

TITLE = "Draw, weight, normalise and take a mean"


@sy.model
def coin():
    sy.observe(sy.Binomial(4, sy.sample("x", sy.Uniform(0, 1))), 1)


@sy.model
def square():
    sy.observe(sy.Normal(sy.sample("x", sy.Uniform(-1, 1)) ** 2, 0.1), 0.2)


@sy.model
def interval():
    a, b = sy.sample("a", sy.Exponential(rate=0.5)), sy.sample("x", sy.Exponential(rate=1))
    sy.observe(sy.Uniform(a, a + b), [2, 3, 2.1, 2.4, 3.14, 1.8])


def weight_coin(xp, x):
    complement = 1 - x
    return [x], xp.log(4 * x * complement * complement * complement)


def weight_square(xp, u):
    x = 2 * u - 1
    return [x], -50 * (0.2 - x * x) ** 2 - np.log(0.1 * np.sqrt(2 * np.pi))


def weight_interval(xp, u, v):
    b, a = -xp.log(1 - u), -2 * xp.log(1 - v)
    return [b, a], xp.where((a <= 1.8) & (a + b >= 3.14), -6 * xp.log(b), -np.inf)


# The model, its form on uniform draws, its unknowns, the exact mean and log evidence, and their errors times √n.
EXAMPLES = {
    "Coin": (coin, weight_coin, 1, (1 / 3, -1.609438), (0.2, 0.8)),
    "Square": (square, weight_square, 1, (0.0, 0.230019), (0.6, 1.2)),
    "Interval": (interval, weight_interval, 2, (1.892491, -7.621265), (2.0, 8.0)),
}


def run_steelyard(model, n):
    posterior = sy.importance(model(), n, rng=0)
    return posterior.mean("x"), posterior.log_evidence


def run_numpy(weight_draws, unknown_count, n):
    rng, values, log_weights = np.random.Generator(np.random.SFC64(0)), np.empty((unknown_count, n)), np.empty(n)
    parts = [slice(start, min(start + peers.CHUNK, n)) for start in range(0, n, peers.CHUNK)]
    for part in parts:
        columns, log_weights[part] = weight_draws(np, *rng.random((unknown_count, part.stop - part.start)))
        for row, column in zip(values, columns, strict=True):
            row[part] = column
    peak, total, moment = log_weights.max(), 0.0, 0.0
    for part in parts:
        # NumPy's exp leaves its vector path where it underflows.
        weights = np.exp(np.maximum(log_weights[part] - peak, -700))
        total += weights.sum()
        moment += np.einsum("i,i", weights, values[0, part])
    return moment / total, peak + np.log(total / n)


def run_numba(kernel, unknown_count, n):
    values, log_weights = np.empty((unknown_count, n)), np.empty(n)
    return peers.bind_numba_kernel(
        "compute_mean_and_evidence", values[0], log_weights, peers.bind_numba_kernel(kernel, values, log_weights)()
    )()


def prepare_jax(weight_draws, unknown_count, n):
    random = peers.import_jax().random

    def run(jnp, key):
        values, log_weights = weight_draws(
            jnp, *(random.uniform(key, (n,)) for key in random.split(key, unknown_count))
        )
        weights = jnp.exp(log_weights - log_weights.max())
        return weights @ values[0] / weights.sum(), log_weights.max() + jnp.log(weights.mean()), values, log_weights

    call = peers.compile_with_jax(run, random.key(0, impl="rbg"))
    return lambda: call()[:2]


def run_scipy_script(n):
    x = np.random.default_rng(0).uniform(-1, 1, n)
    weights = stats.norm.pdf(0.2, x**2, 0.1)
    return weights @ x / weights.sum(), np.log(weights.mean())


def build_job(name, particles, script=False, **options):
    model, weight_draws, unknown_count, exact_answer, errors = EXAMPLES[name]
    n = scale_size(particles, 50_000)
    others = {
        "NumPy": lambda: partial(run_numpy, weight_draws, unknown_count, n),
        "Numba": lambda: partial(run_numba, f"sample_{name.lower()}", unknown_count, n),
        "JAX": partial(prepare_jax, weight_draws, unknown_count, n),
    }
    return Job(
        f"{name}, {particles:,} particles" + ", beside three lines of SciPy" * script,
        {"Steelyard": lambda: partial(run_steelyard, model, n)}
        | ({"SciPy": lambda: partial(run_scipy_script, n)} if script else others),
        expected=lambda: exact_answer,
        atol=5 * np.array(errors) / np.sqrt(n),
        **options,
    )


JOBS = [
    *(build_job(name, 10**7, at_least=3, quick=True) for name in EXAMPLES),
    *(build_job(name, 10**6, at_least=2, quick=True) for name in EXAMPLES),
    build_job("Square", 100_000),
    build_job("Square", 30_000, script=True, at_least=1, quick=True),
    build_job("Square", 1000, script=True, at_most=3, quick=True),
]
