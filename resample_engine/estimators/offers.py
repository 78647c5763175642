"""What an estimator may offer beyond its reference computation."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..caching import cached_property
from ..draws.base import WeightDraws
from ..draws.deletions import Deletions
from ..draws.units import Units
from ..inference.clusters import ClusterDesign
from .reducer import Reducer


@dataclass(frozen=True, eq=False)
class Batched:
    """An estimator's way from a tile of resamples to their outputs, one row for each.

    Attributes
    ----------
    size
        How many resamples make a good tile.
    seconds
        A guess of the time for each resample, if there is one.
    vectorised
        Whether one call serves the whole tile. If not, a tile may be cut anywhere.
    checked
        Whether a row that is all NaN must be found again by the reference computation.
    """

    outputs: Callable[[Any], np.ndarray]
    size: int
    seconds: float | None = None
    vectorised: bool = True
    checked: bool = False


class Offers:
    """An estimator overrides those that it has. By default there are none."""

    # Faster computations, from which the engine's routes choose.

    @cached_property
    def reducer(self) -> Reducer | None:
        """How the values follow from column sums."""
        return None

    def apart(self, units: Units | None) -> tuple[list[Self], Callable[..., np.ndarray]] | None:
        """Estimators that are best run along different routes, and the way from their outputs."""
        return None

    def of_weights(self, units: Units) -> Batched | None:
        """The way from a tile of weights, B × units."""
        return None

    def of_deletions(self, draws: Deletions) -> Batched | None:
        """The way from the numbers of some units to the values without each of them."""
        return None

    def of_rows(self) -> Batched | None:
        """The way from a tile of drawn rows, all with their groups in the same places."""
        return None

    def of_orders(self, columns: Sequence[Hashable]) -> Batched | None:
        """The way from a tile of orders of the one shuffled column, B × n."""
        return None

    def of_labels(self) -> Batched | None:
        """The way from a tile of each row's new group, B × n in float64."""
        return None

    def shortcut(self, draws: WeightDraws) -> WeightDraws:
        """Draws that have the law of `draws`, and are quicker for this estimator."""
        return draws

    def of_sorted_counts(self) -> Batched | None:
        """The way from a tile of counts that `shortcut` has had drawn in sorted order."""
        return None

    def of_quantiles(self) -> Batched | None:
        """The way from each group's quantiles, if `shortcut` draws those."""
        return None

    def of_responses(self, draws: Any) -> Batched | None:
        """The way from a tile of the noise of `NewResponses`, for a fit that is linear in them."""
        return None

    # What it knows of its own errors.

    def check_solved(self) -> None:
        """Refuse data on which an iterative fit finds no solution, and say why."""

    def left_out(self) -> np.ndarray | None:
        """The values without each of the rows at hand, n × k, if a formula gives all exactly."""
        return None

    def influence(self) -> np.ndarray | None:
        """Each row's linear effect on each value, n × k, if that is known without refitting.

        In a counted table it is that of one copy of the row, or else None.
        """
        return None

    @cached_property
    def cluster_design(self) -> ClusterDesign | None:
        """How the clusters bear on the values, if that is known."""
        return None

    @property
    def smoothed(self) -> bool:
        """Whether the values move in jumps, so that `influence` is that of a smoothed version."""
        return False

    def fitted_exactly(self) -> tuple[list[str], np.ndarray | bool]:
        """For a scheme that keeps every unit: notes on any whose error it cannot show, because they
        are fitted exactly whatever their response, and which values rest on those."""
        return [], False

    def cautions(self, units: Units) -> list[str]:
        """Notes on how drawing these units suits the statistic."""
        return []
