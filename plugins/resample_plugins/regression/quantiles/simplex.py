"""The linear program of quantile regression, solved exactly under each of many weights.

The method is Barrodale and Roberts's simplex. A vertex fits p rows exactly, its basis. A step frees
one of them, and follows that edge past every row whose residual changes sign, for as long as the
loss still falls. A search starts from a basis of p stand-in rows of weight 0, so it can start
anywhere, and a stand-in that no row can replace marks a direction that the rows leave open.

A resample's fit is near the data's, so only the rows near that fit can change sign (Portnoy and
Koenker, 1997). The other rows enter as one sum. Their signs are checked afterwards, and if one has
changed, the search goes on with twice the rows.
"""

import math

import numpy as np

import resample_engine as rs

kernel, helper, summing = rs.compiling.kernel, rs.compiling.helper, rs.compiling.summing

_FLAT = 1e-14
"""An edge is level if its slope is within this share of the rows' weighted lengths."""

_PARALLEL = 1e-10
"""A row cannot enter the basis along an edge if the cosine between them is under this."""

_SOLVED, _NEEDS_ROWS, _FAILED = range(3)


@summing
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _turning_point(
    times: np.ndarray, gains: np.ndarray, rows: np.ndarray, count: int, need: float
) -> int:
    """Reorder `rows[:count]`, and return the place of the first in time whose gain meets `need`.

    The rows before that place are those that come earlier. It is -1 if all gains fall short.
    """
    low, high, found = 0, count, -1
    while low < high:
        middle = (low + high) // 2
        pivot, rows[middle] = rows[middle], rows[high - 1]
        split, gained, limit = low, 0.0, times[pivot]
        for place in range(low, high - 1):  # This partition has no branch to mispredict.
            row = rows[place]
            earlier = times[row] < limit
            rows[place], rows[split] = rows[split], row
            gained += gains[row] * earlier
            split += earlier
        rows[high - 1], rows[split] = rows[split], pivot
        if gained + gains[pivot] >= need:
            high, found = split, split
        else:
            low, need = split + 1, need - gained - gains[pivot]
    return found


@helper
def _descend(
    x: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    residuals: np.ndarray,
    sides: np.ndarray,
    pull: np.ndarray,
    q: float,
    flat: float,
    basis: np.ndarray,
    edges: np.ndarray,
) -> int:
    """Walk to the lowest vertex, updating `residuals`, `basis` and `edges`.

    `x` is p × m. `sides` holds each residual's sign, and 0 for the basis. `pull` is the loss's
    negative gradient from all rows outside the basis. Row j of `edges` is the direction that raises
    the fit of basic row j by 1 and holds the others.
    """
    p, m = len(x), len(weights)
    rates, times, gains = np.empty(m), np.empty(m), np.empty(m)
    rows, tries = np.empty(m, np.uint32), np.zeros(p, np.int64)
    for _ in range(1000 + 100 * p + m):
        # Take the steepest edge. Where none falls, move a stand-in along the level, either way.
        leaving, sign, need, steepest, size = -1, 1.0, 0.0, flat, 1.0
        for j in range(p):
            along, length = _dot(pull, edges[j]), math.sqrt(_dot(edges[j], edges[j]))
            own = weights[basis[j]] if basis[j] >= 0 else 0.0
            fall = abs(along) - own * (1 - q if along > 0 else q)
            if fall > steepest * length:
                leaving, sign, need, size = j, 1.0 if along > 0 else -1.0, fall, length
                steepest = fall / length
            elif need == 0 and basis[j] < 0 and tries[j] < 2:
                leaving, sign, size = j, 1.0 - 2 * tries[j], length
        if leaving < 0:
            return _SOLVED
        for i in range(m):
            rates[i] = 0.0
        for c in range(p):
            step = sign * edges[leaving, c]
            for i in range(m):
                rates[i] += step * x[c, i]
        for i in range(m):
            times[i], gains[i] = residuals[i] / rates[i], weights[i] * abs(rates[i])
        count = 0
        for i in range(m):
            rows[count] = i
            count += sides[i] * rates[i] > _PARALLEL * size * lengths[i]
        place = _turning_point(times, gains, rows, count, need)
        if place < 0:
            if need > 0:
                return _NEEDS_ROWS
            tries[leaving] += 1
            continue
        entering = rows[place]
        for i in range(m):
            residuals[i] -= times[entering] * rates[i]
        for k in range(place):
            i = rows[k]
            for c in range(p):
                pull[c] -= weights[i] * sides[i] * x[c, i]
            sides[i] = -sides[i]
        for c in range(p):
            pull[c] -= weights[entering] * (q - (sides[entering] < 0)) * x[c, entering]
        old = basis[leaving]
        if old >= 0:
            sides[old] = -sign
            for c in range(p):
                pull[c] += weights[old] * (q - (sign > 0)) * x[c, old]
        sides[entering] = 0.0
        basis[leaving] = entering
        for c in range(p):
            edges[leaving, c] *= sign / rates[entering]
        for j in range(p):
            overlap = 0.0
            for c in range(p):
                overlap += x[c, entering] * edges[j, c] * (j != leaving)
            for c in range(p):
                edges[j, c] -= overlap * edges[leaving, c]
    return _FAILED


@helper
def _move_to(
    change: np.ndarray, x: np.ndarray, targets: np.ndarray, basis: np.ndarray, edges: np.ndarray
) -> None:
    """Make `change` fit the `targets` of the rows in `basis`. A second pass removes rounding."""
    for _ in range(2):
        for j in range(len(basis)):
            if basis[j] >= 0:
                miss = targets[basis[j]]
                for c in range(len(change)):
                    miss -= x[c, basis[j]] * change[c]
                for c in range(len(change)):
                    change[c] += miss * edges[j, c]


@kernel
def solve(
    x: rs.compiling.Matrix,
    residuals: rs.compiling.Vector,
    jittered: rs.compiling.Vector,
    lengths: rs.compiling.Vector,
    pulls: rs.compiling.Matrix,
    weights: rs.compiling.Matrix,
    q: float,
    first: int,
) -> np.ndarray:
    """Return the change of coefficients under each of B × n `weights`, or NaN if one is open.

    The n rows are sorted by |jittered| / length, which is how far the coefficients must move before
    a row's residual can change sign. `x` is p × n, and `lengths` are its columns' norms. `jittered`
    are the `residuals` with their ties broken: they choose the basis, which is then fitted exactly.
    `pulls` holds each resample's negative gradient, and then its weighted sum of `lengths`. A
    search starts with the `first` rows.
    """
    p, n = x.shape
    changes, edges = np.zeros((len(weights), p)), np.empty((p, p))
    drawn, basis, pull = np.empty(n, np.int64), np.empty(p, np.int64), np.empty(p)
    for b in range(len(weights)):
        change, stop, m, start = changes[b], min(first, n), 0, 0
        while True:
            for i in range(start, stop):
                drawn[m] = i
                m += weights[b, i] > 0
            near, work = np.empty((p, m)), np.empty((4, m))
            for c in range(p):
                pull[c], basis[c] = pulls[b, c], -1
                for j in range(p):
                    edges[c, j] = c == j
            for k in range(m):
                i = drawn[k]
                left = jittered[i]
                for c in range(p):
                    near[c, k] = x[c, i]
                    left -= x[c, i] * change[c]
                work[0, k], work[1, k], work[2, k] = weights[b, i], lengths[i], left
                work[3, k] = 1.0 if left > 0 else -1.0
                if (left > 0) != (jittered[i] > 0):
                    for c in range(p):
                        pull[c] += weights[b, i] * work[3, k] * x[c, i]
            flat = _FLAT * pulls[b, p]
            state = _descend(near, work[0], work[1], work[2], work[3], pull, q, flat, basis, edges)
            settled = state == _SOLVED
            for j in range(p):
                if basis[j] >= 0:
                    basis[j] = drawn[basis[j]]
                else:
                    settled = False
            if state == _SOLVED:
                _move_to(change, x, jittered, basis, edges)
            reach = math.sqrt(_dot(change, change))
            for i in range(stop, n):
                if not settled or abs(jittered[i]) > reach * lengths[i]:
                    break
                left = jittered[i]
                for c in range(p):
                    left -= x[c, i] * change[c]
                settled = not ((left * jittered[i] < 0) & (weights[b, i] > 0))
            if settled or stop == n:
                break
            start, stop = stop, min(2 * stop, n)
        _move_to(change, x, residuals, basis, edges)
        for j in range(p):
            change[j] = change[j] if settled else np.nan
    return changes
