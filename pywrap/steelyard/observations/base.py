"""The base class of reports on a sample."""

from abc import ABC, abstractmethod
from typing import Any

from ..distributions import Distribution
from ..graph import Shape


class Report(ABC):
    """What was published about a sample, in place of its points."""

    @abstractmethod
    def build_log_terms(self, dist: Distribution) -> list[tuple[Any, Any]]:
        """Pairs (value, weights) whose weighted sums add up to the report's log-likelihood under `dist`.

        A value is a node, a float or an array. Its weights are a positive float, or a flat array with a
        positive entry for each element.
        """

    def get_counts_shape(self, dist: Distribution) -> Shape:
        """The shape of an `n` that holds a count for each entry. By default a report has a single weight."""
        return ()

    def scale_counts(self, counts: Any) -> "Report":
        """A copy with the weight of each entry multiplied by `counts`, which has the shape `get_counts_shape`."""
        raise NotImplementedError
