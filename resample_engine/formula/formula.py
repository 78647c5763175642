"""Formulas: which columns a model uses, and the arrays that it gets from them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..errors import InputError
from ..frames import cells_of
from ..names import DOT, find_column
from .design import Design, categories, learn_design
from .expression import BASES, Column, Factor, Operation
from .terms import Side, parse_formula
from .transforms import evaluate, number_matrix


@dataclass(frozen=True)
class Formula:
    """A checked formula, ``response ~ predictors``, in formulaic's notation.

    The methods take a DataFrame that has the formula's `columns`, with no missing values. All but
    `design` work row by row, so they may be called on any block of rows.

    Parameters
    ----------
    text : str
        The formula. It may call a fixed list of transforms, and is never run as Python.
    absorbs : bool
        Whether the model can absorb effects, as in ``y ~ x | firm + year``. If not, they are
        refused.

    Raises
    ------
    InputError
        If the text is not a formula, or uses anything outside that list.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"y": [1, 2, 4], "x": [1, 2, 3], "g": ["a", "b", "a"]})
    >>> design = Formula("np.log(y) ~ x + g").design(data)
    >>> design.names
    ('Intercept', 'x', 'g[T.b]')
    >>> design(data.tail(1))
    array([[1., 3., 0.]])
    """

    DOT: ClassVar[str] = DOT
    """What stands for a dot among the `columns`, until the engine has spelt it out."""

    text: str
    absorbs: bool = False
    _left: Side = field(init=False, repr=False, compare=False)
    _right: Side = field(init=False, repr=False, compare=False)
    _absorbed: Side = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"formula={self.text!r} must be text, such as 'y ~ x + z'.")
        left, right, absorbed = parse_formula(self.text)
        if absorbed.terms and not self.absorbs:
            raise InputError(
                f"{self.text!r} has effects after a bar, which are absorbed only by ols, iv and "
                "Poisson glm. Make a term of each effect, as in 'y ~ x + C(g)'."
            )
        object.__setattr__(self, "_absorbed", absorbed)
        object.__setattr__(self, "_left", left)
        object.__setattr__(self, "_right", right)

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.text, True) if self.absorbs else (self.text,)

    def __str__(self) -> str:
        return self.text

    @property
    def columns(self) -> tuple[str, ...]:
        """The data columns used, in order of appearance."""
        return tuple(
            dict.fromkeys(self._left.columns + self._right.columns + self._absorbed.columns)
        )

    @property
    def response_columns(self) -> tuple[str, ...]:
        """The data columns that the left side uses."""
        return self._left.columns

    @property
    def predictor_columns(self) -> tuple[str, ...]:
        """The data columns that the right side uses."""
        return self._right.columns

    @property
    def categorical_columns(self) -> tuple[str, ...]:
        """The data columns that are used only as categories, as `g` is in ``C(g)``."""
        factors = self._left.factors + self._right.factors
        others = {name for f in factors if not _is_category(f) for name in f.columns}
        return tuple(name for name in self.columns if name not in others)

    @property
    def responses(self) -> tuple[str, ...]:
        """The terms of the left side, without backticks."""
        return tuple(label.replace("`", "") for label in self._left.labels)

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms of the right side, the intercept aside, with interactions last."""
        return self._right.labels

    @property
    def factors(self) -> tuple[tuple[str, ...], ...]:
        """The factors that each of `terms` is the product of."""
        return tuple(tuple(factor.label for factor in term) for term in self._right.terms)

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The effects after the bar."""
        return self._absorbed.labels

    @property
    def intercept(self) -> bool:
        """Whether the right side has an intercept."""
        return self._right.intercept

    @property
    def learns(self) -> bool:
        """Whether a transform takes knots, a centre, a scale or a lambda from the data."""
        return any(factor.learns for factor in self._right.factors)

    def response(self, data: pd.DataFrame) -> np.ndarray:
        """Return the responses, n × r in float64."""
        return self._numbers(self._left, data, "response")

    def predictors(self, data: pd.DataFrame) -> np.ndarray:
        """Return each of `terms` as one numeric column, n × len(terms), with no intercept."""
        return self._numbers(self._right, data, "predictor")

    def outcome(self, data: pd.DataFrame) -> np.ndarray:
        """Return the single response as it is, which may be class labels."""
        if len(self._left.terms) > 1:
            raise InputError(
                f"The formula {self.text!r} has {len(self._left.terms)} responses. Give just one."
            )
        return np.asarray(evaluate(self._left.factors[0], data, {}))

    def grouping(self, data: pd.DataFrame) -> np.ndarray | pd.Categorical:
        """Return the right side as one label for each row: a Categorical if its levels have an
        order.
        """
        factors = self._right.factors
        if len(factors) != 1 or not _row_by_row(factors[0]):
            raise InputError(
                f"The right side of {self.text!r} must be one grouping: a column, as in 'y ~ g', "
                "or a condition, as in 'y ~ I(x > 0)'."
            )
        values = evaluate(factors[0], data, {})
        if isinstance(values, pd.Categorical) or "levels" in getattr(factors[0], "options", ()):
            return categories(factors[0], values)
        return np.asarray(values)

    def design(self, data: pd.DataFrame) -> Design:
        """Return the design of the right side, whose levels and knots are learned from `data`.

        Absorbed effects take the intercept's place, so the design then has none.
        """
        if not self.absorbed:
            return learn_design(self._right, data)
        design = learn_design(replace(self._right, intercept=True), data)
        return replace(design, names=design.names[1:], terms=design.terms[1:], intercept=False)

    def levels(self, data: pd.DataFrame) -> np.ndarray | None:
        """Return a code for each row's level of each absorbed effect, n × f, if there are any."""
        each = ([evaluate(factor, data, {}) for factor in term] for term in self._absorbed.terms)
        effects = [cells_of(labels, len(data))[0] for labels in each]
        return np.column_stack(effects) if effects else None

    def spelt_out(self, labels: Sequence[Hashable], taken: Iterable[Hashable] = ()) -> str:
        """Return the text, with any dot replaced by the other columns among a table's `labels`.

        The others are those that are not `taken`, on the opposite side, or absorbed.
        """
        if DOT not in self.columns:
            return self.text
        opposite = self._left if DOT in self._right.columns else self._right
        used = {
            find_column(c, labels) for c in (*opposite.columns, *self._absorbed.columns, *taken)
        }
        if not (others := tuple(str(label) for label in labels if label not in used)):
            raise InputError(f"The data have no other columns for the dot in {self.text!r}.")
        return parse_formula(self.text, others).text

    def _numbers(self, side: Side, data: pd.DataFrame, role: str) -> np.ndarray:
        for term, label in zip(side.terms, side.labels):
            if len(term) > 1 or term[0].function == "C" or not _row_by_row(term[0]):
                raise InputError(
                    f"Here each {role} must be one numeric column, such as x, np.log(x) or "
                    f"I(x * z), which {label} is not."
                )
        return number_matrix(side.factors, data)


def _is_category(factor: Factor) -> bool:
    """Whether `factor` is C() of a bare column."""
    is_call = isinstance(factor, Operation) and factor.function == "C"
    return is_call and isinstance(factor.operands[0], Column)  # type: ignore[union-attr]


def _row_by_row(factor: Factor) -> bool:
    """Whether `factor` is one column that learns nothing."""
    return not factor.learns and factor.function not in BASES
