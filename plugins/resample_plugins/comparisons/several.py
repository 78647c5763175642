"""F statistics of two or more groups: of their means, and of their spreads."""

from __future__ import annotations

from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import f_pvalue
from ..common.contrasts import pooled_variance
from ..common.inputs import SEVERAL, check_option, of_groups
from ..common.samples import about_means, centred, settled, summary, through


def _f(*groups: rs.Summary) -> np.ndarray:
    # From the first group's mean, so that equal means leave exactly 0.
    means = [group.offset - groups[0].offset for group in groups]
    grand = sum(g.n * mean for g, mean in zip(groups, means)) / sum(g.n for g in groups)
    between = sum(g.n * (mean - grand) ** 2 for g, mean in zip(groups, means))
    return between / (len(groups) - 1) / pooled_variance(*groups)


def _f_pvalue(*given: Any) -> np.ndarray:
    *groups, alternative = given
    return f_pvalue(_f(*groups), len(groups) - 1, sum(g.n - 1 for g in groups), alternative)


@rs.statistic
def anova(formula: str | None = None) -> rs.Moments:
    """The F statistic of a one-way analysis of variance.

    A permutation test is of one common distribution. `rs.bootstrap_test` is of equal means, and
    allows the variances to differ.

    Examples
    --------
    >>> rs.evaluate(([1, 2, 3], [2, 3, 4], [6, 7, 8]), anova())
    21.0
    """
    return rs.Moments(
        **of_groups(formula),
        n_groups=SEVERAL,
        grows=True,
        finish=_f,
        classical_pvalue=_f_pvalue,
        alternative="greater",
        refuses={"signs"},
        impose_null=about_means,
        imposed="the means are equal",
    )


def _about_median(samples: np.ndarray) -> np.ndarray:
    """Each row less its median, such that the two middle values get exactly opposite deviations."""
    n = samples.shape[1]
    ordered = np.sort(samples)  # `np.partition` is very slow if most values are equal.
    low, high = ordered[:, (n - 1) // 2, None], ordered[:, n // 2, None]
    deviations = samples - low
    deviations -= (high - low) / 2
    return deviations


@rs.statistic
def levene(formula: str | None = None, *, center: str = "median") -> rs.Samples:
    """Levene's statistic for unequal spreads: F of the distances from each group's centre.

    `center` is `"median"` (Brown and Forsythe's form) or `"mean"`. A permutation test permutes the
    values less their group's centre, so the groups' locations may differ.
    """
    check_option("center", center, ("median", "mean"))
    deviations = _about_median if center == "median" else centred

    def distances(*groups: np.ndarray) -> list[rs.Summary]:
        origin = np.zeros((len(groups[0]), 1))
        return settled(*(summary(np.abs(deviations(group)), origin) for group in groups))

    def exchangeable(*groups: np.ndarray) -> list[np.ndarray]:
        return [deviations(group.T).T for group in groups]

    def scores(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        found = np.empty_like(values)
        for group in np.unique(groups):
            found[groups == group] = np.abs(deviations(values[groups == group].T)).T
        return found[:, :, None]

    def equally_spread(*groups: np.ndarray) -> list[np.ndarray]:
        each = exchangeable(*groups)
        spreads = [np.abs(g).mean(axis=0) for g in each]
        pooled = np.abs(np.vstack(each)).mean(axis=0)
        # A constant group cannot be given the others' spread, so its column has no p-value.
        varies = np.all(spreads, axis=0)
        if not varies.any():
            raise rs.InputError(
                "A group is constant, so it cannot be given the others' spread. "
                "Use rs.permutation_test."
            )
        factors = [np.divide(pooled, own, out=np.zeros_like(own), where=varies) for own in spreads]
        return [group * factor for group, factor in zip(each, factors)]

    return rs.Samples(
        **of_groups(formula),
        **through(distances, _f, _f_pvalue),
        n_groups=SEVERAL,
        grows=True,
        alternative="greater",
        refuses={"signs"},
        exchangeable=exchangeable,
        null="the groups have one spread and shape, wherever they are centred",
        impose_null=equally_spread,
        scores=scores,
        imposed="the groups' mean distances from their centres are equal",
    )
