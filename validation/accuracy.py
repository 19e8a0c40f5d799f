"""Runs `infer` on problems with known answers, and fails if any seed is out of tolerance or the seeds show a bias.

Means must be within 0.1 posterior sd, sds within 10%, tail masses of 5% within 0.02 (other probabilities in proportion
to their binomial standard error), and the log evidence within 0.1, or 0.3 with hundreds of unknowns. Below the default
`--ess` these tolerances grow as the Monte Carlo error does. An error from `infer` is a failure.

"mean z" is the mean over seeds of error / reported standard error, for the estimate where that is most significant.
"""

import argparse
import sys
import time

import numpy as np
from scipy import stats

import steelyard as sy
from cases import LARGE_CASES, read_cases
from hard_posteriors import HARD_POSTERIORS
from large_gaussians import LARGE_GAUSSIANS
from problems import PROBLEMS
from scoring import compute_errors, compute_tail_error, compute_z_scores
from textbook import TEXTBOOK

DEFAULT_ESS = 4000
# The probability that a whole run reports a bias in a sampler that has none.
FALSE_POSITIVE_RATE = 0.01
SLOW_PROBLEMS = {*TEXTBOOK, *HARD_POSTERIORS, *LARGE_GAUSSIANS, "ring", "shell", "ten_in_order"}
SLOW_PROBLEMS |= {*LARGE_CASES, "pilots", "pilots_flat", "gp_poisson", "lynx_hare", "hmm"}


def find_bias(scores_by_seed):
    """The label, mean z-score and Bonferroni-corrected p-value of the estimate whose bias is most significant."""
    rows = []
    for label in scores_by_seed[0]:
        mean_scores, reference_errors = np.mean([scores[label] for scores in scores_by_seed], axis=0)
        statistics = np.abs(mean_scores) / np.sqrt(1 / len(scores_by_seed) + reference_errors**2)
        rows += [
            (statistic, f"{label}[{index}]" if len(statistics) > 1 else label, mean_scores[index])
            for index, statistic in enumerate(np.nan_to_num(statistics, nan=np.inf))
        ]
    statistic, label, mean_score = max(rows)
    return label, mean_score, min(1.0, 2 * len(rows) * stats.norm.sf(statistic))


def check_problem(name, problem, options, significance_level):
    """Print the problem's row, and return the names of the checks that failed."""
    errors, scores, seconds, routes, refusals = [], [], [], set(), []
    for seed in range(options.seeds):
        start_time = time.process_time()
        try:
            posterior = sy.infer(problem.model, ess=options.ess, rng=seed, threads=options.threads, progress=False)
        except (sy.InferenceError, sy.ModelError) as error:
            refusals.append(f"seed {seed}: {error}")
            continue
        seconds.append(time.process_time() - start_time)
        errors.append([*compute_errors(posterior, problem), compute_tail_error(posterior, problem)])
        scores.append(compute_z_scores(posterior, problem))
        routes.add(posterior.route)
    failures, row = [f"{len(refusals)} refused"] if refusals else [], ""
    if errors:
        largest_errors = np.max(errors, axis=0)
        tolerances = {"mean": 0.1, "sd": 0.1, "log Z": problem.log_evidence_tolerance, "tail": 0.02}
        scaled_errors = largest_errors / np.sqrt(max(1, DEFAULT_ESS / options.ess))
        failures += [
            check for check, error in zip(tolerances, scaled_errors, strict=True) if not error < tolerances[check]
        ]
        label, mean_score, p_value = find_bias(scores)
        failures += ["bias"] * int(p_value < significance_level)
        row = "".join(f"{error:7.3f}" for error in largest_errors)
        row += f"{mean_score:+8.2f} {label:24}{1e3 * np.median(seconds):9.1f}  {' '.join(sorted(routes))}"
    print(f"{name:26}{row}{'  FAILED: ' * bool(failures)}{', '.join(failures)}", flush=True)
    if refusals:
        print(f"    {refusals[0]}", flush=True)
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", help="a directory of reference cases, to check as well")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--ess", type=int, default=DEFAULT_ESS)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--only", nargs="+", help="problems, or the groups basic, textbook, hard, large and cases")
    parser.add_argument("--quick", action="store_true", help="leave out the slow problems")
    options = parser.parse_args()
    groups = {"basic": PROBLEMS, "textbook": TEXTBOOK, "hard": HARD_POSTERIORS, "large": LARGE_GAUSSIANS}
    if options.cases:
        groups["cases"] = read_cases(options.cases)
    factories = {name: factory for group in groups.values() for name, factory in group.items()}
    names = [name for selection in options.only or groups for name in groups.get(selection, [selection])]
    if unknown_names := [name for name in names if name not in factories]:
        parser.error(f"no problem is called {unknown_names[0]!r}; the problems are {', '.join(factories)}")
    names = [name for name in names if not (options.quick and name in SLOW_PROBLEMS)]
    print(f"{f'worst of {options.seeds} seeds':26}   mean     sd  log Z   tail  mean z {'of':24}   CPU ms  routes")
    failed_names = [
        name for name in names if check_problem(name, factories[name](), options, FALSE_POSITIVE_RATE / len(names))
    ]
    return f"failed: {', '.join(failed_names)}" if failed_names else 0


if __name__ == "__main__":
    sys.exit(main())
