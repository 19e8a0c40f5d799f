"""The gradients of every family's methods, against central differences of the formulas in mpmath."""

import functools
import itertools

import numpy as np
from numpy.testing import assert_allclose

import steelyard as sy
from distributions.cases import LEVELS, each_family, get_central_points, get_tail_points, parametrize_cases
from distributions.families import create_unknown, differentiate_exactly, log_beta, mp
from distributions.test_custom import InvertibleDagum
from steelyard import compiler, graph


def evaluate_gradients(build_values, rows):
    """The gradient of each of ``build_values(*arguments)`` at each row of arguments: (values, rows, arguments)."""
    rows = np.array(rows, float)
    vector = create_unknown(rows.shape[1:])
    gradients = [graph.build_gradient(value, vector) for value in build_values(*vector)]
    return np.array(compiler.evaluate_nodes(gradients, len(rows), inputs={vector: rows}))


def assert_gradient_matches(actual, reference, row, indices, label, tolerance=1e-8):
    """Compare on the scale of the largest partial, each partial being multiplied by the size of its argument."""
    expected = np.array([float(differentiate_exactly(reference, index, *row)) for index in indices])
    scales = np.array([abs(row[index]) or 1.0 for index in indices])
    floor = 1e-3 * tolerance * np.max(abs(expected) * scales, initial=0.0) + (1e-15 if "pdf" in label else 1e-280)
    message = f"{label} at {row}"
    for gradient in np.atleast_2d(actual):
        assert_allclose(
            gradient[indices] * scales, expected * scales, tolerance, floor, equal_nan=False, err_msg=message
        )


def get_continuous_indices(family, parameters):
    return [i for i, value in enumerate(parameters) if np.isfinite(value) and i not in family.integer_indices]


def build_distribution(family, parameters, nodes):
    indices = get_continuous_indices(family, parameters)
    return family.build(*(nodes[i] if i in indices else value for i, value in enumerate(parameters)))


def get_differentiable_points(family, parameters, get_points):
    """Points that a central difference in a parameter does not move across a bound of the support."""
    dist = family.build(*parameters)
    x = get_points(dist)
    bounds = [] if dist.discrete else [bound for bound in dist.support if bound in parameters and np.isfinite(bound)]
    return [value for value in x if abs(value) < 1e150 and all(abs(value - bound) > 1e-12 for bound in bounds)]


def is_kink(family, parameters, x):
    return family.name == "Laplace" and x == parameters[0]


@functools.cache
def build_exact_tails(family):
    """The tails as functions of (*parameters, x), none of them by subtracting a small value from 1."""
    compute_tails = functools.cache(lambda *args: tuple(map(mp.mpf, family.tails(args[-1], *args[:-1]))))

    def compute(name, *args):
        tail, other = compute_tails(*args)[:: -1 if "sf" in name else 1]
        if "log" in name:
            return mp.log(tail) if tail < 0.5 else mp.log1p(-other)
        return tail if tail < 0.5 else mp.fsub(1, other, prec=1200)

    return {name: functools.partial(compute, name) for name in ("cdf", "logcdf", "logsf")}


@parametrize_cases("ordinary")
def test_density_and_tail_gradients(family, parameters):
    references = {"logpdf": lambda *args: family.logpdf(args[-1], *args[:-1]), **build_exact_tails(family)}
    rows = [(*parameters, x) for x in get_differentiable_points(family, parameters, get_tail_points)]
    dist = family.build(*parameters)
    indices = get_continuous_indices(family, parameters) + [len(parameters)] * (not dist.discrete)

    def build_values(*nodes):
        return [getattr(build_distribution(family, parameters, nodes), name)(nodes[-1]) for name in references]

    for (name, reference), gradients in zip(references.items(), evaluate_gradients(build_values, rows), strict=True):
        for row, gradient in zip(rows, gradients, strict=True):
            value = getattr(dist, name)(row[-1])
            # A probability that has rounded to 0 or 1 has no relative precision in its derivative either.
            is_resolved = value > -np.inf if "log" in name else 1e-200 < value < 1 - 1e-6
            if is_resolved and not (name == "logpdf" and is_kink(family, parameters, row[-1])):
                assert_gradient_matches(gradient, reference, row, indices, name)


@parametrize_cases("ordinary", "extreme", condition=lambda dist: not isinstance(dist, sy.DiscreteUniform))
def test_folded_likelihood_gradients(family, parameters):
    """With parameters that the points share, and with an unknown for each point."""
    x = get_differentiable_points(family, parameters, get_central_points)
    x = [value for value in x if not is_kink(family, parameters, value)]

    def build_values(*nodes):
        forms = nodes, [node + np.zeros(len(x)) for node in nodes]
        return [graph.build_weighted_sum(build_distribution(family, parameters, form).logpdf(x)) for form in forms]

    def compute_reference(*args):
        return mp.fsum(family.logpdf(mp.mpf(value), *args) for value in x)

    # A location of 0 gives the central difference no step that suits an extreme scale.
    indices = [i for i in get_continuous_indices(family, parameters) if parameters[i] or parameters in family.ordinary]
    gradients = evaluate_gradients(build_values, [parameters])[:, 0]
    with mp.workdps(100):
        assert_gradient_matches(gradients, compute_reference, parameters, indices, "sum of logpdf", 1e-6)


@each_family
def test_interval_gradients(family):
    parameters = family.ordinary[0]
    edges = [-np.inf, *get_differentiable_points(family, parameters, get_tail_points), np.inf]
    tails, dist = build_exact_tails(family), family.build(*parameters)
    intervals = [pair for pair in itertools.pairwise(edges) if dist.log_probability(*pair) > -np.inf]

    def compute_reference(*args):
        *parameters, lower, upper = args
        if mp.isinf(lower) or mp.isinf(upper):
            return tails["logcdf"](*parameters, upper) if mp.isinf(lower) else tails["logsf"](*parameters, lower)
        return mp.log(mp.fsub(tails["cdf"](*parameters, upper), tails["cdf"](*parameters, lower), prec=1200))

    def build_values(*nodes):
        return [build_distribution(family, parameters, nodes).log_probability(*nodes[-2:])]

    rows = [(*parameters, *interval) for interval in intervals]
    for row, gradient in zip(rows, evaluate_gradients(build_values, rows)[0], strict=True):
        indices = get_continuous_indices(family, row[:-2] if dist.discrete else row)
        assert_gradient_matches(gradient, compute_reference, row, indices, "log_probability", 1e-6)


@parametrize_cases("ordinary", condition=lambda dist: not (dist.discrete or isinstance(dist, sy.Mixture)))
def test_quantile_gradients(family, parameters):
    """By implicit differentiation of cdf(x) = q."""
    dist, cdf = family.build(*parameters), build_exact_tails(family)["cdf"]
    indices, levels = get_continuous_indices(family, parameters), [*LEVELS[1:], 0.25]
    rows = [(*parameters, q) for q in levels]

    def build_values(*nodes):
        symbolic = build_distribution(family, parameters, nodes)
        return [symbolic.ppf(nodes[-1]), symbolic.isf(1.0 - nodes[-1])]

    gradients = evaluate_gradients(build_values, rows)[..., [*indices, -1]]
    for index, x in enumerate(dist.ppf(levels)):
        *partials, density = (differentiate_exactly(cdf, i, *parameters, x) for i in (*indices, len(parameters)))
        expected = [float(value / density) for value in (*(-partial for partial in partials), 1)]
        assert_allclose(gradients[:, index], [expected] * 2, rtol=1e-8, atol=1e-12, err_msg=f"q={levels[index]}")


def test_dirichlet_gradients():
    def compute_reference(a, b, c, x, y):
        return (
            (a - 1) * mp.log(x)
            + (b - 1) * mp.log(y)
            + (c - 1) * mp.log(1 - x - y)
            - log_beta(a, b)
            - log_beta(a + b, c)
        )

    rows = [(2, 3, 1.5, 0.2, 0.3), (0.4, 1, 6, 1e-30, 0.1), (400, 1e4, 101, 0.04, 0.95)]
    gradients = evaluate_gradients(lambda a, b, c, x, y: [sy.Dirichlet([a, b, c]).logpdf([x, y, 1 - x - y])], rows)
    for row, gradient in zip(rows, gradients[0], strict=True):
        assert_gradient_matches(gradient, compute_reference, row, list(range(5)), "unknown point")
    data = [[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]
    gradient = evaluate_gradients(lambda *alpha: [np.sum(sy.Dirichlet(alpha).logpdf(data))], [rows[0][:3]])[0, 0]
    reference = lambda *alpha: sum(compute_reference(*alpha, *map(mp.mpf, x[:2])) for x in data)  # noqa: E731
    assert_gradient_matches(gradient, reference, rows[0][:3], [0, 1, 2], "data")


def test_multivariate_normal_gradients():
    cov, mean = np.array([[2.0, 0.6], [0.6, 1.0]]), np.array([1.0, -2.0])
    data = np.random.default_rng(0).normal(size=(20, 2))

    def build_values(*nodes):
        dist = sy.MultivariateNormal(nodes[:2], cov)
        return [dist.logpdf(nodes[2:]), np.sum(dist.logpdf(data))]

    point, total = evaluate_gradients(build_values, [[*mean, *data[0]]])[:, 0]
    scores = np.linalg.solve(cov, (data - mean).T).T
    assert_allclose([point, total], [[*scores[0], *-scores[0]], [*scores.sum(axis=0), 0, 0]])


def test_custom_family_gradients():
    def compute_logcdf(a, scale, p, x):
        return -p * mp.log1p((x / scale) ** -a)

    references = {
        "logpdf": lambda a, s, p, x: mp.log(a * p / x) + compute_logcdf(a, s, p, x) - mp.log1p((x / s) ** a),
        "logcdf": compute_logcdf,
        "logsf": lambda *args: mp.log(-mp.expm1(compute_logcdf(*args))),
        "ppf": lambda a, s, p, q: s * (q ** (-1 / p) - 1) ** (-1 / a),
    }
    rows = [(3, 0.2, 0.7, 1e-3), (3, 0.2, 0.7, 0.9), (1.5, 4, 2, 0.5)]
    gradients = evaluate_gradients(
        lambda *nodes: [getattr(InvertibleDagum(*nodes[:3]), name)(nodes[3]) for name in references], rows
    )
    for (name, reference), block in zip(references.items(), gradients, strict=True):
        for row, gradient in zip(rows, block, strict=True):
            assert_gradient_matches(gradient, reference, row, [0, 1, 2, 3], name)
