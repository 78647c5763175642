"""A progress bar with the time remaining, for a terminal or a notebook."""

from __future__ import annotations

import datetime
import shutil
import sys
import threading
import time
from typing import Any

from .plan import Plan

DELAY_SECONDS = 1.0
REDRAW_SECONDS = 0.2


class Progress:
    """Counts finished units. With `show` None it appears after a second, if anyone is watching."""

    def __init__(self, plan: Plan, total: int, show: bool | None) -> None:
        self._plan, self._total, self._show = plan, total, show
        self._done = self._computed = 0
        self._began = time.monotonic()
        self._cell: Any = None
        self._drawn = False
        self._thread: threading.Thread | None = None
        if show:
            self.start()

    def start(self) -> None:
        """Begin to draw the bar in the background, as the run may take a while."""
        if self._thread is None and self._show is not False:
            ipython = sys.modules.get("IPython")
            self._in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
            if self._in_notebook or (sys.stderr is not None and sys.stderr.isatty()):
                self._closed = threading.Event()
                self._thread = threading.Thread(target=self._keep_drawing, daemon=True)
                self._thread.start()

    def skip(self, units: int) -> None:
        """Count units from a checkpoint, which say nothing of the speed."""
        self._done += units

    def advance(self, units: int) -> None:
        self._done += units
        self._computed += units

    def close(self) -> None:
        if self._thread is not None:
            self._closed.set()
            self._thread.join()
            if self._drawn:
                self._draw("")
        elif self._show:  # A log that asked for progress gets the last line.
            print(self._line(), file=sys.stderr)

    def _keep_drawing(self) -> None:
        pause = 0 if self._show else self._began + DELAY_SECONDS - time.monotonic()
        while not self._closed.wait(pause):
            self._draw(self._line())
            self._drawn, pause = True, REDRAW_SECONDS

    def _line(self) -> str:
        status = f"{self._done:,} of {self._total:,} {self._plan.unit}"
        if self._computed and self._done < self._total:
            elapsed = time.monotonic() - self._began
            left = elapsed * (self._total - self._done) / self._computed
            status += f", {datetime.timedelta(seconds=round(left))} left"
        bar = ("#" * round(20 * self._done / max(1, self._total))).ljust(20, ".")
        room = max(10, shutil.get_terminal_size().columns - len(status) - 25)
        return f"{''.join(filter(str.isprintable, self._plan.name))[:room]} [{bar}] {status}"

    def _draw(self, line: str) -> None:
        if not self._in_notebook:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        elif self._cell is not None:
            self._cell.update({"text/plain": line}, raw=True)
        else:  # Plain text that is updated in place needs no widget extension.
            from IPython.display import display

            self._cell = display({"text/plain": line}, raw=True, display_id=True)
