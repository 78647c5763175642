"""New responses on a fixed design: Freedman-Lane, and the residual and wild bootstraps.

Write the design as X = QR with orthonormal Q. A fit is then its *effects* Q'y, and the reported
coefficients are L Q'y for a fixed matrix L of loadings. The null hypothesis that coefficient j is 0
removes one direction from the effects, that of row j of L. The fit under the null keeps the rest
of the effects, and its residuals are those of the full fit plus Q times the part removed.

A replicate adds noise e, made from those residuals, to the null's fitted values. Freedman and
Lane (1983) permute the residuals, the residual bootstrap draws them, and the wild bootstrap
multiplies them by random weights. The replicate's effects are the null's plus Q'e, and its
residuals are e - QQ'e. So the design is factored once, and nothing is solved again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..data.dataset import Dataset
from ..data.table import Draw, Table
from ..errors import InputError
from ..linalg.fixed import FixedDesign, FixedFit, squares
from ..linalg.sandwich import inflation
from .base import ColumnDraws, Draws
from .units import Units


def which_null(names: Sequence[str], name: str | None, nulls: int) -> int:
    """Return which of so many null hypotheses the value `name` is tested under."""
    if nulls == 1:
        return 0
    if name is None:
        raise InputError(
            "Each coefficient is tested under its own null, so it has its own resamples. "
            f"Say which, as in resample(0, name={names[0]!r})."
        )
    return names.index(name) % nulls


@dataclass(frozen=True, eq=False)
class BaseFit:
    """A fit that noise is added to: the full one, or one under a null hypothesis.

    Attributes
    ----------
    removed
        The directions of effects that the null takes away, as orthonormal columns.
    """

    design: FixedDesign
    effects: np.ndarray
    residuals: np.ndarray
    removed: np.ndarray

    @classmethod
    def full(cls, fit: FixedFit) -> BaseFit:
        return cls(fit.design, fit.effects[0], fit.residuals[0], np.empty((len(fit.effects[0]), 0)))

    @classmethod
    def without(
        cls,
        fit: FixedFit,
        zero: Sequence[int] | None,
        design: FixedDesign | None = None,
        value: float = 0.0,
    ) -> BaseFit:
        """The least-squares fit with those reported coefficients at `value`, or with no slopes."""
        effects = fit.effects[0]
        if zero is None:
            constant = fit.design.constant_effects
            removed = np.linalg.qr(constant[:, None], "complete")[0][:, int(constant.any()) :]
            change = effects - constant * (constant @ effects)
        else:
            removed, triangle = np.linalg.qr(fit.loadings[list(zero)].T)
            change = removed @ np.linalg.solve(triangle.T, fit.coefficients[0, list(zero)] - value)
        residuals = fit.residuals[0] + fit.design.q @ change
        return cls(design or fit.design, effects - change, residuals, removed)

    def adjusted(self, centre: Units | None) -> BaseFit:
        """With the residuals scaled to the errors' variance, and centred within those strata."""
        residuals, q = self.residuals, self.design.q
        leverage = self.design.leverage - squares(q @ self.removed)
        if centre is not None and centre.strata is not None:
            # Centring fits a mean to each stratum, which has a leverage of its own.
            means = np.maximum(1 / centre.sizes[centre.strata], self.design.leverage - squares(q))
            residuals, q = centre.centred(residuals), centre.centred(q)
            leverage = means + squares(q) - squares(q @ self.removed)
        residuals = residuals * np.sqrt(inflation(leverage))
        if centre is not None:
            residuals = centre.centred(residuals)
        return replace(self, residuals=residuals)

    def refitted(self, noise: Noise, tile: np.ndarray) -> FixedFit:
        """The fits to the responses that a tile of `noise` gives."""
        return FixedFit(self.design, noise.of(tile, self.residuals), self.effects)

    def responses(self, added: np.ndarray) -> np.ndarray:
        """The fitted values plus `added`, in the user's units."""
        values, root = self.design.fitted(self.effects) + added, self.design.ones
        values = np.divide(values, root, out=np.zeros_like(values), where=root > 0)
        return values + self.design.coordinates.level


@dataclass(frozen=True, eq=False)
class Noise:
    """How residuals become noise.

    Attributes
    ----------
    tile
        Gives multipliers on `units` for a range of replicates, or without them, the rows to take.
    count
        The number of all patterns, if they are enumerated.
    """

    tile: Callable[[int, int], np.ndarray]
    units: Units | None = None
    count: int | None = None

    def of(self, tile: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return B × n noise, or r × B × n from the residuals of r responses."""
        if self.units is None:
            return residuals.take(tile, axis=-1)
        return self.units.on_rows(tile) * residuals[..., None, :]


class NoisyDraws(Draws):
    """Draws that are made of `noise`, and so are enumerated if it is."""

    noise: Noise

    @property
    def count(self) -> int | None:
        return self.noise.count


@dataclass(frozen=True, eq=False)
class NewResponses(NoisyDraws, ColumnDraws):
    """`noise` added to a base: one for all values, or one for each of `names`.

    Attributes
    ----------
    response
        Reads the response from a table. It may transform the `target` column.
    """

    table: Table
    target: Hashable
    response: Callable[[Table], np.ndarray]
    bases: list[BaseFit]
    noise: Noise
    names: Sequence[str] = ()

    def tile(self, start: int, stop: int) -> Draw:
        """The new responses, for a target that is not transformed."""
        return Draw({self.target: self._responses(self.bases[0], start, stop)})

    def resample(self, dataset: Dataset, i: int, name: str | None, altered: bool) -> Any:
        column = self.target_for(self._responses(self.base(name), i, i + 1)[0])
        return dataset.rebuild(Draw({self.target: column}))

    def base(self, name: str | None) -> BaseFit:
        if name is not None and self.names and name not in self.names:
            raise InputError(f"{name} has no t statistic, so it has no resamples.")
        return self.bases[which_null(self.names, name, len(self.bases))]

    def target_for(self, wanted: np.ndarray) -> np.ndarray:
        """The target column whose response is `wanted`. Newton's method undoes a transform."""

        def response(column: np.ndarray) -> np.ndarray:
            return self.response(self.table.with_columns({self.target: column}))

        column = self.table.numbers([self.target])[:, 0]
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
            f"No values of {self.target!r} give this replicate's response, so it cannot be "
            "rebuilt. Put the transformed response in a column of its own."
        )

    def _responses(self, base: BaseFit, start: int, stop: int) -> np.ndarray:
        return base.responses(self.noise.of(self.noise.tile(start, stop), base.residuals))


@dataclass(frozen=True, eq=False)
class SharedNoise(NoisyDraws):
    """The same `noise` on the residuals of many responses, under each coefficient's null.

    Attributes
    ----------
    design
        It reports the T tested coefficients.
    residuals, scales
        Responses × T × n, and the T × n factors that adjust them for their leverage.
    names, responses
        The names of the tested values, response by response, and the n × r responses as given.
    """

    design: FixedDesign
    residuals: np.ndarray
    scales: np.ndarray
    noise: Noise
    names: Sequence[str]
    responses: np.ndarray

    def t_values(self, tile: np.ndarray) -> np.ndarray:
        """Return the t of each value, for a tile of the noise."""
        count, terms, n = self.residuals.shape
        out = np.empty((len(tile), count, terms))
        for term in range(terms):
            errors = self.noise.of(tile, self.residuals[:, term] * self.scales[term]).reshape(-1, n)
            fit = FixedFit(self._designs[term], errors)
            out[..., term] = (fit.coefficients / fit.robust_errors).reshape(count, -1).T
        return out.reshape(len(tile), -1)

    def resample(self, dataset: Dataset, i: int, name: str | None, altered: bool) -> Any:
        term = which_null(self.names, name, self.residuals.shape[1])
        if not np.array_equal(dataset.table.numbers(dataset.responses), self.responses):
            raise InputError(
                "A resample of several responses cannot be rebuilt through a transform. Put the "
                "transformed responses in columns of their own."
            )
        own, root = self.residuals[:, term], self.design.ones
        change = self.noise.of(self.noise.tile(i, i + 1), own * self.scales[term])[:, 0] - own
        change = np.divide(change, root, out=np.zeros_like(change), where=root > 0)
        return dataset.with_responses(self.responses + change.T).rebuild(Draw(), altered=True)

    @cached_property
    def _designs(self) -> list[FixedDesign]:
        return [self.design.only([term]) for term in range(self.residuals.shape[1])]
