"""Observed distributions, and reports on a sample."""

from .base import Report
from .binned import Binned
from .censored import Censored
from .empirical import Empirical
from .forecast import Forecast
from .given import build_given, is_observed_distribution, substitute_typical_givens
from .knots import PiecewiseUniform
from .sampler import Sampler
from .summaries import Summary

__all__ = [
    "Binned",
    "Censored",
    "Empirical",
    "Forecast",
    "PiecewiseUniform",
    "Report",
    "Sampler",
    "Summary",
    "build_given",
    "is_observed_distribution",
    "substitute_typical_givens",
]
