"""Tests of estimating equations: each value is tested by its score, whatever the others are."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ..caching import cached_property
from ..draws.arrangements import Flips, Orders
from ..draws.responses import Noise
from ..draws.schemes import IID, Blocks, Scheme, Wild
from ..draws.scores import NewScores
from ..draws.units import Units
from ..engine.problem import Problem
from ..engine.replicate import replicate
from ..errors import InputError
from ..estimators.equations import EquationsEstimator
from ..estimators.values import Values
from ..inference.clusters import FEWEST_CLUSTERS
from ..linalg.roots import Root
from ..linalg.scores import Score
from .call import Call
from .hypotheses import Hypothesis, nulls_in_words, nulls_of
from .inversion import few_clusters_note, inverted, noting
from .profiles import Profile
from .rearranging import rearrange
from .regression_tests import lone_note, wild_noise
from .resampling import resampling_of
from .run import Run


@dataclass(frozen=True, eq=False)
class ScoreTest:
    """The test of an `rs.Equations`.

    Attributes
    ----------
    places
        The positions of the tested values among the estimator's.
    """

    call: Call
    estimator: EquationsEstimator
    alternative: str | None
    places: list[int]
    null_value: Any = None

    @classmethod
    def of(cls, call: Call, alternative: str | None, null_value: Any = None) -> ScoreTest | None:
        """Return the test, or None if the call's statistic does not solve equations."""
        estimator = call.estimator
        if not isinstance(estimator, EquationsEstimator):
            return None
        if not call.source.in_memory:
            loaded = call.in_memory("this test of a regression needs every row")
            return cls.of(loaded, alternative, null_value)
        count, tested = len(estimator.estimate), estimator.form.tested
        if tested is not None and not all(0 <= j < count for j in tested):
            raise InputError(f"{estimator.form.name} has {count} values, but tested={tested}.")
        return cls(call, estimator, alternative, list(tested or range(count)), null_value)

    def permutation(self, permute: Hashable, most: int) -> Run:
        """Permute the null's residuals, or flip the signs of the scores, or shuffle a column."""
        if permute not in (None, "signs"):
            tested = self.estimator.giving(self.estimator.values, partial(_wald_z, self._nulls))
            hypothesis = self._wald_hypothesis
            call = replace(hypothesis.call, estimator=tested)
            return rearrange(replace(hypothesis, call=call), self.estimator.given, permute, most)
        data, key = self.estimator.dataset, self.call.key()
        if permute is None and all(score.exchangeable for score in self._scores.values()):
            strata = None if data.strata is None else data.strata.codes
            orders = Orders.of(key, Units.of(data.n, strata), most)
            return self._run(Noise(orders.tile, count=orders.count), "permuting residuals")
        flips = Flips.of(key, Units.of(data.n, None, data.clusters), most)
        return self._run(
            Noise(flips.signs, flips.units, flips.count), "flipping the signs of scores"
        )

    def bootstrap(self, scheme: Scheme | None, most: int) -> Run:
        """By default, give the scores wild weights (Kline and Santos, 2012).

        A series, or a value that rests on few clusters, is tested by its default interval.
        """
        asked, used = self.alternative, np.zeros(len(self.places), bool)
        test = replace(self, alternative=None) if asked == "interval" else self
        if scheme is None or isinstance(scheme, Wild):
            noise = wild_noise(scheme or Wild(), self.call, most)
            run = test._run(noise, str(scheme or Wild()))
        else:
            run = test._studentized(scheme)
        if asked == "interval" or (asked is None and isinstance(scheme, Blocks)):
            used[:] = True
        elif asked is None and not isinstance(scheme, Wild):
            used |= self._rests_on_few_clusters() & ~np.isnan(self.estimator.estimate[self.places])
            names = [self.estimator.values.names[j] for j in self.places]
            run = noting(run, few_clusters_note(names, used))
        if not (used := used & ~np.isnan(self.estimator.estimate[self.places])).any():
            return run
        drawn = IID if scheme is None or isinstance(scheme, Wild) else scheme
        return inverted(run, self.call, drawn, self._nulls, used=used, places=self.places)

    def _run(self, noise: Noise, how: str) -> Run:
        scores = self._scores
        with np.errstate(all="ignore"):
            observed = np.array(
                [scores[j].observed if j in scores else np.nan for j in self.places]
            )
        if np.isnan(observed).all():
            raise InputError(
                f"The values of {self.estimator.form.name} have no score statistic: the equations "
                "have no solution under the null hypothesis, or they fit every row exactly."
            )
        computed = [j for j, z in zip(self.places, observed) if not np.isnan(z)]
        columns = np.array([computed.index(j) if j in computed else -1 for j in self.places])
        hypothesis = replace(self._hypothesis(observed), columns=columns)
        if (design := self.estimator.cluster_design) is not None:
            lone = design.rests_on_one[self.places]
            hypothesis = replace(
                hypothesis,
                observed=np.where(lone, np.nan, observed),
                columns=np.where(lone, -1, columns),
                notes=tuple(lone_note(list(compress(hypothesis.values.names, lone)))),
            )
        draws = NewScores([scores[j] for j in computed], noise)
        problem = Problem.fixed(self.call.title, self.estimator, draws)
        replicator = replicate(problem).then(hypothesis.reported)
        run = replace(hypothesis, columns=None).run(
            replicator, problem.resample, how, null=self._null, count=noise.count
        )
        return replace(run, profile=self._profile)

    @np.errstate(all="ignore")
    def _profile(self, *, pivotal: bool = False) -> Profile:
        estimator = self.estimator
        each = estimator.estimate, self._nulls, estimator.root.standard_errors()
        estimates, nulls, errors = (values[self.places] for values in each)
        return Profile(estimates, nulls, errors, pivotal, local=True)

    def _studentized(self, scheme: Scheme) -> Run:
        """Draw the data as they are, and compare each value's distance from its estimate."""
        problem = resampling_of(scheme, self.call).problem
        shifted = partial(_shifted_z, self.estimator.estimate, self.places)
        replicator = replicate(problem.with_standard_errors).then(shifted)
        hypothesis = replace(self._wald_hypothesis, columns=None)
        if isinstance(scheme, Blocks):
            hypothesis = replace(hypothesis, classical=None)
        run = hypothesis.run(replicator, problem.resample, str(scheme), null=self._null)
        return replace(run, profile=partial(self._profile, pivotal=True))

    def _hypothesis(self, observed: np.ndarray) -> Hypothesis:
        whole = Hypothesis.of(self.call, self.alternative)
        some = whole.only(self.places)
        values = Values(some.values.names, whole.values.scalar)
        centre = np.zeros(len(observed))
        if not np.array_equal(self._nulls, self.estimator.null_values()):
            some = replace(some, classical=None, nulls=self._nulls[self.places], words=self._null)
        return replace(
            some, values=values, observed=observed, centre=centre, estimates=some.observed
        )

    @property
    def _wald_hypothesis(self) -> Hypothesis:
        with np.errstate(all="ignore"):
            return self._hypothesis(_wald_z(self._nulls, self.estimator.root)[self.places])

    @cached_property
    def _scores(self) -> dict[int, Score]:
        defined = [j for j in self.places if not np.isnan(self.estimator.estimate[j])]
        return {j: self.estimator.score(j, self._nulls[j]) for j in defined}

    @cached_property
    def _nulls(self) -> np.ndarray:
        """Each of the estimator's values under its null hypothesis."""
        nulls, names = self.estimator.null_values(), self.estimator.values.names
        tested = [names[j] for j in self.places]
        nulls[self.places] = nulls_of(self.null_value, tested, nulls[self.places])
        return nulls

    @property
    def _null(self) -> str:
        others = ", whatever the other coefficients are" * (len(self.estimator.root.theta) > 1)
        return f"the coefficient is {nulls_in_words(self._nulls[self.places])}{others}"

    def _rests_on_few_clusters(self) -> np.ndarray | bool:
        clusters, design = self.estimator.dataset.clusters, self.estimator.cluster_design
        if clusters is None or design is None:
            return clusters is not None and clusters.count < FEWEST_CLUSTERS
        with np.errstate(all="ignore"):
            return design.effective_clusters[self.places] < FEWEST_CLUSTERS - 1e-6


def _wald_z(nulls: np.ndarray, root: Root) -> np.ndarray:
    return (root.values() - nulls) / root.standard_errors()


def _shifted_z(estimate: np.ndarray, places: list[int], rows: np.ndarray) -> np.ndarray:
    values, errors = np.hsplit(rows, 2)
    return ((values - estimate) / errors).take(places, axis=1)
