"""The parameter sets and the points at which every family is tested."""

import numpy as np
import pytest

from distributions.families import FAMILIES

LEVELS = np.array([1e-9, 0.02, 0.3, 0.5, 0.77, 0.999])
DEEP_LEVELS = np.array([1e-300, 1e-120, 1e-30])
TAILS = ("cdf", "sf", "logcdf", "logsf")


def parametrize_cases(*kinds, condition=None):
    rows = [(family, p) for family in FAMILIES for kind in kinds for p in getattr(family, kind)]
    rows = [(family, p) for family, p in rows if condition is None or condition(family.build(*p))]
    ids = [f"{family.name}({','.join(f'{v:g}' for v in p)})" for family, p in rows]
    return pytest.mark.parametrize(("family", "parameters"), rows, ids=ids)


each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)


def filter_interior(dist, x):
    lower, upper = dist.support
    x = np.unique(x[np.isfinite(x)])
    return x[(x >= lower) & (x <= upper)] if dist.discrete else x[(x > lower + 1e-300) & (x < upper)]


def get_central_points(dist):
    return filter_interior(dist, dist.ppf(LEVELS))


def get_tail_points(dist):
    """From the centre to beyond where the tails underflow."""
    x = np.concatenate([dist.ppf(LEVELS), dist.ppf(DEEP_LEVELS), dist.isf(DEEP_LEVELS)])
    with np.errstate(all="ignore"):
        x = np.append(x, [x[6] * 1e-3, x[6] * 3, x[9] * 3, *dist.support])
    return filter_interior(dist, np.floor(x) if dist.discrete else x)
