"""The progress bar of a fit, a batch or a stream."""

import sys
import time
from typing import Any, Self

# With `progress=None`, a run shorter than this shows no bar.
_DEFAULT_DELAY_SECONDS = 1.0


def should_show_progress(progress: bool | None) -> bool:
    """Whether to show a progress bar. With `progress=None`, only in a terminal or a notebook."""
    if progress is not None:
        return bool(progress)
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    """A context manager that counts completed work, and imports tqdm only when it first displays the count.

    Parameters
    ----------
    progress : bool or None
        True displays the bar from the first `advance`, and False never. None displays it after a second, in a
        terminal or a notebook.
    unit : str
        The plural noun for what is counted.
    total : int, optional
    description : str, optional
        The text before the bar.
    """

    def __init__(self, progress: bool | None, unit: str, total: int | None = None, description: str = "") -> None:
        self._unit, self._total, self._description = unit, total, description
        self._count = 0
        self._bar: Any = None
        self._display_time: float | None = None
        if should_show_progress(progress):
            self._display_time = time.monotonic() + (0 if progress else _DEFAULT_DELAY_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def set_description(self, description: str) -> None:
        """Replace the text before the bar, from the next `advance`."""
        self._description = description

    def advance(self, count: int = 1) -> None:
        """Add `count` units of completed work."""
        if self._display_time is None:
            return
        self._count += count
        if self._bar is not None:
            self._bar.set_description_str(self._description, refresh=False)
            # Abbreviated, a small count would read "3.00".
            self._bar.unit_scale = self._should_abbreviate()
            self._bar.update(count)
        elif time.monotonic() >= self._display_time:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._description,
                total=self._total,
                initial=self._count,
                unit=f" {self._unit}",
                unit_scale=self._should_abbreviate(),
                leave=False,
            )

    def _should_abbreviate(self) -> bool:
        return (self._total or self._count) >= 10**6

    def close(self) -> None:
        """Erase the bar. Later calls of `advance` have no effect."""
        self._display_time = None
        if self._bar is not None:
            self._bar.close()
