"""Labels and signs drawn with unequal odds, so that rare arrangements become common.

A tilted law gives each unit odds on the labels that are log-linear in its features. The law that
makes given sums typical is a multinomial logistic regression, which needs only those sums.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.tilted import tilted_sums

MOST_DUMMIES = 16
"""Up to this many strata have intercepts of their own in the regression."""

RIDGE = 1e-3
"""It keeps the odds finite where the sums are the most extreme that there are."""

LEAST_ODDS = 1e-12
"""Every arrangement stays possible under every law."""


class Mixture(NamedTuple):
    """Some tilted laws. The log of each one's likelihood is about `slopes` · sums - `constants`.

    Attributes
    ----------
    odds
        Laws × units × labels, as `tilted_sums` takes them.
    """

    odds: np.ndarray
    slopes: np.ndarray
    constants: np.ndarray


@dataclass(frozen=True, eq=False)
class Tilting:
    """Units in the order in which they are labelled, with their strata together.

    Attributes
    ----------
    features
        Units × w: what the statistic sums.
    basis
        Units × d: what the odds are log-linear in.
    labels
        Those of the data.
    bounds, sizes
        Where each stratum starts, and how many of each label it has.
    free
        Whether each unit takes either of two labels on its own, as it takes a sign.
    """

    features: np.ndarray
    basis: np.ndarray
    labels: np.ndarray
    bounds: np.ndarray
    sizes: np.ndarray
    free: bool

    @classmethod
    def of(
        cls, features: np.ndarray, tilted: np.ndarray, labels: np.ndarray, strata: np.ndarray | None
    ) -> Tilting:
        """Return the tilting by the columns `tilted`. Without `strata` the labels are free."""
        free = strata is None
        strata = np.zeros_like(labels) if strata is None else strata
        counts = np.bincount(strata)
        sizes = np.zeros((len(counts), max(2, labels.max() + 1)), np.int64)
        np.add.at(sizes, (strata, labels), 1)
        basis = _basis(tilted, None if free else strata)
        # The kernel's rule is nearest to the tilted law if the last units have similar odds.
        order = np.lexsort((-np.vecdot(basis, basis), strata))
        if free:
            sizes[:] = 1
        else:
            few = len(counts) <= MOST_DUMMIES
            dummies = np.eye(len(counts))[strata] if few else np.ones((len(strata), 1))
            basis = np.hstack([basis, dummies])
        bounds = np.append(0, counts.cumsum())
        return cls(features[order], basis[order], labels[order], bounds, sizes, free)

    def as_given(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what `draw` would for the data's own labels, less the weight."""
        members = np.eye(self.sizes.shape[1])[self.labels].T[None]
        return members @ self.features, members @ self.basis

    def draw(
        self, mixture: Mixture, key: int, step: int, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the draws' sums by label of the features and of the basis, and their weights.

        A weight is the ratio for the draw's own law, times that law's share in the likelihoods
        of it. Any shares that add to 1 leave the estimate unbiased (Veach and Guibas, 1995), so
        they come from the sums, and no other law has to pass over the units.
        """
        both, width = np.hstack([self.features, self.basis]), self.features.shape[1]
        sums, ratios = tilted_sums(
            key, step, count, mixture.odds, self.bounds, self.sizes, self.free, both
        )
        laws = len(mixture.odds)
        for law, own in enumerate(np.arange(count).reshape(laws, -1)):
            logs = sums[own, :, width:].reshape(len(own), -1) @ mixture.slopes.T - mixture.constants
            ratios[own] *= laws / np.exp(np.clip(logs - logs[:, [law]], -50, 500)).sum(axis=1)
        return sums[..., :width], sums[..., width:], ratios

    def equal_odds(self) -> Mixture:
        (n, d), count = self.basis.shape, self.sizes.shape[1]
        return Mixture(np.ones((1, n, count)), np.zeros((1, count * d)), np.zeros(1))

    def mixture_for(self, targets: np.ndarray) -> Mixture:
        """Return the laws whose mean sums of the basis are `targets`, laws × G × d."""
        shares, slopes, constants = self._fitted(targets)
        shares = np.maximum(shares, LEAST_ODDS).T
        if not self.free:
            # A label's odds are its share of all that the rest of the stratum is expected to get.
            later = np.concatenate([shares[::-1].cumsum(axis=0)[::-1], 0 * shares[:1]])
            ends = self.bounds[1:].repeat(np.diff(self.bounds))
            shares = shares / np.maximum(later[:-1] - later[ends], shares)
        odds = np.ascontiguousarray(shares.transpose(2, 0, 1))
        return Mixture(odds, slopes.reshape(len(odds), -1), constants)

    def _fitted(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each law's probabilities, laws × G × units, and its slopes and its constant.

        They are found by Newton's method with halving.
        """
        x, (laws, count, d) = self.basis, targets.shape
        with np.errstate(divide="ignore"):
            offsets = np.log(self.sizes).repeat(np.diff(self.bounds), axis=0).T
        pairs = (x[:, :, None] * x[:, None]).reshape(len(x), -1)

        def at(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            logits = (theta.reshape(-1, d) @ x.T).reshape(laws, count, -1) + offsets
            top = logits.max(axis=1)
            shares = np.exp(np.maximum(logits - top[:, None], -200))
            totals = shares.sum(axis=1)
            linear = (theta * (RIDGE / 2 * theta - targets)).sum(axis=(1, 2))
            return shares / totals[:, None], (np.log(totals) + top).sum(axis=1) + linear

        theta, lengths = np.zeros(targets.shape), np.ones(laws)
        shares, loss = at(theta)
        for _ in range(40):
            gradient = (shares @ x - targets + RIDGE * theta).reshape(laws, -1)
            spreads = shares[:, None] * (np.eye(count)[..., None] - shares[:, :, None])
            hessian = (spreads.reshape(-1, len(x)) @ pairs).reshape(laws, count, count, d, d)
            hessian = hessian.swapaxes(2, 3).reshape(laws, count * d, -1)
            step = np.linalg.solve(hessian + RIDGE * np.eye(count * d), gradient[..., None])[..., 0]
            if np.vecdot(step, gradient).max() < 0.1:
                break
            tried = theta - (lengths[:, None] * step).reshape(theta.shape)
            new_shares, new_loss = at(tried)
            better = new_loss <= loss
            theta[better], shares[better] = tried[better], new_shares[better]
            loss = np.minimum(loss, new_loss)
            lengths = np.where(better, np.minimum(2 * lengths, 1), lengths / 4)
        return shares, theta, loss - (theta * (RIDGE / 2 * theta - targets)).sum(axis=(1, 2))


def _basis(columns: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """Return columns of unit size that span `columns`, less their means within any `strata`.

    A unit that would swamp the others gets a column to itself, so that they can still be tilted.
    """
    n = len(columns)
    apart = np.zeros(n, bool)
    while True:
        rest = np.where(apart[:, None], 0.0, columns)
        sizes = np.abs(rest).max(axis=0)
        rest /= np.where(sizes > 0, sizes, 1.0)
        if strata is not None:
            counts = np.maximum(np.bincount(strata, ~apart), 1)
            means = np.transpose([np.bincount(strata, column) / counts for column in rest.T])
            rest = (rest - means[strata]) * ~apart[:, None]
        vectors, values, _ = np.linalg.svd(rest, full_matrices=False)
        vectors = vectors[:, values > 1e-10 * np.sqrt(n)]
        leverage = np.vecdot(vectors, vectors)
        if leverage.max() < max(0.3, 12 * vectors.shape[1] / n) or apart.sum() >= 8:
            break
        apart[leverage.argmax()] = True
    own = np.arange(n)[:, None] == np.flatnonzero(apart)
    # An outlier's own column is small, so that the ridge leaves its other labels some chance.
    return np.hstack([vectors * np.sqrt(n), 0.2 * own])
