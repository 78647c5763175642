"""Calls that simulate their data: Monte Carlo tests, and power."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..contract.functions import name_of
from ..contract.models import Model
from ..data.reading import is_samples
from ..draws.simulations import Simulations
from ..draws.streams import generator, key_of
from ..engine.plans import one_by_one, planned
from ..engine.problem import Problem
from ..engine.replicate import Replicator
from ..errors import InputError, check_fraction
from ..inference.stopping import Decided, Precise
from ..results.hypothesis import TestResult
from ..results.power import PowerResult
from ..scheduler import Runner
from .call import Call, check_resamples, form_of, takes_any_samples
from .hypotheses.base import Hypothesis
from .hypotheses.options import alternative_of
from .run import Run, check_rule


def monte_carlo_test(
    data: Any,
    statistic: Any,
    simulate: Callable[[np.random.Generator], Any],
    *,
    n_resamples: int = 9999,
    alternative: str | None = None,
    seed: int | np.random.Generator | None = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
    until: Decided | Precise | None = None,
) -> TestResult:
    """Compare a statistic with its values on data simulated under the null (Barnard, 1963).

    `simulate(rng)` returns one data set in the form of `data`, and must take all its randomness
    from `rng`. The other parameters, and the errors raised, are those of `permutation_test`.

    Examples
    --------
    >>> import resample_engine as rs
    >>> null = lambda rng: rng.normal(size=4)
    >>> rs.monte_carlo_test([3, 4, 5, 6], "mean", null, n_resamples=999, seed=1).pvalue
    0.002
    """
    n_resamples, form = check_resamples(n_resamples), form_of(statistic, data)
    named = alternative_of(form, alternative)
    _check_callable(simulate=simulate)
    check_rule(until, decides=True)
    apart = form.n_groups is not None or takes_any_samples(form)
    together = bool(form.paired) or (is_samples(data) and not apart)
    given = {"n_resamples": n_resamples, "simulate": simulate, "alternative": named, "until": until}
    reading = {"nan_policy": nan_policy}
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        call = Call.open("Monte Carlo test", data, form, runner, seed, given, reading, together)
        # What the form learns is part of the statistic, so it is learned from each data set.
        learns = form.learns and (form.prepare is not None or isinstance(form, Model))
        draws = Simulations.like(call.source.sample, form.by, simulate, call.key(), relearns=learns)
        problem = Problem.fixed(call.title, call.estimator, draws)
        null = f"the data are like those that {name_of(simulate)} simulates"
        run = Hypothesis.of(call, named).run_of(problem, null=null)
        return run.start(n_resamples, until)


def power(
    simulate: Callable[[np.random.Generator], Any],
    test: Callable[[Any, np.random.Generator], float],
    *,
    n_resamples: int = 999,
    alpha: float = 0.05,
    seed: int | np.random.Generator | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
    until: Precise | None = None,
) -> PowerResult:
    """Estimate how often a test rejects, which under the null is its size.

    `simulate(rng)` returns one data set, and `test(data, rng)` its p-value, which rejects if it is
    at most `alpha`. The other parameters, and the errors raised, are those of `bootstrap`.

    Examples
    --------
    >>> import resample_engine as rs
    >>> result = rs.power(lambda rng: rng.random(), lambda data, rng: data / 10, seed=1)
    >>> round(result.power, 1)
    0.5
    """
    n_resamples, alpha = check_resamples(n_resamples), check_fraction("alpha", alpha)
    _check_callable(simulate=simulate, test=test)
    check_rule(until, decides=False)
    title = f"power study of {name_of(test)}"
    with Runner(workers=workers, client=client, progress=progress, checkpoint=checkpoint) as runner:
        options = {"n_resamples": n_resamples, "alpha": alpha, "until": until}
        seed = runner.begin(seed, lambda: {"data": simulate, "plugin": test, "options": options})
        key = key_of(seed, "draws")

        def pvalue_of(i: int) -> np.ndarray:
            rng = generator(key, i)
            outcome = test(simulate(rng), rng)
            pvalue = np.array(getattr(outcome, "pvalue", outcome), float).reshape(-1)
            if (
                outcome is None
                or len(pvalue) != 1
                or pvalue[0] < 0
                or pvalue[0] > 1
                or isinstance(outcome, bool | np.bool_)
            ):
                raise InputError(
                    f"test returned {outcome!r}, which is not one p-value from 0 to 1."
                )
            return pvalue

        def build(rows: np.ndarray, **run: Any) -> PowerResult:
            return PowerResult(
                title=title[0].upper() + title[1:],
                details="",
                names=("power",),
                scalar=True,
                seed=seed,
                **run,
                pvalues=rows[:, 0],
                alpha=alpha,
            )

        run = Run(
            runner,
            Replicator("rows", planned(one_by_one(title, pvalue_of))),
            1,
            build,
            lambda i, _: simulate(generator(key, i)),
        )
        return run.start(n_resamples, until)


def _check_callable(**given: object) -> None:
    for name, value in given.items():
        if not callable(value):
            raise InputError(f"{name}={value!r} must be a function.")
