import datetime
import gc
import math
import pickle
import runpy
import tracemalloc
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import steelyard as sy
from batch.helpers import (
    assert_batches_equal,
    coin_model,
    generate_datasets,
    location_model,
    mixed_model,
    serialize_posterior,
)
from steelyard.batch.keys import compute_key_digest

fit_batch = partial(sy.infer_many, ess=200, rng=0, threads=1)


@pytest.fixture(scope="module")
def keyed_batch():
    return fit_batch(
        {"north": coin_model(3, 10), "$typo$ <b>": partial(coin_model, 12, 10), ("south", 2): location_model([1, 2])}
    )


def test_data_of_different_lengths_give_the_exact_answers():
    data = generate_datasets(20)
    batch = sy.infer_many([location_model(points) for points in data], rng=0, threads=1)
    assert isinstance(batch, Sequence) and len(batch) == 20 and batch.errors == {}
    for post, points in zip(batch, data, strict=True):
        evidence = stats.multivariate_normal(cov=100 + np.eye(len(points))).logpdf(points)
        assert post.ess >= 1000
        assert abs(post.mean("mu") - points.sum() / (len(points) + 0.01)) < 4 * post.mcse("mu")
        assert abs(post.log_evidence - evidence) < 4 * post.log_evidence_se
    assert batch[-1] is batch[np.int64(19)] and batch[2:4] == [batch[2], batch[3]]
    with pytest.raises(IndexError):
        batch[20]


def test_every_form_of_input_gives_the_same_bytes():
    data = generate_datasets(4)
    models = [location_model(points) for points in data]
    forms = [
        tuple(models),
        iter(models),
        np.array(models),
        dict(enumerate(models)),
        enumerate(models),
        pd.Series(models),
        [partial(location_model, points) for points in data],
        (lambda: location_model(points) for points in data),  # noqa: B023
    ]
    expected = fit_batch(models)
    for form in forms:
        assert_batches_equal(expected, fit_batch(form))
    assert all(model.compiled == {} for model in models)


@settings(max_examples=8)
@given(st.permutations(["a", "b", 3, ("c", 1), None]), st.integers(1, 5))
def test_a_result_depends_on_the_seed_and_the_key_alone(keys, size):
    with ThreadPoolExecutor(2) as pool:
        batch = fit_batch(dict.fromkeys(keys[:size], coin_model()), executor=pool)
    assert isinstance(batch, Mapping) and list(batch) == keys[:size]
    assert len({serialize_posterior(post) for post in batch.values()}) == size
    assert serialize_posterior(batch[keys[0]]) == serialize_posterior(fit_batch({keys[0]: coin_model()})[keys[0]])
    assert serialize_posterior(batch[keys[0]]) != serialize_posterior(
        fit_batch({keys[0]: coin_model()}, rng=1)[keys[0]]
    )


def test_equal_keys_are_one_key():
    day = datetime.datetime(2020, 1, 2)
    groups = [
        [3, np.int64(3), np.uint8(3), 3.0, np.float32(3), Fraction(3)],
        [1, True, np.True_],
        [0.5, np.float32(0.5)],
        ["3", np.str_("3")],
        [("a", 3), (np.str_("a"), np.int32(3))],
        [day, pd.Timestamp(day), np.datetime64(day)],
        [frozenset([1, 9]), frozenset([9.0, 1])],
        *([key] for key in (b"3", None, math.inf, math.nan, 2**80, Path("a"), Path("b"), pd.Interval(0, 1), pd.NA)),
        *([key] for key in (pd.Period("2020-01"), pd.Period("2020-02"), pd.NaT, np.timedelta64(3, "D"))),
    ]
    digests = [{compute_key_digest(key) for key in group} for group in groups]
    assert [len(found) for found in digests] == [1] * len(groups)
    assert len(set.union(*digests)) == len(groups)


class UnpicklableError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def test_failures_are_recorded_and_the_other_fits_continue():
    @sy.model
    def infeasible_model():
        sy.require(sy.sample("x", sy.Uniform(0, 1)) > 2)

    @sy.model
    def undefined_model():
        sy.record("root", np.sqrt(sy.sample("x", sy.Normal(0, 1))))

    def raise_unpicklable_error():
        raise UnpicklableError(1, 2)

    invalid_items = [
        infeasible_model(),
        partial(location_model, [1, math.nan]),
        "text",
        None,
        coin_model.__wrapped__,
        lambda: {}["row"],
    ]
    batch = fit_batch([coin_model(), *invalid_items, partial(raise_unpicklable_error), undefined_model(), coin_model()])
    error_types = [sy.InferenceError, *[sy.ModelError] * 4, KeyError, Exception, ValueError]
    assert list(batch.errors) == list(range(1, 9))
    for error, error_type in zip(batch.errors.values(), error_types, strict=True):
        assert isinstance(error, error_type)
    assert "UnpicklableError" in repr(batch.errors[7]) and "in raise_unpicklable_error" in batch.errors[7].__notes__[0]
    assert batch[9].ess >= 200
    with pytest.raises(sy.ModelError, match=r"the fit of 2 failed .* index 1"):
        batch[2]


def test_an_undefined_quantity_is_named_and_a_model_may_have_no_quantity():
    root_model = sy.model(lambda: sy.record("root", np.sqrt(sy.sample("x", sy.Normal(0, 1)))))
    batch = sy.infer_many([root_model(), sy.model(lambda: sy.factor(-2.0))(), mixed_model()], rng=0)
    assert list(batch.errors) == [0] and "'root' is NaN" in str(batch.errors[0])
    assert batch[1].log_evidence == pytest.approx(-2)
    for name, row in batch[2].summary().rows.items():
        assert row.items() <= batch.summary()[2, name].items()


def test_a_generator_that_raises_loses_nothing():
    with pytest.raises(sy.ModelError) as caught:
        fit_batch(coin_model(heads, 3) for heads in range(9))
    assert "functools.partial" in caught.value.__notes__[-1]
    assert_batches_equal(caught.value.batch, fit_batch([coin_model(heads, 3) for heads in range(4)]))


def test_the_table_is_tidy(keyed_batch):
    table = keyed_batch.summary()
    frame = table.to_pandas()
    assert list(frame["key"]) == ["north", "$typo$ <b>", ("south", 2)]
    assert list(frame["quantity"]) == ["theta", "", "mu"] and list(frame["status"]) == ["ok", "failed", "ok"]
    assert frame.loc[1, "mean":"log_evidence_se"].isna().all()
    pd.testing.assert_frame_equal(frame, pd.DataFrame(table))
    post, row = keyed_batch["north"], table["north", "theta"]
    assert row == table[0] and table[-1] == table[("south", 2), "mu"]
    assert (row["mean"], row["sd"], row["mcse"]) == (post.mean("theta"), post.std("theta"), post.mcse("theta"))
    assert (row["lower"], row["upper"]) == post.interval("theta")
    assert (row["ess"], row["log_evidence"], row["route"]) == (post.ess, post.log_evidence, post.route)
    assert keyed_batch.summary(0.5)["north", "theta"]["upper"] == post.quantile("theta", 0.75)
    assert "$typo$ <b>" in keyed_batch and "east" not in keyed_batch and keyed_batch.get("east") is None
    with pytest.raises(KeyError, match="failed"):
        table["$typo$ <b>", "theta"]


def test_it_prints_plots_and_pickles(keyed_batch):
    assert "3 fits, 1 failed" in repr(keyed_batch) and "cannot produce the value 12" in repr(keyed_batch)
    assert "<b>" not in keyed_batch._repr_html_() and "&lt;b&gt;" in keyed_batch._repr_html_()
    ax = keyed_batch.plot("theta")
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_yticklabels()] == ["north", "$typo$ <b>"]
    assert ax.lines[0].get_xdata()[0] == keyed_batch["north"].mean("theta")
    with pytest.raises(KeyError, match="theta"):
        keyed_batch.plot("sigma")
    assert_batches_equal(keyed_batch, pickle.loads(pickle.dumps(keyed_batch)))


@pytest.mark.parametrize("models", [[], {}, iter(())])
def test_an_empty_batch(models):
    batch = fit_batch(models)
    assert len(batch) == len(batch.summary()) == len(batch.to_pandas()) == 0 and "0 fits" in repr(batch)


def test_summaries_alone_equal_those_of_the_posteriors():
    full, summaries = (
        fit_batch([mixed_model(), coin_model()], keep=keep, prob=0.9, check_fit=keep == "summaries")
        for keep in ("posteriors", "summaries")
    )
    assert list(full.summary()) == list(summaries.summary()) and len(full.summary()) == 59
    assert summaries[0].rows == full[0].summary(0.9).rows
    with pytest.raises(ValueError, match="pass prob to infer_many"):
        summaries.summary(0.5)


def test_a_posterior_has_its_model_unless_the_data_have_changed():
    points = np.array([1.0, 2.0])
    batch = fit_batch(
        [model := location_model(points), partial(location_model, points), partial(location_model, points)]
    )
    assert batch[0].model is model
    updated = batch[1].update(location_model([3.0]), rng=0)
    assert abs(updated.mean("mu") - 6 / 3.01) < 4 * updated.mcse("mu")
    points[0] = 5
    assert batch[2].model is None


def test_a_generator_is_read_lazily_and_memory_stays_flat():
    live_items, peak_item_count, memory = weakref.WeakSet(), [0], {}

    def generate_models():
        for i in range(390):
            live_items.add(item := partial(coin_model, 1, 4))
            peak_item_count[0] = max(peak_item_count[0], len(live_items))
            if i == 127:
                tracemalloc.start()
            if i in (255, 383):
                gc.collect()
                memory[i] = tracemalloc.get_traced_memory()[0]
            yield item

    try:
        assert len(fit_batch(generate_models(), keep="summaries", ess=10)) == 390
    finally:
        tracemalloc.stop()
    assert peak_item_count[0] <= 3 * 64
    assert memory[383] - memory[255] < 128 * 500


def test_progress_is_shown_on_request_only(capsys):
    fit_batch([coin_model()])
    assert capsys.readouterr().err == ""
    fit_batch([coin_model()], progress=True)
    assert "fits" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("models", "options", "error", "message"),
    [
        (coin_model(), {}, TypeError, "use sy.infer"),
        (coin_model, {}, TypeError, "models must be"),
        ("abc", {}, TypeError, "models must be"),
        (pd.DataFrame({"a": [1]}), {}, TypeError, "not a DataFrame"),
        ({coin_model()}, {}, TypeError, "no order"),
        ([("a", coin_model()), coin_model()], {}, TypeError, "item 1"),
        ([(3, coin_model()), (np.int64(3), coin_model())], {}, ValueError, "comes twice"),
        ([coin_model()], {"ess": 0}, ValueError, "ess must"),
        ([coin_model()], {"keep": 100}, ValueError, "keep must"),
        ([coin_model()], {"prob": 95}, ValueError, "prob must"),
        ([coin_model()], {"threads": 0}, ValueError, "threads must"),
        ([coin_model()], {"executor": ThreadPoolExecutor}, TypeError, "executor must"),
        ([coin_model()], {"checkpoint": True}, TypeError, "checkpoint must"),
        ([coin_model()], {"checkpoint": __file__}, ValueError, "is a file"),
    ],
)
def test_bad_arguments(models, options, error, message):
    with pytest.raises(error, match=message):
        fit_batch(models, **options)


def test_the_example_agrees_with_the_binned_medians(tmp_path, monkeypatch, capsys):
    examples = Path(__file__).parents[2] / "examples"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["income_bins.py"])
    runpy.run_path(str(examples / "income_bins.py"), run_name="__main__")
    printed = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}
    table = pd.read_csv(examples / "income_bins_synthetic.csv", index_col=0)
    for area, counts in table.iterrows():
        median = np.interp(0.5, (counts.cumsum() - counts) / counts.sum(), table.columns.astype(float))
        assert float(printed[area][0]) == pytest.approx(median, rel=0.1)
    assert (tmp_path / "income_bins.png").exists()


@pytest.fixture
def read_incomes(tmp_path):
    read = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "income_bins.py"))["read"]

    def read_text(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read(tmp_path / "table.csv")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "area,0,10000\nNA,1200,3\n007,4,5\n",
        '\ufeffarea,0,"10,000"\r\nNA,"1,200",3\r\n,,\r\n007,4.0,5\r\n',
        "area;0E+00;10\xa0000;\nNA; 1 200;3;\n007;4;5;\n",
    ],
    ids=["plain", "spreadsheet", "semicolons"],
)
def test_the_example_reads_tables_as_they_are_saved(read_incomes, text):
    edges, counts = read_incomes(text)
    assert edges.tolist() == [0, 10_000, np.inf]
    assert counts.T.to_dict("list") == {"NA": [1200, 3], "007": [4, 5]}


def test_the_example_does_not_guess(read_incomes):
    assert np.isnan(read_incomes("area,0,10000\na,1.000,3\n")[1].iloc[0, 0])
    for text in ("area;0;10.000\na;1;2\n", "area,0,5,5\na,1,2,3\n", "area,0,5\n", "0,5,9\n1,2,3\n"):
        with pytest.raises(ValueError, match="must start like"):
            read_incomes(text)
    with pytest.raises(ValueError, match="'a' repeats"):
        read_incomes("area,0,5\na,1,2\na,3,4\n")
