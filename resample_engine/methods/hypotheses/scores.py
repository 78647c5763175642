"""Tests of estimating equations: each value is tested by its score, whatever the others are."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...caching import cached_property
from ...draws.arrangements import Orders
from ...draws.responses import Noise
from ...draws.schemes import IID, Scheme, Wild
from ...draws.scores import NewScores
from ...draws.units import Units
from ...engine.problem import Problem
from ...errors import InputError
from ...estimators.equations import EquationsEstimator
from ...inference.clusters import FEWEST_CLUSTERS
from ...linalg.roots import Root
from ...linalg.scores import Score
from ..call import Call
from .coefficients import CoefficientTest, random_signs, wild_weights
from .options import Options, nulls_in_words
from .rearranging import rearrange
from .run import Profile, TestRun


class ScoreTest(CoefficientTest):
    """The tests of an `rs.Equations`."""

    estimator: EquationsEstimator
    usual_alternative = "two-sided"

    def __init__(self, call: Call, options: Options, stand_in: Call | None = None) -> None:
        super().__init__(call, options)
        count, tested = len(self.estimator.estimate), self.estimator.form.tested
        if tested is not None and not all(0 <= j < count for j in tested):
            raise InputError(f"{self.estimator.form.name} has {count} values, but tested={tested}.")
        self.places = np.array(tested or range(count))
        if options.bootstraps and not options.chosen:
            self.options = options._replace(scheme=Wild())

    def permutation(self) -> TestRun:
        """Permute the null's residuals, or flip the signs of the scores, or shuffle a column."""
        call, options, estimator = self.call, self.options, self.estimator
        if options.shuffles:
            self.check_own_null()
            hypothesis = self.hypothesis(self.wald)
            tested = estimator.giving(estimator.values, partial(_wald_z, estimator.null_values()))
            fields: Any = {"call": replace(call, estimator=tested), "columns": self.places}
            return rearrange(replace(hypothesis, **fields), estimator.given, options)
        if options.permute is None and all(score.exchangeable for score in self._scores.values()):
            strata = None if call.source.strata is None else call.source.strata.codes
            orders = Orders.of(call.key(), Units.of(call.source.n, strata), options.most)
            return self._run(Noise(orders.tile, count=orders.count), "permuting residuals")
        return self._run(random_signs(call, options.most), "flipping the signs of scores")

    def drawn(self) -> TestRun:
        """By default, give the scores wild weights (Kline and Santos, 2012)."""
        if (wild := self.options.wild) is None:
            return self.studentized()
        return self._run(wild_weights(wild, self.call, self.options.most), str(wild))

    @property
    def interval_scheme(self) -> Scheme:
        """Equations have no residuals for a wild bootstrap of their roots."""
        return IID if self.options.wild else self.options.scheme

    def rests_on_one(self) -> np.ndarray | bool:
        design = self.estimator.cluster_design
        return design is not None and design.rests_on_one[self.places]

    @np.errstate(all="ignore")
    def rests_on_few(self, places: np.ndarray) -> np.ndarray | bool:
        clusters, design = self.call.source.clusters, self.estimator.cluster_design
        if design is None:
            return clusters is not None and clusters.count < FEWEST_CLUSTERS
        return design.effective_clusters[places] < FEWEST_CLUSTERS - 1e-6

    def scores_of_copies(self) -> list[Score] | None:
        scores: Any = [*map(self.estimator.score_of_copies, self.places, self.nulls)]
        return None if None in scores else scores

    @property
    def null(self) -> str:
        alone = len(self.estimator.root.theta) == 1
        return f"the coefficient is {nulls_in_words(self.nulls)}" if alone else super().null

    def profile(self, **shortcuts: Any) -> Profile:
        return super().profile(local=True, **shortcuts)

    @cached_property
    def _scores(self) -> dict[int, Score]:
        """The score under the null hypothesis of each value that is defined, by its place."""
        nulls, estimate = zip(self.places.tolist(), self.nulls), self.estimator.estimate
        return {j: self.estimator.score(j, null) for j, null in nulls if not np.isnan(estimate[j])}

    def _run(self, noise: Noise, how: str) -> TestRun:
        scores = self._scores
        with np.errstate(all="ignore"):
            z = np.array([scores[j].observed if j in scores else np.nan for j in self.places])
        if not (computed := ~np.isnan(z)).any():
            raise InputError(
                f"The values of {self.estimator.form.name} have no score statistic: the equations "
                "have no solution under the null hypothesis, or they fit every row exactly."
            )
        draws = NewScores([scores[j] for j in self.places[computed]], noise)
        problem = Problem.fixed(self.call.title, self.estimator, draws)
        return self.hypothesis(z, computed).run_of(
            problem, how, null=self.null, profile=self.profile
        )


def _wald_z(nulls: np.ndarray, root: Root) -> np.ndarray:
    return (root.values() - nulls) / root.standard_errors()
