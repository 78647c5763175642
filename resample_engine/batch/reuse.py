"""Decides whether a saved result is the one that a job would give now."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import resample_engine as rs

from ..hashing import fingerprint, has_users_code
from ..results.base import Result
from ..scheduler import n_checked, reproduces
from .calls import PlannedCall
from .job import Job, signature_of
from .sources import identity

WHERE = ("workers", "client", "progress", "checkpoint")
"""The options that have no effect on a result."""


def digest(call: PlannedCall, job: Job) -> str:
    """Return a digest of the data that are used, the user's code, the options, seed and version."""
    parts: dict[str, Any] = {
        "call": call.function.__name__,
        "data": identity(call.args[0], job.columns),
        "arguments": [call.args[1:], job.statistics],
        "options": [_options(call), call.notes],
    }
    if isinstance(call.args[0], pd.DataFrame | pd.Series) and has_users_code(job.statistics):
        parts["index"] = call.args[0].index  # Only a user's function can read it.
    return hashlib.sha256(json.dumps(fingerprint(parts)).encode()).hexdigest()


def is_reproduced(saved: Result, call: PlannedCall, job: Job, **where: Any) -> bool:
    """Return whether a short run of `call` gives the estimate and first replicates of `saved`.

    The digest covers all that the built-in plugins read, so only other code has to be run.
    """
    simulation = call.args[0] if callable(call.args[0]) else None
    if not has_users_code([simulation, call.args[1:], job.statistics, _options(call)]):
        return True
    try:
        short = _shortened(call, saved).run(**where)
    except Exception:  # The full run will report it.
        return False
    names = ["estimates", "observed"]
    # An exact test and a jackknife have other replicates than their short runs.
    if type(short) is type(saved) and getattr(short, "exact", 0) == getattr(saved, "exact", 0):
        names += ["replicates", "split_scores", "pvalues"]
    for name in names:
        old, new = vars(saved).get(name), vars(short).get(name)
        if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
            old, new = (old[None], new[None]) if name in names[:2] else (old[: len(new)], new)
            if not reproduces(old, new.copy, attempts=1):
                return False
    return True


def _options(call: PlannedCall) -> dict[str, Any]:
    return {key: call.options[key] for key in sorted(call.options) if key not in WHERE}


def _shortened(call: PlannedCall, saved: Result) -> PlannedCall:
    """Return the same call with a few resamples, or with one repeat of a cross-validation."""
    function = rs.bootstrap if call.function is rs.jackknife else call.function
    short = {"n_resamples": n_checked(saved.n_resamples), "until": None, "repeats": 1}
    known = signature_of(function).parameters
    options = {**call.options, **short, "checkpoint": None}
    return replace(
        call, function=function, options={k: v for k, v in options.items() if k in known}
    )
