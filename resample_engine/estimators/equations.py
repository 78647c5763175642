"""The estimator of `rs.Equations`, which solves a tile of resamples from the data's own root."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import read_only
from ..caching import cached_property
from ..contract.equations import Equations
from ..data.table import Draw
from ..draws.deletions import Deletions
from ..draws.units import Units
from ..errors import InputError
from ..inference.clusters import ClusterDesign
from ..linalg.roots import Root
from ..linalg.score_system import ScoreSystem
from ..linalg.scores import Score
from ..linalg.systems import System
from ..tiles import spans, tile_size
from .base import Estimator
from .offers import Batched
from .values import Arguments

MOST_REFITTED = 10**7
"""The jackknife refits without every unit if units × rows is no more than this."""

MOST_PRODUCTS = 2**24
"""The clusters' own information is found only if it holds no more numbers than this."""


class EquationsEstimator(Estimator):
    """The form's functions take a `Root`."""

    form: Equations
    batched = False
    sees_clusters = reads_weights = True

    @cached_property
    def root(self) -> Root:
        """The solution on the data as given."""
        return self._root(self._system(read_only(self.matrix)), self.weights_of(self.as_given))

    def arguments(self, draw: Draw) -> Arguments:
        """A resample is solved on its own rows, which settle its rank and its coordinates."""
        if draw is self.as_given or (draw.weights is None and draw.rows is None):
            return (self.root,)
        weights = self.weights_of(draw)
        drawn = np.flatnonzero(weights)
        rows = read_only(self.matrix.take(drawn, axis=0))
        system = self.root.system.on(rows, self.root) or self._system(rows)
        return (self._root(system, weights[drawn].astype(float), drawn),)

    def check_solved(self) -> None:
        if not self.root.found:
            raise InputError(
                self.form.unsolved
                or f"No single solution of {self.form.name} was found on these data. Try a start "
                "that is nearer, and centre any feature that lies far from 0. Check too that the "
                "score is continuous, and that no feature is a combination of the others."
            )

    @np.errstate(all="ignore")
    def influence(self) -> np.ndarray:
        return self.root.influence()

    @property
    def smoothed(self) -> bool:
        return not self.root.system.smooth

    def series(self) -> np.ndarray:
        return np.nan_to_num(self.influence())

    def of_weights(self, units: Units) -> Batched | None:
        if not self.root.found:
            return None
        k = len(self.root.theta)
        numbers = self.dataset.n + 4 * k * k
        # Each tile reads all the features several times, so a wide model gets a larger tile.
        size = tile_size(numbers, 1024, 2**19 * (1 + (k > 8)))
        size = max(size, tile_size(numbers, self.root.system.batch, 2**21))
        return Batched(partial(self._of_weights, units), size, checked=True)

    @np.errstate(all="ignore")
    def of_deletions(self, draws: Deletions) -> Batched | None:
        """On large data, a series about the root serves for each unit that weighs little."""
        units, n, fragile = draws.units, self.dataset.n, self.root.system.fragile
        if units.count * n <= MOST_REFITTED or not self.root.found or np.size(fragile) >= n:
            return None

        def taken(rows: np.ndarray) -> np.ndarray:
            sums = units.add_up(np.ascontiguousarray(rows))
            if not draws.fractional:
                return sums
            sizes = units.sizes[units.strata, None]
            return units.centred(sums) * sizes / (sizes - 1)

        values = self.root.deleted(taken)
        values[units.on_rows(np.arange(units.count))[fragile]] = np.nan
        return Batched(partial(self._of_deletions, draws, values), 1024, checked=True)

    @cached_property
    def cluster_design(self) -> ClusterDesign | None:
        """How the clusters bear on the values, if the equations are those of an optimum."""
        root, clusters = self.root, self.dataset.clusters
        if clusters is None or clusters.count * len(root.theta) ** 2 > MOST_PRODUCTS:
            return None
        with np.errstate(all="ignore"):
            products = root.information_by(Units.of(self.dataset.n, None, clusters).add_up)
            gradient = root.system.gradient(root.theta, root.weights)
        return None if products is None else ClusterDesign(lambda: [products], gradient)

    @np.errstate(all="ignore")
    def score(self, j: int, value: float) -> Score:
        """The score for value j under the null hypothesis that it is `value`, by row or cluster."""
        root, clusters = self.root, self.dataset.clusters
        score = root.system.restricted(j, value, root.theta, root.weights)
        return score if clusters is None else score.clustered(clusters.codes, clusters.count)

    def score_of_copies(self, j: int, value: float) -> Score | None:
        """`score` for one copy of each counted row, unless the system has a kind of its own."""
        score = self.score(j, value)
        return score.of_one_copy(self.root.counts) if type(score) is Score else None

    def _of_weights(self, units: Units, tile: np.ndarray) -> np.ndarray:
        root, counts = self.root, np.ascontiguousarray(units.on_rows(tile), float)
        thetas = root.reweighted(weights := root.weigh(counts))
        if self.functions == (self.form.finish,):
            return root.system.values(thetas, weights)
        roots = (replace(root, counts=own, theta=theta) for own, theta in zip(counts, thetas))
        return np.array([np.concatenate([f(each) for f in self.functions]) for each in roots])

    def _of_deletions(self, draws: Deletions, known: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The `known` values without each of these `units`, with refits for those that are NaN."""
        values = known[units]
        left = np.flatnonzero(np.isnan(values).all(axis=1))
        for start, stop in spans(0, len(left), tile_size(self.dataset.n)):
            tile = np.vstack([draws.tile(i, i + 1) for i in units[left[start:stop]]])
            values[left[start:stop]] = self._of_weights(draws.units, tile)
        return values

    def _system(self, rows: np.ndarray) -> System:
        form = self.form
        if form.system is not None:
            return form.system(rows)
        assert form.score is not None and form.start is not None
        return ScoreSystem.of(form.name, form.score, form.jacobian, rows, form.start)

    def _root(self, system: System, counts: np.ndarray, places: Any = slice(None)) -> Root:
        """Solve the `system` of the rows that have these `places` in the table."""
        clusters, sampling = self.dataset.clusters, self.dataset.table.weights
        codes = None if clusters is None else clusters.codes[places]
        return Root.of(system, counts, codes, None if sampling is None else sampling[places])
