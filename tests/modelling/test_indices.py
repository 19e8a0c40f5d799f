"""Indices and index labels that NumPy would misread are errors that name the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import steelyard as sy

GROUPS = pd.Series(["a", "b", None, "b", "a"])
CODES = GROUPS.astype("category").cat.codes


@sy.model
def select_effects(select):
    sy.record("selected", select(sy.sample("effect", sy.Normal(0, 1), size=3)))


@pytest.mark.parametrize(
    "codes",
    [CODES, CODES.to_numpy(), CODES.tolist(), CODES.astype(float), pd.factorize(GROUPS)[0], pl.Series(CODES.tolist())],
)
@pytest.mark.parametrize("select", [lambda v, i: v[i], lambda v, i: v[None][:, i], sy.take, np.take])
def test_the_code_of_a_missing_category_is_refused(codes, select):
    with pytest.raises(sy.ModelError, match=r"-1 at index 2.*missing category"):
        select_effects(lambda effect: select(effect, codes))


@pytest.mark.parametrize(
    "select",
    [
        lambda v: v[CODES[:3].to_numpy()],
        lambda v: v[pd.factorize(GROUPS[:3])[0]],
        lambda v: [v[code] for code in CODES.to_numpy()],
        lambda v: v[pd.Categorical([0, None, 1])],
        lambda v: v[pl.Series(["a", None], dtype=pl.Enum(["a"])).to_physical()],
    ],
)
def test_other_forms_of_a_missing_category_are_refused(select):
    with pytest.raises(sy.ModelError, match="missing"):
        select_effects(select)


@pytest.mark.parametrize(
    "key", [-1, np.int64(-1), [0, -1], np.array([0, -1]), np.arange(3) - 1, np.array([-2, -1, -1])]
)
def test_negative_indices_count_from_the_end(key):
    posterior = sy.importance(select_effects(lambda effect: effect[key]), 5, rng=0)
    np.testing.assert_array_equal(posterior["selected"], posterior["effect"][:, key])


X = pd.Series(np.linspace(-1, 1, 12), index=[f"s{i}" for i in range(12)], name="x")
Y = (3 * X).rename("y")


@sy.model
def run_statements(add_statements):
    add_statements(sy.sample("b", sy.Normal(0, 10)))


@pytest.mark.parametrize(
    "add_statements",
    [
        lambda b: sy.observe(sy.Normal(b * X, 1), Y.sort_index()),
        lambda b: sy.observe(sy.Normal(b * X.reset_index(drop=True), 1), Y.reset_index(drop=True)[::-1]),
        lambda b: sy.observe(sy.Normal(b * X, np.exp(Y[::-1])), Y.to_numpy()),
        lambda b: sy.observe(sy.Normal(b, 1), Y, n=abs(X).sort_index()),
        lambda b: sy.observe(sy.Normal(np.stack([b]) @ X.to_frame().T.to_numpy() + X, 1), Y.sort_index()),
        lambda b: sy.observe(sy.Normal(np.stack([b, b])[(X > 0).astype(int)], 1), Y.sort_index()),
        lambda b: sy.factor(-((Y.sort_index() - b * X) ** 2)),
        lambda b: [sy.observe(sy.Normal(mean, 1), y) for mean in [b * X] for y in (Y, Y.sort_index())],
    ],
)
def test_series_with_labels_in_different_orders_are_refused(add_statements):
    with pytest.raises(sy.ModelError, match="same index labels in different orders"):
        run_statements(add_statements)


def test_a_data_frame_and_a_series_in_different_orders_are_refused():
    model = sy.model(lambda frame, y: sy.observe(sy.Normal(frame @ sy.sample("b", sy.Normal(0, 1), size=1), 1), y))
    with pytest.raises(sy.ModelError, match="a DataFrame and the Series 'y'"):
        model(X.to_frame(), Y.sort_index())


@pytest.mark.parametrize(
    "add_statements",
    [
        lambda b: sy.observe(sy.Normal(b * X.sort_index(), 1), Y.sort_index()),
        lambda b: sy.observe(sy.Normal(b * X.reset_index(drop=True), 1), Y),
        lambda b: sy.observe(sy.Normal(b * X[::-1], 1), Y[::-1].to_numpy()),
        lambda b: [sy.observe(sy.Normal(b * X[::step], 1), Y[::step], n=0.5) for step in (1, -1)],
        lambda b: (sy.observe(sy.Normal(b * X, 1), Y), sy.observe(sy.Normal(0, 1), Y[::-1])),
    ],
)
def test_series_that_are_aligned_or_unrelated_are_accepted(add_statements):
    posterior = sy.infer(run_statements(add_statements), ess=500, rng=0)
    assert posterior.mean("b") == pytest.approx(X @ Y / (X @ X + 0.01), abs=4 * posterior.mcse("b"))


TABLE = np.array([0.0, 1, 2])


@sy.model
def use_index(add_statements):
    add_statements(sy.sample("k", sy.DiscreteUniform(0, 3)))


def observe_if(condition):
    sy.observe(sy.Bernoulli(np.where(condition, 0.9, 0.1)), 1)


@pytest.mark.parametrize("run", [lambda m: sy.importance(m, 1000, rng=0), lambda m: sy.infer(m, rng=0)])
@pytest.mark.parametrize(
    "add_statements",
    [
        lambda k: observe_if(sy.take(TABLE, k) > 0.5),
        lambda k: observe_if((sy.take(np.eye(3), k) @ TABLE > 0.5) & (k > 0)),
        lambda k: observe_if(sy.sample("v", sy.Normal(0, 1), size=(3, 4))[k, 3 - k] > 0),
        lambda k: observe_if(sy.take(TABLE, k / 2) == 1),
        lambda k: sy.require(sy.take(TABLE, k) > 0.5),
        lambda k: sy.record("large", sy.take(TABLE, k) > 0.5),
        lambda k: sy.sample("x", sy.Normal(np.isin(sy.take(TABLE, k), [1]), 1)),
        lambda k: sy.factor(np.fmax(sy.take(TABLE, k), 0)),
    ],
)
def test_an_unknown_index_out_of_range_is_an_error(add_statements, run):
    with pytest.raises(sy.ModelError, match="unknown index is out of range"):
        run(use_index(add_statements))


@pytest.mark.parametrize(
    ("add_statements", "likelihoods"),
    [
        (lambda k: (observe_if(sy.take(TABLE, k) > 0.5), sy.require(k < 3)), [0.1, 0.9, 0.9, 0]),
        (lambda k: observe_if((k < 3) & (sy.take(TABLE, k) > 0.5)), [0.1, 0.9, 0.9, 0.1]),
        (lambda k: observe_if((sy.take(TABLE, k) > 0.5) | (k == 3)), [0.1, 0.9, 0.9, 0.9]),
        (lambda k: observe_if(np.where(k < 3, sy.take(TABLE, k), 0) > 1.5), [0.1, 0.1, 0.9, 0.1]),
        (lambda k: sy.require((k < 3) & (sy.take(TABLE, k) > 0.5)), [0, 1, 1, 0]),
        (lambda k: observe_if(sy.take(TABLE, k + np.array([0, -1]))[1] > 1.5), [0.9, 0.1, 0.1, 0.9]),
    ],
)
def test_an_index_out_of_range_whose_result_is_unused_is_harmless(add_statements, likelihoods):
    posterior = sy.importance(use_index(add_statements), 200, rng=0)
    expected = np.take(likelihoods, posterior["k"])
    np.testing.assert_allclose(posterior.weights, expected / expected.sum())
