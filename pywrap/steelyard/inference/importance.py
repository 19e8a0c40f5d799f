"""The classic method: draw from the prior, and weight by the likelihood."""

import warnings
from typing import Any

from ..errors import CollapseWarning
from ..modelling import Model
from ..random_streams import create_key
from ..results.arrays import as_count
from .posterior import DEFAULT_ESS, Posterior, create_posterior
from .prior_normalizer import normalize_prior
from .prior_sampling import weight_prior_draws

MAX_PARTICLES = 10**15
_MAX_NORMALIZER_ESS = 100_000


def importance(
    model: Model,
    particles: int,
    *,
    rng: Any = None,
    threads: int | None = None,
    keep: int | None = None,
    executor: Any = None,
) -> Posterior:
    """Draw `particles` from the prior, weight them by the likelihood, and normalise.

    Parameters
    ----------
    model : Model
    particles : int
        At most 10¹⁵, and without `keep` no more than fit in memory.
    rng : optional
        Whatever `numpy.random.default_rng` takes. One seed gives the same bytes on any threads or workers.
    threads : int, optional
        By default, as many as OMP_NUM_THREADS, the CPU affinity and the container's quota allow. With an
        executor it is the number for each task, and 1 by default.
    keep : int, optional
        Stream the particles in fixed memory, and return at most this many. They are distinct and properly
        weighted, and their `ess` and `mcse` are true. The evidence uses all the particles.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where to draw and weight the particles.

    Warns
    -----
    CollapseWarning
        If a few particles hold nearly all the weight. `infer` does not collapse.

    Examples
    --------
    >>> import steelyard as sy
    >>> @sy.model
    ... def coin():
    ...     sy.observe(sy.Binomial(4, sy.sample("theta", sy.Uniform(0, 1))), 1)
    >>> round(sy.importance(coin(), 100_000, rng=0).log_evidence, 1)
    -1.6
    >>> len(sy.importance(coin(), 10_000_000, rng=0, keep=1000))
    1000
    """
    particles, key = as_count(particles, "particles", MAX_PARTICLES), create_key(rng)
    keep = particles if keep is None else min(as_count(keep, "keep", MAX_PARTICLES), particles)

    result = weight_prior_draws(model, particles, keep, key, threads, executor)
    normalizer_ess = int(min(max(result.weights.totals.ess, DEFAULT_ESS), _MAX_NORMALIZER_ESS))
    posterior = create_posterior(normalize_prior(result, model, normalizer_ess, key, threads), model)
    if posterior.collapsed:
        ess = result.parent_diagnostics.ess if keep < particles else posterior.ess
        message = (
            f"the weights have collapsed: {particles:,} particles count as {ess:.1f}, so the estimates "
            "and their errors are unreliable. Use sy.infer, which adapts to the posterior"
        )
        warnings.warn(message, CollapseWarning, stacklevel=2)
    return posterior
