"""What a method asks of the scheduler."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Plan:
    """Numbered units of work, of which any range can be computed anywhere.

    Parameters
    ----------
    name
        Such as "bootstrap of mean". It labels the progress bar, errors and Dask tasks, and names
        the stage in a checkpoint, so it is unique within one job.
    compute
        ``compute(start, stop)`` gives a float array with one entry per unit on its first axis.
        It keeps no state: a unit has the same bits however the range is split.
    grain
        Tasks start at multiples of this.
    seconds
        A rough guess of the time per unit, if there is one.
    holds_gil
        Whether `compute` may hold the GIL, so that local processes are worth considering.
    unit
        The word for the units in progress bars and errors.
    cycle
        The number of different computations that the units go through in turn, such as the
        models of a cross-validation. A checkpoint checks stored units of each.
    """

    name: str
    compute: Callable[[int, int], np.ndarray]
    grain: int = 1
    seconds: float | None = None
    holds_gil: bool = False
    unit: str = "replicates"
    cycle: int = 1

    def arguments(self, start: int, stop: int) -> tuple[Any, ...]:
        """What travels with the task for these units, to be passed to `compute`."""
        return start, stop

    def describe(self, start: int, stop: int) -> str:
        """These units in words, for an error message."""
        return f"{self.unit} {start} to {stop - 1} of {self.name}"

    @property
    def slug(self) -> str:
        """The name, made safe for a file or a Dask key."""
        return "_".join(re.findall("[a-z0-9]+", self.name.lower()))[:60] or "resample"


@dataclass(frozen=True)
class ItemPlan(Plan):
    """A plan whose units are items: `compute` turns a list of them into a list of outputs."""

    compute: Callable[..., Any]
    items: Sequence[Any] = ()

    def arguments(self, start: int, stop: int) -> tuple[Any, ...]:
        return (self.items[start:stop],)
