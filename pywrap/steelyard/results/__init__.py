"""Weighted samples: their statistics, diagnostics, plots, export and storage."""

from .pareto import pareto_k
from .plots import plot_forest
from .sample import WeightedSample
from .summary import SummaryTable
from .table import Table
from .weights import logsumexp, normalize, systematic_resample

__all__ = [
    "SummaryTable",
    "Table",
    "WeightedSample",
    "logsumexp",
    "normalize",
    "pareto_k",
    "plot_forest",
    "systematic_resample",
]
