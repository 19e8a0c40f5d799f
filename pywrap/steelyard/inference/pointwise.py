"""The log-likelihood of each observation, evaluated in chunks of bounded size."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._core.threads import get_thread_count
from ..compiler import Plan
from ..density.likelihood import Likelihood
from ..errors import ModelError
from ..graph import Node, as_value, broadcast_to, concat, push_down_index, suspend_trace, take
from ..memory import check_memory
from ..modelling import Model, Term, build_likelihood_terms
from ..observations import Censored, Report
from ..observations.points import select_points
from ..results import WeightedSample
from .observed_terms import (
    Inputs,
    draw_inputs,
    format_row_label,
    get_inputs,
    get_row_counts,
    get_term_labels,
    select_observations,
)
from .quadrature_error import ValidationParticles
from .refinement import select_level

# 32 MB of float64.
_MAX_CHUNK_VALUES = 2**22
_MAX_CHUNK_ROWS = 1024
_VALIDATION_DRAW_COUNT = 256


class PointwiseLikelihood:
    """The rows of some `observe` statements, in order. Masked points and those with n = 0 are not rows."""

    def __init__(self, sample: WeightedSample, model: Model, name: str | None) -> None:
        if any(term.is_derived and term.prior is False for term in model.terms):
            raise ModelError(
                "update has merged the earlier observations, so they have no pointwise log-likelihood; "
                "fit all the data in one call of infer"
            )
        self.model, self.terms = model, select_observations(model, name)
        if not self.terms:
            raise ModelError("the model has no observations, so it has no pointwise log-likelihood; use sy.observe")
        self.counts = [get_row_counts(term) for term in self.terms]
        self.indices = [np.flatnonzero(counts) for counts in self.counts]
        self.offsets = np.cumsum([0, *map(len, self.indices)])
        self.row_count = int(self.offsets[-1])
        with suspend_trace():
            self._values = [_build_rows(sample, model, *pair) for pair in zip(self.terms, self.counts, strict=True)]

    @cached_property
    def labels(self) -> list[str]:
        parts = zip(self.terms, get_term_labels(self.terms), self.indices, self.counts, strict=True)
        return [
            format_row_label(term, label, i, n.shape) for term, label, indices, n in parts for i in indices.tolist()
        ]

    def build_values(self, rows: np.ndarray) -> Any:
        """A vector with the log-likelihood of each of `rows`, which increase."""
        pieces, starts = [], rows.searchsorted(self.offsets)
        for index in np.flatnonzero(np.diff(starts)):
            value, indices = self._values[index], rows[starts[index] : starts[index + 1]] - self.offsets[index]
            piece = push_down_index(value, indices) if type(value) is Node and value.size > 1 else None
            pieces.append(take(value, indices) if piece is None else piece)
        return concat(pieces) if len(pieces) > 1 else pieces[0]

    def split_rows(self, rows: np.ndarray, particle_count: int) -> list[np.ndarray]:
        size = min(max(_MAX_CHUNK_VALUES // particle_count, 1), _MAX_CHUNK_ROWS)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def evaluate_chunks(self, inputs: Inputs, particle_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Row indices, and their log-likelihoods with particles on the first axis."""
        for rows in self.split_rows(np.arange(self.row_count), particle_count):
            yield rows, Plan([self.build_values(rows)]).run(particle_count, inputs, threads=get_thread_count())[0]

    def remove_row(self, row: int) -> Model:
        """The model without one observation."""
        index = int(self.offsets.searchsorted(row, "right")) - 1
        term, replacement = self.terms[index], []
        if len(self.indices[index]) > 1:
            counts = self.counts[index].copy()
            counts.flat[self.indices[index][row - self.offsets[index]]] = 0.0
            if isinstance(term.observed, Report):
                # The report has its own counts, which these multiply.
                counts = (counts > 0) * (float(np.ravel(term.n)[0]) if np.size(term.n) == 1 else 1.0)
            parts, _, observed = build_likelihood_terms(term.dist, term.observed, counts)
            replacement = [term._replace(parts=parts, observed=observed, n=counts)]
        statements = [new for old in self.model.statements for new in (replacement if old is term else [old])]
        return Model(self.model.name, statements)


def _build_rows(sample: WeightedSample, model: Model, term: Term, counts: np.ndarray) -> Any:
    dist, observed, is_used = term.dist, term.observed, np.asarray(counts > 0)
    assert dist is not None
    weights = counts[is_used]
    if isinstance(observed, Censored):
        values = sum((part.expand_to_rows() for part in observed.build_row_terms(dist)), np.zeros(counts.size))
        values = take(values, np.flatnonzero(is_used))
    elif isinstance(observed, Report):
        return _build_sums(sample, model, [term])
    elif is_used.all():
        values = broadcast_to(as_value(dist.logpdf(observed)), counts.shape).reshape(-1)
    else:
        points = broadcast_to(observed, counts.shape + dist.event_shape)[is_used]
        values = broadcast_to(as_value(select_points(dist, is_used).logpdf(points)), weights.shape)
    if type(values) is Node and values.depends_on_given:
        rows = [term._replace(parts=((values[index], weight),)) for index, weight in enumerate(weights.tolist())]
        return _build_sums(sample, model, rows)
    return values if (weights == 1).all() else values * weights


def _build_sums(sample: WeightedSample, model: Model, terms: list[Term]) -> Any:
    """Each term's log-likelihood, with its `given`s averaged by a rule that is accurate over the posterior."""
    likelihood = Likelihood(Model(model.name, terms), 0)
    if likelihood.approximate:
        inputs = draw_inputs(sample, model, _VALIDATION_DRAW_COUNT)
        particles = ValidationParticles.from_log_likelihoods(np.zeros(_VALIDATION_DRAW_COUNT), inputs)
        while (finer := select_level(likelihood, particles, get_thread_count())[0]) is not likelihood:
            likelihood = finer
    return concat([broadcast_to(value, (1,)) for _, value in likelihood.terms])


def compute_log_likelihood(sample: WeightedSample, model: Model, name: str | None) -> np.ndarray:
    """See `Posterior.compute_log_likelihood`."""
    pointwise = PointwiseLikelihood(sample, model, name)
    check_memory(len(sample), pointwise.row_count, "resample the posterior first; compute_loo does not need this array")
    result = np.empty((len(sample), pointwise.row_count), order="F")
    for rows, values in pointwise.evaluate_chunks(get_inputs(sample, model), len(sample)):
        result[:, rows[0] : rows[-1] + 1] = values
    return result
