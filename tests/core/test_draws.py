"""The core's generator against published answers, and its draws against exact distributions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from steelyard import _core, compiler, graph

LANES = 128
PARTICLES = 400_000
# Below 0.1% over all the tests of this file together.
SIGNIFICANCE = 1e-5
ONES = 2**64 - 1

# One case for each path through the samplers.
PATHS = [
    ("uniform", ()),
    ("normal", ()),
    ("gamma", (1.0,)),
    ("poisson", (20.0,)),
    ("poisson", (40.0,)),
    ("binomial", (50.0, 0.3)),
    ("binomial", (200.0, 0.7)),
]


def draw_values(kind, parameters, particles=PARTICLES, rng=0):
    inputs = {
        graph.Node.input(f"parameter{i}"): np.full(particles, value, dtype=float) for i, value in enumerate(parameters)
    }
    node = getattr(graph.RandomNodeFactory(), kind)(*inputs, ())
    (draws,) = compiler.evaluate_nodes([node], particles, inputs=inputs, rng=rng)
    return draws


def assert_follows(draws, law):
    """A chi-square test whose bins narrow towards both tails."""
    assert np.isfinite(draws).all()
    tail = np.geomspace(50 / len(draws), 0.01, 6)
    edges = np.unique(law.ppf(np.r_[tail, np.linspace(0.02, 0.98, 60), 1 - tail]))
    edges = edges[law.sf(edges) * len(draws) > 10]
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    expected = np.diff(np.r_[0, law.cdf(edges), 1]) * len(draws)
    assert stats.chisquare(observed, expected).pvalue > SIGNIFICANCE


def assert_unrelated(columns):
    """No two columns are correlated, in their values or in their distances from the mean."""
    centred = columns - columns.mean(axis=0)
    features = np.hstack([centred, abs(centred)])
    column = np.tile(np.arange(columns.shape[1]), 2)
    correlations = np.corrcoef(features.T)[column[:, None] < column]
    limit = stats.norm.isf(SIGNIFICANCE / (2 * correlations.size))
    assert abs(correlations).max() * np.sqrt(len(columns)) < limit


# The known-answer vectors of the Random123 library for Threefry4x64-20.
@pytest.mark.parametrize(
    ("key", "counter", "answer"),
    [
        ([0] * 4, [0] * 4, (0x09218EBDE6C85537, 0x55941F5266D86105, 0x4BD25E16282434DC, 0xEE29EC846BD2E40B)),
        (
            [ONES] * 4,
            [ONES] * 4,
            (0x29C24097942BBA1B, 0x0371BBFB0F6F4E11, 0x3C231FFA33F83A1C, 0xCD29113FDE32D168),
        ),
        (
            [0x452821E638D01377, 0xBE5466CF34E90C6C, 0xBE5466CF34E90C6C, 0xC0AC29B7C97C50DD],
            [0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D0, 0x082EFA98EC4E6C89],
            (0xA7E8FDE591651BD9, 0xBAAFD0C30138319B, 0x84A5C1A729E685B9, 0x901D406CCEBC1BA4),
        ),
    ],
)
def test_threefry_gives_the_published_answers(key, counter, answer):
    assert _core.evaluator.threefry(key, counter) == answer


def test_uniform():
    draws = draw_values("uniform", ())
    assert_follows(draws, stats.uniform())
    # Odd multiples of 2**-53 exclude both ends and make 1 - u exact.
    assert (draws * 2**53 % 2 == 1).all()


def test_normal():
    assert_follows(draw_values("normal", (), 2_000_000), stats.norm())


def test_normal_is_box_muller_to_rounding():
    """The polynomials keep a pair on its circle, whose squared radius is -2 log u."""
    first, second = draw_values("normal", (), 40 * LANES).reshape(-1, 2, LANES // 2).transpose(1, 0, 2)
    u = np.exp(-(first**2 + second**2) / 2)
    # Small uniforms have few enough digits to be recognised as odd multiples of 2**-53.
    multiples = u[u < 0.005] * 2**53
    assert len(multiples) > 3
    np.testing.assert_allclose(multiples % 2, 1, atol=0.25)


@pytest.mark.parametrize("shape", [1, 1.1, 2.5, 30, 1e5])
def test_gamma(shape):
    assert_follows(draw_values("gamma", [shape], 1_000_000), stats.gamma(shape))


@pytest.mark.parametrize("rate", [0.001, 0.5, 3, 29.99, 30, 100.5, 1e4, 1e8])
def test_poisson(rate):
    draws = draw_values("poisson", [rate])
    assert (draws % 1 == 0).all()
    assert_follows(draws, stats.poisson(rate))


@pytest.mark.parametrize(
    ("n", "p"),
    [(1, 0.5), (3, 0.9), (20, 0.3), (59, 0.5), (60, 0.5), (1000, 0.3), (1000, 0.969), (10**7, 0.6)],
)
def test_binomial(n, p):
    assert_follows(draw_values("binomial", [n, p]), stats.binom(n, p))


@pytest.mark.parametrize(("n", "mean"), [(2**53, 3), (2**53, 50), (1e15, 0.01)])
def test_binomial_with_huge_n_and_tiny_p_is_poisson(n, mean):
    assert_follows(draw_values("binomial", [n, mean / n]), stats.poisson(mean))


def test_binomial_with_p_next_to_one():
    assert_follows(2**53 - draw_values("binomial", [2**53, 1 - 2**-52]), stats.poisson(2))


@pytest.mark.parametrize(
    ("kind", "parameters", "mean", "variance"),
    [
        *[("gamma", [shape], shape, shape) for shape in (1e14, 1e21)],
        *[("poisson", [rate], rate, rate) for rate in (1e14 + 0.5, 2.0**51 + 0.5, 1e18, 1e21)],
        ("binomial", [2**53, 0.5], 2**52, 2**51),
        ("binomial", [1e15, 0.9], 9e14, 9e13),
    ],
)
def test_huge_means_reach_the_normal_limit(kind, parameters, mean, variance):
    assert_follows((draw_values(kind, parameters) - mean) / np.sqrt(variance), stats.norm())


@pytest.mark.parametrize(
    ("kind", "cases"),
    [
        ("gamma", [(shape, shape) for shape in (9e39, 1e40, 1e300, np.inf)]),
        ("gamma", [(shape, np.nan) for shape in (0.0, -1.0, -np.inf, np.nan)]),
        ("poisson", [(0.0, 0), (-0.0, 0), (5e-324, 0), (9e39, 9e39), (1e308, 1e308), (np.inf, np.inf)]),
        ("poisson", [(rate, np.nan) for rate in (-5e-324, -1.0, -np.inf, np.nan)]),
        ("binomial", [(0, 0.5, 0), (0, 1, 0), (7, 0, 0), (7, 1, 7), (2**53, 1, 2**53), (2**53, 5e-324, 0)]),
        ("binomial", [(n, p, np.nan) for n in (-1, 2.5, 2**51 + 0.5, np.inf, np.nan) for p in (0, 0.3, 1)]),
        ("binomial", [(n, p, np.nan) for n in (0, 99) for p in (-1e-300, 1 + 2**-52, np.inf, np.nan)]),
    ],
)
def test_degenerate_and_invalid_parameters(kind, cases):
    *parameters, expected = np.tile(np.transpose(cases), 200)
    np.testing.assert_array_equal(draw_values(kind, parameters, len(expected)), expected)


@pytest.mark.parametrize("kind", ["gamma", "poisson", "binomial"])
def test_parameters_may_differ_in_every_lane(kind):
    rng = np.random.default_rng(0)
    size, p = np.exp(rng.uniform(0, 7, 100_000)), rng.random(100_000)
    parameters = [size.round(), p] if kind == "binomial" else [size]
    law = getattr(stats, "binom" if kind == "binomial" else kind)(*parameters)
    draws = draw_values(kind, parameters, len(size))
    # The probability integral transform, spread over the atom of a count.
    atom = 0 if kind == "gamma" else law.pmf(draws)
    assert_follows(law.cdf(draws) - atom * rng.random(len(size)), stats.uniform())


@pytest.mark.parametrize(("kind", "parameters"), PATHS)
def test_lanes_and_neighbouring_blocks_are_independent(kind, parameters):
    assert_unrelated(draw_values(kind, parameters, 4000 * 2 * LANES).reshape(-1, 2 * LANES))


def test_inversion_and_rejection_in_one_block_are_independent():
    rates = np.random.default_rng(0).choice([20.0, 40.0], LANES)
    assert_unrelated(draw_values("poisson", [np.tile(rates, 4000)], 4000 * LANES).reshape(-1, LANES))


def test_statements_elements_and_seeds_are_independent():
    noise = graph.RandomNodeFactory()
    nodes = [getattr(noise, kind)(*parameters, (3,)) for kind, parameters in PATHS * 2]
    assert_unrelated(np.hstack([x for seed in (0, 1) for x in compiler.evaluate_nodes(nodes, 20_000, rng=seed)]))


@pytest.mark.parametrize(("kind", "parameters"), PATHS)
def test_more_particles_extend_the_same_draws(kind, parameters):
    longer = draw_values(kind, parameters, 1000)
    for particles in (1, LANES - 1, LANES + 1):
        np.testing.assert_array_equal(draw_values(kind, parameters, particles), longer[:particles])


SIZES = st.floats() | st.floats(0, 200) | st.integers(0, 200) | st.integers(0, 2**53)
CHANCES = st.floats() | st.floats(0, 1)


@pytest.mark.parametrize(("kind", "parameters"), PATHS[2:])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(others=st.lists(st.tuples(SIZES, CHANCES), min_size=1, max_size=20), period=st.integers(2, 7))
def test_a_lane_ignores_the_parameters_of_the_others(kind, parameters, others, period):
    kept = np.arange(3 * LANES) % period == 0
    others = np.resize(np.array(others, dtype=float), (len(kept), 2)).T
    mixed = [np.where(kept, value, other) for value, other in zip(parameters, others, strict=False)]
    alone = draw_values(kind, parameters, len(kept))
    np.testing.assert_array_equal(draw_values(kind, mixed, len(kept))[kept], alone[kept])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(n=st.integers(0, 200) | st.integers(0, 2**53), p=st.floats(0, 1))
def test_binomial_stays_integer_in_range_and_near_its_mean(n, p):
    draws = draw_values("binomial", [n, p], 1000)
    assert ((draws >= 0) & (draws <= n) & (draws % 1 == 0)).all()
    # Bernstein's inequality leaves less than 1e-13 outside this distance.
    assert abs(draws - n * p).max() < 8 * np.sqrt(n * p * (1 - p)) + 22
