"""Tests of a linear form, which refit it to new responses that satisfy the null hypothesis."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.forms import Form
from ..contract.models import Linear
from ..data.dataset import Dataset
from ..draws.arrangements import Flips, Orders
from ..draws.permutations import equal_clusters, swapped_rows
from ..draws.schemes import NewResponse, Residual, Scheme, Wild
from ..draws.streams import generator
from ..draws.units import Units
from ..errors import InputError
from ..evaluation.experiment import Experiment
from ..evaluation.linear.evaluator import LinearEvaluator
from ..evaluation.linear.responses import Base, NewResponses, Noise, t_values, target_for
from ..evaluation.linear.summed import coefficients
from ..evaluation.refitted import noise_of, residual_units
from ..evaluation.reweighted import units_of
from ..evaluation.routes import Route
from ..evaluation.values import Values
from ..results.table import listing
from ..scheduler import Runner
from .call import Call
from .experiments import experiment_of
from .hypotheses import Hypothesis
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
    evaluator: LinearEvaluator
    chosen: list[int] | None

    @classmethod
    def of(
        cls, call: Call, alternative: str | None, stand_in: Call | None, *, shuffles: bool = False
    ) -> RegressionTest:
        """`shuffles` says that a column will be shuffled, and no errors drawn from residuals."""
        reason = "a test of a regression needs all rows at once"
        tested = (stand_in or call).loaded(reason)
        evaluator = tested.binding.evaluator
        assert isinstance(evaluator, LinearEvaluator)
        if evaluator.form.finish is not coefficients:
            return cls(
                Hypothesis.of(call.loaded(reason), alternative, stand_in and tested),
                evaluator,
                None,
            )
        whole, coordinates = Hypothesis.of(tested, alternative), evaluator.coordinates
        slopes = np.flatnonzero(coordinates.report[:, 0] * coordinates.constant == 0)
        shown = slopes if len(slopes) else np.arange(len(whole.observed))
        evaluator.check_residuals()
        with np.errstate(all="ignore"):
            t = t_values(evaluator.fit)[0, shown]
        if np.isnan(t).all():
            raise InputError(
                f"The coefficients of {evaluator.form.name} have no t statistic. Look for a "
                "response that is constant or fitted exactly, or terms that are collinear."
            )
        observed, notes = t.copy(), []
        if evaluator.dataset.clusters is not None and not shuffles:
            lone = evaluator.fit.design.rests_on_lone[shown]
            observed[lone] = np.nan
            notes = _lone_note([whole.values.names[j] for j in shown[lone]])
        # A run needs some value to compute, even if none is reported.
        computed = ~np.isnan(t if np.isnan(observed).all() else observed)
        hypothesis = replace(
            whole.only(shown.tolist()),
            observed=observed,
            estimates=whole.observed[shown],
            columns=np.where(np.isnan(observed), -1, computed.cumsum() - 1),
            notes=tuple(notes),
        )
        return cls(hypothesis, evaluator, shown[computed].tolist())

    def as_statistic(self) -> Hypothesis:
        """The hypothesis with a form that computes the tested values on any data."""
        if self.chosen is None:
            return self.hypothesis
        finish, names = partial(_chosen_t, self.chosen), self._computed.names
        form = replace(self.evaluator.form, finish=finish, names=names, standard_error=None)
        return replace(self.hypothesis, call=self._call.with_data(self.evaluator.dataset, form))

    def freedman_lane(self, most: int, *, flip: bool) -> Run:
        """Rearrange the residuals of the fit under the null, add them to it, and refit."""
        data = self.evaluator.dataset
        key = self._call.key()
        bases = self._bases
        # No ordering of residuals tests a mean, and none of whole groups tests a slope within them.
        of_level = any((np.abs(b.design.constant_effects @ b.removed) > 1e-6).any() for b in bases)
        if flip or of_level or (data.clusters is not None and bases[0].removed.size):
            flips = Flips.of(key, Units.of(data.n, None, data.clusters), most)
            note = (
                "The residuals of each group change sign together, which suits groups of any sizes."
            )
            noise, notes = Noise(flips.signs, flips.units), [note] * (data.clusters is not None)
            return self._run(
                noise, bases, "flipping the signs of residuals", count=flips.count, notes=notes
            )
        strata = None if data.strata is None else data.strata.codes
        orders = Orders.of(
            key, residual_units(self.evaluator, Units.of(data.n, strata, data.clusters)), most
        )
        noise = Noise(orders.tile)
        if data.clusters is not None:
            members = equal_clusters(data.clusters, f"{self.evaluator.form.name} moves residuals")
            noise = Noise(lambda start, stop: swapped_rows(members, orders.tile(start, stop)))
        return self._run(noise, bases, "permuting residuals", count=orders.count)

    def normal_errors(self) -> Run:
        """Refit to new normal errors. Drawn residuals would keep the shape under test."""
        data = self.evaluator.dataset
        fit = self.evaluator.fit
        key = self._call.key()
        if data.clusters is not None or data.strata is not None:
            raise InputError(
                f"{self.evaluator.form.name} is tested against independent errors of one variance, "
                "so it takes neither groups= nor strata=."
            )
        spread = np.sqrt(fit.rss[0] / (data.n - fit.rank[0]))
        base = replace(Base.full(fit), residuals=np.full(data.n, spread))
        return self._run(
            Noise(partial(_normal, key, data.n), Units.of(data.n)), [base], "drawing normal errors"
        )

    def bootstrap(self, scheme: Scheme, most: int) -> Run:
        """Refit to resamples under the null. Up to `most` patterns of signs are enumerated."""
        if tested_by(self.evaluator.form) == "residuals" and not isinstance(scheme, Residual):
            raise InputError(
                f"The scheme '{scheme}' keeps the residuals' pattern, which is what "
                f"{self.evaluator.form.name} tests. Use scheme='residual', which assumes "
                "independent rows."
            )
        call, data = self._call, self.evaluator.dataset
        if isinstance(scheme, Wild) and data.clusters is not None:
            # The residuals are not adjusted for leverage (Roodman and others, 2019).
            noise, count = wild_noise(scheme, call, most)
            return self._run(noise, self._bases, str(scheme), count=count)
        if isinstance(scheme, NewResponse):
            return self._run(*noise_of(scheme, call.key(), call.binding, self._bases), str(scheme))

        def rebuild(i: int, name: str | None) -> Any:
            return self._rows_under_null(scheme, name).resample(i, altered=True)

        route = (
            self._rows_under_null(scheme, None).route()
            if self.chosen is None
            else self._shifted_t(scheme)
        )
        return self._hypothesis.run(route, rebuild, str(scheme), null=self._null)

    def t_route(self, noise: Noise) -> Route:
        """Return the route to each coefficient's t, with `noise` on its null fit's residuals."""
        return self._responses(noise, self._bases).route([t_values])

    @property
    def _call(self) -> Call:
        return self.hypothesis.call

    @property
    def _hypothesis(self) -> Hypothesis:
        """The hypothesis with its alternative settled. A t is compared by its absolute value."""
        return self.hypothesis if self.chosen is None else self.hypothesis.by_default("absolute")

    @property
    def _computed(self) -> Values:
        """The values that a route gives."""
        if self.chosen is None:
            return self.hypothesis.values
        return Values(tuple(self.evaluator.values.names[j] for j in self.chosen), False)

    @cached_property
    def _bases(self) -> list[Base]:
        """The fit under the null hypothesis, or under each tested coefficient's."""
        fit, tested = self.evaluator.fit, self.evaluator.form.tested
        if self.chosen is not None:
            return [Base.without(fit, [j], fit.design.only([j])) for j in self.chosen]
        if isinstance(tested, str):
            return [Base.without(fit, None) if tested == "slopes" else Base.full(fit)]
        return [Base.without(fit, tested)]

    @property
    def _null(self) -> str:
        form = self.evaluator.form
        if self.chosen is not None:
            usual_null = "the coefficient is 0, whatever the other terms' are"
            return self.hypothesis.in_words(form.null) or usual_null
        usual = {"residuals": "the errors are exchangeable", "normality": "the errors are normal"}
        return self.hypothesis.in_words(form.null) or usual.get(
            str(tested_by(form)), "the tested coefficients are all 0"
        )

    def _responses(self, noise: Noise, bases: list[Base]) -> NewResponses:
        return NewResponses(self._call.title, self.evaluator, self._computed, bases, noise)

    def _run(self, noise: Noise, bases: list[Base], how: str, **options: Any) -> Run:
        responses = self._responses(noise, bases)
        route = responses.route(
            self.evaluator.functions(False) if self.chosen is None else [t_values]
        )
        return self._hypothesis.run(route, responses.resample, how, null=self._null, **options)

    def _rows_under_null(self, scheme: Scheme, name: str | None) -> Experiment:
        """Draws rows of data that have the null's fitted values and the full fit's residuals."""
        evaluator, data = self.evaluator, self.evaluator.dataset
        in_place = self._responses(Noise(lambda *_: np.arange(data.n)[None]), self._bases)
        base = replace(in_place.base(name), residuals=evaluator.fit.residuals[0])
        column = target_for(evaluator, in_place.responses(base, 0, 1)[0])
        imposed = Dataset(data.table.with_columns({evaluator.form.target: column}), data.request)
        return experiment_of(scheme, self._call.with_data(imposed, evaluator.form))

    def _shifted_t(self, scheme: Scheme) -> Any:
        """Under each null the coefficients just shift, so one bootstrap of the data serves all."""
        with_errors = experiment_of(scheme, self._call).route(True)
        estimate = self._call.binding.estimate

        def route(runner: Runner, start: int, stop: int) -> np.ndarray:
            values, errors = np.hsplit(with_errors(runner, start, stop), 2)
            with np.errstate(all="ignore"):
                return ((values - estimate) / errors).take(self.chosen or [], axis=1)

        return route


def wild_noise(scheme: Wild, call: Call, most: int) -> tuple[Noise, int | None]:
    """Return the wild weights, and the number of patterns if clusters' signs are enumerated."""
    data = call.binding.data
    units = Units.of(data.n, None, units_of(data)[0].clusters)
    if scheme.weights != "rademacher" or data.clusters is None:
        return Noise(scheme.multipliers(call.key(), units), units), None
    flips = Flips.of(call.key(), units, most)
    return Noise(flips.signs, units), flips.count


def _lone_note(names: list[str]) -> list[str]:
    note = (
        f"No p-value is given for {listing(names)}: each rests on a single one of the groups, as "
        "a group's own dummy or the only treated group does, so the others cannot show its error."
    )
    return [note] if names else []


def _chosen_t(chosen: list[int], fit: Any) -> np.ndarray:
    return t_values(fit)[:, chosen]


def _normal(key: int, n: int, start: int, stop: int) -> np.ndarray:
    return np.array([generator(key, i).standard_normal(n) for i in range(start, stop)])
