"""Measure each side of each job, and check its answer. No timing fails a test."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pytest

from harness import PEERS


def prepare_side(factory):
    prepared = factory()
    return prepared if isinstance(prepared, AbstractContextManager) else nullcontext(prepared)


def get_expected_answer(job):
    if not job.cached_answer:
        if job.expected:
            job.cached_answer.append(job.expected())
        else:
            with prepare_side(next(iter(job.sides.values()))) as call:
                job.cached_answer.append(job.answer(call()))
    return job.cached_answer[0]


@pytest.mark.filterwarnings("ignore::steelyard.CollapseWarning")
def test_job(benchmark, section, job, side):
    first_side, last_side = next(iter(job.sides)), next(reversed(job.sides))
    benchmark.group = job.name
    row = {"section": section, "at_least": job.at_least, "at_most": job.at_most, "work": job.work}
    benchmark.extra_info.update(row=row | {"sides": list(job.sides)}, side=side, peer=side in PEERS)
    with prepare_side(job.sides[side]) as call:
        result, measured = job.method(benchmark, call)
    answer = job.answer(result)
    if side == first_side and not job.expected:
        job.cached_answer.append(answer)
    expected = get_expected_answer(job)
    assert np.shape(answer) == np.shape(expected)
    assert np.isfinite(answer).any()
    is_close = np.isclose(answer, expected, rtol=job.rtol, atol=job.atol)
    assert is_close.all(), (
        f"{side} gives {np.asarray(answer)[~is_close][:5]}, not {np.asarray(expected)[~is_close][:5]}"
    )
    # Only a side that gave the right answer has a cost to report.
    benchmark.extra_info.update(measured)
    if side == last_side:
        job.cached_answer.clear()
