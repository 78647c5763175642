"""What cross-validation asks of a model: that it is one, and which columns it may see."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from ...caching import cached_property
from ...contract.forms import Form
from ...contract.models import Linear, Model, Predictive
from ...data.columns import Column, as_column
from ...data.dataset import Dataset
from ...data.layouts import Frame
from ...data.sampling import telling_rows
from ...data.table import Table
from ...errors import InputError

SomeModel = TypeVar("SomeModel", bound=Predictive)

PILOT_ROWS = 2048


def check_model(model: Any) -> Linear | Model:
    """`model`, named and with its target among its columns, if it can be cross-validated."""
    if not _predicts(model):
        hint = " Wrap it: rp.estimator(model, 'y ~ x')." if hasattr(model, "get_params") else ""
        raise InputError(
            f"{getattr(model, 'name', None) or repr(model)[:60]} is not a model. Pass one such as "
            f"rp.ols('y ~ x'), an rs.Model with fit and predict, or a list of them.{hint}"
        )
    name = model.name or type(model).__name__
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
    """Whether `form` has to be prepared anew on each training set."""
    return form.prepare is not None and form.learns


def is_least_squares(model: Linear | Model) -> bool:
    """Whether it is, with or without a penalty, once it is prepared."""
    return isinstance(model, Linear) or model.penalty is not None


def prepared(model: SomeModel, table: Table) -> SomeModel:
    if model.prepare is None:
        return model
    table = shown_to(model, table)
    return model.prepared(table.view(), table.measured)


def pilot_rows(model: Predictive, dataset: Dataset) -> Dataset:
    """What `model` sees of enough rows to choose centres and scales by, and to find its rank."""
    table: Table = shown_to(model, dataset.table)
    wanted = max(PILOT_ROWS, 8 * len(model.names or ()))
    if len(table) > 4 * wanted:
        shown = [table.columns[label] for label in table.shown]
        table = table.take(telling_rows(shown, len(table), wanted))
    return replace(dataset, table=table)


@dataclass(frozen=True, eq=False)
class Viewed(Table):
    """A table that makes each response only once."""

    def response(self, function: Callable[[Any], Any]) -> Column:
        # A callable need not be hashable. It is kept too, so that no other can take its id.
        if id(function) not in self._responses:
            self._responses[id(function)] = as_column(self.apply(function)), function
        return self._responses[id(function)][0]

    @cached_property
    def _responses(self) -> dict[int, tuple[Column, Any]]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Viewed, (self.columns, self.layout, self.shown, self.measured, self.relabelled)


def viewed(table: Table) -> Viewed:
    return (
        table
        if isinstance(table, Viewed)
        else Viewed(*(getattr(table, f.name) for f in fields(table)))
    )


def shown_to(model: Predictive, table: Table) -> Viewed:
    """The table with only the columns that `model` uses, out of all that a list of models does."""
    if model.columns is None:
        return viewed(table)
    shown, layout = tuple(dict.fromkeys(model.columns)), table.layout
    if isinstance(layout, Frame) and not layout.picked:
        layout = replace(layout, picked=True)
    elif shown == table.shown == table.measured:
        return viewed(table)
    return Viewed(table.columns, layout, shown, shown)
