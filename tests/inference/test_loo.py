import numpy as np
import pytest
from scipy import integrate, special, stats

import steelyard as sy
from steelyard import _core

EFFECTS, ERRORS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@sy.model
def location(data, n=1):
    sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 3)), 1), data, n=n, name="y")


@sy.model
def regression(design, y):
    sy.observe(sy.Normal(design @ sy.sample("beta", sy.Normal(0, 3), size=design.shape[1]), 1), y, name="y")


@sy.model
def studies(y, errors, form):
    mu = sy.sample("mu", sy.Normal(0, 10))
    if form == "loop":
        for index in range(len(y)):
            sy.observe(sy.Normal(sy.sample(f"theta{index}", sy.Normal(mu, 10)), errors[index]), y[index], name="y")
    elif form == "centred":
        sy.observe(sy.Normal(sy.sample("theta", sy.Normal(mu, 10), size=len(y)), errors), y)
    else:
        sy.observe(sy.Normal(mu + 10 * sy.sample("eta", sy.Normal(0, 1), size=len(y)), errors), y)


def compute_gaussian_loo(y, covariance):
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(precision @ y / np.diag(precision), 0, np.diag(precision) ** -0.5)


def assert_within_error(loo, expected):
    assert (abs(loo.pointwise - expected) < 5 * loo.mcse + 0.005).all()
    assert loo.mcse.max() < 0.15
    assert loo.pareto_k.max() <= 0.7


@pytest.mark.parametrize("resample", [True, False])
def test_regression_with_an_outlier_matches_the_closed_form(resample):
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    x[0], y[0] = 12, 14
    design = np.column_stack([np.ones(30), x])
    loo = sy.infer(regression(design, y), rng=0, resample=resample).compute_loo()
    assert_within_error(loo, compute_gaussian_loo(y, 9 * design @ design.T + np.eye(30)))
    assert loo.method[0] == "refit"
    assert loo.initial_pareto_k[0] > 0.7
    assert loo.labels[0] == "y[0]"


def test_prior_draws_with_weights_match_the_closed_form():
    y = np.random.default_rng(0).normal(size=10)
    loo = sy.importance(location(y), 50_000, rng=0).compute_loo()
    assert_within_error(loo, compute_gaussian_loo(y, 9 + np.eye(10)))


@pytest.mark.parametrize("form", ["centred", "noncentred", "loop"])
def test_each_studys_effect_is_integrated_out(form):
    loo = sy.infer(studies(EFFECTS, ERRORS / 4, form), rng=0).compute_loo(max_refits=2)
    assert_within_error(loo, compute_gaussian_loo(EFFECTS, 100 + np.diag(100 + (ERRORS / 4) ** 2)))
    assert (loo.method == "integrated").sum() >= 6


def test_a_point_that_bounds_the_support_is_refitted():
    @sy.model
    def bounded(y):
        sy.observe(sy.Uniform(0, sy.sample("b", sy.Uniform(0, 10))), y)

    y = np.array([0.5, 1, 1.5, 2, 2.2, 3])
    expected = np.log(integrate.quad(lambda b: b**-6, 3, 10)[0] / integrate.quad(lambda b: b**-5, 2.2, 10)[0])
    loo = sy.infer(bounded(y), rng=0).compute_loo()
    assert loo.pointwise[-1] == pytest.approx(expected, abs=5 * loo.mcse[-1])


def test_a_single_report_is_predicted_from_the_prior():
    post = sy.infer(location(sy.Binned([-np.inf, 0, 1, np.inf], [3000, 4000, 3000])), rng=0)
    loo = post.compute_loo()
    assert loo.elpd == pytest.approx(post.log_evidence, abs=5 * loo.mcse[0] + 0.02)
    with pytest.raises(sy.InferenceError, match="max_refits is 0"):
        post.compute_loo(max_refits=0)


def test_an_influential_censored_value_is_refitted():
    report = sy.Censored([0.0, -1, 9], [0.0, 1, np.inf])
    mu = np.linspace(-15, 15, 6001)
    reduced = stats.norm.pdf(mu, 0, 3) * stats.norm.pdf(mu) * (stats.norm.cdf(1 - mu) - stats.norm.cdf(-1 - mu))
    loo = sy.infer(location(report), rng=0).compute_loo()
    expected = np.log(reduced @ stats.norm.sf(9 - mu) / reduced.sum())
    assert loo.pointwise[2] == pytest.approx(expected, abs=5 * loo.mcse[2])


def test_log_likelihood_of_weighted_and_masked_points():
    post = sy.infer(location(np.ma.masked_greater([0.5, 99, 1.5, 2, 3], 50), n=[1, 1, 2, 0, 1]), ess=400, rng=0)
    expected = stats.norm.logpdf([0.5, 1.5, 3], post["mu"][:, None]) * [1, 2, 1]
    np.testing.assert_allclose(post.compute_log_likelihood("y"), expected)


def test_log_likelihood_of_censored_values_keeps_their_order():
    lower, upper = np.array([0, -np.inf, 1, 0.5, 0]), np.array([1, 0, np.inf, 0.5, 1])
    post = sy.infer(location(sy.Censored(lower, upper)), ess=400, rng=0)
    family = stats.norm(post["mu"][:, None])
    expected = np.log(np.where(lower == upper, family.pdf(lower), family.cdf(upper) - family.cdf(lower)))
    np.testing.assert_allclose(post.compute_log_likelihood(), expected)


@pytest.mark.parametrize(
    "observed",
    [
        sy.Censored.from_windows([0, 0, 1, 0], [1, 2, 1, 1], [1, 2, 2, 1], [2, 3, 3, 2], 4),
        sy.Summary(30, {0.5: 0.2}, mean=0.3),
        sy.Logistic(0, 1),
        0.5,
    ],
)
def test_log_likelihood_sums_to_the_total(observed):
    post = sy.infer(location(observed, n=2), ess=400, rng=0)
    expected = sy.log_likelihood(sy.Normal(post["mu"], 1), observed, n=2)
    np.testing.assert_allclose(post.compute_log_likelihood().sum(axis=1), expected, rtol=1e-5)


def test_log_likelihood_spans_chunks():
    y = np.random.default_rng(0).normal(size=(50, 50))
    post = sy.infer(location(y), ess=400, rng=0)
    np.testing.assert_allclose(post.compute_log_likelihood(), stats.norm.logpdf(y.ravel(), post["mu"][:, None]))


@pytest.mark.filterwarnings("ignore")
def test_smoothing_matches_arviz_at_any_thread_count():
    arviz = pytest.importorskip("arviz", minversion="0.23")
    values = -0.5 * (np.random.default_rng(0).normal(size=(40, 4000)) * np.linspace(0.2, 1, 40)[:, None] + 1) ** 2
    results = [_core.weights.compute_psis_loo(values, np.full(4000, -np.log(4000)), 190, n) for n in (1, 2)]
    np.testing.assert_array_equal(*results)
    log_weights, pareto_k = arviz.psislw(-values)
    np.testing.assert_allclose(results[0][:, 1], pareto_k, atol=1e-6)
    np.testing.assert_allclose(results[0][:, 0], special.logsumexp(log_weights + values, axis=1), atol=1e-6)


def test_compare_ranks_by_loo():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    y, designs = x + noise, {"constant": np.ones((40, 1)), "line": np.column_stack([np.ones(40), x])}
    fits = {name: sy.infer(regression(design, y), rng=0, evidence=False) for name, design in designs.items()}
    constant, line = (compute_gaussian_loo(y, 9 * design @ design.T + np.eye(40)) for design in designs.values())
    table = sy.compare(fits, method="loo")
    assert table.best == "line"
    assert table["constant", "elpd_difference"] == pytest.approx((constant - line).sum(), abs=0.25)
    assert table["constant", "elpd_difference_se"] == pytest.approx(stats.sem(constant - line) * 40, rel=0.03)
    for other, cause in ((y + 1, "different data"), (y[::-1], "different order")):
        with pytest.raises(sy.ModelError, match=cause):
            sy.compare({**fits, "other": sy.infer(location(other), ess=400, rng=0)}, method="loo")


@pytest.mark.filterwarnings("ignore")
def test_arviz_reads_the_exported_groups():
    arviz = pytest.importorskip("arviz")
    y = np.random.default_rng(0).normal(size=(4, 5))
    post = sy.infer(location(y), rng=0)
    assert set(post.to_xarray(rng=0).children) == {"posterior", "observed_data"}
    tree = post.to_xarray(rng=0, log_likelihood=True, posterior_predictive=True)
    np.testing.assert_array_equal(tree["observed_data"]["y"], y)
    expected = stats.norm.logpdf(y, tree["posterior"]["mu"].values[..., None, None])
    np.testing.assert_allclose(tree["log_likelihood"]["y"], expected)
    assert tree["posterior_predictive"]["y"].dims == tree["log_likelihood"]["y"].dims
    assert arviz.loo(arviz.from_datatree(tree)).elpd_loo == pytest.approx(post.compute_loo().elpd, abs=0.1)


def test_reports_are_exported():
    tree = sy.infer(location(sy.Binned([-np.inf, 0, np.inf], [3, 4])), rng=0).to_xarray(log_likelihood=True)
    assert tree["observed_data"]["y_counts"].values.tolist() == [3, 4]
    assert tree["log_likelihood"]["y"].shape[2:] == (1,)


def test_many_observations_use_a_subsample_of_the_particles():
    y = np.random.default_rng(0).normal(size=2000)
    loo = sy.infer(location(y), ess=40_000, rng=0).compute_loo()
    precision = 1999 + 1 / 9
    assert_within_error(loo, stats.norm.logpdf(y, (y.sum() - y) / precision, np.sqrt(1 + 1 / precision)))


def test_rows_have_the_labels_of_their_statement():
    @sy.model
    def labelled(y, sites):
        sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 1)), 3), y, name="y", coords={"site": sites})

    post = sy.infer(labelled([0.0, 1, 2], ["a", "b", "c"]), rng=0)
    assert post.compute_loo().labels == ["y[a]", "y[b]", "y[c]"]
    assert post.to_xarray(log_likelihood=True)["log_likelihood"]["y_dim_0"].values.tolist() == ["a", "b", "c"]
    tree = sy.infer(labelled([0.0, 1, 2], ["a", "b", "a"]), rng=0).to_xarray(posterior_predictive=True)
    assert tree["posterior_predictive"]["y"]["y_site"].values.tolist() == ["a", "b", "a"]
