"""Lowering: from a public form and a source of rows to an estimator.

This is the one place that looks at a form's class. Everything after it asks the estimator.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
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


def _traced(form: Traced, dataset: Dataset, key: int) -> Estimator:
    from .tracing.estimator import traced_estimator  # Most calls never need the tracer.

    return traced_estimator(form, dataset, key)


ESTIMATORS: dict[type[Form], Callable[..., Estimator]] = {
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
    Traced: _traced,
    Composite: lambda form, dataset, key: composed(form, dataset, key, partial(_bound, key=key)),
}


class _RowsNeeded(Exception):
    """A statistic, or some part of one, can take neither a sample of the rows nor their counts."""


def lower(form: Form, source: Source, key: int = 0) -> Estimator:
    """Prepare and check `form`, and bind it to the rows.

    Rows on disk stay there if the estimator can be made from their sample and streams. Counted rows
    stay counted if it takes their counts as weights. `key` is the source of a random statistic's
    own seeds.
    """
    counted, original = source.sample.counts is not None, getattr(source, "original", None)
    if source.in_memory and not counted:
        return _bound(form, source.sample, key)
    if counted and not isinstance(source, Counted):
        source = Counted(source.sample)
    # Rows that the caller did not count must fail, or not, as they are.
    with suppress(_RowsNeeded if original is None else Exception):
        estimator = _bound(form, source.sample, key, is_sample=not counted)
        # A cluster is drawn with all its copies, which only sums know to add up.
        held = counted and source.clusters is None
        if (held or estimator.streams) and (not counted or estimator.takes_weights):
            estimator.source = source
            return estimator
    return lower(form, original or source.load(f"{form.name} needs all rows at once"), key)


def gains_from_counting(form: Form) -> bool:
    """Whether `form` may be able to take repeated rows as counts, with no function the wiser."""
    if isinstance(form, Composite):
        return all(map(gains_from_counting, form.parts))
    if form.needs_every_copy or isinstance(form, Weighted):
        return False
    if isinstance(form, Model):
        return (form.prepare or form.statistic) is not None
    return bool(getattr(_maker(form), "takes_weights", True))


def _bound(given: Form, dataset: Dataset, key: int, *, is_sample: bool = False) -> Estimator:
    """The estimator on `dataset`, which may be only a sample of the rows, or have their counts."""
    form, counted = given, dataset.counts is not None
    if (is_sample and form.needs_all_rows) or (counted and form.needs_every_copy):
        raise _RowsNeeded
    if dataset.is_wide_tuple and not isinstance(form, Composite):
        form = by_columns(form, dataset.table)
    if form.prepare is not None:
        form = form.prepared(dataset.table.view(), dataset.table.measured)
    check_form(form)
    if isinstance(form, Model) and form.statistic is not None:
        # What the model says of its values holds for the faster form of them too.
        shared = "name", "interval", "remark", "picture", "null_value"
        said = {field: value for field in shared if (value := getattr(form, field)) is not None}
        estimator = _bound(replace(form.statistic, **said), dataset, key, is_sample=is_sample)
    else:
        make = _maker(form)
        # What a class rules out is not even tried. A function's estimator shows that for itself.
        needed = "takes_weights" if counted else "may_stream"
        if (counted or is_sample) and not getattr(make, needed, True):
            raise _RowsNeeded
        estimator = with_sampling_weights(make(form, dataset, key))
    estimator.given, estimator.lower = given, lower
    return estimator


def _maker(form: Form) -> Callable[..., Estimator]:
    for kind in type(form).__mro__:
        if kind in ESTIMATORS:
            return ESTIMATORS[kind]
    raise InputError(f"{form.name} must be a form such as rs.Sums, with a finish function.")
