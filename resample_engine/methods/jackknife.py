"""The jackknife."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..draws.units import units_of
from ..engine.jackknife import LeaveOneOut
from ..engine.replicate import replicate
from ..results.jackknife import JackknifeResult
from ..scheduler import Runner
from .call import Call, form_of, together_of
from .run import Run

_ROUGH = "The jackknife's standard error is unreliable for this statistic; bootstrap it instead."


def jackknife(
    data: Any,
    statistic: Any,
    *,
    groups: Any = None,
    strata: Any = None,
    weights: Any = None,
    counts: Any = None,
    paired: bool | None = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> JackknifeResult:
    """Leave out each row, or each of `groups`, in turn (Quenouille, 1956; Tukey, 1958).

    The standard error is consistent for smooth statistics, but not for quantiles. With `strata`,
    the rest of a unit's stratum is weighted up to take its place. The options are
    those of `bootstrap`; the seed matters only to a statistic that is itself random.

    Examples
    --------
    >>> import resample_engine as rs
    >>> rs.jackknife([1, 2, 6], "mean").influence.tolist()
    [-2.0, -1.0, 3.0]
    """
    form = form_of(statistic, data)
    design = {"strata": strata, "groups": groups, "weights": weights, "counts": counts}
    reading, together = design | {"nan_policy": nan_policy}, together_of(form, data, paired)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        call = Call.open("jackknife", data, form, runner, seed, {}, reading, together)
        if not call.estimator.has_all_rows:
            call = call.in_memory("a jackknife has a value for each row")
        estimator, clusters = call.estimator, call.source.clusters
        deletions, estimates = LeaveOneOut(estimator, units_of(call.source)), estimator.estimate
        notes = [_ROUGH] if estimator.form.interval == "percentile" or estimator.smoothed else []
        notes += deletions.units.notes

        def build(rows: np.ndarray, **run: Any) -> JackknifeResult:
            return JackknifeResult(
                **call.fields(notes=notes),
                **run,
                estimates=estimates,
                replicates=rows,
                strata=deletions.units.strata,
                labels=None if clusters is None else clusters.levels,
                deletion=deletions.kind,
                counts=deletions.counts,
            )

        problem = deletions.problem
        run = Run(runner, replicate(problem), len(estimates), build, problem.resample)
        return run.start(deletions.count)
