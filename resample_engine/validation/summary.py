"""From the fits of all repeats to each model's score by one metric, with its standard error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..contract.models import Linear, Model
from ..draws.streams import library_seed
from ..errors import NoScore
from .fits import Fits
from .fold_scores import no_information_loss, point_632_plus, slope_in_loss
from .learner import Learner
from .response import Response
from .scoring import held_out_sums, jackknifed_losses, paired_errors
from .study import Study


@dataclass(frozen=True, eq=False)
class Scores:
    """One metric's results for M models.

    Attributes
    ----------
    errors
        The `paired_errors`, or a function that gives them if they take a jackknife.
    split_scores, repeat_scores
        Splits × M, and repeats × M.
    apparent
        With the .632+ estimate, each model's score when it is fitted to all rows.
    """

    scores: np.ndarray
    errors: np.ndarray | Callable[[], np.ndarray]
    split_scores: np.ndarray
    repeat_scores: np.ndarray
    failed: int
    apparent: np.ndarray | None = None


def summarise(
    study: Study,
    response: Response,
    fits: list[list[Fits]],
    bagged: list[Linear | Model] | None = None,
) -> Scores:
    """Score `fits`, listed by repeat and model. Given the `bagged` models, apply the .632+ rule."""
    metric, found = response.metric, held_out_sums(study, response, fits)
    pooled, apparent = found.sums[:, :, -1], None
    repeat_scores, by_split = metric.score(pooled), metric.score(found.sums[:, :, :-1])
    if bagged is None or not pooled[..., -1].any():
        scores, slopes = mean_of_known(repeat_scores, 0), slope_in_loss(metric, pooled.sum(axis=0))
    else:
        pairs = zip(bagged, found.losses.means * response.unit)
        scores, apparent, slopes = np.transpose([_corrected(study, response, *p) for p in pairs])
    if np.isnan(scores).all() and response is study.responses[0]:
        raise _no_score(metric.name, bool(pooled[..., -1].any()))
    errors: np.ndarray | Callable[[], np.ndarray]
    if metric.takes == "estimator":
        errors = _errors_between_folds(by_split)
    elif metric.from_sums or metric.influence:
        errors = found.losses.errors(slopes * response.unit)
    else:
        errors = partial(_jackknifed_errors, study, response, fits)
    split_scores = by_split.swapaxes(1, 2).reshape(-1, len(scores))
    return Scores(scores, errors, split_scores, repeat_scores, found.failed, apparent)


def _no_score(metric: str, scored: bool) -> NoScore:
    if scored:
        return NoScore(f"{metric} is undefined on these data. Is the response constant?")
    return NoScore(
        "No held-out row could be scored: the fits failed or had more terms than training rows, or "
        f"{metric} is undefined in every fold, as AUC is in a fold of one class."
    )


def _jackknifed_errors(study: Study, response: Response, fits: list[list[Fits]]) -> np.ndarray:
    return jackknifed_losses(study, response, fits).errors(np.ones(len(fits[0])))


def _errors_between_folds(by_split: np.ndarray) -> np.ndarray:
    """Return errors from the spread of the repeats × M × folds scores within each repeat."""
    repeats, _, folds = by_split.shape
    deviations = np.hstack(list(by_split - by_split.mean(axis=2, keepdims=True)))
    with np.errstate(invalid="ignore"):
        return paired_errors(deviations @ deviations.T / (repeats * folds * (folds - 1)))


def _corrected(
    study: Study, response: Response, model: Linear | Model, out_of_bag: float
) -> tuple[float, ...]:
    """Return the .632+ score, the apparent score, and the slope in the out-of-bag loss."""
    metric, observed, rows = response.metric, study.observed(response), np.arange(study.source.n)
    learner = Learner.of(model, study)
    trained = learner.fit(rows, library_seed(study.key, -1))
    if trained.fitted is None:
        raise NoScore(f"{model.name} cannot be fitted to all rows, which the .632+ estimate needs.")
    [predicted] = learner.predict(trained, rows, [response])
    weights = study.table.weights
    apparent = metric.sums(observed, predicted, weights)
    chance = no_information_loss(metric, observed, predicted, weights)
    loss, weight = point_632_plus(apparent[0] / apparent[-1], out_of_bag, chance)
    corrected = np.append(loss * apparent[-1], apparent[1:])
    slope = weight * slope_in_loss(metric, corrected)
    return float(metric.score(corrected)), float(metric.score(apparent)), float(slope)


def mean_of_known(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    with np.errstate(invalid="ignore"):
        known = values == values
        return values.sum(axis, where=known) / known.sum(axis)
