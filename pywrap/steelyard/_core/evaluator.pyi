from collections.abc import Callable, Sequence

from numpy import ndarray, ufunc

BLOCK_SIZE: int
TILE_ROWS: int
FIELD_COUNT: int
HAS_OPENMP: bool
INSTRUCTIONS: dict[str, tuple[int, str, int]]
MODES: dict[str, int]

class Program:
    register_count: int
    tile_count: int
    cost: float
    def __init__(self, code: ndarray, register_count: int, tile_count: int, ufuncs: tuple[ufunc, ...]) -> None: ...
    def bind(self, constants: Sequence[float | ndarray], indices: Sequence[ndarray]) -> Executable: ...

class Executable:
    program: Program
    def bind(
        self, arrays: Sequence[ndarray], particles: int, key0: int, key1: int, first_block: int, threads: int
    ) -> Callable[[], None]: ...

def default_threads() -> int: ...
def threefry(key: Sequence[int], counter: Sequence[int]) -> tuple[int, int, int, int]: ...
