"""`plot_fit`, `predict` and the prior overlay, against conjugate answers."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import steelyard as sy
from steelyard.plotting.censored_cdf import estimate_censored_cdf

# A curve is the mean of 1,000 posterior draws. The values that are compared have an sd under 0.1 among them.
TOLERANCE = 4 * 0.1 / math.sqrt(1000)
POINTS = np.random.default_rng(0).normal(2, 1, 40)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit_model(value, family=lambda mu: sy.Normal(mu, 1), **options):
    @sy.model
    def model():
        sy.observe(family(sy.sample("mu", sy.Normal(0, 1))), value, **{"name": "y"} | options)

    return sy.infer(model(), rng=0)


def build_predictive(total, n):
    """Of a new point, after n of N(mu, 1) with this sum."""
    return stats.norm(total / (n + 1), math.sqrt(1 + 1 / (n + 1)))


def get_line(ax, label="fitted"):
    return next(each for each in ax.lines if each.get_label().startswith(label)).get_xydata().T


def get_bars(ax):
    return np.array([(bar.get_center()[0], bar.get_width(), bar.get_height()) for bar in ax.containers[0]]).T


def get_band(ax):
    corners = ax.collections[0].get_paths()[0].vertices
    return np.array([[end(corners[corners[:, 0] == x, 1]) for x in get_line(ax)[0]] for end in (min, max)])


def test_points_get_a_histogram_under_the_predictive_density():
    _, ax = plt.subplots()
    assert fit_model(POINTS).plot_fit("y", ax, bins=7) is ax
    x, density = get_line(ax)
    np.testing.assert_allclose(density, build_predictive(POINTS.sum(), 40).pdf(x), atol=TOLERANCE)
    centres, widths, heights = get_bars(ax)
    edges = np.append(centres - widths / 2, centres[-1] + widths[-1] / 2 + 1e-9)
    np.testing.assert_allclose(heights * widths * 40, np.histogram(POINTS, edges - np.eye(8)[0] * 1e-9)[0])


def test_counts_and_masks_apply_to_the_histogram():
    data = np.ma.array([0, 1, 2, 7, 3], mask=[0, 0, 0, 1, 0])
    centres, _, heights = get_bars(fit_model(data, lambda mu: sy.Poisson(np.exp(mu)), n=[1, 6, 3, 5, 0]).plot_fit())
    assert dict(zip(centres[heights > 0].round(), heights[heights > 0], strict=True)) == pytest.approx(
        {0: 0.1, 1: 0.6, 2: 0.3}
    )


def test_one_toss_count_is_compared_with_the_beta_binomial():
    coin = sy.model(lambda: sy.observe(sy.Binomial(4, sy.sample("theta", sy.Uniform(0, 1))), 1))
    x, mass = get_line(sy.infer(coin(), rng=0).plot_fit())
    assert x.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(mass, stats.betabinom(4, 2, 4).pmf(x), atol=2.5 * TOLERANCE)


@pytest.mark.parametrize("size", [60, 3000])
def test_points_with_their_own_parameters_are_averaged(size):
    shifts = 6.0 * (np.arange(size) % 3 == 0)
    points = np.random.default_rng(1).normal(shifts)
    x, density = get_line(fit_model(points, lambda mu: sy.Normal(mu + shifts, 1)).plot_fit())
    new = build_predictive((points - shifts).sum(), size)
    # Of 3,000 points 500 are picked, so the fraction in a group has an sd of 0.02.
    tolerance = TOLERANCE + (size > 500) * 3 * 0.02 * new.pdf(new.mean())
    np.testing.assert_allclose(density, (2 * new.pdf(x) + new.pdf(x - 6)) / 3, atol=tolerance)


def test_a_loop_is_pooled_and_other_observations_get_panels():
    @sy.model
    def model():
        mu = sy.sample("mu", sy.Normal(0, 1))
        for point in (1.0, 2.0, 4.0):
            sy.observe(sy.Normal(mu, 1), point)
        sy.observe(sy.Normal(mu, 1), [0.5, 0.7], name=r"$\nonsense{$")
        sy.factor(0 * mu)

    loop, named = sy.infer(model(), rng=0).plot_fit()
    loop.figure.canvas.draw()
    assert get_line(loop, "observed")[0].tolist() == [1, 2, 4] and named.get_xlabel() == r"$\nonsense{$"


def test_bins_show_fractions_and_keep_their_open_ends():
    edges = np.array([-np.inf, 0, 1, 3, np.inf])
    post = fit_model(sy.Binned(edges, [5, 10, 30, 5]))
    ax = post.plot_fit()
    assert get_bars(ax)[2] == pytest.approx([0.1, 0.2, 0.6, 0.1])
    assert [text.get_text() for text in ax.get_xticklabels()] == ["-∞", "0", "1", "3", "∞"]
    np.testing.assert_allclose(
        get_line(ax)[1], post.mean(np.diff(stats.norm.cdf(edges - post["mu"][:, None]))), atol=TOLERANCE
    )


def test_discrete_bins_hold_the_edge_that_the_likelihood_gives_them():
    post = fit_model(sy.Binned([0, 1, 2, np.inf], [370, 370, 260]), lambda mu: sy.Poisson(np.exp(mu)))
    np.testing.assert_allclose(get_line(post.plot_fit())[1], [0.368, 0.368, 0.264], atol=TOLERANCE)


def test_an_observed_distribution_is_compared_with_the_cdf_and_its_band():
    ax = fit_model(sy.Normal(2, 0.5), n=10).plot_fit(prob=0.5)
    values, levels = get_line(ax, "observed")
    np.testing.assert_allclose(levels, stats.norm.cdf(values, 2, 0.5), atol=2 / math.sqrt(100_000))
    x, cdf = get_line(ax)
    np.testing.assert_allclose(cdf, build_predictive(20, 10).cdf(x), atol=TOLERANCE)
    quartiles = stats.norm.ppf([[0.75], [0.25]], 20 / 11, 1 / math.sqrt(11))
    np.testing.assert_allclose(get_band(ax), stats.norm.cdf(x - quartiles), atol=2 * TOLERANCE)


def test_a_given_parameter_is_averaged_and_does_not_widen_the_band():
    ax = fit_model(sy.Normal(0, 1), lambda mu: sy.Normal(mu + sy.given(sy.Normal(0, 2)), 1), n=10_000).plot_fit()
    x, cdf = get_line(ax)
    np.testing.assert_allclose(cdf, stats.norm.cdf(x, 0, math.sqrt(5)), atol=3 * 0.4 / math.sqrt(500))
    assert np.ptp(get_band(ax), axis=0).max() < 0.02


@pytest.mark.parametrize("kind", ["summary", "knots"])
def test_quantiles_with_a_far_maximum_get_a_log_axis(kind):
    levels, values = np.array([0, 0.25, 0.5, 0.75, 1]), [0.1, 0.5, 1, 2, 900]
    report = sy.Summary(9, dict(zip(levels, values, strict=True)))
    ax = fit_model(report if kind == "summary" else sy.PiecewiseUniform(levels, values), lambda mu: sy.LogNormal(mu, 1))
    ax = ax.plot_fit()
    expected = [0.1, 0.3, 0.5, 0.7, 0.9] if kind == "summary" else levels
    np.testing.assert_allclose(get_line(ax, "observed"), [values, expected])
    assert ax.get_xscale() == "log" and ax.get_xlim()[0] < 0.1 and ax.get_xlim()[1] > 900


def test_a_mean_and_sd_alone_are_marked():
    ax = fit_model(sy.Summary(30, mean=1.5, sd=1.1)).plot_fit()
    assert get_line(ax, "observed mean")[0].tolist() == [1.5, 1.5] and ax.patches[0].get_width() == pytest.approx(2.2)


def test_heavy_tailed_points_do_not_determine_the_axis_range():
    levels = (np.arange(500) + 0.5) / 500
    ax = fit_model(stats.cauchy.ppf(levels), lambda mu: sy.Cauchy(mu, 1)).plot_fit()
    assert ax.get_xlim()[1] < 25 and "out of view" in ax.containers[0].get_label()
    ax = fit_model(stats.lognorm(4).ppf(levels), lambda mu: sy.LogNormal(mu, 4)).plot_fit()
    x, density = get_line(ax)
    np.testing.assert_allclose(density, stats.norm.pdf(np.log10(x), 0, 4 / math.log(10)), atol=TOLERANCE)


def test_right_censored_values_give_the_kaplan_meier_curve():
    rng = np.random.default_rng(2)
    lifetimes, censoring_times = rng.exponential(1, (2, 80)).round(1) + 0.1
    times, is_censored = np.minimum(lifetimes, censoring_times), lifetimes > censoring_times
    report = sy.Censored(times, np.where(is_censored, np.inf, times))
    values, levels = get_line(fit_model(report, lambda mu: sy.Exponential(rate=np.exp(mu))).plot_fit(), "observed")
    truth = stats.ecdf(stats.CensoredData.right_censored(times, is_censored)).cdf
    np.testing.assert_allclose(levels[1::2], truth.evaluate(values[1::2]), atol=1e-4)


def test_overlapping_intervals_get_the_maximum_likelihood_masses():
    # The likelihood is p * 1 * (1 - p)**3, for a mass p on (1, 2] and the rest on (3, 4].
    values, levels = estimate_censored_cdf(np.array([0.0, 1, 3]), np.array([2.0, 4, 5]), np.array([1.0, 7, 3]), False)
    assert values.tolist() == [1, 2, 3, 4] and levels == pytest.approx([0, 0.25, 0.25, 1], abs=1e-5)


class Gumbel(sy.Distribution):
    def __init__(self, loc):
        self.loc = loc

    def logpdf(self, x):
        return self.loc - x - np.exp(self.loc - x)


@pytest.mark.parametrize("value", [POINTS, sy.Normal(2, 1)], ids=["points", "distribution"])
def test_a_family_needs_only_its_density(value):
    post = fit_model(value, Gumbel, n=40 if isinstance(value, sy.Normal) else 1)
    x, density = get_line(post.plot_fit())
    np.testing.assert_allclose(density, post.mean(stats.gumbel_r.pdf(x, post["mu"][:, None])), atol=TOLERANCE)


def test_what_cannot_be_drawn_raises_with_the_cause():
    @sy.model
    def model(kind):
        mu = sy.sample("mu", sy.Normal(0, 1), size=2)
        if kind == "vector":
            sy.observe(sy.MultivariateNormal(mu, np.eye(2)), [1, 2])
        if kind == "unknown":
            sy.observe(sy.Normal(0, 1), mu[0] - mu[1])
        for index in range(13 * (kind == "many")):
            sy.observe(sy.Normal(mu[0], 9), 0, name=f"y{index}")

    causes = {"vector": "multivariate", "unknown": "depends on unknowns", "many": "limit is 12", "": "needs an obs"}
    for kind, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            sy.importance(model(kind), 500, rng=0).plot_fit()
    post = fit_model(1.0)
    for options, cause in (({"name": "z"}, "names are"), ({"prob": 95}, "prob"), ({"bins": 0}, "bins")):
        with pytest.raises(ValueError, match=cause):
            post.plot_fit(**options)
    with pytest.raises(ValueError, match="needs the model"):
        post.assign(mu=-post["mu"]).plot_fit()


def test_the_prior_overlay_is_the_models_prior():
    values, edges, _ = fit_model(1.0).plot("mu", prior=True, bins=10).patches[-1].get_data()
    np.testing.assert_allclose(values * np.diff(edges), np.diff(stats.norm.cdf(edges)), atol=2 / math.sqrt(100_000))


@pytest.mark.parametrize(
    "value",
    [sy.Binned([-9, 0, 9], [1, 3]), sy.Summary(5, {0.5: 1}), sy.Censored(0, 2), sy.Empirical([0, 2]), 1.0],
    ids=lambda value: type(value).__name__,
)
def test_predict_gives_a_new_point_for_any_kind_of_observation(value):
    post = fit_model(value)
    noise = post.predict("y", rng=0) - post["mu"]
    assert noise.shape == (len(post),) and stats.kstest(noise, "norm").pvalue > 0.001


def test_predict_draws_from_a_list_of_givens():
    post = fit_model([0.0, 5.0], lambda mu: sy.Normal(mu + sy.given([sy.Uniform(-1, 1), sy.Poisson(5)]), 1))
    noise = post.predict("y", rng=0) - post["mu"][:, None]
    np.testing.assert_allclose(noise.mean(axis=0), [0, 5], atol=4 * math.sqrt(6 / len(post)))
    np.testing.assert_allclose(noise.var(axis=0), [4 / 3, 6], rtol=6 / math.sqrt(len(post)))


def test_predict_gives_a_row_for_each_censored_value():
    post = fit_model(sy.Censored([0, 1, 2], [1, 1, np.inf]))
    assert post.predict("y", rng=0).shape == (len(post), 3)


def test_two_fits_of_the_same_data_name_them_once():
    ax = fit_model(POINTS).plot_fit(label="narrow")
    fit_model(POINTS, lambda mu: sy.Normal(mu, 2)).plot_fit(ax=ax, label="wide")
    assert sorted(text.get_text() for text in ax.get_legend().get_texts()) == ["narrow", "observed", "wide"]


def evaluate_line(ax, label, x):
    return np.interp(x, *get_line(ax, label))


def plot_at_scale(report, build_family, scale):
    """The plot of a cheap fit whose prior fixes the unknown within 0.1% of `scale`."""
    model = sy.model(lambda: sy.observe(build_family(sy.sample("scale", sy.LogNormal(np.log(scale), 0.001))), report))
    return sy.importance(model(), 50, rng=0).plot_fit()


def compute_product_limit(entries, exits, has_event, time):
    """By the definition: a row is at risk at t if entry < t <= exit."""
    times = np.unique(exits[has_event & (exits <= time)])
    hazards = [np.sum(has_event & (exits == t)) / np.sum((entries < t) & (exits >= t)) for t in times]
    return 1 - np.prod(1 - np.array(hazards))


@pytest.mark.parametrize("is_discrete", [False, True])
def test_delayed_entry_gives_the_product_limit_estimate_with_entry_times(is_discrete):
    rng = np.random.default_rng(0)
    truth = stats.poisson(6) if is_discrete else stats.weibull_min(2, scale=6)
    lifetimes, entries = truth.rvs(3000, rng), rng.integers(1, 9, 3000)
    lifetimes, entries = lifetimes[lifetimes >= entries], entries[lifetimes >= entries]
    exits, has_event = np.minimum(lifetimes, entries + 2), lifetimes <= entries + 2

    def build_family(scale):
        return sy.Truncated(sy.Poisson(scale) if is_discrete else sy.Weibull(2, scale), lower=entries)

    ax = plot_at_scale(sy.Censored.from_events(exits, has_event), build_family, 6)
    for time in (3, 5, 8):
        expected = compute_product_limit(entries - 0.5 * is_discrete, exits, has_event, time)
        assert evaluate_line(ax, "observed", time + 1e-9) == pytest.approx(expected, abs=1e-9)
        true_cdf = 1 - truth.sf(time) / truth.sf(1 - is_discrete)
        assert evaluate_line(ax, "fitted", time) == pytest.approx(true_cdf, abs=0.002)
    assert f"above {1 - is_discrete}" in ax.get_ylabel()


def test_an_early_empty_risk_set_moves_the_start_of_both_curves():
    entries, exits = np.array([0.0, 2, 2, 2, 2]), np.array([1.0, 3, 4, 5, 6])
    report = sy.Censored.from_events(exits, [1, 1, 1, 0, 1])
    ax = fit_model(report, lambda mu: sy.Truncated(sy.Exponential(rate=np.exp(mu)), lower=entries)).plot_fit()
    assert evaluate_line(ax, "observed", [2.5, 3.5, 4.5]) == pytest.approx([0, 0.25, 0.5])
    assert evaluate_line(ax, "fitted", 1.9) == 0 and "above 2" in ax.get_ylabel()


def test_the_fitted_hazard_is_averaged_over_the_rows_at_risk():
    # The group with the high hazard is followed only to 0.2, so later risk sets have the low hazard alone.
    rates, censoring_times = np.tile([5.0, 0.5], 1500), np.tile([0.2, 3.0], 1500)
    lifetimes = np.random.default_rng(0).exponential(1 / rates)
    report = sy.Censored.from_events(np.minimum(lifetimes, censoring_times), lifetimes < censoring_times)
    ax = plot_at_scale(report, lambda scale: sy.Exponential(scale=scale / rates), 1)
    expected = 1 - (np.exp(-1) + np.exp(-0.1)) / 2 * np.exp(-0.5 * 1.3)
    for label in ("observed", "fitted"):
        assert evaluate_line(ax, label, 1.5) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("kind", ["windows", "right truncation", "inspections"])
def test_truncated_intervals_agree_with_the_family_that_generated_them(kind):
    rng, truth = np.random.default_rng(0), stats.lognorm(0.5, scale=5)
    delays, starts = truth.rvs(6000, rng), 20 - rng.exponential(6, 6000)
    entries = rng.uniform(0, 6, 6000) * (kind == "inspections")
    is_recorded = delays > entries if kind == "inspections" else starts + delays < 20
    delays, starts, entries = delays[is_recorded], starts[is_recorded], entries[is_recorded]
    if kind == "windows":
        start_days, end_days = np.floor(starts), np.floor(starts + delays)
        report, bounds = sy.Censored.from_windows(start_days, start_days + 1, end_days, end_days + 1, 20), {}
    elif kind == "right truncation":
        report, bounds = sy.Censored(delays, delays), {"upper": 20 - starts}
    else:
        lower = entries + np.floor(delays - entries)
        report, bounds = sy.Censored(lower, lower + 1), {"lower": entries}

    def build_family(scale):
        family = sy.LogNormal(np.log(scale), 0.5)
        return sy.Truncated(family, **bounds) if bounds else family

    ax, times = plot_at_scale(report, build_family, 5), [3, 5, 8]
    np.testing.assert_allclose(evaluate_line(ax, "fitted", times), truth.cdf(times), atol=0.005)
    # The estimate has a standard error near 0.015.
    np.testing.assert_allclose(evaluate_line(ax, "observed", times), truth.cdf(times), atol=0.045)


@pytest.mark.parametrize("total", [100, None])
def test_a_suppressed_count_is_drawn_as_its_range(total):
    report = sy.Binned([-np.inf, -1.6, 0, np.inf], [np.nan, 45, 50], suppressed=(1, 9), n=total)
    known, (suppressed,) = fit_model(report).plot_fit().containers
    scale = 50 / known[1].get_height()
    assert scale == pytest.approx(100, abs=1e-9 if total else 4) and known[0].get_height() == pytest.approx(45 / scale)
    assert suppressed.get_bbox().intervaly * scale == pytest.approx([1, 9])


def test_a_zero_bucket_joins_the_next_bin_and_the_mean_is_marked():
    report = sy.Binned.from_cumulative({0: 5, 1: 60, 3: 95, np.inf: 100}, mean=1.5, resolution=1)
    ax = fit_model(report, lambda mu: sy.Exponential(scale=np.exp(mu))).plot_fit()
    assert get_bars(ax)[2] == pytest.approx([0, 0.6, 0.35, 0.05])
    assert get_line(ax, "observed mean")[0].tolist() == [2.25, 2.25]


def test_a_summary_shows_its_quantile_definition_and_its_standard_error():
    ax = fit_model(sy.Summary(19, {0.25: -0.71, 0.75: 0.68}, method="weibull")).plot_fit()
    assert get_line(ax, "observed")[1] == pytest.approx([0.25, 0.75])
    assert fit_model(sy.Summary(25, mean=1.5, se=0.21)).plot_fit().patches[0].get_width() == pytest.approx(2.1)
