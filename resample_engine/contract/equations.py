"""The form of a statistic that solves estimating equations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .forms import Form

if TYPE_CHECKING:
    import numpy as np

    from ..linalg.roots import Root
    from ..linalg.systems import System


def _values(root: Root) -> np.ndarray:
    return root.values()


def _standard_errors(root: Root) -> np.ndarray:
    return root.standard_errors()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Equations(Form):
    """The parameters θ at which the rows' scores add up to 0: an M-estimator.

    From the score alone, the engine solves each resample from a warm start, and supplies sandwich
    and cluster errors, the jackknife, and a test of each parameter given the others. A resample
    whose equations have no single solution fails. `classical_pvalue` gets an `rs.linalg.Root`.

    Attributes
    ----------
    score
        `score(rows, theta)` gets the n × m `features` and k parameters, and returns n × k. Row i
        may depend on row i alone, and must be continuous in θ.
    jacobian
        `jacobian(rows, theta)` returns n × k × k, where [i, a, b] is the derivative of row i's
        score a by parameter b. By default it is found by central differences.
    start
        The k parameters from which the search on the data starts.
    system
        In place of those three, `system(rows)` returns an `rs.linalg.System`. That lets a model
        compile its sums, have scores that depend on other rows, or report functions of θ.
    tested
        The positions of the values that a test reports. By default it reports all.
    unsolved
        The message for data on which the equations have no solution.

    Examples
    --------
    >>> import numpy as np, resample_engine as rs
    >>> huber = rs.Equations(score=lambda x, theta: np.clip(x - theta, -2, 2), start=[3])
    >>> round(rs.evaluate([1, 2, 3, 4, 100], huber), 9)
    3.0
    """

    finish: Callable[..., Any] | None = _values
    standard_error: Callable[..., Any] | None = _standard_errors

    score: Callable[[np.ndarray, np.ndarray], Any] | None = None
    jacobian: Callable[[np.ndarray, np.ndarray], Any] | None = None
    start: Sequence[float] | None = None
    system: Callable[[np.ndarray], System] | None = None
    tested: Sequence[int] | None = None
    unsolved: str | None = None
    null_value: float | Callable[..., Any] | None = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        stated = self.score is not None and self.start is not None
        if not stated and self.system is None and self.prepare is None:
            raise InputError("rs.Equations needs a score and a start, or else a system.")

    def unusable_fields(self) -> dict[str, str]:
        pooled = "it makes one fit to all rows. Put the groups in its features"
        nulls = "the engine imposes the null hypothesis on each parameter itself"
        unusable = dict.fromkeys(("by", "n_groups"), pooled)
        unusable |= dict.fromkeys(("impose_null", "imposed", "exchangeable", "permuted"), nulls)
        unusable |= dict.fromkeys(("finish", "standard_error"), "the engine supplies that")
        if self.system is not None:
            unusable |= dict.fromkeys(("score", "jacobian", "start"), "its system replaces that")
        if isinstance(self.tested, str):
            unusable["tested"] = "only a list of positions will do"
        return unusable
