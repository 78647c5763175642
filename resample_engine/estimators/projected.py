"""The estimator of `rs.Projected`: least squares with absorbed effects, instruments or both.

A new response leaves the projections as they are. New weights do not, so a replicate is found from
cross-products, in the first of these ways that applies.

- Without effects, they are sums over the rows.
- Effects that are nested in the resampled clusters are removed once, since a cluster's weight does
  not change its own means. Other effects with few levels become dummies, and the cross-products
  are then sums over the clusters.
- Otherwise the columns are demeaned again under each resample's weights.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from ..caching import cached_property
from ..contract.models import Projected
from ..data.columns import Labels
from ..data.dataset import Dataset
from ..data.table import Table
from ..draws.deletions import Deletions
from ..draws.responses import BaseFit
from ..draws.units import Units
from ..kernels.effects import side_by_side_products
from ..kernels.least_squares import labelled_products, products
from ..linalg import sandwich
from ..linalg.conditioning import Coordinates, Regression
from ..linalg.effects import Effects
from ..linalg.fixed import MAX_NUMBERS, FixedFit
from ..linalg.instruments import null_regression, strength
from ..linalg.packed import pack
from ..linalg.projected import ProjectedDesign, ProjectedRows
from ..linalg.stages import Stages
from ..tiles import tile_size
from .linear import LinearEstimator, LinearReducer, read_regression
from .offers import Batched
from .reducer import checked_matrix

SHORT_PANEL = 10
"""With fewer rows than this for each absorbed level, drawing rows is off by 5% or more."""

WEAK = 10
"""Instruments with a first-stage F under this are weak, by Staiger and Stock's (1997) rule."""

MOST_REFITS = 20_000
"""With more rows than this, the jackknife makes do with leverage that is approximate."""


def read_instruments(form: Projected, table: Table) -> np.ndarray:
    assert form.instruments is not None
    given = table.apply(form.instruments)
    return np.asfortranarray(checked_matrix(given, len(table), f"instruments of {form.name}"))


@dataclass(frozen=True, eq=False)
class StagesReducer(LinearReducer):
    """Sums of the cross-products of two-stage least squares, where no effect is absorbed."""

    form: Projected
    whitening: Stages
    of_instruments: Coordinates

    def read(self, table: Table) -> np.ndarray:
        raw = read_regression(self.form, table)
        z = self.of_instruments(replace(raw, x=read_instruments(self.form, table))).x
        return self.whitening.whiten(self.whitening.coordinates(raw), z)


class ProjectedEstimator(LinearEstimator):
    form: Projected
    rows: ProjectedRows
    may_stream = False
    whitening = None

    def __init__(self, form: Projected, dataset: Dataset, key: int = 0) -> None:
        super().__init__(form, dataset, key)
        table, clusters = dataset.table, dataset.clusters
        effects = nested = z = None
        if form.levels is not None:
            effects = Effects.of(table.apply(form.levels))
            nested = None if clusters is None else effects.nested_in(clusters.codes)
        if form.instruments is not None:
            raw = replace(self.raw, x=read_instruments(form, table))
            self._instruments = Coordinates.of(raw, form.name)
            z = self._instruments(raw).x
        self.rows = ProjectedRows(**vars(self.rows), effects=effects, z=z, nested=nested)

    def fit_to(
        self, rows: Regression, clusters: Labels | None, counts: np.ndarray | None = None
    ) -> FixedFit:
        rows = cast(ProjectedRows, rows)
        design = ProjectedDesign.project(self.coordinates, rows, clusters, counts)
        return FixedFit(design, design.demeaned.y[None])

    @property
    def design(self) -> ProjectedDesign:
        return cast(ProjectedDesign, self.fit.design)

    def under_null(self, j: int, value: float = 0.0) -> BaseFit:
        if self.rows.z is None:
            return super().under_null(j, value)
        design, residuals = null_regression(self.design, self.fit, j, value)
        tested = design.loadings.T / np.linalg.norm(design.loadings)
        return BaseFit(design, np.zeros(len(tested)), residuals, tested)

    def score_statistics(self, bases: list[BaseFit]) -> np.ndarray | None:
        if self.rows.z is None:
            return None
        fits = (FixedFit(base.design, base.residuals[None]) for base in bases)
        with np.errstate(all="ignore"):
            return np.array([(fit.coefficients / fit.robust_errors).item() for fit in fits])

    def cautions(self, units: Units) -> list[str]:
        effects, n, notes = self.rows.effects, self.source.n, []
        if effects is not None and units.clusters is None and n < SHORT_PANEL * effects.sizes[0]:
            notes.append(
                f"The panel is short, with {n / effects.sizes[0]:.1f} rows for each absorbed "
                "level, so drawing single rows misjudges the standard error. Pass the column of "
                "the panel's units, such as its firms, as groups=."
            )
        if (
            self.rows.z is not None
            and self.design.factored.rank
            and (f := strength(self.design)) < WEAK
        ):
            notes.append(
                f"The instruments are weak, with a first-stage F of {f:.2g}, so this interval and "
                "standard error are unreliable. Use the interval of rs.bootstrap_test instead."
            )
        return notes

    @cached_property
    def stages(self) -> Stages | None:
        """The way from cross-products to the values, if those are coefficients."""
        solved = self.of_coefficients and self.design.factored.rank
        return Stages.of_projected(self.design, self.fit) if solved else None

    @cached_property
    def matrix(self) -> np.ndarray:
        assert self.stages is not None
        return self.stages.whiten(self.design.demeaned, self.design.demeaned.z)

    @cached_property
    def reducer(self) -> StagesReducer | None:  # type: ignore[override]
        if self.stages is None or self.rows.effects is not None or self.rows.z is None:
            return None
        return StagesReducer(self.form, self.stages.width, self.stages, True, self._instruments)

    def of_weights(self, units: Units) -> Batched | None:
        effects, stages, n = self.rows.effects, self.stages, len(self.rows)
        if stages is None or effects is None:
            return super().of_weights(units)
        errors, clusters = self.gives_standard_errors, units.clusters
        stages, sums = (clusters and self._cluster_sums) or (stages, None)
        if errors and clusters is not None:
            absorbed = self.design.cluster_counts.parameters - self.design.factored.rank
            stages = replace(stages, absorbed=absorbed)
        if clusters is not None and sums is not None:
            products = stages.by_residual(sums) if errors else None
            numbers = stages.columns * max(stages.columns, units.count * errors)
            of_tile = partial(_by_clusters, stages, sums, clusters.sizes * 1.0, products)
            return Batched(of_tile, tile_size(max(units.count, numbers), 1024, 2**18), checked=True)
        root = self.design.ones
        columns = np.ascontiguousarray(self.matrix.T / np.where(root > 0, root, 1))
        of_tile = partial(_by_demeaning, stages, effects, columns, root, units, errors=errors)
        size = tile_size(columns.size // 4, effects.side_by_side, 2**22)
        return Batched(of_tile, size, 1e-8 * n * len(columns), checked=True)

    def of_deletions(self, draws: Deletions) -> Batched | None:
        """A row takes from the cross-products its own, over 1 less the effects' leverage on it."""
        effects, stages, n = self.rows.effects, self.stages, len(self.rows)
        if effects is None or stages is None or type(draws) is not Deletions:
            return None
        if (clusters := draws.units.clusters) is not None:
            if self._cluster_sums is None:
                return None
            stages, sums = self._cluster_sums
            total, own, left = sums.sum(axis=0), sums.__getitem__, n - clusters.sizes * 1.0
        elif effects.exact_leverage or n > MOST_REFITS:
            inflation = sandwich.inflation(effects.leverage(self.design.ones**2))
            rows = self.matrix * np.sqrt(inflation)[:, None]
            total, left = pack(self.matrix.T @ self.matrix), np.full(n, n - 1.0)
            own = partial(_products_of, rows)
        else:
            return None
        of_units = partial(_by_deleting, stages, total, own, left)
        return Batched(of_units, tile_size(stages.columns**2, 1024, 2**18), checked=True)

    @cached_property
    def _cluster_sums(self) -> tuple[Stages, np.ndarray] | None:
        """The stages with the dummies that cross the clusters, and each cluster's sums for them."""
        clusters, dummies = self.dataset.clusters, self.design.crossing
        assert clusters is not None and self.stages is not None
        if dummies is None:
            return None
        stages = replace(self.stages, dummies=dummies.shape[1])
        if clusters.count * stages.columns**2 > 2 * MAX_NUMBERS:
            return None
        columns = np.ascontiguousarray(np.hstack([dummies, self.matrix]))
        return stages, labelled_products(columns, clusters.codes, clusters.count)


@np.errstate(all="ignore")
def _by_clusters(
    stages: Stages, sums: np.ndarray, sizes: np.ndarray, products: Any, counts: np.ndarray
) -> np.ndarray:
    """Return the coefficients under `counts`, and with the clusters' `products`, CR1 errors."""
    fit = stages.fit(counts @ sums, counts @ sizes)
    if products is None:
        return fit.trusted(fit.coefficients)
    return fit.trusted(fit.coefficients, fit.cr1_errors(fit.cluster_scores(products), counts))


@np.errstate(all="ignore")
def _by_demeaning(
    stages: Stages,
    effects: Effects,
    columns: np.ndarray,
    root: np.ndarray,
    units: Units,
    tile: np.ndarray,
    *,
    errors: bool,
) -> np.ndarray:
    """Return the same from the rows, which are demeaned again. Without clusters, errors are HC3."""
    counts = units.on_rows(tile)
    weights = np.ascontiguousarray((counts * root**2).T)
    columns = effects.demean_tile(columns, weights)
    fit = stages.fit(side_by_side_products(columns, weights).T, counts.sum(axis=1))
    if not errors:
        return fit.trusted(fit.coefficients)
    columns = np.multiply(columns.transpose(2, 0, 1), root, order="C")
    if units.clusters is not None:
        scores = fit.scores(columns, units.clusters.codes, units.count)
        return fit.trusted(fit.coefficients, fit.cr1_errors(scores, tile))
    leverage = [effects.leverage(each) for each in weights.T] / np.where(counts, counts, 1)
    return fit.trusted(fit.coefficients, fit.hc3_errors(columns, tile, leverage))


def _products_of(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return products(rows[chosen])


def _by_deleting(
    stages: Stages, total: np.ndarray, own: Any, left: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    fit = stages.fit(total - own(chosen), left[chosen])
    return fit.trusted(fit.coefficients)
