"""Forest, residual and survival plots, and log axes: the drawn coordinates against known values."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from steelyard.plotting.ticks import format_distinct_ticks


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_forest_matches_estimates_by_label():
    @sy.model
    def groups():
        sy.sample("effect", sy.Normal([1, 5], 1), coords={"study": ["$b$", "a"]})
        sy.sample("mu", sy.Normal(3, 1))

    prior, estimates = sy.sample_prior(groups(), 10_000, rng=0), pd.Series({"a": 6.0, "$b$": 0.0})
    ax = prior.plot_forest("effect", estimates=estimates, errors=[1, 2], pooled="mu", predicted=2 * prior["mu"])
    assert [text.get_text() for text in ax.get_yticklabels()] == ["$b$", "a", "pooled", "new group"]
    assert not any(text.get_parse_math() for text in ax.get_yticklabels())
    assert ax.collections[1].get_segments()[1][:, 0] == pytest.approx([6 - 3.92, 6 + 3.92], abs=1e-3)
    assert ax.patches[0].get_xy()[:3, 0] == pytest.approx([1.04, 3, 4.96], abs=0.12)
    assert ax.collections[2].get_segments()[0][:, 0] == pytest.approx([2.08, 9.92], abs=0.24)


def test_residuals_match_least_squares():
    x = np.linspace(-1, 1, 50)
    y = 2 * x + x**2
    line = sy.model(lambda: sy.observe(sy.Normal(x * sy.sample("b", sy.Normal(0, 100)), 0.1), y, name="y"))
    dots = sy.infer(line(), rng=0).plot_residuals().lines[1]
    assert dots.get_xydata() == pytest.approx(np.column_stack([2 * x, x**2]), abs=0.005)


def test_survival_curves_match_gamma_posterior():
    arms, times = ["a", "b"] * 20, np.tile([1.0, 3.0], 20) * np.repeat(np.linspace(0.1, 2, 20), 2)

    @sy.model
    def trial():
        rate = sy.sample("rate", sy.Exponential(scale=1), coords={"arm": arms})
        sy.observe(sy.Exponential(scale=1 / rate.loc[arms]), sy.Censored(times, times), name="t")

    ax = sy.infer(trial(), rng=0).plot_survival(by=arms)
    for index, line in enumerate(ax.lines[1::2]):
        expected = (1 + np.maximum(line.get_xdata(), 0) / (1 + times[index::2].sum())) ** -21
        assert line.get_label() == arms[index]
        assert line.get_ydata() == pytest.approx(expected, abs=0.015)


def test_histogram_tail_is_visible():
    table = sy.Binned([0, 1000, 2500, 1e6, np.inf], [900, 90, 9, 1])
    latency = sy.model(lambda: sy.observe(sy.LogNormal(sy.sample("mu", sy.Normal(5, 3)), 2), table))
    ax = sy.infer(latency(), rng=0).plot_fit()
    assert ax.get_yscale() == "log"
    assert ax.get_ylim()[0] < 0.001
    assert [text.get_text() for text in ax.get_xticklabels()] == ["0", "1k", "2.5k", "1M", "∞"]
    assert format_distinct_ticks([2019.0, 2021.0]) == ["2019", "2021"]
