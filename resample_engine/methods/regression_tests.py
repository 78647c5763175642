"""Tests of a linear form, which refit it to new responses that satisfy the null hypothesis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.forms import Form
from ..contract.models import Linear
from ..draws.arrangements import Flips, Orders
from ..draws.permutations import equal_clusters, swapped_rows
from ..draws.responses import BaseFit, Noise
from ..draws.schemes import NewResponse, Residual, Scheme, Wild
from ..draws.streams import generator
from ..draws.units import Units, units_of
from ..engine.problem import Problem
from ..engine.replicate import Replicator, replicate
from ..errors import InputError
from ..estimators.linear import LinearEstimator
from ..estimators.values import Values
from ..results.table import listing
from .call import Call
from .hypotheses import Hypothesis, nulls_in_words, nulls_of, side_of
from .profiles import Profile
from .resampling import noise_of, resampling_of, residual_units
from .run import Run


def tested_by(form: Form) -> str | None:
    """What a linear form's test is about: "slopes", "residuals", "normality" or some "terms"."""
    if not isinstance(form, Linear):
        return None
    return form.tested if isinstance(form.tested, str) else "terms"


@dataclass(frozen=True, eq=False)
class RegressionTest:
    """The test of a linear form. Its coefficients are tested one by one, by their robust t.

    Attributes
    ----------
    chosen
        The positions of the coefficients whose t is computed, if the statistic is their t.
    """

    hypothesis: Hypothesis
    estimator: LinearEstimator
    chosen: list[int] | None

    @classmethod
    def of(
        cls, call: Call, alternative: str | None, stand_in: Call | None, *, shuffles: bool = False
    ) -> RegressionTest:
        """`shuffles` says that a column will be shuffled, and no errors drawn from residuals."""
        reason = "a test of a regression needs all rows at once"
        tested = (stand_in or call).in_memory(reason)
        estimator = tested.estimator
        assert isinstance(estimator, LinearEstimator)
        if not estimator.of_coefficients:
            return cls(
                Hypothesis.of(call.in_memory(reason), alternative, stand_in and tested),
                estimator,
                None,
            )
        whole, shown = Hypothesis.of(tested, alternative), estimator.slopes
        estimator.check_residuals()
        with np.errstate(all="ignore"):
            t = _t_values(estimator.fit)[0, shown]
        if np.isnan(t).all():
            raise InputError(
                f"The coefficients of {estimator.form.name} have no t statistic. Look for a "
                "response that is constant or fitted exactly, or terms that are collinear."
            )
        observed, notes = t.copy(), []
        if estimator.dataset.clusters is not None and not shuffles:
            lone = estimator.fit.design.rests_on_lone[shown]
            observed[lone] = np.nan
            notes = lone_note([whole.values.names[j] for j in shown[lone]])
        # A run needs some value to compute, even if none is reported.
        computed = ~np.isnan(t if np.isnan(observed).all() else observed)
        hypothesis = replace(
            whole.only(shown.tolist()),
            observed=observed,
            estimates=whole.observed[shown],
            columns=np.where(np.isnan(observed), -1, computed.cumsum() - 1),
            notes=tuple(notes),
        )
        return cls(hypothesis, estimator, shown[computed].tolist())

    def of_nulls(self, null_value: Any) -> RegressionTest:
        """Return the test that the coefficients have these values, in place of 0."""
        hypothesis, fit = self.hypothesis, self.estimator.fit
        if self.chosen is None or null_value is None:
            return self
        nulls = nulls_of(null_value, hypothesis.values.names, 0.0)
        if not nulls.any():
            return self
        assert hypothesis.estimates is not None
        observed = (hypothesis.estimates - nulls) / fit.robust_errors[0, self.places]
        observed[np.isnan(hypothesis.observed)] = np.nan
        classical, pvalue = None, self.estimator.form.classical_pvalue
        if hypothesis.classical is not None and pvalue is not None:
            classical = np.ravel(
                pvalue(fit.only(self.places, nulls), side_of(hypothesis.alternative))
            )
        words = f"the coefficient is {nulls_in_words(nulls)}, whatever the other coefficients are"
        fields: dict[str, Any] = {"observed": observed, "classical": classical}
        return replace(self, hypothesis=replace(hypothesis, nulls=nulls, words=words, **fields))

    def profile(self, noise: Noise | None, bases: list[BaseFit] | None = None) -> Profile | None:
        """Return how the test with this `noise` depends on its null values.

        Without noise, the test draws rows of the data as they are.
        """
        estimator, estimates = self.estimator, self.hypothesis.estimates
        if self.chosen is None or estimates is None:
            return None
        errors = estimator.fit.robust_errors[0, self.places]
        profile = Profile(estimates, self.nulls, errors, pivotal=noise is None)
        if noise is None or estimator.score_statistics(self._bases) is not None:
            return profile
        return replace(profile, ratios=partial(self._ratios, noise, bases or self._bases))

    def _ratios(self, noise: Noise, bases: list[BaseFit]) -> Replicator:
        """Return the replicator of the numerators of the t values and then their denominators."""
        names = Values(tuple(map(str, range(2 * len(bases)))), False)
        tested, reported = self.estimator.giving(names, _t_terms), self.hypothesis.reported
        problem = Problem.fixed(self._call.title, tested, tested.new_responses(bases, noise))
        return replicate(problem).then(
            lambda rows: np.hstack([reported(rows[:, ::2]), reported(rows[:, 1::2])])
        )

    def as_statistic(self) -> Hypothesis:
        """The hypothesis with a form that computes the tested values on any data."""
        if self.chosen is None:
            return self.hypothesis
        finish, names = partial(_chosen_t, self.chosen), self._computed.names
        form = replace(self.estimator.form, finish=finish, names=names, standard_error=None)
        return replace(self.hypothesis, call=self._call.with_data(self.estimator.dataset, form))

    def freedman_lane(self, most: int, *, flip: bool) -> Run:
        """Rearrange the residuals of the fit under the null, add them to it, and refit."""
        data = self.estimator.dataset
        key = self._call.key()
        bases = self._bases
        # No ordering of residuals tests a mean, and none of whole groups tests a slope within them.
        of_level = any((np.abs(b.design.constant_effects @ b.removed) > 1e-6).any() for b in bases)
        # Weights give the scaled residuals unequal variances, which only a robust t allows for.
        flip = flip or (data.is_weighted and self.chosen is None)
        if flip or of_level or (data.clusters is not None and bases[0].removed.size):
            flips = Flips.of(key, Units.of(data.n, None, data.clusters), most)
            note = (
                "The test flips the signs of each group's residuals together, which is valid for "
                "groups of any sizes."
            )
            noise, notes = (
                Noise(flips.signs, flips.units, flips.count),
                [note] * (data.clusters is not None),
            )
            return self._run(noise, bases, "flipping the signs of residuals", notes=notes)
        strata = None if data.strata is None else data.strata.codes
        orders = Orders.of(
            key, residual_units(self.estimator, Units.of(data.n, strata, data.clusters)), most
        )
        noise = Noise(orders.tile, count=orders.count)
        if data.clusters is not None:
            members = equal_clusters(data.clusters, f"{self.estimator.form.name} moves residuals")
            noise = replace(noise, tile=lambda a, b: swapped_rows(members, orders.tile(a, b)))
        return self._run(noise, bases, "permuting residuals")

    def normal_errors(self) -> Run:
        """Refit to new normal errors. Drawn residuals would keep the shape under test."""
        data = self.estimator.dataset
        fit = self.estimator.fit
        key = self._call.key()
        if data.clusters is not None or data.strata is not None:
            raise InputError(
                f"{self.estimator.form.name} is tested against independent errors of one variance, "
                "so it takes neither groups= nor strata=."
            )
        spread = np.sqrt(fit.rss[0] / (data.n - fit.rank[0]))
        base = replace(BaseFit.full(fit), residuals=np.full(data.n, spread))
        return self._run(
            Noise(partial(_normal, key, data.n), Units.of(data.n)), [base], "drawing normal errors"
        )

    def bootstrap(self, scheme: Scheme, most: int) -> Run:
        """Refit to resamples under the null. Up to `most` patterns of signs are enumerated."""
        if tested_by(self.estimator.form) == "residuals" and not isinstance(scheme, Residual):
            raise InputError(
                f"The scheme '{scheme}' keeps the residuals' pattern, which is what "
                f"{self.estimator.form.name} tests. Use scheme='residual', which assumes "
                "independent rows."
            )
        call, data = self._call, self.estimator.dataset
        if isinstance(scheme, Wild) and data.clusters is not None:
            # The residuals are not adjusted for leverage (Roodman and others, 2019).
            return self._run(wild_noise(scheme, call, most), self._bases, str(scheme))
        if isinstance(scheme, NewResponse):
            return self._run(
                *noise_of(scheme, call.key(), self.estimator, self._bases), str(scheme)
            )

        def rebuild(i: int, name: str | None) -> Any:
            return self._rows_under_null(scheme, name).resample(i, altered=True)

        if self.chosen is None:
            replicator = replicate(self._rows_under_null(scheme, None))
        else:
            # Under each null the coefficients just shift, so one bootstrap of the data serves all.
            problem = resampling_of(scheme, call).problem.with_standard_errors
            shifted_t = partial(_shifted_t, self.estimator.estimate, self.chosen)
            replicator = replicate(problem).then(shifted_t)
        notes = self.estimator.cautions(units_of(data))
        if self.estimator.score_statistics(self._bases) is not None:
            notes.append(
                f"With the scheme '{scheme}', this test holds its size only if the instruments "
                "are strong. The default scheme holds it however weak they are."
            )
        run = self._hypothesis.run(replicator, rebuild, str(scheme), null=self._null, notes=notes)
        return replace(run, profile=partial(self.profile, None))

    def problem(self, noise: Noise, bases: list[BaseFit] | None = None) -> Problem[Any]:
        """The tested values, with `noise` on the residuals of `bases`, or of the null's fits."""
        tested = self.estimator
        if self.chosen is not None:
            tested = tested.giving(self._computed, _t_values)
        draws = tested.new_responses(bases or self._bases, noise)
        return Problem.fixed(self._call.title, tested, draws)

    @property
    def _call(self) -> Call:
        return self.hypothesis.call

    @property
    def _hypothesis(self) -> Hypothesis:
        """The hypothesis with its alternative settled. A t is compared by its absolute value."""
        return self.hypothesis if self.chosen is None else self.hypothesis.by_default("absolute")

    @cached_property
    def places(self) -> list[int]:
        """The positions of the reported coefficients among all of them."""
        return [self.estimator.values.names.index(name) for name in self.hypothesis.values.names]

    @property
    def nulls(self) -> np.ndarray:
        nulls = self.hypothesis.nulls
        return np.zeros(len(self.places)) if nulls is None else nulls

    @property
    def _computed(self) -> Values:
        """The values that a route gives."""
        if self.chosen is None:
            return self.hypothesis.values
        return Values(tuple(self.estimator.values.names[j] for j in self.chosen), False)

    @cached_property
    def _bases(self) -> list[BaseFit]:
        """The fit under the null hypothesis, or under each tested coefficient's."""
        fit, tested = self.estimator.fit, self.estimator.form.tested
        if self.chosen is not None:
            nulls = dict(zip(self.places, self.nulls.tolist()))
            return [self.estimator.under_null(j, nulls[j]) for j in self.chosen]
        if isinstance(tested, str):
            return [BaseFit.without(fit, None) if tested == "slopes" else BaseFit.full(fit)]
        return [BaseFit.without(fit, tested)]

    @property
    def _null(self) -> str:
        form = self.estimator.form
        if self.chosen is not None:
            usual_null = "the coefficient is 0, whatever the other coefficients are"
            return self.hypothesis.in_words(form.null) or usual_null
        usual = {"residuals": "the errors are exchangeable", "normality": "the errors are normal"}
        return self.hypothesis.in_words(form.null) or usual.get(
            str(tested_by(form)), "the tested coefficients are all 0"
        )

    def _run(self, noise: Noise, bases: list[BaseFit], how: str, notes: Sequence[str] = ()) -> Run:
        problem, hypothesis = self.problem(noise, bases), self._hypothesis
        if (scores := self.estimator.score_statistics(self._bases)) is not None:
            observed = np.append(scores, np.nan)[hypothesis.columns]
            hypothesis = replace(hypothesis, observed=observed)
        run = hypothesis.run(
            replicate(problem),
            problem.resample,
            how,
            null=self._null,
            count=noise.count,
            notes=notes,
        )
        return replace(run, profile=partial(self.profile, noise, bases))

    def _rows_under_null(self, scheme: Scheme, name: str | None) -> Problem[Any]:
        """Draws rows of data that have the null's fitted values and the full fit's residuals."""
        estimator, data = self.estimator, self.estimator.dataset
        draws = self.problem(Noise(np.arange)).draws
        column = draws.target_for(draws.base(name).responses(estimator.fit.residuals[0]))
        imposed = data.with_columns({estimator.form.target: column})
        return resampling_of(scheme, self._call.with_data(imposed, estimator.form)).problem


def wild_noise(scheme: Wild, call: Call, most: int) -> Noise:
    """Return the wild weights. Up to `most` patterns of the clusters' signs are enumerated."""
    source = call.source
    units = Units.of(source.n, None, units_of(source).clusters)
    if scheme.weights != "rademacher" or source.clusters is None:
        return Noise(scheme.multipliers(call.key(), units), units)
    flips = Flips.of(call.key(), units, most)
    return Noise(flips.signs, units, flips.count)


def lone_note(names: list[str]) -> list[str]:
    note = (
        f"No p-value is given for {listing(names)}. Each rests on a single one of the groups, as a "
        "group's own dummy or the only treated group does, so its error cannot be estimated."
    )
    return [note] if names else []


def _t_values(fit: Any) -> np.ndarray:
    return fit.coefficients / fit.robust_errors


def _t_terms(fit: Any) -> np.ndarray:
    return np.hstack([fit.coefficients, fit.robust_errors])


def _shifted_t(estimate: np.ndarray, chosen: list[int], rows: np.ndarray) -> np.ndarray:
    values, errors = np.hsplit(rows, 2)
    return ((values - estimate) / errors).take(chosen, axis=1)


def _chosen_t(chosen: list[int], fit: Any) -> np.ndarray:
    return _t_values(fit)[:, chosen]


def _normal(key: int, n: int, start: int, stop: int) -> np.ndarray:
    return np.array([generator(key, i).standard_normal(n) for i in range(start, stop)])
