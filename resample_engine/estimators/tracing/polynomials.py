"""Sums of row-wise steps that rest on reductions, such as that of `(x - x.mean()) ** 3`.

Such a step must be a polynomial in the reductions. Its sum is then a combination of sums that rest
on none. Powers of x would cancel, so each addition is expanded about its value on the data: with
u = x - m₀ and δ = m₀ - m, the sum of (x - m)² is Σu² + 2δΣu + nδ². The program still guards every
combination against cancellation, since a resample can lie far from the data.
"""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

from .graph import Graph, Selection, Step, floats, kept, needed, per_row, varies

Polynomial = dict[tuple[Step, ...], Any]
"""The coefficient of each product of row-wise steps. Only the coefficients rest on reductions."""

HIGHEST_POWER = 8

NEAR = 100
"""A column's sum gives that of its deviations if its centre is within this many of those from 0."""


def is_polynomial(function: Any, arguments: tuple[Any, ...]) -> bool:
    """Whether a step is a polynomial in the reductions, if its arguments are."""
    if function is np.power:
        return not isinstance(arguments[1], Step) and arguments[1] in range(HIGHEST_POWER + 1)
    if function is np.divide:
        return not (varies(arguments[1]) and per_row(arguments[1]))
    if function is np.where:
        return not varies(arguments[0])
    return function in (np.add, np.subtract, np.multiply, np.negative, np.positive, np.square)


def combination(*terms: Any) -> Any:
    """The sum of products, given each coefficient followed by the sum that it multiplies."""
    return reduce(operator.add, map(operator.mul, terms[::2], terms[1::2]))


def unguarded(*terms: Any) -> Any:
    """A combination that may cancel. It centres its own rows, which are guarded in their turn."""
    return combination(*terms)


def total(graph: Graph, rows: Selection, cell: Any, combine: Any = combination) -> Step:
    """The step that gives the sum of `cell` over `rows`."""
    if not isinstance(cell, Step):
        return graph.sum(rows, cell)
    terms = []
    for factors, coefficient in _Expansion(graph).of(cell).items():
        summed = _product(graph, factors)
        if summed in graph.shifts:  # The mean has the sum of x, so that of x - m₀ needs no column.
            summed, shift = graph.shifts[summed]
            terms += [graph.step(operator.mul, coefficient, shift), graph.sum(rows, 1)]
        terms += [coefficient, graph.sum(rows, summed)]
    return graph.step(combine, *terms)  # type: ignore[no-any-return]


def _product(graph: Graph, factors: tuple[Step, ...]) -> Any:
    return reduce(lambda a, b: graph.step(np.multiply, a, b), factors) if factors else 1


class _Expansion:
    """Multiplies steps out. Coefficients use Python's operators, which a program does not guard."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.found: dict[Step, Polynomial] = {}

    def of(self, cell: Step) -> Polynomial:
        for step in needed([cell]):
            if step.per_row and step.varies:
                self.found[step] = self._expanded(step)
        return self._known(cell)

    def _known(self, cell: Any) -> Polynomial:
        if not per_row(cell):
            return {(): cell if varies(cell) else float(cell)}
        return self.found[cell] if cell.varies else {(self.graph.step(floats, cell),): 1.0}

    def _expanded(self, step: Step) -> Polynomial:
        function, given = step.function, step.arguments
        first, last = self._known(given[0]), self._known(given[-1])
        if function is np.where:
            other = self.graph.step(np.logical_not, given[0])
            chosen = self._masked(given[0], self._known(given[1]))
            return self._added(chosen, self._masked(other, last))
        if function is np.add:
            return self._added(first, last)
        if function is np.subtract:
            return self._added(first, self._times(last, {(): -1.0}))
        if function is np.divide:
            return self._times(first, self._known(self.graph.step(np.divide, 1.0, given[1])))
        if function is np.power:
            return reduce(self._times, [first] * int(given[1]), {(): 1.0})
        signs: dict[Any, Polynomial] = {np.negative: {(): -1.0}, np.positive: {(): 1.0}}
        return self._times(first, signs.get(function, last))

    def _masked(self, mask: Any, terms: Polynomial) -> Polynomial:
        if not isinstance(mask, Step):
            return terms if mask else {(): 0.0}
        return {(self.graph.step(kept, mask, _product(self.graph, f)),): terms[f] for f in terms}

    def _times(self, left: Polynomial, right: Polynomial) -> Polynomial:
        out: Polynomial = {}
        for a in left:
            for b in right:
                factors = tuple(sorted(a + b, key=lambda step: step.number))
                self._collect(out, factors, self._scaled(left[a], right[b]))
        return out

    def _added(self, left: Polynomial, right: Polynomial) -> Polynomial:
        """One row-wise step for the sum on the data, and a term for each coefficient's change."""
        graph, parts = self.graph, []
        out: Polynomial = {}
        for factors, coefficient in (*left.items(), *right.items()):
            if origin := floats(graph.value(coefficient)).item():
                parts.append(self._scaled(origin, _product(graph, factors)))
            if varies(coefficient):
                change = graph.step(operator.sub, coefficient, origin) if origin else coefficient
                self._collect(out, factors, change)
        base = reduce(lambda a, b: graph.step(operator.add, a, b), parts or [0.0])
        shifted = len(parts) == 2 and per_row(parts[0]) and not per_row(parts[1])
        if shifted and abs(parts[1]) < NEAR * np.abs(graph.value(base)).max():
            graph.shifts[base] = parts[0], parts[1]
        self._collect(out, *(((base,), 1.0) if per_row(base) else ((), base)))
        return out

    def _scaled(self, a: Any, b: Any) -> Any:
        return b if a == 1 else a if b == 1 else self.graph.step(operator.mul, a, b)

    def _collect(self, terms: Polynomial, factors: tuple[Step, ...], coefficient: Any) -> None:
        if factors in terms:
            coefficient = self.graph.step(_added_as_floats, terms[factors], coefficient)
        terms[factors] = coefficient


def _added_as_floats(a: Any, b: Any) -> Any:
    """A coefficient may be the result of a comparison, and NumPy adds two of those as `or`."""
    return np.add(a, b, dtype=float)
