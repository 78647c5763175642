"""Instrumental variables."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

import resample_engine as rs

from ..common.inputs import check_column
from .designs import Terms, of_response, reported
from .least_squares import coefficient_pvalues

# A dot that stands alone. Quoted text is matched first, so that it can be kept.
_DOT = re.compile(r"""(`[^`]*`|'[^']*'|"[^"]*")|(?<![\w.)])\.(?![\w.])""")


@rs.statistic
def iv(
    formula: str, instruments: str, *, weights: Hashable = None, terms: Terms = None
) -> rs.Projected:
    """Two-stage least squares. Its tests hold their size however weak the instruments are.

    Parameters
    ----------
    formula
        Such as ``"wage ~ educ + exper"``. Effects after a bar are absorbed in both stages.
    instruments
        Such as ``"near + exper"``. They repeat the exogenous terms, as in R's ivreg. A dot
        stands for the formula's terms, as in ``". - educ + near"``.
    weights, terms
        As in `ols`.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"z": [0, 0, 1, 1], "x": [0, 2, 3, 3], "y": [1, 3, 7, 9]})
    >>> rs.evaluate(data, iv("y ~ x", instruments="z")).round(6).to_dict()
    {'Intercept': -1.0, 'x': 3.0}
    """
    parsed = rs.Formula(formula, absorbs=True)
    check_column("weights", weights)
    first = _first_stage(parsed, instruments)

    def prepare(data: Any) -> dict[str, Any]:
        design, given = parsed.design(data), first.design(data)
        if len(given.names) < len(design.names):
            raise rs.InputError(
                f"{formula!r} has {len(design.names)} coefficients, but instruments="
                f"{instruments!r} gives only {len(given.names)} columns. The instruments must "
                "repeat the exogenous terms, and add one for each endogenous term."
            )
        fields = {"features": design, "instruments": given}
        return fields | reported(design.names, terms, design.terms)

    return rs.Projected(
        **of_response(parsed, weights, *first.predictor_columns),
        levels=parsed.levels if parsed.absorbed else None,
        prepare=prepare,
        learns=parsed.learns or first.learns,
        weights=weights,
        classical_pvalue=coefficient_pvalues,
    )


def _first_stage(parsed: rs.Formula, instruments: Any) -> rs.Formula:
    """Return a formula for the instruments, which has an intercept where `parsed` has one."""
    if not isinstance(instruments, str) or re.search(r"^[^(`]*[~|]", instruments):
        raise rs.InputError(
            f"instruments={instruments!r} must be the right side of a formula, such as 'z + w'. "
            "Effects to absorb go after a bar in the formula itself."
        )
    if rs.Formula.DOT in parsed.columns:
        return parsed  # The plugin is called again, with the dot spelt out.
    target, terms = parsed.response_columns[0], parsed.text.partition("~")[2]
    terms = terms.rpartition("|")[0] if parsed.absorbed else terms
    instruments = _DOT.sub(lambda found: found[1] or f"({terms})", instruments)
    ending = f" | `{target}`" if parsed.absorbed else "" if parsed.intercept else " - 1"
    first = rs.Formula(f"`{target}` ~ {instruments}{ending}", absorbs=True)
    if parsed.responses[0] in first.terms:
        raise rs.InputError(f"The response {target!r} cannot be one of its own instruments.")
    return first
