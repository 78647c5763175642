"""The evaluator of `Linear`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...caching import cached_property
from ...contract.models import Linear
from ...data.columns import Labels
from ...data.dataset import Dataset
from ...data.table import Draw, Table
from ...errors import InputError
from ..evaluator import WIDEST, Arguments, Evaluator
from ..moments import check_magnitude
from .coordinates import Coordinates, Regression
from .fixed import FixedDesign, FixedFit, RowsNeeded
from .summed import LinearReducer, coefficients, robust_errors


class LinearEvaluator(Evaluator):
    form: Linear
    cancels = True

    def __init__(self, form: Linear, dataset: Dataset, key: int = 0) -> None:
        self.raw = Regression.read(form, dataset.table)
        self.coordinates = Coordinates.of(form, self.raw)
        self.rows = self.coordinates(self.raw)
        if form.finish is None:
            count = len(self.coordinates.report)
            names = [str(j) for j in range(count)] if form.names is None else form.names
            form = replace(form, finish=coefficients, standard_error=robust_errors, names=names)
        super().__init__(form, dataset, key)
        self._check_units()

    @cached_property
    def fit(self) -> FixedFit:
        """The fit to the data as given."""
        design = FixedDesign.of(self.coordinates, self.rows, self.dataset.clusters)
        return FixedFit(design, self.rows.y[None])

    @cached_property
    def whitening(self) -> LinearReducer | None:
        return LinearReducer.of(self.form, self.fit)

    @cached_property
    def matrix(self) -> np.ndarray:
        assert self.whitening is not None
        return self.whitening.whiten(self.rows)

    @cached_property
    def reducer(self) -> LinearReducer | None:
        return self.whitening if self.from_sums(self.form.finish) else None

    @cached_property
    def takes_weights(self) -> bool:  # type: ignore[override]
        design = replace(self.fit.design, counts=np.ones(len(self.rows)))
        return manages(self.form.finish, FixedFit(design, self.rows.y[None]))

    @property
    def streams(self) -> bool:
        # Columns that are collinear in a sample may not be in all rows.
        narrow = self.reducer is not None and self.reducer.width <= WIDEST
        return narrow and bool(self.fit.design.factored.kept.all())

    @property
    def rereads(self) -> bool:
        """Whether the whitening serves for rows whose columns have been shuffled or simulated."""
        first = self.raw.x[:, self.coordinates.order[0]]
        explicit = not self.coordinates.constant or (first == first[0]).all()
        return bool(explicit and self.fit.design.factored.kept.all()) and not self.dataset.clusters

    def read(self, table: Table) -> np.ndarray:
        """A row is NaN if the column that stands for the intercept has another value there."""
        assert self.whitening is not None
        raw, first = Regression.read(self.form, table), self.coordinates.order[0]
        matrix = self.whitening.whiten(self.coordinates(raw))
        if self.coordinates.constant:
            matrix[raw.x[:, first] != self.raw.x[0, first]] = np.nan
        return matrix

    def sums_errors(self, clustered: bool) -> bool:
        return clustered or self.from_sums(self.form.standard_error)

    def series(self) -> np.ndarray:
        return self.fit.design.q * self.fit.residuals.T

    def from_sums(self, function: Any) -> bool:
        """Whether `function` of a fit leaves its residuals alone."""
        if self.whitening is None:
            return False
        if function is coefficients:
            return True
        width = len(self.whitening.start) + 1
        identity = np.eye(width)[np.tril_indices(width)][None] * self.whitening.weight
        return manages(function, self.whitening.fit(identity, np.ones(1)))

    def arguments(self, draw: Draw) -> Arguments:
        if draw.weights is not None:
            rows = self.rows.scaled(np.sqrt(draw.weights))
            design = FixedDesign.of(self.coordinates, rows, self.dataset.clusters, draw.weights)
        elif draw.rows is not None:
            rows, copies = self.rows.take(draw.rows), draw.copies
            clusters = None if copies is None else Labels(copies, range(copies.max() + 1))
            design = FixedDesign.of(self.coordinates, rows, clusters)
        else:
            return (self.fit,)
        return (FixedFit(design, rows.y[None]),)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The fit's values at other rows of the design. NaN where the data do not determine one."""
        factored = self.fit.design.factored
        x = self.coordinates.design(features)
        values = x @ (factored.inverse @ self.fit.effects[0]) + self.coordinates.level
        return np.where(factored.estimable(x), values, np.nan)

    def check_residuals(self) -> None:
        """Refuse a design whose residuals cannot show the errors, whatever the response is."""
        fit, clusters = self.fit, self.dataset.clusters
        if fit.rank[0] >= np.count_nonzero(fit.design.ones):
            raise InputError(
                f"{self.form.name} has as many terms as rows, so it leaves no residuals to judge "
                "its errors by. Use fewer terms or more rows."
            )
        if clusters is None or not fit.rss[0]:
            return
        if clusters.count < 2 or not (fit.robust_errors > 1e-10 * fit.classical_errors).any():
            raise InputError(
                f"{self.form.name} fits each of the {clusters.count} groups= on its own, so they "
                "cannot show its errors. Use more groups, or no term that tells them all apart."
            )

    def exactly_fitted_note(self) -> list[str]:
        """For a scheme that takes each row's or cluster's error from its own residuals."""
        lone = len(self.fit.design.lone)
        if self.dataset.clusters is None:
            note = (
                f"{lone:,} of the rows are fitted exactly whatever their response, as the one "
                "member of a category is. This scheme leaves their error out, and so that of any "
                "value that rests on them. Merge rare categories."
            )
        else:
            note = (
                f"{lone:,} of the groups have a part that is fitted exactly whatever their "
                "response, as a group with a dummy of its own does. This scheme leaves that error "
                "out, and so that of any value that rests on it."
            )
        return [note] if lone else []

    @property
    def exactly_fitted(self) -> np.ndarray | bool:
        """Which values are coefficients whose error such a scheme leaves out."""
        return self.form.finish is coefficients and self.fit.design.rests_on_lone

    def _check_units(self) -> None:
        """The coefficients' variances, and a finish's sums of squared squares, must be floats."""
        form, y, level = self.form, self.raw.y, self.coordinates.level
        spread = max(y.max() - level, level - y.min())
        units = np.abs(self.coordinates.report).max(axis=1)
        check_magnitude(units, 2, form.name)
        check_magnitude(units * spread, 2, form.name)
        check_magnitude(spread, 2 if form.finish is coefficients else 4, form.name)


def manages(function: Any, fit: Any) -> bool:
    """Whether `function` asks `fit` for nothing that it lacks."""
    try:
        with np.errstate(all="ignore"):
            function(fit)
    except RowsNeeded:
        return False
    return True
