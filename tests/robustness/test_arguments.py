"""Invalid arguments to every public function and method give a result without NaN, or a specific error."""

import re
import traceback
import warnings
from decimal import Decimal
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from matplotlib import pyplot
from scipy import stats

import steelyard as sy

NORMAL, POINTS = sy.Normal(0, 1), [0.5, 1.0, 2.0]

# Source text, so that a failure prints the arguments and no call sees another's mutations.
NAMESPACE = {"pl": pl, "stats": stats, "Decimal": Decimal, "Fraction": Fraction}
INVALID_VALUES = [
    *("None", "True", "0", "-1", "2", "2.5", "10**30", "10**400", "np.nan", "np.inf", "-np.inf", "1e-30", "1j"),
    *("np.float32(2)", "np.int8(2)", "np.array(2)", "Fraction(3, 2)", "Decimal(2)", "np.datetime64('2020')", "pd.NA"),
    *("''", "'t'", "'3'", "b't'", "...", "slice(2)", "object()", "len", "sy.Normal", "NORMAL", "stats.norm"),
    *("[]", "[[]]", "()", "{}", "[2]", "(2, 1)", "[1, 2, 3]", "[3, -2, 1, 0]", "[[1], [2], [3]]", "[[1, 2], [3]]"),
    *("[1, None, 3]", "['t', 'u']", "[True, False, True]", "{1, 2}", "{'t': 1}", "{0.5: 't'}", "iter([1, 2])"),
    *("range(3)", "10**12", "np.ones((2, 2, 2))", "np.ones((0, 3))", "np.ma.masked_equal([1, 2, 3], 2)"),
    *("np.zeros(2, 'f8,f8')", "pd.Series([1, 2, 3], [7, 8, 9])", "pd.Series(['a', 'b'], dtype='category')"),
    *("pd.DataFrame({'t': [1, 2, 3]})", "pl.Series([1, None, 3])", "pl.DataFrame({'t': [1, 2, 3]})"),
    *("[NORMAL, NORMAL]", "sy.Dirichlet([1, 1])", "sy.Binned([0, 1], [1])"),
    *("build_location_model", "build_location_model()", "get_posterior()"),
]


@sy.model
def build_location_model(y=1.0):
    sy.sample("v", NORMAL, size=2)
    sy.observe(sy.Normal(sy.sample("t", NORMAL), 2), y, name="y")


@cache
def get_posterior():
    return sy.importance(build_location_model(), 300, rng=0)


@cache
def get_censored_posterior():
    return sy.importance(build_location_model(sy.Censored([1, 2, 3], [1, 2, np.inf])), 300, rng=0)


def wrap_in_model(statement, consume_result=lambda result: None):
    def call(**arguments):
        def body():
            t = sy.sample("t", NORMAL)
            consume_result(statement(**{key: t if value is UNKNOWN else value for key, value in arguments.items()}))

        model = sy.model(body)()
        return repr(model), sy.importance(model, 200, rng=0)

    return call


def wrap_family(family):
    def call(**arguments):
        dist = family(**arguments)
        draws = dist.sample(rng=0)
        return repr(dist), draws, dist.logpdf(draws)

    return call


def wrap_observation(kind):
    return lambda **arguments: sy.log_likelihood(sy.Normal([1.0, 2.0], 1), kind(**arguments))


def wrap_method(name):
    return lambda *names, **arguments: getattr(get_posterior(), name)(*names, **arguments)


def load_new_checkpoint(**arguments):
    sy.infer_many([build_location_model()], ess=100, checkpoint="fits", **RUN_OPTIONS)
    return sy.load_checkpoint(**arguments).errors


def record_result(value):
    sy.record("result", value)


UNKNOWN = object()
FAMILIES = {
    "Bernoulli": {"p": 0.5},
    "Beta": {"a": 2, "b": 3},
    "BetaBinomial": {"n": 5, "a": 2, "b": 3},
    "Binomial": {"n": 5, "logit": 0.5},
    "Categorical": {"probs": [0.5, 0.5]},
    "Cauchy": {"loc": 0, "scale": 1},
    "Dirichlet": {"alpha": [1, 2]},
    "DiscreteUniform": {"lower": 0, "upper": 5},
    "Exponential": {"rate": 1},
    "Gamma": {"shape": 2, "scale": 1},
    "HalfCauchy": {"scale": 1},
    "HalfNormal": {"sigma": 1},
    "InverseGamma": {"shape": 2, "scale": 1},
    "Laplace": {"loc": 0, "scale": 1},
    "LogNormal": {"mu": 0, "sigma": 1},
    "Logistic": {"loc": 0, "scale": 1},
    "Mixture": {"components": [NORMAL, NORMAL], "weights": [0.5, 0.5]},
    "MultivariateNormal": {"mean": [0, 0], "cov": np.eye(2)},
    "NegativeBinomial": {"mean": 2, "dispersion": 3},
    "Normal": {"mu": 0, "sigma": [1, 2]},
    "Pareto": {"shape": 2, "scale": 1},
    "Poisson": {"rate": 2},
    "StudentT": {"df": 3, "mu": 0, "sigma": 1},
    "Truncated": {"dist": NORMAL, "lower": 0, "upper": 5},
    "Uniform": {"lower": 0, "upper": 5},
    "Weibull": {"shape": 2, "scale": 1},
}
OBSERVATIONS = {
    "Binned": {"edges": [0, 1, 2, 3], "counts": [1, 2, 3], "closed": "left"},
    "Censored": {"lower": POINTS, "upper": 5},
    "Empirical": {"values": POINTS, "weights": POINTS},
    "Forecast": {"probs": [0.1, 0.5, 0.9], "values": POINTS, "lower": 0, "upper": 5, "discrete": False},
    "PiecewiseUniform": {"probs": [0, 0.5, 1], "values": POINTS},
    "Sampler": {"fn": lambda rng, size: rng.uniform(size=size), "lower": 0, "upper": 1},
    "Summary": {"n": 9, "quantiles": {0.5: 1.0}, "mean": None, "sd": None, "resolution": None},
}
METHODS = {
    **{name: {"x": "t"} for name in ("mean", "std", "mcse", "cov")},
    **{name: {"x": "t", "prob": 0.9} for name in ("hdi", "interval")},
    "assign": {"u": np.ones(300)},
    "check_fit": {"name": "y"},
    "compute_log_likelihood": {"name": "y"},
    "get_coords": {"name": "v"},
    "histogram": {"x": "t", "bins": 5, "density": True},
    "plot": {"x": "t", "ax": None, "prob": 0.9, "bins": 5, "prior": False},
    "plot_band": {"grid": [0, 1], "y": "v", "ax": None, "prob": 0.9},
    "plot_fit": {"name": "y", "ax": None, "prob": 0.9, "bins": 5},
    "plot_forest": {"x": "v", "estimates": [0, 1], "errors": [1, 1], "pooled": "t", "predicted": "t", "prob": 0.9},
    "plot_residuals": {"name": "y", "ax": None},
    "plot_weights": {"ax": None},
    "predict": {"name": "y", "rng": 0, "model": None},
    "probability": {"mask": np.ones(300, bool)},
    "quantile": {"x": "t", "q": 0.5},
    "resample": {"size": 5, "rng": 0},
    "reweight": {"log_factor": np.zeros(300)},
    "save": {"path": "saved"},
    "summary": {"prob": 0.9},
    "to_xarray": {"size": 5, "rng": 0},
    "update": {"model": build_location_model(2.0), "rng": 0},
}
RUN_OPTIONS = {"rng": 0, "threads": 1}
GAMMA, SIMPLEX = sy.Gamma([2, 3], rate=1), sy.Dirichlet([1, 2, 3])

# A function, and valid arguments for it.
CALLS = {
    **{name: (wrap_family(getattr(sy, name)), valid) for name, valid in FAMILIES.items()},
    **{name: (wrap_observation(getattr(sy, name)), valid) for name, valid in OBSERVATIONS.items()},
    **{f"Posterior.{name}": (wrap_method(name), valid) for name, valid in METHODS.items()},
    **{f"Distribution.{f}": (getattr(GAMMA, f), {"x": 1}) for f in ("logpdf", "cdf", "sf", "logcdf", "logsf")},
    **{f"Distribution.{f}": (getattr(GAMMA, f), {"q": 0.5}) for f in ("ppf", "isf")},
    "Distribution.log_probability": (GAMMA.log_probability, {"lower": 0, "upper": 1}),
    "Distribution.sample": (GAMMA.sample, {"size": 2, "rng": 0}),
    "Dirichlet.logpdf": (SIMPLEX.logpdf, {"x": [0.2, 0.3, 0.5]}),
    "Summary.from_describe": (lambda table: sy.Summary.from_describe(table), {"table": pd.Series(POINTS).describe()}),
    "Binned.from_cumulative": (sy.Binned.from_cumulative, {"bounds": POINTS, "counts": POINTS, "total": 5}),
    "Censored.from_events": (sy.Censored.from_events, {"duration": POINTS, "event": [1, 0, 1]}),
    "Posterior.compute_loo": (get_censored_posterior().compute_loo, {"name": "y", "rng": 0, "max_refits": 5}),
    "Posterior.plot_survival": (
        get_censored_posterior().plot_survival,
        {"name": "y", "ax": None, "by": ["a", "a", "b"], "prob": 0.9},
    ),
    "Posterior.marginal": (lambda name: get_posterior().marginal(name), {"name": "t"}),
    "Posterior.plot_pairs": (
        lambda name, **rest: get_posterior().plot_pairs(name, **rest),
        {"name": "v", "axes": None},
    ),
    "Posterior[]": (lambda name: (name in get_posterior(), get_posterior()[name]), {"name": "t"}),
    "Table[]": (lambda key: get_posterior().summary()[key], {"key": "t"}),
    "Comparison.between": (
        lambda **names: sy.compare({"a": get_posterior(), "b": get_posterior()}).between(**names),
        {"first": "a", "second": "b"},
    ),
    "WeightedSample": (
        lambda **arguments: sy.WeightedSample(**arguments).ess,
        {"values": {"t": POINTS}, "weights": POINTS, "families": [0, 0, 1], "weight_error": POINTS},
    ),
    "WeightedSample, by logs": (
        lambda t, log_weights: sy.WeightedSample({"t": t}, log_weights=log_weights).mean("t"),
        {"t": POINTS, "log_weights": POINTS},
    ),
    "apply": (wrap_in_model(lambda fn, x: sy.apply(fn, x), record_result), {"fn": lambda x: x, "x": UNKNOWN}),
    "apply, its result": (
        wrap_in_model(lambda y: sy.apply(lambda x: [y] * len(x), sy.sample("x", NORMAL)), record_result),
        {"y": 1},
    ),
    "compare": (sy.compare, {"posteriors": {"t": get_posterior(), "u": get_posterior()}, "prior": {"t": 1, "u": 2}}),
    "factor": (wrap_in_model(sy.factor), {"log_weight": UNKNOWN, "n": 1, "name": "f"}),
    "given": (wrap_in_model(sy.given, sy.factor), {"dist": NORMAL}),
    "importance": (
        sy.importance,
        {"model": build_location_model(), "particles": 200, "keep": None, "executor": None, **RUN_OPTIONS},
    ),
    "infer": (sy.infer, {"model": build_location_model(), "ess": 100, "progress": False, **RUN_OPTIONS}),
    "infer_many": (
        lambda **arguments: sy.infer_many(**arguments).errors,
        {
            "models": [build_location_model()],
            "ess": 100,
            "executor": None,
            "keep": "summaries",
            "prob": 0.9,
            "checkpoint": None,
            **RUN_OPTIONS,
        },
    ),
    "load": (sy.load, {"path": Path(__file__).parents[1] / "results" / "version1.npz"}),
    "load_checkpoint": (load_new_checkpoint, {"directory": "fits", "keys": [0], "ess": 100, "rng": 0, "prob": 0.95}),
    "log_likelihood": (sy.log_likelihood, {"dist": sy.Normal([0, 1], 1), "value": POINTS, "n": 1, "threads": 1}),
    "logsumexp": (sy.logsumexp, {"a": np.ones((2, 3)), "axis": 0}),
    "model": (lambda function: callable(sy.model(function)), {"function": build_location_model}),
    "normalize": (sy.normalize, {"log_weights": POINTS}),
    "observe": (wrap_in_model(sy.observe), {"dist": NORMAL, "value": POINTS, "n": 1, "name": "y"}),
    "record": (wrap_in_model(sy.record), {"name": "r", "value": UNKNOWN}),
    "require": (wrap_in_model(sy.require), {"condition": True}),
    "sample": (wrap_in_model(sy.sample), {"name": "s", "dist": NORMAL, "size": 2}),
    "sample_prior": (sy.sample_prior, {"model": build_location_model(), "size": 10, "rng": 0}),
    "take": (wrap_in_model(sy.take, record_result), {"table": POINTS, "index": 1}),
}
# Each is an operation on a vector of three unknowns `v`, whose argument `a` has the given valid value.
OPERATIONS = {
    **dict.fromkeys(("v + a", "v ** 2 * a", "v < a", "v[a]", "v[a:]", "v[None][0, a]", "np.clip(v, a, 9)"), 1),
    **dict.fromkeys(("v.sum(a)", "v.mean(axis=a)", "v.max(a)", "v.cumsum(a)", "np.sort(v, a)", "v.round(a)"), 0),
    **dict.fromkeys(("np.diff(v, a)", "np.take(v, a)", "np.repeat(v, a)", "np.tile(v, a)"), 1),
    **dict.fromkeys(("v @ a", "np.dot(a, v)", "np.stack([v, a])", "np.append(v, a)", "np.outer(v, a)"), POINTS),
    **dict.fromkeys(("np.where(a, v, 0)", "np.where(v > 0, a, v)", "(v > 0) & a", "np.polyval(a, v)"), (True,)),
    **dict.fromkeys(("v.reshape(a)", "np.broadcast_to(v, a)"), 3),
    "v.astype(a)": float,
    "np.select([v > 0], [a])": 1,
}
for source, valid in OPERATIONS.items():
    operation = eval(f"lambda t, a: (lambda v: {source})(t + np.arange(3))")
    CALLS[source] = (wrap_in_model(operation, record_result), {"t": UNKNOWN, "a": valid})

EXPECTED_ERRORS = (ValueError, TypeError, KeyError, OSError, sy.InferenceError)
# Python's and NumPy's standard messages for an invalid path, key, axis or function are accepted.
STANDARD_MESSAGES = re.compile(
    r"os\.PathLike|No such file|unhashable type|axis .* out of bounds|repeated axis|takes .* argument"
)


def contains_nan(value):
    if isinstance(value, sy.WeightedSample):
        return contains_nan([value.weights, *(value[name][value.weights > 0] for name in value)])
    if isinstance(value, list | tuple):
        return any(map(contains_nan, value))
    return isinstance(value, float | np.floating | np.ndarray) and np.any(value != value)


def is_missing(value):
    try:
        return np.ma.is_masked(value) or (not isinstance(value, range) and bool(np.any(pd.isna(np.asarray(value)))))
    except (ValueError, TypeError, KeyError):
        return False


def describe_failure(name, invalid):
    """Describe the defect in the outcome of the call with the `invalid` arguments substituted, or return None."""
    function, valid = CALLS[name]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", sy.CollapseWarning)
            result = function(**valid | invalid)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        is_raised_by_library = Path(sy.__file__).parent in Path(frames[-1].filename).parents and frames[
            -1
        ].line.startswith("raise")
        is_seed_error = any("default_rng(" in frame.line for frame in frames)
        if isinstance(error, EXPECTED_ERRORS) and (
            is_raised_by_library or is_seed_error or STANDARD_MESSAGES.search(str(error))
        ):
            return None
        return f"{type(error).__name__}: {error} ({Path(frames[-1].filename).name}:{frames[-1].lineno})"
    finally:
        pyplot.close("all")
    # As in NumPy, NaN in gives NaN out; as in SciPy, so does a level outside [0, 1].
    is_nan_expected = any(map(is_missing, invalid.values())) or name in ("Distribution.ppf", "Distribution.isf")
    return "NaN" if contains_nan(result) and not is_nan_expected else None


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_everything_public_is_called():
    without_arguments = {"Flat", "HalfFlat", "show_config", "Posterior.to_pandas"}
    not_called_by_users = {"CollapseWarning", "Distribution", "InferenceError", "Model", "ModelError", "Posterior"}
    methods = {f"Posterior.{n}" for n in dir(sy.Posterior) if n[0] != "_" and callable(getattr(sy.Posterior, n))}
    assert {*sy.__all__, *methods} - without_arguments - not_called_by_users - set(CALLS) == set()


@pytest.mark.parametrize("name", CALLS)
def test_invalid_arguments(name):
    function, valid = CALLS[name]
    assert not contains_nan(function(**valid))
    shapes = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
    tables = arrays.arrays(float, shapes, elements=st.sampled_from([-1, 0, 0.5, 1, 2, 3]))
    keys = st.sampled_from([key for key in valid if name not in OPERATIONS or key == "a"])

    @settings(max_examples=4 if "plot" in name or "xarray" in name else 20)
    @given(st.dictionaries(keys, st.sampled_from(INVALID_VALUES) | tables, min_size=1, max_size=2))
    def check_outcome(invalid):
        assert (
            describe_failure(
                name, {key: eval(v, globals() | NAMESPACE) if isinstance(v, str) else v for key, v in invalid.items()}
            )
            is None
        )

    check_outcome()
