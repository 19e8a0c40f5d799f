import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from steelyard.results import WeightedSample, logsumexp, normalize, pareto_k, systematic_resample
from steelyard.results.weights import compute_totals

pytestmark = pytest.mark.usefixtures("weight_kernels")

inf, nan = math.inf, math.nan
SIZES = [1, 2, 31, 32, 33, 511, 512, 513, 4097, 65_537, 300_001]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], -inf),
        ([-inf, -inf], -inf),
        ([inf, 0], inf),
        ([inf, inf, -inf], inf),
        ([nan, 0], nan),
        ([inf, nan], nan),
        ([-inf, nan], nan),
        ([-1000, -1000], -999.30685281944),
        ([0, -40], 4.248354255291589e-18),
        ([1e308, -1e308], 1e308),
    ],
)
def test_logsumexp_edges(values, expected):
    close = pytest.approx(expected, rel=1e-14, abs=0, nan_ok=True)
    assert logsumexp(values) == close
    assert logsumexp(np.array([values, values]), axis=1)[1] == close
    if values:
        padded = np.full(200_000, -inf)
        padded[np.arange(len(values)) * 90_001 + 700] = values
        assert logsumexp(padded) == close
        assert logsumexp(padded[::-1]) == close


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(-2000, 2000), min_size=1, max_size=70))
def test_logsumexp_against_mpmath(values):
    with mpmath.workdps(40):
        exact = float(mpmath.log(mpmath.fsum(map(mpmath.exp, values))))
    assert logsumexp(values) == pytest.approx(exact, rel=1e-14, abs=2e-15)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("pattern", ["random", "rising", "mostly zero", "underflowing"])
def test_totals_and_normalize(size, pattern):
    logs = np.random.default_rng(size).normal(size=size) * (3000 if pattern == "underflowing" else 3) - 1e4
    if pattern == "rising":
        logs.sort()
    if pattern == "mostly zero":
        logs[np.arange(size) % 1500 != size // 2 % 1500] = -inf
    exact, totals = special.softmax(logs), compute_totals(logs)
    np.testing.assert_allclose(normalize(logs), exact, rtol=1e-12, atol=1e-307)
    assert totals.log_sum == pytest.approx(special.logsumexp(logs), rel=1e-14, abs=1e-13)
    assert totals.ess == pytest.approx(1 / np.sum(exact**2), rel=1e-12)
    assert totals.peak_index == logs.argmax()


@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 70_000), (70_000, 2), (300, 700), (0, 3), (3, 0)])
@pytest.mark.parametrize("axis", [0, 1, -1, (0, 1), (-1, 0), ()])
def test_logsumexp_along_axes(shape, axis):
    values = np.random.default_rng(0).normal(size=shape) * 30
    expected = np.logaddexp.reduce(values, axis=axis)
    np.testing.assert_allclose(logsumexp(values, axis=axis), expected, rtol=1e-12, atol=1e-13, strict=True)


def test_totals_report_bad_weights_without_raising():
    assert compute_totals(np.array([-inf, -inf])).all_zero
    for bad in (nan, inf):
        totals = compute_totals(np.array([0, 1, bad, 2]))
        assert (totals.invalid, totals.all_zero, totals.peak_index, totals.ess) == (True, False, 2, 0)


@pytest.mark.parametrize(
    ("logs", "cause"),
    [([-inf, -inf], "all zero"), ([0, nan], r"\[1\] is NaN"), ([inf, 0], r"\[0\] is \+inf"), ([], "empty")],
)
def test_bad_log_weights_are_named(logs, cause):
    with pytest.raises(ValueError, match=cause):
        normalize(logs)
    with pytest.raises(ValueError, match=cause):
        pareto_k(logs + [-inf] * 20_000 if logs else [])
    with pytest.raises(ValueError, match=cause):
        WeightedSample({"x": np.zeros(len(logs))}, log_weights=logs)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([0, 0], "all zero"), ([2, -1], r"\[1\] is negative"), ([1, nan], "NaN"), ([inf, 1], r"\+inf")],
)
def test_bad_weights_are_named(weights, cause):
    with pytest.raises(ValueError, match=cause):
        WeightedSample({"x": [1, 2]}, weights=weights)
    with pytest.raises(ValueError, match=cause):
        systematic_resample(weights, 2, 0.5)


@pytest.mark.parametrize("bad", [["1", "2"], [1j, 2], [[1], [1, 2]], np.array(["2020"], "M8[D]")])
def test_non_real_input_is_rejected(bad):
    with pytest.raises(ValueError, match="numbers"):
        logsumexp(bad)


@pytest.mark.parametrize("offset", [0.0, 0.5, math.nextafter(1, 0)])
def test_resampling_never_picks_a_zero_weight(offset):
    assert systematic_resample([0.1] * 10 + [0], 10, offset).max() == 9
    assert systematic_resample([0] + [0.1] * 10, 11, offset).min() == 1
    assert systematic_resample([1] * 10 + [0], 10, offset).tolist() == list(range(10))


@pytest.mark.parametrize("particles", SIZES)
@pytest.mark.parametrize("size", [1, 1000, 100_000])
def test_resampling_inverts_the_cumulative_weight(particles, size):
    rng = np.random.default_rng(particles)
    weights = rng.lognormal(sigma=3, size=particles) * (rng.random(particles) < 0.5)
    weights[particles // 3 : particles // 2] = 0
    weights[particles // 2] = 1
    offset = rng.random()
    expected = np.searchsorted(weights.cumsum() / weights.sum(), (np.arange(size) + offset) / size, "right")
    np.testing.assert_array_equal(systematic_resample(weights, size, offset), expected)


@pytest.mark.parametrize("scale", [5e-324, 1e308])
def test_resampling_at_extreme_scales(scale):
    assert systematic_resample(np.array([1, 0, 1]) * scale, 4, 0.5).tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize("shape", [-0.5, 0.2, 0.5, 0.9])
def test_pareto_k_finds_a_known_shape(shape):
    weights = stats.genpareto(shape).rvs(400_000, random_state=1)
    # The estimate has sd about (1 + k) / √M for a tail of M = 3√N points.
    assert pareto_k(np.log(weights)) == pytest.approx(shape, abs=4 * (1 + abs(shape)) / math.sqrt(1897))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("size", [30, 1000, 200_000])
def test_pareto_k_agrees_with_arviz(size):
    arviz = pytest.importorskip("arviz")
    if not arviz.__version__.startswith("0."):
        pytest.skip("ArviZ 1 has no psislw")
    logs = np.random.default_rng(size).normal(size=size) * 2
    assert pareto_k(logs) == pytest.approx(float(arviz.psislw(logs.copy())[1]), abs=1e-9)


def test_pareto_k_when_the_subsample_is_unrepresentative():
    logs = np.sort(np.random.default_rng(0).normal(size=100_000))[::-1]
    order = np.argsort(np.arange(len(logs)) % 29, kind="stable")
    interleaved = np.empty_like(logs)
    interleaved[order] = logs
    assert pareto_k(interleaved) == pareto_k(logs)


def test_tied_weights_have_no_tail():
    assert pareto_k(np.zeros(100_000)) == -inf
    assert pareto_k(np.where(np.arange(100_000) % 5000, -inf, 0)) == -inf
    assert pareto_k(np.random.default_rng(0).poisson(0.1, 100_000).clip(0, 3)) == -inf
