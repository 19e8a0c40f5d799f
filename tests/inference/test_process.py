"""Threads, forks, signals, memory and the floating-point environment."""

import gc
import os
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import steelyard as sy
from problems import PROBLEMS
from steelyard import _core

SCRIPT = """
import numpy as np, steelyard as sy
@sy.model
def build_model(points):
    sy.observe(sy.StudentT(4, sy.sample("m", sy.Normal(0, 1)), 30), np.linspace(-1, 1, points))
"""
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


def run_python(code, **environment):
    command = [sys.executable, "-c", SCRIPT + textwrap.dedent(code)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)


def get_contents(posterior):
    return [posterior[name].tobytes() for name in posterior.names], posterior.weights.tobytes(), posterior.log_evidence


def test_one_seed_gives_the_same_bytes_at_any_thread_count():
    model, large = PROBLEMS["unknown_trials"]().model, PROBLEMS["mixed_hierarchy"]().model
    for run_inference in (lambda **o: sy.importance(model, 100_003, **o), lambda **o: sy.infer(large, ess=500, **o)):
        first, *others = (get_contents(run_inference(rng=5, threads=threads)) for threads in (1, 2, 3, 8))
        assert all(other == first for other in others)


def test_python_threads_run_as_if_alone():
    def run_inference(seed):
        model = PROBLEMS["coin"]().model if seed % 2 else shared
        return get_contents(sy.importance(model, 50_000, rng=seed)), get_contents(sy.infer(model, rng=seed))

    shared = PROBLEMS["interval"]().model
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_inference, range(8))) == [run_inference(seed) for seed in range(8)]


@requires_posix
def test_a_forked_pool_after_a_threaded_run():
    result = run_python("""
        import multiprocessing
        def run_inference(seed):
            return sy.importance(build_model(50), 200_000, rng=seed, threads=2).mean("m")
        first = run_inference(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(run_inference, [0, 0]) == [first, first])
    """)
    assert result.stdout == "True\n", result.stderr


@requires_posix
@pytest.mark.parametrize("call", ["sy.importance(large_model, 10**7)", "sy.infer(large_model, ess=10**7)"])
def test_ctrl_c_stops_a_run_of_hours(call):
    result = run_python(f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        large_model = build_model(2_000_000)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        {call}
    """)
    assert result.stderr.endswith("KeyboardInterrupt\n")


def test_subnormals_survive():
    sy.importance(PROBLEMS["coin"]().model, 100_000)
    assert np.float64(2.0**-1022) / 4 == float.fromhex("0x1p-1024") > 0


def test_import_loads_no_optional_module_and_a_run_prints_nothing():
    result = run_python("""
        import sys
        sy.infer(build_model(10))
        print([name for name in ("scipy.stats", "pandas", "matplotlib", "tqdm") if name in sys.modules])
    """)
    assert (result.stdout, result.stderr) == ("[]\n", "")


def test_a_progress_bar_on_request(capsys):
    sy.infer(PROBLEMS["vast_prior"]().model, progress=True)
    assert "particles" in capsys.readouterr().err


@pytest.mark.parametrize("name", _core.AVAILABLE)
def test_the_environment_chooses_the_instruction_set_and_threads(name):
    output = run_python("sy.show_config()", STEELYARD_ISA=name, OMP_NUM_THREADS="1").stdout
    assert f"instruction set: {name} " in output
    assert "threads: 1 " in output


def test_an_unknown_instruction_set_is_refused():
    assert "choose from" in run_python("", STEELYARD_ISA="sse9").stderr


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**6])
def test_invalid_threads_are_refused(threads):
    with pytest.raises(ValueError, match="threads"):
        sy.importance(PROBLEMS["coin"]().model, 10, threads=threads)


def test_runs_leak_nothing():
    @sy.model
    def build_model(y):
        sy.observe(sy.StudentT(4, sy.sample("m", sy.Normal(0, 1)), 3), [y, 1.0])

    def measure_retained_bytes(runs):
        for i in range(runs):
            sy.importance(build_model(i + 0.5), 200, rng=i).mean("m")
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = measure_retained_bytes(200), measure_retained_bytes(2000)
    finally:
        tracemalloc.stop()
    assert after - before < 16_000  # Half of the smallest object that one run could leak.
