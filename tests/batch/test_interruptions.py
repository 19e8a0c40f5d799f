"""The finished fits are in the `batch` of whichever exception ends `infer_many`."""

import os
import signal
import threading
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steelyard as sy
from batch.helpers import assert_batches_equal, coin_model, read_output, serialize_posterior, start_script
from steelyard.batch import fits, result_store, scheduler

fit_batch = partial(sy.infer_many, ess=100, rng=0, threads=1)
MODELS = [coin_model(heads, 12) for heads in range(12)]


def raise_error(error_type):
    raise error_type


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("source", ["fit", "generator"])
def test_an_interrupt_inside_a_task_keeps_and_saves_every_earlier_fit(error_type, source, tmp_path, monkeypatch):
    items = [*(partial(coin_model, heads, 12) for heads in range(6)), partial(raise_error, error_type), MODELS[7]]
    with pytest.raises(error_type) as caught:
        fit_batch(items if source == "fit" else (item() for item in items), checkpoint=tmp_path)
    assert "The 6 fits" in caught.value.__notes__[-1]
    assert_batches_equal(caught.value.batch, fit_batch(MODELS[:6]))
    monkeypatch.delattr(fits, "infer")
    assert_batches_equal(caught.value.batch, fit_batch(MODELS[:6], checkpoint=tmp_path))


@settings(max_examples=6)
@given(st.integers(0, 15))
def test_an_interrupt_while_a_result_is_stored_corrupts_nothing(call_index):
    intern_string, call_indices = result_store.ResultStore._intern_string, iter(range(1000))

    def interrupt_once(store, text):
        return raise_error(KeyboardInterrupt) if next(call_indices) == call_index else intern_string(store, text)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(result_store.ResultStore, "_intern_string", interrupt_once)
        fit_batch(dict(enumerate(MODELS)))
    batch = caught.value.batch
    assert len(batch) > call_index // 2 and list(batch.summary()) == list(fit_batch(MODELS[: len(batch)]).summary())


class CancellingExecutor(Executor):
    """Runs each task as it is submitted, except that it cancels the second."""

    _max_workers = 1

    def __init__(self):
        self.futures = []

    def submit(self, function, *args):
        self.futures.append(future := Future())
        if len(self.futures) == 2:
            future.cancel()
        else:
            future.set_result(function(*args))
        return future


def test_a_cancelled_task_keeps_the_fits_on_both_sides_of_it():
    with pytest.raises(CancelledError) as caught:
        fit_batch(MODELS, executor=CancellingExecutor())
    batch, expected = caught.value.batch, fit_batch(MODELS)
    assert len(batch) == 3 and list(batch.errors) == [1] and "CancelledError ended the batch" in str(batch.errors[1])
    assert [serialize_posterior(batch[i]) for i in (0, 2)] == [serialize_posterior(expected[i]) for i in (0, 2)]


def test_an_executor_that_is_shut_down_keeps_the_finished_fits():
    def generate_models():
        yield from MODELS[:5]
        executor.shutdown()
        yield from MODELS[5:]

    with ThreadPoolExecutor(1) as executor, pytest.raises(RuntimeError, match="after shutdown") as caught:
        fit_batch(generate_models(), executor=executor)
    assert len(caught.value.batch) >= 3
    assert_batches_equal(caught.value.batch, fit_batch(MODELS[: len(caught.value.batch)]))


def test_a_slow_task_returns_its_finished_fits_and_the_rest_run_later(monkeypatch):
    monkeypatch.setattr(scheduler, "_TASK_SECONDS", 1000)
    monkeypatch.setattr(scheduler, "_TASK_TIMEOUT_SECONDS", 0)
    sizes, lock = [], threading.Lock()

    def run_and_record(settings, timeout, jobs):
        result = fits.run_task(settings, timeout, jobs)
        with lock:
            sizes.append((len(jobs), len(result.outcomes)))
        return result

    monkeypatch.setattr(scheduler, "run_task", run_and_record)
    with ThreadPoolExecutor(2) as executor:
        assert_batches_equal(fit_batch(MODELS, executor=executor), fit_batch(MODELS))
    assert max(sizes)[0] > 1 and [outcome_count for _, outcome_count in sizes] == [1] * len(MODELS)


INTERRUPTED_JOB = """
import signal
from steelyard.batch import scheduler

signal.signal(signal.SIGINT, signal.default_int_handler)
scheduler._WORKER_START_SECONDS, scheduler._MAX_TASK_JOBS, parent_pid = 0, 1, os.getpid()

@sy.model
def build_model(index):
    if index == 12:
        assert os.getpid() != parent_pid
        os.kill(parent_pid, signal.SIGINT)
        time.sleep(1000)
    sy.sample("x", sy.Normal(index, 0.01))

try:
    sy.infer_many([partial(build_model, index) for index in range(13)], ess=100, rng=0, threads=2)
except KeyboardInterrupt as error:
    print(sum(abs(row["mean"] - row["key"]) < 0.1 for row in error.batch.summary()))
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_ctrl_c_kills_the_workers_without_pgrep_and_keeps_their_fits(tmp_path):
    process = start_script(tmp_path, INTERRUPTED_JOB, env=os.environ | {"PATH": ""})
    # At most 5 tasks are pending at once, so at least 8 were finished when the last was submitted.
    assert 8 <= int(read_output(process)) <= 12
