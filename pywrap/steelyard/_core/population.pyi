from numpy import ndarray

class Mixture:
    centers: ndarray
    factors: ndarray
    weights: ndarray
    warps: ndarray | None
    spreads: ndarray
    df: float
    fit: float
    def __init__(
        self, centers: ndarray, factors: ndarray, weights: ndarray, df: float, warps: ndarray | None
    ) -> None: ...
    def fill_log_density(self, state: ndarray, threads: int) -> None: ...
    def propose(
        self, kernel: str, state: ndarray, new: ndarray, scale: float, key: int, stream_id: int, threads: int
    ) -> None: ...
    def refit(self, state: ndarray, particle_weights: ndarray, threads: int) -> Mixture: ...

class QuasiNewton:
    trials: ndarray
    trial_values: ndarray
    trial_gradients: ndarray
    trial_prior_weights: ndarray
    column_count: int
    optima: ndarray
    values: ndarray
    deviations: ndarray
    is_converged: ndarray
    def __init__(
        self,
        starts: ndarray,
        prior_weights: ndarray,
        scales: ndarray,
        lane_count: int,
        row_count: int,
        uses_stencil: bool,
        memory: int,
        max_iterations: int,
        tolerance: float,
    ) -> None: ...
    def advance(self) -> int: ...

def find_nearest_predecessors(points: ndarray) -> ndarray: ...
def find_temperature_step(
    log_likelihood: ndarray, ess: float, max_step: float
) -> tuple[float, ndarray, float, float]: ...
def compute_log_ratios(state: ndarray, dimension: int, temperature: float) -> ndarray: ...
def accept_proposals(
    state: ndarray,
    proposed: ndarray,
    old_ratios: ndarray,
    new_ratios: ndarray,
    spreads: ndarray,
    key: int,
    stream_id: int,
) -> tuple[float, ndarray]: ...
def compute_relative_errors(rows: ndarray, weights: ndarray, ess: float) -> tuple[float, float]: ...
def recenter_warps(
    centers: ndarray, factors: ndarray, weights: ndarray, warps: ndarray, spreads: ndarray
) -> tuple[ndarray, ndarray, ndarray]: ...
def unskew_points(points: ndarray, warps: ndarray) -> ndarray: ...
