"""Work grows in proportion to a model's size, and inference leaks no memory. Both are counted, not timed."""

import cProfile
import gc
import pickle
import sys

import numpy as np
import pytest

import steelyard as sy
from steelyard.modelling import tracing


def sample_normal(name="t", mu=0):
    return sy.sample(name, sy.Normal(mu, 1))


def add_observations(size):
    t = sample_normal()
    for y in np.linspace(-1, 1, size):
        sy.observe(sy.StudentT(4, t, 100), y)


def add_unknowns(size):
    x = 0
    for i in range(size):
        x = sample_normal(f"x{i}", x)


def add_constraints_and_records(size):
    t = sample_normal()
    for i in range(size):
        sy.require(sy.record(f"x{i}", t + i) > -3)


def add_deep_expression(size):
    x = t = sample_normal()
    for _ in range(size):
        x = 0.5 * np.sin(x) + t
    sy.observe(sy.Normal(x, 100), [1, 2])


def add_deep_given(size):
    t, x = sample_normal(), sy.given(sy.Normal(0, 1))
    for _ in range(size):
        x = 0.5 * x + t
    sy.observe(sy.Normal(x, 100), 1)


def add_nested_applies(size):
    x = sample_normal()
    for _ in range(size // 4):
        x = sy.apply(np.sin, x + 1)
    sy.record("x", x)


def count_calls(body, size):
    with cProfile.Profile() as profile:
        model = pickle.loads(pickle.dumps(sy.model(body)(size)))
        assert len(repr(model)) < 5000
        repr(sy.importance(model, 8, rng=0))
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(
    "body",
    [
        add_observations,
        add_unknowns,
        add_constraints_and_records,
        add_deep_expression,
        add_deep_given,
        add_nested_applies,
    ],
)
def test_work_is_linear(body):
    count_calls(body, 8)  # Imports and caches.
    assert count_calls(body, 600) < 4.3 * count_calls(body, 150)


def test_statement_limit_raises(monkeypatch):
    monkeypatch.setattr(tracing, "MAX_STATEMENTS", 100)
    with pytest.raises(sy.ModelError, match="may have 100 statements"):
        sy.model(add_observations)(100)


def test_apply_limit_raises():
    with pytest.raises(sy.ModelError, match="apply 1,000 times"):
        sy.model(add_nested_applies)(10_000)


@sy.model
def build_mixed_model(y):
    t = sample_normal()
    sy.require(t > -3)
    sy.observe(sy.Normal(sy.apply(np.tanh, t), 2), sy.Normal(y, 1))
    sy.observe(sy.StudentT(4, t, 2), [y, 1], name="y")


def count_allocated_blocks(seeds):
    for i in seeds:
        posterior = sy.infer(build_mixed_model(i / 1e4), ess=100, rng=i)
        posterior.resample(50, rng=i).quantile("t", 0.5)
        posterior.predict("y", rng=i)
    del posterior
    gc.collect()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # The first replaces the second in Python 3.13.
    return sys.getallocatedblocks()


def test_inference_does_not_leak_objects():
    before = count_allocated_blocks(range(30))
    assert count_allocated_blocks(range(30, 130)) - before < 50  # One object for each run would be 100.
