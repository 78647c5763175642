"""Which test each form gets.

| Form | Under the null hypothesis | A permutation test | A bootstrap test |
| --- | --- | --- | --- |
| most | the data, shifted or changed by the plugin | moves signs or labels | draws from them |
| `Linear` | the fit with a coefficient held | permutes its residuals | weights or draws them |
| `Multivariate` | the same, for each response | moves all residuals together | the same |
| `Equations` | the root with a value held | permutes or flips its scores | weights them |
| `Composite` | each item's own | tests each item | inverts one bootstrap's intervals |

A bootstrap test that can impose nothing, or whose count would reject too often, inverts the default
interval of `bootstrap` instead.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...contract.composites import Composite, Derived
from ...contract.equations import Equations
from ...contract.forms import Form
from ...contract.models import Linear, Multivariate
from ...data.source import Source
from ...engine.jackknife import MOST_DELETIONS
from ...errors import InputError
from ...estimators.items import Item
from ..call import Call
from .base import Test, stand_in_of
from .composed import by_items, of_transformed
from .contrasts import contrast_test
from .inversion import by_interval
from .least_squares import MultivariateTest, has_instruments, linear_test
from .options import Options, tested_by
from .profiles import Setup
from .run import TestRun
from .samples import SampleTest
from .scores import ScoreTest


class ComposedTest(SampleTest):
    """The tests of a statistic that is made of others. One with no items is tested as a whole."""

    estimator: Any

    def permutation(self) -> TestRun:
        estimator, call = self.estimator, self.call
        if not estimator.form.has_items:
            return super().permutation()
        if estimator.form.n_contrasts > 1:
            raise InputError(
                "A contrast of contrasts has no two levels to move rows between. "
                "Use rs.bootstrap_test."
            )
        # Pseudo-values are found for each row at hand, which without sums takes a refit each.
        few = estimator.reducer is not None or estimator.dataset.n <= MOST_DELETIONS
        reason = "a test of a composed statistic needs all rows at once"
        call = call.at_hand(reason) if few else call.in_memory(reason)
        return by_items(call, self.options, partial(_setup_of_item, call.source))

    def bootstrap(self) -> TestRun:
        return self.of_parts() if self.estimator.form.has_items else super().bootstrap()

    def of_parts(self) -> TestRun:
        """Invert the intervals of one bootstrap, so that max-T sees how the values move together.

        Parts that are test statistics, or that must have their null imposed, get their own tests.
        """
        estimator, options, form = self.estimator, self.options, self.estimator.form
        lacking = np.isnan(estimator.null_values()) & ~np.isnan(estimator.estimate)
        apart = self.needs_wild_test or options.new_responses is not None
        apart |= any(part.t_of or part.alternative != "two-sided" for part in self.parts)
        apart |= options.null_value is None and bool(lacking.any())
        if apart and form.has_items and not form.n_contrasts:
            return by_items(self.call, options, lambda item: _set_up_part)
        return by_interval(self.call, options)

    @property
    def parts(self) -> list[Form]:
        return [part.example.form for part in self.estimator.parts]

    @property
    def needs_wild_test(self) -> bool:
        return not self.options.chosen and any(map(has_instruments, self.parts))


class DerivedTest(ComposedTest):
    """The tests of a dict of statistics, or of a function of them."""

    def permutation(self) -> TestRun:
        form = self.estimator.form
        if run := of_transformed(self.call, self.options, _set_up_part):
            return run
        if not form.has_items and self.options.permute is None and self.call.source.by is None:
            raise InputError(
                f"{form.name} has no default permutation test. Use rs.bootstrap_test, "
                "or name the column to shuffle with permute=."
            )
        return super().permutation()

    def bootstrap(self) -> TestRun:
        run = self.needs_wild_test and of_transformed(self.call, self.options, _set_up_part)
        return run or self.of_parts()


TESTS: dict[type[Form], Callable[[Call, Options, Call | None], Test]] = {
    Form: SampleTest,
    Linear: linear_test,
    Multivariate: MultivariateTest,
    Equations: ScoreTest,
    Composite: ComposedTest,
    Derived: DerivedTest,
}
"""A form has the tests of the nearest of its classes."""


def set_up(call: Call, options: Options) -> TestRun:
    """Return the run of the test that `options` ask for, of the statistic of `call`."""
    form = call.estimator.form
    if options.bootstraps and _is_no_effect(form, options.null_value):
        options = options._replace(null_value=None)
    stand_in = stand_in_of(call) if tested_by(form) or not options.bootstraps else None
    classes = type((stand_in or call).estimator.form).__mro__
    test = next(TESTS[each] for each in classes if each in TESTS)(call, options, stand_in)
    if not test.call.source.in_memory:
        if run := test.of_counts():
            return run
        if reason := test.needs_rows():
            return set_up(call.in_memory(reason), options)
    return test.bootstrap() if options.bootstraps else test.permutation()


def _set_up_part(call: Call, options: Options) -> TestRun:
    return set_up(call, options.for_part(call))


def _setup_of_item(whole: Source, item: Item) -> Setup:
    return _set_up_part if item.pair is None else partial(contrast_test, item, whole)


def _is_no_effect(form: Form, null_value: Any) -> bool:
    """Whether `null_value` states the own null hypothesis of a statistic such as F, R² or D.

    Those are 0 in a population with no effect, but above 0 in every resample. So their intervals
    never reach 0, and only a test that imposes the null hypothesis holds its size there.
    """
    if null_value is None or form.alternative != "greater":
        return False
    given = [*null_value.values()] if isinstance(null_value, Mapping) else null_value
    return bool(form.impose_null or tested_by(form)) and not np.any(given)
