"""The rule of each value's default interval, for plain and for composed statistics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..contract.forms import Form, Quantile
from ..draws.units import units_of
from ..engine.jackknife import LeaveOneOut
from ..errors import InputError
from ..estimators.base import Estimator
from ..estimators.items import Item, items_of
from ..estimators.lower import lower
from ..inference.defaults import choose
from ..inference.rules import Declared, Rule, Student
from ..results.bootstrap import METHODS
from ..scheduler import Runner
from .evidence import gather

MOST_ROWS = 2**20
"""Beyond this many rows, a composed function of sums is not taken apart to choose its rules. That
would need the rows at hand, and its intervals must be the same on disk as in memory."""

MOST_DOMAINS = 200
"""Nor is one with more domains than this, since each item takes about a millisecond."""


class Chosen(NamedTuple):
    """A rule for each value, the jackknife's constants if they were found for all, and notes."""

    rules: list[Rule]
    shape: np.ndarray | None
    notes: list[str]


def default_rules(
    deletions: LeaveOneOut, runner: Runner, key: int, *, series: bool, expands: bool
) -> Chosen:
    """A value of a composed statistic gets the rule that it would get on its own rows."""

    def of_whole(deletions: LeaveOneOut, *, saturates: bool) -> Chosen:
        evidence, notes = gather(deletions, runner, key, series=series, expands=expands)
        evidence.saturates |= saturates
        rules = [choose(evidence, j) for j in range(len(evidence.estimates))]
        return Chosen(rules, evidence.shape, notes)

    estimator, found, notes = deletions.estimator, dict[int, Rule](), dict[str, None]()
    whole_rows = estimator.dataset.n if estimator.has_all_rows else estimator.source.n
    for item, own, places in _items(estimator, by_level=not series):
        if (method := declared_method(own.estimator.form)) in ("percentile", "basic", "normal"):
            found |= dict.fromkeys(places.values(), Declared(method))
            continue
        chosen = of_whole(own, saturates=bool(item.pair) or own.estimator.is_composed)
        notes |= dict.fromkeys(chosen.notes)
        # A standard error from a level's rows alone would ignore the rest of their strata.
        partial_strata = deletions.units.stratified and len(item.rows) < whole_rows
        for j, place in places.items():
            if not (partial_strata and isinstance(chosen.rules[j], Student)):
                found[place] = chosen.rules[j]
    if len(found) == len(estimator.estimate):
        return Chosen([found[j] for j in range(len(found))], None, [*notes])
    whole = of_whole(deletions, saturates=estimator.is_composed)
    rules = [found.get(j, rule) for j, rule in enumerate(whole.rules)]
    return Chosen(rules, whole.shape, [*(notes | dict.fromkeys(whole.notes))])


def declared_method(form: Form) -> str | None:
    """The method that the form asks for. That of a `Quantile` only says that BCa does not suit."""
    implied = isinstance(form, Quantile) and form.interval == "percentile"
    return form.interval if form.interval in METHODS and not implied else None


def _items(
    estimator: Estimator, *, by_level: bool
) -> Iterator[tuple[Item, LeaveOneOut, dict[int, int]]]:
    """Each item with its jackknife, and the places of its values among those of the whole."""
    of_sums = estimator.is_composed and estimator.reducer is not None
    counted = estimator.dataset.counts is not None
    if not estimator.is_composed or (of_sums and not counted and estimator.source.n > MOST_ROWS):
        return
    if of_sums and estimator.n_groups > MOST_DOMAINS:
        return
    if not counted:
        estimator = estimator.in_memory("choosing the intervals needs all rows at once")
    places = {name: place for place, name in enumerate(estimator.values.names)}
    for item in items_of(estimator.form, estimator.dataset, by_level=by_level):
        if item.form is estimator.form:
            return
        try:
            own = lower(item.form, item.dataset, estimator.key)
            deletions, estimate = LeaveOneOut(own, units_of(own.source)), own.estimate
        except InputError:  # The level has too few rows, as the jackknife of the whole will show.
            continue
        at = {j: places[name] for j, name in enumerate(item.names(own.values)) if name in places}
        same = np.isclose(estimate[[*at]], estimator.estimate[[*at.values()]], 1e-6, 1e-12, True)
        yield item, deletions, {j: place for (j, place), agrees in zip(at.items(), same) if agrees}
