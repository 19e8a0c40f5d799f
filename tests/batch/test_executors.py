import errno
import multiprocessing
import os
import sys
import threading
import time
import types
from concurrent.futures import CancelledError, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pytest
import threadpoolctl
from scipy import stats

import steelyard as sy
from batch import helpers
from batch.helpers import (
    assert_batches_equal,
    coin_model,
    generate_datasets,
    location_model,
    mixed_model,
    serialize_posterior,
)
from steelyard.batch import scheduler

fit_batch = partial(sy.infer_many, ess=200, rng=0)

NOTEBOOK = """
class Rayleigh(sy.Distribution):
    support = (0, np.inf)
    def __init__(self, scale): self.scale = scale
    def logpdf(self, x): return np.log(x / self.scale**2) - (x / self.scale) ** 2 / 2

def add_shift(x): return x + SHIFT

@sy.model
def wind_model(speeds):
    sy.observe(Rayleigh(sy.apply(add_shift, sy.sample("s", sy.HalfNormal(3)))), speeds)
"""
cell = {"__name__": "__main__", "np": np, "sy": sy, "SHIFT": 0.1}
exec(NOTEBOOK, cell)
wind_model = cell["wind_model"]


def create_process_pool(method):
    return ProcessPoolExecutor(2, multiprocessing.get_context(method))


@pytest.fixture(scope="module")
def dask_client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(params=["fork", "spawn", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("dask_client")
    else:
        with create_process_pool(request.param) as pool:
            yield pool


@pytest.fixture
def immediate_workers(monkeypatch):
    """Worker processes run the jobs from the third task."""
    monkeypatch.setattr(scheduler, "_WORKER_START_SECONDS", 0)


def test_workers_give_the_bytes_of_a_local_run(executor):
    models = {i: location_model(points) for i, points in enumerate(generate_datasets(12))}
    models |= {
        "model": wind_model([1, 2]),
        "partial": partial(wind_model, [3]),
        "bad": partial(wind_model, [-1]),
        "mixed": mixed_model(),
    }
    models["scipy"] = partial(location_model, stats.Normal(mu=4, sigma=2))
    remote = fit_batch(models, executor=executor)
    row = remote.summary()["scipy", "mu"]
    assert row["mean"] == pytest.approx(400 / 101, abs=4 * row["mcse"])
    assert_batches_equal(remote, fit_batch(models, threads=2))
    assert remote["scipy"].model is not None
    assert type(remote.errors["bad"]) is sy.ModelError and remote["partial"].model is not None
    for model, keep in ((mixed_model(), None), (mixed_model(), 500), (wind_model([1, 2]), 500)):
        local, remote = (sy.importance(model, 50_001, rng=1, keep=keep, executor=target) for target in (None, executor))
        assert serialize_posterior(local) == serialize_posterior(remote) and remote.model is model

    lock = threading.Lock()
    batch = fit_batch(
        [coin_model(), coin_model(), partial(lambda: lock and coin_model()), coin_model()], executor=executor
    )
    assert list(batch.errors) == [2] and "cannot be sent to a worker" in str(batch.errors[2])


@pytest.mark.filterwarnings("ignore:the executor has lost a worker")
def test_a_batch_survives_a_killed_worker(executor, tmp_path):
    models = [partial(coin_model, heads, 30) for heads in range(30)]
    expected = fit_batch(models, threads=1)
    models[9] = partial(helpers.build_model_after_one_kill, tmp_path / "killed", os.getpid(), 9, 30)
    assert_batches_equal(fit_batch(models, executor=executor), expected)
    assert (tmp_path / "killed").exists()


@pytest.mark.filterwarnings("ignore:the executor has lost a worker")
@pytest.mark.parametrize("executor", ["fork", "dask"], indirect=True)
def test_a_stream_survives_a_killed_worker(executor, tmp_path):
    model = helpers.worker_killing_model(tmp_path / "killed", os.getpid())
    local, remote = (sy.importance(model, 100_000, rng=0, keep=100, executor=target) for target in (None, executor))
    assert serialize_posterior(local) == serialize_posterior(remote) and (tmp_path / "killed").exists()


def test_a_fit_that_always_kills_its_worker_fails_alone():
    models = [coin_model(), partial(helpers.kill_current_process), coin_model()]
    with create_process_pool("fork") as pool, pytest.warns(UserWarning, match="lost a worker"):
        batch = fit_batch(models, executor=pool)
    assert list(batch.errors) == [1] and "terminated" in str(batch.errors[1])
    assert serialize_posterior(batch[2]) == serialize_posterior(fit_batch([coin_model()] * 3)[2])


def test_workers_take_one_thread_each(monkeypatch):
    thread_counts = []

    def infer_and_record(model, threads, **options):
        blas = [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
        thread_counts.append((threads, max(blas, default=1)))
        return sy.infer(model, **options)

    monkeypatch.setattr("steelyard.batch.fits.infer", infer_and_record)
    fit_batch([coin_model()])
    before, thread_counts[:] = threadpoolctl.threadpool_info(), []
    with ThreadPoolExecutor(3) as pool:
        fit_batch([coin_model()] * 6, executor=pool)
        fit_batch([coin_model()], executor=pool, threads=2)
    assert thread_counts == [(1, 1)] * 6 + [(2, 1)] and threadpoolctl.threadpool_info() == before


def test_a_long_batch_moves_to_processes_unless_it_cannot(immediate_workers):
    @sy.model
    def process_id_model(lock=None):
        sy.record("process", os.getpid() + 0 * sy.sample("x", sy.Normal(0, 1)))

    # The early fits are equal here and in a worker, which is the condition for using workers.
    batch = fit_batch(
        [coin_model()] * 3 + [partial(process_id_model)] * 8 + [partial(process_id_model, threading.Lock())], threads=2
    )
    assert not batch.errors and batch[3].mean("process") != os.getpid() == batch[11].mean("process")
    assert not [child for child in multiprocessing.active_children() if "Loky" in child.name]


def test_workers_that_would_see_another_module_are_not_used(immediate_workers, tmp_path, monkeypatch):
    source = "import steelyard as sy\nSD = 1\n@sy.model\ndef prior():\n    sy.sample('x', sy.Normal(0, SD))\n"
    (tmp_path / "changed_since_import.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("changed_since_import")
    try:
        module.SD = 100
        assert (fit_batch([partial(module.prior)] * 10, threads=2).summary()["sd"] > 80).all()
    finally:
        del sys.modules[module.__name__]


def test_cancelled_dask_futures_keep_the_finished_fits(dask_client):
    from distributed import Future

    def generate_models():
        yield from (coin_model(heads, 30) for heads in range(30))
        yield from [partial(time.sleep, 1)] * 5
        dask_client.cancel([Future(key, dask_client) for key in list(dask_client.futures)])

    with pytest.MonkeyPatch.context() as patch, pytest.raises(CancelledError) as caught:
        patch.setattr(scheduler, "_MAX_TASK_JOBS", 1)
        fit_batch(generate_models(), executor=dask_client)
    batch = caught.value.batch
    assert len(batch) - len(batch.errors) >= 26
    assert serialize_posterior(batch[0]) == serialize_posterior(fit_batch([coin_model(0, 30)])[0])


@pytest.mark.parametrize("error", [OSError(errno.ENOSYS, "Function not implemented"), ImportError("no sem_open")])
def test_without_semaphores_a_batch_runs_in_one_process(immediate_workers, monkeypatch, error):
    create_semaphore = mock.Mock(side_effect=error)
    monkeypatch.setattr("loky.backend.synchronize._SemLock", create_semaphore)
    models = [coin_model(heads, 8) for heads in range(8)]
    assert_batches_equal(fit_batch(models, threads=2), fit_batch(models, threads=1))
    assert create_semaphore.called


def generate_items_from_one_buffer(count):
    """Item i has data equal to i, in a container that the next item overwrites."""
    array, rows, record = np.zeros(5), [], types.SimpleNamespace()
    for index in range(count):
        array[:], rows[:], record.points = index, [index] * 5, [index] * 5
        yield [
            partial(location_model, array),
            partial(location_model, points=rows),
            partial(lambda record: location_model(record.points), record),
            partial(lambda: location_model(array)),
            location_model(array),
        ][index % 5]


@pytest.mark.parametrize("mode", ["in process", "local workers", "threads", "fork"])
def test_each_fit_gets_the_data_as_they_were_when_yielded(mode, immediate_workers):
    create_executor = {"threads": ThreadPoolExecutor, "fork": partial(create_process_pool, "fork")}.get(
        mode, nullcontext
    )
    with create_executor() as executor:
        batch = fit_batch(generate_items_from_one_buffer(15), executor=executor, threads=1 + (mode == "local workers"))
    table = batch.summary()
    assert (abs(table["mean"] - 5 * np.arange(15) / 5.01) < 4.5 * table["mcse"]).all()
    assert all(batch[index].model is not None for index in (0, 1, 4, 10, 11))


@pytest.mark.parametrize(
    "observe_buffer",
    [
        lambda mu, buffer: sy.observe(sy.Laplace(mu, 1), sy.Empirical(buffer)),
        lambda mu, buffer: sy.observe(sy.Normal(mu, 1), sy.Binned([-np.inf, -1, 1, np.inf], buffer)),
        lambda mu, buffer: sy.observe(sy.Normal(mu, 1), sy.Censored(buffer, np.full(3, np.inf))),
        lambda mu, buffer: sy.observe(sy.Normal(mu, 1), sy.Sampler(lambda rng, size: rng.normal(buffer[0], 1, size))),
        lambda mu, buffer: sy.factor(sy.apply(lambda x: -((x - buffer[0]) ** 2), mu)),
        lambda mu, buffer: sy.factor(-mu * sy.sample("x", sy.Normal(buffer, 0.1)).sum() / 100),
    ],
    ids=["Empirical", "Binned", "Censored", "Sampler", "apply", "prior"],
)
def test_a_model_on_a_thread_pool_does_not_see_later_writes_to_its_buffer(observe_buffer):
    build_model = sy.model(lambda buffer: observe_buffer(sy.sample("mu", sy.Normal(0, 3)), buffer))

    def generate_models(buffer):
        for index in range(3):
            buffer[:] = [index + 1, 2, 3]
            yield build_model(buffer)
        buffer[:] = 0

    with ThreadPoolExecutor(1) as executor:
        batch = fit_batch(generate_models(np.zeros(3)), executor=executor)
    assert not batch.errors
    assert_batches_equal(
        batch, fit_batch([build_model(np.array([index + 1.0, 2, 3])) for index in range(3)], threads=1)
    )
