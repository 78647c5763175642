"""The estimator of `rs.Linear`: least squares, and any function of its fit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.arguments import Fit
from ..contract.models import Linear
from ..data.columns import Labels
from ..data.dataset import Dataset
from ..data.table import Draw, Table
from ..draws.responses import BaseFit, NewResponses, Noise
from ..draws.units import Units
from ..errors import InputError
from ..kernels.least_squares import products
from ..linalg import sandwich
from ..linalg.conditioning import Coordinates, Regression, check_magnitude
from ..linalg.fixed import FixedDesign, FixedFit
from ..linalg.packed import pack
from ..linalg.qr import predicted
from ..linalg.refits import ClusterRefits, RowRefits
from ..linalg.scores import Score
from ..linalg.summed import DrawnFit, Whitening
from ..tiles import tile_size
from .base import Estimator
from .offers import Batched
from .reducer import MOST_PRODUCTS, Influence, Reducer, checked_matrix, read_features
from .values import Arguments, Outputs

OF_ROWS = frozenset({"residuals", "robust_errors", "explained"})
"""The attributes of a `Fit` that do not follow from cross-products."""

OF_RESIDUALS = frozenset({"residuals", "robust_errors", "rss", "classical_errors"})
"""The attributes of a `Fit` that do not follow from its effects."""


def read_regression(form: Linear, table: Table) -> Regression:
    """The form's design and response in `table`, with the roots of any weights."""
    x = np.asfortranarray(read_features(form, table))
    if form.response is None:
        y = table.numbers([form.target])
    else:
        y = checked_matrix(table.apply(form.response), len(table), f"responses of {form.name}")
    if y.shape[1] != 1 or not x.shape[1]:
        raise InputError(f"{form.name} needs exactly one response, and at least one term.")
    weights = table.weights
    if form.weights is not None:
        own = table.numbers([form.weights])[:, 0]
        if own.min() < 0:
            raise InputError(f"The weights in {form.weights!r} must not be negative.")
        weights = own if weights is None else own * weights
    return Regression(x, y[:, 0], None if weights is None else np.sqrt(weights))


@dataclass(frozen=True, eq=False)
class LinearReducer(Reducer):
    """Sums of the cross-products of the whitened design and the residual.

    Attributes
    ----------
    of_coefficients
        Whether the values are the coefficients, whose influence has a formula.
    """

    form: Linear
    whitening: Whitening
    of_coefficients: bool

    @property
    def too_wide(self) -> bool:
        return self.width > MOST_PRODUCTS

    def read(self, table: Table) -> np.ndarray:
        whitening = self.whitening
        return whitening.whiten(whitening.coordinates(read_regression(self.form, table)))

    def features(self, matrix: np.ndarray) -> np.ndarray:
        return products(matrix)

    def arguments(self, sums: np.ndarray, n: np.ndarray) -> tuple[Arguments, np.ndarray]:
        fit = self.whitening.fit(sums[:, 0], n[:, 0])
        return (fit,), fit.suspect

    def influence(self, outputs: Outputs, terms: np.ndarray) -> Influence:
        if not self.of_coefficients:
            return super().influence(outputs, terms)
        products = self.whitening.by_residual(terms[:, 0, :-1])

        def effects(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
            fit = self.whitening.fit(sums[:, 0], n[:, 0])
            scores = fit.cluster_scores(products)
            return fit.influence(scores) * sandwich.residual_factor(fit.n, fit.rank)[:, None, None]

        return effects


class LinearEstimator(Estimator):
    """A `Linear` form with no `finish` of its own gives its coefficients, with robust errors.

    Attributes
    ----------
    raw, rows
        The regression as it was read, and in `coordinates`, scaled by any weights.
    """

    form: Linear
    may_stream = cancels = sees_clusters = True
    sums_changed_rows = False

    def __init__(self, form: Linear, dataset: Dataset, key: int = 0) -> None:
        self.raw = read_regression(form, dataset.table)
        self.coordinates = Coordinates.of(self.raw, form.name, form.report)
        self.rows = self.coordinates(self.raw)
        self.of_coefficients = form.finish is None or _only_picks_coefficients(form)
        if self.of_coefficients:
            count = len(self.coordinates.report)
            names = [str(j) for j in range(count)] if form.names is None else form.names
            form = replace(form, finish=_coefficients, standard_error=_robust_errors, names=names)
        super().__init__(form, dataset, key)
        self._check_units()

    @cached_property
    def fit(self) -> FixedFit:
        """The fit to the data as given."""
        return self.fit_to(self.rows, self.dataset.clusters)

    def fit_to(
        self, rows: Regression, clusters: Labels | None, counts: np.ndarray | None = None
    ) -> FixedFit:
        return FixedFit(FixedDesign.of(self.coordinates, rows, clusters, counts), rows.y[None])

    def arguments(self, draw: Draw) -> Arguments:
        if draw.weights is not None:
            rows = self.rows.scaled(np.sqrt(draw.weights))
            fit = self.fit_to(rows, self.dataset.clusters, draw.weights)
        elif draw.rows is not None:
            rows, copies = self.rows.take(draw.rows), draw.copies
            clusters = None if copies is None else Labels(copies, range(copies.max() + 1))
            fit = self.fit_to(rows, clusters)
        else:
            return (self.fit,)
        fit.has_copies = True
        return (fit,)

    @property
    def reads_weights(self) -> bool:  # type: ignore[override]
        """A function of single residuals would take their weights for unequal variances."""
        return self.takes_weights

    @property
    def takes_weights(self) -> bool:
        return "residuals" not in self.asked_by(self.functions[0])

    def asked_by(self, *functions: Callable[[Any], Any]) -> set[str]:
        """Return which attributes of a `Fit` the functions use, which decides their routes."""
        watched = _Watched(self.fit)
        with np.errstate(all="ignore"):
            for function in functions:
                function(watched)
        return watched.asked

    def influence(self) -> np.ndarray | None:
        known = self.of_coefficients and self.dataset.counts is None
        return self.fit.design.directions.T * self.fit.residuals.T if known else None

    def left_out(self) -> np.ndarray | None:
        if not self.of_coefficients or self.fit.design.is_projected:
            return None
        changes, _, suspect = self.fit.without_each_row()
        return None if suspect.any() else changes @ self.fit.loadings.T + self.estimate

    def series(self) -> np.ndarray:
        return self.fit.design.q * self.fit.residuals.T

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The fit's values at other rows of the design. NaN where the data do not determine one."""
        factored, x = self.fit.design.factored, self.coordinates.design(features)
        solution = factored.inverse @ self.fit.effects[0]
        return predicted(x, solution, factored.null) + self.coordinates.level

    @cached_property
    def whitening(self) -> Whitening | None:
        return Whitening.of(self.fit)

    @cached_property
    def matrix(self) -> np.ndarray:
        assert self.whitening is not None
        return self.whitening.whiten(self.rows)

    def read(self, table: Table) -> np.ndarray:
        """A row is NaN if the column that stands for the intercept has another value there."""
        assert self.whitening is not None
        raw, first = read_regression(self.form, table), self.coordinates.order[0]
        matrix = self.whitening.whiten(self.coordinates(raw))
        if self.coordinates.constant:
            matrix[raw.x[:, first] != self.raw.x[0, first]] = np.nan
        return matrix

    @cached_property
    def reducer(self) -> LinearReducer | None:
        whitening = self.whitening
        if whitening is None or self.asked_by(self.functions[0]) & OF_ROWS:
            return None
        return LinearReducer(self.form, whitening.width, whitening, self.of_coefficients)

    @property
    def output_reducer(self) -> Reducer | None:
        reducer = super().output_reducer
        return reducer if reducer and not self.asked_by(*self.functions) & OF_ROWS else None

    @property
    def streams(self) -> bool:
        # Columns that are collinear in a sample may not be in all rows.
        return self.output_reducer is not None and bool(self.fit.design.factored.kept.all())

    @property
    def _whitens_any_rows(self) -> bool:
        """Whether the whitening serves for rows whose columns have been shuffled or simulated."""
        first = self.raw.x[:, self.coordinates.order[0]]
        explicit = not self.coordinates.constant or (first == first[0]).all()
        return bool(explicit and self.fit.design.factored.kept.all()) and not self.dataset.clusters

    def of_weights(self, units: Units) -> Batched | None:
        """A weighted product of the design for each resample.

        It serves designs too wide to hold every row's cross-products, and robust errors.
        """
        if self.reducer is None or (self.gives_standard_errors and not self.of_coefficients):
            return None
        columns = np.ascontiguousarray(self.matrix.T)
        of_tile = partial(_weighted_fits, self.reducer.whitening, self.outputs, columns, units)
        return Batched(of_tile, tile_size(columns.size, 64, 2**17), checked=True)

    def of_rows(self) -> Batched | None:
        return self._of_drawn(self.whitening) if self.whitening else None

    def of_columns(self, *, anywhere: bool = False) -> Batched | None:
        if self.whitening is None or not self._whitens_any_rows:
            return None
        # A column of 0 and 1 may now hold any numbers, so only the rows can show it to be aliased.
        return self._of_drawn(replace(self.whitening, indicators=0))

    def of_responses(self, draws: NewResponses) -> Batched:
        design, bases, units = self.fit.design, draws.bases, draws.noise.units
        clusters, (n, rank) = design.clusters, design.q.shape
        asked = self.asked_by(*self.functions) & OF_RESIDUALS
        summed = clusters and units and asked <= {"robust_errors"}
        needs_rows = "residuals" in asked or (clusters and "robust_errors" in asked)
        # Each tile reads all of the design, so a wide one gets a larger tile.
        size = max(
            tile_size(n, room=2**17), tile_size(n, min(32, 1 << rank.bit_length() >> 1), 2**22)
        )
        seconds = 2e-9 * n * len(bases)
        fits: Sequence[Callable[..., Any]] | None
        if clusters is not None and summed and (fits := ClusterRefits.of(design, bases)):
            size = tile_size(clusters.count, 1024)
            seconds = 1e-9 * clusters.count * (rank + 4) * len(self.values.names)
        elif needs_rows or (asked and design.is_projected):
            fits = [partial(base.refitted, draws.noise) for base in bases]
        else:
            fits = [RowRefits(base, units, asked) for base in bases]
            size = max(size, tile_size(n, 1024, 2**20 if asked else 2**17))
        return Batched(partial(_refitted, self.outputs, fits), size, seconds)

    def under_null(self, j: int, value: float = 0.0) -> BaseFit:
        """The fit with coefficient j held at `value`, whose design reports its excess over that."""
        return BaseFit.without(self.fit, [j], self.fit.design.only([j], value), value)

    @property
    def slopes(self) -> np.ndarray:
        """The positions of the coefficients that a test reports: any slopes, or else all."""
        coordinates = self.coordinates
        slopes = np.flatnonzero(coordinates.report[:, 0] * coordinates.constant == 0)
        return slopes if len(slopes) else np.arange(len(coordinates.report))

    def score_of_copies(self, j: int, value: float) -> Score:
        """For a counted table, the score whose z is the robust t of coefficient j less `value`."""
        counts = np.asarray(self.as_given.weights)
        fit, design = self._counted_fit, self._counted_fit.design
        loadings, x = design.loadings[j], design.directions[j]
        change = loadings * (fit.coefficients[0, j] - value) / (loadings @ loadings)
        residuals = self.rows.y * np.sqrt(counts) - design.q @ (fit.effects[0] - change)
        score = Score(residuals, x, design.q, x[:, None] * design.q, np.zeros(len(x)))
        score = score.of_one_copy(counts)
        return replace(score, inflation=score.inflation**2)

    def responses_of_copies(self, score: Score, noise: np.ndarray) -> dict[Hashable, np.ndarray]:
        """The target column under each of several `noise`, in place of the score's residuals."""
        root = np.where(self.fit.design.ones > 0, self.fit.design.ones, np.inf)
        draws = self.new_responses([], Noise(np.arange))
        columns = [draws.target_for(self.raw.y + (each - score.residuals) / root) for each in noise]
        return {self.form.target: np.concatenate(columns)}

    @cached_property
    def _counted_fit(self) -> FixedFit:
        return self.arguments(self.as_given)[0]  # type: ignore[no-any-return]

    def score_statistics(self, bases: list[BaseFit]) -> np.ndarray | None:
        """The t that each of those fits tests by, if it is not the coefficient over its error."""
        return None

    def new_responses(self, bases: list[BaseFit], noise: Noise) -> NewResponses:
        """The draws that add `noise` to one base, or to one for each value."""
        form, names = self.form, self.values.names

        def response(table: Table) -> np.ndarray:
            return read_regression(form, table).y

        return NewResponses(self.dataset.table, form.target, response, bases, noise, names)

    def fitted_exactly(self) -> tuple[list[str], np.ndarray | bool]:
        if not self.source.in_memory:
            return [], False
        self.check_residuals()
        if not (lone := len(self.fit.design.lone)):
            return [], False
        if self.dataset.clusters is None:
            note = (
                f"{lone:,} of the rows are fitted exactly, as the only member of a category is. "
                "This scheme cannot show the error of a value that rests on such a row. Merge "
                "rare categories."
            )
        else:
            note = (
                f"{lone:,} of the groups are fitted exactly by some term, such as a group's own "
                "dummy. This scheme cannot show the error of such a term, or of a value that "
                "rests on it."
            )
        return [note], self.of_coefficients and self.fit.design.rests_on_lone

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
                f"{self.form.name} fits each of the {clusters.count} groups= on its own, so no "
                "variation between groups is left to estimate its errors from. Use more groups, "
                "or drop the terms that tell them apart."
            )

    def _of_drawn(self, whitening: Whitening) -> Batched | None:
        """The way from a tile of draws by each resample's own whitened columns."""
        asked = self.asked_by(*self.functions)
        if "robust_errors" in asked and self.dataset.clusters is not None:
            return None
        if "explained" in asked and (self.raw.root is not None or not self.coordinates.constant):
            return None

        def of_tile(tile: Draw) -> np.ndarray:
            fit = DrawnFit(whitening, self.tile_matrix(tile).mT)
            return fit.trusted(self.outputs((fit,), tile.count))

        return Batched(of_tile, tile_size(self.matrix.size), checked=True)

    def _check_units(self) -> None:
        """The coefficients' variances, and a finish's sums of squared squares, must be floats."""
        name, y, level = self.form.name, self.raw.y, self.coordinates.level
        spread = max(y.max() - level, level - y.min())
        units = np.abs(self.coordinates.report).max(axis=1)
        check_magnitude(units, 2, name)
        check_magnitude(units * spread, 2, name)
        if not self.of_coefficients:
            check_magnitude(spread, 4, name)


class _Watched:
    """A fit that notes which of its attributes are asked for."""

    def __init__(self, fit: FixedFit) -> None:
        self.fit, self.asked = fit, set[str]()

    def __getattr__(self, name: str) -> Any:
        self.asked.add(name)
        return getattr(self.fit, name)


def _only_picks_coefficients(form: Linear) -> bool:
    """Whether the form's `finish` is `lambda fit: fit.coefficients`, however that is spelt."""
    if form.standard_error not in (None, _robust_errors) or not np.array_equal(
        form.tested, "slopes"
    ):
        return False
    probe = SimpleNamespace(coefficients=np.ones((1, 1)))
    with suppress(Exception), np.errstate(all="ignore"):
        return form.finish(probe) is probe.coefficients  # type: ignore[misc]
    return False


def _coefficients(fit: Fit) -> np.ndarray:
    return fit.coefficients


def _robust_errors(fit: Fit) -> np.ndarray:
    return fit.robust_errors


def _refitted(outputs: Outputs, fits: Sequence[Callable[..., Any]], tile: np.ndarray) -> np.ndarray:
    """One fit gives all the outputs, or each of several gives one value, under its own null."""
    if len(fits) == 1:
        return outputs((fits[0](tile),), len(tile))
    return np.hstack([outputs.functions[0](fit(tile)) for fit in fits])


def _weighted_fits(
    whitening: Whitening, outputs: Outputs, columns: np.ndarray, units: Units, counts: np.ndarray
) -> np.ndarray:
    """The outputs under a tile of `counts` on the units. Any standard errors are the sandwich's."""
    weights = units.on_rows(counts)
    drawn = np.flatnonzero(weights[0]) if len(weights) == 1 else slice(None)
    columns, weights = columns[:, drawn], weights[:, drawn]
    scaled = columns * np.sqrt(weights)[:, None]
    fit = whitening.fit(pack(scaled @ scaled.swapaxes(1, 2)), weights.sum(axis=1))
    values = outputs.values.many(outputs.functions[0](fit), len(weights))
    if len(outputs.functions) == 1:
        return fit.trusted(values)
    if units.clusters is None:
        return fit.trusted(values, fit.hc3_errors(columns, weights))
    scores = fit.scores(columns, units.clusters.codes[drawn], units.count)
    return fit.trusted(values, fit.cr1_errors(scores, counts))
