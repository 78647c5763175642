"""From the fits of all repeats to each model's score by one metric, with its standard error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..contract.metrics import Metric, absolute_error, squared_error
from ..contract.models import Linear, Model
from ..draws.splits import Bagged
from ..draws.streams import library_seed
from ..errors import NoScore
from .fits import Fits
from .learner import Learner
from .losses import paired_errors, slope_in_loss
from .response import Response
from .scoring import HeldOutSums, held_out_sums
from .study import Study


@dataclass(frozen=True, eq=False)
class Scores:
    """One metric's results for M models.

    Attributes
    ----------
    errors
        Gives the `paired_errors`.
    split_scores, repeat_scores
        Splits × M, and repeats × M.
    apparent
        With the .632+ estimate, each model's score when it is fitted to all rows.
    """

    scores: np.ndarray
    errors: Callable[[], np.ndarray]
    split_scores: np.ndarray
    repeat_scores: np.ndarray
    failed: int
    apparent: np.ndarray | None = None


def summarise(study: Study, response: Response, fits: list[list[Fits]]) -> Scores:
    """Score `fits`, listed by repeat and group. Out-of-bag scores follow the .632+ rule."""
    metric, found = response.metric, held_out_sums(study, response, fits)
    by_split = metric.score(found.sums)
    repeat_scores, by_split, pooled = by_split[..., -1], by_split[..., :-1], found.sums[:, :, -1]
    scores, apparent, slopes = mean_of_known(repeat_scores, 0), None, None
    if isinstance(study.splits, Bagged) and pooled[..., -1].any():
        pairs = zip(study.models, found.losses.means * response.unit)
        scores, apparent, slopes = np.transpose([_corrected(study, response, *p) for p in pairs])
    if np.isnan(scores).all() and response is study.responses[0]:
        raise _no_score(metric.name, bool(pooled[..., -1].any()))
    if metric.takes == "estimator":
        errors = partial(_errors_between_folds, by_split)
    elif metric.from_sums or metric.influence:
        errors = partial(_errors_of_losses, response, found, slopes)
    else:
        errors = partial(_jackknifed_errors, study, response, fits, len(scores))
    split_scores = by_split.swapaxes(1, 2).reshape(-1, len(scores))
    return Scores(scores, errors, split_scores, repeat_scores, found.failed, apparent)


def _no_score(metric: str, scored: bool) -> NoScore:
    if scored:
        return NoScore(f"{metric} is undefined on these data. Is the response constant?")
    return NoScore(
        "No held-out row could be scored: the fits failed or had more terms than training rows, or "
        f"{metric} is undefined in every fold, as AUC is in a fold of one class."
    )


def _errors_of_losses(response: Response, found: HeldOutSums, slopes: Any) -> np.ndarray:
    if slopes is None:
        slopes = slope_in_loss(response.metric, found.sums[:, :, -1].sum(axis=0))
    return found.losses.errors(slopes * response.unit)


def _jackknifed_errors(
    study: Study, response: Response, fits: list[list[Fits]], models: int
) -> np.ndarray:
    """Return the errors of a metric that is a bare function, from its pseudo-values.

    Each row, or cluster, is left out alone if the calls are few and quick. Otherwise they go in
    at least 20 bundles, which are the same for any seed.
    """
    n, clusters = study.source.n, study.source.clusters
    most = max(20, min(2000, 2 * 10**7 // n) // (len(fits) * models))
    if not response.metric.pooled and most < n:  # A bundle then takes a call in each fold.
        most = max(20, most // study.splits.folds)
    units = np.arange(n) if clusters is None else clusters.codes
    bundles = np.random.default_rng(0).permutation(units.max() + 1)[units] % most
    return held_out_sums(study, response, fits, bundles).losses.errors(np.ones(models))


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
    metric, table, rows = response.metric, study.table, np.arange(study.source.n)
    learner = Learner.of(model, table, study.source.clusters, study.x)
    trained = learner.fit(rows, library_seed(study.key("plugin"), -1))
    if trained.fitted is None:
        raise NoScore(f"{model.name} cannot be fitted to all rows, which the .632+ estimate needs.")
    [predicted] = learner.predict(trained, rows, [response])
    observed, weights = response.observed(table), table.weights
    apparent = metric.sums(observed, predicted, weights)
    chance = no_information_loss(metric, observed, predicted, weights)
    loss, weight = point_632_plus(apparent[0] / apparent[-1], out_of_bag, chance)
    corrected = np.append(loss * apparent[-1], apparent[1:])
    slope = weight * slope_in_loss(metric, corrected)
    return float(metric.score(corrected)), float(metric.score(apparent)), float(slope)


def no_information_loss(
    metric: Metric, observed: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
) -> float:
    """Return the mean loss of every prediction for every response, without forming n² pairs."""
    assert metric.loss is not None
    shares = np.ones(len(observed)) if weights is None else weights
    shares = shares / shares.sum()
    if metric.loss is squared_error:
        spreads = (shares @ (v - shares @ v) ** 2 for v in (observed, predicted))
        return float(sum(spreads) + (shares @ (observed - predicted)) ** 2)
    if metric.loss is absolute_error:
        # A gap between neighbouring values counts for each pair that lies on both sides of it.
        points, places = np.unique(np.concatenate([observed, predicted]), return_inverse=True)
        a, b = (np.bincount(own, shares, len(points)).cumsum()[:-1] for own in np.split(places, 2))
        return float(np.diff(points) @ (a * (1 - b) + b * (1 - a)))
    classes, codes = np.unique(observed, return_inverse=True)
    losses = [shares @ metric.loss(np.full(len(predicted), each), predicted) for each in classes]
    return float(np.bincount(codes, shares) @ losses)


def point_632_plus(
    training: float, out_of_bag: float, no_information: float
) -> tuple[float, float]:
    """Return Efron and Tibshirani's (1997) equation 32, and its weight on the out-of-bag loss."""
    capped = min(out_of_bag, no_information)
    overfitting = (capped - training) / (no_information - training) if capped > training else 0.0
    extra = 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)
    return 0.368 * training + 0.632 * out_of_bag + (capped - training) * extra, 0.632 + extra


def mean_of_known(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    with np.errstate(invalid="ignore"):
        known = values == values
        return values.sum(axis, where=known) / known.sum(axis)
