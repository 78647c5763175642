"""A progress bar with the time remaining, for a terminal or a notebook."""

from __future__ import annotations

import datetime
import sys
import time
from typing import Any

from .plan import Plan

DELAY_SECONDS = 1.0
REDRAW_SECONDS = 0.2


class Progress:
    """Counts finished units. With `show` None it appears after a second, if anyone is watching."""

    def __init__(self, plan: Plan, start: int, stop: int, show: bool | None) -> None:
        self._plan = plan
        self._total = stop - start
        self._show = show
        self._done = self._computed = 0
        self._began = time.monotonic()
        self._next_draw = self._began + (0 if show else DELAY_SECONDS)
        self._view: _Terminal | _Notebook | None = None

    def skip(self, units: int) -> None:
        """Count units from a checkpoint, which say nothing of the speed."""
        self._done += units

    def advance(self, units: int) -> None:
        self._done += units
        self._computed += units
        if self._show is not False and (now := time.monotonic()) >= self._next_draw:
            self._next_draw = now + REDRAW_SECONDS
            self._view = self._view or _open_view(self._plan.name, forced=bool(self._show))
            self._draw()

    def close(self) -> None:
        if self._view is not None:
            self._draw()
            self._view.close()

    def _draw(self) -> None:
        if self._view is None:
            return
        status = f"{self._done:,} of {self._total:,} {self._plan.unit}"
        if self._computed and self._done < self._total:
            elapsed = time.monotonic() - self._began
            left = elapsed * (self._total - self._done) / self._computed
            status += f", {datetime.timedelta(seconds=round(left))} left"
        self._view.draw(self._done / self._total, status)


def _open_view(name: str, *, forced: bool) -> _Terminal | _Notebook | None:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook(name)
    if forced or (sys.stderr is not None and sys.stderr.isatty()):
        return _Terminal(name)
    return None


class _Terminal:
    def __init__(self, name: str) -> None:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console,
            auto_refresh=False,
            transient=console.is_terminal,  # a log that asked for progress keeps the last line
            redirect_stdout=False,
            redirect_stderr=False,
        )
        label = "".join(filter(str.isprintable, name))
        self._task = self._bar.add_task(label, total=1.0, status="")
        self._bar.start()
        console.show_cursor()  # or a killed run would leave the terminal without one

    def draw(self, share: float, status: str) -> None:
        self._bar.update(self._task, completed=share, status=status, refresh=True)

    def close(self) -> None:
        self._bar.stop()


class _Notebook:
    """Plain text that is updated in place, which needs no widget extension."""

    def __init__(self, name: str) -> None:
        from IPython.display import display

        self._name = name
        self._handle: Any = display({"text/plain": name}, raw=True, display_id=True)

    def draw(self, share: float, status: str) -> None:
        bar = ("█" * round(20 * share)).ljust(20, "░")
        self._handle.update({"text/plain": f"{self._name} {bar} {status}"}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)
