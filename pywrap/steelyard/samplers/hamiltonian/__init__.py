"""Hamiltonian Monte Carlo, and the evidence by annealing."""

from .chains import ConvergenceError
from .strata import sample_hamiltonian

__all__ = ["ConvergenceError", "sample_hamiltonian"]
