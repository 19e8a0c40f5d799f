"""Checks that batches and streams take linear time and bounded memory. It needs Linux or macOS.

fits: 100,000 small fits, keeping summaries, take the memory of 1,000 plus their table, and ten times the time
of 10,000. particles: 10 billion particles of the coin run in under 300 MB, and the evidence is within three
standard errors of log(1/5). Each run has a process of its own.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import time
from functools import partial

import steelyard as sy

# The table has one row for each fit, which takes 92 bytes and its part of the arrays' unused capacity.
TABLE_BYTES, TOLERANCE_MB = 110, 5


@sy.model
def coin(heads, tosses):
    sy.observe(sy.Binomial(tosses, sy.sample("theta", sy.Uniform(0, 1))), heads)


def run_fits(size):
    batch = sy.infer_many((partial(coin, i % 997, 1000 + i % 13) for i in range(size)), rng=0, keep="summaries")
    return {"failed": len(batch.errors), "rows": len(batch.summary())}


def run_particles(size):
    post = sy.importance(coin(1, 4), size, rng=0, keep=10_000)
    return {"error": post.log_evidence - math.log(0.2), "se": post.log_evidence_se, "mean": post.mean("theta")}


def measure_job(job, size):
    start_time, start_cpu_time = time.perf_counter(), sum(os.times()[:4])
    measurements = job(size)
    measurements |= {"seconds": time.perf_counter() - start_time, "cpu seconds": sum(os.times()[:4]) - start_cpu_time}
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    peaks = {"MB": resource.RUSAGE_SELF, "worker MB": resource.RUSAGE_CHILDREN}
    return measurements | {name: resource.getrusage(who).ru_maxrss / unit for name, who in peaks.items()}


def run_in_subprocess(job, size):
    measurements = json.loads(subprocess.check_output([sys.executable, __file__, "--measure", job, str(size)]))
    print(f"{size:,} {job}:", ", ".join(f"{name} {value:.6g}" for name, value in measurements.items()), flush=True)
    return measurements


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["fits", "particles"])
    parser.add_argument("--fits", type=int, default=100_000, help="the largest batch, which is 100 times the smallest")
    parser.add_argument("--particles", type=int, default=10**10)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        job, size = options.measure
        return print(json.dumps(measure_job({"fits": run_fits, "particles": run_particles}[job], int(size))))
    checks = {}
    if options.only != "particles":
        sizes = options.fits // 100, options.fits // 10, options.fits
        small, medium, large = (run_in_subprocess("fits", size) for size in sizes)
        checks["no fit fails"] = large["failed"] == 0 and large["rows"] == options.fits
        checks["memory of fits"] = large["MB"] < small["MB"] + TABLE_BYTES * options.fits / 1e6 + TOLERANCE_MB
        if medium["worker MB"]:  # A short batch starts no workers.
            checks["memory of workers"] = large["worker MB"] < medium["worker MB"] + TOLERANCE_MB
        # CPU time, which other work on the machine disturbs less.
        ratios = (f"{large[name] / medium[name]:.2f} times the {name}" for name in ("seconds", "cpu seconds"))
        print("Ten times the fits took", " and ".join(ratios), flush=True)
        checks["time of fits"] = large["cpu seconds"] < 11.5 * medium["cpu seconds"]
    if options.only != "fits":
        stream = run_in_subprocess("particles", options.particles)
        checks["memory of particles"] = stream["MB"] < 300
        checks["evidence"] = abs(stream["error"]) < 3 * stream["se"]
    failures = [name for name, has_passed in checks.items() if not has_passed]
    return f"failed: {', '.join(failures)}" if failures else 0


if __name__ == "__main__":
    sys.exit(main())
