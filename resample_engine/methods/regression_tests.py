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
from ..draws.schemes import NewResponse, Residual, Scheme
from ..draws.streams import generator
from ..draws.units import Units
from ..errors import InputError
from ..evaluation.experiment import Experiment
from ..evaluation.linear.evaluator import LinearEvaluator
from ..evaluation.linear.responses import Base, NewResponses, Noise, t_values, target_for
from ..evaluation.linear.summed import coefficients
from ..evaluation.refitted import noise_of, residual_units
from ..evaluation.values import Values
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
        The positions of the tested coefficients, if the statistic is their t.
    """

    hypothesis: Hypothesis
    evaluator: LinearEvaluator
    chosen: list[int] | None

    @classmethod
    def of(cls, call: Call, alternative: str, stand_in: Call | None) -> RegressionTest:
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
        chosen = slopes.tolist() or list(range(len(whole.observed)))
        evaluator.check_residuals()
        with np.errstate(all="ignore"):
            observed = t_values(evaluator.fit)[0, chosen]
        if np.isnan(observed).any():
            raise InputError(
                f"The coefficients of {evaluator.form.name} have no t statistic: a coefficient and "
                "its error are both 0, as when the response is constant or is fitted exactly."
            )
        hypothesis = replace(
            whole,
            values=Values(tuple(whole.values.names[j] for j in chosen), False),
            observed=observed,
            classical=None if whole.classical is None else whole.classical[chosen],
            estimates=whole.observed[chosen],
        )
        return cls(hypothesis, evaluator, chosen)

    def as_statistic(self) -> Hypothesis:
        """The hypothesis with a form that computes the tested values on any data."""
        if self.chosen is None:
            return self.hypothesis
        finish, names = partial(_chosen_t, self.chosen), self.hypothesis.values.names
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

    def bootstrap(self, scheme: Scheme) -> Run:
        if tested_by(self.evaluator.form) == "residuals" and not isinstance(scheme, Residual):
            raise InputError(
                f"The scheme '{scheme}' keeps the residuals' pattern, which is what "
                f"{self.evaluator.form.name} tests. Use scheme='residual'."
            )
        if isinstance(scheme, NewResponse):
            return self._run(
                *noise_of(scheme, self._call.key(), self._call.binding, self._bases), str(scheme)
            )

        def rebuild(i: int, name: str | None) -> Any:
            return self._rows_under_null(scheme, name).resample(i, altered=True)

        route = (
            self._rows_under_null(scheme, None).route()
            if self.chosen is None
            else self._shifted_t(scheme)
        )
        return self.hypothesis.run(route, rebuild, str(scheme), null=self._null)

    @property
    def _call(self) -> Call:
        return self.hypothesis.call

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
        return NewResponses(self._call.title, self.evaluator, self.hypothesis.values, bases, noise)

    def _run(self, noise: Noise, bases: list[Base], how: str, **options: Any) -> Run:
        responses = self._responses(noise, bases)
        route = responses.route(
            self.evaluator.functions(False) if self.chosen is None else [t_values]
        )
        return self.hypothesis.run(route, responses.resample, how, null=self._null, **options)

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


def _chosen_t(chosen: list[int], fit: Any) -> np.ndarray:
    return t_values(fit)[:, chosen]


def _normal(key: int, n: int, start: int, stop: int) -> np.ndarray:
    return np.array([generator(key, i).standard_normal(n) for i in range(start, stop)])
