"""The hierarchical models in NumPyro and in PyMC for nutpie, each written once against a small common interface.

Each sampler runs one chain on each core. For radon, irt_2pl and rats, `FORMS` holds the parameterisation that gave
NumPyro the most effective draws per gradient on the reference data; lsat has only one. In election88 the effects with
few levels are non-centred, the mass matrix is correlated, and equal rows are merged into binomial counts.
"""

import time
from functools import partial
from typing import NamedTuple

# First, because importing the samplers starts JAX, which fixes the number of devices.
from .xla import jax

# isort: split
import numpy as np
import numpyro
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

from case_models import build_election_design, expand_lsat_answers
from cases import WIDE_PRIOR_SDS
from harness import scale_size

WARMUP_COUNT, DRAW_COUNT = scale_size(400, 100), scale_size(1000, 100)
STANDARDIZED_SUFFIX = "_standardized"


class Form(NamedTuple):
    noncentred_names: tuple[str, ...] = ()
    # Whether the mass matrix has off-diagonal terms: dense in NumPyro, and low-rank in nutpie.
    is_correlated: bool = False


FORMS = {
    "radon": Form(),
    "lsat": Form(),
    "irt_2pl": Form(("theta",)),
    "rats": Form(),
    "election88": Form(("a", "b", "c", "e"), is_correlated=True),
}


class Library:
    """What the models call. A subclass gives `sample`, `record`, `factor`, `exp`, `log` and `softplus`."""

    def __init__(self, form):
        self.form = form

    def sample_effects(self, name, mean, sd, size):
        if name not in self.form.noncentred_names:
            return self.sample(name, "Normal", mean, sd, size=size)
        return self.record(name, mean + sd * self.sample(name + STANDARDIZED_SUFFIX, "Normal", 0.0, 1.0, size=size))

    def observe_binary(self, logits, answers):
        # One softplus of signed logits is cheaper to differentiate than the Bernoulli density.
        self.factor(-self.softplus((1.0 - 2 * answers) * logits).sum())


class NumPyro(Library):
    record, factor = staticmethod(numpyro.deterministic), staticmethod(partial(numpyro.factor, "y"))
    exp, log, softplus = map(staticmethod, (jax.numpy.exp, jax.numpy.log, jax.nn.softplus))

    def sample(self, name, family, *parameters, size=None):
        dist = getattr(numpyro.distributions, family)(*parameters)
        return numpyro.sample(name, dist.expand([size]) if size else dist)


class PyMC(Library):
    def __init__(self, form):
        import pymc

        super().__init__(form)
        self.pymc, self.record, self.factor = pymc, pymc.Deterministic, partial(pymc.Potential, "y")
        self.exp, self.log, self.softplus = pymc.math.exp, pymc.math.log, pymc.math.log1pexp

    def sample(self, name, family, *parameters, size=None):
        # Chains start around these values. The default for a wide prior is its scale, far from any posterior.
        return getattr(self.pymc, family)(name, *parameters, shape=size, initval=None if family == "Normal" else 1.0)


def define_lines(library, y, x, group, group_count, mean_sd, scale_sd):
    effects = []
    for name in ("alpha", "beta"):
        mean = library.sample(f"mu_{name}", "Normal", 0.0, mean_sd)
        sd = library.sample(f"sigma_{name}", "HalfNormal", scale_sd)
        effects.append(library.sample_effects(name, mean, sd, group_count)[group])
    sigma, residuals = library.sample("sigma_y", "HalfNormal", scale_sd), effects[0] + effects[1] * x - y
    library.factor(-0.5 * (residuals**2).sum() / sigma**2 - len(y) * library.log(sigma))


def define_radon(library, log_radon, floor_measure, county_idx, J, **_):
    define_lines(library, log_radon, 1.0 * floor_measure, county_idx - 1, J, 10.0, 1.0)


def define_rats(library, y, x, xbar, rat, N, **_):
    define_lines(library, 1.0 * y, 1.0 * x - xbar, rat - 1, N, 100.0, WIDE_PRIOR_SDS["rats"])


def define_lsat(library, response, culm, **_):
    answers = expand_lsat_answers(response, culm)
    alpha = library.sample("alpha", "Normal", 0.0, 100.0, size=answers.shape[1])
    theta = library.sample("theta", "Normal", 0.0, 1.0, size=len(answers))
    library.observe_binary(library.sample("beta", "HalfNormal", 100.0) * theta - alpha[:, None], answers.T.copy())


def define_irt_2pl(library, y, **_):
    sigma_theta, sigma_a, sigma_b = (library.sample(f"sigma_{k}", "HalfCauchy", 2.0) for k in ("theta", "a", "b"))
    theta = library.sample_effects("theta", 0.0, sigma_theta, y.shape[1])
    a = library.record("a", library.exp(library.sample_effects("log_a", 0.0, sigma_a, len(y))))
    b = library.sample_effects("b", library.sample("mu_b", "Normal", 0.0, 5.0), sigma_b, len(y))
    library.observe_binary(a[:, None] * (theta - b[:, None]), y)


def define_election88(library, y, **data):
    design, groupings = build_election_design(**data)
    covariates = np.column_stack([design, *(indices for indices, _ in groupings.values())])
    _, rows, row_indices, trials = np.unique(
        covariates, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    # PyMC's matrix product would get a non-contiguous operand here, which is slow in Numba.
    beta = library.sample("beta", "Normal", 0.0, 100.0, size=design.shape[1])
    logits = (beta[:, None] * design[rows].T.copy()).sum(axis=0)
    for name, (indices, size) in groupings.items():
        sd = library.sample(f"sigma_{name}", "Uniform", 0.0, 100.0)
        logits = logits + library.sample_effects(name, 0.0, sd, size)[indices[rows]]
    library.factor((np.bincount(row_indices, y) * logits - 1.0 * trials * library.softplus(logits)).sum())


MODELS = {
    "radon": define_radon,
    "lsat": define_lsat,
    "irt_2pl": define_irt_2pl,
    "rats": define_rats,
    "election88": define_election88,
}


def summarize_chains(chains):
    """The mean, sd and ESS of the unknowns of the centred model, from arrays of shape (chains, draws, ...)."""
    return {
        name: (draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)), effective_sample_size(draws))
        for name, draws in chains.items()
        if not name.endswith((STANDARDIZED_SUFFIX, "__")) and name != "log_a"
    }


def prepare_numpyro(name, data):
    def run_chain(key):
        model = partial(MODELS[name], NumPyro(FORMS[name]), **data)
        kernel = NUTS(model, dense_mass=FORMS[name].is_correlated)
        mcmc = MCMC(kernel, num_warmup=WARMUP_COUNT, num_samples=DRAW_COUNT, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    keys = jax.random.split(jax.random.PRNGKey(0), jax.device_count())
    compiled = jax.pmap(run_chain).lower(keys).compile()

    def run_chains():
        start_time = time.perf_counter()
        chains = jax.device_get(compiled(keys))
        return time.perf_counter() - start_time, summarize_chains(chains)

    return run_chains


def prepare_nutpie(name, data):
    import nutpie

    library = PyMC(FORMS[name])
    with library.pymc.Model() as model:
        MODELS[name](library, **data)
    sample = partial(
        nutpie.sample,
        nutpie.compile_pymc_model(model),
        chains=jax.device_count(),
        cores=jax.device_count(),
        seed=0,
        save_warmup=False,
        progress_bar=False,
        low_rank_modified_mass_matrix=FORMS[name].is_correlated,
    )
    # The first call imports the libraries that convert the trace.
    sample(tune=10, draws=10, maxdepth=2)

    def run_chains():
        start_time = time.perf_counter()
        posterior = sample(tune=WARMUP_COUNT, draws=DRAW_COUNT).posterior
        return time.perf_counter() - start_time, summarize_chains({key: x.values for key, x in posterior.items()})

    return run_chains
