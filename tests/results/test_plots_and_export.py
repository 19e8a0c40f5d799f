import math
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from steelyard.inference.posterior import Posterior
from steelyard.results import WeightedSample, plot_forest


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def post():
    """x is N(0, 1) under equal weights, and N(0.8, 0.2) under these."""
    rng = np.random.default_rng(0)
    x = stats.norm.ppf((rng.permutation(20_000) + 0.5) / 20_000)
    values = {"x": x, "k": (x > 0) + 1 * (x > 1), "b": x[:, None] + [0, 10]}
    return Posterior(values, stats.norm.logpdf(1, x, 0.5), model=None, route="prior")


def get_bars(ax):
    return np.array([(bar.get_center()[0], bar.get_width(), bar.get_height()) for bar in ax.containers[0]]).T


def test_density_interval_and_prior(post):
    _, given = plt.subplots()
    assert post.plot("x", given, prior=WeightedSample({"x": post["x"]})) is given
    centres, _, heights = get_bars(given)
    np.testing.assert_allclose(heights, stats.norm.pdf(centres, 0.8, math.sqrt(0.2)), atol=0.01)
    np.testing.assert_allclose(given.patches[-1].get_data().values, stats.norm.pdf(centres), atol=0.01)
    assert tuple(given.lines[0].get_xdata()) == post.interval("x")


def test_integers_get_bars(post):
    centres, _, heights = get_bars(post.plot("k"))
    assert centres == pytest.approx([0, 1, 2])
    assert heights == pytest.approx([post.probability(post["k"] == k) for k in range(3)])


def test_a_vector_gets_a_forest(post):
    ax = post.plot("b", prob=0.5, prior=post)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["b[0]", "b[1]"]
    bounds = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_array_equal(bounds.T, post.interval("b", 0.5))


def test_a_forest_shows_the_labels_that_it_can_fit():
    rows = np.arange(50)
    assert len(plot_forest(rows, rows, rows, rows).get_yticks()) == 50
    assert 5 < len(plot_forest(rows, rows, rows, rows, plt.subplots(figsize=(3, 2))[1]).get_yticks()) < 15


def test_each_quantity_gets_a_panel_or_a_row(post):
    assert [ax.get_xlabel() for ax in post.plot()] == ["x", "k", "median and 95% interval"]
    assert len(post.plot(ax=plt.subplots()[1]).get_yticks()) == 4
    assert post.plot("b[1]").get_xlabel() == "b[1]"


def test_heavy_tails_do_not_determine_the_axis_range():
    levels = (np.arange(50_000) + 0.5) / 50_000
    sample = WeightedSample({"cauchy": stats.cauchy.ppf(levels), "wide": stats.lognorm(5).ppf(levels)})
    cauchy, wide = sample.plot()
    assert cauchy.get_xlim()[1] < 20
    assert "out of view" in cauchy.get_legend().get_texts()[-1].get_text()
    assert wide.get_xscale() == "log"
    assert get_bars(wide)[2].max() == pytest.approx(stats.norm.pdf(0, 0, 5 / math.log(10)), rel=0.01)
    forest = plot_forest("abcd", [0, 1, 2, math.nan], [-1, 0, -1e9, math.nan], [1, 2, math.inf, math.nan])
    assert np.ptp(forest.get_xlim()) < 30


@pytest.mark.parametrize(
    "values", [[2.5], [1e300] * 3, [0.0] * 99 + [math.inf], [0] * 99 + [10**15], [True], np.logspace(-300, 0)]
)
def test_extreme_values_are_drawn(values):
    assert get_bars(WeightedSample({"x": values}).plot())[2].max() > 0


def test_names_stay_text():
    name = r"$\nonsense{$ _a"
    sample = WeightedSample({name: [1.0, 2.0], name + "v": [[1.0], [2.0]]})
    marginal, forest = sample.plot(label=name)
    pairs = sample.plot_pairs()
    marginal.figure.canvas.draw()
    pairs[0, 0].figure.canvas.draw()
    assert marginal.get_xlabel() == pairs[1, 0].get_xlabel() == name
    assert forest.get_yticklabels()[0].get_text() == name + "v[0]"


def test_pairs_keep_the_weights(post):
    axes = post.plot_pairs("x", "k")
    assert not axes[0, 1].get_visible()
    mass = axes[1, 0].collections[0].get_array()
    np.testing.assert_allclose(mass.sum(axis=1), post.histogram("k", [0, 1, 2, 3])[0], atol=0.002)


def test_weight_diagnostics():
    ax = WeightedSample({"x": [1, 2, 3]}, weights=[1, 6, 3]).plot_weights()
    assert ax.lines[0].get_ydata() == pytest.approx([0.6, 0.9, 1])


def test_bad_plot_arguments(post):
    for call, message in [
        (lambda: post.plot("x", prior=True), "needs the model"),
        (lambda: post.plot(post["x"], prior=post), "only for a name"),
        (lambda: post.plot(ax=plt.subplots(2)[1]), "each of the 3"),
        (lambda: post.plot(np.full(len(post), math.inf)), "infinite"),
        (lambda: post.plot_pairs(*["b"] * 9), "not 18"),
        (lambda: plot_forest("ab", [1], [1], [1]), "each of the 2 labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_to_pandas(post):
    frame = post.to_pandas()
    assert list(frame) == ["x", "k", "b[0]", "b[1]", "weight"]
    assert frame["b[1]"] @ frame["weight"] == pytest.approx(post.mean("b")[1])
    assert (frame["k"].dtype, frame.attrs["log_evidence"]) == (np.int64, post.log_evidence)
    frame.loc[0, "x"] = 99
    assert post["x"][0] != 99
    assert WeightedSample({"weight": [70]}).to_pandas().to_dict("list") == {"weight": [70], "weight_": [1]}


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_summarises_and_plots_the_tree(post, monkeypatch):
    arviz = pytest.importorskip("arviz")
    tree = post.to_xarray(rng=0)
    assert (tree.attrs["ess"], tree["posterior"].attrs["log_evidence"]) == (post.ess, post.log_evidence)
    data = tree
    if arviz.__version__.startswith("0."):
        monkeypatch.setattr(arviz.Numba, "numba_flag", False)  # Compiling would take seconds.
        data = arviz.from_datatree(tree)
    row = arviz.summary(data, round_to=6).loc["b[1]"]
    assert row["mean"] == pytest.approx(10.8, abs=4 * row["mcse_mean"])
    assert row["sd"] == pytest.approx(math.sqrt(0.2), abs=4 * row["mcse_sd"])
    assert row["ess_bulk"] < post.ess
    assert row["r_hat"] < 1.01
    assert arviz.plot_forest(data, var_names=["b"]) is not None
    assert plt.gcf().axes


def test_conditions_are_exported_as_numbers_that_quantiles_accept(post):
    conditions = post.assign(is_high=post["x"] > 0.8, signs=post["b"] > 0).to_xarray(4000, rng=0)["posterior"]
    assert float(conditions["is_high"].mean()) == pytest.approx(0.5, abs=4 * 0.5 / math.sqrt(4000))
    assert np.quantile(conditions["is_high"], [0.1, 0.9]).tolist() == [0, 1]
    assert np.quantile(conditions["signs"], 0.01, axis=(0, 1)).tolist() == [0, 1]


def test_resampling_and_export_do_not_reuse_the_stream_of_their_seed():
    # With one draw from two equal weights, the value shows whether the offset was above a half.
    sample, seeds = WeightedSample({"x": [0, 1]}), range(100)
    is_high = [
        [np.random.default_rng(seed).random() > 0.5 for seed in seeds],
        [sample.resample(1, seed)["x"].item() for seed in seeds],
        [sample.to_xarray(1, seed)["posterior"]["x"].item() for seed in seeds],
    ]
    np.testing.assert_allclose(np.corrcoef(is_high), np.eye(3), atol=4 / math.sqrt(len(seeds)))


def test_to_xarray_sizes_and_names(post):
    assert post.to_xarray(7, rng=0)["posterior"]["b"].shape == (1, 7, 2)
    assert post.to_xarray(8, rng=0).identical(post.to_xarray(8, rng=0))
    for name in ("draw", "a/b", "b_dim_0"):
        with pytest.raises(ValueError, match=name):
            post.assign(**{name: post["x"]}).to_xarray()


@pytest.mark.parametrize(
    ("module", "method", "extra"),
    [("matplotlib.pyplot", "plot", "plot"), ("pandas", "to_pandas", "pandas"), ("xarray", "to_xarray", "xarray")],
)
def test_a_missing_extra_says_what_to_install(post, monkeypatch, module, method, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "steelyard\[{extra}\]"'):
        getattr(post, method)()


def test_a_band_holds_the_weighted_quantiles_in_the_order_of_the_grid(post):
    ax = post.plot_band([5, 3], "b", prob=0.9, label="$b")
    ax.figure.canvas.draw()
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[3, 10.8], [5, 0.8]], atol=0.002)
    corners = np.unique(ax.collections[0].get_paths()[0].vertices[:, 1])
    bounds = np.array(stats.norm.interval(0.9, 0.8, math.sqrt(0.2)))
    np.testing.assert_allclose(corners, [*bounds, *(bounds + 10)], atol=0.002)
    with pytest.raises(ValueError, match=r"\(2,\) for each particle and the grid's is \(3,\)"):
        post.plot_band([1, 2, 3], "b")


def test_the_label_of_an_element_serves_as_a_name():
    values = np.arange(24).reshape(4, 2, 3)
    sample = WeightedSample({"m": values})
    assert {label: sample.mean(label) for label in sample.summary().rows} == {
        f"m[{i}, {j}]": values[:, i, j].mean() for i in range(2) for j in range(3)
    }
    assert sample["m[1,2]"].tolist() == values[:, 1, 2].tolist()
    for label in ("m[2, 0]", "m[0]", "m[0, -1]", "m[]", "n[0, 0]"):
        with pytest.raises(KeyError, match="no quantity"):
            sample.mean(label)
