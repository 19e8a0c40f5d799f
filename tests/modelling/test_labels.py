"""Labelled axes, `sample_prior`, and prediction at new covariates, against normal closed forms."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import steelyard as sy

FIRMS, Y = ["Bolt", "Acme, $1$", "Bolt", "Bolt"], np.array([4.0, -6.0, 3.0, 5.0])


@sy.model
def effects(firms, y=None):
    z = sy.sample("z", sy.Normal(0, 1), coords={"firm": firms})
    sy.observe(sy.Normal(sy.record("effect", 2 * z).loc[firms], 1), y, name="y")


@sy.model
def regression(design, y=None):
    sy.observe(sy.Normal(design @ sy.sample("beta", sy.Normal(0, 1), size=2), 1), y, name="y")


def assert_mean(post, name, expected):
    assert abs(post.mean(name) - expected) < 5 * post.mcse(name)


@pytest.mark.parametrize(
    "convert", [list, np.array, pd.Series, pd.Categorical, pl.Series, partial(pl.Series, dtype=pl.Categorical)]
)
def test_columns_label_results(convert):
    post = sy.infer(effects(convert(FIRMS), Y), rng=0)
    assert post.get_coords("effect") == {"firm": FIRMS[:2]}
    assert_mean(post, "effect[Bolt]", 12 / 3.25)
    assert_mean(post, "effect[Acme, $1$]", -6 / 1.25)


def test_labels_reach_exports_and_batches(tmp_path):
    post = sy.infer(effects(FIRMS, Y), rng=0)
    post.save(tmp_path / "fit")
    for sample in (post, sy.load(tmp_path / "fit"), post.marginal("z").resample(50), post.reweight(post["z[Bolt]"])):
        assert sample.summary()["z[Bolt]", "mean"] == pytest.approx(sample.mean("z")[0])
        assert list(sample.to_pandas())[:2] == ["z[Bolt]", "z[Acme, $1$]"]
    assert post.to_xarray(rng=0)["posterior"]["firm"].values.tolist() == FIRMS[:2]
    assert "z[Bolt]" in [text.get_text() for text in post.plot("z").get_yticklabels()]
    batch = sy.infer_many([effects(FIRMS, Y)], rng=0)
    assert batch.summary()[0, "z[Bolt]"]["mean"] == pytest.approx(batch[0].mean("z[Bolt]"))


def test_integer_labels_are_not_indices():
    post = sy.infer(effects([7, 0, 7, 7], Y), rng=0)
    assert_mean(post, "effect[0]", -6 / 1.25)
    with pytest.raises(KeyError):
        post["effect[1]"]


def test_two_axes_are_paired_by_row():
    @sy.model
    def table():
        cell = sy.sample("cell", sy.Normal(0, 1), coords={"firm": ["a", "b"], "year": [2020, 2021, 2022]})
        sy.record("selected", cell.loc[["b", "a"], [2022, 2020]])

    prior = sy.sample_prior(table(), 5, rng=0)
    assert np.array_equal(prior["selected"].T, [prior["cell[b, 2022]"], prior["cell[a, 2020]"]])


@pytest.mark.parametrize(("key", "message"), [(["Core"], "no label 'Core'"), (pd.Series(["Bolt", None]), "index 1")])
def test_unknown_or_missing_label_raises(key, message):
    with pytest.raises(sy.ModelError, match=message):
        sy.model(lambda: sy.sample("z", sy.Normal(0, 1), coords={"firm": FIRMS}).loc[key])()


def test_update_matches_by_label():
    post = sy.infer(effects(FIRMS, Y), rng=0).update(effects(["Core", "Acme, $1$"], [2.0, -4.0]), rng=0)
    post = post.update(effects(["Core"], [3.0]), rng=0)
    assert post.get_coords("effect") == post.get_coords("z") == {"firm": [*FIRMS[:2], "Core"]}
    for label, expected in [("Bolt", 12 / 3.25), ("Acme, $1$", -10 / 2.25), ("Core", 5 / 2.25)]:
        assert_mean(post, f"effect[{label}]", expected)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_design_matrix_labels_coefficients(frame_type):
    post = sy.infer(regression(frame_type({"age": [1.0, 0], "dose": [0.0, 1]}), [4.0, -2]), rng=0)
    assert_mean(post, "beta[age]", 2)
    assert np.array_equal(post["beta[0]"], post["beta[age]"])
    swapped = frame_type({"dose": [1.0], "age": [0.0]})
    assert_mean(post, post.predict("y", 0, model=regression(swapped))[:, 0], -1)
    assert_mean(post.update(regression(swapped, [-4.0]), rng=0), "beta[dose]", -2)
    with pytest.raises(sy.ModelError, match="weight"):
        post.predict("y", model=regression(frame_type({"age": [1.0], "weight": [0.0]})))


def test_dot_matches_columns_to_coords():
    @sy.model
    def product():
        beta = sy.sample("beta", sy.Normal(0, 1), coords={"term": ["age", "dose"]})
        sy.record("mean", np.dot(pd.DataFrame({"dose": [1.0], "age": [0.0]}), beta))

    prior = sy.sample_prior(product(), 5, rng=0)
    assert np.array_equal(prior["mean[0]"], prior["beta[dose]"])


def test_loaded_posterior_predicts_new_groups(tmp_path):
    sy.infer(effects(FIRMS, Y), rng=0).save(tmp_path / "fit")
    post = sy.load(tmp_path / "fit")
    draws = post.predict("y", 0, model=effects(["Core", "Bolt", "Core"]))
    assert_mean(post, draws[:, 1], 12 / 3.25)
    assert_mean(post, draws[:, 0] ** 2, 5)
    assert_mean(post, draws[:, 0] * draws[:, 2], 4)
    with pytest.raises(sy.ModelError, match="beta"):
        post.predict("y", model=regression(np.eye(2)))


@pytest.mark.parametrize("fit", [sy.infer, partial(sy.importance, particles=100)])
def test_value_to_predict_cannot_be_fitted(fit):
    with pytest.raises(sy.ModelError, match="value to predict"):
        fit(effects(FIRMS))


def test_sample_prior_ignores_data_and_applies_constraints():
    prior = sy.sample_prior(effects(FIRMS, Y), 4000, rng=0)
    assert_mean(prior, prior.predict("y", rng=0)[:, 0] ** 2, 5)
    positive = sy.sample_prior(sy.model(lambda: sy.require(sy.sample("x", sy.Normal(0, 1)) > 0))(), 1000, rng=0)
    assert len(positive) == 1000
    assert positive["x"].min() > 0
    assert_mean(positive, "x", np.sqrt(2 / np.pi))
