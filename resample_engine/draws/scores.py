"""The draws of a score test: permuted residuals, or random multipliers on the units' scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..errors import InputError
from ..linalg.scores import Score
from .responses import Noise, NoisyDraws


@dataclass(frozen=True, eq=False)
class NewScores(NoisyDraws):
    """`noise` on the residuals of one score for each tested value."""

    scores: list[Score]
    noise: Noise

    def z(self, tile: np.ndarray) -> np.ndarray:
        """Each score over its standard error, for a tile of the noise."""
        permutes = self.noise.units is None
        return np.column_stack(
            [s.z(s.residuals.take(tile) if permutes else s.residuals * tile) for s in self.scores]
        )

    def resample(self, dataset: Dataset, i: int, name: str | None, altered: bool) -> Any:
        raise InputError(
            "This test resamples each coefficient's score, so a replicate has no data. For a test "
            "that shuffles a column, name that column in permute=."
        )
