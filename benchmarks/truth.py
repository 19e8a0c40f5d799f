"""Rewrite truth.json, the posterior means and sds of the inference rows, independently of Steelyard.

A short run of NUTS shapes a Student t proposal, and two million of its draws are weighted by NumPyro's density.
"""

import json
from functools import partial

import numpy as np
from scipy import special, stats

from jobs.inference import PROBLEMS, TRUTH, Problem
from peers.samplers import get_numpyro_model, jax, prepare_nuts_chains, ravel_pytree, util


def compute_moments(problem: Problem) -> dict:
    model = get_numpyro_model(problem)
    pilot = {
        name: draws.reshape(-1, *draws.shape[2:]) for name, draws in prepare_nuts_chains(problem, 4000, 400)(0).items()
    }
    unravel = ravel_pytree({name: draws[0] for name, draws in pilot.items()})[1]
    unconstrained = jax.vmap(lambda draw: ravel_pytree(util.unconstrain_fn(model, (), {}, draw))[0])(pilot)
    proposal = stats.multivariate_t(
        unconstrained.mean(axis=0), np.cov(unconstrained.T), df=max(unconstrained.shape[1], 6), seed=0
    )

    def evaluate_draw(u: np.ndarray) -> tuple:
        return -util.potential_energy(model, (), {}, unravel(u)), util.constrain_fn(model, (), {}, unravel(u))

    draws = proposal.rvs(2_000_000)
    log_densities, values = jax.device_get(jax.jit(partial(jax.lax.map, evaluate_draw, batch_size=200))(draws))
    # The density's formulas overflow only where it is negligible.
    weights = special.softmax(np.nan_to_num(log_densities, nan=-np.inf) - proposal.logpdf(draws))

    def summarize_draws(x: np.ndarray) -> dict:
        squares = (x - weights @ x) ** 2
        columns = {"mean": weights @ x, "sd": np.sqrt(weights @ squares)}
        ess = np.min(weights @ squares / (weights**2 @ squares))
        return {name: np.round(value, 6).tolist() for name, value in columns.items()} | {"ess": int(ess)}

    return {name: summarize_draws(x) for name, x in values.items()}


if __name__ == "__main__":
    lines = []
    for name, problem in PROBLEMS.items():
        lines.append(json.dumps({name: compute_moments(problem)}, ensure_ascii=False)[1:-1])
        TRUTH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
