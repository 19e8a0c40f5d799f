"""Fits a Dagum distribution to the binned incomes of every US county, and compares with the Census's own figures.

The Census's figures describe the very households that were binned. So they are estimated twice: by the fitted
family's own median and Gini, and by keeping each bin's count and letting the family spread it within the bin. The
script fails unless every fit succeeds, and the second way's relative RMSE is under 3.5% for the Gini and 3% for the
median.
"""

import argparse
import json
import os
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special

import steelyard as sy

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from income_bins import Dagum, incomes

LIMITS = {"gini": 0.035, "median": 0.03}


def estimate_within_bins(edges, counts, a, scale, p):
    """The median and Gini of each row's households, with a Dagum distribution inside each bin."""
    family, fractions = Dagum(a[:, None], scale[:, None], p[:, None]), counts / counts.sum(axis=1, keepdims=True)
    a, scale, p, levels = family.a, family.scale, family.p, family.cdf(edges)
    cumulative_fractions = np.cumsum(np.pad(fractions, [(0, 0), (1, 0)]), axis=1)
    median = family.ppf(np.array([[np.interp(0.5, *row)] for row in zip(cumulative_fractions, levels, strict=True)]))[
        :, 0
    ]
    partial_means = (
        scale * p * special.beta(p + 1 / a, 1 - 1 / a) * special.betainc(p + 1 / a, 1 - 1 / a, levels ** (1 / p))
    )
    means = np.diff(partial_means) / np.diff(levels)
    income = fractions * means
    # Half the mean difference within a bin, taken as uniform, or as a Pareto tail in the open one.
    half_mean_differences = np.where(edges[1:] < np.inf, np.diff(edges) / 6, means / (2 * a - 1))
    lorenz = fractions * (2 * np.cumsum(income, axis=1) - income - fractions * half_mean_differences)
    return {"gini": 1 - lorenz.sum(axis=1) / income.sum(axis=1), "median": median}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="the directory that holds county_income.json")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, metavar="K", help="fit only every K-th county")
    options = parser.parse_args()
    if options.every < 1:
        parser.error("--every must be at least 1")
    case = json.loads((options.cases / "county_income.json").read_text(encoding="utf-8"))
    data = case["data"]
    edges = np.append(data["lower_edges"], np.inf)
    selection = slice(None, None, options.every)
    counties = zip(data["fips"][selection], data["counts"][selection], strict=True)
    models = {fips: partial(incomes, edges, row) for fips, row in counties}

    start_time, start_cpu_time = time.perf_counter(), sum(os.times()[:4])
    fits = sy.infer_many(models, rng=options.seed, keep="summaries")
    wall, cpu = time.perf_counter() - start_time, sum(os.times()[:4]) - start_cpu_time
    print(f"{len(fits):,} counties, {len(fits.errors)} failed; {wall:.1f} s, and {cpu:.1f} s of CPU")
    for fips, error in fits.errors.items():
        print(f"{fips}: {error}")
    if fits.errors:
        return "failed: some fits failed"

    table, failures = fits.summary(), []
    means = {name: table["mean"][table["quantity"] == name] for name in ("a - 1", "scale", "p", *LIMITS)}
    estimates = estimate_within_bins(
        edges, np.array(data["counts"][selection]), 1 + means["a - 1"], means["scale"], means["p"]
    )
    for name, limit in LIMITS.items():
        family_error, within_bin_error = (
            np.sqrt(np.mean((x[name] / case["reference"][name][selection] - 1) ** 2)) for x in (means, estimates)
        )
        errors = f"{family_error:.2%} from the family alone, {within_bin_error:.2%} within bins"
        print(f"{name}: relative RMSE {errors} (limit {limit:.1%})")
        failures += [name] * (not within_bin_error < limit)
    rows = table["quantity"] == "gini"
    ess, routes = table["ess"][rows], dict(Counter(table["route"][rows]))
    print(f"ESS: minimum {ess.min():,.0f}, median {np.median(ess):,.0f}; routes: {routes}")
    return f"failed: {', '.join(failures)}" if failures else 0


if __name__ == "__main__":
    sys.exit(main())
