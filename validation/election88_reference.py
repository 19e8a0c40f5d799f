"""Recomputes election88_reference.json, for the one case that has no published reference, in NumPy and SciPy.

Given the five scales, the 85 coefficients are nearly Gaussian. So this is importance sampling, with the log scales from
a Student t and the coefficients from the Gaussian that a quadratic expansion of the log-likelihood gives.
"""

import argparse
import json

import numpy as np
from scipy import linalg, sparse, special, stats

from case_models import build_election_design
from cases import ELECTION_REFERENCE_PATH, read_case


class ElectionPosterior:
    def __init__(self, data):
        fixed_design, groupings = build_election_design(**data)
        self.sizes = {"beta": fixed_design.shape[1]} | {name: size for name, (_, size) in groupings.items()}
        design = np.hstack([fixed_design, *(np.eye(size)[indices] for indices, size in groupings.values())])
        design, row_indices, self.trials = np.unique(design, axis=0, return_inverse=True, return_counts=True)
        self.design, self.successes = sparse.csr_array(design), np.bincount(row_indices, data["y"])
        # One region has few respondents and a skewed likelihood. Less curvature in its rows widens the proposal.
        regions = design[:, -self.sizes["e"] :]
        curvature_factors = np.where(regions @ (self.trials @ regions) < 100, 0.4, 1)
        # Newton's method finds the point of expansion. It affects the efficiency, and not the answer.
        coefficients = np.zeros(design.shape[1])
        prior_precision = np.diag(self.expand_scales([0.1, 0.2, 0.2, 0.3, 1]) ** -2)
        for _ in range(10):
            p = special.expit(design @ coefficients)
            curvatures, gradient = self.trials * p * (1 - p), design.T @ (self.successes - self.trials * p)
            hessian = design.T * curvatures @ design + prior_precision
            coefficients += np.linalg.solve(hessian, gradient - prior_precision @ coefficients)
        self.precision = design.T * (curvature_factors * curvatures) @ design
        self.shift = gradient + self.precision @ coefficients

    def expand_scales(self, scales):
        return np.repeat([100, *scales], list(self.sizes.values()))

    def draw_coefficients(self, log_scales, rng):
        """A draw, and the log of the joint density over the draw's conditional proposal density."""
        if log_scales.max() > np.log(100) or log_scales.min() < -100:
            return np.zeros(len(self.shift)), -np.inf
        prior_sd, noise = self.expand_scales(np.exp(log_scales)), rng.normal(size=len(self.shift))
        factor = linalg.cholesky(self.precision * np.outer(prior_sd, prior_sd) + np.eye(len(noise)))
        whitened_mean = linalg.solve_triangular(factor, prior_sd * self.shift, trans="T")
        standardized = linalg.solve_triangular(factor, whitened_mean + noise)
        logits = self.design @ (prior_sd * standardized)
        log_weight = self.successes @ logits - self.trials @ np.logaddexp(0, logits) + np.sum(log_scales - np.log(100))
        log_weight += 0.5 * (noise @ noise - standardized @ standardized) - np.log(factor.diagonal()).sum()
        return prior_sd * standardized, log_weight


def summarize_column(values, weights):
    mean = weights @ values
    lower, upper = np.quantile(values, [0.05, 0.95], weights=weights, method="inverted_cdf")
    sd, mcse = np.sqrt(weights @ (values - mean) ** 2), np.linalg.norm(weights * (values - mean))
    entry = {"mean": mean, "sd": sd, "q05": lower, "q95": upper, "mcse": mcse}
    return {key: float(f"{value:.5g}") for key, value in entry.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", help="the directory of reference cases")
    parser.add_argument("--draws", type=int, default=200_000)
    options = parser.parse_args()
    posterior, rng = ElectionPosterior(read_case(options.cases, "election88")[0]), np.random.default_rng(0)
    location, scale_matrix = np.full(5, -2.0), np.eye(5)
    for size in (3000, 3000, options.draws):
        proposal = stats.multivariate_t(location, scale_matrix, df=4)
        log_scales = proposal.rvs(size, rng)
        coefficients, log_weights = zip(*(posterior.draw_coefficients(row, rng) for row in log_scales), strict=True)
        log_weights = np.array(log_weights) - proposal.logpdf(log_scales)
        weights = special.softmax(log_weights)
        location, scale_matrix = weights @ log_scales, np.cov(log_scales.T, aweights=weights)
    labels = [f"{name}[{index + 1}]" for name, size in posterior.sizes.items() for index in range(size)]
    labels += [f"sigma_{name}" for name in list(posterior.sizes)[1:]]
    columns = np.hstack([coefficients, np.exp(log_scales.clip(max=10))]).T
    rows = [f'"{label}": {json.dumps(summarize_column(x, weights))}' for label, x in zip(labels, columns, strict=True)]
    header = f'"ess": {1 / (weights @ weights):.0f}, "log_evidence": {special.logsumexp(log_weights, b=1 / size):.3f}'
    ELECTION_REFERENCE_PATH.write_text(f'{{{header}, "parameters": {{\n' + ",\n".join(rows) + "\n}}\n")


if __name__ == "__main__":
    main()
