"""What cross-validation asks of a model: that it is one, and which columns it may see."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

from ...contract.forms import Form
from ...contract.models import Linear, Model, Predictive
from ...data.layouts import Frame
from ...data.table import Table
from ...errors import InputError

SomeModel = TypeVar("SomeModel", bound=Predictive)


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


def prepared(model: SomeModel, table: Table) -> SomeModel:
    if model.prepare is None:
        return model
    table = shown_to(model, table)
    return model.prepared(table.view(), table.measured)


def shown_to(model: Predictive, table: Table) -> Table:
    """The table with only the columns that `model` uses, out of all that a list of models does."""
    if model.columns is None:
        return table
    shown, layout = tuple(dict.fromkeys(model.columns)), table.layout
    if isinstance(layout, Frame) and not layout.picked:
        layout = replace(layout, picked=True)
    return Table(table.columns, layout, shown, shown)
