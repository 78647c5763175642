"""The bootstrap."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..contract.forms import Form
from ..draws.schemes import Scheme, as_scheme
from ..engine.influence import standard_error
from ..engine.replicate import replicate
from ..errors import InputError, check_choice
from ..estimators.base import Estimator
from ..estimators.items import items_of
from ..estimators.lower import lower
from ..inference.stopping import Precise
from ..results.bootstrap import METHODS, BootstrapResult
from ..scheduler import Runner
from .call import Call, check_resamples, draws_distinct_rows, form_of, together_of
from .intervals import interval_fields
from .resampling import resampling_of
from .run import Run, check_rule


def bootstrap(
    data: Any,
    statistic: Any,
    *,
    n_resamples: int = 9999,
    scheme: str | Scheme = "iid",
    method: str | None = None,
    strata: Any = None,
    groups: Any = None,
    weights: Any = None,
    counts: Any = None,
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
    method
        The result's default interval, as in `confidence_interval`. Nothing is then computed for
        the others unless they are asked for. By default each value gets the one that suits it.
    strata, groups
        A column, a list of columns or an array of labels. Strata keep their sizes, and groups move
        whole.
    weights
        Sampling weights, as a column or an array. Each row is still one unit, and their scale
        changes nothing. With `strata` and `groups`, they describe a survey.
    counts
        The number of rows that each row stands for, as a column or an array. The result is that of
        the expanded table, which is built only for a statistic that must see every row.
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
    >>> [round(end, 3) for end in result.confidence_interval()]
    [0.068, 0.541]
    """
    n_resamples = check_resamples(n_resamples)
    form = form_of(statistic, data)
    design = {"strata": strata, "groups": groups, "weights": weights, "counts": counts}
    scheme = as_scheme(scheme, **design)
    if method is not None:
        check_choice("method", method, METHODS)
    check_rule(until, decides=False)
    options = {"n_resamples": n_resamples, "scheme": scheme, "until": until}
    reading = design | {"nan_policy": nan_policy}
    together, counted = together_of(form, data, paired), draws_distinct_rows(form, scheme, strata)
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        call = Call.open("bootstrap", data, form, runner, seed, options, reading, together, counted)
        return bootstrap_run(call, scheme, method).start(n_resamples, until)


def bootstrap_run(call: Call, scheme: Scheme, method: str | None = None) -> Run:
    """The route to the replicates, and how to make a result of them."""
    resampling = resampling_of(scheme, call)
    problem, estimator = resampling.problem, call.estimator
    estimates = call.estimator.estimate
    intervals, remarks = interval_fields(call, scheme, resampling, method)
    mismatch = _mismatch(scheme, estimator.form)
    withheld = bool(mismatch) or resampling.unmeasured
    notes = resampling.notes + remarks + mismatch
    # A replicate's row is its k values, followed for a studentized interval by their errors.
    k = len(estimates)
    studentized = intervals["method"] == "studentized"

    def errors_of(rows: np.ndarray) -> np.ndarray:
        return np.vstack(
            [standard_error(problem.estimator), rows[:, k:] * math.sqrt(resampling.share)]
        )

    def build(rows: np.ndarray, **run: Any) -> BootstrapResult:
        errors: np.ndarray | Callable[[], np.ndarray] | None = None
        if studentized:
            errors = errors_of(rows)
        elif resampling.has_standard_errors:
            errors = call.later(
                lambda runner: errors_of(
                    replicate(problem.with_standard_errors)(runner, 0, len(rows))
                )
            )
        own = _remarks(estimator, rows[:, :k])
        return BootstrapResult(
            **call.fields(str(scheme), notes=[*notes, *filter(None, own)]),
            **intervals,
            **run,
            estimates=estimates,
            replicates=np.ascontiguousarray(rows[:, :k]),
            scale=resampling.scale,
            withheld=withheld,
            errors=errors,
            symmetric=call.source.clusters is not None,
        )

    width = k * (1 + studentized)
    replicator = replicate(problem.with_standard_errors if studentized else problem)
    return Run(call.runner, replicator, width, build, problem.resample)


def _remarks(estimator: Estimator, replicates: np.ndarray) -> list[str | None]:
    """What the statistic, or each of its parts, has to say of its own replicates."""
    if remark := estimator.form.remark:
        return [remark(estimator.dataset.table.view(), replicates)]
    if not any(part.example.form.remark for part in getattr(estimator, "parts", ())):
        return []
    found, names = [], list(estimator.values.names)
    for item in items_of(estimator.form, estimator.dataset):
        with suppress(InputError):  # A level that has too few rows has nothing to say.
            own = lower(item.form, item.dataset, estimator.key)
            if own.form.remark and set(own_names := item.names(own.values)) <= set(names):
                columns = [names.index(str(name)) for name in own_names]
                said = _remarks(own, replicates[:, columns])
                found += [f"{item.naming(None)}: {text}" for text in said if text]
    return [*found]


def _mismatch(scheme: Scheme, form: Form) -> list[str]:
    """Why the replicates do not show the statistic's sampling error, if they do not."""
    if form.grows and not scheme.keeps_size:
        fault, instead = "grows with the number of rows", "'iid'"
    elif form.ordered and not scheme.keeps_order:
        fault, instead = "depends on the order of the rows", "rs.Blocks()"
    else:
        return []
    return [
        f"The statistic {form.name} {fault}, and the scheme '{scheme}' changes that. Use "
        f"scheme={instead}."
    ]
