"""Statistics of paired columns."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

import resample_engine as rs

from .classical import t_pvalue


@rs.statistic
def ratio(a: Hashable = None, b: Hashable = None) -> rs.Moments:
    """The mean of one column over the mean of another."""
    return rs.Moments(
        columns=None if a is None else [a, b],
        paired=True,
        order=1,
        finish=lambda s: s.mean[:, 0] / s.mean[:, 1],
    )


@rs.statistic
def correlation(a: Hashable = None, b: Hashable = None) -> rs.Moments:
    """Pearson's correlation."""

    def r(s: Any) -> np.ndarray:
        return s.comoments[:, 0, 1] / np.sqrt(s.central[2][:, 0]) / np.sqrt(s.central[2][:, 1])

    def matrix(data: Any) -> np.ndarray:
        return np.column_stack(data) if isinstance(data, tuple) else np.asarray(data, float)

    def centred(data: Any) -> dict[str, Any]:
        means = matrix(data).mean(axis=0)

        def features(rows: Any) -> np.ndarray:
            x, y = (matrix(rows) - means).T
            return np.column_stack([x * y, (x * y) ** 2])

        return {"features": features}

    return rs.Moments(
        columns=None if a is None else [a, b],
        paired=True,
        cross=True,
        finish=r,
        classical_pvalue=lambda s, side: t_pvalue(
            r(s) * np.sqrt((s.n[:, 0] - 2) / (1 - r(s) ** 2)), s.n[:, 0] - 2, side
        ),
        permute="pairings",
        permuted=rs.Sums(prepare=centred, finish=lambda sums, n: sums[:, 0] / np.sqrt(sums[:, 1])),
        null="the correlation is 0",
    )
