"""What the caller asked of a test, and the defaults that depend on the statistic."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ...contract.forms import Form
from ...contract.models import Linear
from ...draws.schemes import IID, NewResponse, Parametric, Scheme, Subsample, Wild, as_scheme
from ...errors import InputError, check_choice, unknown
from ...inference.pvalues import ALTERNATIVES
from ...results.table import listing
from ..call import Call


class Options(NamedTuple):
    """The options of a permutation test, or of a bootstrap test.

    Attributes
    ----------
    alternative
        None leaves the test to choose how it counts both sides.
    most
        The number of resamples, up to which arrangements are enumerated.
    chosen
        Whether the caller named the `scheme`.
    """

    alternative: str | None
    null_value: Any
    most: int
    bootstraps: bool = False
    permute: Hashable = None
    scheme: Scheme = IID
    chosen: bool = False

    @property
    def shuffles(self) -> bool:
        """Whether a regression is to have a column shuffled, in place of its residuals."""
        return self.permute not in (None, "signs")

    @property
    def wild(self) -> Wild | None:
        return self.scheme if isinstance(self.scheme, Wild) else None

    @property
    def new_responses(self) -> NewResponse | None:
        """The scheme, if it is the residual or the wild one."""
        return self.scheme if isinstance(self.scheme, NewResponse) else None

    @property
    def interval_scheme(self) -> Scheme:
        """The scheme of the bootstrap whose interval a test of a regression may invert."""
        return self.scheme if self.chosen else IID

    def for_part(self, call: Call) -> Options:
        """Return the options with the defaults of `call`, a part of a composed statistic."""
        form, scheme = call.estimator.form, self.scheme
        if self.bootstraps:
            scheme = scheme_for(form, scheme if self.chosen else None, strata=call.source.strata)
        return self._replace(
            alternative=asked_alternative(form, self.alternative),
            permute=form.permute if self.permute is None else self.permute,
            scheme=scheme,
        )


def tested_by(form: Form) -> str | None:
    """Say what a linear form's test is about: "slopes", "residuals", "normality" or "terms"."""
    if not isinstance(form, Linear):
        return None
    return form.tested if isinstance(form.tested, str) else "terms"


def scheme_for(form: Form, given: str | Scheme | None, **options: Any) -> Scheme:
    """Return the scheme of a bootstrap test: the one that is `given`, or else the usual one."""
    tested = tested_by(form)
    if tested == "normality" and given is not None:
        raise InputError(f"{form.name} is tested by simulating normal errors. Leave out scheme=.")
    usual = {None: "iid", "residuals": "residual"}.get(tested, "wild")
    if usual == "wild" and options["strata"] is not None:
        usual = "iid"  # Wild weights know nothing of strata.
    scheme = as_scheme(usual if given is None else given, **options)
    if isinstance(scheme, Subsample | Parametric):
        raise InputError(
            f"A bootstrap test cannot use the scheme '{scheme}', which gives no null distribution "
            "for data of this size. Use another scheme, or simulate under the null hypothesis "
            "with rs.monte_carlo_test."
        )
    return scheme


def alternative_of(form: Form, given: str | None, known: Sequence[str] = ALTERNATIVES) -> str:
    return check_choice("alternative", form.alternative if given is None else given, known)


def asked_alternative(form: Form, given: str | None) -> str | None:
    """Return the caller's alternative or the plugin's, or None if the test may choose its own."""
    return form.alternative if given is None and form.alternative != "two-sided" else given


def side_of(alternative: str | None) -> str:
    """Return "greater" or "less" for a one-sided alternative, and "two-sided" for any other."""
    return alternative if alternative in ("greater", "less") else "two-sided"


def check_null_value(given: Any) -> Any:
    """Return the option `null_value` as plain numbers."""

    def number(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(
                f"null_value={given!r} must be a finite number, a list with one for each value, or "
                "a dict of them by name."
            )
        return float(value)

    if hasattr(given, "items"):
        return {str(name): number(value) for name, value in given.items()}
    listed = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(listed, list | tuple):
        return [*map(number, listed)]
    return None if given is None else number(listed)


def nulls_of(given: Any, names: Sequence[str], own: np.ndarray | float) -> np.ndarray:
    """Return a null value for each name. Any that `given` leaves out is the statistic's `own`."""
    nulls = np.full(len(names), own, float)
    if isinstance(given, Mapping):
        places = {name: j for j, name in enumerate(names)}
        for name, value in given.items():
            if name not in places:
                raise unknown("name in null_value", name, names)
            nulls[places[name]] = value
    elif isinstance(given, list) and len(given) != len(names):
        raise InputError(
            f"null_value has {len(given)} numbers, but the test is of {listing(list(names))}. Give "
            "one number, one for each, or a dict by name."
        )
    elif given is not None:
        nulls[:] = given
    return nulls


def nulls_in_words(nulls: np.ndarray) -> str:
    """Return the null values as the end of a sentence."""
    if len(distinct := set(nulls[~np.isnan(nulls)].tolist())) == 1:
        return f"{distinct.pop():.10g}"
    return f"{listing([f'{null:g}' for null in nulls])}, in order"
