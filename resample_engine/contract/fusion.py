"""A comparison of two groups, restated as one form of the kind that its part is.

A function of sums, moments, quantiles or samples can read both groups' rows at once. As one such
form the comparison has every route and test that the built-in two-group statistics have.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .composites import Subgroups
from .forms import Form, Moments, Quantile, Samples, Sorted, Sums

_OF_THE_PART = "features", "names", "responses", "learns", "interval"
_OF_ITS_KIND = "order", "cross", "q", "marked"
_OF_THE_WHOLE = "name", "columns", "categorical", "by", "n_groups", "grows", "ordered"
_OF_ITS_TESTS = "null", "imposed", "null_value", "alternative", "picture"


def fused(whole: Subgroups) -> Form:
    """`whole` as one form if it compares two groups and its part allows that, and else as it is."""
    part = whole.part
    by_column = isinstance(part, Samples | Sorted) and not part.paired
    of_two = whole.compare is not None and not whole.within and whole.n_groups == {2}
    if not of_two or part.mu or part.by is not None or part.needs_all_rows:
        return whole
    if not (by_column or isinstance(part, Sums | Moments | Quantile)):
        return whole
    reads_all = part.prepare is not None or part.features is not None
    if reads_all and part.columns is None and not whole.is_bare:
        return whole  # The part would see the column that splits the table.
    return _fused(whole, part)


def _fused(whole: Subgroups, part: Form) -> Form:
    compare, error_of = whole.compare, whole.standard_error
    assert compare is not None
    formula: Any = whole.by if whole.is_bare else None

    def of_both(function: Callable[..., Any], *given: Any) -> list[Any]:
        """What `function` returns for the second group, and for the first."""
        if not isinstance(part, Sums):
            return [function(group) for group in given[::-1]]
        places = [1, 0] if part.n_groups is None else [[1], [0]]
        return [function(given[0][:, g], given[1][:, g]) for g in places]

    def standard_error(*given: Any) -> Any:
        assert error_of is not None and part.standard_error is not None
        outputs = *of_both(finish, *given), *of_both(part.standard_error, *given)
        return by_name(error_of, *outputs)

    def prepare(data: Any, measured: Sequence[Hashable]) -> dict[str, Any]:
        if formula is not None:
            data, measured = _values(formula, data), formula.responses
        ready = _fused(whole, part.prepared(data, measured))
        return {key: value for key, value in vars(ready).items() if key != "name"}

    finish = part.finish or np.asarray
    form = type(part)(
        **{key: getattr(part, key) for key in (*_OF_THE_PART, *_OF_ITS_KIND) if hasattr(part, key)},
        **{key: getattr(whole, key) for key in (*_OF_THE_WHOLE, *_OF_ITS_TESTS)},
        finish=lambda *given: by_name(compare, *of_both(finish, *given)),
        standard_error=standard_error if part.standard_error and error_of else None,
        prepare=part.prepare and prepare,
    )
    if formula is None:
        return form
    several = formula.responses if len(formula.responses) > 1 else None
    apart = not set(formula.response_columns) & set(formula.predictor_columns)
    plain = part.features is None and apart and formula.responses == formula.response_columns
    return replace(
        form,
        features=None if plain else partial(_features, formula, part.features),
        names=form.names or several,
        responses=formula.response_columns,
    )


def _values(formula: Any, data: Any) -> np.ndarray:
    responses = formula.response(data)
    return responses[:, 0] if responses.shape[1] == 1 else responses


def _features(formula: Any, features: Callable[[Any], Any] | None, data: Any) -> Any:
    return _values(formula, data) if features is None else features(_values(formula, data))


def by_name(function: Callable[..., Any], *outputs: Any) -> Any:
    """`function` of several outputs of a statistic, matched by name if they have names."""
    if hasattr(outputs[0], "keys"):
        return {key: by_name(function, *(o[key] for o in outputs)) for key in outputs[0].keys()}  # noqa: SIM118
    return function(*(np.reshape(o, (len(o), -1)).astype(float) for o in outputs))
