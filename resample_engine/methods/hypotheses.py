"""What the three kinds of test share: the statistic under test, and the result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..contract.forms import Form
from ..contract.models import Linear
from ..draws.streams import generator
from ..draws.units import Units
from ..errors import InputError, check_choice
from ..evaluation.moments import typical
from ..evaluation.routes import Route
from ..evaluation.values import Values
from ..inference.ties import EPSILON
from ..results.hypothesis import TestResult
from .job import Job
from .run import Run

ALTERNATIVES = ("two-sided", "greater", "less", "absolute")


def alternative_of(form: Form, given: str | None) -> str:
    return check_choice("alternative", form.alternative if given is None else given, ALTERNATIVES)


def in_words(null: str | Callable[[int], str] | None, job: Job) -> str | None:
    """A form's `null` or `imposed`, for the number of groups that the job has."""
    return null(job.binding.evaluator.n_groups) if callable(null) else null


def is_coefficients(job: Job) -> bool:
    """Whether the statistic is a regression's coefficients, which are tested by their robust t."""
    form = job.binding.evaluator.form
    if not isinstance(form, Linear):
        return False
    from ..evaluation.linear.summed import coefficients

    return form.finish is coefficients


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A test's statistic on the data as given.

    Attributes
    ----------
    job
        Bound to the form whose null distribution is drawn.
    chosen
        The positions of the tested coefficients, if the statistic is their t.
    estimates
        What the user asked about, if another statistic stands in for it.
    """

    job: Job
    alternative: str
    observed: np.ndarray
    classical: np.ndarray | None
    estimates: np.ndarray | None = None
    chosen: list[int] | None = None

    @classmethod
    def of(cls, job: Job, alternative: str, stand_in: Job | None = None) -> Hypothesis:
        """The test of `job`'s statistic, through that of `stand_in` if there is one."""
        if stand_in is not None and is_coefficients(stand_in):
            return cls.of(stand_in, alternative)
        if is_coefficients(job):
            return cls._of_coefficients(job, alternative)
        estimates, observed = job.binding.estimate, (stand_in or job).binding.estimate
        classical = job.binding.classical("two-sided" if alternative == "absolute" else alternative)
        if stand_in is not None and len(observed) < len(estimates):
            names = job.binding.evaluator.values.names
            tested = [names.index(name) for name in stand_in.binding.evaluator.values.names]
            estimates, classical = (
                estimates[tested],
                classical if classical is None else classical[tested],
            )
        differs = stand_in is not None and not np.allclose(estimates, observed, rtol=1e-9, atol=0)
        return cls(
            stand_in or job, alternative, observed, classical, estimates if differs else None
        )

    @classmethod
    def _of_coefficients(cls, job: Job, alternative: str) -> Hypothesis:
        from ..evaluation.linear.responses import t_values

        job = job.loaded("a test of coefficients needs all rows at once")
        evaluator: Any = job.binding.evaluator
        estimates, names, coordinates = (
            job.binding.estimate,
            evaluator.values.names,
            evaluator.coordinates,
        )
        slopes = np.flatnonzero(coordinates.report[:, 0] * coordinates.constant == 0)
        chosen = slopes.tolist() or list(range(len(names)))
        evaluator.check_residuals()
        with np.errstate(all="ignore"):
            observed = t_values(evaluator.fit)[0, chosen]
        if np.isnan(observed).any():
            raise InputError(
                f"The coefficients of {evaluator.form.name} have no t statistic: a coefficient and "
                "its error are both 0, as when the response is constant or is fitted exactly."
            )
        classical = job.binding.classical("two-sided" if alternative == "absolute" else alternative)
        classical = None if classical is None else classical[chosen]
        return cls(job, alternative, observed, classical, estimates[chosen], chosen)

    @property
    def values(self) -> Values:
        values = self.job.binding.evaluator.values
        return (
            values
            if self.chosen is None
            else Values(tuple(values.names[j] for j in self.chosen), False)
        )

    @property
    def form(self) -> Form:
        """The prepared form that computes the statistic under test on any data."""
        form = self.job.binding.evaluator.form
        if self.chosen is None:
            return form
        from ..evaluation.linear.responses import t_values

        finish = partial(_columns_of, t_values, self.chosen)
        return replace(form, finish=finish, names=self.values.names, standard_error=None)

    def run(
        self,
        route: Route,
        rebuild: Callable[[int, Any], Any],
        *details: str,
        null: str,
        exact: bool = False,
        notes: tuple[str, ...] = (),
    ) -> Run:
        fields = self.job.fields(*details, notes=notes) | {"names": self.values.names}
        precision = self._precision()

        def build(rows: np.ndarray, origin: Run) -> TestResult:
            return TestResult(
                **fields,
                origin=origin,
                observed=self.observed,
                replicates=rows,
                exact=exact,
                alternative=self.alternative,
                null=null,
                classical=self.classical,
                estimates=self.estimates,
                noise=precision * _reach(self.observed, rows),
            )

        return Run(self.job.runner, route, len(self.observed), build, rebuild)

    def _precision(self) -> float:
        """The share of its spread to which the statistic is known. Data far from 0 carry less."""
        table, worst = self.job.binding.evaluator.dataset.table, 0.0
        for label in table.measured[:8]:
            if (column := table.columns[label]).dtype.kind in "if":
                few = column[:: len(column) // 128 + 1]
                if spread := few.max() - few.min():
                    worst = max(worst, abs(typical(few)) / spread)
        return 1e-9 + min(1e-5, 8 * EPSILON * worst * self.job.binding.data.n**0.5)


def _columns_of(function: Callable[[Any], np.ndarray], chosen: list[int], fit: Any) -> np.ndarray:
    return function(fit)[:, chosen]


def _reach(observed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The distance that the observed value and the middle of the null distribution span."""
    few = np.sort(rows[:199], axis=0)
    low, high = few[len(few) // 4], few[3 * len(few) // 4]
    with np.errstate(invalid="ignore"):
        reach = np.fmax(high, observed) - np.fmin(low, observed)
    return np.where(np.isfinite(reach), reach, 0.0)


def null_bases(hypothesis: Hypothesis) -> list[Any]:
    """A linear form's fit under its null hypothesis, or under each tested coefficient's."""
    from ..evaluation.linear.responses import Base

    evaluator: Any = hypothesis.job.binding.evaluator
    fit, tested = evaluator.fit, evaluator.form.tested
    if hypothesis.chosen is not None:
        return [Base.without(fit, [j], fit.design.only([j])) for j in hypothesis.chosen]
    if isinstance(tested, str):
        return [Base.full(fit) if tested == "residuals" else Base.without(fit, None)]
    return [Base.without(fit, tested)]


def linear_null(hypothesis: Hypothesis) -> str:
    """A linear form's null hypothesis, in words."""
    form: Any = hypothesis.job.binding.evaluator.form
    if hypothesis.chosen is not None:
        return "the coefficient is 0, whatever the other terms' are"
    if isinstance(form.tested, str) and form.tested == "residuals":
        return form.null or "the errors are exchangeable"
    return form.null or "the tested coefficients are all 0"


def tests_normality(form: Form) -> bool:
    return isinstance(form, Linear) and isinstance(form.tested, str) and form.tested == "normality"


def with_normal_errors(hypothesis: Hypothesis) -> Run:
    """Refit to new normal errors. Drawing from the residuals would keep the shape under test."""
    from ..evaluation.linear.responses import Base, Noise

    job = hypothesis.job
    evaluator: Any = job.binding.evaluator
    n, key = evaluator.dataset.n, job.key()
    if evaluator.dataset.clusters is not None or evaluator.dataset.strata is not None:
        raise InputError(
            f"{evaluator.form.name} is tested against independent errors of one variance, so it "
            "takes neither groups= nor strata=."
        )

    def normal(start: int, stop: int) -> np.ndarray:
        return np.array([generator(key, i).standard_normal(n) for i in range(start, stop)])

    spread = np.sqrt(evaluator.fit.rss[0] / (n - evaluator.fit.rank[0]))
    base = replace(Base.full(evaluator.fit), residuals=np.full(n, spread))
    route, rebuild = refitted(hypothesis, Noise(normal, Units.of(n)), [base])
    null = evaluator.form.null or "the errors are normal"
    return hypothesis.run(route, rebuild, "drawing normal errors", null=null)


def refitted(
    hypothesis: Hypothesis, noise: Any, bases: list[Any]
) -> tuple[Route, Callable[..., Any]]:
    """The route and the resamples of a linear form's test, with `noise` added to `bases`."""
    from ..evaluation.linear.responses import NewResponses, t_values

    evaluator: Any = hypothesis.job.binding.evaluator
    responses = NewResponses(hypothesis.job.title, evaluator, hypothesis.values, bases, noise)
    functions = evaluator.functions(False) if hypothesis.chosen is None else [t_values]
    return responses.route(functions), responses.resample
