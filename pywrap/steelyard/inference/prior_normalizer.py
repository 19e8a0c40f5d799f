"""Divides the normalising constant of the statements with `prior=True` out of the evidence."""

import math
from typing import Any

from ..errors import InferenceError, ModelError
from ..graph import find_ancestors
from ..modelling import Model
from ..random_streams import create_generator
from ..results.fit_result import FitResult
from .routing import fit_model


def normalize_prior(result: FitResult, model: Model, ess: int, rng: Any, threads: int | None) -> FitResult:
    """The result, with the evidence of the normalised prior. The constant is the evidence of the prior part alone."""
    statements = model.get_prior_statements()
    if not statements or math.isnan(result.evidence.log_evidence):
        return result
    # The other unknowns integrate to 1. A prior depends on earlier unknowns only, so one backward pass finds all.
    required = {id(node) for node in find_ancestors(Model(model.name, statements).get_roots())}
    unknowns = []
    for unknown in reversed(model.unknowns):
        if id(unknown.node) in required:
            unknowns.append(unknown)
            required.update(map(id, find_ancestors([unknown.draw], lambda node: id(node) not in required)))
    prior = Model(model.name, [*reversed(unknowns), *statements])
    try:
        normalizer = fit_model(prior, ess, create_generator(rng, "prior normalizer"), threads, False).evidence
    except (InferenceError, ModelError) as error:
        raise type(error)(
            f"the prior, with only the statements that have prior=True, cannot be normalised: {error}"
        ) from error
    evidence = result.evidence._replace(
        log_evidence=result.evidence.log_evidence - normalizer.log_evidence,
        log_evidence_se=math.hypot(result.evidence.log_evidence_se, normalizer.log_evidence_se),
    )
    return result._replace(evidence=evidence)
