"""The forms that a statistic can take.

A form says what the statistic needs of a resample: sums, moments, quantiles, weights or the rows
themselves. The less it needs, the faster it runs. The engine owns the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..errors import InputError
from ..signatures import parameters

if TYPE_CHECKING:
    from ..formula import Formula

Data = Any
"""What a plugin's functions are given: a DataFrame of the used columns, an array, or a tuple."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Form:
    """What every form may state. Only `finish` is required.

    Attributes
    ----------
    finish
        Gives the statistic. Each form says what it is called with.
    name
        For titles and errors. The `statistic` and `model` decorators fill it in.
    columns
        The columns of a table that are used. By default, all.
    categorical
        Those of `columns` that are used only as labels. From a text file or a workbook they are
        read as written, so `1.1` and `1.10` differ, and numbers may mix with text.
    features
        `features(data)` gives an n × m array. Row i may depend on row i of the data alone.
        By default it is the used columns other than `by`.
    names
        The names of the values. A single value with no name is a scalar.
    by
        What splits a table into groups: a column, or a `Formula` whose right side does.
    n_groups
        The numbers of groups (levels of `by`, or samples of a tuple) that can be compared. With
        `None`, a tuple's samples are the columns of one table.
    paired
        Whether a tuple's samples are drawn together. By default they are, unless they are groups.
    prepare
        `prepare(data)` returns a dict of fields to replace: those that depend on the data. It runs
        once, and in cross-validation on each training set. In a statistic, a parameter `measured`
        gets the labels of the columns that are not groups, strata or clusters.
    learns
        `False` promises that the values do not depend on which rows `prepare` sees, as long as they
        include every level. It then runs only once, on a sample if the data are on disk.
    learns_frequencies
        `False` promises that `prepare` depends on which distinct rows there are, and not on how
        often each occurs. It then sees each row of a counted table only once.
    standard_error
        Called like `finish`. It makes studentized intervals available.
    classical_pvalue
        Called like `finish`, with the alternative as a last argument.
    interval
        The default interval method, in place of the one that the engine would choose.
    trials, bounds
        For a value that lies within `bounds` and varies about as a proportion does, `trials` is
        called like `finish` and gives the number of trials. The default interval is then Wilson's,
        which has width at a bound. If the value is such a proportion, say `interval="mid-p"` too.
    grows, ordered
        Whether the statistic grows with the number of rows, as a total or a test statistic does,
        and whether it depends on their order. A scheme that changes either gives it no interval.
    permute, alternative
        The defaults of a test.
    null_value
        The statistic's value under its own null hypothesis: a number, or a function that is called
        like `finish`. If it has none, a bootstrap test is of 0 where a shift of the first sample
        can make it so, and must otherwise be given a value.
    t_of
        For a t statistic, the two functions whose ratio it is, each called like `finish`. The first
        moves one for one with the first sample, and is what a test's `null_value` refers to.
    studentized
        Whether the statistic is a t whose standard error allows the groups' spreads to differ.
        Tests then take it as it is, and compare groups by its absolute value.
    refuses
        The values of `permute` that test nothing about this statistic. Shuffling a column counts
        as `"pairings"`, unless the table is split into groups.
    null, imposed
        The null hypothesis in words: of a permutation test, and of a bootstrap test. Each may be
        a function of the number of groups.
    permuted
        The form that a permutation test uses in place of this one, such as a studentized one.
        It reads the same columns, and has the same names, or if it says so, some of them.
        With `impose_null`, a bootstrap test uses it too, unless it has a `prepare` that learns.
    responses
        The columns that hold the measurements. By default, the used columns other than `by`.
    mu
        Subtracted from the first sample's responses before anything else.
    exchangeable
        `exchangeable(*groups)` gets each group's responses, n × r, and returns a list of those
        that a permutation test should permute in their place. If it has a parameter `weights`, that
        gets a list of each group's weights or counts, or None. Without one it cannot take weights.
    impose_null
        Called like `exchangeable`, it returns the responses under the null, for `bootstrap_test`.
        By default the first sample is shifted until the statistic is at its null value. If it
        returns None, nothing is imposed, and the test inverts the default interval.
    scores
        For a statistic that grows as the groups' mean scores differ. `scores(features, groups)`
        gets the rows' features and group numbers, and returns n × k × m: m scores for each of k
        values. With clusters or weights, `bootstrap_test` gives random signs to sums of those.
        A parameter `weights` gets the rows' sampling weights, or ones.
    picture
        `picture(data)` returns a dict of arrays to plot: `fitted` and `residuals`, or the points
        `x` and `y` with the place `at` of each value and the axes' two `labels`.
        With a `reference`, the default plot is a forest plot with a line at that value.
    remark
        `remark(data, distribution)` returns a sentence for the notes of a bootstrap, or None.
    """

    finish: Callable[..., Any] | None = None
    name: str = ""
    columns: Sequence[Hashable] | None = None
    categorical: Sequence[Hashable] = ()
    features: Callable[[Data], Any] | None = None
    names: Sequence[str] | None = None

    by: Hashable | Formula | None = None
    n_groups: Container[int] | None = None
    paired: bool | None = None

    prepare: Callable[..., Mapping[str, Any]] | None = None
    learns: bool = True
    learns_frequencies: bool = True

    standard_error: Callable[..., Any] | None = None
    classical_pvalue: Callable[..., Any] | None = None
    interval: str | None = None
    trials: Callable[..., Any] | None = None
    bounds: tuple[float, float] = (0.0, 1.0)
    grows: bool = False
    ordered: bool = False

    permute: Hashable | None = None
    alternative: str = "two-sided"
    null_value: float | Callable[..., Any] | None = None
    t_of: tuple[Callable[..., Any], Callable[..., Any]] | None = None
    studentized: bool = False
    refuses: Container[str] = ()
    null: str | Callable[[int], str] | None = None
    imposed: str | Callable[[int], str] | None = None
    permuted: Form | None = None
    responses: Sequence[Hashable] | None = None
    mu: float = 0.0
    exchangeable: Callable[..., Any] | None = None
    impose_null: Callable[..., Any] | None = None
    scores: Callable[..., Any] | None = None

    picture: Callable[[Data], Mapping[str, Any]] | None = None
    remark: Callable[[Data, Any], str | None] | None = None

    needs_finish: ClassVar[bool] = True

    def unusable_fields(self) -> dict[str, str]:
        """The fields that the engine would have to ignore in this form, each with the reason."""
        return {}

    def __post_init__(self) -> None:
        for field in "columns", "names", "responses":
            if isinstance(given := getattr(self, field), str):
                raise InputError(f"{field}={given!r} must be a list, such as [{given!r}].")

    @property
    def splitters(self) -> tuple[Any, ...]:
        """What splits the rows into levels, besides `by`: columns, formulas and functions."""
        return ()

    @property
    def needs_all_rows(self) -> bool:
        """Whether `prepare` has yet to learn something that depends on which rows it sees."""
        return self.prepare is not None and self.learns

    @property
    def needs_every_copy(self) -> bool:
        """Whether `prepare` has yet to learn something that depends on the rows' counts."""
        return self.needs_all_rows and self.learns_frequencies

    def prepared(self, data: Data, measured: Sequence[Hashable] = ()) -> Self:
        """This form with the fields that `prepare` finds in `data`."""
        if self.prepare is None:
            return self
        asks = "measured" in parameters(self.prepare)
        fields = self.prepare(data, measured=measured) if asks else self.prepare(data)
        if not (isinstance(fields, Mapping) and fields.keys() <= vars(self).keys()):
            raise InputError(
                f"The prepare of {self.name} must return a dict of fields of "
                f"rs.{type(self).__name__}, but returned {repr(fields)[:80]}."
            )
        return replace(self, **dict[str, Any](fields, prepare=fields.get("prepare")))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sums(Form):
    """A function of the column sums of `features`.

    `finish(sums, n)` gets a batch of B resamples: sums B × m and sizes B, or B × G × m and B × G
    when there are G groups. It returns B values, B × k, or a dict of B values each.

    Examples
    --------
    >>> import numpy as np, resample_engine as rs
    >>> geometric = rs.Sums(features=np.log, finish=lambda sums, n: np.exp(sums[:, 0] / n))
    >>> round(rs.bootstrap([1, 10, 100], geometric, seed=1).estimate, 9)
    10.0
    """


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Moments(Form):
    """A function of the means and central moments of `features`.

    `finish(*groups)` gets one `Summary` for each group and returns B values, B × k or a dict. The
    engine centres the sums, and goes back to the rows wherever they would cancel.

    Attributes
    ----------
    order
        The highest moment that `finish` needs, from 1 to 4. `standard_error` and
        `classical_pvalue` get at least the second.
    cross
        Whether the second moments include covariances.
    last_from
        The column that the last feature is made from, if it needs no other and no other feature
        uses it. Shuffling that column then changes only the last feature's covariances.
    """

    order: int = 2
    cross: bool = False
    last_from: Hashable | None = None

    def unusable_fields(self) -> dict[str, str]:
        products = self.cross and self.order == 2
        return {} if products else {"last_from": "it needs cross=True and order=2"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Quantile(Form):
    """A function of the quantiles `q` of `features`, by NumPy's default rule.

    `finish(*groups)` gets a B × (m · len(q)) array for each group, with the levels of one column
    together. By default the values are the quantiles themselves.
    """

    q: Sequence[float] = (0.5,)
    interval: str | None = "percentile"

    needs_finish = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sorted(Form):
    """A function of the rows in the order of their values, and of the resamples' weights on them.

    `finish(*groups)` gets one `Ordered` for each group and returns B values, B × k or a dict. The
    rows are sorted once for all resamples. Several columns of `features` are treated one at a time,
    unless `paired` is true: then the columns are the arguments, each in its own order.

    Attributes
    ----------
    pooled
        Whether the groups are sorted together. `finish` then gets one `Ordered`, with `groups`.
    marked
        Whether the last feature is not sorted by, but follows the rows as their `marks`.
    left_out
        Called like `finish` on the data as given, it returns n values, or n × k: the statistic
        without each row, in the order of the arguments' rows, or if `paired`, of the first one's.
        The jackknife then takes one pass, and not one for each row.

    Examples
    --------
    >>> import numpy as np, resample_engine as rs
    >>> def upper_half(rows):
    ...     half = rows.total[:, None] / 2
    ...     kept = np.clip(rows.weights.cumsum(axis=1) - half, 0, rows.weights)
    ...     return (kept * rows.values / half).sum(axis=1)
    >>> rs.evaluate([7, 1, 2, 5], rs.Sorted(finish=upper_half))
    6.0
    """

    pooled: bool = False
    marked: bool = False
    left_out: Callable[..., Any] | None = None

    def unusable_fields(self) -> dict[str, str]:
        compares = self.by is not None or self.n_groups is not None
        return {} if compares else {"pooled": "it has no groups to pool without by or n_groups"}


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Form):
    """A function of whole samples, vectorised over resamples.

    `finish(*groups)` gets a B × n array for each group, and returns B values, B × k or a dict.
    Several columns of `features` are treated one at a time, unless `paired` is true: then the
    columns are the arguments.
    """

    finish: Callable[..., Any] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Weighted(Form):
    """A function of the data and one resample's weights.

    `finish(data, weights)` returns a number, an array, a dict or a Series. A whole weight must mean
    the same as repeating the row. With `features`, it gets that array, made once, for `data`.
    Independent samples come as a tuple, and so do their weights.
    """

    finish: Callable[..., Any] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Rows(Form):
    """A function of one resample.

    `finish(data)` gets its own copy, and returns a number, an array, a dict or a Series. With
    `features`, it gets the drawn rows of that array, made once. If it has a parameter `seed` it
    gets an int that follows from the run's seed, and if it has one named `groups`, a label for
    each row that is shared by copies of one row or cluster. With `by`, it gets a tuple of each
    group's rows, without the column that splits them.
    """

    finish: Callable[..., Any] | None = None
