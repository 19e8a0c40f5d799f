"""The compiled log-likelihood and its gradient, on one thread, as a Hamiltonian sampler calls them.

These rows use the compiler directly. The answer is the largest relative error against NumPy and SciPy, where the
gradient is checked by a central difference along a random direction.
"""

from functools import partial

import numpy as np
from scipy import special, stats

import steelyard as sy
from harness import Job, measure_best_time, scale_size
from steelyard import graph
from steelyard.compiler import Plan
from steelyard.density.likelihood import get_likelihood

TITLE = "Gradients"
FEW_PARTICLES, MANY_PARTICLES = 16, 128
# A small program runs in microseconds, so a timed round repeats it.
CALLS_PER_ROUND = 10


def build_logistic_case(row_count, column_count):
    """A case is its number of unknowns, a function that observes the data, and the same log-likelihood in NumPy."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(scale_size(row_count), column_count))
    y = rng.binomial(1, special.expit(x[:, 0]))
    return (
        column_count,
        lambda beta: sy.observe(sy.Bernoulli(logit=x @ beta), y),
        lambda beta: special.log_expit((2 * y - 1) * (x @ beta)).sum(),
    )


def build_grouped_case(row_count, group_count):
    rng = np.random.default_rng(0)
    group, x = rng.integers(group_count, size=scale_size(row_count)), rng.normal(size=scale_size(row_count))
    y = rng.binomial(1, special.expit(rng.normal(size=group_count)[group] + x))
    return (
        group_count + 1,
        lambda theta: sy.observe(sy.Bernoulli(logit=theta[group] + theta[-1] * x), y),
        lambda theta: special.log_expit((2 * y - 1) * (theta[group] + theta[-1] * x)).sum(),
    )


def build_binned_case(build_dist, build_scipy_dist):
    edges = np.concatenate([[0], np.geomspace(0.1, 6, 15), [np.inf]])
    counts = np.histogram(np.random.default_rng(0).lognormal(size=5000), edges)[0]
    return (
        2,
        lambda u: sy.observe(build_dist(np.exp(u[0]), np.exp(u[1])), sy.Binned(edges, counts)),
        lambda u: counts @ np.log(-np.diff(build_scipy_dist(np.exp(u[0]), scale=np.exp(u[1])).sf(edges))),
    )


CASES = {
    "Logistic regression, 10,000 × 20": partial(build_logistic_case, 10_000, 20),
    "Logistic regression, 100,000 × 5": partial(build_logistic_case, 100_000, 5),
    "Effects of 200 groups, 10,000 points": partial(build_grouped_case, 10_000, 200),
    "LogNormal in 16 bins": partial(
        build_binned_case, lambda sigma, scale: sy.LogNormal(np.log(scale), sigma), stats.lognorm
    ),
    "Gamma in 16 bins": partial(build_binned_case, lambda shape, scale: sy.Gamma(shape, scale=scale), stats.gamma),
}


def prepare_plan(name, particle_count, has_gradient):
    """Returns the call that runs the program, and a function that gives the error of its results."""
    size, observe_data, compute_expected = CASES[name]()
    model = sy.model(lambda: observe_data(sy.sample("u", sy.Normal(0, 1), size=size)))()
    node, value = model.unknowns[0].node, get_likelihood(model).log_weight
    rng = np.random.default_rng(0)
    # Transposed, so that each element is contiguous across particles.
    particles, gradients = rng.normal(0, 0.2, (size, particle_count)).T, np.empty((size, particle_count)).T
    values = np.empty(particle_count)
    plan = Plan([value, graph.build_gradient(value, node)] if has_gradient else [value])
    run_plan = plan.bind(particle_count, {node: particles}, [values, gradients] if has_gradient else [values], 1)

    def compute_error():
        errors = [values[index] / compute_expected(particles[index]) - 1 for index in (0, -1)]
        if has_gradient:
            step = 1e-5 * rng.normal(size=size)
            difference = compute_expected(particles[-1] + step) - compute_expected(particles[-1] - step)
            errors.append(2 * gradients[-1] @ step / difference - 1)
        return np.max(np.abs(errors))

    return run_plan, compute_error


def measure_plan(benchmark, side):
    run_plan, compute_error = side

    def run_round():
        for _ in range(CALLS_PER_ROUND):
            run_plan()

    _, measurement = measure_best_time(benchmark, run_round)
    return compute_error(), measurement | {"cost": measurement["cost"] / CALLS_PER_ROUND}


def build_jobs(name):
    build_job = partial(Job, expected=lambda: 0.0, atol=1e-6, method=measure_plan)
    prepare_gradient = partial(prepare_plan, name, has_gradient=True)
    for count in (FEW_PARTICLES, MANY_PARTICLES):
        sides = {
            "Steelyard": partial(prepare_gradient, count),
            "value alone": partial(prepare_plan, name, count, False),
        }
        yield build_job(f"{name}: value and gradient, {count} particles", sides, at_most=3)
    sides = {
        "Steelyard": partial(prepare_gradient, FEW_PARTICLES),
        f"{MANY_PARTICLES} particles": partial(prepare_gradient, MANY_PARTICLES),
    }
    yield build_job(f"{name}: {FEW_PARTICLES} particles against {MANY_PARTICLES}", sides, at_most=0.2)


JOBS = [job for name in CASES for job in build_jobs(name)]
