"""The least effective sample size of any unknown's mean, over the time of a fit with its warm-up.

Steelyard's models are those of validation/case_models.py, centred as published, and are built within the timed call.
Its ESS is (sd / mcse)². The peers are compiled beforehand, and both have their ESS estimated by one function, from the
autocorrelation of the same unknowns. With --cases the data are posteriordb's; otherwise they are simulated.
"""

from functools import cache, partial
from importlib import import_module

import numpy as np

import harness
import steelyard as sy
from cases import build_case_model
from harness import Job, scale_size
from hierarchy_data import SIMULATORS, load_case

DATA_LABEL = "" if harness.cases_directory else ", simulated data"
TITLE = "Hierarchies with evidence=False, in least ESS per second"
SEED_COUNT = scale_size(3, 1)
# A mean may differ from its expected value by this many standard errors.
MAX_Z_SCORE = 5


def prepare_steelyard(name, **options):
    """Each side returns the seconds of a fit, and the mean, sd and ESS of each unknown, for each of its seeds."""
    data = load_case(name)[0]

    def fit_model(seed):
        posteriors = []
        seconds = harness.time_call(
            lambda: posteriors.append(sy.infer(build_case_model(name, data), rng=seed, progress=False, **options))
        )
        (posterior,) = posteriors
        return seconds, {
            key: (posterior.mean(key), posterior.std(key), (posterior.std(key) / posterior.mcse(key)) ** 2)
            for key in posterior.names
        }

    if not harness.is_smoke_run:
        fit_model(SEED_COUNT)
    return lambda: [fit_model(seed) for seed in range(SEED_COUNT)]


@cache
def prepare_peer(function_name, name):
    """A peer runs once, and its result serves the rows with and without the evidence."""
    run = getattr(import_module("peers.hierarchies"), function_name)(name, load_case(name)[0])
    return cache(lambda: [run()])


def measure_least_ess(benchmark, call, name):
    """Returns the largest z-score of a mean against its expected value."""
    harness.wait_until_idle()
    seconds, summaries = zip(*benchmark.pedantic(call), strict=True)
    least_ess = np.array([min(np.min(ess) for _, _, ess in summary.values()) for summary in summaries])
    _, expected_means, reference_ess = load_case(name)
    z_scores = [
        (mean - expected) / (sd * np.sqrt(1 / ess + 1 / reference_ess))
        for summary in summaries
        for label, expected in expected_means.items()
        for mean, sd, ess in [summary[label]]
    ]
    measurement = {"cost": sum(seconds) / least_ess.sum(), "unit": "s/draw"}
    return np.max(np.abs(z_scores)), measurement | {"seconds": np.mean(seconds), "effective": least_ess.mean()}


def build_jobs(label, target, **options):
    return [
        Job(
            f"{name}{DATA_LABEL}, {label}",
            {
                "Steelyard": partial(prepare_steelyard, name, **options),
                "nutpie": partial(prepare_peer, "prepare_nutpie", name),
                "NumPyro": partial(prepare_peer, "prepare_numpyro", name),
            },
            at_least=target,
            expected=lambda: 0.0,
            atol=MAX_Z_SCORE,
            method=partial(measure_least_ess, name=name),
        )
        for name in SIMULATORS
    ]


JOBS = build_jobs("evidence=False", 2, evidence=False)
