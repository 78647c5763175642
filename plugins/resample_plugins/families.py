"""The distributions and links of generalized linear models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Family:
    """A distribution with its link, as functions of the linear predictor `eta` and the response.

    Attributes
    ----------
    loss
        Each row's negative log-likelihood, but for constants. It is convex in `eta`.
    derivatives
        The first derivative of -`loss`, and the second of `loss`.
    information
        The second derivative's expectation, if that is another number.
    relative
        Whether `eta` has the response's units, so that changes are measured against it.
    """

    link: Callable[[np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    derivatives: Callable[[np.ndarray, np.ndarray], Pair]
    information: float | None = None
    relative: bool = False


def _expit(eta: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-eta))


def _logit_derivatives(eta: np.ndarray, y: np.ndarray) -> Pair:
    mean = _expit(eta)
    return y - mean, mean * (1 - mean)


def _poisson_derivatives(eta: np.ndarray, y: np.ndarray) -> Pair:
    mean = np.exp(eta)
    return y - mean, mean


def _log_gamma_derivatives(eta: np.ndarray, y: np.ndarray) -> Pair:
    ratio = y * np.exp(-eta)
    return ratio - 1, ratio


def _positive_inverse(eta: np.ndarray) -> np.ndarray:
    return np.where(eta > 0, 1 / eta, np.nan)


def _inverse_gamma_derivatives(eta: np.ndarray, y: np.ndarray) -> Pair:
    mean = _positive_inverse(eta)
    return mean - y, mean * mean


LOGIT = Family(
    link=lambda mean: np.log(mean / (1 - mean)),
    mean=_expit,
    loss=lambda eta, y: np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))) - y * eta,
    derivatives=_logit_derivatives,
)
POISSON = Family(np.log, np.exp, lambda eta, y: np.exp(eta) - y * eta, _poisson_derivatives)
LOG_GAMMA = Family(
    np.log, np.exp, lambda eta, y: y * np.exp(-eta) + eta, _log_gamma_derivatives, information=1
)
INVERSE_GAMMA = Family(
    link=np.reciprocal,
    mean=_positive_inverse,
    loss=lambda eta, y: y * eta - np.log(eta),
    derivatives=_inverse_gamma_derivatives,
    relative=True,
)
