"""The rest of the public interface, beside NumPy or SciPy where they have an equivalent."""

import tempfile
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import special, stats

import peers
import steelyard as sy
from harness import Job, measure_best_time, scale_size

from . import importance, weights

TITLE = "Other entry points"
N, SMALL_SIZE = scale_size(10**6, 20_000), scale_size(100_000)
build_short_job = partial(Job, method=partial(measure_best_time, time_budget=0.1))


@cache
def get_sample_arrays():
    x, log_weights = weights.draw_particles(N)
    return x, log_weights, sy.WeightedSample({"x": x, "y": x * x}, log_weights=log_weights)


def compute_variance(x, w):
    return w @ (x - w @ x) ** 2


def sort_weights(x, w):
    order = np.argsort(x)
    return x[order], np.cumsum(w[order])


def compute_equal_tailed_interval(x, w):
    x, cumulative = sort_weights(x, w)
    return x[np.searchsorted(cumulative, [0.025, 0.975])]


def compute_shortest_width(x, w):
    x, cumulative = sort_weights(x, w)
    upper_indices = np.searchsorted(cumulative, np.append(0, cumulative[cumulative < 0.05]) + 0.95)
    return (x[np.minimum(upper_indices, len(x) - 1)] - x[: len(upper_indices)]).min()


def compute_kish_ess(w):
    return w.sum() ** 2 / (w @ w)


# Steelyard's method of a built sample, and NumPy's version from values and weights.
STATISTICS = {
    "std": (lambda s: s.std("x"), lambda x, w: np.sqrt(compute_variance(x, w))),
    "cov": (lambda s: s.cov("x", "y"), lambda x, w: np.cov(x, x * x, aweights=w, ddof=0)),
    "mcse": (lambda s: s.mcse("x"), lambda x, w: np.linalg.norm(w * (x - w @ x))),
    "interval": (lambda s: s.interval("x"), compute_equal_tailed_interval),
    "hdi": (lambda s: np.ptp(s.hdi("x")), compute_shortest_width),
    "probability": (lambda s: s.probability(s["x"] > 1), lambda x, w: w @ (x > 1)),
    "reweight and ess": (lambda s: s.reweight(s["x"]).ess, lambda x, w: compute_kish_ess(w * np.exp(x))),
}


def build_statistic_job(name, method, formula):
    sides = {
        "Steelyard": lambda: partial(method, get_sample_arrays()[2]),
        "NumPy": lambda: lambda: formula(get_sample_arrays()[0], np.exp(get_sample_arrays()[1])),
    }
    return build_short_job(f"{name}, 1,000,000 particles", sides, rtol=1e-6)


def build_steelyard_job(name, prepare, expected_answer, atol=0.0, **options):
    return build_short_job(name, {"Steelyard": prepare}, expected=lambda: expected_answer, atol=atol, **options)


def build_sample_job(name, method, expected_answer, **options):
    return build_steelyard_job(
        f"{name}, 1,000,000 particles", lambda: partial(method, get_sample_arrays()[2]), expected_answer, **options
    )


def plot_and_close(method, sample, *args):
    from matplotlib import pyplot

    axes = np.ravel(getattr(sample, method)(*args))
    pyplot.close("all")
    return axes[0].has_data()


@contextmanager
def prepare_round_trip():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sample.npz")
        yield lambda: get_sample_arrays()[2].save(path) or len(sy.load(path))


def build_method_job(name, method):
    values = lambda: special.expit(get_sample_arrays()[0][:SMALL_SIZE])  # noqa: E731
    sides = {
        "Steelyard": lambda: partial(getattr(sy.Gamma(2.5, scale=2), method), values()),
        "SciPy": lambda: partial(getattr(stats.gamma(2.5, scale=2), method), values()),
    }
    return build_short_job(f"{name}, 100,000 values", sides)


MU = np.linspace(-0.3, 0.3, SMALL_SIZE)
EDGES, COUNTS = np.array([-np.inf, *np.linspace(-2, 2, 9), np.inf]), np.arange(10.0, 20)
LOWER = np.linspace(-2, 2, 20)
LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]
QUANTILES = special.ndtri(LEVELS)


def build_report_job(name, observed, formula, *data):
    sides = {
        "Steelyard": lambda: lambda: sy.log_likelihood(sy.Normal(MU, 1), observed()),
        "SciPy": lambda: partial(peers.evaluate_in_chunks, formula, MU[:, None], *data),
    }
    return build_short_job(f"{name}, 100,000 particles", sides)


def build_symmetric_job(name, observed):
    """An observation that is symmetric about 0, where the likelihood must then peak."""
    prepare = lambda: lambda: sy.log_likelihood(sy.Logistic(MU, 0.6), observed())  # noqa: E731
    return build_steelyard_job(
        f"{name}, 100,000 particles", prepare, 0.0, atol=0.05, answer=lambda log_weights: MU[log_weights.argmax()]
    )


@sy.model
def tosses(heads, flips, a=1):
    sy.observe(sy.Binomial(flips, sy.sample("theta", sy.Beta(a, a))), heads, name="heads")


@sy.model
def untraced():
    x = sy.sample("x", sy.Uniform(-1, 1))
    sy.require(x > 0)
    sy.factor(-sy.record("y", sy.apply(np.square, x)))


def prepare_from_fit(call):
    return lambda: partial(call, sy.infer(tosses(30, 100), rng=0))


def prepare_comparison():
    fits = {name: sy.infer(tosses(30, 100, a), rng=0) for name, a in [("any", 1), ("fair", 5)]}
    return lambda: sy.compare(fits).between("any", "fair")[0]


def prepare_batch():
    heads = np.arange(scale_size(200, 4)) % 90 + 5

    def run():
        fits = sy.infer_many([tosses(k, 100) for k in heads], rng=0)
        return max(abs(fits[i].mean("theta") - (k + 1) / 102) for i, k in enumerate(heads))

    return run


@sy.model
def group_effects(labels, y=None):
    effect = sy.sample("effect", sy.Normal(0, 1), coords={"group": labels})
    sy.observe(sy.Normal(effect.loc[labels], 1), y, name="y")


@sy.model
def lifetimes(times):
    sy.observe(sy.Exponential(scale=sy.sample("mean", sy.LogNormal(0, 1))), sy.Censored(times, times))


def build_label_jobs(group_count, row_count):
    """Every observed value is 0, so each effect has mean 0."""
    labels, y = [f"group {row % group_count}" for row in range(row_count)], np.zeros(row_count)
    size, new_labels = f"{group_count:,} groups and {row_count:,} rows", [*labels[1:group_count], "new"]
    fit = cache(lambda: sy.infer(group_effects(labels, y), rng=0))

    def predict_new_group(post):
        return post.std(post.predict("y", 0, model=group_effects(new_labels))[:, -1])

    def prepare_survival_plot():
        return partial(plot_and_close, "plot_survival", sy.infer(lifetimes(np.linspace(0.1, 2, row_count)), rng=0))

    return [
        build_steelyard_job(
            f"coords and loc, {size}", lambda: lambda: group_effects(labels, y).unknowns[0].node.size, group_count
        ),
        build_steelyard_job(
            f"sample_prior, {size}",
            lambda: lambda: sy.sample_prior(group_effects(labels), 4000, rng=0).std("effect[group 0]"),
            1.0,
            atol=0.06,
        ),
        build_steelyard_job(
            f"predict a new group, {size}", lambda: partial(predict_new_group, fit()), np.sqrt(2), atol=0.1
        ),
        build_steelyard_job(
            f"update by label, {size}",
            lambda: partial(lambda post: post.update(group_effects(["new"], [2]), rng=0).mean("effect[new]"), fit()),
            1.0,
            atol=0.06,
        ),
        build_steelyard_job(
            f"plot_forest, {size}", lambda: partial(plot_and_close, "plot_forest", fit(), "effect"), True
        ),
        build_steelyard_job(f"plot_residuals, {size}", lambda: partial(plot_and_close, "plot_residuals", fit()), True),
        build_steelyard_job(f"plot_survival, {row_count:,} rows", prepare_survival_plot, True),
    ]


def build_p_value_job(fit_count):
    models = lambda: [lifetimes(stats.expon.ppf(np.linspace(0.01, 0.99, 50)))] * fit_count  # noqa: E731
    return build_steelyard_job(
        f"infer_many with p-values, {fit_count:,} fits",
        lambda: lambda: sy.infer_many(models(), rng=0, check_fit=True).summary()["p_value"].min() > 0.05,
        True,
    )


JOBS = [
    *(build_statistic_job(name, *forms) for name, forms in STATISTICS.items()),
    build_sample_job(
        "WeightedSample", lambda s: len(sy.WeightedSample({"x": s["x"]}, log_weights=get_sample_arrays()[1])), N
    ),
    build_sample_job("marginal and assign", lambda s: len(s.marginal("x").assign(z=s["y"]).names), 2),
    build_sample_job("summary", lambda s: s.summary()["x", "mean"], 0.5, atol=10 / np.sqrt(N)),
    *(build_sample_job(method, partial(plot_and_close, method), True) for method in ("plot", "plot_pairs")),
    build_sample_job("to_pandas", lambda s: s.to_pandas().shape, (N, 3)),
    build_sample_job("to_xarray", lambda s: s.to_xarray(4000, rng=0)["posterior"]["x"].size, 4000),
    build_steelyard_job("save and load, 1,000,000 particles", prepare_round_trip, N),
    *(build_method_job(f"Gamma.{method}", method) for method in ("logpdf", "cdf", "ppf")),
    build_report_job(
        "Binned, 10 bins",
        partial(sy.Binned, EDGES, COUNTS),
        lambda _, mu, edges: np.log(np.diff(special.ndtr(edges - mu))) @ COUNTS,
        EDGES,
    ),
    build_report_job(
        "Censored, 20 intervals",
        partial(sy.Censored, LOWER, LOWER + 0.5),
        lambda _, mu, lower: np.log(special.ndtr(lower + 0.5 - mu) - special.ndtr(lower - mu)).sum(axis=1),
        LOWER,
    ),
    build_symmetric_job(
        "Summary of five quantiles", lambda: sy.Summary(101, quantiles=dict(zip(LEVELS, QUANTILES, strict=True)))
    ),
    # Statistics with all their digits are read as exact, and short ones as rounded.
    build_symmetric_job(
        "Summary with a mean and sd",
        lambda: sy.Summary(101, quantiles=dict(zip(LEVELS, QUANTILES, strict=True)), mean=1e-3 / 3, sd=1 + 1e-3 / 3),
    ),
    build_symmetric_job("Forecast", lambda: sy.Forecast(LEVELS, QUANTILES)),
    build_symmetric_job("Sampler", lambda: sy.Sampler(lambda rng, size: rng.normal(size=size))),
    build_steelyard_job(
        "apply, require, factor and record, 1,000,000 particles",
        lambda: lambda: sy.importance(untraced(), N, rng=0).log_evidence,
        np.log(np.sqrt(np.pi) / 4 * special.erf(1)),
        atol=6 / np.sqrt(N),
    ),
    build_steelyard_job(
        "importance with keep, 10,000,000 particles",
        lambda: lambda: sy.importance(importance.coin(), 10 * N, rng=0, keep=10_000).log_evidence,
        np.log(0.2),
        atol=2 / np.sqrt(N),
    ),
    build_steelyard_job(
        "infer, a coin", lambda: lambda: sy.infer(tosses(30, 100), rng=0).mean("theta"), 31 / 102, atol=0.004
    ),
    build_steelyard_job(
        "update, a coin",
        prepare_from_fit(lambda p: p.update(tosses(50, 100), rng=0).mean("theta")),
        81 / 202,
        atol=0.003,
    ),
    build_steelyard_job(
        "predict, a coin", prepare_from_fit(lambda p: p.mean(p.predict("heads", rng=0))), 3100 / 102, atol=0.5
    ),
    build_steelyard_job(
        "compare, two coins", prepare_comparison, -np.diff(stats.betabinom.logpmf(30, 100, [1, 5], [1, 5]))[0], atol=0.1
    ),
    build_steelyard_job("infer_many, 200 coins", prepare_batch, 0.0, atol=0.01),
    *build_label_jobs(3, 30),
    *build_label_jobs(scale_size(200, 5), scale_size(20_000, 100)),
    *map(build_p_value_job, (2, scale_size(1000, 4))),
]
