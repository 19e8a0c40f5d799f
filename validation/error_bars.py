"""Measures the coverage of ±2 standard errors from `infer`, and fails unless it is from 90 to 99%.

A vector's row pools its entries. `z` is the root mean square of error / standard error, which should be near 1.
"""

import argparse
import sys

import numpy as np

import steelyard as sy
from hard_posteriors import HARD_POSTERIORS
from large_gaussians import LARGE_GAUSSIANS
from problems import PROBLEMS
from steelyard.density.likelihood import get_likelihood
from steelyard.density.log_density import get_log_density
from steelyard.inference.draws import name_values
from steelyard.samplers.context import RunContext
from steelyard.samplers.smc import run_smc
from textbook import TEXTBOOK

# Each has an exact answer: the error of a NUTS reference would count against the error bars.
DEFAULT_ROUTE_PROBLEMS = [
    "coin",
    "simplex",
    "censored_survival",
    "epidemic",
    "capture_recapture",
    "ordinal_doses",
    "two_exponentials",
    "hierarchy_500",
]
SMC_PROBLEMS = ["zero_inflated"]


def fit_by_default(model, seed):
    return sy.infer(model, rng=seed, threads=1, progress=False)


def fit_by_smc(model, seed):
    density = get_log_density(get_likelihood(model)).with_adaptive_coordinates(dequantize=True)
    with np.errstate(all="ignore"):
        draws = run_smc(density, 4000, True, RunContext(np.random.default_rng(seed)))
    return sy.Posterior(
        name_values(model, draws.quantities),
        draws.log_weights,
        model=model,
        route="smc",
        log_evidence=draws.log_evidence,
        log_evidence_se=draws.log_evidence_se,
        families=draws.families,
    )


def compute_standard_scores(posterior, problem):
    scores = {name: (posterior.mean(name) - mean) / posterior.mcse(name) for name, (mean, _) in problem.moments.items()}
    return scores | {"log evidence": (posterior.log_evidence - problem.log_evidence) / posterior.log_evidence_se}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument(
        "--only", nargs="*", default=DEFAULT_ROUTE_PROBLEMS, help="problems on the route that infer chooses"
    )
    parser.add_argument("--smc", nargs="*", default=SMC_PROBLEMS, help="problems to send down the SMC route")
    options = parser.parse_args()
    failures = []
    print(f"{str(options.seeds) + ' seeds':24}{'quantity':14} cover     z  routes")
    for name, fit in [(name, fit_by_default) for name in options.only] + [(name, fit_by_smc) for name in options.smc]:
        problem, rows, routes = (PROBLEMS | TEXTBOOK | HARD_POSTERIORS | LARGE_GAUSSIANS)[name](), [], set()
        for seed in range(options.seeds):
            posterior = fit(problem.model, seed)
            rows.append(compute_standard_scores(posterior, problem))
            routes.add(posterior.route)
        for quantity in rows[0]:
            scores = np.array([row[quantity] for row in rows])
            coverage, z = np.mean(np.abs(scores) <= 2), np.sqrt(np.mean(scores**2))
            failures += [f"{name} ({quantity})"] * (not 0.90 <= coverage <= 0.99)
            print(f"{name:24}{quantity:14}{coverage:6.1%}{z:6.2f}  {' '.join(sorted(routes))}", flush=True)
    return f"failed: {', '.join(failures)}" if failures else 0


if __name__ == "__main__":
    sys.exit(main())
