"""Lowering: from a public form and a source of rows to an estimator.

This is the one place that looks at a form's class. Everything after it asks the estimator.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..contract.checks import check_form
from ..contract.composites import Composite
from ..contract.equations import Equations
from ..contract.forms import Form, Moments, Quantile, Rows, Samples, Sorted, Sums, Weighted
from ..contract.functions import Function, Traced
from ..contract.models import Linear, Model, Multivariate, Projected
from ..data.counted import Counted
from ..data.dataset import Dataset
from ..data.source import Source
from ..errors import InputError
from .base import Estimator
from .callback import FunctionEstimator, ModelEstimator, RowsEstimator, WeightedEstimator
from .compose import composed
from .equations import EquationsEstimator
from .linear import LinearEstimator
from .multivariate import MultivariateEstimator
from .projected import ProjectedEstimator
from .quantile import QuantileEstimator
from .samples import SamplesEstimator
from .sampling_weights import with_sampling_weights
from .sorted import SortedEstimator
from .sums import MomentsEstimator, SumsEstimator
from .wide import by_columns

ESTIMATORS: dict[type[Form], type[Estimator]] = {
    Sums: SumsEstimator,
    Moments: MomentsEstimator,
    Linear: LinearEstimator,
    Projected: ProjectedEstimator,
    Multivariate: MultivariateEstimator,
    Equations: EquationsEstimator,
    Quantile: QuantileEstimator,
    Sorted: SortedEstimator,
    Samples: SamplesEstimator,
    Weighted: WeightedEstimator,
    Rows: RowsEstimator,
    Function: FunctionEstimator,
    Model: ModelEstimator,
}


def lower(form: Form, source: Source, key: int = 0) -> Estimator:
    """Prepare and check `form`, and bind it to the rows.

    Rows on disk stay there if the estimator can be made from their sample and streams. `key` is the
    source of a random statistic's own seeds.
    """
    reason = f"{form.name} needs all rows at once"
    if source.sample.counts is not None:
        source = source if isinstance(source, Counted) else Counted(source.sample)
        if (estimator := _on_counts(form, source, key)) is None:
            return lower(form, source.original or source.load(reason), key)
    else:
        estimator = _on_dataset(form, source.sample, key, is_sample=not source.in_memory)
        if estimator is None or not (source.in_memory or estimator.streams):
            return lower(form, source.load(reason), key)
    estimator.given, estimator.source, estimator.lower = form, source, lower
    return estimator


def gains_from_counting(form: Form) -> bool:
    """Whether `form` may be able to take repeated rows as counts, with no function the wiser."""
    if isinstance(form, Composite):
        return all(map(gains_from_counting, form.parts))
    if isinstance(form, Traced):
        return True
    if isinstance(form, Model):
        return not form.needs_every_copy and (form.prepare or form.statistic) is not None
    return not (form.needs_every_copy or isinstance(form, Weighted)) and _may_count(_kind(form))


def _may_count(kind: type[Estimator]) -> bool:
    return bool(kind.takes_weights)


class _RowsNeeded(Exception):
    """A statistic, or some part of one, cannot take rows with counts."""


def _on_counts(form: Form, source: Counted, key: int) -> Estimator | None:
    """The estimator that takes the rows' counts as weights, if the form allows that.

    A cluster is drawn with all its copies, which only sums know to add up.
    """
    try:
        estimator = _on_dataset(form, source.sample, key, is_sample=False)
    except _RowsNeeded:
        return None
    except Exception:  # Rows that the caller did not count must fail, or not, as they are.
        if source.original is None:
            raise
        return None
    assert estimator is not None
    serves = estimator.takes_weights and (source.clusters is None or estimator.streams)
    return estimator if serves else None


def _of_part(key: int, form: Form, dataset: Dataset) -> Estimator:
    estimator = _on_dataset(form, dataset, key, is_sample=False)
    assert estimator is not None
    estimator.given, estimator.lower = form, lower
    return estimator


def _on_dataset(form: Form, dataset: Dataset, key: int, *, is_sample: bool) -> Estimator | None:
    """The estimator, or None if `dataset` is only a sample and the form needs all rows."""
    if is_sample and form.needs_all_rows:
        return None
    if dataset.counts is not None and form.needs_every_copy:
        raise _RowsNeeded
    if dataset.is_wide_tuple and not isinstance(form, Composite):
        form = by_columns(form, dataset.table)
    if form.prepare is not None:
        form = form.prepared(dataset.table.view(), dataset.table.measured)
    check_form(form)
    if isinstance(form, Composite):
        return composed(form, dataset, key, partial(_of_part, key))
    if isinstance(form, Traced):
        from .tracing.estimator import traced_estimator  # Most calls never need the tracer.

        return with_sampling_weights(traced_estimator(form, dataset, key))
    if isinstance(form, Model) and form.statistic is not None:
        # What the model says of its values holds for the faster form of them too.
        shared = "name", "interval", "remark", "picture", "null_value"
        said = {field: getattr(form, field) for field in shared}
        inner = replace(form.statistic, **{field: v for field, v in said.items() if v is not None})
        return _on_dataset(inner, dataset, key, is_sample=is_sample)
    kind = _kind(form)
    if dataset.counts is not None and not _may_count(kind):
        raise _RowsNeeded
    if is_sample and not kind.may_stream:
        return None
    return with_sampling_weights(kind(form, dataset, key))


def _kind(form: Form) -> type[Estimator]:
    kind = next((ESTIMATORS[each] for each in type(form).__mro__ if each in ESTIMATORS), None)
    if kind is None:
        raise InputError(f"{form.name} must be a form such as rs.Sums, with a finish function.")
    return kind
