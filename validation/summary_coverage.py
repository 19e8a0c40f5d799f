"""How often 95% intervals from a Summary or a Binned contain the true value, on simulated samples.

Priors are flat on a location and the log of a spread, and each posterior is summed on a grid. The exit status
is 1 if any coverage is outside 92 to 98%.

The "printed" reports are rounded to a number of decimals and have no `resolution`. Where rounding dominates the
sampling error, a fixed true value would be covered always or never, so it is drawn anew for each of their samples.
"""

import argparse
import sys
import zlib

import numpy as np

import steelyard as sy

# Each family as a function of two unbounded parameters, which are 0 in truth, and their errors at n = 1.
FAMILIES = {
    "Normal": (lambda a, b: sy.Normal(50 + 10 * a, 10 * np.exp(b)), (1.0, 0.7)),
    "LogNormal": (lambda a, b: sy.LogNormal(2 + a, np.exp(b)), (1.0, 0.7)),
    "Gamma": (lambda a, b: sy.Gamma(2 * np.exp(b), scale=5 * np.exp(a - b)), (0.7, 1.3)),
    "Weibull": (lambda a, b: sy.Weibull(1.5 * np.exp(b), 10 * np.exp(a)), (0.7, 0.8)),
    "LogNormal 2": (lambda a, b: sy.LogNormal(2 + 2 * a, 2 * np.exp(b)), (1.0, 0.7)),
    "Gamma 0.5": (lambda a, b: sy.Gamma(0.5 * np.exp(b), scale=20 * np.exp(a - b)), (1.4, 1.2)),
    "StudentT 3": (lambda a, b: sy.StudentT(3, 50 + 10 * a, 10 * np.exp(b)), (1.2, 1.0)),
    "NegativeBinomial": (lambda a, b: sy.NegativeBinomial(8 * np.exp(a), 1.5 * np.exp(b)), (0.9, 1.7)),
}
QUARTILES, RANGE = (0.25, 0.5, 0.75), (0, 0.5, 1)
FIVE, SEVEN = (0, 0.25, 0.5, 0.75, 1), (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)


def build_reporter(levels, moments="", step=None, rounding=np.rint):
    def build_summary(x, truth):
        values = np.quantile(x, levels)
        return sy.Summary(
            len(x),
            dict(zip(levels, values if step is None else step * rounding(values / step), strict=True)),
            mean=x.mean() if "mean" in moments else None,
            sd=x.std(ddof=1) if "sd" in moments else None,
            resolution=step,
        )

    return build_summary


def build_printed_reporter(levels, has_moments):
    """Quantiles rounded to integers, and the mean and sd to one decimal."""

    def build_summary(x, truth):
        moments = np.round([x.mean(), x.std(ddof=1)], 1) if has_moments else ()
        return sy.Summary(len(x), dict(zip(levels, np.quantile(x, levels).round(), strict=True)), *moments)

    return build_summary


def build_histogram(x, truth):
    edges = np.concatenate([[-np.inf], np.unique(truth.ppf([0.1, 0.3, 0.5, 0.7, 0.85, 0.95])), [np.inf]])
    return sy.Binned(edges, np.histogram(x, edges)[0])


REPORTS = {
    "3": build_reporter(QUARTILES),
    "3+": build_reporter(QUARTILES, "mean sd"),
    "5": build_reporter(FIVE),
    "5+": build_reporter(FIVE, "mean sd"),
    "7": build_reporter(SEVEN),
    "7+": build_reporter(SEVEN, "mean sd"),
    "bins": build_histogram,
    "+": build_reporter((), "mean sd"),
    "range": build_reporter(RANGE),
    "3 mean": build_reporter(QUARTILES, "mean"),
    "3 sd": build_reporter(QUARTILES, "sd"),
    "5 rounded": build_reporter(FIVE, step=2.0),
    "5 halves up": build_reporter(FIVE, step=2.0, rounding=lambda steps: np.floor(steps + 0.5)),
    "5+ rounded": build_reporter(FIVE, "mean sd", step=2.0),
    "3 printed": build_printed_reporter(QUARTILES, False),
    "+ printed": build_printed_reporter((), True),
    "5+ printed": build_printed_reporter(FIVE, True),
}
# How far the rounding of each printed report can move a parameter.
ROUNDING_RADII = {"3 printed": 0.6, "+ printed": 0.06, "5+ printed": 0.06}
TRUE_VALUE_RADIUS = 0.25
GRID_STEP = 0.18


def build_axis(standard_error, rounding_radius):
    """Offsets from the true value, and their cells' widths. That value is a cell edge, and cells widen away from it."""
    half_count = max(16, int(np.arcsinh(0.5 * rounding_radius / standard_error) / GRID_STEP) + 1)
    steps = GRID_STEP * (np.arange(2 * half_count) + 0.5 - half_count)
    return 2 * standard_error * np.sinh(steps), np.cosh(steps)


def estimate_coverage(family, n, report, replicates):
    """For each parameter, the fraction of equal-tailed 95% intervals that contain the true value."""
    create_family, errors = FAMILIES[family]
    offsets, widths = zip(
        *(build_axis(error / np.sqrt(n), ROUNDING_RADII.get(report, 0)) for error in errors), strict=True
    )
    a, b = (axis.ravel() for axis in np.meshgrid(*offsets, indexing="ij"))
    areas = np.outer(*widths).ravel()
    rng = np.random.default_rng(zlib.crc32(f"{family} {n} {report}".encode()))
    cdf_values = []
    for _ in range(replicates):
        true_a, true_b = rng.uniform(-TRUE_VALUE_RADIUS, TRUE_VALUE_RADIUS, 2) * (report in ROUNDING_RADII)
        truth = create_family(true_a, true_b)
        observed = REPORTS[report](truth.sample(n, rng), truth)
        logs = sy.log_likelihood(create_family(true_a + a, true_b + b), observed, threads=1)
        weights = areas * np.exp(logs - logs.max())
        cdf_values.append([weights[a < 0].sum() / weights.sum(), weights[b < 0].sum() / weights.sum()])
    return np.mean(abs(np.array(cdf_values) - 0.5) < 0.475, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES)[:4])
    parser.add_argument("--sizes", nargs="+", type=int, default=[20, 100, 1000])
    parser.add_argument("--reports", nargs="+", choices=REPORTS, default=list(REPORTS)[:7], help="+ is mean and sd")
    options = parser.parse_args()
    print("| Family | n |", " | ".join(options.reports), "|\n" + "|---" * (2 + len(options.reports)) + "|")
    results = []
    for family in options.families:
        for n in options.sizes:
            row = [100 * estimate_coverage(family, n, report, options.replicates) for report in options.reports]
            print(f"| {family} | {n} |", " | ".join(f"{a:.1f}, {b:.1f}" for a, b in row), "|", flush=True)
            results += row
    failure_count = np.count_nonzero(abs(np.array(results) - 95) > 3 + 1e-9)
    print(f"\nFrom {np.min(results):.1f} to {np.max(results):.1f}%; {failure_count} outside 92 to 98%.")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
