"""The coefficients that lose their meaning when a resample lacks a level of a category.

A penalised fit still gives them values, but those are not estimates of the same contrasts: without
the baseline level, `g[T.b]` no longer compares b with it. They are reported as NaN, as in `ols`.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

import resample_engine as rs

SAMPLED_ROWS = 256
"""A numeric column counts as a category if it has at most two values among this many rows."""


class Levels:
    """The categories of a design, learned from `data`.

    Each term with a category is checked on its own, together with the intercept and its margins.
    Collinearity between other terms, or more columns than rows, is left to the model.
    """

    def __init__(self, design: rs.Design, data: Any, blocks: list[list[int]]) -> None:
        self._design, self._data = design, data
        self._columns = np.unique(np.concatenate(blocks))
        by_size = defaultdict(list)
        for block in blocks:
            by_size[len(block)].append(self._columns.searchsorted(block))
        self._blocks = [np.array(same) for same in by_size.values()]

    @classmethod
    def of(cls, parsed: rs.Formula, design: Any, data: Any) -> Levels | None:
        """Return the design's categories, or None if it has none."""
        columns = defaultdict(list)
        for column, term in enumerate(design.terms):
            columns[term].append(column)
        factors = dict(zip(parsed.terms, map(frozenset, parsed.factors)))
        others = {name for name, kind in data.dtypes.items() if kind.kind not in "biuf"}
        labels = {f for f in frozenset().union(*factors.values()) if f in others or f[:2] == "C("}
        discrete = set(labels)
        if single := [term for term in factors if len(columns[term]) == 1 and term not in labels]:
            rows = slice(None, None, len(data) // SAMPLED_ROWS + 1)
            if all(term in data for term in single):  # The design would take far longer to make.
                few = data.iloc[rows][single].to_numpy(float).T
            else:
                few = design(data.iloc[rows])[:, [columns[term][0] for term in single]].T
            steps = (np.diff(np.sort(few)) > 0).sum(axis=1)
            discrete |= {term for term, count in zip(single, steps) if count <= 1}
        # Without an intercept, the first category's columns add up to one.
        constant = columns["Intercept"] or next((columns[t] for t in factors if t in labels), [])
        blocks = []
        for term, own in factors.items():
            if columns[term] and (term in discrete or own & discrete):
                margins = [t for t in factors if factors[t] <= own] if len(own) > 1 else [term]
                blocks.append(sorted({*constant, *(c for t in margins for c in columns[t])}))
        return cls(design, data, blocks) if blocks else None

    def lost_in_rows(self, x: np.ndarray) -> np.ndarray:
        """Return which coefficients the data determine, but these rows of the design do not."""
        used = self._used(x)
        return self._lost((used.T @ used)[None])[0]

    def lost_in_sums(self, products: np.ndarray) -> np.ndarray:
        """Return the same, B × p, for B resamples with the design's cross-products."""
        return self._lost(products[:, self._columns[:, None], self._columns])

    def _lost(self, products: np.ndarray) -> np.ndarray:
        scale, never_determined = self._in_data
        lost = np.zeros((len(products), len(self._design.names)), bool)
        lost[:, self._columns] = self._undetermined(products, scale) & ~never_determined
        return lost

    def _undetermined(self, products: np.ndarray, scale: np.ndarray) -> np.ndarray:
        found, scaled = np.zeros(products.shape[:2], bool), products / np.outer(scale, scale)
        for blocks in self._blocks:
            known = rs.linalg.determined(scaled[:, blocks[:, :, None], blocks[:, None, :]])
            resamples, block, place = np.nonzero(~known)
            found[resamples, blocks[block, place]] = True
        return found

    def _used(self, x: np.ndarray) -> np.ndarray:
        used = x[:, self._columns]
        return used[~np.isnan(used).any(axis=1)]

    @cached_property
    def _in_data(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's size, and which coefficients even the data leave undetermined."""
        used = self._used(self._design(self._data))
        scale = np.abs(used).max(axis=0, initial=0)
        scale[scale == 0] = 1
        return scale, self._undetermined((used.T @ used)[None], scale)[0]

    def __getstate__(self) -> dict[str, Any]:
        """What is needed of the data travels in their place."""
        return vars(self) | {"_in_data": self._in_data, "_data": None}
