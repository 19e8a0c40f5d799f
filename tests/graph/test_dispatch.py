"""Code that runs on NumPy arrays gives the same values on unknowns."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special

import steelyard as sy
from steelyard import compiler
from steelyard.graph import Node

RNG = np.random.default_rng(0)
X, LONG, GROUP = RNG.normal(size=(7, 4)), RNG.normal(size=(3000, 4)), RNG.integers(4, size=11)

# Each takes a positive scalar a, a vector v of 4, a 3 x 4 matrix m and a whole number k from 0 to 2.
EXPRESSIONS = [
    "a + 1 - 2 * a / (3 - a) + a**2 + a**-0.5 + a**1.7 + 2**a + a**k + 10.0**k + (-a) ** 3",
    "v % 0.7 + v // 0.3 + abs(v) + -v + np.round(v, 1) + np.sign(v) + np.ceil(v)",
    "((v > 0) & (a < 1)) | ~(v <= a) ^ (k == 1)",
    "np.where(v > 0, v, a) + np.clip(v, -0.5, a) + np.clip(v, None, 0) + np.select([v > 1, v > 0], [a, 2], 3)",
    "np.stack([a, 2 * a, 3.0]) + np.concatenate([v[:2], v[3:]])",
    "np.stack([v, X[0], v * a], axis=1)",
    "m.sum() + m.sum(axis=0) + m.sum(axis=1, keepdims=True) + m.mean(axis=0) + m.var(ddof=1) + m.std(axis=0)",
    "m.max() + m.min(axis=0) + m.prod(axis=0) + np.logaddexp.reduce(m, axis=0) + np.linalg.norm(v)",
    "np.cumsum(m, axis=1) + np.cumprod(v) + np.sort(v) + np.diff(m, axis=0).sum(axis=0)",
    "(m > 0).any(axis=0) * 1.0 + (m > -1).all()",
    "X @ v + v @ X.T + np.dot(X, v) + v @ v + X[0] @ v",
    "X @ m.T",
    "m @ X.T",
    "m @ m.T + (m @ v)[:, None] + (v[:3] @ m)[:3]",
    "v[GROUP] + v[-1] + m[1, 2] + m[GROUP % 3, GROUP] + np.exp(v[GROUP])",
    "m[::-1, 1:3].T.ravel()[:4] + m.reshape(4, 3)[:, 0] + v[[True, False, True, True]].sum()",
    "v[k] + v[-k - 1] + m[k] + m[k, 2] + m[:, k].sum() + m[k, k] + sy.take([5, 7, 11], k) + sy.take(X, k)",
    "np.outer(v, X[0]) + np.roll(v, 1) + np.tile(v[:2], 2) + np.polyval([a, 2, 3], v) + np.append(v[1:], a)",
    "sum(x * x for x in v) + len(v) + v.size + v.ndim",
    "(LONG @ v + a)[::7].sum() + np.exp(LONG @ v)[5] + (LONG * v).sum(axis=1)[LONG[:, 0] > 2].sum()",
    "np.sin(v) + np.arctan2(v, a) + np.hypot(v, 2) + np.log10(a) + np.cbrt(v) + np.modf(v)[0] + divmod(v, 2)[1]",
    "special.gammaln(a) + special.erfc(v) + special.betainc(a, 2, 0.3) + special.hyp2f1(a, 1, 2, -0.5)",
    "special.xlogy(k, a) + special.xlogy(0, -a) + special.xlog1py(2, a) + special.log_expit(v) + special.sici(a)[1]",
    "special.logit(special.expit(v)) + np.log(special.expit(v)) + np.log(1 + np.exp(v)) + 1 / (1 + np.exp(-v))",
    "np.isnan(np.sqrt(v)) * 1.0 + np.isfinite(a) + np.signbit(v) + (a * 3).astype(int)",
    "np.asarray(pd.Series(X[0]) * a) if isinstance(a, float) else pd.Series(X[0]) * a",
]


@pytest.mark.parametrize("source", EXPRESSIONS)
def test_as_numpy(source):
    values = {"a": RNG.uniform(0.2, 2, 5), "v": RNG.normal(size=(5, 4)), "m": RNG.normal(size=(5, 3, 4))}
    values["k"] = np.arange(5) % 3
    nodes = {name: Node.input(name, array.shape[1:]) for name, array in values.items()}
    scope = {**globals(), "pd": pd, "special": special}
    (found,) = compiler.evaluate_nodes([eval(source, scope, nodes)], 5, inputs={nodes[n]: values[n] for n in nodes})
    with np.errstate(invalid="ignore"):
        expected = [eval(source, scope, {name: array[i] for name, array in values.items()}) for i in range(5)]
    np.testing.assert_allclose(found, np.array(expected, dtype=float), rtol=1e-11, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (lambda x: 1 if x[0] > 0 else 0, "np.where"),
        (lambda x: 0 < x[0] < 1, "& | ~"),
        (lambda x: math.log(x[0]), "np.log"),
        (lambda x: np.array([x[0], x[1]]), "np.stack"),
        (lambda x: [1, 2][x[0]], "sy.take"),
        (lambda x: np.arange(3)[x[0]], "sy.take"),
        (lambda x: x[x > 0], "np.where"),
        (lambda x: np.linalg.inv(x), "sy.apply"),
        (lambda x: x & x, "parentheses"),
        (lambda x: x + np.ones(4), "broadcast"),
        (lambda x: x[3], "out of bounds"),
        (lambda x: x[[0.5]], "whole number"),
        (lambda x: np.ones((2, 4)) @ x, "shapes"),
        (lambda x: np.ones(3).__iadd__(x), "a = a \\+ b"),
        (lambda x: x * "text", "text"),
        (lambda x: x[:, None] * np.broadcast_to(1.0, 10**9), "limit"),
    ],
)
def test_untraceable_code_says_what_to_write(code, advice):
    with pytest.raises(sy.ModelError, match=advice):
        code(Node.input("x", (3,)))


def test_an_unknown_index_out_of_range_is_nan():
    k = Node.input("k")
    (found,) = compiler.evaluate_nodes([sy.take([1, 2], k)], 6, inputs={k: np.array([-3, -1, 0.5, 1, 2, np.nan])})
    np.testing.assert_array_equal(found, [np.nan, 2, np.nan, 2, np.nan, np.nan])
