"""A digest of the data behind an evidence, from which `compare` decides whether two evidences are comparable."""

import math
from typing import NamedTuple

# Checksums are sums of about as many terms in [-0.5, 0.5] as there are observations, each rounded in float64.
_RELATIVE_TOLERANCE = 1e-12


class DataDigest(NamedTuple):
    """It does not depend on the order of the observations, or on how they are split over statements.

    Attributes
    ----------
    counts : dict of str to float
        The number of observations of each kind, such as "points".
    checksum : float
        The sum of the observations' hashes, each times its count.
    opaque_count : float
        The number of observations whose values are inside an expression, as in a `factor`; inf if it is not known.
    has_events : bool
        Whether a constraint is declared to be an observation.
    undeclared_labels : tuple of str
        The labels of some factors and constraints without `prior=`.
    undeclared_checksum : float
        A hash of all such statements and of the priors that determine their normalising constant.
    """

    counts: dict[str, float]
    checksum: float = 0.0
    opaque_count: float = 0.0
    has_events: bool = False
    undeclared_labels: tuple[str, ...] = ()
    undeclared_checksum: float = 0.0

    @property
    def total_count(self) -> float:
        return sum(self.counts.values())

    def describe(self) -> str:
        parts = [f"{count:,.10g} {kind}" for kind, count in self.counts.items()]
        if self.opaque_count:
            count = f"{self.opaque_count:,.10g} " if self.opaque_count < math.inf else ""
            parts.append(f"{count}values inside expressions")
        return " and ".join(parts) or "nothing"


def have_same_undeclared_statements(first: DataDigest, second: DataDigest) -> bool:
    """Whether the normalising constant of the statements without `prior=` cancels from the Bayes factor."""
    return math.isclose(first.undeclared_checksum, second.undeclared_checksum, rel_tol=_RELATIVE_TOLERANCE)


def describe_data_difference(first: DataDigest, second: DataDigest) -> str | None:
    """How the data differ, or None if no difference can be shown."""
    if first.has_events != second.has_events:
        return f"only the {'first' if first.has_events else 'second'} observed an event, by require(..., prior=False)"
    same_counts = first.counts.keys() == second.counts.keys() and all(
        _is_close(count, second.counts[kind]) for kind, count in first.counts.items()
    )
    if same_counts and abs(first.checksum - second.checksum) > _RELATIVE_TOLERANCE * first.total_count:
        return f"each observed {first.describe()}, but the values differ, as those of y and log(y) would"
    smaller, larger = sorted((first, second), key=lambda digest: digest.total_count)
    if same_counts:
        is_consistent = bool(first.opaque_count) == bool(second.opaque_count)
    else:
        # The expressions of one model may hold what the other observes directly.
        is_consistent = smaller.opaque_count > 0 and not _is_close(smaller.total_count, larger.total_count)
    totals = [digest.total_count + digest.opaque_count for digest in (first, second)]
    if is_consistent and (math.inf in totals or _is_close(*totals)):
        return None
    return f"the first observed {first.describe()}, and the second {second.describe()}"


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_RELATIVE_TOLERANCE)
