"""The distributions and links of generalized linear models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Family:
    """A distribution with its link, as functions of the linear predictor `eta` and the response.

    Attributes
    ----------
    code
        It picks the derivatives of `loss` in the compiled passes.
    loss
        Each row's negative log-likelihood, but for constants. It is convex in `eta`.
    information
        The second derivative's expectation, if that is another number.
    """

    code: int
    link: Callable[[np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    information: float | None = None


LOGIT = Family(
    code=0,
    link=lambda mean: np.log(mean / (1 - mean)),
    mean=lambda eta: 1 / (1 + np.exp(-eta)),
    loss=lambda eta, y: np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))) - y * eta,
)
POISSON = Family(1, np.log, np.exp, lambda eta, y: np.exp(eta) - y * eta)
LOG_GAMMA = Family(2, np.log, np.exp, lambda eta, y: y * np.exp(-eta) + eta, information=1)
INVERSE_GAMMA = Family(
    code=3,
    link=np.reciprocal,
    mean=lambda eta: np.where(eta > 0, 1 / eta, np.nan),
    loss=lambda eta, y: y * eta - np.log(eta),
)
