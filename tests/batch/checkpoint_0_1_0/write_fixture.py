"""Writes fits.sqlite and expected.json in this directory. It must be run with Steelyard 0.1.0."""

import datetime
import json
from pathlib import Path

import steelyard as sy

# The key, heads and tosses of each fit.
COIN_DATA = [
    ("north", 3, 10),
    (("south", 2), 8, 10),
    (datetime.date(2020, 1, 2), 1, 4),
    (datetime.timedelta(days=3), 2, 3),
    (frozenset([1, 9]), 0, 2),
]


@sy.model
def coin_model(heads, tosses):
    sy.observe(sy.Binomial(tosses, sy.sample("theta", sy.Uniform(0, 1))), heads)


def write_fixture(directory):
    models = {key: coin_model(heads, tosses) for key, heads, tosses in COIN_DATA}
    seeded = sy.infer_many(models, ess=20, rng=0, checkpoint=directory)
    unseeded = sy.infer_many([coin_model(5, 6)], ess=30, prob=0.5, keep="summaries", checkpoint=directory)
    expected = {
        "posteriors": [
            [len(fit), fit["theta"].sum(), fit.mean("theta"), fit.ess, fit.log_evidence] for fit in seeded.values()
        ],
        "summary": unseeded.summary()[0],
    }
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_fixture(Path(__file__).parent)
