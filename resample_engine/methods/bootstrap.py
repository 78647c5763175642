"""The bootstrap and the jackknife."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..draws.schemes import Scheme, as_scheme
from ..draws.series import Runs
from ..errors import ReplicateError
from ..evaluation.deletion import BUNDLES, Jackknife
from ..evaluation.reweighting import Reweighted
from ..inference.stopping import Precise
from ..results.bootstrap import BootstrapResult, JackknifeResult
from ..scheduler import Runner
from .experiments import Experiment, experiment_of, rows_without_error
from .job import Job, check_resamples, form_of, together_of
from .run import Run, check_rule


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
    n_resamples, form = check_resamples(n_resamples), form_of(statistic, data)
    scheme = as_scheme(scheme, strata=strata, groups=groups)
    check_rule(until, BootstrapResult)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        job = Job.open(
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
        return _run(job, scheme).start(n_resamples, until)


def _run(job: Job, scheme: Scheme) -> Run:
    experiment, estimates = experiment_of(scheme, job), job.binding.estimate
    k, method = len(estimates), _default_interval(job, scheme, experiment)
    studentized = method == "studentized"
    notes, scale, shrink = list(scheme_notes(job, experiment)), 1.0, 1.0
    acceleration: Any = None
    if isinstance(experiment, Reweighted):
        scale = experiment.scheme.scale(experiment.units)
        shrink = math.sqrt(experiment.scheme.share(experiment.units))
    if scheme.interval == "bca" and isinstance(experiment, Reweighted):
        deletions = Jackknife.of(experiment.binding, experiment.units)
        acceleration = job.later(lambda runner: deletions.acceleration(runner, job.key("bundles")))
        if method == "bca":
            acceleration, remarks = _acceleration(job, deletions)
            method = "percentile" if acceleration is None else method
            notes += remarks
    if exact := rows_without_error(scheme, experiment):
        notes.append(
            f"{exact:,} of the rows are fitted exactly whatever their response, as the one member "
            "of a category is. This scheme leaves their error out, so intervals that rest on them "
            "are too narrow. Merge rare categories, or use a regression with scheme='residual'."
        )
    fields = job.fields(str(scheme), notes=tuple(notes))

    def errors_of(rows: np.ndarray) -> np.ndarray:
        return np.vstack([experiment.standard_error(), rows[:, k:] * shrink])

    def build(rows: np.ndarray, origin: Run) -> BootstrapResult:
        errors: Any = None
        if studentized:
            errors = errors_of(rows)
        elif experiment.has_errors:
            errors = job.later(
                lambda runner: errors_of(experiment.route(True)(runner, 0, len(rows)))
            )
        evaluator = job.binding.evaluator
        remark = evaluator.form.remark
        own = (remark(evaluator.dataset.table.view(), rows[:, :k]),) if remark else ()
        return BootstrapResult(
            **fields | {"remarks": (*fields["remarks"], *own)},
            origin=origin,
            estimates=estimates,
            replicates=np.ascontiguousarray(rows[:, :k]),
            method=method,
            scale=scale,
            acceleration=acceleration,
            errors=errors,
        )

    return Run(
        job.runner, experiment.route(studentized), k * (1 + studentized), build, experiment.resample
    )


def _acceleration(job: Job, deletions: Jackknife) -> tuple[np.ndarray | None, list[str]]:
    """BCa's constants, or None for a function that needs every row, and the notes on them."""
    try:
        values = deletions.acceleration(job.runner, job.key("bundles"))
    except ReplicateError as error:  # If it fails on resamples too, they will say so.
        return None, [
            "BCa is undefined, as the statistic fails when a row is left out, so the percentile "
            f"interval is given. {str(error).rstrip('. ')}."
        ]
    approximate = (
        f"BCa's acceleration is approximate: it comes from leaving out {BUNDLES} random bundles "
        "of the data in turn, instead of single rows."
    )
    return values, [approximate] * deletions.bundled


def _default_interval(job: Job, scheme: Scheme, experiment: Experiment) -> str:
    preferred = job.binding.evaluator.form.interval
    wanted = scheme.interval == "studentized" or (
        scheme.interval == "bca" and job.binding.data.clusters
    )
    if (wanted or preferred == "studentized") and experiment.has_errors:
        return "studentized"
    return (
        "bca"
        if scheme.interval == "bca" and preferred in (None, "bca", "studentized")
        else "percentile"
    )


def scheme_notes(job: Job, experiment: Experiment) -> tuple[str, ...]:
    """What the reader should know about the draws."""
    if not isinstance(experiment, Reweighted):
        return ()
    notes, weights = [], experiment.weights
    if isinstance(weights, Runs) and getattr(experiment.scheme, "length", None) is None:
        notes.append(f"The block length was estimated as {weights.length:.3g}.")
    if lone := int((experiment.units.sizes == 1).sum()):
        unit = "row" if experiment.units.clusters is None else "group"
        notes.append(
            f"{lone:,} of the strata or samples have a single {unit}, which is in every resample, "
            "so their share of the error is left out."
        )
    return tuple(notes)


def jackknife(
    data: Any,
    statistic: Any,
    *,
    groups: Any = None,
    strata: Any = None,
    paired: bool | None = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> JackknifeResult:
    """Leave out each row, or each of `groups`, in turn (Quenouille, 1956; Tukey, 1958).

    The standard error is consistent for smooth statistics, but not for quantiles. The options are
    those of `bootstrap`; the seed matters only to a statistic that is itself random.

    Examples
    --------
    >>> import resample_engine as rs
    >>> rs.jackknife([1, 2, 6], "mean").influence.tolist()
    [-2.0, -1.0, 3.0]
    """
    form = form_of(statistic, data)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        job = Job.open(
            "jackknife",
            data,
            form,
            runner,
            seed=seed,
            options={},
            together=together_of(form, data, paired),
            strata=strata,
            groups=groups,
            nan_policy=nan_policy,
        ).loaded("a jackknife has a value for each row")
        deletions, estimates = Jackknife.of(job.binding), job.binding.estimate
        clusters, rough = (
            job.binding.data.clusters,
            job.binding.evaluator.form.interval == "percentile",
        )
        warning = (
            "The jackknife's standard error is unreliable for this statistic; bootstrap it instead."
        )

        def build(rows: np.ndarray, origin: Run) -> JackknifeResult:
            return JackknifeResult(
                **job.fields(notes=(warning,) * rough),
                origin=origin,
                estimates=estimates,
                replicates=rows,
                strata=deletions.units.strata,
                labels=None if clusters is None else clusters.levels,
            )

        run = Run(runner, deletions.route(), len(estimates), build, deletions.resample)
        return run.start(deletions.units.count)
