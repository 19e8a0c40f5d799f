"""Improper priors."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import steelyard as sy
from distributions.families import create_unknown, evaluate_rows
from steelyard import graph


class Reciprocal(sy.Distribution):
    proper = False

    def __init__(self, lower, upper):
        self.support = (lower, upper)

    def logpdf(self, x):
        return -np.log(abs(x))


def test_log_density_is_zero_on_the_support():
    x, point = np.array([-np.inf, -1e300, 0, 2, np.inf, np.nan]), create_unknown()
    for dist, negative in (sy.Flat(), 0), (sy.HalfFlat(), -np.inf):
        expected = [-np.inf, negative, 0, 0, -np.inf, np.nan]
        assert_array_equal(dist.logpdf(x), expected)
        assert_array_equal(evaluate_rows(dist.logpdf(point), {point: x}), expected)
        assert not dist.proper
    assert sy.Normal().proper


@pytest.mark.parametrize("dist", [sy.Flat(), sy.HalfFlat(), Reciprocal(0, np.inf)], ids=repr)
def test_tracing_works_and_only_draws_raise(dist):
    @sy.model
    def build_model():
        sy.observe(sy.Normal(sy.sample("mu", dist, size=2), 1), [1.0, 2.0])

    model = pickle.loads(pickle.dumps(build_model()))
    for call in (
        lambda: sy.importance(model, 100, rng=0),
        lambda: dist.sample(3),
        lambda: dist.cdf(1),
        dist.mean,
        lambda: sy.Truncated(dist, 1, 2),
        lambda: sy.Mixture([dist, sy.Normal()]),
    ):
        with pytest.raises(sy.ModelError, match="is improper"):
            call()


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (3, np.inf), (-np.inf, -3), (0, 1e-3)])
def test_initial_values_lie_within_the_support(bounds):
    values = evaluate_rows(Reciprocal(*bounds).draw_initial(graph.RandomNodeFactory(), (100,)), {}, rng=0)
    assert np.unique(values).size == 100 and bounds[0] < values.min() and values.max() < bounds[1]
