"""The compiled likelihood of a Summary: its gradient, and the number of programs for tables of one shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steelyard as sy
from steelyard.compiler import Plan
from steelyard.graph import Node, build_gradient

QUARTILES, FIVE = (0.25, 0.5, 0.75), (0, 0.25, 0.5, 0.75, 1)
FAMILIES = {
    "Normal": lambda a, b: sy.Normal(50 + 10 * a, 10 * np.exp(b)),
    "LogNormal": lambda a, b: sy.LogNormal(1 + a, np.exp(b)),
    "Gamma": lambda a, b: sy.Gamma(0.1 * np.exp(b), scale=400 * np.exp(a)),
    "StudentT": lambda a, b: sy.StudentT(3 * np.exp(b), a, 3 * np.exp(b)),
    "NegativeBinomial": lambda a, b: sy.NegativeBinomial(8 * np.exp(a), 1.5 * np.exp(b)),
}


def create_summary(x, levels, moments, decimals):
    values = {"mean": x.mean(), "sd": x.std(ddof=1)}
    quantiles = dict(zip(levels, np.quantile(x, levels).round(decimals), strict=True))
    return sy.Summary(len(x), quantiles, **{name: values[name].round(decimals + 1) for name in moments.split()})


@pytest.mark.parametrize("decimals", [0, 15], ids=["rounded", "exact"])
@pytest.mark.parametrize(
    ("family", "n", "levels", "moments"),
    [
        ("Normal", 2000, QUARTILES, "mean sd"),
        ("Normal", 15, FIVE, ""),
        ("LogNormal", 100, FIVE, "mean sd"),
        ("LogNormal", 100, QUARTILES, "mean"),
        ("Gamma", 20, (), "mean sd"),
        ("Gamma", 2000, QUARTILES, ""),
        ("StudentT", 40, (), "sd"),
        ("NegativeBinomial", 40, (), "sd"),
        ("NegativeBinomial", 40, QUARTILES, "mean sd"),
    ],
    ids=str,
)
def test_gradient_matches_central_differences(family, n, levels, moments, decimals):
    rng, a, b = np.random.default_rng(0), Node.input("a", ()), Node.input("b", ())
    summary = create_summary(FAMILIES[family](0.0, 0.0).sample(n, rng), levels, moments, decimals)
    ((value, _),) = summary.build_log_terms(FAMILIES[family](a, b))
    plan = Plan([value, build_gradient(value, a), build_gradient(value, b)])

    def evaluate_plan(points):
        return np.array(plan.run(points.shape[1], {a: points[0].copy(), b: points[1].copy()}))

    points, step = rng.normal(0, 1.5 / np.sqrt(n), (2, 8)), 1e-7
    offsets = step * np.eye(2)[:, :, None]
    expected = [(evaluate_plan(points + h)[0] - evaluate_plan(points - h)[0]) / (2 * step) for h in offsets]
    assert_allclose(evaluate_plan(points)[1:], expected, rtol=1e-3, atol=1e-3 * np.sqrt(n))
    # Samplers start from draws of a wide prior.
    results = evaluate_plan(rng.normal(0, 2, (2, 64)))
    assert np.isfinite(results[1:, np.isfinite(results[0])]).all()


@pytest.mark.parametrize(
    ("levels", "moments", "decimals", "max_count"),
    [(FIVE, "", 15, 1), (QUARTILES, "", 1, 2), ((), "mean sd", 15, 1), (FIVE, "mean sd", 15, 3)],
    ids=str,
)
def test_tables_of_one_shape_share_programs(levels, moments, decimals, max_count):
    dist = sy.LogNormal(Node.input("mu", ()), Node.input("sigma", ()))
    samples = np.random.default_rng(0).lognormal(2, 0.6, (20, 100))
    values = [create_summary(x, levels, moments, decimals).build_log_terms(dist)[0][0] for x in samples]
    assert len({str(Plan([value])) for value in values}) <= max_count
