"""Times `infer_many` on the US counties beside NumPyro and BlackJAX, at equal effective sample size.

Steelyard fits every county, from the raw counts, with the start of its workers included. Each peer is compiled
beforehand, runs in float64 on one JAX device for each core, and is timed on evenly spaced counties, both vmapped
and in a compiled loop. It gets just enough draws for its median county to reach the ESS in its worst unknown;
Steelyard reaches it in every county.
"""

import argparse
import json
import math
import os
import sys
import time
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import steelyard as sy

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from income_bins import incomes

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", CORES)

# These start JAX, whose settings are fixed from then on.
import blackjax  # noqa: E402
from blackjax.adaptation.base import get_filter_adapt_info_fn  # noqa: E402
from numpyro.diagnostics import effective_sample_size  # noqa: E402
from numpyro.infer.hmc import hmc  # noqa: E402

# The logarithms of the unknowns have Normal priors.
UNKNOWNS = ("a - 1", "scale", "p")
PRIOR_MEANS, PRIOR_SDS = np.array([math.log(2), math.log(60_000), -0.5]), np.array([0.7, 1.0, 1.0])
WARMUP = 150


def compute_log_density(log_edges, counts, u):
    a, p = 1 + jnp.exp(u[0]), jnp.exp(u[2])
    cdf = jnp.exp(-p * jax.nn.softplus(a * (u[1] - log_edges)))
    bin_probabilities = jnp.maximum(jnp.diff(cdf, prepend=0.0, append=1.0), 1e-300)
    return counts @ jnp.log(bin_probabilities) - 0.5 * jnp.sum(((u - PRIOR_MEANS) / PRIOR_SDS) ** 2)


def run_chain(step, state, key, draws):
    def advance(state, key):
        state, _ = step(key, state)
        return state, state.position

    return jax.lax.scan(advance, state, jax.random.split(key, draws))[1]


def run_numpyro_nuts(density, key, draws):
    start, step = hmc(lambda u: -density(u), algo="NUTS")
    state = start(jnp.asarray(PRIOR_MEANS), WARMUP, dense_mass=True, rng_key=key)
    return jax.lax.scan(lambda state, _: (new := step(state), new.z), state, length=WARMUP + draws)[1][WARMUP:]


def run_blackjax_nuts(density, key, draws):
    first, second = jax.random.split(key)
    warmup = blackjax.window_adaptation(
        blackjax.nuts, density, is_mass_matrix_diagonal=False, adaptation_info_fn=get_filter_adapt_info_fn()
    )
    (state, tuned), _ = warmup.run(first, jnp.asarray(PRIOR_MEANS), WARMUP)
    return run_chain(blackjax.nuts(density, **tuned).step, state, second, draws)


def run_blackjax_laplace_hmc(density, key, draws):
    """Tuned to this model: Newton's method finds the mode and the metric, so short fixed paths need no warm-up."""

    def compute_covariance(u):
        curvatures, axes = jnp.linalg.eigh(-jax.hessian(density)(u))
        return axes / jnp.maximum(jnp.abs(curvatures), 1.0) @ axes.T

    def take_newton_step(_, u):
        candidates = u + 0.5 ** jnp.arange(8)[:, None] * (compute_covariance(u) @ jax.grad(density)(u))
        return candidates[jnp.nanargmax(jax.vmap(density)(candidates))]

    mode = jax.lax.fori_loop(0, 15, take_newton_step, jnp.asarray(PRIOR_MEANS))
    sampler = blackjax.hmc(density, 0.6, compute_covariance(mode), num_integration_steps=3)
    return run_chain(sampler.step, sampler.init(mode), key, draws)


def run_peer(peer, vmapped, log_edges, counts, draws):
    """The seconds of a warm run, and its draws by county, draw and unknown."""

    def fit(row):
        return peer(partial(compute_log_density, log_edges, row[0]), row[1], draws)

    rows = jnp.asarray(counts, float), jax.random.split(jax.random.PRNGKey(0), len(counts))
    rows = tuple(part.reshape(CORES, -1, part.shape[-1]) for part in rows)
    compiled = jax.pmap(jax.vmap(fit) if vmapped else partial(jax.lax.map, fit))
    compiled(rows).block_until_ready()
    start_time = time.perf_counter()
    result = np.asarray(compiled(rows))
    return time.perf_counter() - start_time, result.reshape(len(counts), draws, len(UNKNOWNS))


def compute_min_ess(draws):
    return np.nan_to_num([effective_sample_size(county[None]).min() for county in draws])


def format_row(name, rate, ess_values, ess):
    return f"{name:32}{rate:8.1f}{np.median(ess_values):12,.0f}{ess_values.min():7,.0f}{np.mean(ess_values < ess):7.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="the directory that holds county_income.json")
    parser.add_argument("--subset", type=int, default=128, help="the number of counties that each peer fits")
    parser.add_argument("--every", type=int, default=1, metavar="K", help="use only every K-th county, for a trial")
    parser.add_argument("--ess", type=int, default=1000)
    options = parser.parse_args()
    data = json.loads((options.cases / "county_income.json").read_text(encoding="utf-8"))["data"]
    edges, ess = np.append(data["lower_edges"], np.inf), options.ess
    counts = np.array(data["counts"])[:: options.every]

    start_time = time.perf_counter()
    fits = sy.infer_many([partial(incomes, edges, row) for row in counts], ess=ess, rng=0, keep="summaries")
    table = fits.summary()
    rate = len(counts) / (time.perf_counter() - start_time)
    if fits.errors:
        return f"{len(fits.errors)} fits failed"
    print(f"{CORES} cores. 'below' is the fraction of counties under an ESS of {ess:,}; 'diff' compares")
    print("a peer's posterior means with Steelyard's: the median difference, in posterior sds.")
    print(f"{'':32}{'fits/s':>8}{'median ESS':>12}{'min':>7}{'below':>7}{'diff':>7}{'ratio':>7}")
    print(format_row("Steelyard", rate, table["ess"], ess), flush=True)

    selected = np.linspace(0, len(counts) - 1, CORES * math.ceil(options.subset / CORES)).astype(int)
    means, sds = (
        np.array([[table[i, name][column] for name in UNKNOWNS] for i in selected]) for column in ("mean", "sd")
    )
    log_edges, ratios = np.log(edges[1:-1]), {}
    for peer in (run_numpyro_nuts, run_blackjax_nuts, run_blackjax_laplace_hmc):
        _, pilot = run_peer(peer, False, log_edges, counts[selected], ess)
        draw_count = math.ceil(ess * ess / np.median(compute_min_ess(pilot)))
        for vmapped in (False, True):
            seconds, draws = run_peer(peer, vmapped, log_edges, counts[selected], draw_count)
            name, ess_values = (
                f"{peer.__name__.removeprefix('run_')}, {'vmap' if vmapped else 'loop'}",
                compute_min_ess(draws),
            )
            difference = np.median(np.abs(np.exp(draws).mean(axis=1) - means) / sds)
            if not difference < 0.1:
                return f"{name} and Steelyard disagree by {difference:.2f} posterior sds"
            ratios[name] = rate * seconds / len(selected)
            print(
                f"{format_row(name, len(selected) / seconds, ess_values, ess)}{difference:7.3f}{ratios[name]:7.1f}",
                flush=True,
            )
    for kind, names in (("NUTS", [name for name in ratios if "nuts" in name]), ("of all", ratios)):
        best = min(names, key=ratios.get)
        print(f"Against the fastest {kind} ({best}): {ratios[best]:.1f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
