"""Tests of the coefficients of least squares, for one response or for many."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ...caching import cached_property
from ...contract.forms import Form
from ...contract.models import Projected
from ...draws.responses import BaseFit, Noise, SharedNoise
from ...draws.schemes import Wild
from ...draws.units import units_of
from ...engine.problem import Problem
from ...engine.replicate import Replicator, replicate
from ...engine.studentized import of_coefficients
from ...errors import InputError
from ...estimators.linear import LinearEstimator
from ...estimators.multivariate import MultivariateEstimator
from ...estimators.values import Values
from ...inference.clusters import FEWEST_IN_A_SAMPLE
from ...linalg.scores import Score
from ...results.table import listing
from ..call import Call
from .base import Hypothesis, Test, in_words, picked
from .coefficients import CoefficientTest
from .inversion import by_interval
from .options import Options, nulls_of, side_of
from .rearranging import rearrange
from .refitting import NO_NOISE, FitTest, Refitting
from .run import Profile, TestRun

FEWEST_SIGNS = 6
"""Fewer clusters than this have too few patterns of signs for a p-value below 0.05."""


def linear_test(call: Call, options: Options, stand_in: Call | None) -> Test:
    """Return the tests of a linear form: of its coefficients, or else of a function of its fit."""
    tested: Any = stand_in or call
    if tested.estimator.of_coefficients:
        return LeastSquaresTest(tested, options)
    return FitTest(call, options, stand_in)


def has_instruments(form: Form) -> bool:
    """Whether the form needs its wild test, since no other holds if its instruments are weak."""
    return isinstance(form, Projected) and form.instruments is not None


class LeastSquaresTest(CoefficientTest, Refitting):
    """The tests of a linear form's coefficients, each by its robust t.

    Attributes
    ----------
    model, terms
        The regression, which several responses share, and the positions of its reported terms.
    """

    usual_alternative = "absolute"

    def __init__(self, call: Call, options: Options, stand_in: Call | None = None) -> None:
        super().__init__(call, options)
        self.model = getattr(self.estimator, "model", self.estimator)  # type: ignore[arg-type]
        self.terms = self.places = self.model.slopes
        if options.bootstraps and not options.chosen and has_instruments(self.estimator.form):
            # Wild weights ignore strata, which can only make the test more cautious.
            self.options = options._replace(scheme=Wild())

    def permutation(self) -> TestRun:
        return self._shuffling() if self.options.shuffles else self.freedman_lane()

    def drawn(self) -> TestRun:
        if self.options.new_responses:
            return self.with_new_responses(self.options.new_responses)
        scheme, notes = self.options.scheme, self.model.cautions(units_of(self.call.source))
        responses = self._problem(NO_NOISE, self.bases, _t_values).draws
        if self._score_statistics is not None:
            notes.append(
                f"With the scheme '{scheme}', this test holds its size only if the instruments "
                "are strong. The default scheme holds it however weak they are."
            )

        def rebuild(i: int, name: str | None) -> Any:
            return self.drawing_rows(scheme, responses, name).resample(i, altered=True)

        return self.studentized(rebuild, notes)

    @property
    def null(self) -> str:
        own = self.has_own_nulls and in_words(self.model.form.null, self.model)
        return own or super().null

    def classical_pvalues(self) -> np.ndarray | None:
        if (pvalue := self.model.form.classical_pvalue) is None or not self.call.source.in_memory:
            return None
        fit = self.estimator.fit.only(self.terms, self.nulls.reshape(-1, len(self.terms)))  # type: ignore[attr-defined]
        return np.ravel(pvalue(fit, side_of(self.options.alternative)))

    def scores_of_copies(self) -> list[Score] | None:
        if type(self.estimator) is not LinearEstimator:
            return None
        return [*map(self.model.score_of_copies, self.places, self.nulls)]

    def check_statistics(self) -> None:
        self.model.check_residuals()
        if np.isnan(self.wald).all():
            raise InputError(
                f"The coefficients of {self.estimator.form.name} have no t statistic. Look for a "
                "response that is constant or fitted exactly, or terms that are collinear."
            )

    @cached_property
    def computed(self) -> np.ndarray:
        """Which coefficients have their t computed. A run needs one, even if none is reported."""
        self.check_statistics()
        return self.tested if self.tested.any() else ~np.isnan(self.wald)

    @cached_property
    def bases(self) -> list[BaseFit]:
        return [*map(self.model.under_null, self.places[self.computed], self.nulls[self.computed])]

    def _problem(
        self, noise: Noise, bases: list[BaseFit], function: Any, names: Sequence[str] = ()
    ) -> Problem[Any]:
        """Return `function` of each refit. By default it gives a value for each computed term."""
        values = Values((*(names or compress(self.names, self.computed)),), False)
        tested = self.model.giving(values, function)
        return Problem.fixed(self.call.title, tested, tested.new_responses(bases, noise))

    def refitted(self, noise: Noise, bases: list[BaseFit], how: str, *notes: str) -> TestRun:
        statistics = self.wald.copy()
        if self._score_statistics is not None:
            statistics[self.computed] = self._score_statistics
        hypothesis = self.hypothesis(statistics, self.computed)

        def ratios() -> Replicator:
            """Give the numerators of the t values and then their denominators."""
            terms = self._problem(noise, bases, _t_terms, [*map(str, range(2 * len(bases)))])
            return replicate(terms).then(
                lambda rows: np.hstack([picked(hypothesis.columns, rows[:, j::2]) for j in (0, 1)])
            )

        profile = partial(self.profile, ratios=ratios if self._score_statistics is None else None)
        problem = self._problem(noise, bases, _t_values)
        return hypothesis.run_of(problem, how, null=self.null, notes=notes, profile=profile)

    @cached_property
    def _score_statistics(self) -> np.ndarray | None:
        return self.model.score_statistics(self.bases)

    def _shuffling(self) -> TestRun:
        """Shuffle a column. If it is a term as it stands, any null value can be tested.

        The null hypothesis is then that the column has that effect on every row's response.
        """
        model, data, target = self.model, self.model.dataset, self.model.form.target
        run = rearrange(self._of_any_data(), model.given, self.options)
        [name, *others], column = run.names, data.table.columns[target]
        plain = column.dtype.kind in "biuf" and name in data.table.columns
        if others or not plain or not np.array_equal(model.raw.y, column):
            self.check_own_null()
            return run
        j, nulls = [self.names.index(name)], nulls_of(self.options.null_value, run.names, 0.0)
        estimates = model.estimate[self.places]
        if nulls.any():
            rest = model.raw.y - nulls * data.table.numbers([name])[:, 0]
            moved = self.call.with_data(data.with_columns({target: rest}))
            own = LeastSquaresTest(moved, self.options)._of_any_data()
            words = f"{name} adds {nulls[0]:g} times its value to every row's response"
            own = replace(own, estimates=estimates, nulls=nulls, words=words)
            run = rearrange(own, model.given, self.options)
            run = replace(run, rebuild=partial(_with_effect, run, target, rest, name, nulls[0]))
        return replace(run, profile=partial(Profile, estimates[j], nulls, self.errors[j]))

    def _of_any_data(self) -> Hypothesis:
        """Return the hypothesis, with a form that computes its t values on any data."""
        finish = partial(_t_values, places=self.places[self.computed])
        names = [*compress(self.names, self.computed)]
        form = replace(self.model.form, finish=finish, names=names, standard_error=None)
        call = self.call.with_data(self.model.dataset, form)
        return replace(self.hypothesis(self.wald, self.computed), call=call)

    # How the clusters bear on the coefficients.

    def rests_on_one(self) -> np.ndarray:
        return np.resize(self.model.fit.design.rests_on_lone[self.terms], len(self.places))

    def rests_on_few(self, places: np.ndarray) -> np.ndarray | bool:
        """Return whether each of these coefficients has too few clusters for a bootstrap of its t.

        The wild test cannot reject with five clusters. It rejects up to 30% of true null hypotheses
        if one side of a comparison has under five, and a larger spread than the other.
        """
        model, clusters = self.model, self.model.dataset.clusters
        if clusters is None or clusters.count < FEWEST_SIGNS:
            return clusters is not None
        few, design, report = np.zeros(len(places), bool), model.fit.design, model.form.report
        for place, j in enumerate(places):
            column = model.raw.x[:, j] if report is None else model.raw.x @ np.asarray(report)[j]
            high = column == column.max()
            if high.all() or not (high | (column == column.min())).all():
                continue
            weights = (design.q @ design.loadings[j]) ** 2
            for side in high, ~high:
                # Clusters that barely move the coefficient, such as a third arm's, do not count.
                codes = clusters.codes[side]
                each = np.bincount(codes, weights[side]) / np.maximum(np.bincount(codes), 1)
                few[place] |= np.count_nonzero(each > 0.02 * each.max()) < FEWEST_IN_A_SAMPLE
        return few

    def cluster_notes(self, counted: np.ndarray) -> list[str]:
        """Say which of the `counted` coefficients rest mostly on a few clusters."""
        clusters, design = self.model.dataset.clusters, self.model.fit.design
        if clusters is None or not counted.any():
            return []
        loadings = design.loadings[self.places[counted]]
        effects = loadings / np.abs(loadings).max(axis=1, keepdims=True) @ design.q.T
        shares = np.array([np.bincount(clusters.codes, row**2) for row in effects])
        uneven = shares.sum(axis=1) ** 2 / (shares**2).sum(axis=1) < FEWEST_IN_A_SAMPLE
        note = (
            f"Fewer than {FEWEST_IN_A_SAMPLE} groups carry most of the information on "
            f"{listing([*compress(compress(self.names, counted), uneven)])}, so this test may "
            "reject where the more cautious interval of rs.bootstrap does not. To test by that "
            "interval, pass alternative='interval'."
        )
        return [note] if uneven.any() else []


class MultivariateTest(LeastSquaresTest):
    """The tests of each coefficient of each response. All their residuals move together."""

    estimator: MultivariateEstimator

    def __init__(self, call: Call, options: Options, stand_in: Call | None = None) -> None:
        super().__init__(call, options)
        firsts = np.arange(0, len(self.estimator.estimate), len(self.model.estimate))
        self.places = (firsts[:, None] + self.terms).ravel()

    def permutation(self) -> TestRun:
        if self.options.shuffles:
            raise InputError(
                f"{self.estimator.form.name} has several responses, so it is tested by permuting "
                "their residuals, or with permute='signs'. It cannot shuffle a column."
            )
        return self.freedman_lane()

    def bootstrap(self) -> TestRun:
        """Give the residuals wild weights or, where that does not serve, invert the intervals."""
        options = self.options
        few = not (options.chosen or options.alternative) and np.any(self.rests_on_few(self.terms))
        if options.wild and options.alternative != "interval" and not few:
            return self.with_new_responses(options.wild)
        return by_interval(self.call, options._replace(scheme=options.interval_scheme))

    @cached_property
    def bases(self) -> list[BaseFit]:
        """The design's null fits. Their residuals are 1, to show how a scheme would scale any."""
        model, ones = self.model, np.ones(self.model.dataset.n)
        self.check_statistics()
        terms = self.terms[np.isfinite(model.estimate[self.terms])]
        return [replace(model.under_null(j), residuals=ones) for j in terms]

    def refitted(self, noise: Noise, bases: list[BaseFit], how: str, *notes: str) -> TestRun:
        many, hypothesis = self.estimator, self.hypothesis(self.wald)
        design = many.fit.design.only(self.terms.tolist())
        directions = np.nan_to_num(design.directions)
        shares = np.nan_to_num(many.estimate[self.places] - self.nulls).reshape(-1, len(directions))
        shares /= np.fmax(np.vecdot(directions, directions), 1e-300)
        residuals = many.fit.residuals[:, None] + shares[..., None] * directions
        scales = np.ones(directions.shape)
        scales[np.isfinite(self.model.estimate[self.terms])] = [base.residuals for base in bases]
        draws = SharedNoise(design, residuals, scales, noise, self.names, many.matrix)
        tested = many.giving(hypothesis.values, *many.functions)
        return hypothesis.run_of(
            Problem.fixed(self.call.title, tested, draws),
            how,
            null=self.null,
            notes=notes,
            candidates=partial(of_coefficients, draws),
            profile=self.profile,
        )


def _t_values(fit: Any, places: Any = slice(None)) -> np.ndarray:
    return (fit.coefficients / fit.robust_errors)[:, places]


def _t_terms(fit: Any) -> np.ndarray:
    return np.hstack([fit.coefficients, fit.robust_errors])


def _with_effect(
    run: TestRun, target: Hashable, rest: np.ndarray, column: str, effect: float, i: int, name: Any
) -> Any:
    table = run.resample(i, name)
    table[target] = rest + effect * table[column]
    return table
