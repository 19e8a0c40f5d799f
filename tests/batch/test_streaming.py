import math
import signal
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import steelyard as sy
from batch.helpers import coin_model, location_model, mixed_model, serialize_posterior, start_script
from steelyard.inference import streaming


@sy.model
def tilted_model():
    """The posterior is N(2, 1), and the weights have no bound."""
    sy.factor(2 * sy.sample("x", sy.Normal(0, 1)))


@sy.model
def rare_event_model(probability):
    sy.require(sy.sample("x", sy.Uniform(0, 1)) < probability)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(streaming, "_MAX_CHUNK_ELEMENTS", 2048)


def test_the_evidence_uses_every_particle():
    full, kept = (sy.importance(coin_model(), 700_001, rng=3, keep=keep) for keep in (None, 10))
    assert len(kept) == 10
    assert kept.log_evidence == pytest.approx(full.log_evidence, abs=1e-12)
    assert kept.log_evidence_se == pytest.approx(full.log_evidence_se, rel=1e-10)
    assert abs(kept.log_evidence - math.log(0.2)) < 4 * kept.log_evidence_se


@pytest.mark.parametrize("keep", [5000, 5001, 10**12])
def test_keeping_all_is_the_plain_run(keep):
    assert serialize_posterior(sy.importance(mixed_model(), 5000, rng=0, keep=keep)) == serialize_posterior(
        sy.importance(mixed_model(), 5000, rng=0)
    )


def test_kept_particles_are_distinct_particles_of_the_plain_run():
    full, kept = (sy.importance(mixed_model(), 30_000, rng=1, keep=keep) for keep in (None, 2000))
    rows = np.flatnonzero(np.isin(full["x"][:, 0, 0], kept["x"][:, 0, 0]))
    assert len(rows) == len(kept) == 2000
    for name in full.names:
        assert kept[name].dtype == full[name].dtype
        assert np.array_equal(kept[name], full[name][rows])
    assert kept.model is not None and (kept.weights > 0).all()


@pytest.mark.parametrize(
    ("model", "name", "expected", "particles", "keep"),
    [
        (coin_model(), "theta", 1 / 3, 10_000, 100),
        (coin_model(), "theta", 1 / 3, 6000, 4000),
        (coin_model(4, 4), "theta", 5 / 6, 12_000, 3000),
        (location_model([3.0]), "mu", 300 / 101, 10_000, 1200),
    ],
)
def test_errors_and_ess_are_calibrated(small_chunks, model, name, expected, particles, keep):
    seed_count = 300
    runs = [sy.importance(model, particles, rng=seed, keep=keep, threads=1) for seed in range(seed_count)]
    errors = np.array([run.mean(name) - expected for run in runs])
    scores = errors / [run.mcse(name) for run in runs]
    assert abs(scores.mean()) < 3.5 / math.sqrt(seed_count)
    assert scores.std() == pytest.approx(1, abs=3.5 / math.sqrt(2 * seed_count))
    assert 0.91 < np.mean(abs(scores) < 2) < 0.99
    # Kish's ESS is for a typical quantity. It understates that of a mean whose tails have light weights.
    assert 0.75 < np.mean([run.std(name) ** 2 / run.ess for run in runs]) / np.mean(errors**2) < 1.75


def test_one_kept_particle_is_a_draw_from_the_posterior(small_chunks):
    draws = [sy.importance(coin_model(), 3000, rng=seed, keep=1)["theta"][0] for seed in range(400)]
    assert stats.kstest(draws, stats.beta(2, 4).cdf).pvalue > 0.001


def test_high_weight_particles_keep_their_weights():
    full, kept = (sy.importance(tilted_model(), 600_000, rng=0, keep=keep) for keep in (None, 20_000))
    assert kept["x"].max() == full["x"].max()
    assert kept.weights.max() == pytest.approx(full.weights.max(), rel=0.02)
    assert kept.ess < full.ess
    assert abs(kept.mean("x") - 2) < 4 * kept.mcse("x")


@settings(max_examples=20)
@given(st.integers(1, 20_000), st.none() | st.integers(1, 3000), st.integers(1, 4))
def test_bytes_do_not_depend_on_threads_or_tasks(particles, keep, workers):
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(), ThreadPoolExecutor(workers) as pool:
        patch.setattr(streaming, "_MAX_CHUNK_ELEMENTS", 1024)
        warnings.simplefilter("ignore", sy.CollapseWarning)
        local = sy.importance(tilted_model(), particles, rng=5, keep=keep, threads=1)
        assert len(local) == min(particles, keep or particles)
        assert serialize_posterior(
            sy.importance(tilted_model(), particles, rng=5, keep=keep, executor=pool)
        ) == serialize_posterior(local)


def test_bytes_do_not_depend_on_openmp():
    assert (
        len({serialize_posterior(sy.importance(coin_model(), 10**6, rng=0, keep=999, threads=n)) for n in (1, 2, 3)})
        == 1
    )


def test_equal_priorities_do_not_overfill():
    @sy.model
    def tied_priority_model():
        sy.factor(-1e20 + 0 * sy.sample("x", sy.Normal(0, 1)))

    post = sy.importance(tied_priority_model(), 300_000, rng=0, keep=100)
    assert len(post) == post.ess == 100


def test_few_nonzero_weights_are_all_kept():
    full, kept = (sy.importance(rare_event_model(2e-4), 10**6, rng=0, keep=keep) for keep in (None, 1000))
    assert np.array_equal(kept["x"], full["x"][full.weights > 0])


def test_collapse_is_about_the_weights_and_not_about_keep():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not sy.importance(coin_model(), 10**5, rng=0, keep=3).collapsed
    with pytest.warns(sy.CollapseWarning, match="100,000 particles count as"):
        assert sy.importance(rare_event_model(1e-4), 10**5, rng=0, keep=5).collapsed


def test_quadrature_is_checked_on_enough_particles_however_few_are_kept():
    @sy.model
    def observed_model():
        sy.observe(sy.Laplace(sy.sample("mu", sy.Normal(0, 1)), 1), sy.Normal(1, 0.5), n=5)

    full, kept = (sy.importance(observed_model(), 20_000, rng=0, keep=keep) for keep in (None, 2))
    assert len(kept) == 2 and np.isin(kept["mu"], full["mu"]).all()
    assert kept.log_evidence == pytest.approx(full.log_evidence, abs=0.002)


def test_memory_is_fixed():
    tracemalloc.start()
    try:
        sy.importance(coin_model(), 2 * 10**7, rng=0, keep=1000)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("keep", [None, 10])
def test_failures_name_the_statement(keep):
    @sy.model
    def root_model():
        sy.observe(sy.Normal(np.sqrt(sy.sample("t", sy.Normal(0, 1))), 0.5), 1)

    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(sy.ModelError, match=r"observe at line .* NaN"):
            sy.importance(root_model(), 1000, keep=keep, executor=pool)
        with pytest.raises(sy.InferenceError, match=r"all 1,000 particles have weight zero \(require"):
            sy.importance(rare_event_model(-1), 1000, keep=keep, executor=pool)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        *(({"keep": keep}, ValueError, "keep must be") for keep in (0, -1, 2.5, True, "all", math.nan)),
        ({"executor": 4}, TypeError, "executor must be"),
        ({"particles": 10**13}, MemoryError, "keep=k"),
        ({"particles": 10**14, "keep": 10**13}, MemoryError, "smaller keep"),
        ({"particles": 10**16, "keep": 10}, ValueError, "limit"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        sy.importance(coin_model(), **{"particles": 100, **options})


def test_ctrl_c_stops_a_stream(tmp_path):
    text = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
model = sy.model(lambda: sy.factor(sy.sample("x", sy.Uniform(0, 1))))()
sy.importance(model, 100, keep=10)
print(flush=True)
sy.importance(model, 10**14, keep=10, threads=2)
"""
    process = start_script(tmp_path, text)
    try:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    finally:
        process.kill()
