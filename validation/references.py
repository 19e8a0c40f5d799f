"""Recomputes references.json: posterior moments by NumPyro's NUTS, for textbook models that quadrature cannot reach.

The models are written again here, non-centred, and share only their data with Steelyard's versions.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy import special

REFERENCES_PATH = Path(__file__).with_suffix(".json")
MIN_ESS = 10_000


def read_reference(name):
    """The stored mean and sd of each quantity."""
    moments = json.loads(REFERENCES_PATH.read_text())[name]["moments"]
    return {quantity: (np.array(mean), np.array(sd)) for quantity, (mean, sd) in moments.items()}


def simulate_exam_answers():
    """The pupil, the item and the mark of each answer."""
    rng = np.random.default_rng(14)
    pupil, item = np.indices((35, 12)).reshape(2, -1)
    return pupil, item, rng.binomial(1, special.expit(rng.normal(0, 1.2, 35)[pupil] - rng.normal(0, 1, 12)[item]))


def simulate_daily_returns():
    rng = np.random.default_rng(19)
    h = [-1.0]
    for shock in rng.normal(0, 0.6, 39):
        h.append(-1 + 0.9 * (h[-1] + 1) + shock)
    return rng.normal(0, np.exp(np.array(h) / 2))


def rasch(numpyro, dist, jax):
    pupil, item, correct = simulate_exam_answers()
    spread = numpyro.sample("spread", dist.HalfNormal(2))
    ability = spread * numpyro.sample("z", dist.Normal().expand([35]))
    difficulty = numpyro.sample("b", dist.Normal(0, 2).expand([12]))
    numpyro.sample("correct", dist.Bernoulli(logits=ability[pupil] - difficulty[item]), obs=correct)
    return {"spread": spread, "ability": ability, "difficulty": difficulty}


def stochastic_volatility(numpyro, dist, jax):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    phi = 2 * numpyro.sample("persistence", dist.Beta(20, 1.5)) - 1
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    shocks = sigma * numpyro.sample("z", dist.Normal().expand([40]))
    shocks = shocks.at[0].divide((1 - phi**2) ** 0.5)
    h = mu + jax.lax.scan(lambda last, shock: (phi * last + shock,) * 2, 0.0, shocks)[1]
    numpyro.sample("returns", dist.Normal(0, jax.numpy.exp(h / 2)), obs=simulate_daily_returns())
    return {"phi": phi, "sigma": sigma, "h": h}


def run_nuts(model, draws):
    # Imported here so that reading the stored answers needs no JAX.
    import jax
    import numpyro
    from numpyro import diagnostics, distributions, infer

    numpyro.enable_x64()

    def record_outputs():
        numpyro.deterministic("kept", model(numpyro, distributions, jax))

    nuts = infer.NUTS(record_outputs, target_accept_prob=0.99)
    mcmc = infer.MCMC(
        nuts, num_warmup=1000, num_samples=draws, num_chains=4, chain_method="vectorized", progress_bar=False
    )
    mcmc.run(jax.random.key(0), extra_fields=["diverging"])
    chains = {name: np.asarray(x) for name, x in mcmc.get_samples(group_by_chain=True)["kept"].items()}
    ess = min(diagnostics.effective_sample_size(x).min() for x in chains.values())
    r_hat = max(diagnostics.split_gelman_rubin(x).max() for x in chains.values())
    if ess < MIN_ESS or r_hat > 1.01:
        raise SystemExit(f"{model.__name__}: ESS {ess:.0f} and R-hat {r_hat:.3f}; raise --draws")
    return {
        "numpyro": numpyro.__version__,
        "draws": 4 * draws,
        "least_ess": round(ess),
        "divergences": int(mcmc.get_extra_fields()["diverging"].sum()),
        "moments": {name: np.round([x.mean((0, 1)), x.std((0, 1))], 4).tolist() for name, x in chains.items()},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=12_000, help="for each of four chains")
    draws = parser.parse_args().draws
    rows = [f'"{model.__name__}": {json.dumps(run_nuts(model, draws))}' for model in (rasch, stochastic_volatility)]
    REFERENCES_PATH.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
