"""The choice among models by cross-validation, as a model of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import resample_engine as rs

from ..regression.designs import UNRELATED
from .nesting import check_inner_splits, is_model, validate_within


class _Winner(NamedTuple):
    position: int
    fitted: rs.Fitted


@rs.model
def tuned(
    models: Sequence[rs.Linear | rs.Model] | Mapping[str, rs.Linear | rs.Model],
    cv: Any = 5,
    *,
    metric: str | Callable[[Any, Any], float] = "mse",
) -> rs.Model:
    """The best of several models by cross-validation, which is run again inside every fit.

    Cross-validating it is nested cross-validation: an honest score for the whole procedure. Inner
    folds keep clusters whole, and in a bootstrap, the copies of one row. As a statistic it gives
    the winner's coefficients, with 0 for a term that only others have, and then 1 or 0 for whether
    each model won.

    Parameters
    ----------
    models
        A list of models of one response, or a dict of them by label.
    cv, metric
        Those of the inner `cross_validate`. Fold labels cannot follow a resample, so are refused.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": range(12), "y": [x * x for x in range(12)]})
    >>> curves = [rp.polynomial("y ~ x", degree=d) for d in (1, 2)]
    >>> round(rs.cross_validate(data, tuned(curves), cv=4, seed=1).score, 9)
    0.0
    """
    labels, candidates = _candidates(models)
    first = candidates[0]
    check_inner_splits("tuned", cv)

    def choose(train: Any, seed: int, groups: np.ndarray | None) -> int | None:
        scores = validate_within(train, dict(zip(labels, candidates)), cv, metric, seed, groups)
        return None if scores is None else labels.index(scores.best)

    def prepare(data: Any) -> dict[str, Any]:
        # Knots and cuts for the winner's fit are found once, so that replicates are comparable.
        prepared = [model.prepared(data) for model in candidates]
        named = all(model.names is not None for model in prepared)
        terms = dict.fromkeys((n for model in prepared for n in model.names or () if named), 0.0)

        def fit(train: Any, seed: int, groups: np.ndarray | None) -> _Winner | None:
            if (position := choose(train, seed, groups)) is None:
                return None
            fitted = rs.fit(train, prepared[position], seed=seed, groups=groups)
            return None if fitted is None else _Winner(position, fitted)

        def coefficients(winner: _Winner) -> dict[str, float]:
            won = {
                f"chosen: {label}": float(m == winner.position) for m, label in enumerate(labels)
            }
            return terms | (winner.fitted.coefficients.to_dict() if named else {}) | won

        return {"fit": fit, "coefficients": coefficients}

    def remark(data: Any, distribution: np.ndarray) -> str:
        won = np.nan_to_num(distribution[:, -len(labels) :]).mean(axis=0)
        shares = ", ".join(f"{label} {share:.1%}" for label, share in zip(labels, won))
        return f"How often each model was chosen: {shares}."

    classifier = all(model.classifier for model in candidates)
    return rs.Model(
        columns=_union([model.columns for model in candidates]),
        predictors=_union([model.predictors for model in candidates]),
        target=first.target,
        response=first.response,
        response_name=first.response_name,
        prepare=prepare,
        learns=any(model.prepare is not None and model.learns for model in candidates),
        predict=lambda winner, test: winner.fitted.predict(test),
        probabilities=lambda winner, test: winner.fitted.probabilities(test),
        decision=lambda winner, test: winner.fitted.decision(test),
        classifier=classifier,
        allows_missing=rs.Model.missing_allowed_by(candidates),
        interval="percentile",
        null=UNRELATED,
        remark=remark,
    )


def _candidates(models: Any) -> tuple[list[str], list[rs.Linear | rs.Model]]:
    listed = list(models.values()) if isinstance(models, Mapping) else models
    usable = isinstance(listed, list | tuple) and all(map(is_model, listed))
    if not usable or not listed:
        raise rs.InputError(
            "tuned takes a list of models, such as [rp.ridge('y ~ x', alpha=a) for a in (1, 10)]."
        )
    kinds = {(m.response_name or m.target, m.classifier) for m in listed}
    if len(kinds) > 1:
        raise rs.InputError(
            "The models of tuned must have one response, and be all classifiers or all regressions."
        )
    names = list(map(str, models)) if isinstance(models, Mapping) else [m.name for m in listed]
    return [f"{n} #{m + 1}" if names.count(n) > 1 else n for m, n in enumerate(names)], list(listed)


def _union(lists: list[Sequence[Any] | None]) -> list[Any] | None:
    """None, which stands for all columns, if any of them is."""
    if any(each is None for each in lists):
        return None
    return list(dict.fromkeys(item for each in lists for item in each or ()))
