"""Random numbers that a model function draws for itself are an error."""

import random

import numpy as np
import pytest
from scipy import stats

import steelyard as sy

GENERATOR = np.random.default_rng(0)


def draw_in_helper():
    return np.random.randn()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.normal(),
        lambda: np.random.randint(2),
        np.random.rand,
        lambda: draw_in_helper(),
        lambda: GENERATOR.normal(size=3),
        GENERATOR.uniform,
        lambda: np.random.default_rng().normal(),
        lambda: random.gauss(0, 1),
        lambda: stats.norm.rvs(),
        lambda: sy.Normal(0, 1).sample(),
        lambda: sy.Normal(0, 1).sample(rng=GENERATOR),
    ],
)
def test_a_draw_in_the_model_function_is_refused(draw):
    model = sy.model(lambda: sy.record("x", sy.sample("mu", sy.Normal(0, 1)) + draw()))
    for _ in range(2):  # NumPy's legacy generator makes normal draws in pairs.
        with pytest.raises(sy.ModelError, match=r"shared by all particles.*sy\.sample"):
            model()


def test_a_generator_passed_as_an_argument_is_refused():
    model = sy.model(lambda rng: sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 1)), 1), rng.normal()))
    with pytest.raises(sy.ModelError, match="observe at line"):
        model(np.random.default_rng(0))


def test_seeded_constants_and_simulators_are_traced_once():
    calls = []

    @sy.model
    def model():
        calls.append(1)
        mu = sy.sample("mu", sy.Normal(0, 1))
        sy.record("offset", np.random.default_rng(1).normal())
        sy.record("x", sy.apply(lambda mu: GENERATOR.normal(mu), mu))

    posterior = sy.importance(model(), 10_000, rng=0)
    assert calls == [1]
    assert posterior["offset"][0] == np.random.default_rng(1).normal()
    assert posterior.std("x") == pytest.approx(np.sqrt(2), abs=4 / np.sqrt(10_000))


def test_draws_that_no_statement_uses_are_allowed():
    model = sy.model(lambda: (GENERATOR.normal(), sy.observe(sy.Normal(0, 1), 0.0)))
    assert sy.importance(model(), 1, rng=0).log_evidence == pytest.approx(stats.norm.logpdf(0))
