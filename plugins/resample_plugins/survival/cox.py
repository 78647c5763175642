"""Cox's proportional hazards model."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import wald_pvalues
from ..common.inputs import check_column
from ..regression.designs import Terms, chosen_terms
from .events import events_of


@rs.statistic
def cox(formula: str, event: Hashable = None, *, terms: Terms = None) -> rs.Equations:
    """Cox's proportional hazards regression: log hazard ratios, with Efron's rule for ties.

    A replicate with no finite estimate, such as one with no events in a category, fails.

    Parameters
    ----------
    formula
        Such as ``"time ~ x + z"``. The model has no intercept.
    event
        The column that is 1 or true where the time is that of the event, and 0 or false where it
        is censored. By default no time is censored.
    terms
        The terms or coefficients to report and test. By default, all are.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"t": [1, 2, 3, 4], "died": [1, 1, 1, 0], "x": [1, 0, 1, 0]})
    >>> round(float(rs.evaluate(data, cox("t ~ x", event="died"))["x"]), 4)
    0.9406
    """
    parsed = rs.Formula(formula)
    check_column("event", event)
    if len(parsed.responses) != 1 or not parsed.terms:
        raise rs.InputError(f"The formula {formula!r} must have one time and some predictors.")

    def prepare(data: Any) -> dict[str, Any]:
        from .partial_likelihood import PartialLikelihood

        design = parsed.design(data)
        first = int(design.intercept)
        chosen = [j - first for j in chosen_terms(design, terms) if j >= first]
        if not chosen:
            raise rs.InputError(
                f"A Cox model has no intercept, and {formula!r} reports nothing else."
            )

        def features(data: Any) -> np.ndarray:
            columns = design(data)[:, first:], parsed.response(data), events_of(data, event)
            return np.column_stack(columns)

        def system(rows: np.ndarray) -> rs.linalg.System:
            likelihood = PartialLikelihood(rows[:, :-2], rows[:, -2], rows[:, -1])
            likelihood.report = likelihood.report[chosen]
            return likelihood

        names = [design.names[j + first] for j in chosen]
        return {"features": features, "system": system, "names": names}

    return rs.Equations(
        columns=list(dict.fromkeys([*parsed.columns, *([] if event is None else [event])])),
        prepare=prepare,
        learns=parsed.learns,
        classical_pvalue=wald_pvalues,
        unsolved=(
            f"{formula!r} has no finite estimate on these data. Either there are no events, or "
            "the predictors put the events in perfect order, as when a category has none. Merge "
            "or drop such terms."
        ),
    )
