import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from steelyard.inference.posterior import Posterior
from steelyard.results import WeightedSample

pytestmark = pytest.mark.usefixtures("weight_kernels")

inf, nan = math.inf, math.nan
STATISTICS = {
    "mean": lambda s, x: s.mean(x),
    "std": lambda s, x: s.std(x),
    "mcse": lambda s, x: s.mcse(x),
    "cov": lambda s, x: s.cov(x),
    "quantile": lambda s, x: s.quantile(x, [0.1, 0.5]),
    "extremes": lambda s, x: s.quantile(x, [0, 1]),
    "interval": lambda s, x: s.interval(x),
    "hdi": lambda s, x: s.hdi(x, 0.8),
    "histogram": lambda s, x: np.concatenate(s.histogram(x, 5)),
    "edges": lambda s, x: s.histogram(x, [-1, 0, 3])[0],
}
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "offset": lambda rng, n: 1e8 + rng.normal(size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "vast": lambda rng, n: np.exp(rng.uniform(-700, 700, n)),
    "counts": lambda rng, n: rng.poisson(3, n),
    "flags": lambda rng, n: rng.random(n) < 0.3,
    "constant": lambda rng, n: np.full(n, 0.1),
    "infinite": lambda rng, n: rng.choice([-inf, -0.0, 0.0, 1, inf], n),
}


@pytest.mark.parametrize("size", [2, 33, 513, 70_001])
@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_moments_match_their_definitions(size, shape):
    rng = np.random.default_rng(size)
    x, logs = rng.normal(size=(size, *shape)), rng.normal(size=size)
    w = special.softmax(logs)
    mean = np.tensordot(w, x, 1)
    covariance = np.cov(x.reshape(size, -1).T, aweights=w, ddof=0)
    for sample in (WeightedSample({"x": x}, log_weights=logs), WeightedSample({"x": x}, weights=7 * w)):
        for argument in ("x", x):
            np.testing.assert_allclose(sample.mean(argument), mean, atol=1e-13, strict=True)
            np.testing.assert_allclose(sample.std(argument) ** 2, np.tensordot(w, (x - mean) ** 2, 1))
            np.testing.assert_allclose(sample.mcse(argument) ** 2, np.tensordot(w**2, (x - mean) ** 2, 1))
            np.testing.assert_allclose(sample.cov(argument), covariance, atol=1e-13, strict=True)
        np.testing.assert_allclose(sample.log_weights, np.log(w), atol=1e-12)
        np.testing.assert_allclose(sample.weights, w, rtol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([40, 513, 1500]), st.integers(2, 20), st.sampled_from([1, 1e-200, 1e200]))
def test_family_errors_of_a_vector_match_their_definition(seed, size, family_count, scale):
    rng = np.random.default_rng(seed)
    x, w, families = rng.normal(size=(size, 3)), rng.random(size), np.arange(size) % family_count
    w[0] = 0
    w /= w.sum()
    membership = np.eye(family_count)[families].T
    variance = np.sum((membership @ (w[:, None] * (x - w @ x))) ** 2, axis=0) / (1 - np.sum((membership @ w) ** 2))
    expected_ess = min(1 / (w @ w), *(w @ (x - w @ x) ** 2 / variance))
    x[0] = nan
    values = {"x": scale * x, "partly_undefined": np.column_stack([x[:, 0], np.full(size, nan)])}
    sample = WeightedSample(values, weights=w, families=families)
    np.testing.assert_allclose(sample.mcse("x") / scale, np.sqrt(variance), rtol=1e-8)
    assert sample.ess == pytest.approx(max(expected_ess, 1))


def test_coin_matches_its_beta_posterior():
    theta = (np.arange(200_000) + 0.5) / 200_000
    coin, exact = WeightedSample({"p": theta}, weights=theta * (1 - theta) ** 3), stats.beta(2, 4)
    assert coin.mean("p") == pytest.approx(1 / 3)
    assert coin.std("p") == pytest.approx(exact.std())
    assert coin.probability(theta > 0.5) == pytest.approx(0.1875)
    assert coin.interval("p", 0.9) == pytest.approx(exact.interval(0.9), abs=1e-5)
    low, high = coin.hdi("p", 0.9)
    assert exact.cdf(high) - exact.cdf(low) == pytest.approx(0.9, abs=1e-4)
    assert exact.pdf(low) == pytest.approx(exact.pdf(high), rel=0.02)


@pytest.mark.parametrize(("offset", "scale"), [(1e8, 1), (0, 1e-200), (0, 1e200), (0, 3e307)])
def test_sd_is_accurate_under_offsets_and_scales(offset, scale):
    rng = np.random.default_rng(0)
    x, logs = rng.normal(size=5000), rng.normal(size=5000)
    sample = WeightedSample({"x": x, "y": offset + scale * x}, log_weights=logs)
    assert sample.std("y") / scale == pytest.approx(sample.std("x"), rel=1e-8)
    assert sample.mcse("y") / scale == pytest.approx(sample.mcse("x"), rel=1e-8)
    assert (sample.mean("y") - offset) / scale == pytest.approx(sample.mean("x"), abs=1e-7)


def test_a_constant_is_exact():
    sample = WeightedSample({"x": np.full(999, 0.1)}, log_weights=np.sin(np.arange(999)))
    assert (sample.mean("x"), sample.std("x"), sample.mcse("x")) == (0.1, 0, 0)


def test_infinite_values():
    sample = WeightedSample({"up": [inf, 1, 2], "both": [-inf, 0, inf]})
    assert (sample.mean("up"), sample.std("up"), sample.quantile("both", 0.5)) == (inf, inf, 0)
    assert sample.histogram("both", [-inf, 0, inf])[0] == pytest.approx([1 / 3, 2 / 3])
    for undefined in (sample.mean, sample.cov, sample.histogram):
        with pytest.raises(ValueError, match="'both'"):
            undefined("both")


@pytest.mark.parametrize("copies", [1, 3000])
def test_quantiles_at_the_steps(copies):
    x, w = np.tile([1, 2, 3, 4, 5], copies), np.tile([0, 1, 2, 1, 0], copies)
    with np.errstate(divide="ignore"):
        samples = WeightedSample({"x": x}, weights=w), WeightedSample({"x": x}, log_weights=np.log(w))
    for sample in samples:
        assert sample.quantile("x", [0, 0.25, 0.5, 0.75, 1]).tolist() == [2, 2, 3, 3, 4]


@pytest.mark.parametrize("size", [1000, 200_000])
def test_interval_of_equal_weights_takes_the_exact_ranks(size):
    assert WeightedSample({"x": np.arange(1, size + 1)}).interval("x") == (size // 40, size - size // 40)


@pytest.mark.parametrize("size", [100, 4097, 270_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_quantiles_match_numpy(size, shape):
    rng = np.random.default_rng(size)
    x, logs = SHAPES[shape](rng, size), np.where(rng.random(size) < 0.3, -inf, 3 * rng.normal(size=size))
    levels = [1e-300, 1e-9, 0.025, 0.7, 0.5, 0.5, 0.999, *rng.random(20)]
    expected = np.quantile(x.astype(float), levels, weights=np.exp(logs), method="inverted_cdf")
    np.testing.assert_array_equal(WeightedSample({"x": x}, log_weights=logs).quantile("x", levels), expected)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 9)), min_size=1, max_size=8),
    st.integers(1, 20),
    st.sampled_from([1, 4100]),
)
def test_quantile_and_hdi_against_exact_fractions(pairs, twentieths, copies):
    def compute_mass(low, high):
        return Fraction(sum(w for x, w in pairs if low <= x <= high), sum(w for _, w in pairs))

    level, (values, weights) = Fraction(twentieths, 20), np.array(pairs).T
    sample = WeightedSample({"x": values}, weights=weights)
    assert sample.quantile("x", float(level)) == min(x for x in values if compute_mass(-inf, x) >= level)
    low, high = sample.hdi("x", float(level))
    assert compute_mass(low, high) >= level
    assert high - low == min(b - a for a in values for b in values if compute_mass(a, b) >= level)
    many = WeightedSample({"x": np.tile(values, copies)}, weights=np.tile(weights, copies))
    assert many.quantile("x", 0.4321) == min(x for x in values if compute_mass(-inf, x) >= 0.4321)


def test_quantile_axes_come_first():
    x = np.random.default_rng(0).normal(size=(5001, 2, 3))
    expected = np.quantile(x, [[0.1, 0.2]], axis=0, method="inverted_cdf")
    np.testing.assert_array_equal(WeightedSample({"x": x}).quantile("x", [[0.1, 0.2]]), expected, strict=True)


@pytest.mark.parametrize("bins", [1, 7, 1000, np.linspace(-1, 1, 21), [-9, -0.1, 0, 0.3, 2]])
@pytest.mark.parametrize("density", [False, True])
def test_histogram_matches_numpy(bins, density):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=70_000).round(1), rng.dirichlet(np.ones(70_000))
    heights, edges = WeightedSample({"x": x}, log_weights=np.log(w)).histogram("x", bins, density)
    np.testing.assert_array_equal(edges, np.histogram_bin_edges(x, bins))
    np.testing.assert_allclose(heights, np.histogram(x, edges, weights=w, density=density)[0], atol=1e-12)


def test_tiny_probabilities_are_kept():
    sample = WeightedSample({"x": [0.5, 1.5]}, weights=[1, 1e-20])
    assert sample.histogram("x", [0, 1, 2])[0][1] == 1e-20
    assert sample.probability(sample["x"] > 1) == 1e-20


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("size", [50, 9000])
def test_a_particle_of_weight_zero_has_no_effect(name, size):
    rng = np.random.default_rng(0)
    x, logs = rng.normal(size=size), rng.normal(size=size)
    clean = WeightedSample({"x": x[4:]}, log_weights=logs[4:])
    x[:4], logs[:4] = [nan, inf, -inf, nan], [-inf, -inf, -inf, -1e4]
    for with_zero_weights in (
        WeightedSample({"x": x}, log_weights=logs),
        WeightedSample({"x": x}, weights=np.exp(logs)),
    ):
        np.testing.assert_allclose(STATISTICS[name](with_zero_weights, "x"), STATISTICS[name](clean, "x"), rtol=1e-11)


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("size", [50, 9000])
def test_nan_of_positive_weight_is_an_error(name, size):
    x, logs = np.zeros(size), np.zeros(size)
    x[7], logs[7] = nan, -600
    with pytest.raises(ValueError, match="'rate' is NaN at particle 7"):
        STATISTICS[name](WeightedSample({"rate": x}, log_weights=logs), "rate")


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Series,
        pl.Series,
        lambda x: pd.Series(x, dtype="Int64"),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(b"." + x.astype(float).tobytes(), offset=1),
    ],
)
def test_input_forms_agree(form):
    x, w = np.arange(100) % 7, np.arange(100) % 3
    clean, other = (
        WeightedSample({"x": 1.0 * x}, weights=1.0 * w),
        WeightedSample({"x": form(x)}, weights=form(w)),
    )
    for statistic in STATISTICS.values():
        np.testing.assert_array_equal(statistic(other, "x"), statistic(clean, "x"))
        np.testing.assert_array_equal(statistic(clean, form(x)), statistic(clean, "x"))


@pytest.mark.parametrize(
    "missing",
    [
        [1, None],
        [1, pd.NA],
        pd.Series([1, None], dtype="Int64"),
        pl.Series([1, None]),
        np.ma.array([1, 2], mask=[0, 1]),
    ],
)
def test_missing_values_are_never_averaged(missing):
    with pytest.raises(ValueError, match="'x'"):
        WeightedSample({"x": missing}).mean("x")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.mean([1, 2]), "each of the 3 particles"),
        (lambda s: s.mean(np.ones((2, 3))), "transpose"),
        (lambda s: s.quantile("x", 25), "q must"),
        (lambda s: s.quantile("x", nan), "q must"),
        (lambda s: s.interval("x", 95), "prob must"),
        (lambda s: s.hdi("x", 0), "prob must"),
        (lambda s: s.probability("x"), "true or false"),
        (lambda s: s.histogram("x", [2, 1]), "increasing"),
        (lambda s: s.histogram("x", 10**12), "bins must"),
        (lambda s: s.histogram("x", "auto"), "bins must"),
        (lambda s: s.histogram("x", [7, 8], density=True), "no weight"),
        (lambda s: s.histogram(np.ones((3, 2))), "one element"),
        (lambda s: s.resample(0), "size must"),
        (lambda s: s.resample(10**13), "size must"),
        (lambda s: s.reweight([0, nan, 0]), "log_factor"),
        (lambda s: s.reweight([-inf] * 3), "all zero"),
        (lambda s: s.reweight(s["x"] > 1), "np.where"),
        (lambda s: s.assign(y=[1]), "'y'"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(WeightedSample({"x": [1, 2, 3]}))


def test_bytes_do_not_depend_on_threads():
    rng = np.random.default_rng(0)
    x, logs = rng.normal(size=300_003), rng.normal(size=300_003)

    def compute_all_bytes(threads):
        post = Posterior({"x": x}, logs, model=None, route="prior", threads=threads)
        results = [post.weights, post.log_evidence, post.ess, post.resample(5000, 0)["x"]]
        return [np.asarray(each).tobytes() for each in results + [f(post, "x") for f in STATISTICS.values()]]

    assert compute_all_bytes(1) == compute_all_bytes(2) == compute_all_bytes(3) == compute_all_bytes(8)


def test_a_summary_makes_no_array_as_long_as_the_particles():
    rng = np.random.default_rng(0)
    size = 1_000_000
    values = {"v": rng.normal(size=(2, size)).T, "k": rng.integers(3, size=size)}
    logs = rng.normal(size=size)
    tracemalloc.start()
    Posterior(values, logs, model=None, route="prior").summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * size  # An array of doubles would take 8 bytes a particle.
