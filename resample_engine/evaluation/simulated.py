"""Replicates on data that a user's function simulates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.forms import Form
from ..contract.functions import Function
from ..data.dataset import Request
from ..data.reading import is_one_sample, is_samples, read
from ..draws.streams import generator
from ..errors import InputError
from .binding import evaluator_of
from .evaluator import AS_GIVEN
from .experiment import Experiment
from .linear.coordinates import Regression
from .linear.evaluator import LinearEvaluator
from .routes import Route, along, one_by_one, with_second_look
from .tally import Tally, group_sums


@dataclass(frozen=True, eq=False)
class Simulated(Experiment):
    """The values of `form` on `simulate(rng)`, named as those on the data are."""

    form: Form
    simulate: Callable[[np.random.Generator], Any]
    key: int

    def route(self, errors: bool = False) -> Route:
        name, plain = self.stage(errors), partial(self._values, errors=errors)
        if errors or (tally := self._tally) is None:
            return along(one_by_one(name, plain))
        sums = one_by_one(name, partial(self._sums, tally))
        plan = replace(sums, compute=lambda a, b: tally.finish(name, sums.compute(a, b), a))
        return with_second_look(name, along(plan), lambda: plain)

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        return self.simulate(generator(self.key, i))

    @cached_property
    def _expected(self) -> str:
        return _shape(self.binding.evaluator.dataset.rebuild(AS_GIVEN))

    @cached_property
    def _request(self) -> Request:
        given = self.binding.evaluator.dataset.request
        return replace(given, by=self.form.by, strata=None, groups=None)

    @cached_property
    def _tally(self) -> Tally | None:
        """How to sum a regression, if what was learned from the data serves for simulated ones.

        That saves factoring each design. Other forms are as quickly found from their rows.
        """
        evaluator = self.binding.evaluator
        if self.form is not evaluator.form or not isinstance(evaluator, LinearEvaluator):
            return None
        if not (evaluator.rereads and evaluator.reducer) or evaluator.reducer.too_wide:
            return None
        # A column of 0 and 1 may be simulated as any numbers, so only the rows can alias it.
        return Tally(replace(evaluator.reducer, indicators=0), evaluator.values, 1, None)

    def _sums(self, tally: Tally, i: int) -> np.ndarray:
        evaluator, table = self.binding.evaluator, read(self._checked(i), self._request).table
        assert isinstance(evaluator, LinearEvaluator) and evaluator.whitening is not None
        coordinates, raw = evaluator.coordinates, Regression.read(evaluator.form, table)
        first = coordinates.order[0]
        if coordinates.constant and (raw.x[:, first] != evaluator.raw.x[0, first]).any():
            return np.full((1, tally.width), np.nan)  # What stood for the intercept now varies.
        matrix = evaluator.whitening.whiten(coordinates(raw))
        return group_sums(tally.features(table, None, matrix), None, 1)

    def _checked(self, i: int) -> Any:
        data = self.resample(i)
        # Where the form names its columns, reading the data finds any that are absent.
        if self.form.columns is None and (shape := _shape(data)) != self._expected:
            raise InputError(f"simulate returned {shape}, but the data are {self._expected}.")
        return data

    def _values(self, i: int, errors: bool) -> np.ndarray:
        data, evaluator = self._checked(i), self.binding.evaluator
        if isinstance(self.form, Function) and _ready(data):
            samples = data if isinstance(data, tuple) else (data,)
            return evaluator.values.one(evaluator.functions(False)[0](*(s.copy() for s in samples)))
        dataset = read(data, self._request)
        if dataset.by is not None and dataset.by.count < min(2, evaluator.n_groups):
            return np.full(len(evaluator.values.names) * (1 + errors), np.nan)
        bound = evaluator_of(self.form, dataset, evaluator.key)
        outputs = bound.outputs(bound.functions(errors), AS_GIVEN, i)
        if bound.form.names == evaluator.form.names:
            return np.concatenate([evaluator.shaped(output) for output in outputs])
        named = [dict(zip(bound.values.names, bound.shaped(output))) for output in outputs]
        return np.array(
            [each.get(name, np.nan) for each in named for name in evaluator.values.names]
        )


def _shape(data: Any) -> str:
    """The form of `data`, in words."""
    if is_samples(data):
        return f"a tuple of {len(data)}"
    return "one sample" if is_one_sample(data) else "a table" if np.iterable(data) else repr(data)


def _ready(data: Any) -> bool:
    """Whether `data` is already what a plain function would be given."""
    samples = data if isinstance(data, tuple) else (data,)
    return all(
        type(s) is np.ndarray and s.dtype == np.float64 and np.isfinite(s).all() for s in samples
    )
