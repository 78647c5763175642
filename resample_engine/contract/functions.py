"""From whatever is passed as a statistic (a form, a name or a plain function) to a form."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from .composites import Derived, Subgroups
from .dots import remember
from .forms import Form, Rows
from .fusion import fused
from .registry import REGISTRY, build


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Function(Rows):
    """A plain function. A tuple is unpacked for it.

    Attributes
    ----------
    batches
        Whether it takes arrays with a row for each resample. None until that has been tried.
    """

    learns: bool = False
    batches: bool | None = None

    def tried_on(self, samples: Sequence[np.ndarray]) -> Function:
        """With its `axis` filled in. It gets batches only if they leave its values as they are."""
        assert self.finish is not None
        batched = partial(_along_rows, self.finish)
        if _keeps_rows_apart(batched, samples):
            return replace(self, finish=batched, batches=True)
        return replace(self, finish=partial(self.finish, axis=0), batches=False)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Traced(Function):
    """What `trace` returns. It is read as a plain function is, and traced once it has its data."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        assert self.finish is not None
        return self.finish(*args, **kwargs)

    def unusable_fields(self) -> dict[str, str]:
        own = "features", "by", "standard_error", "classical_pvalue", "trials"
        return dict.fromkeys(own, "a traced function is given the data as they are")


def trace(function: Callable[..., Any], **fields: Any) -> Traced:
    """Make a plain function as fast as a plugin, by finding the sums and quantiles that it takes.

    The function is called once on stand-ins for its data, which record its steps. It may use
    arithmetic and ufuncs, `np.where`, masks, sums, means, variances, covariances, least squares,
    quantiles and `groupby`, and polynomials in those, such as `(x - x.mean()) ** 3`. The record is
    checked against real calls before a run, and a resample whose sums cancel is given to the
    function itself.

    Parameters
    ----------
    function
        A function of the data, as `bootstrap` takes one. The result can still be called like it.
    **fields
        Fields of `Form`, such as `columns` or `permute`.

    Raises
    ------
    InputError
        When the statistic is used, if the function branches on a value, depends on the position or
        the order of rows, or makes a plain array of its data. The message says what to write.

    Examples
    --------
    >>> import resample_engine as rs
    >>> variation = rs.trace(lambda x: x.std(ddof=1) / x.mean())
    >>> result = rs.bootstrap([2, 4, 6], variation, seed=1)
    >>> result.estimate, result.route
    (0.5, 'sums')
    """
    if isinstance(function, Traced):
        return replace(function, **fields)
    if not callable(function) or hasattr(function, "is_plugin"):
        raise InputError(f"rs.trace takes a plain function, but was given {function!r:.60}.")
    form = replace(Traced(finish=function, name=name_of(function)), **fields)
    vars(form).update(__name__=name_of(function), __doc__=function.__doc__)
    return form


def _along_rows(function: Callable[..., Any], *samples: Any) -> Any:
    return function(*(s if isinstance(s, np.ndarray) else np.array(s) for s in samples), axis=-1)


def _keeps_rows_apart(function: Callable[..., Any], samples: Sequence[np.ndarray]) -> bool:
    """Whether a batch of the samples and a resample of them gives the values of each alone."""

    def values(output: Any) -> np.ndarray:
        output = list(output.values()) if isinstance(output, Mapping) else output
        return np.asarray(output, float).ravel()

    batch = [np.array([s, s.repeat(2)[: len(s)]]) for s in samples]
    try:
        with np.errstate(all="ignore"):
            each = [values(function(*(rows[i].copy() for rows in batch))) for i in range(2)]
            apart, together = np.sort(np.concatenate(each)), np.sort(values(function(*batch)))
            size = np.fmax.reduce(np.abs(apart), where=np.isfinite(apart), initial=0)
            return len(apart) == len(together) and not (abs(apart - together) > 1e-9 * size).any()
    except Exception:  # If it fails on one resample too, that is reported when it is given one.
        return False


def as_form(statistic: Any, *, one_sample: bool = False, samples: Sequence[Any] = ()) -> Form:
    """The form of `statistic`.

    A library's function becomes any plugin that stands for it, given the bare `samples` that it is
    for, or the promise that it is for `one_sample` of numbers.
    """
    samples = [np.empty(0)] if one_sample else samples
    if isinstance(statistic, Subgroups):
        statistic = fused(statistic)
    if isinstance(statistic, Form):
        return statistic if statistic.name else replace(statistic, name=type(statistic).__name__)
    if isinstance(statistic, str):
        return build(statistic)
    if isinstance(statistic, Mapping):
        return _side_by_side(statistic, samples)
    if getattr(statistic, "is_plugin", False):
        raise InputError(f"Call the plugin to get its statistic: {statistic.__name__}(...).")
    if not callable(statistic):
        raise InputError(
            f"statistic is a {type(statistic).__name__}. Pass a plugin such as rp.mean('x'), "
            "a plugin's name, a function, or a dict of those."
        )
    if samples and (form := REGISTRY.standing_for(statistic, samples)) is not None:
        return form if form.name == name_of(statistic) else replace(form, name=name_of(statistic))
    return Function(statistic, name=name_of(statistic))


def _side_by_side(statistics: Mapping[Any, Any], samples: Sequence[Any]) -> Derived:
    if not statistics:
        raise InputError("The dict of statistics is empty.")
    keys = [str(key) for key in statistics]
    form = Derived(
        parts=[as_form(each, samples=samples) for each in statistics.values()],
        keys=keys,
        name=", ".join(keys[:4]) + ", ..." * (len(keys) > 4),
    )
    remember(form, as_form, (dict(statistics),), {})
    return form


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__).strip("<>")
