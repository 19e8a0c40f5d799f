"""NumPyro's NUTS, BlackJAX's SMC and PyMC's SMC. Each gives a function from a seed to the posterior means."""

from functools import partial

# First, because importing the samplers starts JAX, which fixes the number of devices.
from .xla import jax

# isort: split
import blackjax
import numpy as np
import numpyro
from jax import numpy as jnp
from jax.flatten_util import ravel_pytree
from numpyro import distributions as dist
from numpyro import sample
from numpyro.infer import MCMC, NUTS, Predictive, init_to_median, util


def sample_coefficients(count):
    return sample("beta", dist.Normal(0, 2.5).expand([count]))


def logistic(x, y):
    # One softplus of signed rows is cheaper to differentiate than the Bernoulli density.
    numpyro.factor("y", -jnp.log(1 + jnp.exp((x * (1 - 2 * y)[:, None]) @ sample_coefficients(x.shape[1]))).sum())


def linear(x, y):
    sample("y", dist.Normal(x @ sample_coefficients(x.shape[1]), sample("sigma", dist.HalfNormal(2))), obs=y)


def linear_statistics(x, y):
    r = np.linalg.qr(np.column_stack([x, y]), mode="r")
    residuals, sigma = r[:, :-1] @ sample_coefficients(x.shape[1]) - r[:, -1], sample("sigma", dist.HalfNormal(2))
    numpyro.factor("y", -0.5 * residuals @ residuals / sigma**2 - len(y) * jnp.log(sigma))


def robust(x, y):
    sample("y", dist.StudentT(4, x @ sample_coefficients(x.shape[1]), sample("sigma", dist.HalfNormal(2))), obs=y)


def groups(noise, y):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfNormal(5))
    sample("y", dist.Normal(mu + tau * sample("z", dist.Normal(0, 1).expand([len(y)])), noise), obs=y)


def mixture(y):
    low, gap = sample("low", dist.Normal(0, 3)), sample("gap", dist.LogNormal(1, 0.5))
    sigma, share = sample("sigma", dist.LogNormal(0, 0.5).expand([2])), sample("share", dist.Beta(5, 5))
    first = jnp.log(share) + dist.Normal(low, sigma[0]).log_prob(y)
    numpyro.factor("y", jnp.logaddexp(first, jnp.log1p(-share) + dist.Normal(low + gap, sigma[1]).log_prob(y)).sum())


def intercepts(group, x, y):
    # Centred, as twenty points a group determine each intercept.
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfNormal(2))
    theta, slope = sample("theta", dist.Normal(mu, tau).expand([group.max() + 1])), sample("slope", dist.Normal(0, 2.5))
    sample("y", dist.Normal(theta[group] + slope * x, sample("sigma", dist.HalfNormal(2))), obs=y)


def get_numpyro_model(problem, suffix=""):
    return partial(globals()[problem.model.__name__ + suffix], *problem.data)


def map_over_cores(run):
    """Compile the whole of `run`, from a key to draws, and run one copy on each core."""
    parallel_run = jax.pmap(run)
    return lambda seed: jax.device_get(parallel_run(jax.random.split(jax.random.PRNGKey(seed), jax.device_count())))


def wrap_means(chains):
    return lambda seed: {name: draws.mean(axis=(0, 1)) for name, draws in chains(seed).items()}


def prepare_nuts_chains(problem, draws, warmup, statistics=False):
    def run(key):
        model = get_numpyro_model(problem, "_statistics" * statistics)
        kernel = NUTS(model, dense_mass=problem.dense, init_strategy=init_to_median)
        mcmc = MCMC(kernel, num_warmup=warmup, num_samples=draws // jax.device_count(), progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    return map_over_cores(run)


def prepare_nuts(problem, statistics):
    """5,000 draws, whose ESS is near that of `infer`, so that the warm-up is amortised equally."""
    return wrap_means(prepare_nuts_chains(problem, 5000, 400, statistics))


def prepare_blackjax_smc(problem, particles=2000, moves=15):
    """Adaptive tempering, with a random walk scaled to the particles' covariance at each stage."""
    model = get_numpyro_model(problem)
    prior = numpyro.handlers.block(model, hide=["y"])
    unconstrain = partial(util.unconstrain_fn, prior, (), {})
    unravel = ravel_pytree(jax.tree.map(lambda a: a[0], Predictive(prior, num_samples=1)(jax.random.PRNGKey(0))))[1]
    walk = blackjax.mcmc.random_walk

    def log_density(model, u):
        return -util.potential_energy(model, (), {}, unravel(u))

    def build_sampler(scale):
        return blackjax.adaptive_tempered_smc(
            partial(log_density, prior),
            lambda u: log_density(model, u) - log_density(prior, u),
            lambda key, state, density: walk.build_additive_step()(key, state, density, walk.normal(scale)),
            walk.init,
            {},
            blackjax.smc.resampling.systematic,
            target_ess=0.5,
            num_mcmc_steps=moves,
        )

    def advance_stage(carry):
        key, state = carry
        key, step_key = jax.random.split(key)
        scale = jnp.linalg.cholesky(jnp.cov(state.particles.T, aweights=state.weights) / state.particles.shape[1])
        return key, build_sampler(2 * scale).step(step_key, state)[0]

    def run(key):
        first, second, third = jax.random.split(key, 3)
        draws = Predictive(prior, num_samples=particles)(first)
        state = build_sampler(None).init(jax.vmap(lambda draw: ravel_pytree(unconstrain(draw))[0])(draws))
        _, state = jax.lax.while_loop(lambda carry: carry[1].tempering_param < 1, advance_stage, (second, state))
        resampled = state.particles[blackjax.smc.resampling.systematic(third, state.weights, particles)]
        return jax.vmap(lambda u: util.constrain_fn(prior, (), {}, unravel(u)))(resampled)

    return wrap_means(map_over_cores(run))


def prepare_pymc_smc(problem):
    """PyMC's defaults. It compiles on every call, from its cache on disk."""
    import pymc as pm

    x, y = problem.data
    with pm.Model() as model:
        eta = x @ pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        if problem.model.__name__ == "logistic":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.Normal("y", eta, pm.HalfNormal("sigma", 2), observed=y)

    def chains(seed):
        cores = jax.device_count()
        options = {"progressbar": False, "compute_convergence_checks": False}
        posterior = pm.sample_smc(model=model, chains=cores, cores=cores, random_seed=seed, **options).posterior
        return {name: draws.values for name, draws in posterior.items()}

    return wrap_means(chains)
