"""From a formula and a table to the X of an estimator: a design, or the columns as they are."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import resample_engine as rs


@dataclass(frozen=True, eq=False)
class DesignWithGaps:
    """A design in which a missing value gives NaN in the columns of each term that uses it.

    Attributes
    ----------
    stand_ins
        A value of each predictor, which takes the place of a gap while the design is computed.
    """

    parsed: rs.Formula
    design: rs.Design
    stand_ins: dict[str, Any]

    @classmethod
    def of(cls, parsed: rs.Formula, data: Any) -> DesignWithGaps:
        filled, stand_ins = data.copy(deep=False), {}
        for column in parsed.predictor_columns:
            missing = data[column].isna().to_numpy()
            if not len(present := np.flatnonzero(~missing)):
                raise rs.InputError(f"Column {column!r} has only missing values. Leave it out.")
            stand_ins[column] = data[column].iloc[present[0]]
            if missing.any():
                # Knots and scales are learned with evenly spaced values of the column in its gaps.
                rows = np.arange(len(data))
                rows[missing] = present[np.linspace(0, len(present) - 1, missing.sum(), dtype=int)]
                filled[column] = data[column].array[rows]
        return cls(parsed, parsed.design(filled), stand_ins)

    @property
    def names(self) -> tuple[str, ...]:
        return self.design.names

    @property
    def terms(self) -> tuple[str, ...]:
        return self.design.terms

    @property
    def intercept(self) -> bool:
        return self.design.intercept

    def __call__(self, data: Any) -> np.ndarray:
        missing = data.isna()
        gaps = [column for column in missing.columns[missing.any()] if column in self.stand_ins]
        if not gaps:
            return self.design(data)
        matrix = self.design(data.fillna({column: self.stand_ins[column] for column in gaps}))
        for column in gaps:
            matrix[np.ix_(missing[column].to_numpy(), self._made_from[column])] = np.nan
        return matrix

    @cached_property
    def _made_from(self) -> dict[str, list[int]]:
        """The design's columns that each of the table's columns goes into."""
        found: dict[str, list[int]] = {column: [] for column in self.stand_ins}
        sources = {term: [term] for term in self.parsed.terms if term in found}
        for term in set(self.parsed.terms).difference(sources):
            sources[term] = list(_of_terms(self.parsed, [term]).predictor_columns)
        for position, term in enumerate(self.terms):
            for column in sources.get(term, ()):
                found[column].append(position)
        return found


@dataclass(frozen=True, eq=False)
class Columns:
    """A formula's terms as a DataFrame: a column or `C(column)` as it is, and others as numbers.

    Attributes
    ----------
    plain
        For each term in order, the column that it is, or None if it is computed.
    computed
        The design of the computed terms, if there are any.
    """

    plain: dict[str, str | None]
    computed: DesignWithGaps | None

    @classmethod
    def of(cls, parsed: rs.Formula, data: Any) -> Columns:
        plain, known = {}, set(parsed.predictor_columns)
        for term in parsed.terms:
            column = re.sub(r"^C\( *`?(.*?)`? *\)$", r"\1", term)
            plain[term] = column if column in known else None
        others = [term for term, column in plain.items() if column is None]
        return cls(plain, DesignWithGaps.of(_of_terms(parsed, others), data) if others else None)

    def __call__(self, data: Any) -> Any:
        if self.computed is None:
            return data[list(self.plain.values())]
        import pandas as pd

        design, columns = self.computed, dict[str, Any]()
        values = design(data).T
        for term, column in self.plain.items():
            own = zip(design.names, design.terms, values)
            computed = {name: numbers for name, owner, numbers in own if owner == term}
            columns |= computed if column is None else {column: data[column]}
        return pd.DataFrame(columns, data.index)


def _of_terms(parsed: rs.Formula, terms: list[str]) -> rs.Formula:
    """Return a formula with only those terms. A column's own label comes without backticks."""
    factors, columns = dict(zip(parsed.terms, parsed.factors)), parsed.predictor_columns
    quoted = (":".join(f"`{f}`" if f in columns else f for f in factors[term]) for term in terms)
    return rs.Formula("response ~ " + " + ".join(quoted))
