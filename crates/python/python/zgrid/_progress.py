"""A line that shows how far a rechunk is, in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta

from zgrid._native import format_bytes

type Progress = bool | Callable[[int, int], object] | None

#: Seconds between drawings. A notebook keeps every one, and a short job needs none.
INTERVAL = 0.25
WIDTH = 24


class Meter:
    """Passes progress on to the user's function, or draws it."""

    def __init__(self, progress: Progress) -> None:
        if progress is None:
            progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._progress = progress
        self._started = self._drawn = time.monotonic()
        self._line = ""

    def __call__(self, done: int, total: int, skipped: int = 0) -> None:
        if callable(self._progress):
            self._progress(done, total)
        elif self._progress and total and (now := time.monotonic()) >= self._drawn + INTERVAL:
            self._drawn, rate = now, max(0, done - skipped) / (now - self._started)
            bar = ("█" * (WIDTH * done // total)).ljust(WIDTH, "░")
            left = f", {timedelta(seconds=round(min((total - done) / rate, 1e9)))} left" if rate else ""
            self._draw(
                f"{bar} {100 * done // total:3}%  {format_bytes(done)}, {format_bytes(int(rate))}/s{left}"
            )

    def _draw(self, line: str) -> None:
        print("\r" + line.ljust(len(self._line)), end="" if line else "\r", file=sys.stderr, flush=True)
        self._line = line

    def close(self) -> None:
        """Clears the line."""
        if self._line:
            self._draw("")
