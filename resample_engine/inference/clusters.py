"""The t laws of jackknife standard errors, for when there is too little for a bootstrap to draw."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..caching import cached_property
from .rules import Student
from .spread import Spread

FEWEST_CLUSTERS, FEWEST_IN_A_SAMPLE = 10, 5
"""With fewer clusters than these, in all or in a compared sample, no bootstrap holds its level."""


@dataclass(frozen=True, eq=False)
class ClusterDesign:
    """How clusters bear on k least-squares coefficients.

    Attributes
    ----------
    products
        Gives each cluster's X'X, in stacks of clusters × p × p.
    report
        k × p: the combinations of the design's coefficients that are reported.
    """

    products: Callable[[], Iterable[np.ndarray]]
    report: np.ndarray

    @classmethod
    def of_means(cls, counts: np.ndarray) -> ClusterDesign:
        """The design of a mean, or of a comparison of means, from clusters × samples of rows."""
        samples = counts.shape[1]
        return cls(lambda: [counts[:, None] * np.eye(samples)], np.ones((1, samples)))

    @cached_property
    def total(self) -> np.ndarray:
        return np.sum([stack.sum(axis=0) for stack in self.products()], axis=0)

    @cached_property
    def effective_clusters(self) -> np.ndarray:
        """For each coefficient, Kish's count of the clusters, by their shares of its variance."""
        directions = np.linalg.solve(self.total, self.report.T)
        directions /= np.abs(directions).max(axis=0)
        shares = np.vstack([(stack @ directions * directions).sum(1) for stack in self.products()])
        return shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0)

    @cached_property
    def rests_on_one(self) -> np.ndarray:
        """Whether each coefficient is undefined without some cluster."""
        whitener = np.linalg.inv(np.linalg.cholesky(self.total))
        loadings, lone = (whitener @ self.report.T), np.zeros(len(self.report), bool)
        for stack in self.products():
            leverages, axes = np.linalg.eigh(whitener @ stack @ whitener.T)
            along = axes.mT[np.abs(leverages - 1) < 1e-6] @ loadings
            lone |= (along**2 > 1e-8 * (loadings**2).sum(axis=0)).any(axis=0)
        return lone

    def hansen(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Hansen's factor on the jackknife's variance, and its degrees of freedom.

        They match two moments of that variance under equal, independent errors.
        """
        whitener = np.linalg.inv(np.linalg.cholesky(self.total))
        loadings = whitener @ self.report[chosen].T
        loadings /= np.abs(loadings).max(axis=0)
        own, changes = [], []
        for stack in self.products():
            leverages, axes = np.linalg.eigh(whitener @ stack @ whitener.T)
            # A cluster's own dummy has a leverage of 1, but the chosen coefficients do not use it.
            leverages = np.clip(leverages[..., None], 0, 1 - 1e-9)
            odds, along = leverages / (1 - leverages), axes.mT @ loadings
            own.append((odds * along**2).sum(axis=1))
            changes.append(axes @ (odds * along))
        diagonal, delta = np.vstack(own), np.vstack(changes).T
        cross = delta @ delta.mT if delta.shape[1] < delta.shape[2] else delta.mT @ delta
        rest = (cross**2).sum(axis=(1, 2)) - ((delta**2).sum(axis=1) ** 2).sum(axis=1)
        trace, trace_of_square = diagonal.sum(axis=0), (diagonal**2).sum(axis=0) + np.abs(rest)
        return (loadings**2).sum(axis=0) / trace, np.maximum(trace**2 / trace_of_square, 1)


def hansen_t(estimate: float, left_out: np.ndarray, factor: float, df: float) -> Student:
    """The law of an estimate, from its values without each cluster and `ClusterDesign.hansen`."""
    error = np.hypot.reduce(left_out - estimate) * np.sqrt(factor)
    return Student("jackknife", float(df), (float(error),))


def jackknife_t(spread: Spread, j: int) -> Student:
    """The law of value j, with Satterthwaite's degrees of freedom over the samples or strata.

    Two or three units often seem to vary far less than they do, so the degrees of freedom are at
    most those that the samples would have with equal spreads.
    """
    sizes, squares = spread.sums[[0, 2]][:, spread.sums[2, :, j] > 0, j]
    variances = squares * (1 - 1 / sizes)
    df = min(v.sum() ** 2 / (v**2 / (sizes - 1)).sum() for v in (variances, 1 / sizes))
    return Student("jackknife", float(df), (float(spread.unit[j] * np.sqrt(variances.sum())),))
