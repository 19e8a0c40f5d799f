"""A model with its reference answer, and the errors of a posterior against that answer."""

from typing import Any, NamedTuple

import numpy as np

import steelyard as sy


class TailMass(NamedTuple):
    """The posterior probability that a scalar quantity is below `threshold`."""

    name: str
    threshold: float
    probability: float


class Problem(NamedTuple):
    """A model and its reference answer."""

    model: sy.Model
    # Maps a quantity's name, or an element's, to its mean and sd.
    moments: dict[str, tuple[Any, Any]]
    log_evidence: float | None = None
    tail_masses: tuple[TailMass, ...] = ()
    # The least effective sample size of a Monte Carlo reference. Its error is not counted as bias.
    reference_ess: float = np.inf
    log_evidence_tolerance: float = 0.1
    # Quantities whose fourth moment is so large that no sample of a few thousand estimates their sd within 10%.
    heavy_tailed_names: tuple[str, ...] = ()


def register_problem(table, function):
    """Add a factory of a `Problem` to `table`. `function` is a model body that returns the other fields in order."""

    def build_problem():
        answer = []
        model = sy.model(lambda: answer.extend(function()))()
        return Problem(model, *answer)

    table[function.__name__] = build_problem
    return build_problem


def compute_errors(posterior, problem):
    """The largest error of a mean in sds, the largest relative error of an sd, and the error of the log evidence."""
    mean_errors, sd_errors = [0.0], [0.0]
    for name, (mean, sd) in problem.moments.items():
        mean_errors.append(np.max(np.abs(posterior.mean(name) - mean) / sd))
        if name.split("[")[0] not in problem.heavy_tailed_names:
            sd_errors.append(np.max(np.abs(posterior.std(name) / sd - 1)))
    evidence_error = 0.0 if problem.log_evidence is None else abs(posterior.log_evidence - problem.log_evidence)
    return np.max(mean_errors), np.max(sd_errors), evidence_error


def compute_tail_error(posterior, problem):
    """The largest error of a tail mass, rescaled to the binomial standard error of a mass of 5%."""
    errors = [
        abs(posterior.probability(posterior[name] < threshold) - probability)
        * np.sqrt(0.05 * 0.95 / (probability * (1 - probability)))
        for name, threshold, probability in problem.tail_masses
    ]
    return max(errors, default=0.0)


def compute_z_scores(posterior, problem):
    """Maps each estimate's label to its error and to the reference's standard error, both in reported standard errors.

    References are stored to a few digits or come from a grid, so each has an error of at least 0.001 sd.
    """
    relative_error = np.hypot(problem.reference_ess**-0.5, 0.001)
    estimates = {
        name: (posterior.mean(name) - mean, sd * relative_error, posterior.mcse(name))
        for name, (mean, sd) in problem.moments.items()
    }
    for name, threshold, probability in problem.tail_masses:
        is_below, sd = posterior[name] < threshold, np.sqrt(probability * (1 - probability))
        # The reported error of a small mass shrinks with its estimate, which would skew the score.
        error, estimated_sd = posterior.probability(is_below) - probability, posterior.std(is_below)
        mcse = sd * (posterior.mcse(is_below) / estimated_sd if estimated_sd else posterior.ess**-0.5)
        estimates[f"P({name} < {threshold:.4g})"] = error, sd * relative_error, mcse
    if problem.log_evidence is not None:
        error = posterior.log_evidence - problem.log_evidence
        estimates["log Z"] = error, relative_error, posterior.log_evidence_se
    return {
        label: np.reshape(np.broadcast_arrays(error, reference_error), (2, -1)) / np.maximum(np.ravel(mcse), 1e-12)
        for label, (error, reference_error, mcse) in estimates.items()
    }
