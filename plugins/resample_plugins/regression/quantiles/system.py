"""Quantile regression as estimating equations: exact roots, and the rank-score test."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

import resample_engine as rs

from . import simplex

JITTER = 1e-9
"""Tied residuals are moved apart by this share of a small residual, so that the simplex cannot
cycle. That only chooses the basis, which is then fitted to the responses as they are."""

ROUNDING = 1e-13
"""A residual under this share of the numbers that it is the difference of is taken to be 0."""

LEAST_DENSITY = 0.001
"""The kernel is never less than this share of its peak, so that a small sample keeps its rank."""


class QuantileSystem(rs.linalg.System):
    """The regression of the quantile `q` of `y` on `x`, which reports the `chosen` coefficients.

    The roots are exact. The scores, which serve for influence alone, are smoothed by a normal
    kernel, so that their Jacobian is Powell's (1991) estimate.
    """

    smooth = False

    def __init__(self, x: np.ndarray, y: np.ndarray, q: float, chosen: list[int]) -> None:
        self.design, self.q = rs.linalg.Conditioned.of(x), q
        self.x, self.mixing = _isotropic(self.design.columns.T)
        self.y, self.report = y, self.design.report[chosen] @ self.mixing
        self.start = np.zeros(self.x.shape[1])
        self.fragile, self._unit = np.arange(len(y)), _small(y)
        self._near: tuple[np.ndarray, _Program] | None = None

    def solve(self, weights: np.ndarray, start: np.ndarray | None = None, **how: Any) -> np.ndarray:
        if start is None:
            return np.array([_from_afar(self.x, self.y, self.q, each) for each in weights])
        if self._near is None or self._near[0] is not start:
            self._near = start, _Program(self.x, self.y, self.q, start)
        return self._near[1].solve(weights)

    def values(self, thetas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Tied data often have a coefficient of exactly 0, which rounding should not hide."""
        values, sizes = thetas @ self.report.T, np.abs(thetas).max(axis=1) + self._unit
        rounding = 0.1 * ROUNDING * np.outer(sizes, np.abs(self.report).sum(axis=1))
        return np.where(np.abs(values) <= rounding, 0.0, values)

    def linearizer(self, theta: np.ndarray) -> Any:
        """The simplex needs no derivatives."""
        return lambda weights: None

    def bend(self, theta: np.ndarray, weights: np.ndarray) -> Any:
        return None

    def predict(self, x: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return self.design.predict(x, self.mixing @ theta)

    def scores(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.x * (ndtr((self.y - self.x @ theta) / self._bandwidths) - 1 + self.q)[:, None]

    def reach(self, steps: np.ndarray) -> np.ndarray:
        return np.abs(steps).max(axis=1) / self._bandwidths.min()

    def restricted(
        self, j: int, value: float, theta: np.ndarray, weights: np.ndarray
    ) -> rs.linalg.Score:
        """Return the rank score of Gutenbrunner and Jurečková (1992), for errors of unequal spread.

        The tested column is freed of the others in a regression weighted by each row's density
        at the fit (Koenker and Machado, 1999).
        """
        held, residuals = self.report[j], _residuals(self.x, self.y, theta)
        column = self.x @ held / (held @ held)
        others = self.x @ np.linalg.qr(held[:, None], "complete")[0][:, 1:]
        # Where responses tie, many scores fit the null. A nudge to the estimate picks the least.
        nudge, excess = 1e3 * JITTER * _small(residuals) / _small(column), held @ theta - value
        excess -= np.clip(excess, -nudge, nudge)
        free = others if excess else self.x  # At the estimate, the tested score balances too.
        signs = _rank_scores(free, residuals + excess * column, self.q, weights)
        kernel = np.exp(-0.5 * (residuals / self._bandwidths) ** 2) + LEAST_DENSITY
        density = weights * kernel / self._bandwidths
        pulls = np.linalg.solve(others.T * density @ others, others.T).T
        tested = column - others @ (pulls.T @ (density * column))
        slopes = (tested * density)[:, None] * others
        observed = rs.linalg.Score(signs * weights, tested, pulls, slopes, np.ones(len(signs)))
        return _RankScore.of(observed, weights * (self.q * (1 - self.q)) ** 0.5)

    @cached_property
    def _bandwidths(self) -> np.ndarray:
        """Half the distance, at each row, between the fits of two quantiles on either side of q.

        So the kernel follows the errors' spread (Hendricks and Koenker, 1992). The quantiles are
        Hall and Sheather's, as in R's quantreg.
        """
        q, z, ones = self.q, ndtri(self.q), np.ones(len(self.y))
        width = (1.96**2 * 1.5 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / len(ones)) ** (
            1 / 3
        )
        width = min(width, 0.9 * q, 0.9 * (1 - q))
        low, high = (_from_afar(self.x, self.y, q + side * width, ones) for side in (-1, 1))
        gaps = -_residuals(self.x, self.x @ low, high) / 2
        # Fits may cross or coincide, so no row's bandwidth is let fall far below the others'.
        middle = np.median(np.abs(gaps)) or _small(_residuals(self.x, self.y, low))
        return np.maximum(gaps, 0.1 * middle)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False, kw_only=True)
class _RankScore(rs.linalg.Score):
    """Under the null hypothesis a row's sign has a known variance, so none is estimated.

    Estimating it would fail in a small group that happens to have no row above a high quantile.
    The signs within a cluster may be correlated, so clusters take the `estimated` score.
    """

    estimated: rs.linalg.Score

    @classmethod
    def of(cls, score: rs.linalg.Score, spreads: np.ndarray) -> _RankScore:
        none = score.others[:, :0]
        return cls(spreads, score.tested, none, none, score.inflation, estimated=score)

    @property
    def observed(self) -> float:
        spread = np.linalg.norm(self.residuals * self.tested)
        return float(self.estimated.residuals @ self.tested / spread)

    def clustered(self, codes: np.ndarray, count: int) -> rs.linalg.Score:
        return self.estimated.clustered(codes, count)


class _Program:
    """The linear program, with its rows sorted by their distance from the fit `start`."""

    def __init__(self, x: np.ndarray, y: np.ndarray, q: float, start: np.ndarray) -> None:
        residuals = _residuals(x, y, start)
        noise = np.random.default_rng(0).uniform(-1, 1, len(y))
        self.jittered = residuals + JITTER * _small(residuals) * noise
        lengths = np.sqrt(np.vecdot(x, x))
        with np.errstate(divide="ignore"):
            self.order = np.argsort(np.abs(self.jittered) / lengths)
        rows = x, residuals, self.jittered, lengths
        self.rows = [np.ascontiguousarray(each[self.order].T) for each in rows]
        # Where several fits have the same loss, a slightly lower quantile picks the lowest of them.
        self.q, self.start = q - JITTER * q * (1 - q), start
        self.pulls = np.column_stack([x * (self.q - (self.jittered <= 0))[:, None], lengths])
        # About this many rows lie within three standard errors of the fit.
        self.near = 20 + int(6 * (q * (1 - q) * x.size) ** 0.5)

    def solve(self, weights: np.ndarray, rows: int | None = None) -> np.ndarray:
        """Return the fit under each row of `weights`, searching that many `rows` first."""
        weights = np.asarray(weights, float)
        sorted_weights, pulls = weights.take(self.order, axis=1), np.dot(weights, self.pulls)
        x, residuals, jittered, lengths = self.rows
        return self.start + simplex.solve(
            x, residuals, jittered, lengths, pulls, sorted_weights, self.q, rows or self.near
        )


def _from_afar(x: np.ndarray, y: np.ndarray, q: float, weights: np.ndarray) -> np.ndarray:
    """Return the fit with no start. The second search breaks ties on the scale of the residuals."""
    rough = _Program(x, y, q, np.zeros(x.shape[1])).solve(weights[None], len(y))[0]
    return _Program(x, y, q, rough).solve(weights[None])[0] if np.isfinite(rough).all() else rough


def _rank_scores(x: np.ndarray, y: np.ndarray, q: float, weights: np.ndarray) -> np.ndarray:
    """Return q for a row above the fit and q - 1 below. Those on it balance the equations."""
    residuals = _residuals(x, y, _from_afar(x, y, q, weights)) if x.size else y
    on = np.abs(residuals) <= 10 * JITTER * _small(residuals)
    scores = np.where(on, 0.0, q - (residuals < 0))
    scores[on] = np.linalg.lstsq(x[on].T * weights[on], -(weights * scores) @ x)[0]
    return scores


def _isotropic(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `x` mixed so that its rows point evenly in all directions, and the mixing."""
    lengths = np.sqrt(np.vecdot(x, x))[:, None]
    mixing = np.linalg.inv(np.linalg.qr(x / np.where(lengths, lengths, 1), "r")) * len(x) ** 0.5
    return x @ mixing, mixing


def _residuals(x: np.ndarray, y: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Return the residuals, with rounding error set to 0 even where the fit and `y` are both 0."""
    residuals, sizes = y - x @ theta, np.abs(y) + _small(y) + np.abs(x) @ np.abs(theta)
    return residuals * (np.abs(residuals) > ROUNDING * sizes)


def _small(values: np.ndarray) -> float:
    """Return the lower quartile of the magnitudes that are not 0, or 1 if all are."""
    sizes = np.abs(values[values != 0])
    return float(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]) if len(sizes) else 1.0
