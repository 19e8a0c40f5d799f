"""Tracks the pandas objects that meet in one term, whose indexes must not be in different orders."""

from typing import Any

from ..distributions import Distribution
from ..index_order import check_index_order


class AlignmentCheck:
    """Holds the pandas objects that have been converted for the next term, such as its covariates."""

    def __init__(self) -> None:
        self._by_length: dict[int, Any] = {}
        self._is_term_complete = False
        self._observed: list[Any] | None = None

    def add(self, data: Any) -> None:
        """Register a Series or a DataFrame that is being converted to an array."""
        if self._observed is not None:
            self._observed.append(data)
            return
        # The earlier covariates are kept until now, since several terms may use one linear predictor.
        if self._is_term_complete:
            self._by_length, self._is_term_complete = {}, False
        check_index_order(self._by_length.setdefault(len(data), data), data)

    def begin_observation(self) -> None:
        self._observed = []

    def end_term(self, dist: Distribution | None = None) -> None:
        """Check the observed values and their counts. Their order is irrelevant if they share their parameters."""
        observed, self._observed, self._is_term_complete = self._observed or [], None, True
        for data in observed:
            check_index_order(observed[0], data)
            if dist is not None and dist.batch_shape:
                check_index_order(self._by_length.get(len(data), data), data)
