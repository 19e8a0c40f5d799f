"""`infer`: the posterior and the evidence, without tuning."""

from typing import Any

from ..modelling import Model
from ..results.arrays import as_count
from .posterior import Posterior, fit_posterior

MAX_ESS = 10**8


def infer(
    model: Model,
    *,
    ess: int = 4000,
    rng: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    evidence: bool = True,
    resample: bool = True,
) -> Posterior:
    """The posterior and the evidence, with at least `ess` effective particles. It needs no tuning.

    It searches for the posterior's modes, and then takes the cheapest route that passes its checks: weighted prior
    draws, importance sampling from a fitted mixture, Hamiltonian Monte Carlo, or SMC. The result's `route` says which.
    Every particle returned satisfies the model's constraints.

    Parameters
    ----------
    model : Model
    ess : int, optional
    rng : optional
        Whatever `numpy.random.default_rng` takes. One seed gives the same bytes at any thread count.
    threads : int, optional
    progress : bool, optional
        Whether to show a progress bar. By default, long runs in a terminal or notebook do.
    evidence : bool, optional
        If false, skip work that only the evidence needs. `log_evidence` is then NaN, as it is under an improper
        prior.
    resample : bool, optional
        If true, the particles have equal weights and are in random order, so ``posterior[name].mean()`` is the
        posterior mean. If false, they keep the sampler's weights.

    Raises
    ------
    InferenceError
        If no route passes its checks within the budget of work, or the posterior is improper.

    Examples
    --------
    >>> import steelyard as sy
    >>> @sy.model
    ... def coin(heads, tosses):
    ...     sy.observe(sy.Binomial(tosses, sy.sample("theta", sy.Uniform(0, 1))), heads)
    >>> posterior = sy.infer(coin(178_078, 350_757), rng=0)
    >>> posterior.route, round(float(posterior["theta"].mean()), 3)
    ('proposal', 0.508)
    """
    ess = as_count(ess, "ess", MAX_ESS)
    return fit_posterior(model, ess, rng, threads, progress, evidence=evidence, resample=resample)
