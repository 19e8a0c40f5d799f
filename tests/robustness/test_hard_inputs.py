"""Edge cases with known results that involve several modules."""

import numpy as np
import pytest

import steelyard as sy
from problems import PROBLEMS


def test_a_constraint_guards_a_square_root():
    @sy.model
    def build_root_model():
        t = sy.sample("t", sy.Normal(0, 1))
        sy.require(t > 0)
        sy.observe(sy.Normal(np.sqrt(t), 0.5), 1)

    posterior = sy.infer(build_root_model(), ess=50_000, rng=0)
    assert posterior.mean("t") == pytest.approx(0.865940, abs=4 * posterior.mcse("t"))
    assert posterior.log_evidence == pytest.approx(-1.168844, abs=4 * posterior.log_evidence_se)


@pytest.mark.parametrize(
    ("create", "entry"),
    [
        (lambda: sy.Binned([0, 1, 2], [4, -3]), "-3 at index 1"),
        (lambda: sy.Summary(50, quantiles={25: 1, 75: 2}), "25"),
        (lambda: sy.Summary(50, quantiles={0.25: 7, 0.75: 2}), "0.75"),
        (lambda: sy.Forecast([0.25, 0.75], [7, 2]), "index 1"),
    ],
)
def test_invalid_report_entry_is_named(create, entry):
    with pytest.raises(sy.ModelError, match=entry):
        create()


def test_two_dice_that_sum_to_four():
    posterior = sy.infer(PROBLEMS["dice"]().model, ess=20_000, rng=0)
    faces = posterior["first"][:, None] == np.arange(1, 7)
    assert np.all(abs(posterior.probability(faces) - np.repeat([1 / 3, 0], 3)) <= 4 * posterior.mcse(faces))
