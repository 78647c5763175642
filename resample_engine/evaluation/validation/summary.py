"""From the fits of all repeats to each model's score, with its error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...contract.models import Linear, Model
from ...draws.splits import Bagged
from ...draws.streams import library_seed
from ...errors import NoScore
from ...inference.metrics import LOSS, ROWS, Custom, no_information_loss, point_632_plus
from .fitters import Fitters
from .refitting import Learner
from .scoring import Ledger, jackknifed_losses, score
from .study import Fits, Study


@dataclass(frozen=True, eq=False)
class Scores:
    """The fields of a `ValidationResult` that follow from the fits."""

    scores: np.ndarray
    train_scores: np.ndarray
    errors: np.ndarray | Callable[[], np.ndarray]
    complexities: np.ndarray
    split_scores: np.ndarray
    repeat_scores: np.ndarray
    failed: int


def summarise(fitters: Fitters, fits: list[list[Fits]]) -> Scores:
    study, metric = fitters.study, fitters.study.response.metric
    ledger = score(study, fits)
    pooled, unit = ledger.cells[:, :, -1], study.response.unit
    if not pooled[..., ROWS].any():
        raise NoScore(
            "No held-out row could be scored: the fits failed, had more terms than training rows, "
            "or (for AUC) the folds have one class each. Use simpler models or fewer folds."
        )
    repeat_scores = metric.score(pooled)
    if isinstance(study.splits, Bagged):
        pairs = zip(fitters.models, ledger.losses.means * unit)
        scores, train_scores, slopes = np.transpose([_corrected(study, *pair) for pair in pairs])
    else:
        scores, slopes = _mean(repeat_scores, 0), metric.slope(pooled.sum(axis=0))
        train_scores = _mean(metric.score(_training(ledger, fits)), (0, 2))
    if np.isnan(scores).all():
        raise NoScore(f"{metric.name} is undefined on these data. Is the response constant?")

    def jackknifed() -> np.ndarray:
        return jackknifed_losses(study, fits).errors(np.ones(len(scores)))

    return Scores(
        scores=scores,
        train_scores=train_scores,
        errors=jackknifed if isinstance(metric, Custom) else ledger.losses.errors(slopes * unit),
        complexities=np.array([each.complexity for each in fits[0]], float),
        split_scores=metric.score(ledger.cells[:, :, :-1]).swapaxes(1, 2).reshape(-1, len(scores)),
        repeat_scores=repeat_scores,
        failed=ledger.failed,
    )


def _training(ledger: Ledger, fits: list[list[Fits]]) -> np.ndarray:
    """Repeats × models × folds cells."""
    cells = ledger.training
    for r, repeat in enumerate(fits):
        for m, each in enumerate(repeat):
            if each.training is not None:
                cells[r, m] = each.training
    return cells


def _corrected(study: Study, model: Linear | Model, out_of_bag: float) -> tuple[float, ...]:
    """The .632+ score, the score of the fit to all rows, and the slope in the out-of-bag loss."""
    metric = study.response.metric
    observed = study.observed
    rows = np.arange(study.data.n)
    predict, _ = Learner.of(model, study).fit(rows, library_seed(study.key, -1))
    if predict is None:
        raise NoScore(f"{model.name} cannot be fitted to all rows, which the .632+ estimate needs.")
    predicted = predict(rows)
    apparent = metric.cell(observed, predicted)
    chance = no_information_loss(metric, observed, predicted)
    loss, weight = point_632_plus(apparent[LOSS] / len(rows), out_of_bag, chance)
    corrected = apparent.copy()
    corrected[LOSS] = loss * len(rows)
    slope = weight * metric.slope(corrected)
    return float(metric.score(corrected)), float(metric.score(apparent)), float(slope)


def _mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Without the NaNs."""
    with np.errstate(invalid="ignore"):
        known = values == values
        return values.sum(axis, where=known) / known.sum(axis)
