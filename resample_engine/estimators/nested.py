"""The estimator of least squares on training sets, whose sums nested designs and penalties share.

The cross-products are first taken of the design's own columns, centred. Whitening costs a QR and a
product with every row, so it is kept for designs that turn out to need it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..caching import cached_property
from ..contract.models import Linear, Model
from ..data.source import Source
from ..data.table import Draw, Table
from ..linalg import nested
from ..linalg.conditioning import Coordinates, Regression
from ..linalg.fixed import FixedDesign, FixedFit, squares
from ..linalg.nested import Penalty, RowSpace, Solutions, checked_penalty, cross_products
from ..linalg.summed import Whitening
from .linear import read_regression
from .reducer import read_features
from .training import PILOT_ROWS, FoldEstimator, TrainingSums, pilot_rows, shown_to


@dataclass(frozen=True, eq=False)
class Basis:
    """A design, the coordinates in which it is fitted, and the mean of any weights.

    A penalised design with few rows is first reduced to their `space`.
    """

    form: Linear
    space: RowSpace | None
    coordinates: Coordinates
    weight: float
    weighted: bool

    @classmethod
    def of(cls, model: Linear | Model, source: Source) -> Basis:
        form = model if isinstance(model, Linear) else _unpenalised(model)
        table, space, report = source.sample.table, None, form.report
        raw = read_regression(form, shown_to(form, table))
        if form is not model and len(table) == source.n < raw.x.shape[1] / 1.5:
            space = RowSpace.of(raw.x, checked_penalty(model, raw.x.shape[1]))
            raw, report = replace(raw, x=space(raw.x)), space.directions
        weight = 1.0 if raw.root is None else float(squares(raw.root)) / len(raw)
        coordinates = Coordinates.of(raw, form.name, report)
        if form is not model:  # With a penalty, the sums of 0/1 columns are not exact.
            coordinates = replace(coordinates, indicators=0)
        basis = cls(form, space, coordinates, weight, raw.root is not None)
        table.once(basis, lambda _: basis._regression(coordinates.design(raw.x), raw))
        return basis

    def design(self, features: np.ndarray) -> np.ndarray:
        """Return the model's features of any rows in these coordinates."""
        return self.coordinates.design(features if self.space is None else self.space(features))

    @property
    def width(self) -> int:
        return len(self.coordinates.order)

    @cached_property
    def unwhitened(self) -> Whitening:
        """The sums of the design's own centred columns.

        Those columns are exact, so unlike whitened ones they may be small in a training set.
        """
        coordinates, zeros = self.coordinates, np.zeros(self.width)
        return Whitening(
            coordinates,
            coordinates.indicators,
            whitener=np.eye(self.width),
            solution=zeros,
            start=zeros,
            report=coordinates.report,
            estimate=coordinates.offset,
            weight=1e-6 * self.weight,
            perfect=False,
        )

    def read(self, table: Table) -> Regression:
        """Return the rows in these coordinates, with their weights but not scaled by them."""
        return table.once(self, self._read)

    def scaled(self, table: Table) -> Regression:
        rows = self.read(table)
        return Regression(rows.x, rows.y).scaled(rows.root)

    def whitened(self, whitening: Whitening, table: Table) -> Regression:
        columns = np.asfortranarray(whitening.whiten(self.scaled(table)))
        return Regression(columns[:, :-1], columns[:, -1])

    def _read(self, table: Table) -> Regression:
        raw = read_regression(self.form, shown_to(self.form, table))
        return self._regression(self.design(raw.x), raw)

    def _regression(self, design: np.ndarray, raw: Regression) -> Regression:
        return Regression(design, raw.y - self.coordinates.level, raw.root)


class LeastSquaresFits(FoldEstimator):
    """Fits `model`, and those of `others` that can share its sums. All or none have a penalty.

    Attributes
    ----------
    shared
        The keys of the others that it fits, in the order in which they follow `model`.
    widths
        Each model's design is that many leading columns of `basis`.
    """

    cancels = True

    def __init__(
        self, model: Linear | Model, source: Source, others: dict[int, Linear | Model]
    ) -> None:
        super().__init__(source)
        self.basis = Basis.of(model, source)
        widths = self._nested_widths(model, others)
        self.shared, self.widths = list(widths), [self.basis.width, *widths.values()]
        self.models = [model, *(others[m] for m in widths)]
        penalised = self.models if self.basis.form is not model else []
        self.penalties = [Penalty.of(each, self.basis.coordinates) for each in penalised]

    @property
    def width(self) -> int:
        return sum(2 * width + 4 for width in self.widths)

    def solutions(self, outputs: np.ndarray) -> list[Solutions]:
        """Return each model's part of some splits' outputs."""
        ends = np.cumsum([2 * width + 4 for width in self.widths]).tolist()
        return [Solutions.unpacked(outputs[:, a:b]) for a, b in zip([0, *ends], ends)]

    def complexities(self, outputs: np.ndarray) -> list[float | None]:
        """A model that states no complexity has its rank in all the rows at hand."""
        found = []
        for model, width, solved in zip(self.models, self.widths, self.solutions(outputs)):
            if (complexity := model.complexity) is None:
                complexity = width if solved.rank.max() == width else self._kept[:width].sum()
            found.append(complexity)
        return found

    def evaluate(self, draw: Draw, i: int = -1) -> np.ndarray:
        rows = self.basis.scaled(self.dataset.table)
        return self._of_rows(rows if draw.rows is None else rows.take(draw.rows))

    def of_training_sums(self) -> Iterator[TrainingSums]:
        yield self._summed(", centred", self.basis.unwhitened, self.basis.scaled)
        if (whitening := self._whitening) is not None:
            yield self._summed(", whitened", whitening, partial(self.basis.whitened, whitening))

    def without_each_row(self) -> np.ndarray | None:
        if self.penalties:
            return None
        solve = partial(nested.without_each_row, self.basis.coordinates)
        return _outputs(
            [solve(self.basis.scaled(self.dataset.table), width) for width in self.widths]
        )

    def _summed(
        self, stage: str, whitening: Whitening, read: Callable[[Table], Regression]
    ) -> TrainingSums:
        def outputs(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
            solved = self._from_sums(whitening, sums.reshape(n.size, -1), n.ravel())
            # Whitening also drops the columns that all rows alias, so that no fold has to.
            aliased = np.all(solved[0].rank < self.widths[0]) and not self._kept.all()
            leave = aliased and whitening is self.basis.unwhitened and self._whitening
            return np.full((n.size, self.width), np.nan) if leave else _outputs(solved)

        return TrainingSums(stage, read, cross_products, whitening.width, outputs)

    def _from_sums(self, whitening: Whitening, sums: np.ndarray, n: np.ndarray) -> list[Solutions]:
        if not self.penalties:
            return nested.from_sums(whitening.fit(sums, n), self.widths)
        solve = Penalty.solve if whitening is self.basis.unwhitened else Penalty.solve_whitened
        return [solve(penalty, whitening, sums, n) for penalty in self.penalties]

    def _of_rows(self, rows: Regression) -> np.ndarray:
        """A model takes the QR of the rows only if its own centred sums of them cancel."""
        solved = self._from_sums(self.basis.unwhitened, *_sums(rows))
        for m in [m for m, each in enumerate(solved) if each.suspect[0]]:
            penalty = self.penalties[m] if self.penalties else None
            solved[m] = nested.from_rows(self.basis.coordinates, rows, self.widths[m], penalty)
        return _outputs(solved)[0]

    @cached_property
    def _whitening(self) -> Whitening | None:
        """The whitening of the design, or None if it might not hold for all rows.

        Columns that are collinear in the rows at hand need not be so in the others.
        """
        sees_all = self.has_all_rows and not (self.basis.weighted or self.penalties)
        holds = sees_all or self._pilot.design.factored.kept.all()
        return Whitening.of(self._pilot) if holds else None

    @cached_property
    def _pilot(self) -> FixedFit:
        """The fit to whiten by, with the lightest of any penalties.

        It is to a sample of the rows, with each column's extremes, if that has full rank.
        """
        every = sample = self.basis.scaled(self.dataset.table)
        if len(every) > 4 * (wanted := max(PILOT_ROWS, 8 * self.basis.width)):
            extremes = [f(c) for c in (*every.x.T, every.y) for f in (np.argmin, np.argmax)]
            sample = every.take(np.union1d(range(0, len(every), len(every) // wanted), extremes))
        if self.penalties:
            lightest = min(self.penalties, key=lambda penalty: np.abs(penalty.rows).sum())
            every = sample = lightest.appended(sample, len(sample) / self.source.n)
        for rows in sample, every:
            fit = FixedFit(FixedDesign.of(self.basis.coordinates, rows), rows.y[None])
            if rows is every or fit.design.factored.kept.all():
                break
        return fit

    @cached_property
    def _kept(self) -> np.ndarray:
        """Which columns are no combination of earlier ones."""
        fit = self.basis.unwhitened.fit(*_sums(self.basis.scaled(self.dataset.table)))
        if fit.suspect[0]:
            return self._pilot.design.factored.kept
        return fit.factors[0].diagonal()[:-1] > 0

    def _nested_widths(
        self, largest: Linear | Model, others: dict[int, Linear | Model]
    ) -> dict[int, int]:
        """Return the widths of the designs that are leading columns of `basis` in sampled rows."""
        if not (models := {m: each for m, each in others.items() if _could_share(each, largest)}):
            return {}
        coordinates, table = self.basis.coordinates, pilot_rows(largest, self.dataset).table
        whole, widths = read_features(largest, table), {}
        for m, model in models.items():
            x = read_features(model, shown_to(model, table))
            width = x.shape[1]
            # A constant that later columns help to make up cannot stand in for the first.
            own_constant = not coordinates.constant or (x == x[0]).all(axis=0).any()
            in_place = (coordinates.order[:width] < width).all()
            if own_constant and in_place and np.array_equal(x, whole[:, :width]):
                widths[m] = min(width, self.basis.width)
        return widths


def _could_share(model: Linear | Model, larger: Linear | Model) -> bool:
    """Return whether, by their columns' names, the two models could share their sums.

    One design must be the leading columns of the other, or if they have penalties, all of it.
    Those penalties must then be in proportion.
    """
    names, all_names = list(model.names or ()), list(larger.names or ())
    if not names or names != all_names[: len(names)]:
        return False
    if isinstance(model, Linear) and isinstance(larger, Linear):
        return model.weights == larger.weights
    if isinstance(model, Linear) or isinstance(larger, Linear) or names != all_names:
        return False
    own, other = (np.asarray(each.penalty, float) for each in (model, larger))
    return own.shape == other.shape and np.allclose(own * other.sum(), other * own.sum(), 1e-12, 0)


def _sums(rows: Regression) -> tuple[np.ndarray, np.ndarray]:
    """Return the cross-products of `rows`, and their number, as a batch of one."""
    n = len(rows)
    return cross_products(rows, np.arange(n), np.array([0, n])), np.array([n], float)


def _outputs(solved: list[Solutions]) -> np.ndarray:
    """Return the models' fits side by side, with a row of NaN where any of them is suspect."""
    outputs = np.hstack([each.packed() for each in solved])
    outputs[np.flatnonzero(sum(each.suspect for each in solved))] = np.nan
    return outputs


def _unpenalised(model: Model) -> Linear:
    shared = "name", "columns", "features", "names", "target", "response"
    return Linear(**{name: getattr(model, name) for name in shared})
