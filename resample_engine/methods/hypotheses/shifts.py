"""Null hypotheses that hold once the first sample is shifted."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...contract.forms import Moments
from ...data.dataset import Dataset
from ...engine.problem import Problem
from ...engine.replicate import replicate
from ...errors import InputError
from ...estimators.base import Estimator
from ...estimators.values import Values
from ..call import Call, require_plain_responses
from .base import Hypothesis
from .options import Options, nulls_in_words, nulls_of
from .run import Profile


@dataclass(frozen=True, eq=False)
class Location:
    """A statistic that moves one for one with the first sample, or the t of such a statistic.

    Means, quantiles and their differences do. To test that one of them is θ is to take θ from the
    first sample, and then to test that it is 0.

    Attributes
    ----------
    sign
        It is -1 if the statistic falls as the first sample rises.
    """

    call: Call
    sign: int

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, call: Call) -> Location | None:
        """Return the location, or None if the statistic is something else."""
        call = call.at_hand("shifting a sample needs all rows at once")
        estimator = call.estimator
        if (samples := _samples(estimator)) is None:
            return None
        spread, start = _spread(samples[0]), _measure(estimator)
        start = np.where(np.isnan(estimator.estimate), np.nan, start)
        # Each column gets a shift of its own, to show that it moves its own value alone.
        shifts = np.outer([0.37, -1.3], spread * np.linspace(1, 2, len(spread)))
        try:
            moved = [_measure(estimator.on(estimator.dataset.shifted(each))) for each in shifts]
        except Exception:  # A user's function may refuse shifted data in any way.
            return None
        slopes = ((moved - start) / shifts)[:, ~np.isnan(start)]
        signs = [sign for sign in (1, -1) if np.allclose(slopes, sign, rtol=1e-6)]
        return cls(call, signs[0]) if signs else None

    @property
    def is_t(self) -> bool:
        return self.call.estimator.form.t_of is not None

    @property
    def own_nulls(self) -> np.ndarray:
        estimator = self.call.estimator
        return np.full(len(estimator.estimate), estimator.form.mu * self.is_t, float)

    def hypothesis(self, options: Options) -> Hypothesis:
        """Return the hypothesis that the location has its null value, on data shifted to 0."""
        call, own, alternative = self.call, self.own_nulls, options.alternative
        estimator, data = call.estimator, call.estimator.dataset
        nulls = nulls_of(options.null_value, estimator.values.names, own)
        if np.array_equal(nulls, own):
            return replace(Hypothesis.of(call, alternative), nulls=nulls)
        require_plain_responses(estimator.form)
        shift = self.sign * (nulls - own)
        moved = copy.copy(data.shifted(-shift))
        vars(moved)["request"] = replace(data.request, mu=data.request.mu + shift)
        hypothesis = replace(Hypothesis.of(call.with_data(moved), alternative), nulls=nulls)
        what = estimator.form.name
        if self.is_t:
            what = f"the {'difference' if estimator.n_groups > 1 else 'mean'} that {what} tests"
            return replace(hypothesis, words=f"{what} is {nulls_in_words(nulls)}")
        words = f"{what} is {nulls_in_words(nulls)}"
        return replace(hypothesis, words=words, observed=estimator.estimate, offset=nulls)

    def profile(self, hypothesis: Hypothesis, problem: Problem[Any] | None) -> Profile:
        """Return the profile of the test that counts the statistic itself.

        The draws of `problem` rearrange the shifted data. Without one, the test draws from data
        whose location is 0, which are the same for every null value.
        """
        estimator, nulls = self.call.estimator, hypothesis.nulls
        form = estimator.form
        profile = Profile(estimator.estimate, self.own_nulls if nulls is None else nulls)
        if form.t_of is not None:
            estimates, errors = _measure(estimator) + form.mu, _measure(estimator, 1)
            profile = replace(profile, estimates=estimates, errors=errors)
        if problem is None:
            return replace(profile, pivotal=form.impose_null is None)
        if not (isinstance(form, Moments) and self._has_linear_features()):
            return profile
        if form.t_of is None:
            return replace(profile, linear=form.order == 1)
        return replace(profile, ratios=partial(replicate, _with_terms(problem, form.t_of)))

    def _has_linear_features(self) -> bool:
        estimator = self.call.estimator
        if estimator.form.features is None:
            return True
        data = estimator.dataset
        step = _spread(data.table.numbers(data.responses)).max()
        low, high = (estimator.read(data.shifted(each).table) for each in (-step, step))
        return np.allclose(low + high, 2 * estimator.matrix, 1e-9, 1e-9 * np.abs(high - low).max())


def _measure(estimator: Estimator, term: int = 0) -> np.ndarray:
    """Return the estimate or, for a t statistic, its numerator (0) or its denominator (1)."""
    if (terms := estimator.form.t_of) is None:
        return estimator.estimate
    return estimator.shaped(estimator.on_all_rows(estimator.adapted(terms[term])))


def _with_terms(problem: Problem[Any], functions: tuple[Callable[..., Any], ...]) -> Problem[Any]:
    """Return the problem whose values are the numerators of a t and then its denominators."""
    estimator = problem.estimator
    names = Values(tuple(map(str, range(2 * len(estimator.values.names)))), False)
    return replace(problem, estimator=estimator.giving(names, partial(_side_by_side, functions)))


def _side_by_side(functions: tuple[Callable[..., Any], ...], *arguments: Any) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*(function(*arguments) for function in functions)))


@np.errstate(all="ignore")
def shifted_to(estimator: Estimator, targets: np.ndarray) -> Dataset | None:
    """Shift each response of the first sample until the values are `targets`, by the secant method.

    Return None if no shift does that.
    """
    dataset, samples = estimator.dataset, _samples(estimator)
    undefined = ~np.isfinite(estimator.estimate)  # A constant column's t, which no shift changes.
    if samples is None or undefined.all():
        return None

    def at(shift: np.ndarray) -> np.ndarray:
        return np.where(undefined, 0, estimator.on(dataset.shifted(shift)).estimate - targets)

    (first, other), spread = samples, _spread(samples[0])
    last = np.where(undefined, 0, estimator.estimate - targets)
    guess = (other.mean(axis=0)[: len(last)] if other.size else 0) - first.mean(axis=0)
    before, shift = np.zeros(len(last)), np.where(guess == 0, spread, guess)
    size = np.abs([at(spread / 8) - last, last - at(-spread / 8)]).max(axis=0)
    if not (undefined | (size > 1e-11 * np.abs(estimator.estimate))).all():
        return None
    for _ in range(60):
        value = at(shift)
        moving = np.abs(value) > 1e-7 * size
        if not moving.any():
            # A statistic that stays at its target, such as a count at 0, has no null there.
            nearby = np.abs([at(shift + spread / 8), at(shift - spread / 8)])
            crosses = (undefined | (nearby > 1e-4 * size)).all()
            return dataset.shifted(np.where(undefined, guess, shift)) if crosses else None
        step = np.where(moving, value * (shift - before) / (value - last), 0)
        if not np.isfinite(value + step).all():
            break
        before, shift, last = shift, shift - step, value
    return None


def _samples(estimator: Estimator) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the first sample's responses and the others', if the first has one for each value."""
    dataset = estimator.dataset
    try:
        columns = dataset.table.numbers(dataset.responses)
    except InputError:  # Labels cannot be shifted.
        return None
    if dataset.by is None and dataset.request.together:
        first, other = np.hsplit(columns, [columns.shape[1] // dataset.n_paired])
    else:
        chosen = np.ones(dataset.n, bool) if dataset.by is None else dataset.by.codes == 0
        first, other = columns[chosen], columns[~chosen]
    return (first, other) if first.shape[1] == len(estimator.estimate) else None


def _spread(columns: np.ndarray) -> np.ndarray:
    spread = np.maximum(np.ptp(columns, axis=0), 1e-6 * np.abs(columns).max(axis=0))
    return np.where(spread == 0, 1, spread)
