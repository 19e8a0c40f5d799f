import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal, stats

from steelyard.errors import InferenceError
from steelyard.inference.compare import compare
from steelyard.inference.posterior import Posterior
from steelyard.results import WeightedSample


def build_normal_posterior(size, seed, sigma=0.5, **extras):
    """x ~ N(0, 1) and 1 ~ N(x, sigma). At sigma = 0.5 the posterior mean is 0.8."""
    x = np.random.default_rng(seed).normal(size=size)
    logs = -0.5 * ((1 - x) / sigma) ** 2 - math.log(sigma * math.sqrt(2 * math.pi))
    return Posterior({"x": x, "y": 2 * x}, logs, model="the model", route="prior", **extras)


def simulate_chains(seed, count=40, length=100, rho=0.8):
    """Stationary AR(1) chains of variance 1, interleaved."""
    noise = np.random.default_rng(seed).normal(size=(length, count))
    noise[1:] *= math.sqrt(1 - rho**2)
    x = signal.lfilter([1], [1, -rho], noise, axis=0).ravel()
    return WeightedSample({"x": x, "one": np.ones_like(x)}, families=np.tile(np.arange(count), length))


def assert_standard_normal(scores):
    # The sd of n standard normal draws has standard error 1 / √(2n).
    assert math.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=4 / math.sqrt(2 * len(scores)))


def test_a_sample_is_a_read_only_copy():
    x, logs = np.arange(3.0), np.zeros(3)
    sample = WeightedSample({"x": x}, log_weights=logs)
    x[0] = logs[0] = 9
    for each in (sample, pickle.loads(pickle.dumps(sample))):
        assert each.mean("x") == 1
        assert not any(array.flags.writeable for array in (each["x"], each.weights, each.log_weights))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_data_frame_gives_its_columns(frame):
    sample = WeightedSample(frame({"a": [1, 3], "b": [True, False]}))
    assert (sample.names, sample.mean("a"), sample.probability("b")) == (("a", "b"), 2, 0.5)
    with pytest.raises(KeyError, match=r"'c'.*\['a', 'b'\]"):
        sample["c"]


def test_errors_of_mean_and_evidence_are_calibrated():
    runs = [build_normal_posterior(1000, seed) for seed in range(400)]
    exact = stats.norm(0, math.sqrt(1.25)).logpdf(1)
    assert_standard_normal([(post.mean("x") - 0.8) / post.mcse("x") for post in runs])
    assert_standard_normal([(post.log_evidence - exact) / post.log_evidence_se for post in runs])


@pytest.mark.parametrize("size", [100, 1000, 10_000])
def test_errors_stay_calibrated_after_resampling(size):
    parents = [build_normal_posterior(1000, seed) for seed in range(300)]
    runs = [post.resample(size, seed) for seed, post in enumerate(parents)]
    assert_standard_normal([(post.mean("x") - 0.8) / post.mcse("x") for post in runs])
    assert all(run.ess <= min(parent.ess, size) for run, parent in zip(runs, parents, strict=True))
    assert runs[0].resample(50_000, 0).marginal("x").ess <= parents[0].ess
    assert np.ptp(runs[0].weights) == 0


def test_chains_give_their_true_error():
    runs = [simulate_chains(seed) for seed in range(200)]
    assert_standard_normal([run.mean("x") / run.mcse("x") for run in runs])
    lags = np.arange(1, 100)
    exact = 4000 / (1 + 2 * np.sum((1 - lags / 100) * 0.8**lags))
    assert 1 / np.mean([1 / run.ess for run in runs]) == pytest.approx(exact, rel=4 * math.sqrt(2 / 39 / 200))


def test_resampling_takes_from_every_interleaved_chain():
    assert len(set(simulate_chains(0).resample(100, rng=0).families)) == 40


def test_family_error_is_that_of_the_family_means():
    x = np.random.default_rng(0).normal(size=(5, 9))
    sample = WeightedSample({"x": x.ravel()}, families=np.repeat([-3, 10**15, 0, 7, 2], 9))
    assert sample.mcse("x") == pytest.approx(stats.sem(x.mean(axis=1)))
    assert WeightedSample({"x": [1, 2]}, families=[0, 0]).mcse("x") == math.inf
    assert WeightedSample({"x": [1, 2]}, weights=[0, 1]).mcse("x") == math.inf


def test_weight_error_predicts_the_shift_it_causes():
    exact = build_normal_posterior(5000, 0)
    error = 1e-3 * exact["x"] ** 2
    approximate = build_normal_posterior(5000, 0, weight_error=error)
    shift = exact.reweight(error).mean("x") - exact.mean("x")
    assert approximate.mcse("x") ** 2 - exact.mcse("x") ** 2 == pytest.approx(shift**2, rel=0.01)
    assert approximate.log_evidence_se == pytest.approx(math.hypot(exact.log_evidence_se, exact.mean(error)))
    drawn = approximate.resample(100, 0).assign(z=np.zeros(100)).marginal("x").reweight(np.zeros(100))
    np.testing.assert_allclose(drawn.weight_error, 1e-3 * drawn["x"] ** 2)


def test_derived_samples_keep_only_what_is_still_true():
    post = build_normal_posterior(500, 0)
    for derived, model in [
        (post.assign(z=post["x"]), "the model"),
        (post.resample(50, 0), "the model"),
        (post.marginal("y", "x"), "the model"),
        (pickle.loads(pickle.dumps(post)), "the model"),
        (post.marginal("y"), None),
        (post.assign(x=post["y"]), None),
    ]:
        assert (derived.model, derived.route) == (model, "prior")
        assert (derived.log_evidence, derived.log_evidence_se) == (post.log_evidence, post.log_evidence_se)
    assert type(post.reweight(post["x"])) is WeightedSample
    with pytest.raises(ValueError, match="needs the model"):
        post.marginal("y").predict("y")


def test_reweighting_restores_an_underflowed_weight_but_not_a_zero():
    sample = WeightedSample({"x": [1, 3, 100]}, log_weights=[0, -2000, -math.inf])
    assert sample.reweight([0, 2000, math.nan]).mean("x") == 2


def test_summary_holds_the_statistics():
    post = build_normal_posterior(2000, 0).assign(m=np.random.default_rng(1).normal(size=(2000, 2, 2)))
    table = post.summary(0.9)
    assert list(table) == ["x", "y", "m[0, 0]", "m[0, 1]", "m[1, 0]", "m[1, 1]"]
    expected = [post.mean("x"), post.std("x"), *post.interval("x", 0.9), post.mcse("x")]
    assert list(table["x"].values()) == expected == table.to_pandas().loc["x"].tolist()
    assert table["m[1, 0]", "sd"] == table["sd"]["m[1, 0]"] == post.std("m")[1, 0]
    for text in (str(table), table._repr_html_()):
        assert all(word in text for word in ("ESS", "Pareto k", "prior", "log evidence", "90%"))
        assert "Warning" not in text


def test_printing_keeps_the_significant_digits():
    text = repr(WeightedSample({"x": 1e8 + np.linspace(0, 1, 1001), "k": np.arange(1001) % 3}))
    assert "100,000,000.500" in text
    assert text.splitlines()[3].split()[3:5] == ["0", "2"]


def test_repr_is_bounded_safe_and_never_raises():
    values = {
        "long": np.zeros((5, 10_000)),
        "<b>&\n": np.arange(5),
        "bad": [math.nan] * 5,
        "far": [math.inf] * 5,
    }
    sample = WeightedSample(values | {"none": np.zeros((5, 0))})
    assert len(repr(sample).splitlines()) < 40
    assert "9,973 more rows" in repr(sample)
    assert "'bad' is NaN" in repr(sample)
    assert "<b>" not in sample._repr_html_()
    assert "&lt;b&gt;&amp;" in sample._repr_html_()


def test_a_collapse_is_printed_even_after_resampling():
    post = build_normal_posterior(10_000, 0, sigma=0.001)
    for sample in (post, post.resample(20, 0), post.resample(10_000, 0)):
        assert sample.collapsed
        assert "collapsed" in repr(sample)
    assert not WeightedSample({"x": [1, 2, 3]}, weights=[1, 2, 3]).collapsed


def test_only_a_real_heavy_tail_is_warned_of():
    narrow = build_normal_posterior(200_000, 0, sigma=0.001)
    assert narrow.pareto_k > 0.7
    tied = WeightedSample({"x": np.arange(1000)}, weights=np.arange(1000) % 4)
    assert all("Warning" not in repr(sample) for sample in (narrow, tied, narrow.resample(10, 0)))
    levels = (np.arange(200_000) + 0.5) / 200_000
    heavy = WeightedSample({"x": levels}, weights=levels**-0.8)
    assert all("heavy tail" in repr(sample) for sample in (heavy, heavy.resample(1000, 0)))


def build_posterior_with_evidence(log_evidence, error):
    return Posterior(
        {"x": np.zeros(2)},
        np.zeros(2),
        model=None,
        route="smc",
        log_evidence=log_evidence,
        log_evidence_se=error,
    )


def test_an_undefined_evidence_is_not_printed_as_a_number():
    assert "Route: smc; no log evidence" in repr(build_posterior_with_evidence(math.nan, math.nan))


def test_comparison_errors_match_simulation():
    logs, errors, prior = np.array([-1001, -1000, -1002.5]), np.array([0.02, 0.01, 0.05]), [2, 1, 5]
    result = compare(
        dict(zip("abc", map(build_posterior_with_evidence, logs, errors), strict=True)),
        dict(zip("abc", prior, strict=True)),
    )
    odds = prior * np.exp(np.random.default_rng(0).normal(logs + 1000, errors, (100_000, 3)))
    simulated = odds / odds.sum(axis=1, keepdims=True)
    assert list(result) == ["b", "a", "c"]
    assert [result.probability[name] for name in "abc"] == pytest.approx(simulated.mean(axis=0), rel=2e-3)
    assert [result.probability_se[name] for name in "abc"] == pytest.approx(simulated.std(axis=0), rel=0.02)
    assert result.bayes_factor["a"] == pytest.approx(math.exp(-1))
    assert result.between("a", "c") == pytest.approx((1.5, math.hypot(0.02, 0.05)))
    assert "-1.000 ± 0.022" in str(pickle.loads(pickle.dumps(result)))


def test_comparison_with_a_dominant_model():
    result = compare(
        {
            "a": build_posterior_with_evidence(-5000, 0.1),
            "b": build_posterior_with_evidence(0, 0.1),
            "c": build_posterior_with_evidence(-100, 0.1),
        }
    )
    assert (result.best, result.probability["a"], result.log_bayes_factor["a"]) == ("b", 0, -5000)
    assert result.probability_se["b"] == pytest.approx(math.exp(-100) * math.hypot(0.1, 0.1), rel=1e-9, abs=0)


def test_comparison_rejects_invalid_arguments():
    valid = build_posterior_with_evidence(0, 0.1)
    with pytest.raises(InferenceError, match="'b'"):
        compare({"a": valid, "b": build_normal_posterior(1000, 0, sigma=0.001)})
    with pytest.raises(TypeError, match="no evidence"):
        compare({"a": valid, "b": valid.reweight([0, 1])})
    with pytest.raises(ValueError, match="prior"):
        compare({"a": valid, "b": valid}, prior={"a": 1, "b": -1})
