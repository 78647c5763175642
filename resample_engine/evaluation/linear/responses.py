"""New responses on a fixed design: Freedman-Lane, and the residual and wild bootstraps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...data.table import Draw
from ...draws.units import Units
from ...errors import InputError
from ...kernels.least_squares import labelled_products
from ..moments import unpack
from ..routes import Route, along, in_tiles, tile_size
from ..values import Values
from .coordinates import Regression
from .evaluator import LinearEvaluator
from .fixed import ClusterSums, FixedDesign, FixedFit, inflation, squares
from .summed import coefficients


@dataclass(frozen=True, eq=False)
class Base:
    """A fit that new errors are added to: the full one, or one under a null hypothesis.

    Attributes
    ----------
    removed
        rank × d, orthonormal: the directions of effects that the null takes away.
    """

    design: FixedDesign
    effects: np.ndarray
    residuals: np.ndarray
    removed: np.ndarray

    @classmethod
    def full(cls, fit: FixedFit) -> Base:
        return cls(fit.design, fit.effects[0], fit.residuals[0], np.empty((fit.rank[0], 0)))

    @classmethod
    def without(
        cls, fit: FixedFit, zero: Sequence[int] | None, design: FixedDesign | None = None
    ) -> Base:
        """The least-squares fit with those reported coefficients 0, or with no slopes at all."""
        effects = fit.effects[0]
        if zero is None:
            constant = fit.design.constant_effects
            removed = np.linalg.qr(constant[:, None], "complete")[0][:, int(fit.intercept) :]
            change = effects - constant * (constant @ effects)
        else:
            removed, triangle = np.linalg.qr(fit.loadings[list(zero)].T)
            change = removed @ np.linalg.solve(triangle.T, fit.coefficients[0, list(zero)])
        return cls(
            design or fit.design,
            effects - change,
            fit.residuals[0] + fit.design.q @ change,
            removed,
        )

    def adjusted(self, centre: Units | None) -> Base:
        """With the residuals scaled to the errors' variance, and centred within those strata."""
        residuals, q = self.residuals, self.design.q
        leverage = self.design.leverage - squares(q @ self.removed)
        if centre is not None and centre.strata is not None:
            # Centring fits a mean to each stratum, which has a leverage of its own.
            residuals, q = centre.centred(residuals), centre.centred(q)
            leverage = 1 / centre.sizes[centre.strata] + squares(q) - squares(q @ self.removed)
        residuals = residuals * np.sqrt(inflation(leverage))
        if centre is not None:
            residuals = centre.centred(residuals)
        return replace(self, residuals=residuals)


@dataclass(frozen=True, eq=False)
class Noise:
    """How residuals become errors: `tile` gives multipliers on `units`, or without them, rows."""

    tile: Callable[[int, int], np.ndarray]
    units: Units | None = None

    def errors(self, tile: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        return residuals.take(tile) if self.units is None else self.units.on_rows(tile) * residuals


def t_values(fit: Any) -> np.ndarray:
    """The statistic of a test of coefficients."""
    return fit.coefficients / fit.robust_errors


@dataclass(frozen=True, eq=False)
class NewResponses:
    """Replicates of `evaluator` with `noise` added to a base: one for all values, or one each."""

    name: str
    evaluator: LinearEvaluator
    values: Values
    bases: list[Base]
    noise: Noise

    def route(self, functions: list[Any]) -> Route:
        """The way to each of `functions` of each fit."""
        name, design = self.name + " with errors" * (len(functions) > 1), self.evaluator.fit.design
        clusters, (n, rank) = design.clusters, design.q.shape
        in_place = self.noise.units is not None and functions[0] in (coefficients, t_values)
        if in_place and clusters is not None and clusters.count * rank**2 < 2**24:
            packed = labelled_products(
                np.ascontiguousarray(design.q), clusters.codes, clusters.count
            )
            grams = unpack(packed, rank)
            sums = [(ClusterSums.of(b.design, b.residuals, grams), b.effects) for b in self.bases]
            compute = partial(_by_cluster, sums, self.noise, functions)
            seconds = 1e-9 * clusters.count * (rank + 4) * len(self.values.names)
            return along(in_tiles(name, compute, tile_size(clusters.count, 1024), seconds))
        # Each tile reads all of the design, so a wide one gets a larger tile.
        size = max(tile_size(n), tile_size(n, min(32, 1 << rank.bit_length() >> 1), 2**22))
        compute = partial(_by_row, self.bases, self.noise, functions, self.values)
        return along(in_tiles(name, compute, size, 3e-9 * n * len(self.bases)))

    def responses(self, base: Base, start: int, stop: int) -> np.ndarray:
        """The new responses in the user's units: replicates × n."""
        rows = self.evaluator.rows
        errors = self.noise.errors(self.noise.tile(start, stop), base.residuals)
        values = base.design.q @ base.effects + errors
        if rows.root is not None:
            values = np.divide(values, rows.root, out=np.zeros_like(values), where=rows.root > 0)
        return values + self.evaluator.coordinates.level

    def base(self, name: str | None) -> Base:
        if len(self.bases) == 1:
            return self.bases[0]
        if name is None:
            raise InputError(
                "Each coefficient is tested under its own null, so it has its own resamples. "
                f"Say which, as in resample(0, name={self.values.names[0]!r})."
            )
        if name not in self.values.names:
            raise InputError(f"{name} has no t statistic, so it has no resamples.")
        return self.bases[self.values.names.index(name)]

    def resample(self, i: int, name: str | None = None) -> Any:
        base = self.base(name)
        column = target_for(self.evaluator, self.responses(base, i, i + 1)[0])
        return self.evaluator.dataset.rebuild(Draw({self.evaluator.form.target: column}))


def _by_row(
    bases: list[Base], noise: Noise, functions: list[Any], values: Values, start: int, stop: int
) -> np.ndarray:
    tile = noise.tile(start, stop)
    fits = (
        FixedFit(base.design, noise.errors(tile, base.residuals), base.effects) for base in bases
    )
    if len(bases) > 1:
        return np.hstack([functions[0](fit) for fit in fits])
    fit = next(fits)
    return np.hstack([values.many(function(fit), stop - start) for function in functions])


def _by_cluster(
    sums: list[tuple[ClusterSums, np.ndarray]],
    noise: Noise,
    functions: list[Any],
    start: int,
    stop: int,
) -> np.ndarray:
    tile = noise.tile(start, stop)
    fits = [each.fit(tile, effects) for each, effects in sums]
    return np.hstack([function(fit) for fit in fits for function in functions])


def target_for(evaluator: LinearEvaluator, wanted: np.ndarray) -> np.ndarray:
    """The target column whose response is `wanted`. A transform is undone by Newton's method."""
    form, table = evaluator.form, evaluator.dataset.table

    def response(column: np.ndarray) -> np.ndarray:
        return Regression.read(form, table.with_columns({form.target: column})).y

    column = table.numbers([form.target])[:, 0]
    if np.array_equal(response(column), column):
        return wanted
    tolerance = 1e-13 * np.abs(wanted).max()
    for _ in range(200):
        now, nudge = response(column), 1e-7 * np.abs(column) + 1e-100
        if (np.abs(wanted - now) <= tolerance).all():
            return column
        with np.errstate(all="ignore"):
            step = np.nan_to_num((wanted - now) * nudge / (response(column + nudge) - now))
        # A positive column stays positive, which keeps logs and roots defined.
        column = np.maximum(column + step, column / 4) if column.min() >= 0 else column + step
    raise InputError(
        f"No values of {form.target!r} give this replicate's {form.response_name or 'response'}, "
        "so it cannot be rebuilt. Put the transformed response in a column of its own."
    )
