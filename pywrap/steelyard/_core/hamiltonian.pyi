from collections.abc import Callable

from numpy import ndarray

CHAIN_COUNT: int

class Kernel:
    positions: ndarray
    log_densities: ndarray
    reference_energies: ndarray
    energy_errors: ndarray
    proposed_positions: ndarray
    proposed_log_densities: ndarray
    proposed_gradients: ndarray
    evaluate: Callable[[], None]
    evaluate_gradients: Callable[[], None]
    def __init__(self, dimension: int, key0: int, key1: int) -> None: ...
    def set_metric(
        self,
        mask: ndarray,
        center: ndarray,
        scales: ndarray,
        directions: ndarray,
        eigenvalues: ndarray,
        edges: ndarray,
        slopes: ndarray,
    ) -> None: ...
    def set_positions(self, positions: ndarray) -> None: ...
    def draw_reference(self) -> ndarray: ...
    def run_trajectory(self, step_sizes: ndarray, step_count: int, temperature: float, max_error: float) -> None: ...
    def update_integer(self, row: int, lower: float, upper: float, temperature: float) -> None: ...
