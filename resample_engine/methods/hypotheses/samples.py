"""The tests of any statistic that is not a regression, whose null hypothesis is put on the data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...caching import cached_property
from ...contract.forms import Moments
from ...contract.models import Model
from ...data.columns import Labels
from ...data.dataset import Dataset
from ...draws.schemes import Exchangeable, Wild
from ...engine.distinct import MOST_EXPANDED
from ...engine.influence import standard_error
from ...engine.replicate import replicate
from ...errors import InputError
from ...estimators.base import Estimator
from ...inference.pvalues import ALTERNATIVES
from ..call import require_plain_responses
from ..resampling import resampling_of
from .base import INSTEAD, Hypothesis, Test, in_words, stand_in_for, stand_in_of
from .inversion import by_interval, interval_test, inverted
from .means import by_interval_of_means, means_agree, wild_test_of_means
from .options import nulls_in_words, nulls_of
from .rearranging import rearrange
from .run import Profile, TestRun
from .shares import has_few_signs, wild_test_of_shares
from .shifts import Location, shifted_to

IMPOSING = "imposing the null hypothesis needs all rows at once"

_FEW_GROUPS = [f"With few or very unequal groups, this test rejects too often. {INSTEAD}"]
_FEW_GROUPS_UPPER_TAIL = [
    "With few or very unequal groups, this test rejects too often. If each group lies within one "
    "of the compared samples, rs.permutation_test with the same groups= holds its level."
]
_NOT_STUDENTIZED = [
    "With so few rows this test rejects too often, because the statistic is not divided by its "
    "standard error. A studentized statistic, such as t_stat, holds its level better."
]


class SampleTest(Test):
    """The tests that move signs, labels or a column, or draw from data that satisfy the null."""

    @cached_property
    def location(self) -> Location | None:
        return Location.of(self.call)

    def needs_rows(self) -> str | None:
        """If a counted table is too large for a function that changes rows, an interval serves."""
        change, source = self.estimator.form.impose_null, self.call.source
        if not self.options.bootstraps:
            return None
        if not isinstance(self.options.scheme, Exchangeable):
            return IMPOSING
        needs = change is not None and not source.sample.can_change_groups(change)
        fits = source.n <= MOST_EXPANDED or source.request.counts is None
        return IMPOSING if needs and fits else None

    def permutation(self) -> TestRun:
        options, form, stand_in = self.options, self.estimator.given, self.stand_in
        if stand_in is None and form.permuted and form.permuted.studentized:
            form = replace(form, null=None)  # The plain statistic tests only what is rearranged.
        if stand_in is None and self._shift:
            return rearrange(self._shift.hypothesis(options), form, options, self._shift)
        self.check_own_null()
        return rearrange(Hypothesis.of(self.call, options.alternative, stand_in), form, options)

    def bootstrap(self) -> TestRun:
        """Draw from data on which the null hypothesis is imposed, or else invert the interval."""
        call, options, estimator = self.call, self.options, self.estimator
        hypothesis, imposed, stated = self._imposing()
        if imposed is None and (run := self._of_weighted(hypothesis, stated)):
            return run
        if imposed is None:
            return by_interval(call, options, hypothesis.nulls if self._shift else None)
        hypothesis, values = hypothesis.under(options), _null_values(estimator, imposed, stated)
        null = in_words(estimator.form.imposed, estimator)
        null = null or f"{estimator.form.name} is {nulls_in_words(values)} in the population"
        stands_in = hypothesis.call is not call and not self._shift
        of_means = not stands_in and means_agree(estimator, imposed)
        clustered = not options.chosen and call.source.clusters and not call.source.strata
        if wild := of_means and (Wild() if clustered else options.wild):
            hypothesis, run = wild_test_of_means(self, hypothesis, wild, null)
        elif call.source.clusters and (run := self._of_units(hypothesis, imposed, null, stated)):
            return run
        else:
            hypothesis, run = self._drawn(hypothesis, imposed, null)
        if hypothesis.alternative != "interval":
            return run

        # The run gives the null distribution, and an interval gives the p-value.
        form, scheme = estimator.form, options.scheme
        of_moments = isinstance(form, Moments) and estimator.n_groups < 3 and not stands_in
        if of_moments and (form.studentized or form.t_of or (of_means and not self.location)):
            return by_interval_of_means(run, hypothesis, call, scheme)
        if form.t_of is not None:
            # The interval of a t is not one of the mean that its null value refers to.
            run = inverted(run, hypothesis.call if self._shift else call, scheme, values)
            return replace(run, bounds=None).without_shortcuts()
        nulls: Any = hypothesis.nulls if self._shift else values
        if wild or stands_in:
            return inverted(run, call, scheme, nulls)
        return interval_test(hypothesis, call, scheme, nulls, null, run)

    @property
    def _shift(self) -> Location | None:
        """The location, if a shift of the first sample is to impose the caller's null value."""
        return None if self.options.null_value is None else self.location

    def _imposing(self) -> tuple[Hypothesis, Dataset | None, np.ndarray]:
        """Return the hypothesis, any data that satisfy it, and the values that it gives them."""
        call, options, estimator = self.call, self.options, self.estimator
        form, own = estimator.form, estimator.null_values()
        if options.null_value is not None and form.t_of is not None:
            require_plain_responses(form)
        if self._shift:
            hypothesis, zeros = self._shift.hypothesis(options), np.zeros(len(own))
            return hypothesis, _imposed(hypothesis.call.estimator, zeros, own=True), zeros
        nulls = nulls_of(options.null_value, estimator.values.names, own)
        stated, stand_in = np.nan_to_num(nulls), None
        if not np.array_equal(nulls, own, equal_nan=True):
            hypothesis = Hypothesis.of(call, options.alternative).against(stated)
            return hypothesis, _imposed(estimator, stated, own=False), stated
        # Scores that were learned from the data, such as ranks, hold for rearrangements alone.
        usable = form.impose_null and estimator.dataset.can_change_groups(form.impose_null)
        if usable and form.permuted and not form.permuted.needs_all_rows:
            stand_in = call.with_data(call.source, stand_in_for(form, form.permuted))
        hypothesis = Hypothesis.of(call, options.alternative, stand_in)
        return hypothesis, _imposed(estimator, stated, own=True), stated

    def _of_weighted(self, hypothesis: Hypothesis, stated: np.ndarray) -> TestRun | None:
        """Return the test of a statistic such as χ² whose null cannot be imposed with weights."""
        estimator, form = self.estimator, self.estimator.form
        if form.impose_null is None or hypothesis.nulls is not None:
            return None
        if not np.isnan(estimator.null_values()).all() or estimator.unweighted is estimator:
            return None
        imposed = _imposed(estimator.unweighted, stated, own=True)
        null = in_words(form.imposed, estimator) or "the groups do not differ"
        if imposed is not None and (run := self._of_units(hypothesis, imposed, null, stated)):
            return run
        raise InputError(
            f"The null hypothesis of {form.name} cannot be imposed on weighted rows that are drawn "
            "or counted. Leave out scheme=, alternative= and counts=, or use rs.permutation_test."
        )

    def _of_units(
        self, hypothesis: Hypothesis, imposed: Dataset, null: str, stated: np.ndarray
    ) -> TestRun | None:
        """Return the default test that groups of clusters or of weighted rows do not differ.

        A statistic such as χ² has no interval to invert, and draws of few clusters understate its
        upper tail. Signs serve, unless a sample has too few clusters for them ever to reject.
        """
        data, options, form = self.call.source, self.options, self.estimator.form
        upper_tail = form.alternative == hypothesis.alternative == "greater"
        if options.chosen or not upper_tail or hypothesis.nulls is not None or data.by is None:
            return None
        permutes = prefers = False
        clusters = None if data.strata else data.clusters
        if clusters and (samples := clusters.shared(data.by.codes)) is not None:
            permutes = _are_few(clusters)
            prefers = permutes and form.scores is not None and not data.is_weighted
            prefers |= has_few_signs(np.bincount(samples).min(), clusters.count)
        run = None if prefers else wild_test_of_shares(hypothesis, imposed, options.most, null)
        if run is None and (permutes or prefers):
            moving = options._replace(permute="labels")
            run = SampleTest(self.call, moving, stand_in_of(self.call)).permutation()
        return run and replace(run, profile=partial(Profile, self.estimator.estimate, stated))

    def _drawn(
        self, hypothesis: Hypothesis, imposed: Dataset, null: str
    ) -> tuple[Hypothesis, TestRun]:
        """Return the test by draws from the `imposed` data, with its alternative settled.

        Counting holds the level only for a studentized statistic of independent rows or pairs.
        """
        call, scheme, asked = hypothesis.call, self.options.scheme, hypothesis.alternative
        resampling = resampling_of(scheme, call.with_data(imposed))
        problem, pivot, data, form = resampling.problem, None, call.source, call.estimator.form
        dependent = data.clusters or data.strata or data.is_weighted or scheme.keeps_order
        balances = asked == "balanced" or not (asked or dependent)
        errors = np.full(len(hypothesis.observed), np.nan)
        if balances and resampling.has_standard_errors:
            with np.errstate(all="ignore"):
                errors = standard_error(call.estimator)
        if (usable := np.isfinite(errors) & (errors > 0)).any():
            with_pivots = partial(_with_pivots, problem.estimator.estimate, usable)
            pivot = with_pivots(np.append(call.estimator.estimate, errors))[len(errors) :]
            replicator = replicate(problem.with_standard_errors).then(with_pivots)
        else:
            replicator = replicate(problem)
        counts = pivot is not None or (balances and form.studentized and not data.pairs)
        hypothesis = hypothesis.by_default("balanced" if counts else "interval")
        notes = [*resampling.notes]
        if data.clusters is not None and hypothesis.alternative != "interval":
            few = _FEW_GROUPS_UPPER_TAIL if form.alternative == "greater" else _FEW_GROUPS
            notes += few * _are_few(data.clusters)
        elif asked in ALTERNATIVES and resampling.has_standard_errors and not form.studentized:
            notes += _NOT_STUDENTIZED * bool(call.estimator.sizes.min() < 50)

        def profile() -> Profile:
            divisors = np.where(usable, errors, 1.0)
            if self.location is not None:
                own = self.location.profile(hypothesis, None)
                return own if pivot is None else replace(own, errors=divisors)
            estimates = (
                hypothesis.observed if hypothesis.estimates is None else hypothesis.estimates
            )
            nulls = call.estimator.null_values() if hypothesis.nulls is None else hypothesis.nulls
            return Profile(estimates, np.nan_to_num(nulls), divisors)

        rebuild = partial(problem.resample, altered=True)
        fields: Any = {"null": null, "notes": notes, "pivot": pivot, "profile": profile}
        return hypothesis, hypothesis.run(replicator, rebuild, str(scheme), **fields)


def _are_few(clusters: Labels) -> bool:
    return bool(clusters.count < 50 or clusters.uneven())


@np.errstate(all="ignore")
def _with_pivots(centre: np.ndarray, usable: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Turn values and their errors into values and their t, where the errors are `usable`."""
    values, errors = np.split(rows, 2, axis=-1)
    pivots = np.where(values == centre, 0.0, (values - centre) / np.where(usable, errors, 1))
    return np.hstack([values, pivots])


def _imposed(estimator: Estimator, nulls: np.ndarray, *, own: bool) -> Dataset | None:
    """Return the data, changed so that the values are `nulls` in them, or None if nothing does.

    `own` says that they are the statistic's own null values, which its plugin may impose.
    """
    form, data = estimator.form, estimator.dataset
    if isinstance(estimator.given, Model):
        return None
    if form.impose_null is None:
        return shifted_to(estimator, nulls)
    if not data.can_change_groups(form.impose_null) or (not own and (form.grows or form.permuted)):
        return None
    if len(data.responses) == 1 and data.responses[0] in form.categorical:
        return _with_categories(data, form.impose_null)
    numeric = all(data.table.columns[label].dtype.kind in "biuf" for label in data.responses)
    if not numeric or (imposed := data.with_groups(form.impose_null)) is None:
        return None
    require_plain_responses(form)
    return imposed if own else shifted_to(estimator.on(imposed), nulls)


def _with_categories(data: Dataset, change: Callable[..., Any]) -> Dataset | None:
    """Return the data with a response of categories changed, by way of their codes."""
    label = data.responses[0]
    column, codes = data.table.columns[label], data.labels_by(label).codes
    if (changed := data.with_responses(codes).with_groups(change)) is None:
        return None
    examples = np.unique(codes, return_index=True)[1]
    return data.with_columns({label: column[examples[changed.table.columns[label].astype(int)]]})


def _null_values(estimator: Estimator, imposed: Dataset, stated: np.ndarray) -> np.ndarray:
    """Return the values on the `imposed` data, or the `stated` ones if only rounding differs."""
    if estimator.form.impose_null is None:
        return stated
    found = estimator.on(imposed).estimate
    alike = np.abs(found - stated) <= 1e-6 * (np.abs(estimator.estimate) + np.abs(stated))
    return np.where(alike | np.isnan(found), stated, found)
