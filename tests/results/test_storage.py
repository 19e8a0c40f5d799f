import io
import json
import math
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.inference.posterior import Posterior, load, restore_sample
from steelyard.results import WeightedSample, storage

FIXTURE = Path(__file__).with_name("version1.npz")


def create_posterior():
    rng = np.random.default_rng(0)
    values = {"x": rng.normal(size=60), "m": rng.normal(size=(2, 3, 60)).transpose(2, 0, 1)}
    values |= {"k": rng.integers(2**62, size=60), "flag": rng.random(60) < 0.5, "none": np.empty((60, 0))}
    logs = rng.normal(size=60) - 1000
    values["x"][0], logs[0] = math.nan, -math.inf
    extras = {"families": np.arange(60) % 6, "weight_error": rng.normal(size=60) / 100}
    return Posterior(values, logs, model=lambda: None, route="smc", **extras)


def get_state(sample):
    arrays = [*(sample[name] for name in sample.names), sample.log_weights, sample.families, sample.weight_error]
    exact = [None if array is None else (array.dtype, array.shape, array.tobytes()) for array in arrays]
    evidence = [getattr(sample, name, None) for name in ("route", "log_evidence", "log_evidence_se")]
    return type(sample), sample.names, exact, evidence, sample.ess, sample.pareto_k, repr(sample)


def load_bytes(data):
    return restore_sample(storage.read_contents(io.BytesIO(data), "the file"))


def rewrite_members(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(FIXTURE) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, members.get(name.partition(".")[0], old.read(name)))
    return buffer.getvalue()


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "create_sample",
    [
        create_posterior,
        lambda: create_posterior().resample(25, 0),
        lambda: create_posterior().reweight(np.arange(60) * 9).resample(25, 0),
        lambda: WeightedSample({"x": [1, 2, 3]}, weights=[0.1, 0, 0.7]),
        lambda: Posterior({"x": np.zeros(1)}, np.zeros(1), model=None, route="prior"),
    ],
)
def test_a_round_trip_keeps_everything(create_sample, tmp_path):
    create_sample().save(tmp_path / "a")
    loaded = load(str(tmp_path / "a"))
    assert get_state(loaded) == get_state(create_sample())
    assert getattr(loaded, "model", None) is None
    loaded.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.text(st.characters()) | st.sampled_from(["../x", "weights", "\ud800"]), min_size=1, unique=True))
def test_any_text_is_a_name(names):
    buffer = io.BytesIO()
    storage.write(buffer, WeightedSample({name: [i] for i, name in enumerate(names)})._get_contents())
    loaded = load_bytes(buffer.getvalue())
    assert [(name, loaded.mean(name)) for name in loaded.names] == list(zip(names, range(len(names)), strict=True))


def test_version_1_still_loads():
    post = load(FIXTURE)
    assert (post.names, post.route) == (("θ", "counts", "flag"), "smc")
    assert (post.log_evidence, post.log_evidence_se) == (-12.5, 0.25)
    assert post.weights == pytest.approx([0.125, 0.375, 0, 0.5])
    assert post["θ"].tolist() == [0.5, 1.5, 2.5, 3.5]
    assert post["counts"].tolist() == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert post["flag"].dtype == bool
    assert post.families.tolist() == [0, 0, 1, 1]
    assert post.weight_error.tolist() == [0, 0.01, 0, -0.01]


def test_numpy_alone_reads_the_file():
    with np.load(FIXTURE) as archive:
        names = json.loads(archive["steelyard.json"])["names"]
        assert archive[f"values_{names.index('counts')}"].tolist() == [[0, 2, 4, 6], [1, 3, 5, 7]]


def test_every_truncation_is_an_error():
    data = FIXTURE.read_bytes()
    for length in range(len(data)):
        with pytest.raises(ValueError, match="truncated or corrupt"):
            load_bytes(data[:length])


@pytest.mark.parametrize("bits", [0x08, 0xFF])
def test_a_damaged_byte_is_an_error_or_harmless(bits):
    data = FIXTURE.read_bytes()
    intact = pickle.dumps(load_bytes(data))
    for position in range(len(data)):
        corrupted = bytearray(data)
        corrupted[position] ^= bits
        try:
            assert pickle.dumps(load_bytes(corrupted)) == intact
        except ValueError as error:
            assert str(error).startswith("the file is")


def test_foreign_and_newer_files_are_named(tmp_path):
    np.savez(tmp_path / "plain.npz", x=[1])
    (tmp_path / "pickled").write_bytes(pickle.dumps([1]))
    for name in ("plain.npz", "pickled"):
        with pytest.raises(ValueError, match=f"{name}' is not a Steelyard file"):
            load(tmp_path / name)
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        load_bytes(rewrite_members(steelyard='{"format": "steelyard", "version": 3}'))


@pytest.mark.parametrize(
    "members",
    [
        {"values_0": encode_npy(np.array([None] * 4))},
        {"values_0": encode_npy(np.zeros(5))},
        {"families": encode_npy(np.zeros(4))},
        {"log_weights": encode_npy(np.full(4, math.nan))},
        {"steelyard": "[]"},
    ],
)
def test_inconsistent_members_are_refused(members):
    with pytest.raises(ValueError, match="corrupt"):
        load_bytes(rewrite_members(**members))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    WeightedSample({"x": [1]}).save(tmp_path / "a")

    def raise_disk_full(descriptor):
        raise OSError("no space")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        WeightedSample({"x": [2]}).save(tmp_path / "a")
    assert load(tmp_path / "a").mean("x") == 1
    assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_save_keeps_the_mode_of_the_file(tmp_path, mode):
    WeightedSample({"x": [1]}).save(tmp_path / "a")
    (tmp_path / "a").chmod(mode)
    WeightedSample({"x": [2]}).save(tmp_path / "a")
    assert ((tmp_path / "a").stat().st_mode & 0o777, load(tmp_path / "a").mean("x")) == (mode, 2)


def test_a_nan_evidence_is_saved_as_valid_json(tmp_path):
    Posterior({"x": np.zeros(2)}, np.zeros(2), model=None, route="hmc", log_evidence=math.nan).save(tmp_path / "a")
    with np.load(tmp_path / "a") as archive:
        header = json.loads(archive["steelyard.json"], parse_constant=pytest.fail)
    assert header["version"] == 2
    assert math.isnan(load(tmp_path / "a").log_evidence)


def test_bad_paths_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="no directory"):
        create_posterior().save(tmp_path / "missing" / "a")
    with pytest.raises(ValueError, match="not a regular file"):
        create_posterior().save(tmp_path)
