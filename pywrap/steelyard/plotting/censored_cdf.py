"""The empirical cdf of values that are known only to lie in intervals."""

import numpy as np

# The tolerance suffices for a plot. Operations are intervals times iterations.
_TOLERANCE, _MAX_ITERATIONS, _MAX_OPERATIONS = 1e-7, 5000, 2 * 10**8


def estimate_censored_cdf(
    lower: np.ndarray, upper: np.ndarray, counts: np.ndarray, discrete: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The corners of Turnbull's (1976) maximum likelihood estimate, as values and levels.

    With right censoring alone it is the Kaplan-Meier estimate. Joining the corners spreads each mass evenly
    over the interval in which the data do not locate it.
    """
    # A continuous value that is right-censored at t exceeds one that was observed at t.
    starts = lower if discrete else np.where(lower < upper, np.nextafter(lower, np.inf), lower)
    # Mass is needed only at the first upper bound that each interval reaches.
    uppers = np.unique(upper)
    atoms = uppers[np.unique(uppers.searchsorted(starts))]
    first, stop, size = atoms.searchsorted(starts), atoms.searchsorted(upper, "right"), len(atoms) + 1
    levels, fractions = np.linspace(0, 1, size), counts / counts.sum()
    for _ in range(min(_MAX_ITERATIONS, _MAX_OPERATIONS // len(counts) + 20)):
        # EM: each interval divides its fraction among its atoms, in proportion to their masses.
        rates = fractions / (levels[stop] - levels[first])
        multipliers = (np.bincount(first, rates, size) - np.bincount(stop, rates, size)).cumsum()[:-1]
        levels, previous_levels = np.append(0.0, (np.diff(levels) * multipliers).cumsum()), levels
        if np.abs(levels - previous_levels).max() < _TOLERANCE:
            break
    # The mass lies somewhere between an atom and the last lower bound before it.
    atom_starts = np.full(len(atoms), -np.inf)
    np.maximum.at(atom_starts, first, lower)
    values = np.column_stack([atom_starts, atoms]).ravel()
    finite = np.isfinite(values)
    return values[finite], levels.repeat(2)[1:-1][finite]
