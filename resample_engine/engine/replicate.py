"""The one driver, which takes a problem along the first route that serves it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.counted import Counted
from ..draws.counts import CountDraws
from ..draws.simulations import Simulations
from ..draws.units import Units
from ..scheduler import Runner
from .plans import Compute
from .problem import Problem
from .routes import ROUTES


@dataclass(frozen=True, eq=False)
class Replicator:
    """Computes any range of replicates along `route`, with the same bits however it is split."""

    route: str
    compute: Compute

    def __call__(self, runner: Runner, start: int, stop: int) -> np.ndarray:
        """A row for each replicate: its values, and then any standard errors."""
        return self.compute(runner, start, stop)

    def then(self, function: Callable[..., np.ndarray], *others: Replicator) -> Replicator:
        """The replicator of `function` of these rows, and of those of the `others`."""

        def compute(runner: Runner, start: int, stop: int) -> np.ndarray:
            rows = [each(runner, start, stop) for each in (self, *others)]
            with np.errstate(all="ignore"):
                return function(*rows)

        return Replicator(self.route, compute)


def replicate(problem: Problem[Any]) -> Replicator:
    """Choose the route. Rows on disk are loaded only if no route that streams them applies."""
    units, at_hand = getattr(problem.draws, "units", None), problem.source.in_memory
    if isinstance(problem.draws, CountDraws):
        units, at_hand = Units.of(problem.estimator.dataset.n), True
    elif isinstance(problem.source, Counted) and problem.source.clusters is None:
        return replicate(problem.in_memory(f"the {problem.name} needs every row"))
    simulated = isinstance(problem.draws, Simulations)  # Each data set is made once, for all parts.
    if not simulated and (apart := problem.estimator.apart(units if at_hand else None)):
        if not at_hand:
            return replicate(problem.in_memory(f"the {problem.name} needs all rows at once"))
        first, *others = (
            replicate(replace(problem, name=f"{problem.name}, part {j}", estimator=estimator))
            for j, estimator in enumerate(apart[0])
        )
        names = joined_routes(each.route for each in (first, *others))
        return replace(first.then(apart[1], *others), route=names)
    for route in ROUTES:
        if not isinstance(problem.draws, route.draws):
            continue
        if not (route.streams or problem.source.in_memory):
            return replicate(problem.in_memory(f"the {problem.name} needs all rows at once"))
        if compute := route.computation(problem):
            return Replicator(route.name, compute)
    raise AssertionError("The last route serves every problem.")


def joined_routes(names: Iterable[str]) -> str:
    """Return what `result.route` shows where the parts of one job took these routes."""
    return " and ".join(dict.fromkeys(name for each in names for name in each.split(" and ")))
