"""What a traced function gets in place of its data, and what it computes from that.

A stand-in holds `cells`: steps or constants, laid out as the real value is but without its axis of
rows. They are a pandas object wherever the real value has labels, so pandas does the indexing.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from .graph import Graph, Selection, per_row, varies
from .polynomials import is_polynomial

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""The traced version of each NumPy function, and under its name that of each method."""

UNPAIRED = "arithmetic between independent samples"

ESCAPE = (
    "an escape to a plain array (np.asarray, np.array, or a library that calls them)",
    "Leave out np.asarray, and write a library's function in NumPy, such as np.corrcoef for "
    "scipy.stats.pearsonr.",
)
ORDER = (
    "Sums do not know the order of the rows. Use np.quantile for an order statistic, or write the "
    "statistic as rs.Sorted."
)
POSITION = (
    "Rows have no fixed positions in a resample. Choose them by a mask, as in x[x > 0], and put "
    "anything that belongs to a row into the data."
)
_ADVICE = {
    **dict.fromkeys(("sort", "argsort", "sort_values", "rank", "partition", "searchsorted"), ORDER),
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "diff", "shift", "rolling"), ORDER),
    **dict.fromkeys(("argmax", "argmin", "idxmax", "idxmin", "head", "tail", "index"), POSITION),
    **dict.fromkeys(("unique", "nunique", "value_counts"), "Count a level as (x == level).sum()."),
    **dict.fromkeys(("query", "eval"), "Write a mask, as in d[d.x > 0]."),
    **dict.fromkeys(("solve", "inv", "pinv"), "For least squares, use np.linalg.lstsq."),
    **dict.fromkeys(("item", "tolist", "dtype"), "Leave it out."),
    **dict.fromkeys(("str", "dt"), "Make that a column of the data first."),
    "transform": "Reduce each group, and give its rows the result with np.where.",
    "prod": "Write np.exp(np.log(x).sum()).",
    "concatenate": "Reduce each sample by itself, and combine the results.",
}
_ROUNDING = np.floor, np.ceil, np.rint, np.trunc, np.round, np.floor_divide, np.remainder, np.fmod


def advice_on(name: str) -> str:
    return _ADVICE.get(name, "Write it with arithmetic, masks, sums, means and quantiles.")


class StandIn:
    """What all stand-ins share: NumPy's protocols, the operators, the methods and the refusals.

    Attributes
    ----------
    rows
        The rows that it has a value for, or None if it is the result of a reduction.
    pandas
        Whether it stands for a Series or DataFrame, whose methods have defaults of their own.
    """

    __pandas_priority__ = 5000  # pandas leaves an operator to the operand that has the higher one.

    def __init__(self, graph: Graph, cells: Any, rows: Selection | None, pandas: bool) -> None:
        self.graph, self.cells, self.rows, self.pandas = graph, cells, rows, pandas

    def having(self, cells: Any) -> Any:
        """The stand-in for other cells of the same rows."""
        return stand_in(self.graph, cells, self.rows, self.pandas)

    def within(self, rows: Selection | None) -> Any:
        return stand_in(self.graph, self.cells, rows, self.pandas)

    @property
    def array(self) -> np.ndarray:
        return np.asarray(self.cells, object)

    @property
    def ndim(self) -> int:
        return self.array.ndim + (self.rows is not None)

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.rows is None:
            return self.array.shape
        return stand_in(self.graph, self.graph.sum(self.rows, 1)), *self.array.shape

    @property
    def size(self) -> Any:
        count = self.array.size
        return (
            count if self.rows is None else self.shape[0] if count == 1 else self.shape[0] * count
        )

    @property
    def values(self) -> Any:
        return stand_in(self.graph, self.array, self.rows)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
        if ufunc is np.matmul and method == "__call__":
            return self.call(name, FUNCTIONS[np.dot], *inputs, **options)
        if method != "__call__" or ufunc.nout > 1 or ufunc.signature:
            self.refuse(name, ORDER if method == "accumulate" else advice_on(name))
        if options:
            self.refuse(
                f"{name} with {next(iter(options))}=", "Use np.where, and assign the result."
            )
        return self.elementwise(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        name = f"np.{function.__name__}"
        if function not in FUNCTIONS:
            self.refuse(name, advice_on(function.__name__))
        return self.call(name, FUNCTIONS[function], *given, **options)

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTIONS:
            raise AttributeError(name, name=name, obj=self)
        return partial(self.call, f".{name}", FUNCTIONS[name], self)

    def call(self, name: str, function: Callable[..., Any], /, *given: Any, **options: Any) -> Any:
        """Call the traced version of `name`, unless it lacks one of the options."""
        try:
            return function(*given, **options)
        except TypeError:
            try:
                inspect.signature(function).bind(*given, **options)
            except TypeError as error:
                self.refuse(f"this call of {name} ({error})", "Leave the option out.")
            raise

    def refuse(self, operation: str, advice: str) -> NoReturn:
        raise self.graph.refuse(operation, advice)

    def lifted(self, value: Any) -> StandIn:
        """`value` as a stand-in. It may be a constant, or a list or array of numbers."""
        if isinstance(value, StandIn):
            return value
        if isinstance(value, pd.Series | pd.DataFrame):
            return stand_in(self.graph, value.astype(object).map(self._cell))
        return stand_in(self.graph, np.frompyfunc(self._cell, 1, 1)(np.array(value, object)))

    def _cell(self, value: Any) -> Any:
        return value.cells if isinstance(value, StandIn) else value

    def elementwise(self, function: Any, *inputs: Any) -> Any:
        """`function` of each cell of the `inputs`, which are broadcast against each other."""
        given = [self.lifted(each) for each in inputs]
        by_row = [each for each in given if each.rows is not None]
        rows = self.common_rows(*by_row)
        if by_row and any(each.array.ndim > own.array.ndim for each in given for own in by_row):
            self.refuse("arithmetic between the rows and an array of other values", POSITION)
        labelled = [each.cells for each in given if is_labelled(each.cells)]
        if any(not all(map(pd.Index.equals, own.axes, labelled[0].axes)) for own in labelled[1:]):
            self.refuse("the alignment of different labels", "Pick the same labels on both sides.")
        step = np.frompyfunc(partial(self._step, function), len(given), 1)
        cells = step(*(each.array for each in given))
        if labelled:
            cells = type(labelled[0])(cells, *labelled[0].axes, dtype=object)
        return stand_in(self.graph, cells, rows, any(each.pandas for each in by_row))

    def _step(self, function: Any, *cells: Any) -> Any:
        name = f"np.{function.__name__}" if hasattr(np, function.__name__) else function.__name__
        if any(map(varies, cells)):
            if any(map(per_row, cells)) and not is_polynomial(function, cells):
                self.refuse(
                    f"{name} of something that has a value for each row and rests on a reduction",
                    "Only a polynomial in a mean or a quantile has sums. Use a fixed number there, "
                    "or take the reduction out of the operation.",
                )
            if function in _ROUNDING:
                self.refuse(f"{name} of a reduction", "Round the result afterwards.")
        return self.graph.step(function, *cells)

    def common_rows(self, *given: StandIn) -> Selection | None:
        if len({each.rows and each.rows.sample for each in given}) > 1:
            if any(each.rows is None for each in given):
                self.refuse("a mix of the rows and an array of other values", POSITION)
            self.refuse(UNPAIRED, "If they are paired, say paired=True or permute='pairings'.")
        if len({each.rows for each in given}) > 1:
            self.refuse("arithmetic between different rows", "Apply one mask to both sides.")
        return given[0].rows if given else None

    def __bool__(self) -> NoReturn:
        self.refuse(
            "a branch on a value (if, and, or, min or max)",
            "Use np.where, &, |, np.minimum or np.maximum.",
        )

    def __float__(self) -> NoReturn:
        self.refuse(
            "float() or a function from math", "Leave out float(), and use np.sqrt and so on."
        )

    def __index__(self) -> NoReturn:
        self.refuse(
            "int(), or a number of rows as a length or a position",
            "Leave out int(), and write np.ones_like(x) for np.ones(n).",
        )

    def __round__(self, digits: int = 0) -> NoReturn:
        self.refuse("round()", "Round the result afterwards.")


# NumPy's mixin has each operator call its ufunc. Its in-place operators would write to an array.
_BINARY = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"
_OTHERS = "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"
for _name in *_BINARY, *_OTHERS, *(f"r{name}" for name in _BINARY):
    FUNCTIONS[_name] = getattr(NDArrayOperatorsMixin, f"__{_name}__")  # pandas has such methods.
    setattr(StandIn, f"__{_name}__", FUNCTIONS[_name])


class Number(StandIn):
    """One number. It is no sequence, so np.array and pd.Series hold it as an object."""

    def __getattr__(self, name: str) -> Any:
        """A ufunc of an array of objects calls their method of the same name."""
        ufunc = vars(np).get(name)
        return partial(ufunc, self) if isinstance(ufunc, np.ufunc) else super().__getattr__(name)


class Indexer:
    """What `.loc` and `.iloc` give."""

    def __init__(self, get: Callable[[Any], Any]) -> None:
        self.get = get

    def __getitem__(self, key: Any) -> Any:
        return self.get(key)


class Numbers(StandIn):
    """An array, a Series or a DataFrame of reductions."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, StandIn):
            self.refuse("a choice among reductions by their values", "Use np.where.")
        return self.having(self.cells[key])

    def __getattr__(self, name: str) -> Any:
        if name in ("loc", "iloc", "at", "iat"):
            return Indexer(lambda key: self.having(getattr(self.cells, name)[key]))
        if name in ("unstack", "ravel", "flatten", "reshape", "diagonal", "drop", "rename"):
            return lambda *given, **more: self.having(getattr(self.cells, name)(*given, **more))
        if name == "T":
            return self.having(self.cells.T)
        if self.pandas and not hasattr(type(self.cells), name) and name in self.cells:
            return self[name]
        return super().__getattr__(name)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.cells) if self.pandas and self.ndim == 2 else map(self.having, self.cells)

    def to_dict(self) -> dict[Any, Any]:
        return {key: self.having(cell) for key, cell in self.cells.items()}


class Rows(StandIn):
    """A column, a matrix or a table: anything whose first axis is that of the rows."""

    rows: Selection

    def __getitem__(self, key: Any) -> Any:
        if is_labelled(self.cells) and not isinstance(key, StandIn | slice):
            return self.having(self.cells.loc[key])
        return self._picked("loc", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not (is_labelled(self.cells) and isinstance(key, str)):
            self.refuse("an assignment to some of the rows", "Use np.where(mask, new, old).")
        if (value := self.lifted(value)).array.ndim:
            self.refuse("a column that is not made from the data", POSITION)
        self.common_rows(self, self if value.rows is None else value)
        self.cells = pd.Series({**self.cells.to_dict(), key: value.cells}, dtype=object)

    def __getattr__(self, name: str) -> Any:
        if name in ("loc", "iloc"):
            return Indexer(partial(self._picked, name))
        if name == "T":
            return self if self.ndim == 1 else Transposed(self)
        if is_labelled(self.cells) and not name.startswith("_"):
            if name == "columns":
                return self.cells.index
            if name in self.cells.index and not hasattr(pd.DataFrame, name):
                return self[name]
        return super().__getattr__(name)

    def _picked(self, indexer: str, key: Any) -> Any:
        """Rows by a mask or a colon, and then any columns."""
        first, *rest = key if isinstance(key, tuple) else (key,)
        if first is Ellipsis and self.ndim == 1 and rest and rest[0] is not None:
            first, *rest = rest
        picked = self
        if isinstance(first, Rows) and first.ndim == 1:
            self.common_rows(self, first)
            if varies(first.cells) or np.asarray(self.graph.value(first.cells)).dtype != bool:
                self.refuse("the choice of rows by their positions", POSITION)
            picked = self.within(self.graph.narrowed(self.rows, first.cells))
        elif first is not Ellipsis and not (isinstance(first, slice) and first == slice(None)):
            self.refuse(f"the position [{first!r:.30}]", POSITION)
        if not rest:
            return picked
        if is_labelled(self.cells):
            return picked.having(getattr(self.cells, indexer)[rest[0]])
        return picked.having(self.array[tuple(rest)])

    def __len__(self) -> NoReturn:
        self.refuse(
            "len()",
            "The number of rows differs between resamples. Write x.shape[0] for len(x), and "
            "np.ones_like(column) for np.ones(len(x)).",
        )

    def __iter__(self) -> Iterator[Any]:
        if is_labelled(self.cells):
            return iter(self.cells.index)
        self.refuse(
            "a loop over the rows (for, or Python's sum, min, max or sorted)",
            "Work on whole columns, as x.sum() and x.max() do.",
        )

    def __array__(self, *given: Any, **options: Any) -> NoReturn:
        self.refuse(*ESCAPE)


class Transposed:
    """The `.T` of a matrix, which can be unpacked into its columns or passed to np.cov."""

    def __init__(self, matrix: Rows) -> None:
        self.T = matrix

    def __getitem__(self, j: int) -> Any:
        return self.T.having(self.T.array[int(j)])

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        if function not in (np.cov, np.corrcoef):
            self.T.refuse(f"np.{function.__name__} of a transpose", "Keep the rows first.")
        return self.T.__array_function__(function, types, given, options)


def is_labelled(cells: Any) -> bool:
    return isinstance(cells, pd.Series | pd.DataFrame)


def stand_in(graph: Graph, cells: Any, rows: Selection | None = None, pandas: bool = False) -> Any:
    """The stand-in of the right class. A single cell is held bare, and not in an array."""
    if isinstance(cells, np.ndarray) and not cells.ndim:
        cells = cells[()]
    if rows is not None:
        return Rows(graph, cells, rows, pandas)
    several = isinstance(cells, np.ndarray) or is_labelled(cells)
    return (Numbers if several else Number)(graph, cells, None, is_labelled(cells))
