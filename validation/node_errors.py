"""The error of log weights under an observed distribution, against SciPy's adaptive quadrature.

Run `python validation/node_errors.py` for the table in docs/conditioning.md.
"""

from itertools import pairwise

import numpy as np
from scipy import integrate, stats

import steelyard as sy
from steelyard.density.likelihood import get_likelihood

KNOTS = [0, 0.05, 0.5, 0.95, 1], [0.01, 0.3, 1.0, 4.0, 30.0]
# Each observed distribution, with its density and the points that split its integral.
OBSERVED = {
    "normal": (sy.Normal(0.3, 1), stats.norm(0.3).pdf, [-40, -3, 3, 40]),
    "gamma": (sy.Gamma(0.7, rate=1), stats.gamma(0.7).pdf, [0, 1, 10, 200]),
    "lognormal": (stats.lognorm(0.6), stats.lognorm(0.6).pdf, [0, 1, 10, 1e3]),
    "laplace": (sy.Laplace(0, 1), stats.laplace.pdf, [-90, 0, 90]),
    "heavy": (sy.StudentT(2.5, 0, 1), stats.t(2.5).pdf, [-np.inf, -5, 5, np.inf]),
    "knots": (
        sy.PiecewiseUniform(*KNOTS),
        stats.rv_histogram((np.diff(KNOTS[0]), KNOTS[1]), density=False).pdf,
        KNOTS[1],
    ),
}
# Each likelihood of a location and a scale, with its log density written out.
LIKELIHOODS = {
    "student": (
        lambda a, b: sy.StudentT(4, a, b),
        lambda z, a, b: np.log(3 / 8 / b) - 2.5 * np.log1p(((z - a) / b) ** 2 / 4),
    ),
    "laplace": (sy.Laplace, lambda z, a, b: -abs(z - a) / b - np.log(2 * b)),
    "weibull": (
        lambda a, b: sy.Weibull(b, np.exp(a)),
        lambda z, a, b: np.log(b) - a + (b - 1) * (np.log(z) - a) - (z / np.exp(a)) ** b,
    ),
    "mixture": (
        lambda a, b: sy.Mixture([sy.Normal(a, b), sy.Normal(2, 0.4)]),
        lambda z, a, b: (
            np.logaddexp(-0.5 * ((z - a) / b) ** 2 - np.log(b), -0.5 * ((z - 2) / 0.4) ** 2 - np.log(0.4))
            - np.log(2 * np.sqrt(2 * np.pi))
        ),
    ),
}


@sy.model
def build_location_scale_model(likelihood, observed, n=1):
    sy.observe(likelihood(sy.sample("a", sy.Normal(0, 1)), sy.sample("b", sy.LogNormal(0, 0.4))), observed, n=n)


def integrate_log_likelihood(family, observed, a, b):
    (_, log_density), (_, pdf, breakpoints) = LIKELIHOODS[family], OBSERVED[observed]
    if family == "laplace":
        breakpoints = np.unique(np.append(breakpoints, np.clip(a, breakpoints[0], breakpoints[-1])))

    def integrand(z):
        return pdf(z) * log_density(z, a, b)

    return sum(integrate.quad_vec(integrand, *piece, epsabs=1e-9, epsrel=1e-9)[0] for piece in pairwise(breakpoints))


def compute_largest_error(family, observed, n, points=0):
    """The largest error of a log weight, or of a difference of two, in `infer` and in `log_likelihood`.

    It is taken over some `points` from 1,000 posterior draws, and the six of them that lie furthest out.
    """
    likelihood, dist = LIKELIHOODS[family][0], OBSERVED[observed][0]
    model = build_location_scale_model(likelihood, dist, n)
    draws = sy.infer(model, ess=1000, rng=0).resample(1000, rng=0)
    log_densities = sy.log_likelihood(likelihood(draws["a"], draws["b"]), dist, n=n)
    rows = [pick(values) for values in (draws["a"], draws["b"], log_densities) for pick in (np.argmin, np.argmax)]
    rows += list(np.random.default_rng(0).choice(1000, points, replace=False))
    a, b = draws["a"][rows], draws["b"][rows]
    # The weights of infer include its proposal, so the likelihood that it settled on is run alone.
    selected_likelihood = (
        model.compiled["error_estimator"].likelihood if get_likelihood(model).approximate else get_likelihood(model)
    )
    inputs = {unknown.node: values for unknown, values in zip(model.unknowns, (a, b), strict=True)}
    actual = np.array(
        [
            log_densities[rows],
            selected_likelihood.build_plan([selected_likelihood.log_weight]).run(len(rows), inputs)[0],
        ]
    )
    errors = actual - n * integrate_log_likelihood(family, observed, a, b)
    return max(np.ptp(errors, axis=1).max(), abs(errors).max())


if __name__ == "__main__":
    print("| Likelihood | n = 1 | n = 10,000 |\n|---|---|---|")
    for family in LIKELIHOODS:
        names = ["gamma", "lognormal", "knots"] if family == "weibull" else OBSERVED
        largest_errors = [
            max((compute_largest_error(family, name, n, 60), name) for name in names) for n in (1, 10_000)
        ]
        print(f"| {family} |", *(f"{error:.1e} ({name}) |" for error, name in largest_errors))
