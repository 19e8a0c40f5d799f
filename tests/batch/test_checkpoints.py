import json
import math
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

import steelyard as sy
from batch.checkpoint_0_1_0.write_fixture import COIN_DATA
from batch.helpers import (
    assert_batches_equal,
    coin_model,
    generate_datasets,
    location_model,
    mixed_model,
    read_output,
    serialize_posterior,
    start_script,
)
from steelyard.batch import checkpoint, fits
from steelyard.batch.checkpoint_format import decode_fit, encode_fit
from steelyard.batch.load_checkpoint import load_checkpoint
from steelyard.inference.posterior import restore_sample
from steelyard.results.storage import Evidence


@pytest.fixture
def database_path(tmp_path):
    return tmp_path / "new" / "directory" / "fits.sqlite"


@pytest.fixture
def run_batch(database_path, monkeypatch):
    """A function that returns a checkpointed batch, and the number of models that had to be fitted for it."""
    calls = []
    monkeypatch.setattr(fits, "infer", lambda *args, **named: calls.append(1) or sy.infer(*args, **named))

    def run_batch(models, **options):
        calls.clear()
        options = {"ess": 200, "rng": 0, "threads": 1, "checkpoint": database_path.parent} | options
        return sy.infer_many(models, **options), len(calls)

    return run_batch


def test_a_second_run_fits_only_what_is_new(run_batch):
    models = {
        "a": mixed_model(),
        "b": partial(location_model, [1, 2]),
        "bad": partial(coin_model, 5, 4),
        "c": coin_model(),
    }
    assert run_batch({key: models[key] for key in ("b", "bad", "a")})[1] == 2
    resumed, fit_count = run_batch(models)
    assert fit_count == 1 and resumed["a"].model is models["a"] and resumed["b"].model is not None
    assert_batches_equal(resumed, run_batch(models, checkpoint=None)[0])


@pytest.mark.parametrize(
    "change", [{"rng": 1}, {"rng": None}, {"ess": 300}, {"prob": 0.5}, {"evidence": False}, {"resample": False}]
)
def test_other_settings_are_not_reused(run_batch, change):
    run_batch([coin_model()])
    assert run_batch([coin_model()], **change)[1] == 1
    assert run_batch([coin_model()], **change)[1] == run_batch([coin_model()])[1] == 0


def test_other_data_and_other_keys_are_not_reused(run_batch):
    data = generate_datasets(6)
    run_batch([location_model(points) for points in data])
    data[4][1] = np.nextafter(data[4][1], 9)
    assert run_batch([location_model(points) for points in data])[1] == 1
    assert run_batch({"other": location_model(data[0])})[1] == 1


def test_posteriors_serve_for_summaries_but_not_the_reverse(run_batch):
    first, _ = run_batch([coin_model()], keep="summaries")
    assert run_batch([coin_model()])[1] == 1
    again, fit_count = run_batch([coin_model()], keep="summaries")
    assert fit_count == 0 and list(again.summary()) == list(first.summary())


def test_fits_of_different_data_under_one_key_are_both_kept(run_batch):
    assert [run_batch([coin_model(heads)])[1] for heads in (1, 2, 1, 2)] == [1, 1, 0, 0]


def test_fits_are_reused_within_a_release_series_only(run_batch, monkeypatch):
    fit_counts = []
    for release in ("0.2.0", "0.2.1", "0.3.0", "0.2.0"):
        monkeypatch.setattr(checkpoint, "version", lambda name, release=release: release)
        fit_counts.append(run_batch([coin_model()])[1])
    assert fit_counts == [1, 0, 1, 0]


def test_a_model_that_cannot_be_compared_is_never_reused(run_batch):
    lock = threading.Lock()

    def read_locked(x):
        with lock:
            return x

    build_model = sy.model(lambda: sy.factor(sy.apply(read_locked, sy.sample("x", sy.Uniform(0, 1)))))
    for _ in range(2):
        with pytest.warns(UserWarning, match="not in the checkpoint"):
            batch, fit_count = run_batch([partial(build_model)])
        assert fit_count == 1 and batch[0].model is not None


def test_a_file_that_is_not_a_database_is_named(run_batch, database_path):
    database_path.parent.mkdir(parents=True)
    database_path.write_bytes(b"something else" * 100)
    with pytest.raises(ValueError, match=r"fits\.sqlite.*delete it"):
        run_batch([coin_model()])


@pytest.mark.parametrize(
    ("column", "keep"), [("summary", "summaries"), ("summary", "posteriors"), ("posterior", "posteriors")]
)
def test_a_flipped_bit_is_detected_and_costs_one_fit(run_batch, database_path, column, keep):
    models = [coin_model(heads) for heads in range(3)]
    expected = run_batch(models, keep=keep)[0]
    stored_value = (
        expected[1]["theta"][5].tobytes() if column == "posterior" else repr(expected.summary()[1]["mean"]).encode()
    )
    data = bytearray(database_path.read_bytes())
    assert data.count(stored_value) == 1 or column == "posterior"
    data[data.rindex(stored_value) + 2] ^= 1
    database_path.write_bytes(data)
    with pytest.raises(ValueError, match="had 1 corrupt fits") as caught:
        run_batch(models, keep=keep)
    assert "delete" not in str(caught.value) and caught.value.batch.summary()[0] == expected.summary()[0]
    resumed, fit_count = run_batch(models, keep=keep)
    assert fit_count == 1 and list(resumed.summary()) == list(expected.summary())


def test_every_bit_of_a_summary_is_checked():
    fit = fits.summarize_posterior(sy.infer(coin_model(), ess=50, rng=0), 0.95)
    slot = bytes(36)
    summary = encode_fit(slot, fit)[0].encode()
    assert np.array_equal(decode_fit(slot, summary, None, 0.95).summary_values, fit.summary_values)
    for bit_index in range(8 * len(summary)):
        corrupt_summary = (int.from_bytes(summary) ^ 1 << bit_index).to_bytes(len(summary))
        with pytest.raises(ValueError, match="checksum"):
            decode_fit(slot, corrupt_summary, None, 0.95)


@pytest.fixture
def connections(monkeypatch):
    """The SQLite connections that are opened during the test."""
    opened, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *args, **named: opened.append(connect(*args, **named)) or opened[-1])
    return opened


@pytest.mark.parametrize(("pragma", "cause"), [("max_page_count = 1", "disk is full"), ("query_only = 1", "readonly")])
def test_a_disk_that_cannot_be_written_loses_no_fit(run_batch, connections, pragma, cause):
    def build_model(index):
        if index == 3:
            connections[-1].execute(f"PRAGMA {pragma}")
        return coin_model(index, 20)

    with pytest.raises(OSError, match=cause) as caught:
        run_batch([partial(build_model, index) for index in range(20)], ess=1000)
    batch = caught.value.batch
    assert "delete" not in str(caught.value) and 4 <= len(batch) < 20
    models = [coin_model(index, 20) for index in range(len(batch))]
    resumed, fit_count = run_batch(models, ess=1000)
    assert fit_count < len(batch)
    assert_batches_equal(batch, resumed)


def test_a_complete_checkpoint_is_not_written_to(run_batch, database_path):
    expected = run_batch([coin_model()], rng=None)[0]
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute("BEGIN IMMEDIATE")  # Excludes other writers, and admits readers.
        assert_batches_equal(run_batch([coin_model()], rng=None)[0], expected)


def test_a_posterior_over_the_row_limit_is_saved_in_chunks(run_batch, connections, monkeypatch):
    def generate_models():
        yield coin_model()
        connections[-1].setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 20_000)
        yield mixed_model()

    monkeypatch.setattr(checkpoint, "_MAX_CHUNK_BYTES", 10_000)
    expected = run_batch(generate_models())[0]
    resumed, fit_count = run_batch(generate_models())
    assert fit_count == 0 and expected[1]["x"].nbytes > 60_000
    assert_batches_equal(resumed, expected)


@pytest.mark.parametrize("options", [{}, {"resample": False, "evidence": False}])
def test_a_resumed_fit_equals_that_of_infer(run_batch, monkeypatch, options):
    posteriors = []
    monkeypatch.setattr(
        fits, "infer", lambda *args, **named: posteriors.append(sy.infer(*args, **named)) or posteriors[-1]
    )
    run_batch([location_model([1, 2])], **options)
    actual, [expected] = run_batch([location_model([1, 2])], **options)[0][0], posteriors
    assert (np.ptp(actual.weights) == 0) == options.get("resample", True)
    assert (actual.ess, actual.mcse("mu"), actual.route) == (expected.ess, expected.mcse("mu"), expected.route)
    assert serialize_posterior(actual) == serialize_posterior(expected)


def test_saved_fits_record_what_they_observed(run_batch, database_path):
    run_batch([location_model([1, 2]), location_model([2, 1]), location_model([1, 3])])
    loaded = load_checkpoint(database_path.parent, range(3), ess=200, rng=0)
    assert len(sy.compare({"a": loaded[0], "b": loaded[1]})) == 2
    with pytest.raises(ValueError, match="data"):
        sy.compare({"a": loaded[0], "b": loaded[2]})


def test_any_route_and_a_nan_evidence_are_saved_and_printed(run_batch, monkeypatch):
    contents = sy.infer(coin_model(), ess=50, rng=0)._get_contents()._replace(evidence=Evidence("hmc", np.nan, np.nan))
    monkeypatch.setattr(fits, "infer", lambda *args, **named: restore_sample(contents))
    run_batch([coin_model()])
    monkeypatch.delattr(fits, "infer")
    resumed = run_batch([coin_model()])[0]
    assert resumed[0].route == resumed.summary()[0]["route"] == "hmc" and "ok" in repr(resumed)
    assert np.isnan([resumed[0].log_evidence, resumed.summary()[0]["log_evidence"]]).all()


def test_saved_fits_load_without_their_models(run_batch, database_path):
    run_batch({"a": coin_model(0), "b": coin_model(1)})
    expected = run_batch({"a": coin_model(4), "b": coin_model(1)})[0]
    loaded = load_checkpoint(database_path.parent, ["a", "b"], ess=200, rng=0)
    assert_batches_equal(loaded, expected)
    assert loaded["a"].model is None
    assert list(load_checkpoint(database_path.parent, ["a", "c"], ess=200, rng=0).errors) == ["c"]
    with pytest.raises(ValueError, match="no fit for any of the keys with ess=1000"):
        load_checkpoint(database_path.parent, ["a"], rng=0)
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        load_checkpoint(database_path.parent / "absent", ["a"])


def test_a_checkpoint_of_0_1_0_stays_readable_and_is_never_reused(run_batch, database_path):
    fixture_directory = Path(__file__).parent / "checkpoint_0_1_0"
    shutil.copytree(fixture_directory, database_path.parent)
    expected = json.loads((fixture_directory / "expected.json").read_text())
    keys = [key for key, _, _ in COIN_DATA]

    def assert_fixture_loads(**options):
        loaded = load_checkpoint(database_path.parent, keys, ess=20, rng=0, **options)
        actual = [
            [len(fit), fit["theta"].sum(), fit.mean("theta"), fit.ess, fit.log_evidence] for fit in loaded.values()
        ]
        np.testing.assert_allclose(actual, expected["posteriors"], rtol=1e-12)
        unseeded = load_checkpoint(database_path.parent, range(1), ess=30, prob=0.5, **options)
        assert unseeded.summary()[0] == expected["summary"] | {"p_value": math.nan} and "theta" in unseeded[0].rows

    assert_fixture_loads()
    models = {key: coin_model(heads, tosses) for key, heads, tosses in COIN_DATA} | {"north": coin_model(90, 98)}
    resumed, fit_count = run_batch(models, ess=20)
    assert fit_count == len(keys) and resumed["north"].mean("theta") == pytest.approx(
        0.91, abs=4 * resumed["north"].mcse("theta")
    )
    assert run_batch(models, ess=20)[1] == 0
    assert_batches_equal(load_checkpoint(database_path.parent, keys, ess=20, rng=0), resumed)
    assert_fixture_loads(version="0.1.0")


JOB = """
import hashlib, multiprocessing
from steelyard.batch import scheduler, checkpoint

class Rayleigh(sy.Distribution):
    support = (0, np.inf)
    def logpdf(self, x): return np.log(x) - x * x / 2
    def ppf(self, q): return np.sqrt(-2 * np.log1p(-q))

@sy.model
def spread_model(points):
    sy.observe(sy.Normal(0, sy.apply(lambda s: s + 0.1, sy.sample("s", Rayleigh()))), points)

# Workers start at once, and this process waits for them.
scheduler._WORKER_START_SECONDS = 0
write, saved = checkpoint.Checkpoint.write_fits, []

def write_and_count(self, fits):
    write(self, fits)
    saved.extend(fits)
    if sys.argv[1] == "stall" and len(saved) > 20:
        print(len(saved), flush=True)
        time.sleep(100)

checkpoint.Checkpoint.write_fits = write_and_count
models = {f"key {i}": partial(spread_model, np.arange(1 + i % 5) + i / 50) for i in range(70)}
options = {"threads": 1} if sys.argv[1] == "plain" else {"threads": 2, "checkpoint": "saved"}
batch = sy.infer_many(models, ess=200, rng=0, **options)
assert not batch.errors and batch["key 69"].model is not None
arrays = [part for post in batch.values() for part in (post["s"], post.weights)]
print(len(saved), hashlib.sha256(repr(list(batch.summary())).encode() + np.concatenate(arrays).tobytes()).hexdigest())
"""


def test_a_killed_job_resumes_and_leaves_no_workers(tmp_path):
    process = start_script(tmp_path, JOB, "stall")
    try:
        saved = int(process.stdout.readline())
        assert len(psutil.Process(process.pid).children()) >= 2
    finally:
        process.send_signal(signal.SIGKILL)
    process.communicate(timeout=60)  # The pipes close only when every worker has exited.
    fit_count, resumed = read_output(start_script(tmp_path, JOB, "resume")).split()
    assert 20 < saved < 70 and int(fit_count) == 70 - saved
    assert resumed == read_output(start_script(tmp_path, JOB, "plain")).split()[1]
