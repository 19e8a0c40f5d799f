"""Draws from the common priors, on both sides of the point where samplers of counts change method."""

from functools import partial

import numpy as np
from scipy import stats

import peers
import steelyard as sy
from harness import Job, scale_size

TITLE = "Prior draws, 1,000,000"
SIZE = scale_size(10**6, 20_000)

# In the order of `peers.numba_kernels.draw`: Steelyard, NumPy's method and arguments, JAX, and the truth.
PRIORS = {
    "Normal": (
        *(partial(sy.Normal, 1, 2), ("normal", 1, 2)),
        *(lambda random, key: 1 + 2 * random.normal(key, (SIZE,)), stats.norm(1, 2)),
    ),
    "Gamma": (
        *(partial(sy.Gamma, 2.5, rate=2), ("gamma", 2.5, 0.5)),
        *(lambda random, key: 0.5 * random.gamma(key, 2.5, (SIZE,)), stats.gamma(2.5, scale=0.5)),
    ),
    "Beta": (
        *(partial(sy.Beta, 2, 5), ("beta", 2, 5)),
        *(lambda random, key: random.beta(key, 2.0, 5.0, (SIZE,)), stats.beta(2, 5)),
    ),
    **{
        f"Poisson({rate})": (
            *(partial(sy.Poisson, rate), ("poisson", rate)),
            *(lambda random, key, rate=rate: random.poisson(key, rate, (SIZE,)), stats.poisson(rate)),
        )
        for rate in (4, 200)
    },
    **{
        f"Binomial({n}, 0.3)": (
            *(partial(sy.Binomial, n, 0.3), ("binomial", n, 0.3)),
            *(lambda random, key, n=n: random.binomial(key, n, 0.3, (SIZE,)), stats.binom(n, 0.3)),
        )
        for n in (20, 1000)
    },
}


def build_job(index, name):
    family, (method, *parameters), draw_with_jax, exact_dist = PRIORS[name]
    thresholds = exact_dist.ppf([0.1, 0.5, 0.9])
    sides = {
        "Steelyard": lambda: lambda: family().sample(SIZE, rng=0),
        "NumPy": lambda: partial(getattr(np.random.Generator(np.random.SFC64(0)), method), *parameters, SIZE),
        "Numba": lambda: lambda: peers.bind_numba_kernel("draw_prior", index, np.empty(SIZE))(),
        "JAX": lambda: peers.compile_with_jax(
            lambda _, key: draw_with_jax(peers.import_jax().random, key), peers.import_jax().random.key(0)
        ),
    }
    return Job(
        f"{name} prior",
        sides,
        at_least=2,
        answer=lambda draws: (np.asarray(draws)[:, None] <= thresholds).mean(axis=0),
        expected=partial(exact_dist.cdf, thresholds),
        atol=2.5 / np.sqrt(SIZE),
        quick=True,
    )


JOBS = [build_job(index, name) for index, name in enumerate(PRIORS)]
