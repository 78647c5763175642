"""What cross-validation asks of a model: that it is one, and which columns it may see."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from ..caching import cached_property
from ..contract.forms import Form
from ..contract.models import Linear, Model, Predictive
from ..data.columns import Column, as_column
from ..data.dataset import Dataset
from ..data.layouts import Frame
from ..data.sampling import telling_rows
from ..data.table import Table
from ..errors import InputError

SomeModel = TypeVar("SomeModel", bound=Predictive)

PILOT_ROWS = 2048


def check_model(model: Any) -> Linear | Model:
    """Return `model`, named and with its target among its columns. Refuse anything else."""
    if not _predicts(model):
        hint = " Pass (X, y) as the data, or wrap it: rp.estimator(model, 'y ~ x')."
        hint *= hasattr(model, "get_params")
        raise InputError(
            f"{getattr(model, 'name', None) or repr(model)[:60]} is not a model that makes "
            "predictions. Pass one such as rp.ols('y ~ x'), an rs.Model with fit and predict, or "
            f"a list of them.{hint}"
        )
    name = model.name or type(model).__name__
    if not model.predicts:
        raise InputError(
            f"{name} makes no predictions, because it has absorbed effects or instruments. Use "
            "rp.ols instead, with a term for each effect, as in 'y ~ x + C(g)'."
        )
    if model.target is None:
        raise InputError(f"{name} has no formula, so it takes the data as (X, y).")
    if model.target in (model.predictors or ()):
        raise InputError(
            f"The response {model.target!r} is among the predictors of {name}. Remove it there."
        )
    columns = None if model.columns is None else list(dict.fromkeys([*model.columns, model.target]))
    return replace(model, name=name, columns=columns)


def _predicts(model: Any) -> bool:
    if isinstance(model, Model):
        return bool(model.prepare or (model.predict and (model.fit or model.statistic)))
    return isinstance(model, Linear) and model.finish is None


def learns(form: Form) -> bool:
    """Return whether `form` has to be prepared anew on each training set."""
    return form.prepare is not None and form.learns


def is_least_squares(model: Linear | Model) -> bool:
    """Return whether the prepared model is fitted by least squares, with or without a penalty."""
    return isinstance(model, Linear) or model.penalty is not None


def prepared(model: SomeModel, table: Table) -> SomeModel:
    if model.prepare is None:
        return model
    table = shown_to(model, table)
    return model.prepared(table.view(), table.measured)


def pilot_rows(model: Predictive, dataset: Dataset) -> Dataset:
    """Return the model's columns in enough rows to choose centres and scales, and find its rank."""
    table: Table = shown_to(model, dataset.table)
    wanted = max(PILOT_ROWS, 8 * len(model.names or ()))
    if len(table) > 4 * wanted:
        shown = [table.columns[label] for label in table.shown]
        table = table.take(telling_rows(shown, len(table), wanted))
    return replace(dataset, table=table)


@dataclass(frozen=True, eq=False)
class ResponseCachingTable(Table):
    """A table that computes each model's response only once."""

    def response(self, function: Callable[[Any], Any]) -> Column:
        # A callable need not be hashable. It is kept too, so that no other can take its id.
        if id(function) not in self._responses:
            self._responses[id(function)] = as_column(self.apply(function)), function
        return self._responses[id(function)][0]

    @cached_property
    def _responses(self) -> dict[int, tuple[Column, Any]]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ResponseCachingTable, (
            self.columns,
            self.layout,
            self.shown,
            self.measured,
            self.relabelled,
        )


def caching_responses(table: Table) -> ResponseCachingTable:
    return (
        table
        if isinstance(table, ResponseCachingTable)
        else ResponseCachingTable(*(getattr(table, f.name) for f in fields(table)))
    )


def shown_to(model: Predictive, table: Table) -> ResponseCachingTable:
    """Return the table with only the columns that `model` uses, of all that a list of them does."""
    if model.columns is None:
        return caching_responses(table)
    shown, layout = tuple(dict.fromkeys(model.columns)), table.layout
    if isinstance(layout, Frame) and not layout.picked:
        layout = replace(layout, picked=True)
    elif shown == table.shown == table.measured:
        return caching_responses(table)
    return ResponseCachingTable(table.columns, layout, shown, shown)
