"""`compare` accepts only evidences of the same data, and `prior=True` normalises the prior."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import steelyard as sy
from steelyard.inference.observed_data import compute_data_digest
from steelyard.inference.update import combine_models
from steelyard.results.data_digest import describe_data_difference

Y = np.random.default_rng(0).lognormal(1, 0.5, 200)
EDGES = [0, 2, 4, np.inf]
HISTOGRAM = sy.Binned(EDGES, np.histogram(Y, EDGES)[0])


@sy.model
def observe_all(*values, family=sy.Normal, n=1):
    mu = sy.sample("mu", sy.Normal(0, 3))
    for value in values:
        sy.observe(family(mu, 1), value, n=n)


@sy.model
def run_statements(add_statements):
    add_statements(sy.sample("mu", sy.Normal(0, 3)))


def find_difference(first, second):
    return describe_data_difference(compute_data_digest(first), compute_data_digest(second))


def fit(model, seed=0):
    return sy.infer(model, ess=500, rng=seed)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: observe_all(np.log(Y)), "each observed 200 points, but the values differ"),
        (lambda: observe_all(HISTOGRAM, family=sy.LogNormal), "200 points, and the second 1 Binned"),
        (lambda: observe_all(Y[:180], family=sy.LogNormal), "200 points, and the second 180 points"),
    ],
)
def test_different_data_are_refused_also_after_loading(other, message, tmp_path):
    fits = {"a": fit(observe_all(Y, family=sy.LogNormal)), "b": fit(other())}
    for name, posterior in fits.items():
        posterior.save(tmp_path / name)
    loaded = {name: sy.load(tmp_path / name) for name in fits}
    derived = {name: posterior.assign(mu=posterior["mu"] + 1).resample(500, 0) for name, posterior in fits.items()}
    for posteriors in (fits, loaded, derived, fits | {"b": loaded["b"]}):
        with pytest.raises(sy.ModelError, match=message):
            sy.compare(posteriors)
    assert set(sy.compare({"a": fits["a"], "loaded": loaded["a"]}).rows) == {"a", "loaded"}


def test_fits_of_a_batch_keep_their_data(tmp_path):
    models = {"all": partial(observe_all, Y), "reversed": partial(observe_all, Y[::-1]), "few": observe_all(Y[:9])}
    for _ in range(2):
        batch = sy.infer_many(models, ess=500, rng=0, executor=ThreadPoolExecutor(1), checkpoint=tmp_path / "fits")
        log_factor, error = sy.compare({name: batch[name] for name in ("all", "reversed")}).between("all", "reversed")
        assert abs(log_factor) < 4 * error
        with pytest.raises(sy.ModelError, match="200 points, and the second 9 points"):
            sy.compare({name: batch[name] for name in ("all", "few")})


def test_a_jacobian_can_be_compared_without_the_check():
    def observe_logs(mu):
        sy.observe(sy.Normal(mu, 1), np.log(Y))
        sy.factor(-np.log(Y), prior=False)

    fits = {"logs": fit(run_statements(observe_logs)), "y": fit(observe_all(Y, family=sy.LogNormal), 1)}
    log_factor, error = sy.compare(fits, check_data=False).between("logs", "y")
    assert abs(log_factor) < 4 * error


def test_a_file_of_version_1_is_compared_with_a_note():
    old = sy.load(Path(__file__).parents[1] / "results" / "version1.npz")
    assert "['old'] could not be checked" in str(sy.compare({"old": old, "new": fit(observe_all(1.0))}))


def test_a_nan_evidence_is_refused():
    posterior = sy.Posterior({"x": np.zeros(9)}, np.zeros(9), model=None, route="hmc", log_evidence=math.nan)
    with pytest.raises(sy.ModelError, match=r"'a' is NaN.*improper prior.*evidence=False"):
        sy.compare({"a": posterior, "b": fit(observe_all(1.0))})


def observe_vectors(mu):
    sy.observe(sy.MultivariateNormal(mu * np.ones(2), np.eye(2)), Y.reshape(100, 2))


def create_summary(median=3.0):
    return sy.Summary(51, {0.5: median}, mean=3.1)


def create_sampler(shift=0.0):
    return sy.Sampler(lambda rng, size: rng.normal(shift, 1, size))


def create_forecast(last=3.0):
    return sy.Forecast([0.1, 0.5, 0.9], [1, 2, last])


def observe_rounded(*dists):
    return run_statements(lambda mu: [sy.observe(sy.Normal(mu, 1), np.rint(sy.given(dist))) for dist in dists])


SAME_DATA = {
    "counts": lambda: (observe_all([1, 2, 2, 0.0]), observe_all([2, 1, -0.0, 7], n=[2, 1, 1, 0])),
    "mask": lambda: (observe_all([1, 2]), observe_all(np.ma.masked_invalid([2, np.nan, 1]))),
    "vectors": lambda: (observe_all(Y), run_statements(observe_vectors)),
    "empirical": lambda: (observe_all(Y), observe_all(sy.Empirical(Y[::-1]), n=200)),
    "reports": lambda: (observe_all(HISTOGRAM, create_summary()), observe_all(create_summary(), HISTOGRAM)),
    "repeated report": lambda: (observe_all(HISTOGRAM, HISTOGRAM), observe_all(HISTOGRAM, n=2)),
    "censored": lambda: (
        observe_all(sy.Censored([1, 2, 5], [3, 2, np.inf])),
        observe_all(sy.Censored(5), 2, sy.Censored(1, 3)),
    ),
    "distributions": lambda: (
        observe_all(sy.Gamma([2, 3], rate=1)),
        observe_all(*(sy.Gamma(k, rate=1) for k in (3, 2))),
    ),
    "list": lambda: (
        observe_all([sy.Normal(1, 2), create_forecast(), 4]),
        observe_all(4, create_forecast(), sy.Normal(1, 2)),
    ),
    "scipy": lambda: (observe_all(stats.gamma([2, 3])), observe_all(stats.gamma(3), stats.gamma(2))),
    "sampler": lambda: (observe_all(create_sampler()), observe_all(create_sampler())),
    "transformed": lambda: (observe_rounded(sy.Normal([1, 2], 1)), observe_rounded(sy.Normal(2, 1), sy.Normal(1, 1))),
    "residuals": lambda: (observe_all(Y), run_statements(lambda mu: sy.observe(sy.Normal(0, 1), Y - mu))),
    "factor": lambda: (observe_all(Y), run_statements(lambda mu: sy.factor(sy.Normal(mu, 1).logpdf(Y), prior=False))),
    "updates": lambda: (
        observe_all(Y, HISTOGRAM),
        combine_models(
            combine_models(combine_models(observe_all(Y[:9]), observe_all(HISTOGRAM, Y[9:50])), observe_all(Y[50:60])),
            observe_all(Y[60:]),
        ),
    ),
}
DIFFERENT_DATA = {
    "one point": lambda: (observe_all(Y), observe_all(np.append(Y[1:], Y[0] + 1e-6))),
    "counts": lambda: (observe_all([1, 2], n=[1, 2]), observe_all([1, 2], n=[2, 1])),
    "bins": lambda: (observe_all(sy.Binned(EDGES, [1, 2, 3])), observe_all(sy.Binned(EDGES, [2, 1, 3]))),
    "summary": lambda: (observe_all(create_summary()), observe_all(create_summary(3.2))),
    "censored": lambda: (observe_all(sy.Censored([1, 2], [3, 4])), observe_all(sy.Censored([1, 2], [4, 3]))),
    "parameters": lambda: (observe_all(sy.Normal([1, 2], [3, 4])), observe_all(sy.Normal([1, 2], [4, 3]))),
    "family": lambda: (observe_all(sy.Normal(1, 2)), observe_all(sy.Laplace(1, 2))),
    "mixture": lambda: [observe_all(sy.Mixture([sy.Normal(0, 1), sy.Normal(2, 1)], [w, 1 - w])) for w in (0.3, 0.4)],
    "forecast": lambda: (observe_all(create_forecast()), observe_all(create_forecast(4))),
    "scipy": lambda: (observe_all(stats.gamma(2)), observe_all(stats.chi(2))),
    "sampler": lambda: (observe_all(create_sampler()), observe_all(create_sampler(1.0))),
    "transformed": lambda: (observe_rounded(sy.Normal(1, 1)), observe_all(sy.Normal(1, 1))),
    "residuals": lambda: (observe_all(Y), run_statements(lambda mu: sy.observe(sy.Normal(0, 1), Y[:180] - mu))),
    "updates": lambda: (observe_all(Y[9:]), combine_models(observe_all(Y[:9]), observe_all(Y[9:]))),
}


@pytest.mark.parametrize("name", SAME_DATA)
def test_other_arrangements_are_the_same_data(name):
    assert find_difference(*SAME_DATA[name]()) is None


@pytest.mark.parametrize("name", DIFFERENT_DATA)
def test_differences_are_found(name):
    assert find_difference(*DIFFERENT_DATA[name]()) is not None


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=20), st.randoms(use_true_random=True), st.integers(1, 4))
def test_the_digest_depends_on_the_multiset_of_points(points, shuffler, part_count):
    parts = np.array_split(shuffler.sample(points, len(points)), part_count)
    assert find_difference(observe_all(points), observe_all(*parts)) is None
    assert find_difference(observe_all([points[0] + 1, *points[1:]]), observe_all(*parts)) is not None


@sy.model
def order_cut_points(method, prior=None, count=6):
    cuts = sy.sample("cuts", sy.Normal(0, 2), size=count)
    if method == "require":
        sy.require(np.diff(cuts) > 0, prior=prior)
    sy.observe(sy.Normal(cuts if method == "require" else np.sort(cuts), 3), np.linspace(-1, 1, count))


@pytest.mark.parametrize("count", [3, 6])
def test_ordering_by_require_and_by_sort(count):
    by_sort = fit(order_cut_points("sort", count=count))
    result = sy.compare({"require": fit(order_cut_points("require", True, count), 1), "sort": by_sort})
    log_factor, error = result.between("require", "sort")
    assert abs(log_factor) < 4 * error < 0.5
    for prior, message in ((None, r"require at line \d+ of 'require'.*prior=True"), (False, "observed an event")):
        with pytest.raises(sy.ModelError, match=message):
            sy.compare({"require": fit(order_cut_points("require", prior, count)), "sort": by_sort})


def test_undeclared_statements_are_refused_only_if_they_change_the_result():
    @sy.model
    def constrain(family, prior_mean=0, bound=0):
        mu = sy.sample("mu", sy.Normal(prior_mean, 1))
        sy.require(mu > bound)
        sy.observe(family(mu, 1), 1.0)

    reference = fit(constrain(sy.Normal))
    assert sy.compare({"a": reference, "b": fit(constrain(sy.Laplace))}).rows.keys() == {"a", "b"}
    assert sy.compare({"a": fit(observe_all(1.0)), "b": fit(constrain(sy.Normal, bound=-50))}).best == "b"
    for other in (constrain(sy.Normal, prior_mean=1), constrain(sy.Normal, bound=1)):
        with pytest.raises(sy.ModelError, match="prior=True"):
            sy.compare({"a": reference, "b": fit(other)})


@sy.model
def truncate_prior():
    mu = sy.sample("mu", sy.Normal(0, 1))
    sy.sample("unrelated", sy.Normal(mu, 1))
    sy.require(mu > 1, prior=True)
    sy.observe(sy.Normal(mu, 1), 2.0)


@sy.model
def tilt_prior():
    mu = sy.sample("mu", sy.Normal(sy.sample("parent", sy.Normal(0, 0.6)), 0.8))
    sy.factor(5 - 0.5 * mu**2, prior=True)
    sy.observe(sy.Normal(mu, 1), 2.0)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (truncate_prior, stats.norm.logpdf(2, 0, math.sqrt(2)) + math.log(0.5) - stats.norm.logsf(1)),
        (tilt_prior, stats.norm.logpdf(2, 0, math.sqrt(1.5))),
    ],
)
@pytest.mark.parametrize(
    "run",
    [
        partial(sy.infer, ess=500),
        partial(sy.importance, particles=20_000),
        partial(sy.importance, particles=20_000, keep=200),
    ],
    ids=["infer", "importance", "streaming"],
)
def test_the_evidence_is_that_of_the_normalised_prior(model, expected, run):
    traced = model()
    fits = [run(traced, rng=seed) for seed in range(16)]
    scores = np.array([(each.log_evidence - expected) / each.log_evidence_se for each in fits])
    assert abs(scores.mean()) < 4 / math.sqrt(len(scores))
    assert stats.chi2.ppf(1e-4, len(scores)) < np.sum(scores**2) < stats.chi2.isf(1e-4, len(scores))


def test_prior_must_be_a_flag():
    with pytest.raises(sy.ModelError, match="combine conditions with &"):
        run_statements(lambda mu: sy.require(mu > 0, mu < 1))
    with pytest.raises(sy.ModelError, match="prior must be True, False or None"):
        run_statements(lambda mu: sy.factor(mu, prior="yes"))
