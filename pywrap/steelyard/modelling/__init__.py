"""The statements that models are written in, and the `Model` that they produce."""

from .callbacks import apply
from .model import Constraint, Model, Record, Term, Unknown, check_all_observed
from .observing import build_likelihood_terms, observe
from .statements import factor, given, record, require, sample
from .tracing import model

__all__ = [
    "Constraint",
    "Model",
    "Record",
    "Term",
    "Unknown",
    "apply",
    "build_likelihood_terms",
    "check_all_observed",
    "factor",
    "given",
    "model",
    "observe",
    "record",
    "require",
    "sample",
]
