"""A new process to the first New York posterior: `python new_york.py SIDE` prints the mean of mu.

Each side imports only what it needs. The peers are given the mean and variance of log z, and aim at an effective
sample size of about 4,000.
"""

import sys

import numpy as np

MEAN, SD, N = 19667, 142218, 100
LEVELS, TOWNS = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], [164, 308, 891, 2081, 6049, 25130, 1424815]


def run_steelyard():
    import steelyard as sy

    @sy.model
    def towns():
        m, s2 = sy.sample("m", sy.Normal(MEAN, SD / N**0.5)), sy.sample("s2", sy.InverseGamma(N / 2, N / 2 * SD**2))
        sy.require(m > 0)
        sigma = np.sqrt(np.log1p(s2 / m**2))
        mu = sy.record("mu", np.log(m) - sigma**2 / 2)
        sy.observe(sy.LogNormal(mu, sigma), sy.PiecewiseUniform(LEVELS, TOWNS), n=N)

    return sy.infer(towns(), rng=0).mean("mu")


def compute_terms(xp, m, s2):
    """mu and the log-likelihood, from m in prior sds and s2 in units of SD²."""
    z, density = np.array(TOWNS), np.diff(LEVELS) / np.diff(TOWNS)
    log_mean = density @ np.diff(z * (np.log(z) - 1))
    log_variance = density @ np.diff(z * ((np.log(z) - 1) ** 2 + 1)) - log_mean**2
    variance = xp.log(1 + s2 * N / m**2)
    mu = xp.log(m * SD / N**0.5) - variance / 2
    return mu, -N / 2 * (xp.log(variance) + (log_variance + (log_mean - mu) ** 2) / variance)


CENTRE = MEAN / (SD / N**0.5)


def run_numpy():
    rng = np.random.default_rng(0)
    m, s2 = rng.normal(CENTRE, 1, 30_000), N / 2 / rng.gamma(N / 2, size=30_000)
    mu, log_weights = compute_terms(np, m[m > 0], s2[m > 0])
    return np.average(mu, weights=np.exp(log_weights - log_weights.max()))


def build_jax_density():
    import jax

    jax.config.update("jax_enable_x64", True)

    def log_density(u):
        m, s2 = jax.numpy.exp(u)
        return compute_terms(jax.numpy, m, s2)[1] - (m - CENTRE) ** 2 / 2 + u[0] - N / 2 * (u[1] + 1 / s2)

    return jax, log_density


def run_numpyro():
    jax, log_density = build_jax_density()
    from numpyro.infer import MCMC, NUTS

    # One chain, as compiling takes far longer than sampling.
    mcmc = MCMC(NUTS(potential_fn=lambda u: -log_density(u)), num_warmup=500, num_samples=5000, progress_bar=False)
    mcmc.run(jax.random.key(0), init_params=np.zeros(2))
    return compute_terms(np, *np.exp(mcmc.get_samples()).T)[0].mean()


def run_blackjax():
    jax, log_density = build_jax_density()
    import blackjax

    (state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, log_density).run(jax.random.key(0), np.zeros(2), 500)
    nuts = blackjax.nuts(log_density, **tuned)
    _, (states, _) = blackjax.util.run_inference_algorithm(jax.random.key(1), nuts, 5000, initial_state=state)
    return compute_terms(np, *np.exp(states.position).T)[0].mean()


def run_pymc():
    import pymc as pm

    with pm.Model():
        m, s2 = pm.TruncatedNormal("m", CENTRE, 1, lower=0), pm.InverseGamma("s2", N / 2, N / 2)
        pm.Potential("towns", compute_terms(pm.math, m, s2)[1])
        draws = pm.sample_smc(2000, chains=2, random_seed=0, progressbar=False, compute_convergence_checks=False)
    return compute_terms(np, draws.posterior["m"].values, draws.posterior["s2"].values)[0].mean()


if __name__ == "__main__":
    print(globals()[f"run_{sys.argv[1]}"]())
