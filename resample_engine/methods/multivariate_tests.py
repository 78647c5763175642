"""Freedman-Lane and wild bootstrap tests of many responses, whose residuals all move together."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..draws.responses import BaseFit, Noise, SharedNoise
from ..engine.problem import Problem
from ..engine.replicate import replicate
from ..engine.studentized import of_coefficients
from ..errors import InputError
from ..estimators.multivariate import MultivariateEstimator
from ..estimators.values import Values
from .call import Call
from .hypotheses import Hypothesis, nulls_in_words, nulls_of, side_of
from .profiles import Profile
from .regression_tests import RegressionTest, lone_note
from .run import Run


@dataclass(frozen=True, eq=False)
class MultivariateTest(RegressionTest):
    """The test of each chosen coefficient of each response. `estimator` is the shared design's."""

    @classmethod
    @np.errstate(all="ignore")
    def of_call(
        cls, call: Call, alternative: str | None, permute: Hashable, null_value: Any
    ) -> MultivariateTest:
        many = call.estimator
        assert isinstance(many, MultivariateEstimator)
        if permute not in (None, "signs"):
            raise InputError(
                f"{many.form.name} has several responses, so it is tested by permuting their "
                "residuals, or with permute='signs'. It cannot shuffle a column."
            )
        model, fit = many.model, many.fit
        model.check_residuals()
        report = model.coordinates.report
        slopes = np.flatnonzero(report[:, 0] * model.coordinates.constant == 0)
        chosen = slopes if len(slopes) else np.arange(len(report))
        places = (np.arange(len(fit.n))[:, None] * len(report) + chosen).ravel()
        hypothesis = Hypothesis.of(call, alternative).only(places.tolist())
        nulls = nulls_of(null_value, hypothesis.values.names, 0.0)
        observed = (hypothesis.observed - nulls) / fit.robust_errors.ravel()[places]
        notes = []
        if many.dataset.clusters is not None:
            lone = fit.design.rests_on_lone[chosen]
            observed[np.tile(lone, len(fit.n))] = np.nan
            notes = lone_note([model.values.names[j] for j in chosen[lone]])
        if np.isnan(observed).all() and not notes:
            raise InputError(
                f"The coefficients of {many.form.name} have no t statistic. Look for responses "
                "that are constant or fitted exactly, or terms that are collinear."
            )
        hypothesis = replace(
            hypothesis,
            observed=observed,
            estimates=hypothesis.observed,
            centre=0 * nulls,
            columns=None,
            notes=tuple(notes),
            nulls=nulls,
        )
        if nulls.any():
            words = (
                f"the coefficient is {nulls_in_words(nulls)}, whatever the other coefficients are"
            )
            classical, pvalue = None, model.form.classical_pvalue
            if hypothesis.classical is not None and pvalue is not None:
                shifted = fit.only(chosen.tolist(), nulls.reshape(len(fit.n), -1))
                classical = np.ravel(pvalue(shifted, side_of(alternative)))
            hypothesis = replace(hypothesis, words=words, classical=classical)
        return cls(hypothesis, model, chosen.tolist())

    def of_design(self) -> RegressionTest:
        """Return the test of the chosen terms alone, for questions about the design."""
        names = tuple(self.estimator.values.names[j] for j in self.chosen or ())
        terms = replace(self.hypothesis, values=Values(names, False), observed=np.zeros(len(names)))
        return RegressionTest(terms, self.estimator, self.chosen)

    @cached_property
    def _bases(self) -> list[BaseFit]:
        """The design's null fits. Their residuals are 1, to show how a scheme would scale any."""
        model, ones = self.estimator, np.ones(self.estimator.dataset.n)
        estimable = [j for j in self.chosen or () if np.isfinite(model.estimate[j])]
        return [replace(model.under_null(j), residuals=ones) for j in estimable]

    def _run(self, noise: Noise, bases: list[BaseFit], how: str, notes: Sequence[str] = ()) -> Run:
        hypothesis, many = self._hypothesis, self._call.estimator
        assert isinstance(many, MultivariateEstimator) and self.chosen is not None
        assert hypothesis.estimates is not None and hypothesis.nulls is not None
        design, names = many.fit.design.only(self.chosen), hypothesis.values.names
        directions = np.nan_to_num(design.directions)
        shares = np.nan_to_num(hypothesis.estimates - hypothesis.nulls).reshape(-1, len(directions))
        shares /= np.fmax(np.vecdot(directions, directions), 1e-300)
        residuals = many.fit.residuals[:, None] + shares[..., None] * directions
        scales = np.ones(directions.shape)
        scales[np.isfinite(self.estimator.estimate[self.chosen])] = [b.residuals for b in bases]
        draws = SharedNoise(design, residuals, scales, noise, names, many.matrix)
        tested = many.giving(hypothesis.values, *many.functions)
        problem = Problem.fixed(self._call.title, tested, draws)
        run = hypothesis.run(
            replicate(problem),
            problem.resample,
            how,
            null=self._null,
            count=noise.count,
            notes=notes,
            candidates=partial(of_coefficients, draws),
        )
        errors = many.fit.robust_errors[:, self.chosen].ravel()
        profile = Profile(hypothesis.estimates, hypothesis.nulls, errors)
        return replace(run, profile=lambda: profile)
