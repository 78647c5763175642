"""A function of the means of paired columns, applied to samples that are drawn apart."""

from __future__ import annotations

import sys

import numpy as np

from ..contract.arguments import Summary
from ..contract.forms import Form, Moments


def of_separate_means(form: Form) -> Moments | None:
    """`form` with a group in place of each column, if it needs nothing but the columns' means.

    The samples may then differ in size.
    """
    if not isinstance(form, Moments) or form.order != 1 or form.features or form.prepare:
        return None
    finish, error = form.finish, form.standard_error
    assert finish is not None
    return Moments(
        name=form.name,
        names=form.names,
        n_groups=range(1, sys.maxsize),
        order=1,
        finish=lambda *groups: finish(_side_by_side(groups)),
        standard_error=error and (lambda *groups: error(_side_by_side(groups))),
        alternative=form.alternative,
        mu=form.mu,
    )


def _side_by_side(groups: tuple[Summary, ...]) -> Summary:
    """Uncorrelated columns of the first group's size, whose means vary as the groups' means do."""
    n = groups[0].n
    origin = np.concatenate([group.origin for group in groups])
    offset = np.hstack([group.offset for group in groups])
    if not groups[0].central:
        return Summary(n, origin, offset, {})
    variances = np.hstack([group.central[2] * (n - 1) / (group.n - 1) for group in groups])
    return Summary(n, origin, offset, {2: variances}, variances[:, None] * np.eye(len(origin)))
