"""A mean, or the difference of two, with its standard error: the parts of every t test."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

import resample_engine as rs

from .classical import t_pvalue


def pooled_variance(*groups: rs.Summary) -> np.ndarray:
    squares = sum(group.n * group.central[2] for group in groups)
    return np.divide(squares, sum(group.n - 1 for group in groups))


@dataclass(frozen=True)
class Contrast:
    """One group's mean, or the first of two less the second. The methods take their summaries.

    The variances are each group's own (Welch), unless they are `pooled` or `sigma` is known.
    """

    pooled: bool = False
    sigma: tuple[float, ...] = ()

    def estimate(self, first: rs.Summary, second: rs.Summary | None = None) -> np.ndarray:
        return first.mean if second is None else first.offset - second.offset

    def error(self, *groups: rs.Summary) -> np.ndarray:
        return np.sqrt(reduce(np.add, self._variances(groups)))

    def t(self, *groups: rs.Summary) -> np.ndarray:
        return self.estimate(*groups) / self.error(*groups)

    def pvalue(self, *given: Any) -> np.ndarray:
        """For the summaries, followed by the alternative."""
        *groups, alternative = given
        return t_pvalue(self.t(*groups), self._df(groups), alternative)

    def _variances(self, groups: Any) -> list[np.ndarray]:
        """Of each group's mean."""
        if len(self.sigma) > len(groups):
            raise rs.InputError(
                f"sigma={self.sigma} has several values, which is for independent samples. Give "
                "one number."
            )
        if self.sigma:
            return [sigma**2 / group.n for sigma, group in zip(2 * self.sigma, groups)]
        if self.pooled:
            return [pooled_variance(*groups) / group.n for group in groups]
        return [group.central[2] * (1 / (group.n - 1)) for group in groups]

    def _df(self, groups: Any) -> Any:
        if self.sigma:
            return np.inf
        if self.pooled:
            return sum(group.n - 1 for group in groups)
        variances = self._variances(groups)
        inverse = sum((v / sum(variances)) ** 2 / (g.n - 1) for v, g in zip(variances, groups))
        # With no variance at all, t is infinite or undefined whatever the degrees of freedom.
        return np.nan_to_num(1 / inverse, nan=1)


WELCH, STUDENT = Contrast(), Contrast(pooled=True)
