"""Log-likelihood terms that record which rows of a report they belong to."""

from typing import Any, NamedTuple

import numpy as np

from ..graph import broadcast_to, concat, take


class RowTerm(NamedTuple):
    """`value` has an entry for each row where `selected` is true, or equal rows share the entry at their `groups`."""

    value: Any
    selected: np.ndarray
    groups: np.ndarray | None = None

    def build_weighted_part(self, counts: np.ndarray) -> tuple[Any, Any]:
        """The value and its weights, as in `Report.build_log_terms`."""
        weights = counts[self.selected]
        weights = weights if self.groups is None else np.bincount(self.groups, weights)
        return self.value, float(weights[0]) if (weights == weights[0]).all() else weights

    def expand_to_rows(self) -> Any:
        """A flat value with an entry for every row, 0 in those that are not selected."""
        groups = np.arange(np.count_nonzero(self.selected)) if self.groups is None else self.groups
        entry_count = int(groups.max()) + 1
        indices = np.full(self.selected.size, entry_count)
        indices[np.flatnonzero(self.selected)] = groups
        return take(concat([broadcast_to(self.value, (entry_count,)), np.zeros(1)]), indices)
