"""What a bootstrap's result needs for its intervals, besides the replicates."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..draws.schemes import Parametric, Scheme
from ..draws.units import units_of
from ..engine.jackknife import BUNDLES, LeaveOneOut
from ..errors import InputError, ReplicateError
from ..inference.defaults import for_another_scheme
from ..scheduler import Runner
from .call import Call
from .default_rules import declared_method, default_rules
from .resampling import Resampling


def interval_fields(
    call: Call, scheme: Scheme, resampling: Resampling, named: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Fields of `BootstrapResult` and notes, for the method that was `named` or else the default.

    What only other methods need is left as a function, which the result calls if it is asked.
    """
    if named is not None and not _offers(scheme, resampling, named):
        lack = "a standard error in each replicate" if named == "studentized" else "iid draws"
        raise InputError(
            f"method={named!r} needs {lack}, so it does not fit {call.estimator.form.name} with "
            f"the scheme '{scheme}'. Leave out method=."
        )
    declared = declared_method(resampling.problem.estimator.form)
    method = named or (declared if declared and _offers(scheme, resampling, declared) else None)
    fields: dict[str, Any] = {"method": method or "percentile", "named": named is not None}
    if isinstance(scheme, Parametric):
        return fields, []
    estimator, key = resampling.problem.estimator, call.key("bundles")
    deletions = LeaveOneOut(estimator, resampling.units or units_of(estimator.source))
    expands, series = scheme.interval == "expanded", scheme.interval == "series"
    shape: np.ndarray | None = None
    notes: list[str] = []

    def find_shape(runner: Runner) -> np.ndarray:
        return deletions.spread(runner, key).shape(bootknife=deletions.units.stratified)

    if method is None:
        rules: list[Any]
        rules, found, notes = default_rules(
            deletions, call.runner, key, series=series, expands=expands
        )
        if expands or series:
            fields["method"], shape = rules[0].method, found
        else:
            rules = [for_another_scheme(rule) for rule in rules]
            fields["method"] = _method_of(scheme, resampling)
        fields["rules"] = tuple(rules)
    elif method in ("bca", "expanded"):
        try:
            shape = find_shape(call.runner)
        except ReplicateError as error:  # If it fails on resamples too, they will say so.
            return fields | {"method": "percentile"}, [
                "The statistic fails when a row is left out, so the percentile interval is given. "
                f"{str(error).rstrip('. ')}."
            ]
    if not expands:
        return fields, notes
    if shape is not None and deletions.bundled:
        notes.append(
            f"The interval's corrections are approximate: they come from leaving out {BUNDLES} "
            "random bundles of the data in turn, instead of single rows."
        )
    if shape is None:
        return fields | _on_request(call.later(find_shape)), notes
    return fields | {"acceleration": shape[0], "expansion": shape[1:]}, notes


def _offers(scheme: Scheme, resampling: Resampling, method: str) -> bool:
    if method in ("bca", "expanded"):
        return scheme.interval == "expanded"
    return method != "studentized" or resampling.has_standard_errors


def _method_of(scheme: Scheme, resampling: Resampling) -> str:
    """The interval of a scheme that has one of its own."""
    # Strata give subsamples unequal shares of their rows, which moves all the replicates alike.
    if resampling.scale != 1 and resampling.problem.source.strata is not None:
        return "normal"
    return scheme.interval if _offers(scheme, resampling, scheme.interval) else "percentile"


def _on_request(find_shape: Callable[[], np.ndarray]) -> dict[str, Any]:
    """Return `acceleration` and `expansion` as functions, which share one jackknife."""
    known: list[np.ndarray] = []

    def constants(rows: int | slice) -> np.ndarray:
        try:
            known[:] = known or [find_shape()]
        except ReplicateError as error:
            raise InputError(
                "This interval needs the jackknife, but the statistic fails when a row is left "
                f"out. Leave out method=. {str(error).rstrip('. ')}."
            ) from error
        return known[0][rows]

    return {"acceleration": partial(constants, 0), "expansion": partial(constants, slice(1, None))}
