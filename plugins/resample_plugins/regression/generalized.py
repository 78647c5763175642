"""Logistic regression and the other generalized linear models."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import resample_engine as rs

from ..common.inputs import check_column
from .designs import UNRELATED, Terms, chosen_terms, classes_of, of_response
from .families import FAMILIES, LINKS, Family, Link
from .least_squares import ols

if TYPE_CHECKING:
    from .likelihood.specification import Specification


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Glm(rs.Model):
    """A generalized linear model. Once it is prepared, it has its `specification`."""

    specification: Specification | None = None


@rs.model
def logistic(formula: str, *, offset: Hashable = None, terms: Terms = None) -> rs.Form:
    """Logistic regression, for the log odds of the second of two classes.

    The response may be 0 and 1, true and false, or any two labels, which are taken in sorted order
    or a Categorical's own. A replicate in which the predictors separate the classes fails.
    `offset` and `terms` are those of `glm`.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [0, 0, 1, 1, 1], "y": ["no", "yes", "no", "yes", "yes"]})
    >>> round(float(rs.evaluate(data, logistic("y ~ x"))["x"]), 4)
    0.6931
    """
    return glm(formula, "binomial", offset=offset, terms=terms)


@rs.model
def glm(
    formula: str,
    family: str | Family,
    link: str | Link | None = None,
    *,
    offset: Hashable = None,
    exposure: Hashable = None,
    trials: Hashable = None,
    terms: Terms = None,
) -> rs.Form:
    """A generalized linear model, by maximum likelihood. It predicts the response's mean.

    A replicate with no finite estimate, such as one with only zero counts in a category, fails.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + C(g)"``. A Poisson model absorbs the effects after a bar, as in
        ``"y ~ x | firm + year"``, and then makes no predictions.
    family
        ``"poisson"``, ``"binomial"`` for two classes, ``"quasibinomial"`` for proportions,
        ``"gamma"``, ``"gaussian"``, or a `Family` of your own.
    link
        By default the family's canonical link. The binomial families also take ``"probit"``,
        ``"cloglog"`` and ``"log"``, the gamma and Gaussian families take ``"log"``, and any family
        takes a `Link`.
    offset
        A column that is added to the linear predictor.
    exposure
        A column whose logarithm is added to the linear predictor, under the log link.
    trials
        For a binomial family, the column of each row's number of trials. The response is then the
        proportion of them that succeeded.
    terms
        The terms or coefficients to report and test. By default, all are reported.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 3, 2, 6], "years": [1, 1, 2, 2]})
    >>> round(float(rs.evaluate(data, glm("y ~ x", family="poisson"))["x"]), 4)
    0.6931
    >>> abs(round(float(rs.evaluate(data, glm("y ~ x", "poisson", exposure="years"))["x"]), 4))
    0.0
    """
    family, link = _family_and_link(family, link)
    columns = {"offset": offset, "exposure": exposure, "trials": trials}
    _check_columns(family, link, columns)
    if (family, link, offset) == (FAMILIES["gaussian"], LINKS["identity"], None):
        return ols(formula, terms=terms)
    parsed = rs.Formula(formula, absorbs=(family, link) == (FAMILIES["poisson"], LINKS["log"]))
    classifier = family is FAMILIES["binomial"] and trials is None

    def prepare(data: Any) -> dict[str, Any]:
        from .likelihood.specification import Specification, chances, likelier

        design, fields = parsed.design(data), {}
        if classifier:
            classes = _two_classes(parsed, data)
            numbers = partial(_is_class, classes[1])
            fields = {
                "predict": partial(likelier, classes),
                "probabilities": partial(chances, classes),
            }
        else:
            numbers = partial(_in_support, family, parsed, trials)
            numbers(parsed.response(data))
        model = Specification(family, link, design, parsed.outcome, numbers, **columns)
        chosen = chosen_terms(design, terms)
        if parsed.absorbed:
            return model.absorbing_fields(design, chosen, parsed)
        return model.fields(design, chosen, parsed) | fields

    fields = of_response(parsed, *columns.values(), labels=classifier)
    if parsed.absorbed:
        return rs.Equations(
            columns=fields["columns"], prepare=prepare, learns_frequencies=parsed.learns
        )
    known = [*parsed.predictor_columns, *(c for c in (offset, exposure) if c is not None)]
    fields["predictors"] = list(dict.fromkeys(known))
    return Glm(
        **fields,
        prepare=prepare,
        learns=parsed.learns,
        classifier=classifier,
        null=UNRELATED,
    )


def _family_and_link(family: str | Family, link: str | Link | None) -> tuple[Family, Link]:
    if not isinstance(family, Family):
        family = FAMILIES[rs.check_choice("family", family, FAMILIES)]
    if isinstance(link, Link):
        return family, link
    links = {each.name: each for each in family.links}
    return family, family.links[0] if link is None else links[rs.check_choice("link", link, links)]


def _check_columns(family: Family, link: Link, columns: dict[str, Hashable]) -> None:
    for option, column in columns.items():
        check_column(option, column)
    if columns["exposure"] is not None and link is not LINKS["log"]:
        raise rs.InputError(
            f"exposure={columns['exposure']!r} needs the log link, and this model has the {link} "
            "link. Use offset= for a column that is on the scale of the linear predictor."
        )
    if columns["trials"] is not None and "binomial" not in family.name:
        raise rs.InputError(
            f"trials={columns['trials']!r} needs a binomial family, and this model has the "
            f"{family} family. For a rate, use exposure=."
        )


def _two_classes(parsed: rs.Formula, data: Any) -> list[Any]:
    classes = classes_of(parsed.outcome(data), data[parsed.response_columns[0]])
    if set(classes) <= {0, 1} and len(classes) == 1:
        return [False, True] if isinstance(classes[0], bool) else [0, 1]
    if len(classes) != 2:
        raise rs.InputError(
            f"The response {parsed.responses[0]} must have two classes, not {len(classes):,} "
            "values. Use a condition such as 'I(y > 0) ~ x', glm with trials= or "
            "family='quasibinomial' for proportions, or estimator for more classes."
        )
    return classes


def _is_class(label: Any, y: np.ndarray) -> np.ndarray:
    return (y == label).astype(float)


def _in_support(family: Family, parsed: rs.Formula, trials: Hashable, y: np.ndarray) -> np.ndarray:
    y, name = np.asarray(y, float), parsed.responses[0]
    if count := np.count_nonzero(~family.allows(y)):
        advice = "Use another family, or rescale it."
        if trials is not None:
            advice = f"With trials, the response is a proportion, such as I({name} / {trials})."
        raise rs.InputError(
            f"With family={family.name!r} the response must be {family.support}, but {count:,} "
            f"values of {name} are not. {advice}"
        )
    return y
