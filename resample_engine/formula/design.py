"""The design matrix of a formula: learned once, and then the same columns for any rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..memory import check_design_size
from .expression import MAX_DEGREE, Factor, Operation
from .terms import Side, Term
from .transforms import Learned, evaluate, explained, is_date, is_numeric, numbers

MAX_LEVELS = 2_000
MAX_COLUMNS = 5_000

# A block of columns is a product of factors. Each is marked True if it is coded with one column
# fewer, because the terms before it already span the rest.
_Block = tuple[tuple[Factor, bool], ...]


@dataclass(frozen=True)
class _Numbers:
    """A numeric factor: one column, or the several of a basis."""

    labels: tuple[str, ...]
    spans_intercept: bool = False

    def names(self, reduced: bool) -> tuple[str, ...]:
        return self.labels[reduced:]

    def read(self, factor: Factor, values: Any) -> np.ndarray:
        if isinstance(values, dict):
            return np.column_stack(list(values.values()))
        return numbers(values, factor)[:, None]

    def columns(self, read: np.ndarray, reduced: bool) -> np.ndarray:
        return read[:, reduced:]


@dataclass(frozen=True)
class _Categories:
    """A categorical factor, with its levels and their formulaic contrast."""

    label: str
    levels: list[Any]
    contrast: Any
    spans_intercept = True

    def names(self, reduced: bool) -> tuple[str, ...]:
        with explained(self.label):
            pattern = self.contrast.get_factor_format(self.levels, reduced)
            fields = self.contrast.get_coding_column_names(self.levels, reduced)
        return tuple(pattern.format(name=self.label, field=name) for name in fields)

    def read(self, factor: Factor, values: Any) -> np.ndarray:
        """Return each row's position among the levels, or -1 for a level that was not seen."""
        codes, found = pd.factorize(values)
        position = {level: number for number, level in enumerate(self.levels)}
        return np.array([*(position.get(level, -1) for level in found), -1])[codes]

    def columns(self, read: np.ndarray, reduced: bool) -> np.ndarray:
        with explained(self.label):
            coding = self.contrast.get_coding_matrix(self.levels, reduced).to_numpy(dtype=float)
        return np.vstack([coding, np.full(coding.shape[1], np.nan)]).T.take(read, axis=1).T


@dataclass(frozen=True, eq=False)
class Design:
    """The columns of a model's design matrix, as learned by `Formula.design`.

    Call it on a DataFrame for the n × p matrix in float64. Each row is computed from that row
    alone, so any subset of rows gives the same columns. A level that was not seen in learning
    gives NaN in its term's columns, or in the whole row if its term has none.

    Attributes
    ----------
    names : tuple of str
        Each column's name, as in formulaic: ``Intercept``, ``x``, ``g[T.b]``.
    terms : tuple of str
        The term that each column belongs to.
    intercept : bool
        Whether the first column is the intercept.
    """

    names: tuple[str, ...]
    terms: tuple[str, ...]
    intercept: bool
    _blocks: tuple[_Block, ...] = field(repr=False)
    _coders: Mapping[Factor, _Numbers | _Categories] = field(repr=False)
    _learned: Learned = field(repr=False)

    def __call__(self, data: pd.DataFrame) -> np.ndarray:
        check_design_size(len(data), len(self.names), copies=2)
        read = {f: c.read(f, evaluate(f, data, self._learned)) for f, c in self._coders.items()}
        matrix = np.empty((len(data), len(self.names)), order="F")  # It is filled by columns.
        start = int(self.intercept)
        matrix[:, :start] = 1
        for block in self._blocks:
            parts = [self._coders[f].columns(read[f], reduced) for f, reduced in block]
            columns = reduce(_interact, parts)
            matrix[:, start : start + columns.shape[1]] = columns
            start += columns.shape[1]
        for factor, coder in self._coders.items():
            if isinstance(coder, _Categories) and len(coder.levels) == 1:
                matrix[read[factor] < 0] = np.nan
        return matrix


def learn_design(side: Side, data: pd.DataFrame) -> Design:
    """Return the design of a formula's predictors, with levels, knots and the like taken from
    `data`.
    """
    if not len(data):
        raise InputError("The data have no rows to learn a design from.")
    learned: Learned = {}
    coders, least = {}, 0
    for factor in side.factors:
        coder = coders[factor] = _coder(factor, evaluate(factor, data, learned))
        least += len(coder.names(coder.spans_intercept))
        _check_width(least)
    spanning = frozenset(factor for factor, coder in coders.items() if coder.spans_intercept)
    names = ["Intercept"] * side.intercept
    terms = list(names)
    blocks = []
    for label, term_blocks in zip(side.labels, _full_rank(side.terms, side.intercept, spanning)):
        for block in term_blocks:
            parts = [coders[factor].names(reduced) for factor, reduced in block]
            width = math.prod(map(len, parts))
            _check_width(len(names) + width)
            names += reduce(
                lambda left, right: tuple(f"{a}:{b}" for b in right for a in left), parts
            )
            terms += [label] * width
            blocks.append(block)
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise InputError(f"Two columns of the design would be called {name!r}. Rename one.")
    check_design_size(len(data), len(names))
    return Design(tuple(names), tuple(terms), side.intercept, tuple(blocks), coders, learned)


def categories(factor: Factor, values: Any) -> pd.Categorical:
    """Return `values` with levels in the order given to C(), or their own, or sorted."""
    found = pd.Categorical(values)
    if not isinstance(factor, Operation) or "levels" not in factor.options:
        return found
    levels = factor.options["levels"]
    if extra := [level for level in found.unique().tolist() if level not in levels]:
        raise InputError(
            f"The data hold {extra[0]!r}, which {factor.label} omits. Add it to levels."
        )
    with explained(factor.label):
        return found.set_categories(levels)


def _coder(factor: Factor, values: Any) -> _Numbers | _Categories:
    options = factor.options if isinstance(factor, Operation) else {}
    if isinstance(values, dict):
        labels = tuple(f"{factor.label}[{name}]" for name in values)
        return _Numbers(labels, bool(options.get("include_intercept")))
    if factor.function != "C" and is_numeric(values):
        return _Numbers((factor.label,))
    if factor.function != "C" and is_date(values):
        numbers(values, factor)  # It refuses them.

    from formulaic.transforms import ContrastsRegistry

    levels = categories(factor, values).remove_unused_categories().categories.tolist()
    call = options.get("contrasts", Operation("", "contr.treatment", ()))
    limit = MAX_DEGREE + 1 if call.function == "contr.poly" else MAX_LEVELS
    if len(levels) > limit:
        raise InputError(
            f"{factor.label!r} has {len(levels):,} levels, over the limit of {limit:,}. "
            "Merge levels, or convert it to numbers if that is what it holds."
        )
    contrast = getattr(ContrastsRegistry, call.function.removeprefix("contr."))(**call.options)
    return _Categories(factor.label, levels, contrast)


def _full_rank(
    terms: tuple[Term, ...], intercept: bool, spanning: frozenset[Factor]
) -> list[list[_Block]]:
    """Return each term's blocks, such that no column repeats what the earlier ones span."""
    _check_width(len(terms))
    # A term can overlap only those that differ from it in factors that span the intercept.
    shared = {frozenset(term) - spanning for term in terms if not spanning.isdisjoint(term)}
    related = tuple(term for term in terms if shared and frozenset(term) - spanning in shared)
    blocks = dict(zip(related, _ask_formulaic(related, intercept, spanning))) if related else {}
    return [blocks.get(term, [tuple((factor, False) for factor in term)]) for term in terms]


@lru_cache(maxsize=64)
def _ask_formulaic(
    terms: tuple[Term, ...], intercept: bool, spanning: frozenset[Factor]
) -> list[list[_Block]]:
    """Return formulaic's blocks for each term.

    They depend only on which factors span the intercept.
    """
    from formulaic import model_matrix

    factors = {f"f{i}": f for i, f in enumerate(dict.fromkeys(f for term in terms for f in term))}
    alias = {factor: name for name, factor in factors.items()}
    stand_ins = pd.DataFrame(
        {name: pd.Categorical([0, 1]) if f in spanning else [0, 1] for name, f in factors.items()}
    )
    spec = ["1"] * intercept + [":".join(alias[factor] for factor in term) for term in terms]
    structure = model_matrix(spec, stand_ins, context={}, output="numpy").model_spec.structure
    return [
        [tuple((factors[f.factor.expr], f.reduced) for f in block.factors) for block in blocks]
        for _, blocks, _ in structure[intercept:]
    ]


def _interact(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return every product of a column of each, with those of `left` changing fastest."""
    width = left.shape[1] * right.shape[1]
    return (right[:, :, None] * left[:, None, :]).reshape(len(left), width)


def _check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"The design would have at least {width:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Use fewer terms, or categories with fewer levels."
        )
