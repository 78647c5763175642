"""What a command prints and saves. Results go to standard output, and notes to standard error."""

from __future__ import annotations

import json
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..atomic import write_whole
from ..batch.outcomes import table_of
from ..errors import InputError, check_choice
from .flags import in_flags

if TYPE_CHECKING:
    from ..batch.outcomes import Batch
    from ..results.base import Result

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps")
INTERVALS = ("expanded", "bca", "percentile", "basic", "normal", "studentized", "t")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True, kw_only=True)
class Report:
    """The flags that shape the output, checked before any work starts."""

    json: bool = False
    level: float | None = None
    method: str | None = None
    simultaneous: bool = False
    plot: Path | None = None
    plot_kind: str | None = None
    save: Path | None = None

    def __post_init__(self) -> None:
        if self.level is not None and not 0 < self.level < 1:
            raise InputError(f"--level {self.level:g} must lie between 0 and 1, such as 0.9.")
        if self.method is not None:
            check_choice("--method", self.method, INTERVALS)
        if self.plot is not None:
            check_choice("--plot file type", self.plot.suffix.lower(), PICTURES)
        elif self.plot_kind is not None:
            raise InputError("--plot-kind needs --plot FILE.")
        for flag, path in ("--plot", self.plot), ("--save", self.save):
            if path is not None and (path.is_dir() or not path.parent.is_dir()):
                raise InputError(f"{flag} {path} must name a file in a folder that exists.")

    def result(self, result: Result) -> None:
        interval = self._interval(result)
        if self.save is not None:
            result.save(self.save)
        if self.json:
            print_json(result.to_frame().assign(**interval))
        elif self._other_interval:
            frame = result.to_frame().assign(**interval)
            self._print_frame(frame, result.title, result._table().above)
        else:
            say(result._table().text(result.title, []))
        for note in result.notes:
            remark(f"Note: {in_flags(note)}")
        if self.plot is not None:
            from ..batch.folder import image

            write_whole(self.plot, image(result, self.plot.suffix[1:].lower(), self.plot_kind))

    def batch(self, batch: Batch, *, job_column: bool = True) -> None:
        frame = batch.to_frame()
        if self._other_interval and len(frame):
            [levels] = batch.values()
            ends = [r.to_frame().assign(**self._interval(r)) for r in levels.values()]
            frame = frame.assign(**pd.concat(ends, ignore_index=True))
        if self.json:
            print_json(frame)
        elif job_column:
            say(f"Batch with seed {batch.seed}")
            for name, rows in frame.groupby("job", sort=False):
                say("")
                if isinstance(result := batch[name], dict):
                    self._print_levels(f"{name}: ", result, rows, [])
                else:
                    say(result._table().text(f"{name}: {result.title}", []))
        elif len(frame):
            [levels] = batch.values()
            self._print_levels("", levels, frame, [f"seed {batch.seed}"])
        for note in batch.notes:
            remark(f"Note: {in_flags(note)}")
        if batch.reused:
            remark(
                f"Note: {len(batch.reused):,} of the results were finished and unchanged, so they "
                "were not run again."
            )
        for name, error in batch.errors.items():
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            remark(f"Failed: {name}: {kind}{error if job_column else in_flags(str(error))}")

    @property
    def _other_interval(self) -> bool:
        return self.level is not None or self.method is not None or self.simultaneous

    def _interval(self, result: Any) -> dict[str, Any]:
        """The columns that `level`, `method` and `simultaneous` change."""
        if not self._other_interval:
            return {}
        options = {"method": self.method, "simultaneous": self.simultaneous}
        given = {name: option for name, option in options.items() if option}
        found = result.confidence_interval(self.level or 0.95, **given)
        columns = {"low": found.low, "high": found.high, "method": found.method}
        if "low_mc_error" in result._columns():
            columns |= {"low_mc_error": found.low_error, "high_mc_error": found.high_error}
        return {name: getattr(cells, "values", cells) for name, cells in columns.items()}

    def _print_levels(self, name: str, levels: Any, frame: pd.DataFrame, above: list[str]) -> None:
        title = next(iter(levels.values())).title
        self._print_frame(frame.drop(columns="job"), f"{name}{title}, for each level", above)

    def _print_frame(self, frame: pd.DataFrame, title: str, above: Any) -> None:
        percent = f"{100 * (self.level or 0.95):g}%"
        above = [*above, *["The intervals hold for all values at once."] * self.simultaneous]
        frame = frame.rename(columns={"low": f"{percent} low", "high": f"{percent} high"})
        say(table_of(frame, above=above).text(title, []))


def print_json(frame: pd.DataFrame) -> None:
    """The rows as strict JSON: a missing value is null, and an infinite one is text."""

    def plain(cell: Any) -> Any:
        if isinstance(cell, float) and math.isinf(cell):
            return "Infinity" if cell > 0 else "-Infinity"
        return None if pd.isna(cell) else cell

    rows = [{key: plain(cell) for key, cell in row.items()} for row in frame.to_dict("records")]
    lines = (json.dumps(row, allow_nan=False, default=str) for row in rows)
    print("[" + ",\n ".join(lines) + "]")


def say(text: str, stream: Any = None) -> None:
    """Print text that may hold a file's names, which must not steer or break the terminal."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    safe = _CONTROL.sub("?", text).encode(encoding, "backslashreplace").decode(encoding)
    print(safe, file=stream, flush=True)


def remark(text: str) -> None:
    say(text, sys.stderr)
