"""A form and its data, ready to resample: the evaluator, and the values on the data as given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..caching import cached_property
from ..contract.forms import Form, Moments, Quantile, Rows, Samples, Sums, Weighted
from ..contract.functions import Function
from ..contract.models import Linear, Model
from ..data.dataset import Dataset
from ..data.stored import Stored
from ..errors import InputError
from .evaluator import AS_GIVEN, Arguments, Evaluator
from .linear.evaluator import LinearEvaluator
from .moments import MomentsEvaluator, SumsEvaluator
from .rows import ModelEvaluator, RowsEvaluator, WeightedEvaluator, with_axis
from .samples import QuantileEvaluator, SamplesEvaluator
from .tally import Tally, totals

_EVALUATORS: dict[type, type[Evaluator]] = {
    Sums: SumsEvaluator,
    Moments: MomentsEvaluator,
    Quantile: QuantileEvaluator,
    Samples: SamplesEvaluator,
    Weighted: WeightedEvaluator,
    Rows: RowsEvaluator,
    Model: ModelEvaluator,
    Linear: LinearEvaluator,
}


def evaluator_of(form: Form, dataset: Dataset, key: int = 0) -> Evaluator:
    """Prepare `form` on `dataset`, and bind it."""
    if form.prepare is not None:
        form = form.prepared(dataset.table.view(), dataset.table.measured)
    if isinstance(form, Model) and form.statistic is not None:
        return evaluator_of(replace(form.statistic, name=form.name), dataset, key)
    if isinstance(form, Function) and form.batches is None:
        form = with_axis(form, dataset.table)
    if isinstance(form, Quantile) and form.finish is None:
        form = replace(form, finish=_side_by_side)
    kind = next(filter(_EVALUATORS.__contains__, type(form).__mro__), None)
    if kind is None or (form.finish is None and kind not in (Model, Linear)):
        raise InputError(f"{form.name} must be a form such as rs.Sums, with a finish function.")
    return _EVALUATORS[kind](form, dataset, key)


def _side_by_side(*groups: np.ndarray) -> np.ndarray:
    return np.hstack(groups)


@dataclass(frozen=True, eq=False)
class Binding:
    """`form` on `data`. For data on disk, `evaluator` holds only a sample of the rows."""

    form: Form
    data: Dataset | Stored
    evaluator: Evaluator

    @classmethod
    def of(cls, form: Form, data: Dataset | Stored, key: int = 0) -> Binding:
        if isinstance(data, Stored):
            inner = form
            if isinstance(form, Model):
                ready = form if form.learns else form.prepared(data.sample.table.view())
                inner = ready.statistic or form
            from_sample = not form.needs_all_rows and not inner.needs_all_rows
            if isinstance(inner, Sums | Moments | Linear) and from_sample:
                evaluator = evaluator_of(form, data.sample, key)
                if evaluator.streams:
                    return cls(form, data, evaluator)
            data = data.load(f"{form.name} needs all rows at once")
        return cls(form, data, evaluator_of(form, data, key))

    @property
    def on_disk(self) -> bool:
        return isinstance(self.data, Stored)

    def loaded(self, reason: str) -> Binding:
        """The same with all rows in memory. If they do not fit, the error gives `reason`."""
        if not isinstance(self.data, Stored):
            return self
        self.data.load(reason)
        return self._loaded

    @cached_property
    def _loaded(self) -> Binding:
        assert isinstance(self.data, Stored)
        return self.of(self.form, self.data.load(""), self.evaluator.key)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each group."""
        data = self.data
        sizes = [data.n] if data.by is None else np.bincount(data.by.codes, data.counts)
        return np.array(sizes, float)

    @cached_property
    def totals(self) -> np.ndarray:
        """The sums of the data as given, G × m, with the features that errors need."""
        assert self.evaluator.reducer is not None
        reducer = self.evaluator.reducer.for_errors()
        return totals(self.data, Tally(reducer, self.evaluator.values, len(self.sizes), self.sizes))

    @cached_property
    def estimate(self) -> np.ndarray:
        """The values on the data as given. The data are refused if no value is defined."""
        evaluator = self.evaluator
        values = self._from_totals(evaluator.form.finish) if self.on_disk else evaluator.estimate
        if np.isnan(values).all():
            raise InputError(
                f"{'' if evaluator.values.scalar else f'In {self.form.name}, '}"
                f"{', '.join(evaluator.values.names[:10])} cannot be computed on the data as given "
                f"({self.data.n:,} rows). Look for too few rows, a constant column or group, or "
                "terms that are collinear."
            )
        return values

    def standard_error(self) -> np.ndarray:
        """The form's own standard errors on the data as given."""
        if self.on_disk:
            return self._from_totals(self.evaluator.form.standard_error)
        return self.evaluator.plain(AS_GIVEN, errors=True)[len(self.estimate) :]

    def classical(self, alternative: str) -> np.ndarray | None:
        return self.evaluator.classical(alternative, self._arguments if self.on_disk else None)

    def _from_totals(self, function: Callable[..., object] | None) -> np.ndarray:
        assert function is not None
        with np.errstate(all="ignore"):
            return self.evaluator.shaped(function(*self._arguments))

    @cached_property
    def _arguments(self) -> Arguments:
        assert self.evaluator.reducer is not None
        reducer = self.evaluator.reducer.for_errors()
        with np.errstate(all="ignore"):
            arguments, suspect = reducer.arguments(self.totals[None], self.sizes[None])
        if np.any(suspect):
            rows = self.loaded(f"the sums of {self.form.name} cancel, so it needs the rows")
            return rows.evaluator.arguments(AS_GIVEN)
        return arguments
