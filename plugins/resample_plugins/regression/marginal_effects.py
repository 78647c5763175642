"""Average marginal effects."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from .families import FAMILIES, LINKS
from .generalized import Glm
from .least_squares import least_squares


@rs.statistic
def marginal_effects(model: str | rs.Linear | rs.Model) -> rs.Equations:
    """Each predictor's average marginal effect on a model's predicted mean.

    For a numeric predictor it is the mean over the rows of the prediction's derivative, through
    every term that the predictor is in. For a category, or a column of 0 and 1, it is the mean
    change from the baseline. Each resample is averaged over its own rows.

    Parameters
    ----------
    model
        A `logistic` or `glm` model, a least-squares model, or a formula for `ols`. If it has
        `terms`, only the predictors in those are reported.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": [0, 0, 1, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1]})
    >>> round(float(rs.evaluate(data, marginal_effects(rp.logistic("y ~ x")))["x"]), 4)
    0.25
    """
    if isinstance(model, rs.Form) and not isinstance(model, Glm | rs.Linear):
        raise rs.InputError(
            f"marginal_effects cannot take {model.name}. It takes logistic, glm or a least-squares "
            "model, without absorbed effects. For predictions at given points, use prediction."
        )
    base = model if isinstance(model, Glm) else least_squares(model)
    if not base.predicts:
        raise rs.InputError(
            "marginal_effects needs the model's predictions, so it takes neither absorbed effects "
            "nor instruments. Make a term of each effect, as in 'y ~ x + C(g)'."
        )

    def prepare(data: Any) -> dict[str, Any]:
        from .likelihood.effects import Averages, effects_of, rows_with
        from .likelihood.specification import Specification

        ready: Any = base.prepared(data)
        if isinstance(ready, Glm):
            specification = ready.specification
        else:
            gaussian = FAMILIES["gaussian"], LINKS["identity"]
            functions = ready.features, ready.observed, np.ravel
            specification = Specification(*gaussian, *functions, trials=ready.weights)
        assert specification is not None
        known = specification.offset, specification.exposure
        effects = [
            effect
            for column in ready.predictors or ()
            for effect in effects_of(specification.design, data, column, optional=column in known)
        ]
        names = getattr(specification.design, "names", ())
        if ready.names and set(ready.names) < set(names):
            chosen = np.isin(names, ready.names)
            effects = [effect for effect in effects if chosen[effect.columns].any()]
        if not effects:
            raise rs.InputError(f"{base.name} has no predictor that varies, so it has no effects.")
        return {
            "features": partial(rows_with, specification, effects),
            "system": partial(Averages, specification, effects),
            "names": [effect.name for effect in effects],
            "unsolved": specification.unsolved(base.name),
        }

    return rs.Equations(
        columns=base.columns, prepare=prepare, learns_frequencies=base.needs_all_rows
    )
