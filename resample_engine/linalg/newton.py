"""Newton's method for estimating equations, on a batch of weightings at once.

A Jacobian costs several passes over the rows, so each one is kept for as long as the steps shrink
quickly (the chord method; Kelley, 1995, section 5.4). Equations with no root, as under separation,
take steps that never shrink, so they are never mistaken for solved.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .systems import System

EXACT = 1e-13
"""An error so near rounding that a replicate that equals the estimate is seen to tie with it."""

SINGULAR = 1e12
"""A Jacobian whose `condition` is above this does not determine the parameters."""

NEAR = 2.0
"""A step with no more reach than this is too short for the Jacobian to vanish along it."""

MAX_JACOBIANS = 70
MAX_HALVINGS = 30

ROUNDING = 1e-5
"""After one Newton step that is shorter than this, another such step is only rounding error."""

Linearized = tuple[np.ndarray, np.ndarray]
"""The B × k totals of the scores, and the B × k × k information, which is minus their Jacobian."""


@np.errstate(all="ignore")
def newton(
    system: System,
    weights: np.ndarray,
    start: np.ndarray,
    tolerance: float = EXACT,
    limit: float = SINGULAR,
    first: Linearized | None = None,
    bend: np.ndarray | None = None,
    jacobians: int = MAX_JACOBIANS,
) -> np.ndarray:
    """Return the root under each row of `weights`, B × k, with a row of NaN where none is found.

    `tolerance` bounds the reach of the error that is left, and `limit` bounds the condition of
    each Jacobian. `first` is the system linearized at `start`, if that is known, even roughly.
    `bend` holds the k × k × k derivatives of the information at `start`, under typical weights.
    The search gives up after so many `jacobians`.
    """
    count = len(weights)
    roots, live = np.full((count, len(start)), np.nan), np.arange(count)
    theta, radius, before = np.tile(start, (count, 1)), np.full(count, 4.0), np.full(count, np.inf)
    last = np.zeros_like(theta)
    for _ in range(jacobians):
        total, information = first or system.linearize(theta, weights)
        inverse = inverses(information, min(limit, system.rough_limit) if first else limit)
        if first and (doubtful := np.isnan(inverse[:, 0, 0])).any():
            exact = system.linearize(theta[doubtful], weights[doubtful])[1]
            information[doubtful], inverse[doubtful] = exact, inverses(exact, limit)
        step = _times(inverse, total)
        reach = system.reach(step)
        # Convergence is quadratic, so the error after this step is about the square of its reach.
        solved = (reach**2 < tolerance) | (np.maximum(reach, before) < ROUNDING)
        solved &= first is None
        first, going = None, np.isfinite(reach) & ~solved
        if (going & (reach > 0.01) & (_length(step - last) < 0.1 * _length(last))).all():
            # Steps that repeat, as they do under separation, need no check.
            theta, last = theta + step, step
            continue
        if bend is not None:
            step, inverse = _bent(step, information, inverse, bend, going & (reach <= NEAR))
            bend = None
        share = np.where(going, np.minimum(1, radius / reach), 1.0)
        taken, following = _damped(
            system, weights, theta, step, reach, total, inverse, share, going
        )
        last = taken[:, None] * step
        theta = theta + last
        near = going & (taken == 1) & (reach <= NEAR)
        if near.any():
            solved |= _chord(system, weights, theta, step, following, inverse, near, tolerance)
        roots[live[solved]] = theta[solved]
        radius, before = np.where((taken == share) & (share < 1), 4 * radius, radius), reach
        if not (kept := going & ~solved & (taken > 0)).any():
            break
        if not kept.all():
            live, theta, weights = live[kept], theta[kept], weights[kept]
            radius, before, last = radius[kept], before[kept], last[kept]
    return roots


def _bent(
    step: np.ndarray,
    information: np.ndarray,
    inverse: np.ndarray,
    bend: np.ndarray,
    near: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Chebyshev's third-order steps, and the inverse Jacobians to expect at their ends."""
    change = np.tensordot(step, bend, (1, 2))
    correction = _times(inverse, _times(change, step)) / 2
    ahead = inverses(information + change)
    sound = near & (_length(correction) < _length(step) / 4) & np.isfinite(ahead[:, 0, 0])
    step = np.where(sound[:, None], step - correction, step)
    return step, np.where(sound[:, None, None], ahead, inverse)


def _damped(
    system: System,
    weights: np.ndarray,
    theta: np.ndarray,
    step: np.ndarray,
    reach: np.ndarray,
    total: np.ndarray,
    inverse: np.ndarray,
    share: np.ndarray,
    going: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Halve the `share` of each step that overshoots. Return the shares, and the steps to follow.

    A concave likelihood must still be rising, or nearly so, at the end of a long step. Other
    equations must leave a shorter step to take (Deuflhard's natural monotonicity test).
    """
    share, following, trying = share.copy(), np.zeros_like(step), going.copy()
    for _ in range(MAX_HALVINGS):
        if not trying.any():
            break
        these = _index(trying)
        moved = system.totals(theta[these] + share[these, None] * step[these], weights[these])
        following[these] = _times(inverse[these], moved)
        short = share[these] * reach[these] <= (1 if system.concave else 10 * ROUNDING)
        if system.concave:
            better = np.vecdot(moved + 0.1 * total[these], step[these]) >= 0
        else:
            better = _length(following[these]) < _length(step[these])
        trying[these] = ~((short | better) & np.isfinite(moved).all(axis=1))
        share[trying] /= 2
    return np.where(trying, 0.0, share), following


def _chord(
    system: System,
    weights: np.ndarray,
    theta: np.ndarray,
    last: np.ndarray,
    step: np.ndarray,
    inverse: np.ndarray,
    going: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Advance `theta` in place while the steps shrink quickly, and return which are solved."""
    solved, before = np.zeros(len(theta), bool), _length(last)
    least = 0.01 * before  # A Jacobian from that far away cannot be trusted to do better.
    while True:
        length = _length(step)
        rate = np.maximum(length / before, np.minimum(least, 0.01))
        going = going & (rate < 0.25)
        theta[going] += step[going]
        error = 2 * rate * system.reach(step * going[:, None])
        solved |= going & (error < tolerance)
        going &= ~solved & (error * rate ** (2 + system.jacobian_cost) < tolerance)
        if not going.any():
            return solved
        these, before = _index(going), length
        step[these] = _times(inverse[these], system.totals(theta[these], weights[these]))


def inverses(matrices: np.ndarray, limit: float = SINGULAR) -> np.ndarray:
    """Invert B × k × k matrices. One whose `condition` is above `limit` gives NaN."""
    try:
        inverse = np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        singular = np.linalg.slogdet(matrices).sign == 0
        inverse = np.linalg.inv(np.where(singular[:, None, None], np.nan, matrices))
    inverse[~(condition(matrices, inverse) <= limit)] = np.nan
    return inverse


def condition(matrix: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """A condition number that the units of the equations and of the parameters do not change.

    For the cross-products of a design, it is close to the largest variance inflation factor.
    """
    return np.abs(inverse * matrix.mT).sum(axis=-1).max(axis=-1)


def _length(steps: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(steps, steps))


def _index(chosen: np.ndarray) -> np.ndarray | slice:
    """An index of the `chosen` rows that does not copy an array if they are all of them."""
    return slice(None) if chosen.all() else np.flatnonzero(chosen)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its vector. NumPy has this as `matvec` only from version 2.2."""
    return (matrices @ vectors[..., None])[..., 0]
