"""The log-likelihood of users' own particles."""

from typing import Any

import numpy as np

from .._core.threads import get_thread_count
from ..density.likelihood import Likelihood
from ..distributions import as_distribution
from ..errors import ModelError
from ..graph import Node, as_array, compute_bounds, get_shape
from ..graph.node import suspend_trace
from ..modelling import Model, Term, build_likelihood_terms
from .quadrature_error import ValidationParticles
from .refinement import PILOT_PARTICLES, select_initial_level, select_level


def log_likelihood(dist: Any, value: Any, *, n: Any = 1, threads: int | None = None) -> Any:
    """`n` times the log-likelihood of `value`, for each of your own particles.

    Parameters
    ----------
    dist : distribution
        The parameters broadcast as in NumPy, and the first axis of their common shape holds the particles.
        Further axes are matched with those of the points. So in ``Normal(mu[:, None], sigma)`` each
        particle has its own mean and each point its own sigma.
    value : number, array, distribution or report
        As for `observe`.
    n : number or array, optional
    threads : int, optional

    Returns
    -------
    ndarray
        One entry for each particle; a float if no parameter is an array. For an observed distribution, the
        nodes are refined until the likeliest particles, and a typical one, are accurate.

    Examples
    --------
    >>> import steelyard as sy
    >>> np.exp(sy.log_likelihood(sy.Bernoulli([0.5, 0.1]), [1, 1, 0])).round(3)
    array([0.125, 0.009])
    """
    inputs: dict[Node, np.ndarray] = {}

    def create_particle_input(parameter: Any, event_ndim: int) -> Any:
        shape = get_shape(parameter)
        if type(parameter) is Node:
            raise ModelError("inside a model, write sy.observe(dist, value) or dist.logpdf(value)")
        if len(shape) - event_ndim < max(len(dist.batch_shape), 1):
            return parameter
        lengths.add(shape[0])
        if shape[0] == 1:
            return parameter[0] if len(shape) > 1 else float(parameter[0])
        array = np.require(parameter, float, "A") if parameter.dtype.kind == "f" else as_array(parameter)
        node = Node.input(f"parameter {len(inputs) + 1}", shape[1:], compute_bounds(array))
        inputs[node] = array.reshape(shape[0], node.size)
        return node

    lengths: set[int] = set()
    dist = as_distribution(dist)
    symbolic = dist.map_parameters(create_particle_input)
    if len(lengths - {1}) > 1:
        raise ModelError(f"log_likelihood: the parameters hold different numbers of particles, {sorted(lengths)}")
    particles = max(lengths - {1}, default=1)
    model = Model("log_likelihood", [Term("log_likelihood", None, *build_likelihood_terms(symbolic, value, n))])
    with suspend_trace():
        result = _evaluate_with_refinement(model, particles, inputs, get_thread_count(threads))
    return result if lengths else float(result[0])


def _evaluate_with_refinement(model: Model, particles: int, inputs: dict[Node, np.ndarray], threads: int) -> np.ndarray:
    likelihood = Likelihood(model, 0)
    # Of very many particles, an evenly spaced few choose the level first.
    step = max(particles // PILOT_PARTICLES, 1) if likelihood.approximate and particles > 8 * PILOT_PARTICLES else 1
    while True:
        selected_inputs = {node: array[::step] for node, array in inputs.items()}
        (result,) = likelihood.build_plan([likelihood.log_weight]).run(
            len(range(0, particles, step)), selected_inputs, threads=threads
        )
        max_value = result.max(initial=-np.inf)
        if max_value != max_value:
            index = np.argmax(result) * step
            raise ModelError(f"log_likelihood is NaN for particle {index}: its parameters are invalid")
        finer = likelihood
        if likelihood.approximate and np.isfinite(max_value):
            test_particles = ValidationParticles.from_log_likelihoods(result, selected_inputs)
            if step > 1:
                finer = select_initial_level(likelihood, test_particles, threads, particles)
            else:
                finer, _ = select_level(likelihood, test_particles, threads)
        if finer is likelihood and step == 1:
            return result
        likelihood, step = finer, 1
