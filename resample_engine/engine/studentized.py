"""Tests of many columns whose statistic is a weighted sum over the root of a quadratic form.

Differences of means, their t values and the t of a regression's coefficient are all of this kind.
For a column x and weights that move with the permutation,

    t = w₀·x / √(base + Σᵣ factorᵣ (wᵣ·x)² + v·x²),

so a tile of replicates of all columns is a few matrix products.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..draws.base import Draws
from ..draws.permutations import Flip, Relabel
from ..draws.responses import SharedNoise
from ..inference.pvalues import StepDown
from ..kernels import studentized as kernels
from ..tiles import spans, tile_size
from .problem import Problem

MOST_ROWS = 4096
"""With more rows, the bound on single precision's error leaves too many values unclear."""

MOST_WEIGHTS = 2**15
"""The most weights in one replicate, which keeps a tile of them under 100 MB."""


@dataclass(frozen=True, eq=False)
class StudentizedSums:
    """The t values of k columns under any replicate.

    Attributes
    ----------
    columns
        k × n, each of length 1 or 0.
    terms
        For each column, which of T sets of weights it takes.
    linear, factors
        T × r × places and T × r: the weights wᵣ, and their factors.
    squares
        T × places: the weights v, or None if they do not move and are part of `base`.
    tile
        Gives the place of each row, replicates × n, or if `flips`, its sign.
    given
        The row of a tile that leaves the data as they are.
    standardised
        Whether the columns' null distributions have one centre and about one spread, as they are.
    """

    columns: np.ndarray
    terms: np.ndarray
    linear: np.ndarray
    factors: np.ndarray
    squares: np.ndarray | None
    base: np.ndarray
    tile: Callable[[int, int], np.ndarray]
    given: np.ndarray
    flips: bool
    standardised: bool = True

    @np.errstate(all="ignore")
    def values(self, tile: np.ndarray) -> np.ndarray:
        """Return the t values of a tile, B × k, in double precision."""
        out = np.empty((len(tile), len(self.columns)))
        for term, linear in enumerate(self.linear):
            own = slice(None) if len(self.linear) == 1 else self.terms == term
            columns = self.columns[own].T
            moved = linear[:, None] * tile if self.flips else linear[:, tile.astype(np.int64)]
            sums = moved @ columns
            variances = self.base[own] + np.tensordot(self.factors[term], sums**2, 1)
            if self.squares is not None:
                variances += self.squares[term, tile.astype(np.int64)] @ columns**2
            out[:, own] = sums[0] / np.sqrt(np.maximum(variances, 0))
        return np.clip(out, -kernels.LARGEST, kernels.LARGEST, out=out)

    def counter(
        self, observed: np.ndarray, tolerance: np.ndarray, alternative: str, steps: StepDown
    ) -> Callable[[int, int], np.ndarray]:
        """Return the function that gives the counts of a range of replicates, as in `Counts`."""
        order, absolute = steps.order, alternative == "absolute"
        weights = self.linear
        if self.squares is not None:
            weights = np.concatenate([weights, self.squares[:, None]], axis=1)
        each = self.base, np.abs(observed) if absolute else observed, tolerance
        floor = np.minimum.accumulate(steps.least[::-1])[::-1]
        ordered = [values[order] for values in (*each, steps.mean, steps.scale)]
        limits = np.column_stack([*ordered, steps.least, floor - 1e-6 * np.abs(floor)])
        columns, terms = self.columns[order], self.terms[order]
        size = tile_size(weights.shape[1] * kernels.HEIGHT, 256, 2**17)
        by_term, runs, slots = _blocks(terms, len(weights), size)
        singles = columns.astype(np.float32)[by_term]
        squares = singles[: 0 if self.squares is None else None] ** 2
        fixed: Any = self.flips, weights, self.factors, self._errors(), columns, singles, squares
        fixed += runs, slots, terms, limits, absolute, steps.absolute
        tails = {"less": [kernels.BELOW], "two-sided": [kernels.ABOVE, kernels.BELOW]}
        sides, tile, k = tails.get(alternative, [kernels.ABOVE]), self.tile, len(observed)

        def count(start: int, stop: int) -> np.ndarray:
            found = np.zeros((5, len(order)))
            for low, high in spans(start, stop, kernels.HEIGHT):
                kernels.count_extremes(found, np.ascontiguousarray(tile(low, high), float), *fixed)
            out = np.zeros((len(sides) + 3, k))
            out[:-2, order] = [*found[sides], stop - start - found[kernels.UNDEFINED]]
            out[-2:, : len(order)] = found[[kernels.HITS, kernels.FAILED]]
            return out

        return count

    def _errors(self) -> np.ndarray:
        """Return T × 2 bounds on the rounding errors of a numerator and of a variance.

        A sum of n products is out by at most n units of rounding times the vectors' lengths.
        """
        unit = (self.columns.shape[1] + self.factors.shape[1] + 16) * 2.0**-24
        weights = self.linear if self.flips else self.linear[..., self.given.astype(np.int64)]
        lengths = np.vecdot(weights, weights)
        sizes = self.base.max() + 2 * np.vecdot(np.abs(self.factors), lengths)
        sizes += 0 if self.squares is None else self.squares.max(axis=1)
        return unit * np.column_stack([np.sqrt(lengths[:, 0]), sizes])


def _blocks(terms: np.ndarray, count: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort each block of `size` columns by term.

    Return that order, the bounds of each block's terms, and each column's place in its block.
    """
    keys = np.arange(len(terms)) // size * count + terms
    order = np.argsort(keys, kind="stable")
    edges = np.arange(0, keys.max() + 1, count)[:, None] + np.arange(count + 1)
    return order, np.searchsorted(keys[order], edges), np.argsort(order) % size


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows scaled to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.vecdot(rows, rows))
    return np.divide(rows, np.where(lengths > 0, lengths, 1.0)[:, None], order="C")


def of_means(problem: Problem[Draws]) -> Iterator[StudentizedSums]:
    """Yield what the statistic may be, if it has one value for each column of its sums.

    These are a mean or the difference of two, over each of the usual standard errors or over none.
    """
    estimator = problem.estimator
    source, k = estimator.source, len(estimator.values.names)
    if source.clusters is not None or source.n > MOST_ROWS or estimator.reducer is None:
        return
    problem = problem.in_memory("a test of many columns needs all rows at once")
    estimator, draws = problem.estimator, problem.draws
    if estimator.matrix.shape != (source.n, k):
        return
    sizes, rows = estimator.sizes, estimator.matrix.T
    shared: dict[str, Any] = {
        "terms": np.zeros(k, np.int64),
        "factors": np.zeros((1, 1)),
        "base": np.ones(k),
    }
    if isinstance(draws, Flip) and len(sizes) == 1 and draws.flips.units.count == source.n:
        n, ones = source.n, np.ones(source.n)
        mean = StudentizedSums(
            unit_rows(rows),
            **shared,
            linear=ones[None, None],
            squares=None,
            tile=draws.flips.signs,
            given=ones,
            flips=True,
        )
        yield replace(mean, base=mean.base * n / (n - 1), factors=np.array([[-1 / (n - 1)]]))
        yield mean
    elif isinstance(draws, Relabel) and len(sizes) == 2 and sizes.min() > 1:
        n, centred = sizes.sum(), rows - rows[:, :1]  # A constant column then becomes exactly 0.
        centred -= centred.mean(axis=1, keepdims=True)
        # The first group's sum is scaled to a variance of 1 over all relabellings.
        scale = np.sqrt(n * (n - 1) / sizes.prod())
        difference = StudentizedSums(
            unit_rows(centred),
            **shared,
            linear=scale * np.array([[[sizes[1], -sizes[0]]]]) / n,
            squares=None,
            tile=draws.labels,
            given=np.asarray(estimator.groups, float),
            flips=False,
            standardised=draws.orders.units.strata is None,
        )
        # A t's squared error is a weighted sum of the two groups' sums of squared deviations.
        for weights in 1 / (sizes * (sizes - 1)), np.full(2, n / sizes.prod() / (n - 2)):
            weights = weights * (scale * sizes.prod() / n) ** 2
            factors = np.array([[-(weights / sizes).sum() / scale**2]])
            if weights[0] == weights[1]:
                yield replace(difference, factors=factors, base=np.full(k, weights[0]))
            else:
                yield replace(difference, factors=factors, base=np.zeros(k), squares=weights[None])
        yield difference


def of_coefficients(draws: SharedNoise) -> Iterator[StudentizedSums]:
    """Yield the HC3 t values of the coefficients of many responses, unless they have clusters.

    With an orthonormal design q and noise e, a coefficient is its direction · e, and its variance
    is hc3 · (e - qq'e)². That is hc3 · e² plus a quadratic form of at most twice the design's rank.
    """
    design, residuals, tile = draws.design, draws.residuals * draws.scales, draws.noise.tile
    q, flips = design.q, draws.noise.units is not None
    directions, hc3 = np.nan_to_num(design.directions), np.nan_to_num(design.hc3)
    count, n = directions.shape
    if design.clusters or n > MOST_ROWS or count * (2 * q.shape[1] + 2) * n > MOST_WEIGHTS:
        return
    lengths = np.fmax(np.vecdot(directions, directions), 1e-300)[:, None]
    hc3, linear, factors = hc3 / lengths * n, [], []
    for direction, weights in zip(directions * np.sqrt(n / lengths), hc3):
        weighted = q * weights[:, None]
        basis = np.linalg.qr(np.hstack([q, weighted]))[0]
        left = basis - q @ (q.T @ basis)
        values, vectors = np.linalg.eigh((left.T * weights) @ left - (basis.T * weights) @ basis)
        largest = np.argsort(-np.abs(values))
        linear.append([direction, *(basis @ vectors).T[largest]])
        factors.append([0, *values[largest]])
    sizes = np.abs(factors).max(axis=0)
    needed = 1 + np.count_nonzero(sizes > 1e-14 * sizes.max())
    columns = unit_rows(residuals.reshape(-1, n))
    terms = np.arange(len(columns)) % count
    yield StudentizedSums(
        columns,
        terms,
        np.ascontiguousarray(np.array(linear)[:, :needed]),
        np.ascontiguousarray(np.array(factors)[:, :needed]),
        squares=None if flips else hc3,
        base=np.vecdot(columns**2, hc3[terms]) if flips else np.zeros(len(columns)),
        tile=tile if flips else lambda start, stop: np.argsort(tile(start, stop), axis=1),
        given=np.ones(n) if flips else np.arange(n, dtype=float),
        flips=flips,
    )
