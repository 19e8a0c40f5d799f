"""The column `p_value` of a batch's table."""

from functools import partial

import numpy as np
import pytest

import steelyard as sy


@sy.model
def waits(counts):
    scale = sy.sample("mean", sy.LogNormal(0, 2))
    sy.observe(sy.Exponential(scale=scale), sy.Binned([0, 1, 2, 3, np.inf], counts))


MODELS = {"good": partial(waits, [63, 23, 9, 5]), "bad": partial(waits, [30, 5, 60, 5]), "failed": partial(waits, [1])}


def test_p_value_is_that_of_check_fit():
    fits = sy.infer_many(MODELS, rng=0)
    good, bad, failed = fits.summary()["p_value"]
    assert (good, bad) == pytest.approx((fits["good"].check_fit().p_value, fits["bad"].check_fit().p_value))
    assert bad < 1e-6 < 0.5 < good
    assert np.isnan(failed)
    assert fits.summary(0.5)["good", "mean"]["p_value"] == good


def test_summaries_and_checkpoints_keep_p_values(tmp_path):
    expected = sy.infer_many(MODELS, rng=0).summary()["p_value"]
    for check_fit in (True, False):
        fits = sy.infer_many(MODELS, rng=0, keep="summaries", checkpoint=tmp_path, check_fit=check_fit)
        np.testing.assert_allclose(fits.summary()["p_value"], expected)
