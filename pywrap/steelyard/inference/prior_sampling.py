"""Importance sampling with the prior as the proposal."""

from typing import Any

from .._core.threads import get_thread_count
from ..density.failures import build_zero_weights_error
from ..density.likelihood import Likelihood
from ..graph import get_size
from ..memory import check_memory
from ..modelling import Model
from ..random_streams import Key
from ..results.fit_result import FitResult, create_fit_result
from .draws import draw_prior, get_unknown_inputs, name_values
from .refinement import run_with_refinement
from .streaming import Stream, thin_result
from .zero_weights import fill_undefined

# Quadrature is checked on the particles that a run returns, which takes at least this many.
_MIN_CHECKED_PARTICLES = 1024


def weight_prior_draws(
    model: Model, particles: int, keep: int, key: Key, threads: int | None = None, executor: Any = None
) -> FitResult:
    """At most `keep` of `particles` weighted prior draws, and the evidence of all. See `importance`."""
    thread_count = get_thread_count(threads)

    def run_at_level(likelihood: Likelihood) -> FitResult:
        width = 1 + sum([get_size(quantity.node) for quantity in model.quantities])
        retained_count = max(keep, min(_MIN_CHECKED_PARTICLES, particles)) if likelihood.approximate else keep
        if retained_count < particles:
            check_memory(retained_count, 5 * (width + 1), "ask for a smaller keep")
        else:
            check_memory(particles, width, "pass keep=k to stream them in fixed memory, and return only k")
        if retained_count == particles and executor is None:
            draws = draw_prior(likelihood, particles, key, thread_count)
        else:
            stream = Stream(likelihood, particles, key, thread_count if executor is None else threads or 1, executor)
            if retained_count < particles:
                if (kept := stream.collect_sample(retained_count, thread_count)) is None:
                    raise _build_zero_weights_error(likelihood, particles, key)
                return kept
            draws = stream.collect_all()
        if draws.totals.all_zero:
            raise _build_zero_weights_error(likelihood, particles, key)
        values = name_values(model, draws.arrays)
        fill_undefined(model, values, draws.log_weights, draws.totals.peak_index)
        return create_fit_result(values, draws.log_weights, route="prior", threads=thread_count, totals=draws.totals)

    result = run_with_refinement(model, run_at_level, particles)
    return thin_result(result, keep, key) if len(result.weights) > keep else result


def _build_zero_weights_error(likelihood: Likelihood, particles: int, key: Key) -> Exception:
    inputs = get_unknown_inputs(likelihood.model, draw_prior(likelihood, min(particles, 4096), key, 1).arrays)
    return build_zero_weights_error(likelihood, inputs, particles, "; if they are only rarely met, use sy.infer")
