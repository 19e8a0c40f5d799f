"""Public data sets with reference answers, read from a directory of JSON files that is not part of the project."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np

import case_models
import steelyard as sy
from scoring import Problem, TailMass

# The sd of the proper prior that replaces a flat one, for the cases that have one.
WIDE_PRIOR_SDS = {"kidiq": 1e4, "garch11": 1e4, "nes1972": 1e6, "logmesquite": 1e6, "rats": 1e6}
# A scale with a uniform prior and four or five groups has a power-law tail, and so has whatever it scales.
HEAVY_TAILED_NAMES = {"pilots": ("sigma_a",), "election88": ("sigma_a", "sigma_b", "sigma_e", "a", "b", "e", "beta")}
ELECTION_REFERENCE_PATH = Path(__file__).with_name("election88_reference.json")
LARGE_CASES = ("radon", "lsat", "irt_2pl", "election88")
CASE_NAMES = (
    *("coin_flips", "coal_mining", "eight_schools", "kidiq", "garch11", "gauss_mix", "diamonds", "nes1972"),
    *("logmesquite", "pilots", "rats", "gp_poisson", "hmm", "lynx_hare", *LARGE_CASES),
)


def read_case(directory, name):
    """The case's data, with lists as arrays, and its reference."""
    contents = json.loads(Path(directory, f"{name}.json").read_text())
    data = {key: np.array(value) if isinstance(value, list) else value for key, value in contents["data"].items()}
    return data, contents["reference"]


def build_case_model(name, data, has_flat_priors=False):
    if has_flat_priors:
        data = data | {"real_prior": sy.Flat(), "positive_prior": sy.HalfFlat()}
    elif sd := WIDE_PRIOR_SDS.get(name):
        data = data | {"real_prior": sy.Normal(0, sd), "positive_prior": sy.HalfNormal(sd)}
    return getattr(case_models, name)(**data)


def parse_reference(reference):
    """The fields of a `Problem` that a reference gives. Its indices start at 1."""
    moments, tail_masses, sample_sizes = {}, [], [np.inf]
    for label, entry in reference.get("parameters", reference).items():
        if isinstance(entry, dict) and "sd" in entry:
            name = re.sub(r"\[(\d+)\]", lambda match: f"[{int(match[1]) - 1}]", label)
            moments[name] = entry["mean"], entry["sd"]
            if "q05" in entry:
                tail_masses += [TailMass(name, entry["q05"], 0.05), TailMass(name, entry["q95"], 0.95)]
                # References without an mcse come from posteriordb's 10,000 nearly independent draws.
                sample_sizes.append((entry["sd"] / entry["mcse"]) ** 2 if "mcse" in entry else 10_000)
    return {
        "moments": moments,
        "log_evidence": reference.get("log_evidence", reference.get("log_evidence_of_total_count")),
        "tail_masses": tuple(tail_masses),
        "reference_ess": min(sample_sizes),
    }


def build_case(directory, name, has_flat_priors=False):
    data, reference = read_case(directory, name)
    return Problem(
        build_case_model(name, data, has_flat_priors),
        **parse_reference(json.loads(ELECTION_REFERENCE_PATH.read_text()) if name == "election88" else reference),
        log_evidence_tolerance=0.3 if name in LARGE_CASES else 0.1,
        heavy_tailed_names=HEAVY_TAILED_NAMES.get(name, ()),
    )


def build_radiata_pine(directory, reference_key, covariate):
    data, reference = read_case(directory, "radiata_pine")
    return Problem(case_models.radiata_pine(data["y"], data[covariate]), **parse_reference(reference[reference_key]))


def read_cases(directory):
    """Maps each case's name to a function that builds its `Problem`."""
    cases = {name: partial(build_case, directory, name) for name in CASE_NAMES}
    cases |= {f"{name}_flat": partial(build_case, directory, name, has_flat_priors=True) for name in WIDE_PRIOR_SDS}
    for reference_key, covariate in (("model1", "x"), ("model2", "z")):
        cases[f"radiata_pine_{covariate}"] = partial(build_radiata_pine, directory, reference_key, covariate)
    return cases
