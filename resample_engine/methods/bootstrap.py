"""The bootstrap."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..contract.forms import Form
from ..data.columns import Labels
from ..draws.schemes import Scheme, as_scheme
from ..errors import ReplicateError
from ..evaluation.deletion import BUNDLES, LeaveOneOut
from ..evaluation.experiment import Experiment
from ..evaluation.reweighted import Reweighted
from ..inference.stopping import Precise
from ..results.bootstrap import BootstrapResult
from ..scheduler import Runner
from .call import Call, check_resamples, form_of, together_of
from .experiments import experiment_of
from .run import Run, check_rule

Deferred = np.ndarray | Callable[[], np.ndarray]
"""An array, or a function that computes it when the result is first asked for it."""


def bootstrap(
    data: Any,
    statistic: Any,
    *,
    n_resamples: int = 9999,
    scheme: str | Scheme = "iid",
    strata: Any = None,
    groups: Any = None,
    paired: bool | None = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
    until: Precise | None = None,
) -> BootstrapResult:
    """Estimate the sampling distribution of a statistic by resampling the data.

    Parameters
    ----------
    data
        One sample, a tuple of samples, a table, a Dask DataFrame or a path.
    statistic
        A plugin, the name of one that needs no arguments, or a function of the data.
    n_resamples
        The number of replicates.
    scheme
        `"iid"`, `"bayesian"`, `"poisson"`, `"residual"`, `"wild"`, or a `Wild`, `Blocks`,
        `Subsample` or `Parametric`. All but blocks assume independent rows, or groups.
    strata, groups
        A column or an array of labels. Strata keep their sizes, and groups move whole.
    paired
        Whether a tuple's samples are drawn together.
    seed
        With the same seed the result has the same bits, however and wherever it is computed.
    nan_policy
        `"raise"` refuses missing values, and `"omit"` drops their rows.
    workers, client
        The cores to use here, or a Dask client or scheduler's address.
    progress
        Whether to show a bar. By default, only for a long run that someone is watching.
    checkpoint
        A folder from which the same call resumes.
    until
        A rule for stopping before `n_resamples`.

    Raises
    ------
    InputError
        Before any work starts, if the data or an option cannot be used.
    ReplicateError
        If the statistic raises on a resample.

    Examples
    --------
    >>> import resample_engine as rs
    >>> result = rs.bootstrap([0] * 9 + [1] * 3, "mean", seed=1)
    >>> [round(12 * end, 6) for end in result.confidence_interval()]
    [1.0, 7.0]
    """
    n_resamples = check_resamples(n_resamples)
    form = form_of(statistic, data)
    scheme = as_scheme(scheme, strata=strata, groups=groups)
    check_rule(until, BootstrapResult)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        call = Call.open(
            "bootstrap",
            data,
            form,
            runner,
            seed=seed,
            options={"n_resamples": n_resamples, "scheme": scheme, "until": until},
            together=together_of(form, data, paired),
            strata=strata,
            groups=groups,
            nan_policy=nan_policy,
        )
        return _run(call, scheme).start(n_resamples, until)


def _run(call: Call, scheme: Scheme) -> Run:
    """The route to the replicates, and how to make a result of them."""
    experiment = experiment_of(scheme, call)
    evaluator = call.binding.evaluator
    estimates = call.binding.estimate
    method = _default_interval(scheme, experiment)
    notes = experiment.notes
    scale, share = experiment.rescaling
    acceleration = None
    if scheme.interval == "bca" and isinstance(experiment, Reweighted):
        acceleration, remarks = _acceleration(call, experiment, now=method == "bca")
        method = "percentile" if acceleration is None else method
        notes += remarks
    mismatch = _mismatch(scheme, evaluator.form)
    withheld = bool(mismatch) or experiment.blind
    notes = notes + mismatch + _too_few_groups(call.binding.data.clusters)
    # A replicate's row is its k values, followed for a studentized interval by their errors.
    k = len(estimates)
    studentized = method == "studentized"

    def errors_of(rows: np.ndarray) -> np.ndarray:
        return np.vstack([experiment.standard_error(), rows[:, k:] * math.sqrt(share)])

    def build(rows: np.ndarray, origin: Run) -> BootstrapResult:
        errors: Deferred | None = None
        if studentized:
            errors = errors_of(rows)
        elif experiment.has_errors:
            errors = call.later(
                lambda runner: errors_of(experiment.route(errors=True)(runner, 0, len(rows)))
            )
        remark = evaluator.form.remark
        own = [remark(evaluator.dataset.table.view(), rows[:, :k])] if remark else []
        return BootstrapResult(
            **call.fields(str(scheme), notes=notes + own),
            origin=origin,
            estimates=estimates,
            replicates=np.ascontiguousarray(rows[:, :k]),
            method=method,
            scale=scale,
            withheld=withheld,
            acceleration=acceleration,
            errors=errors,
            symmetric=call.binding.data.clusters is not None,
        )

    width = k * (1 + studentized)
    return Run(call.runner, experiment.route(errors=studentized), width, build, experiment.resample)


def _default_interval(scheme: Scheme, experiment: Experiment) -> str:
    preferred, clusters = (
        experiment.binding.evaluator.form.interval,
        experiment.binding.data.clusters,
    )
    clustered = scheme.interval == "bca" and clusters is not None
    if (clustered or "studentized" in (scheme.interval, preferred)) and experiment.has_errors:
        return "studentized"
    # One large cluster decides BCa's corrections, and they then do harm.
    unfit = preferred == "percentile" or (
        clusters is not None and clusters.uneven(experiment.binding.data.counts)
    )
    return "bca" if scheme.interval == "bca" and not unfit else "percentile"


def _mismatch(scheme: Scheme, form: Form) -> list[str]:
    """Why the replicates do not show the statistic's sampling error, if they do not."""
    if form.grows and not scheme.keeps_size:
        fault, instead = "grows with the number of rows", "'iid'"
    elif form.ordered and not scheme.keeps_order:
        fault, instead = "depends on the order of the rows", "rs.Blocks()"
    else:
        return []
    return [
        f"The statistic {form.name} {fault}, which the scheme '{scheme}' does not keep. "
        f"Use scheme={instead}."
    ]


def _too_few_groups(clusters: Labels | None) -> list[str]:
    if clusters is None or clusters.count >= 5:
        return []
    return [
        f"With only {clusters.count} groups, a bootstrap has few distinct resamples and its "
        "interval can be far too narrow. rs.jackknife gives a t interval that allows for that."
    ]


def _acceleration(
    call: Call, experiment: Reweighted, *, now: bool
) -> tuple[Deferred | None, list[str]]:
    """BCa's constants or a function that gives them, and notes. None if every row is needed."""
    deletions = LeaveOneOut.of(experiment.binding, experiment)
    key = call.key("bundles")
    if not now:
        return call.later(lambda runner: deletions.spread(runner, key).shape().acceleration), []
    try:
        values = deletions.spread(call.runner, key).shape().acceleration
    except ReplicateError as error:  # If it fails on resamples too, they will say so.
        return None, [
            "BCa is undefined, as the statistic fails when a row is left out, so the percentile "
            f"interval is given. {str(error).rstrip('. ')}."
        ]
    approximate = (
        f"BCa's acceleration is approximate: it comes from leaving out {BUNDLES} random bundles "
        "of the data in turn, instead of single rows."
    )
    return values, [approximate] if deletions.bundled else []
