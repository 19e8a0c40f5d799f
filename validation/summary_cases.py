"""Fits two published tables of summaries, and exits with status 1 if a result misses its reference.

The directory must hold phq9_five_number.json and covid_age_meta.json. docs/reports.md explains both recipes.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

import steelyard as sy


@sy.model
def build_score_model(summary, top):
    fraction = sy.sample("fraction", sy.Uniform(0, 1))
    precision = sy.sample("precision", sy.LogNormal(1.5, 1))
    family = sy.BetaBinomial(top, fraction * precision, (1 - fraction) * precision)
    sy.observe(family, summary)
    sy.record("mean", family.mean())
    sy.record("sd", family.std())


@sy.model
def build_arm_model(summary):
    mean = sy.sample("mean", sy.Normal(60, 30))
    sd = sy.sample("sd", sy.LogNormal(np.log(12), 1))
    sy.observe(sy.Normal(mean, sd), summary)


@sy.model
def build_pooled_model(differences, errors):
    effect = sy.sample("effect", sy.Normal(0, 50))
    tau = sy.sample("tau", sy.HalfNormal(20))
    sy.observe(sy.Normal(effect, np.sqrt(tau**2 + errors**2)), differences)


def check_phq9(case):
    """Means and sds of depression scores from 0 to 27, from five-number summaries."""
    data = case["data"]
    columns = {0: "min", 0.25: "q1", 0.5: "med", 0.75: "q3", 1: "max"}
    fits = [
        sy.infer(
            build_score_model(sy.Summary(n, {q: data[name][i] for q, name in columns.items()}), 27), ess=1000, rng=i
        )
        for i, n in enumerate(data["n"])
    ]
    mean, sd = (
        np.mean([abs(f.mean(k) / true - 1) for f, true in zip(fits, data[k], strict=True)]) for k in ("mean", "sd")
    )
    print(f"PHQ-9, {len(fits)} rows: mean relative error {mean:.1%} for means (limit 5%), {sd:.1%} for sds (limit 7%)")
    return mean < 0.05 and sd < 0.07


def check_covid(case):
    """The difference in age between patients who died and who survived, from quartiles or mean and sd."""
    data, reference = case["data"], case["reference"]["mean_difference_MLN"]
    means, variances = np.empty((2, 2, len(data["n.g1"])))
    for group, i in np.ndindex(means.shape):
        n, q1, median, q3, mean, sd = (data[f"{k}.g{group + 1}"][i] for k in ("n", "q1", "med", "q3", "mean", "sd"))
        fit = sy.infer(build_arm_model(sy.Summary(n, {0.25: q1, 0.5: median, 0.75: q3}, mean, sd)), rng=[group, i])
        means[group, i], variances[group, i] = fit.mean("mean"), fit.std("mean") ** 2
    post = sy.infer(build_pooled_model(means[0] - means[1], np.sqrt(variances.sum(axis=0))), rng=0)
    print(
        f"COVID-19, {means.shape[1]} studies: difference {post.mean('effect'):.2f} ± {post.std('effect'):.2f}, "
        f"tau {post.mean('tau'):.2f} (reference {reference['est']:.2f} ± {reference['se']:.2f}, {reference['tau']:.2f})"
    )
    return abs(post.mean("effect") - reference["est"]) < reference["se"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    checks = {"phq9_five_number": check_phq9, "covid_age_meta": check_covid}
    failed = [name for name, check in checks.items() if not check(json.loads((directory / f"{name}.json").read_text()))]
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
