"""Tests of a linear form, which refit it to new responses that satisfy the null hypothesis."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...caching import cached_property
from ...draws.arrangements import Orders
from ...draws.permutations import equal_clusters, movable, swapped_rows
from ...draws.responses import BaseFit, NewResponses, Noise
from ...draws.schemes import NewResponse, Residual, Scheme
from ...draws.streams import generator
from ...draws.units import Units
from ...engine.problem import Problem
from ...engine.replicate import replicate
from ...errors import InputError
from ...estimators.linear import LinearEstimator
from ..call import Call
from ..resampling import noise_of, resampling_of, residual_units
from .base import Hypothesis, Test, in_words
from .coefficients import random_signs, wild_weights
from .inversion import by_interval
from .options import Options, tested_by
from .rearranging import rearrange
from .run import Profile, TestRun

NO_NOISE = Noise(np.arange)
"""It stands in where new responses are made from the fit's own residuals, and none are drawn."""


class Refitting(Test):
    """A test that adds noise to the least-squares fits under its null hypotheses, and refits.

    Attributes
    ----------
    model
        The regression that is refitted.
    """

    model: LinearEstimator

    @cached_property
    def bases(self) -> list[BaseFit]:
        """The fit under the null hypothesis, or under each tested coefficient's."""
        raise NotImplementedError

    def refitted(self, noise: Noise, bases: list[BaseFit], how: str, *notes: str) -> TestRun:
        """Return the test that puts `noise` on the residuals of `bases`."""
        raise NotImplementedError

    def freedman_lane(self, *, flip: bool = False) -> TestRun:
        """Rearrange the residuals of the fit under the null, add them to it, and refit."""
        data, bases, most = self.model.dataset, self.bases, self.options.most
        # No ordering of residuals tests a mean, and none of whole groups tests a slope within them.
        flip |= any((np.abs(b.design.constant_effects @ b.removed) > 1e-6).any() for b in bases)
        flip |= data.clusters is not None and bases[0].removed.size > 0
        if flip or self.options.permute == "signs":
            note = (
                "The test flips the signs of each group's residuals together, which is valid for "
                "groups of any sizes."
            )
            noise, notes = random_signs(self.call, most), [note] * (data.clusters is not None)
            return self.refitted(noise, bases, "flipping the signs of residuals", *notes)
        orders = Orders.of(self.call.key(), residual_units(self.model, movable(data)), most)
        noise = Noise(orders.tile, count=orders.count)
        if data.clusters is not None:
            members = equal_clusters(data.clusters, f"{self.model.form.name} moves residuals")
            noise = replace(noise, tile=lambda a, b: swapped_rows(members, orders.tile(a, b)))
        return self.refitted(noise, bases, "permuting residuals")

    def with_new_responses(self, scheme: NewResponse) -> TestRun:
        """Draw the residuals of the fit under the null, or give them wild weights, and refit."""
        if (wild := self.options.wild) and self.model.dataset.clusters is not None:
            # The residuals are not adjusted for leverage (Roodman and others, 2019).
            noise = wild_weights(wild, self.call, self.options.most)
            return self.refitted(noise, self.bases, str(scheme))
        return self.refitted(
            *noise_of(scheme, self.call.key(), self.model, self.bases), str(scheme)
        )

    def drawing_rows(self, scheme: Scheme, responses: NewResponses, name: Any) -> Problem[Any]:
        """Draw rows of data that have the null's fitted values and the full fit's residuals."""
        model = self.model
        column = responses.target_for(responses.base(name).responses(model.fit.residuals[0]))
        imposed = model.dataset.with_columns({model.form.target: column})
        return resampling_of(scheme, self.call.with_data(imposed, model.form)).problem


class FitTest(Refitting):
    """The tests of a function of a fit, such as F or R², which has one null hypothesis."""

    def __init__(self, call: Call, options: Options, stand_in: Call | None) -> None:
        super().__init__(call, options, stand_in)
        self.model = (stand_in or call).estimator  # type: ignore[assignment]
        self.about = tested_by(self.model.form)

    def permutation(self) -> TestRun:
        self.check_own_null()
        if self.about == "normality":
            return self._of_normal_errors()
        if self.options.shuffles:
            return rearrange(self._hypothesis, self.estimator.given, self.options)
        # Weights give the scaled residuals unequal variances, which only a robust t allows for.
        return self.freedman_lane(flip=self.model.dataset.is_weighted)

    def bootstrap(self) -> TestRun:
        options, scheme, model = self.options, self.options.scheme, self.model
        if options.alternative == "interval" or options.null_value is not None:
            return by_interval(self.call, options._replace(scheme=options.interval_scheme))
        if self.about == "normality":
            return self._of_normal_errors()
        if self.about == "residuals" and scheme != Residual():
            raise InputError(
                f"The scheme '{scheme}' keeps the residuals' pattern, which is what "
                f"{model.form.name} tests. Use scheme='residual', which assumes independent rows."
            )
        if options.new_responses:
            run = self.with_new_responses(options.new_responses)
        else:
            rows = self.drawing_rows(scheme, model.new_responses(self.bases, NO_NOISE), None)
            rebuild, notes = partial(rows.resample, altered=True), model.cautions(rows.draws.units)
            run = self._hypothesis.run(
                replicate(rows), rebuild, str(scheme), null=self._null, notes=notes
            )
        estimator = self.estimator
        return replace(run, profile=partial(Profile, estimator.estimate, estimator.null_values()))

    @cached_property
    def bases(self) -> list[BaseFit]:
        fit, tested = self.model.fit, self.model.form.tested
        if self.about in ("residuals", "normality"):
            return [BaseFit.full(fit)]
        return [BaseFit.without(fit, None if isinstance(tested, str) else tested)]

    def refitted(self, noise: Noise, bases: list[BaseFit], how: str, *notes: str) -> TestRun:
        problem = Problem.fixed(self.call.title, self.model, self.model.new_responses(bases, noise))
        return self._hypothesis.run_of(problem, how, null=self._null, notes=notes)

    @property
    def _hypothesis(self) -> Hypothesis:
        options = self.options
        return Hypothesis.of(self.call, options.alternative, self.stand_in).under(options)

    @property
    def _null(self) -> str:
        usual = {"residuals": "the errors are exchangeable", "normality": "the errors are normal"}
        own = in_words(self.model.form.null, self.model)
        return own or usual.get(str(self.about), "the tested coefficients are all 0")

    def _of_normal_errors(self) -> TestRun:
        """Refit to new normal errors. Drawn residuals would keep the shape under test."""
        data, fit, name = self.model.dataset, self.model.fit, self.model.form.name
        if self.options.permute is not None:
            raise InputError(f"{name} is tested by simulating normal errors. Leave out permute=.")
        if data.clusters is not None or data.strata is not None:
            raise InputError(
                f"{name} is tested against independent errors of one variance, so it takes neither "
                "groups= nor strata=."
            )
        spread = np.sqrt(fit.rss[0] / (data.n - fit.rank[0]))
        base = replace(self.bases[0], residuals=np.full(data.n, spread))
        noise = Noise(partial(_normal, self.call.key(), data.n), Units.of(data.n))
        return self.refitted(noise, [base], "drawing normal errors")


def _normal(key: int, n: int, start: int, stop: int) -> np.ndarray:
    return np.array([generator(key, i).standard_normal(n) for i in range(start, stop)])
