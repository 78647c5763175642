"""How a composed statistic's values follow from those of its parts, and what they are called.

The parts' outputs lie side by side in one array of resamples × outputs × columns, where the outputs
are the values and perhaps their standard errors. Each step maps that to an array of resamples ×
outputs × levels × values, whose levels are those of the steps around it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..contract.composites import Derived, Subgroups
from .levels import pairs_of
from .values import Values


@dataclass(frozen=True, eq=False)
class Step:
    """A function of the `inner` steps, or of all the parts' outputs if it has none.

    Attributes
    ----------
    keeps_errors
        Whether `combine` gives standard errors when it is given some.
    compares
        Whether its null hypothesis is that the inner values are equal, whatever they are.
    """

    values: Values
    combine: Callable[..., np.ndarray]
    inner: Sequence[Step] = ()
    keeps_errors: bool = True
    compares: bool = False

    def __call__(self, parts: np.ndarray, *, null: bool = False) -> np.ndarray:
        """Return its outputs. With `null`, they and the parts' are those of the null hypothesis."""
        given = [step(parts, null=null) for step in self.inner] or [parts]
        return self.combine(*map(np.ones_like, given) if null and self.compares else given)

    @property
    def has_standard_errors(self) -> bool:
        """Whether it has standard errors if the parts do."""
        return self.keeps_errors and all(step.has_standard_errors for step in self.inner)


def of_part(values: Values, first: int, levels: int) -> Step:
    """Return the step that takes one part's columns, from the `first`, as they are."""
    columns = slice(first, first + levels * len(values.names))
    return Step(values, lambda parts: parts[..., columns].reshape(*parts.shape[:2], levels, -1))


def side_by_side(keys: Sequence[str], steps: list[Step]) -> Step:
    """Return the step that gives the values of each of `steps`, named under its key."""
    names = [name for key, step in zip(keys, steps) for name in step.values.under(key)]
    return Step(Values(tuple(names), False), lambda *each: np.concatenate(each, axis=3), steps)


def applied(form: Derived, steps: list[Step], estimates: np.ndarray) -> Step:
    """Return the step of a user's function, named by what that returns for the `estimates`."""
    given = [step.values for step in steps]
    function = partial(_called, form.finish, given)
    columns = given[0].names if len(given) == 1 and not given[0].scalar else ()
    returned = function(*(step(estimates)[:, :, :1] for step in steps))
    values = Values.of(returned, form, columns, batch=True)

    def combine(*each: np.ndarray) -> np.ndarray:
        count, _, levels, _ = each[0].shape
        return values.many(function(*each), count * levels).reshape(count, 1, levels, -1)

    return Step(values, combine, steps, keeps_errors=False)


@np.errstate(all="ignore")
def _called(function: Any, given: list[Values], *outputs: np.ndarray) -> Any:
    """Return what `function` does when each resample and level is one row of its batches."""
    batches = []
    for values, own in zip(given, outputs):
        batch = np.array(own[:, 0]).reshape(-1, own.shape[3])
        names = pd.Index(values.names, dtype=object)
        table = not values.scalar
        batches.append(pd.DataFrame(batch, columns=names, copy=False) if table else batch[:, 0])
    return function(*batches)


def by_level(form: Subgroups, levels: list[str], step: Step) -> Step:
    """Return the step that gives the values of `step` in each level, or their comparisons."""
    compare, error, count = form.compare, form.standard_error, len(levels)
    keys, *sides = (levels,) if compare is None else zip(*pairs_of(form, levels))
    values = Values(tuple(name for key in keys for name in step.values.under(key)), False)
    if sides and form.n_groups == {2}:  # The one comparison needs no name of its own.
        scalar = step.values.scalar
        values = Values((form.name,) if scalar else step.values.names, scalar)

    @np.errstate(all="ignore")
    def combine(inner: np.ndarray) -> np.ndarray:
        inner = inner.reshape(*inner.shape[:2], -1, count, inner.shape[3])
        if compare is not None:
            later, earlier = (inner.take(side, axis=3) for side in sides)
            outputs = [compare(later[:, 0], earlier[:, 0])]
            if inner.shape[1] > 1 and error is not None:
                outputs.append(error(later[:, 0], earlier[:, 0], later[:, 1], earlier[:, 1]))
            inner = np.stack(outputs, axis=1)
        return inner.reshape(*inner.shape[:3], -1)

    keeps_errors = compare is None or error is not None
    return Step(values, combine, [step], keeps_errors, compares=compare is not None)
