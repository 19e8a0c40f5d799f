"""Families of distributions. Each formula is written once, for numbers, arrays and unknowns alike."""

from .base import Distribution
from .categorical import Categorical
from .counts import NegativeBinomial, Poisson
from .gamma import Beta, Gamma, InverseGamma
from .hazard import Exponential, Pareto, Weibull
from .improper import Flat, HalfFlat
from .mixture import Mixture
from .multivariate import Dirichlet, MultivariateNormal
from .positive import HalfCauchy, HalfNormal, LogNormal
from .scipy_adapter import as_distribution, is_distribution_type
from .symmetric import Cauchy, Laplace, Logistic, Normal, StudentT
from .trials import Bernoulli, BetaBinomial, Binomial
from .truncated import Truncated
from .uniform import DiscreteUniform, Uniform

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Dirichlet",
    "DiscreteUniform",
    "Distribution",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Mixture",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "StudentT",
    "Truncated",
    "Uniform",
    "Weibull",
    "as_distribution",
    "is_distribution_type",
]
