"""Replicates on data that a user's function simulates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.forms import Form
from ..contract.functions import Function
from ..data.reading import is_one_sample, is_samples, read
from ..draws.streams import generator
from ..errors import InputError
from .binding import evaluator_of
from .evaluator import AS_GIVEN
from .experiment import Experiment
from .routes import Route, along, one_by_one


@dataclass(frozen=True, eq=False)
class Simulated(Experiment):
    """The values of `form` on `simulate(rng)`, named as those on the data are."""

    form: Form
    simulate: Callable[[np.random.Generator], Any]
    key: int

    def route(self, errors: bool = False) -> Route:
        return along(one_by_one(self.stage(errors), lambda i: self._values(i, errors)))

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        return self.simulate(generator(self.key, i))

    @cached_property
    def _expected(self) -> str:
        return _shape(self.binding.evaluator.dataset.rebuild(AS_GIVEN))

    def _values(self, i: int, errors: bool) -> np.ndarray:
        data, evaluator = self.resample(i), self.binding.evaluator
        # Where the form names its columns, reading the data finds any that are absent.
        if self.form.columns is None and (shape := _shape(data)) != self._expected:
            raise InputError(f"simulate returned {shape}, but the data are {self._expected}.")
        if isinstance(self.form, Function) and _ready(data):
            samples = data if isinstance(data, tuple) else (data,)
            return evaluator.values.one(evaluator.functions(False)[0](*(s.copy() for s in samples)))
        request = replace(evaluator.dataset.request, by=self.form.by, strata=None, groups=None)
        dataset = read(data, request)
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
