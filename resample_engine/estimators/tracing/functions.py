"""The traced versions of NumPy's functions and of the methods of arrays, Series and DataFrames.

Each takes only the options that it can follow. All reductions of rows come down to `_sum`,
`_quantile` and `least_squares`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...frames import as_column
from .fits import least_squares
from .graph import Input, Selection, Step, varies
from .groupby import GroupBy
from .polynomials import total, unguarded
from .standins import FUNCTIONS, ORDER, StandIn, Transposed, is_labelled, stand_in

USUAL: Any = object()
"""The axis of a method that is given none: 0 in pandas, and all axes in NumPy."""


def follows(*known: Any) -> Callable[[Any], Any]:
    """Register a function under NumPy's functions and the names of methods."""

    def register(function: Any) -> Any:
        FUNCTIONS.update(dict.fromkeys(known, function))
        return function

    return register


def _any_of(*given: Any) -> Any:
    return next(each for each in given if isinstance(each, StandIn))


def _skipping(x: Any, cell: Any, skip: bool = False) -> Selection:
    """The rows of `x`, less any NaN of `cell` that pandas or np.nanmean would skip."""
    computed = isinstance(cell, Step) and not cell.varies and cell.function is not Input.COLUMN
    if (skip or x.pandas) and computed and pd.isna(x.graph.value(cell)).any():
        return x.graph.narrowed(x.rows, x.graph.step(pd.notna, cell))  # type: ignore[no-any-return]
    return x.rows  # type: ignore[no-any-return]


def _reduction(of_rows: Any, of_cells: Any, skip: bool = False) -> Callable[..., Any]:
    """A reduction along any axis, from one of a single column and one of a list of stand-ins."""

    def reduced(x: Any, axis: Any = USUAL, *, keepdims: bool = False, **options: Any) -> Any:
        if extra := options.keys() - {"ddof", "level"}:
            x.refuse(f"a reduction with {min(extra)}=", "Leave it out, or choose rows by a mask.")
        axis = (0 if x.pandas else None) if axis is USUAL else axis
        axis = {"index": 0, "columns": 1}.get(axis, axis)
        if not x.ndim:
            return of_cells([x], **options)
        if axis is None and x.ndim > 1:
            if x.rows is not None and of_rows in (_sum, _mean):
                return reduced(reduced(x, 1), 0)
            if x.rows is not None:
                x.refuse("a reduction over rows and columns at once", "Give it axis=0 or axis=1.")
            x = x.values.ravel()
        axis = range(x.ndim)[axis or 0] - (x.rows is not None)
        if axis < 0:

            def of_cell(cell: Any) -> Any:
                column = stand_in(x.graph, cell, _skipping(x, cell, skip))
                return of_rows(column, **options).cells

            cells = np.frompyfunc(of_cell, 1, 1)(x.array)
            labelled = is_labelled(x.cells)
            return stand_in(x.graph, pd.Series(cells, x.columns) if labelled else cells)
        found = of_cells([x.having(each) for each in np.moveaxis(x.array, axis, 0)], **options)
        if is_labelled(x.cells) and x.array.ndim == 2:
            return x.having(pd.Series(found.cells, x.cells.axes[1 - axis]))
        return x.having(np.expand_dims(found.array, axis)) if keepdims else found

    return reduced


def _sum(x: Any) -> Any:
    return stand_in(x.graph, total(x.graph, x.rows, x.cells))


def _mean(x: Any) -> Any:
    return _sum(x) / x.size


def _centred(x: Any) -> Any:
    return x - stand_in(x.graph, total(x.graph, x.rows, x.cells, unguarded)) / x.size


def _variance(x: Any, ddof: float = 0) -> Any:
    return _sum(_centred(x) ** 2) / np.maximum(x.size - ddof, 0)


def _variance_of_cells(cells: list[Any], ddof: float = 0) -> Any:
    mean = sum(cells) / len(cells)
    return sum((cell - mean) ** 2 for cell in cells) / max(len(cells) - ddof, 0)


def _quantile(x: Any, level: float) -> Any:
    if varies(x.cells):
        x.refuse("a quantile of something that rests on a reduction", ORDER)
    if not np.isfinite(x.graph.selected(x.rows, x.cells)).all():
        x.refuse("a quantile of infinite or undefined values", "Leave those rows out by a mask.")
    return stand_in(x.graph, x.graph.step(Input.QUANTILE, *x.rows, x.cells, float(level)))


def _quantile_of_cells(cells: list[Any], level: float) -> Any:
    if level in (0, 1):
        return reduce(np.maximum if level else np.minimum, cells)
    return cells[0].elementwise(_quantile_among, level, *cells)


def _quantile_among(level: float, *values: Any) -> Any:
    return np.quantile(np.broadcast_arrays(*values), level, axis=0)


def _skewness(x: Any) -> Any:
    """The adjusted skewness of pandas, which is 0 for constant values: the function finds those."""
    n, z = x.size, _centred(x) / np.sqrt(_variance(x, 1))
    return n / ((n - 1) * (n - 2)) * _sum(z**3)


def _excess_kurtosis(x: Any) -> Any:
    n, z = x.size, _centred(x) / np.sqrt(_variance(x, 1))
    return (n * (n + 1) / (n - 1) * _sum(z**4) - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))


def _register_reductions(prefix: str) -> None:
    """Register NumPy's reductions, and with no prefix the methods of the same names."""
    of = partial(_reduction, skip=bool(prefix))
    variance, quantile = of(_variance, _variance_of_cells), of(_quantile, _quantile_of_cells)
    reductions: dict[str, Any] = {
        "sum": of(_sum, sum),
        "mean": of(_mean, lambda cells: sum(cells) / len(cells)),
        "var": variance,
        "std": lambda *given, **options: np.sqrt(variance(*given, **options)),
        "median": partial(quantile, level=0.5),
        "min": partial(quantile, level=0),
        "max": partial(quantile, level=1),
    }
    for name, function in reductions.items():
        FUNCTIONS[getattr(np, prefix + name)] = partial(_over_all_axes, function)
        if not prefix:
            FUNCTIONS[name] = partial(_as_method, function) if name in ("var", "std") else function
    FUNCTIONS[getattr(np, prefix + "quantile")] = partial(_quantiles, quantile, 1)
    FUNCTIONS[getattr(np, prefix + "percentile")] = partial(_quantiles, quantile, 100)


def _over_all_axes(function: Any, a: Any, axis: Any = None, **options: Any) -> Any:
    return function(a, axis, **options)


def _as_method(function: Any, x: Any, axis: Any = USUAL, **options: Any) -> Any:
    return function(x, axis, **({"ddof": int(x.pandas)} | options))


def _quantiles(of: Any, top: int, a: Any, q: Any, axis: Any = None, method: str = "linear") -> Any:
    if method != "linear" or isinstance(q, StandIn):
        _any_of(a, q).refuse("this kind of quantile", "Use fixed levels and method='linear'.")
    found = [of(a, axis, level=level / top) for level in np.ravel(q)]
    if not np.ndim(q):
        return found[0]
    if found[0].rows is not None:
        a.refuse("several quantiles of each row", "Take them one at a time.")
    return stand_in(a.graph, np.stack([each.array for each in found]))


_register_reductions("")
_register_reductions("nan")
follows("count")(_reduction(lambda x: x.size, len))
follows("skew")(_reduction(_skewness, None))
follows("kurt", "kurtosis")(_reduction(_excess_kurtosis, None))
follows("sem")(lambda x, ddof=1: x.std(ddof=ddof) / np.sqrt(x.count()))
follows(np.ptp)(lambda a, axis=None: np.max(a, axis) - np.min(a, axis))
follows(np.count_nonzero)(lambda a, axis=None: np.sum(a != 0, axis))
follows(np.any, "any")(lambda a, axis=USUAL: (a != 0).sum(axis) > 0)
follows(np.all, "all")(lambda a, axis=USUAL: (a == 0).sum(axis) == 0)
follows(np.linalg.norm)(lambda x, axis=None: np.sqrt(np.sum(x**2, axis)))
follows(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
follows(np.shape)(lambda a: a.shape)
follows(np.ndim)(lambda a: a.ndim)


@follows("quantile")
def _quantile_method(x: Any, q: Any = 0.5) -> Any:
    found: Any = np.quantile(x, q, 0)
    if not np.ndim(q):
        return found
    labelled = pd.DataFrame(found.cells, q, x.columns) if x.ndim > 1 else pd.Series(found.cells, q)
    return found.having(labelled)


@follows(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a.values, axis)
    a, weights = (_any_of(a, weights).lifted(each).values for each in (a, weights))
    if a.ndim == 2 and weights.ndim == 1 and axis in (0, -2):
        weights = weights[:, None]
    return np.sum(a * weights, axis) / np.sum(weights, axis if weights.ndim > 1 else None)


@follows(np.dot, "dot")
def _dot(a: Any, b: Any) -> Any:
    a, b = (_any_of(a, b).lifted(each).values for each in (a, b))
    if b.ndim != 1:
        a.refuse("a product with a matrix on its right", "Use np.cov or np.linalg.lstsq.")
    return np.sum(a * b, axis=-1)


# Covariances and least squares.


def _columns(x: Any, rowvar: bool = False) -> list[Any]:
    if isinstance(x, Transposed):
        x, rowvar = x.T, not rowvar
    if not isinstance(x, StandIn) or x.rows is None or (x.ndim > 1 and rowvar):
        raise TypeError("each variable must be a column of the data, as with rowvar=False")
    return [stand_in(x.graph, cell, x.rows) for cell in x.array.ravel()]


def _covariance(x: Any, y: Any, ddof: float = 1) -> Any:
    return _sum(_centred(x) * _centred(y)) / np.maximum(x.size - ddof, 0)


def _correlation(x: Any, y: Any) -> Any:
    r = _covariance(x, y) / (np.sqrt(_variance(x, 1)) * np.sqrt(_variance(y, 1)))
    # A perfect correlation may be rounded either way, and the subtraction has it guarded.
    return r if x is y else r + 0 * (1 - r * r)


def _of_pairs(function: Any, columns: list[Any], labels: Any = None) -> Any:
    cells = [function(x, y).cells for x, y in product(columns, columns)]
    square = np.array(cells, object).reshape(len(columns), -1)
    shaped = square.squeeze() if labels is None else pd.DataFrame(square, labels, labels)
    return stand_in(columns[0].graph, shaped)


@follows(np.cov)
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    columns = _columns(m, rowvar) + ([] if y is None else _columns(y, rowvar))
    return _of_pairs(partial(_covariance, ddof=1 - bias if ddof is None else ddof), columns)


@follows(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    return _of_pairs(_correlation, _columns(x, rowvar) + ([] if y is None else _columns(y, rowvar)))


@follows("cov")
def _cov_method(x: Any, other: Any = None, *, ddof: float = 1) -> Any:
    of_pair = partial(_covariance, ddof=ddof)
    return of_pair(x, other) if x.ndim == 1 else _of_pairs(of_pair, _columns(x), x.columns)


@follows("corr")
def _corr_method(x: Any, other: Any = None, *, method: str = "pearson") -> Any:
    if method != "pearson" or isinstance(other, str):
        x.refuse("a correlation of ranks", "Use rp.correlation, which is as fast.")
    return (
        _correlation(x, other) if x.ndim == 1 else _of_pairs(_correlation, _columns(x), x.columns)
    )


@follows(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: None = None) -> tuple[Any, ...]:
    """The rank and the singular values are None."""
    if rcond not in (None, -1) or np.ndim(b) != 1:
        a.refuse("this call of np.linalg.lstsq", "Fit one response at a time, with rcond=None.")
    coefficients = least_squares(_columns(a), _columns(b)[0])
    residuals = np.sum((b - a @ coefficients) ** 2)
    return coefficients, residuals.lifted([residuals]), None, None


@follows(np.polyfit)
def _polyfit(x: Any, y: Any, deg: int, *, w: Any = None) -> Any:
    (x,), (y,) = _columns(x), _columns(y)
    powers = [*((1.0 * x) ** power for power in range(deg, 0, -1)), np.ones_like(x)]
    if w is None:
        return least_squares(powers, y)
    return least_squares([w * power for power in powers], w * y)


follows(np.polyval)(lambda p, x: reduce(lambda value, each: value * x + each, p))

# Steps that keep the rows.

follows(np.ones_like)(lambda a, dtype=None: stand_in(a.graph, np.ones_like(a.array), a.rows))
follows(np.zeros_like)(lambda a, dtype=None: 0 * np.ones_like(a))
follows("copy")(lambda x: x.having(x.cells))
follows("to_numpy")(lambda x, dtype=None: (x if dtype is None else x.astype(dtype)).values)
follows("groupby")(GroupBy.of)
follows("pipe")(lambda x, function, *given, **options: function(x, *given, **options))
follows("dropna")(lambda x: reduce(lambda y, cell: y.within(_skipping(y, cell)), x.array.flat, x))
follows("mask")(lambda x, cond, other=np.nan: x.elementwise(np.where, cond, other, x))
follows("where")(lambda x, cond, other=np.nan: x.elementwise(np.where, cond, x, other))
follows(np.round, "round")(lambda a, decimals=0: a.elementwise(np.round, a, decimals))
follows(np.isin)(lambda element, test_elements: element.isin(test_elements).values)


@follows(np.where)
def _where(condition: Any, x: Any, y: Any) -> Any:
    return _any_of(condition, x, y).elementwise(np.where, condition, x, y).values


@follows(np.clip, "clip")
def _clip(a: Any, lower: Any = None, upper: Any = None, **named: Any) -> Any:
    lower = named.get("min", named.get("a_min", lower))
    upper = named.get("max", named.get("a_max", upper))
    a = a if lower is None else np.maximum(a, lower)
    return a if upper is None else np.minimum(a, upper)


@follows(np.column_stack)
def _column_stack(tup: Any) -> Any:
    first = _any_of(*tup)
    given = [first.lifted(each) for each in tup]
    cells = np.concatenate([each.array.ravel() for each in given])
    return stand_in(first.graph, cells, first.common_rows(*given))


follows(np.vstack)(lambda tup: _column_stack(tup).T)
follows(np.stack)(lambda arrays, axis=0: _column_stack(arrays) if axis else _column_stack(arrays).T)


@follows(np.ravel, "ravel", "flatten")
def _ravel(a: Any) -> Any:
    if a.rows is not None and a.array.size > 1:
        a.refuse("the flattening of several columns", "Reduce them with axis=0.")
    return a.values.having(a.array.ravel() if a.rows is None else a.array.item())


@follows("diff")
def _diff_method(x: Any) -> Any:
    """The first value is NaN, so a function that keeps it is called on every resample."""
    changes = _diff(x).cells
    return x.having(pd.Series([np.nan, *changes], x.cells.index, object))


@follows(np.diff)
def _diff(a: Any) -> Any:
    if a.rows is not None:
        a.refuse("the diff of rows", ORDER)
    return a.values[..., 1:] - a.values[..., :-1]


@follows("assign")
def _assign(table: Any, **columns: Any) -> Any:
    table = table.copy()
    for label, column in columns.items():
        table[label] = column(table) if callable(column) else column
    return table


@follows("astype")
def _astype(x: Any, dtype: Any) -> Any:
    if dtype in (float, np.float64) and any(map(varies, x.array.flat)):
        return x * 1.0
    return _row_method("astype", x, dtype)


def _row_method(name: str, x: Any, /, *given: Any, **options: Any) -> Any:
    """A method of a Series that works row by row. It is left to pandas."""
    if any(isinstance(each, StandIn) for each in (*given, *options.values())):
        x.refuse(f".{name} with an argument that comes from the data", "Use np.where.")

    def method(values: Any) -> Any:
        return as_column(getattr(pd.Series(values), name)(*given, **options))

    method.__name__ = f".{name}"
    return x.elementwise(method, x)


for _name in "isin", "between", "map", "fillna", "isna", "notna":
    follows(_name)(partial(_row_method, _name))
