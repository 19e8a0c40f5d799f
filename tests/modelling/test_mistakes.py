"""Each NumPy idiom either works, or raises an error that names its replacement."""

import copy
import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import steelyard as sy


@sy.model
def build_model(code):
    t, k = sy.sample("t", sy.Normal(0, 1)), sy.sample("k", sy.Bernoulli(0.5))
    sy.record("result", code(t, sy.sample("v", sy.Normal(0, 1), size=np.array([3])), k))


def assign_to_array(t, v, k):
    array = np.zeros(3)
    array[0] = t


MISTAKES = [
    (assign_to_array, "np.stack"),
    (lambda t, v, k: k in {0, 1}, "np.isin"),
    (lambda t, v, k: {0: 5, 1: 7}.get(k, 0), "sy.take"),
    (lambda t, v, k: {True: 5}.get(t > 0, 0), "sy.take"),
    (lambda t, v, k: pd.Series([5, 7])[k], "sy.take"),
    (lambda t, v, k: None, "return"),
    (lambda t, v, k: 2 * sy.Normal(0, 1), "sy.sample"),
    (lambda t, v, k: t ^ 2, r"\*\*"),
    (lambda t, v, k: np.sum(v, 0, float), "np.sum"),
    (lambda t, v, k: np.take(v, 0, axis=3), "axis 3"),
    (lambda t, v, k: np.var(v, ddof=3), "ddof"),
    (lambda t, v, k: np.round(t, 0.5), "np.round"),
    (lambda t, v, k: np.linalg.solve(np.eye(3), v), "np.linalg.solve"),
    (lambda t, v, k: np.stack(arrays=[t, t]), "by position"),
    (lambda t, v, k: np.tile(v, 10**10), "limit"),
    (lambda t, v, k: np.repeat(v, 10**9), "limit"),
    (lambda t, v, k: np.broadcast_to(t, (10**6, 10**6)), "limit"),
    (lambda t, v, k: sy.sample("x", sy.Normal(0, 1), size=(1,) * 70), "70 axes"),
    (lambda t, v, k: sy.factor(np.arange(3) > 1), "require"),
    (lambda t, v, k: sy.observe(stats.norm(t, 1), 1), "SciPy's norm cannot take unknowns"),
    (lambda t, v, k: sy.observe(sy.Normal(t, 1), 1, name=3), "string"),
    (lambda t, v, k: sy.observe(sy.Normal(t, 1), [[1, 1], np.ma.masked_equal([1, 9], 9)]), r"missing.*\(1, 1\)"),
    (lambda t, v, k: sy.apply(lambda v: v / np.abs(v).sum(), v), "axis=1"),
    (lambda t, v, k: sy.apply(lambda v: v - v.mean(), v), "axis=1"),
    (lambda t, v, k: sy.apply(np.cumsum, t), "depends on the others"),
]


@pytest.mark.parametrize(("code", "advice"), MISTAKES)
def test_unsupported_code_names_the_replacement(code, advice):
    with pytest.raises(sy.ModelError, match=advice):
        build_model(code)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (lambda t, v, k: sy.logsumexp([t, v[0], 1]), lambda t, v, k: special.logsumexp([t, v[0], 1])),
        (lambda t, v, k: sy.normalize(400 * v), lambda t, v, k: special.softmax(400 * v)),
        (lambda t, v, k: sy.apply(lambda m: m[:, 1, 0], [[t, t], [k, 2]]), lambda t, v, k: k),
        (lambda t, v, k: np.isin(k + np.arange(3), [0, 2]), None),
        (lambda t, v, k: (v > 0) & [True, False, True], None),
        (lambda t, v, k: copy.deepcopy(v).copy().reshape(np.array([3, 1])).transpose(1, 0).squeeze().cumprod(), None),
    ],
)
def test_numpy_idioms_work(code, expected):
    posterior = sy.importance(build_model(code), 20, rng=0)
    rows = zip(posterior["t"], posterior["v"], posterior["k"], strict=True)
    np.testing.assert_allclose(posterior["result"], [(expected or code)(*row) for row in rows], atol=1e-300)


def test_a_generator_is_not_a_model():
    with pytest.raises(sy.ModelError, match="yield"):
        sy.model(lambda: (yield sy.sample("t", sy.Normal(0, 1))))


def test_an_error_inside_apply_says_what_was_passed():
    with pytest.raises(TypeError) as caught:
        build_model(lambda t, v, k: sy.apply(math.fsum, v))
    assert "many particles at once" in caught.value.__notes__[0]


def test_random_functions_are_not_taken_to_mix_particles():
    noise = np.random.default_rng(0)
    for probability in np.geomspace(0.01, 0.5, 100):
        model = build_model(
            lambda t, v, k, probability=probability: sy.apply(lambda t: noise.random(len(t)) < probability, t)
        )
    assert sy.importance(model, 10_000, rng=0).mean("result") == pytest.approx(0.5, abs=0.02)


def test_a_solver_may_share_its_steps_among_particles():
    def decay(rate):
        return integrate.solve_ivp(lambda _, y: -rate * y, (0, 2), np.ones(len(rate))).y[:, -1]

    posterior = sy.importance(build_model(lambda t, v, k: sy.apply(decay, np.exp(t))), 50, rng=0)
    np.testing.assert_allclose(posterior["result"], np.exp(-2 * np.exp(posterior["t"])), atol=1e-3)


def test_later_applies_are_tried_on_consistent_draws():
    def check_equal(first, second):
        np.testing.assert_allclose(first, second)
        assert (first > 0).all()
        return first

    def code(t, v, k):
        doubled = sy.apply(lambda t: 2 * t, t + v[0])
        sy.require(doubled > 0)
        child = sy.sample("child", sy.Uniform(0, doubled))
        return sy.apply(check_equal, sy.apply(check_equal, doubled, 2 * (v[0] + t)) - child, 2 * (t + v[0]) - child)

    assert sy.importance(build_model(code), 1000, rng=0).quantile("result", 0) > 0
