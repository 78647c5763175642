"""From what was typed to the engine's calls."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import resample_engine as rs

from ..batch import objects
from ..batch.job import Job
from ..batch.literal import WrittenCall, arguments, parse
from ..batch.sources import Files
from ..errors import InputError
from .own_code import own_module, own_object
from .report import Report

_WHERE = ("seed", "workers", "client", "progress")


def analyse(
    call: str,
    *,
    file: Path,
    plugin: str,
    words: Sequence[str] = (),
    versus: Sequence[str] = (),
    simulate: str | None = None,
    sheet: str | None = None,
    by: Sequence[str] | None = None,
    **flags: Any,
) -> bool:
    """Make one call on a file, or one for each level of `by`. True if all went well."""
    report, options = _sort(flags)
    args = [_statistic(plugin, words, compare=call == "cross_validate")]
    if versus:
        args = [objects.models([*args, *map(_rival, versus)])]
    if call == "monte_carlo_test":
        if simulate is None:
            raise InputError("Name the function that simulates the null: --simulate mine.py:name.")
        args.append(own_object(simulate))
    elif simulate is not None:
        if "scheme" in options:
            raise InputError("--simulate is a scheme of its own. Leave out --scheme.")
        options["scheme"] = rs.Parametric(own_object(simulate))
    if by and (report.plot or report.save or "checkpoint" in options):
        raise InputError(
            "--by gives many results, so it cannot take --plot, --save or --checkpoint. Put the "
            "job in a file: `resample-engine run jobs.toml --out FOLDER` keeps them all."
        )
    if by and report.simultaneous:
        raise InputError(
            "--simultaneous cannot cover the separate runs of --by. Use each(STATISTIC, by=COLUMN)."
        )
    where = {key: options.pop(key) for key in _WHERE if key in options}
    by = list(dict.fromkeys(by)) if by else None
    job = Job(getattr(rs, call), file, *args, by=by, **options)
    data = Files([(job, sheet)]).data(job, sheet)
    if by is None:
        report.result(job.call(data, *args, **options, **where))
        return True
    name = ", ".join(by)
    batch = rs.run({name: job.on(data)}, **where)
    errors = list(batch.errors.values())
    if not batch.get(name) and all(isinstance(error, InputError) for error in errors):
        raise errors[0]
    report.batch(batch, job_column=False)
    return not errors


def study_power(*, simulation: str, test: str, **flags: Any) -> None:
    report, options = _sort(flags)
    report.result(rs.power(own_object(simulation), own_object(test), **options))


def run_file(*, jobs: Path, **flags: Any) -> bool:
    """Run a job file. True if every job finished."""
    report, options = _sort(flags)
    batch = rs.run(jobs, **options)
    report.batch(batch)
    return not batch.errors


def register(modules: Sequence[str]) -> None:
    for module in modules:
        rs.register(own_module(module))


def _sort(flags: dict[str, Any]) -> tuple[Report, dict[str, Any]]:
    """The flags that shape the output, and the call's own options."""
    register(flags.pop("register", ()))
    report = Report(**{key: flags.pop(key) for key in Report.__annotations__ if key in flags})
    if metrics := [own_object(m) if ":" in m else m for m in flags.pop("metric", ())]:
        flags["metric"] = metrics[0] if len(metrics) == 1 else metrics
    if "null_value" in flags:
        flags["null_value"] = parse(flags["null_value"])
    for option in "strata", "groups":
        if named := list(dict.fromkeys(flags.pop(option, ()))):
            flags[option] = named if named[1:] else named[0]
    if columns := flags.pop("columns", ()):
        flags["columns"] = dict(pair for text in columns for pair in _column_sets(text))
    return report, {key: objects.option(key, value) for key, value in flags.items()}


def _column_sets(text: str) -> list[tuple[str, list[str]]]:
    """Read "name=a,b" as one named set of columns, and "a,b" as each column alone."""
    name, _, listed = text.rpartition("=")
    columns = [column.strip() for column in listed.split(",")]
    return [(name, columns)] if name else [(column, [column]) for column in columns]


def _statistic(plugin: str, words: Sequence[str], *, compare: bool) -> Any:
    if plugin.lstrip().startswith("{") or plugin.rstrip().endswith(")"):
        if words:
            raise InputError(
                f"{plugin} already has its arguments in brackets. Put all of them there."
            )
        written = parse(plugin)
        if isinstance(written, WrittenCall):
            return objects.statistic(written, compare=compare)
        return objects.statistics(written)
    call = WrittenCall(plugin, *arguments(words))
    if ":" not in plugin:
        return objects.statistic(call, compare=compare)
    own = own_object(plugin)
    if getattr(own, "is_plugin", False):
        return objects.statistic(call, compare=compare, factory=own)
    if words:
        raise InputError(f"{plugin} takes no arguments, as it has no rs.statistic or rs.model.")
    return own


def _rival(text: str) -> Any:
    if not isinstance(call := parse(text), WrittenCall):
        raise InputError(f"--versus {text!r} must be a model with its arguments: 'ols(y ~ x)'.")
    return objects.statistic(call, compare=True)
