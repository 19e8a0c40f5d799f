"""Statements, their errors, and data in the forms that users hold."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import steelyard as sy

Y = np.array([1.0, 0.0, 1.0, 1.0])


def build_model(body):
    return sy.model(body)()


@sy.model
def regression(x, y, n=1):
    b = sy.sample("b", sy.Normal(0, 1))
    sy.observe(sy.StudentT(4, b * x + x * b, 1), y, n=n, name="y")


def compute_log_weights(model):
    return sy.importance(model, 300, rng=0).log_weights


def make_read_only(array):
    array.flags.writeable = False
    return array


FORMS = [list, tuple, pd.Series, pl.Series, lambda y: np.repeat(y, 2)[::2], lambda y: make_read_only(y.copy())]
FORMS += [lambda y, kind=kind: y.astype(kind) for kind in (int, bool, "float32", ">f8", "uint8", object)]
FORMS += [lambda y: pd.Series(y, index=[9, 3, 1, 0]).astype("Int64"), np.ma.array]


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_data(form):
    np.testing.assert_array_equal(
        compute_log_weights(regression(form(Y[::-1]), form(Y))), compute_log_weights(regression(Y[::-1], Y))
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_data_frames_as_design_matrices(frame):
    @sy.model
    def model(design):
        sy.observe(sy.Normal(design @ sy.sample("b", sy.Normal(0, 1), size=2), 3), Y)

    columns = {"one": [1, 1, 1, 1], "x": Y}
    expected = compute_log_weights(model(np.column_stack(list(columns.values()))))
    np.testing.assert_array_equal(compute_log_weights(model(frame(columns))), expected)


def test_changing_the_data_later_does_not_change_the_model():
    x, y = Y.copy(), Y.copy()
    model = regression(x, y)
    x[:], y[:] = 5, -5
    np.testing.assert_array_equal(compute_log_weights(model), compute_log_weights(regression(Y, Y)))
    with pytest.raises(AttributeError, match="immutable"):
        model.name = "other"


@pytest.mark.parametrize("missing_value", [np.nan, None, pd.NA])
def test_missing_data_are_named(missing_value):
    for data in ([1, missing_value, 3], pd.Series([1, missing_value, 3]), pl.Series([1, None, 3])):
        with pytest.raises(sy.ModelError, match=r"observe 'y'.*missing.*index 1"):
            regression(np.ones(3), data)


@pytest.mark.parametrize("missing_value", [np.nan, None, np.inf])
def test_missing_covariates_are_named(missing_value):
    with pytest.raises(sy.ModelError, match=r"observe 'y'.*index 1"):
        sy.importance(regression([1, missing_value, 3], np.ones(3)), 100)


def test_masked_points_and_counts():
    x, kept = np.arange(4.0), [0, 2, 3]
    masked = np.ma.masked_invalid([1, np.nan, 1, 1])
    np.testing.assert_allclose(
        compute_log_weights(regression(x, masked)), compute_log_weights(regression(x[kept], Y[kept]))
    )
    repeats = np.array([2, 0, 1, 3])
    expected = compute_log_weights(regression(x.repeat(repeats), Y.repeat(repeats)))
    np.testing.assert_allclose(compute_log_weights(regression(x, Y, repeats)), expected)
    assert sy.importance(regression([], []), 10).log_evidence == pytest.approx(0)


def test_a_column_is_never_broadcast_against_a_row():
    for x, y in ((Y, Y[:, None]), (Y[:, None], Y)):
        with pytest.raises(sy.ModelError, match="shape"):
            regression(x, y)


def sample_normal():
    return sy.sample("t", sy.Normal(0, 1))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda: sy.observe(sy.Poisson(np.exp(sample_normal())), [1, 2.5]), "2.5"),
        (lambda: sy.observe(sy.Poisson(np.exp(sample_normal())), -1), "-1"),
        (lambda: sy.observe(sy.Normal(sample_normal(), 1), np.inf), "Censored"),
        (lambda: sy.observe(sy.Normal(sample_normal(), 1), ["a"]), "text"),
        (lambda: sy.observe(sy.Normal(sample_normal(), 1), [[1], [1, 2]]), "rectangular"),
        (lambda: sy.observe(sy.Normal(sample_normal(), 1), [1, 2], n=[1, -1]), "-1 at index 1"),
        (lambda: sy.observe(sy.Normal(sample_normal(), 1), [1, 2], n=[1, 2, 3]), "shape"),
        (lambda: sy.observe(1.0, sy.Normal(sample_normal(), 1)), "distribution"),
        (lambda: (sample_normal(), sample_normal()), "already taken"),
        (lambda: sy.sample(sy.Normal(0, 1), "t"), "name"),
        (lambda: sy.sample("t", sy.Normal([0, 0], 1), size=3), "broadcast"),
        (lambda: sy.sample("t", sy.Normal(0, 1), size=2.5), "size"),
        (lambda: sy.sample("t", sy.Normal(0, 1), size=10**12), "limit"),
        (lambda: sy.require(sample_normal()), "condition"),
        (lambda: sy.require(Y > 0), "false at index 1"),
        (lambda: sy.factor(sample_normal() > 0), "require"),
        (lambda: sy.factor(np.nan), "NaN"),
        (lambda: sy.record("z", sy.given(sy.Normal(0, 1))), "given"),
        (lambda: sy.apply(lambda t: t.sum(), sample_normal()), "first axis"),
    ],
)
def test_invalid_models_are_rejected(body, message):
    with pytest.raises(sy.ModelError, match=message):
        build_model(body)


def test_statements_need_a_model():
    with pytest.raises(sy.ModelError, match=r"@sy\.model"):
        sample_normal()
    with pytest.raises(sy.ModelError, match="call the model function"):
        sy.infer(regression)


@pytest.mark.parametrize("run", [lambda m: sy.importance(m, 1000, rng=0), lambda m: sy.infer(m, rng=0)])
@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (
            lambda: sy.observe(sy.Normal(np.sqrt(sample_normal()), 0.5), 1, name="y"),
            sy.ModelError,
            "observe 'y'.*require",
        ),
        (lambda: sy.observe(sy.Normal(0, sample_normal()), Y, name="y"), sy.ModelError, "observe 'y'.*require"),
        (lambda: sy.sample("x", sy.Normal(0, sample_normal())), sy.ModelError, "sample 'x'.*require"),
        (lambda: sy.observe(sy.Gamma(np.exp(sample_normal()), rate=1), 0), sy.ModelError, "infinite density"),
        (lambda: sy.require(sample_normal() ** 2 < -1), sy.InferenceError, "require at line"),
        (lambda: sy.require(sample_normal() == 0.5), sy.InferenceError, "require"),
        (lambda: sy.require(sy.sample("k", sy.Poisson(3)) == 2.5), sy.InferenceError, "require at line"),
        (lambda: sy.observe(sy.Uniform(0, sy.sample("b", sy.Beta(1, 1))), 2), sy.InferenceError, "observe at line"),
    ],
)
def test_failures_name_the_statement(run, body, error, message):
    with pytest.raises(error, match=message):
        run(build_model(body))


def test_apply_sees_only_allowed_particles_with_their_types():
    def simulator(scale, count, label):
        assert (scale > 0).all()
        assert (count.dtype, label) == (np.int64, "text")
        return np.column_stack([scale, scale * count])

    def body():
        t, k = sample_normal(), sy.sample("k", sy.Poisson(2))
        sy.require(t > 0)
        first = sy.apply(simulator, t, k, "text")
        sy.record("out", sy.apply(np.negative, first[1] + 1))

    posterior = sy.importance(build_model(body), 70_000, rng=0)
    is_positive = posterior.weights > 0
    np.testing.assert_allclose(posterior["out"][is_positive], -(posterior["t"] * posterior["k"] + 1)[is_positive])


def test_submodels_scipy_priors_and_printing():
    @sy.model
    def part():
        return sy.sample("t", stats.gamma(3))

    model = build_model(lambda: sy.observe(sy.Poisson(part()), 4, name="count"))
    assert "observe count = 4 ~ Poisson(rate=t)" in repr(model)
    posterior = sy.infer(model, rng=0)
    assert posterior.mean("t") == pytest.approx(3.5, abs=4 * posterior.mcse("t"))


def test_a_model_without_unknowns_has_an_evidence():
    posterior = sy.infer(build_model(lambda: sy.observe(sy.Binomial(4, 0.5), 1)))
    assert (posterior.log_evidence, posterior.log_evidence_se) == pytest.approx((np.log(0.25), 0), abs=1e-7)


def test_an_expression_10000_deep_runs_and_pickles():
    def body():
        x = t = sample_normal()
        for _ in range(10_000):
            x = 0.5 * x + t
        sy.record("x", x)

    posterior = sy.importance(pickle.loads(pickle.dumps(build_model(body))), 10, rng=0)
    np.testing.assert_allclose(posterior["x"], 2 * posterior["t"])


def test_many_statements():
    data = np.random.default_rng(0).normal(size=5000)

    def body():
        t = sy.sample("t", sy.Normal(0, 0.01))
        for point in data:
            sy.observe(sy.Normal(t, 1), point)

    posterior = sy.importance(build_model(body), 100, rng=0)
    np.testing.assert_allclose(posterior.weights, sy.normalize(sy.log_likelihood(sy.Normal(posterior["t"], 1), data)))


@pytest.mark.parametrize("method", ["counts", "mask", "index"])
@pytest.mark.parametrize(
    "family",
    [
        sy.Poisson,
        lambda rate: sy.Exponential(rate=rate),
        lambda rate: sy.Gamma(2, rate=rate),
        lambda rate: sy.Normal(0, rate),
        lambda rate: sy.NegativeBinomial(rate, 2),
    ],
    ids=["Poisson", "Exponential", "Gamma", "Normal", "NegativeBinomial"],
)
def test_points_left_out_are_as_if_dropped_where_a_link_overflows(family, method):
    x, y, kept = np.array([1.0, 0.5, -0.2, 0.3]), np.array([1.0, 2, 3, 1]), np.array([True, False, True, True])

    @sy.model
    def regression(method):
        b = sy.sample("b", sy.Normal(0, 1000))
        if method == "counts":
            sy.observe(family(np.exp(b * x)), y, n=kept)
        elif method == "mask":
            sy.observe(family(np.exp(b * x)), np.ma.array(y, mask=~kept))
        elif method == "index":
            sy.observe(family(np.exp(b * x)[kept]), y[kept])
        else:
            sy.observe(family(np.exp(b * x[kept])), y[kept])

    actual, expected = (sy.importance(regression(each), 100_000, rng=0) for each in (method, "dropped"))
    assert actual.log_evidence == pytest.approx(expected.log_evidence, abs=1e-9)


def test_a_data_frame_times_an_unknown_names_the_workaround():
    with pytest.raises(sy.ModelError, match=r"to_numpy\(\) @"):
        build_model(lambda: pd.DataFrame(np.eye(2)) @ sy.sample("beta", sy.Normal(0, 1), size=2))


@pytest.mark.parametrize("points", [7, 200_000])
def test_an_ordinal_regression_of_any_length(points):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(points, 1)), rng.integers(3, size=points)

    def probabilities(cuts, slope):
        below = 1 / (1 + np.exp(slope * x - cuts))
        return np.diff(np.concatenate([np.zeros((points, 1)), below, np.ones((points, 1))], axis=1), axis=1)

    @sy.model
    def ordinal():
        cuts, slope = sy.sample("cuts", sy.Uniform([-2, 0], [0, 2])), sy.sample("slope", sy.Normal(0, 1))
        sy.observe(sy.Categorical(probabilities(cuts, slope)), y)

    with warnings.catch_warnings(action="ignore", category=sy.CollapseWarning):
        post = sy.importance(ordinal(), 4, rng=0)
    tables = map(probabilities, post["cuts"], post["slope"])
    expected = np.array([np.log(table[np.arange(points), y]).sum() for table in tables])
    np.testing.assert_allclose(post.log_weights - post.log_weights[0], expected - expected[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda frame: frame["x"].log(), np.log([1, 2, 3, 4])),
        (lambda frame: -frame["x"].sqrt().clip(0, 9), -np.sqrt([1, 2, 3, 4])),
        (lambda frame: np.log(frame["x"]), np.log([1, 2, 3, 4])),
        (lambda frame: 1 / frame.get_column("x"), 1 / np.arange(1, 5)),
        (lambda frame: frame.with_columns(z=pl.col("x") * 2).sort("z")["z"][:4], [2, 4, 6, 8]),
        (lambda frame: frame["text"].str.len_chars(), [1, 2, 1, 3]),
        (lambda frame: (frame["text"] == "a") | (frame["x"] > 3), [1, 0, 1, 1]),
    ],
)
def test_results_of_polars_methods_multiply_unknowns(transform, expected):
    model = sy.model(lambda frame: sy.record("product", transform(frame) * sample_normal()))
    posterior = sy.importance(model(pl.DataFrame({"x": [1.0, 2, 3, 4], "text": ["a", "bb", "a", "ccc"]})), 5, rng=0)
    np.testing.assert_allclose(posterior["product"], np.outer(posterior["t"], expected))


def test_an_improper_prior_can_be_passed_to_apply_but_not_observed():
    model = build_model(
        lambda: sy.record("pair", sy.apply(lambda s: np.outer(s, [1, 2]), sy.sample("s", sy.HalfFlat())))
    )
    assert model.quantities[1].node.shape == (2,)
    with pytest.raises(sy.ModelError, match="improper"):
        build_model(lambda: sy.observe(sy.Flat(), 1.0))
