"""What `permute` means for each form of data: what moves, and the null hypothesis that tests."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...contract.equations import Equations
from ...contract.forms import Form
from ...contract.models import Linear, Predictive
from ...data.dataset import Dataset
from ...draws.base import Mirror
from ...draws.permutations import Flip, Relabel, Shuffle, negated, swapped, swapped_neighbours
from ...engine.distinct import counted, shuffled_counts
from ...engine.problem import Problem
from ...engine.studentized import of_means
from ...errors import InputError, check_choice
from ...estimators.base import Estimator
from ...names import find_column
from ..call import Call, takes_any_samples
from .base import Hypothesis, in_words
from .options import Options, nulls_in_words
from .run import Profile, TestRun
from .shifts import Location

_NULLS = {
    "signs": "the distribution is symmetric about {mu}",
    "labels": "the samples come from one distribution{shift}",
    "within_pairs": "the values of a pair are exchangeable{shift}",
    "pairings": "the paired values are independent",
}
_MOVES_VALUES = "signs", "labels", "within_pairs"
"""The rearrangements under which a shift of the first sample is a null value."""


def for_tuple(form: Form, samples: int, permute: Hashable, groups: Any) -> tuple[str, bool, bool]:
    """What moves in a tuple, whether its samples are paired, and whether they share one column."""
    usual = "signs" if samples == 1 else "within_pairs" if form.paired else "labels"
    kind = check_choice("permute", usual if permute is None else permute, _NULLS)
    _check_useful(form, kind)
    grouped, loose = form.n_groups is not None, takes_any_samples(form) and not form.paired
    if kind == "pairings" and grouped:
        raise InputError(
            f"permute='pairings' leaves {form.name} unchanged. Use 'labels' or 'within_pairs'."
        )
    if kind == "within_pairs":
        return kind, True, grouped or (loose and groups is None)
    stacked = kind == "labels" or (kind == "signs" and (grouped or loose))
    return kind, not stacked, stacked


def rearrange(
    hypothesis: Hypothesis, form: Form, options: Options, location: Location | None = None
) -> TestRun:
    """The test that moves what `permute` names, or else what is usual for `form`.

    With a `location`, the hypothesis is one that it has made.
    """
    call, dataset = hypothesis.call, hypothesis.call.estimator.dataset
    usual, most = _usual(dataset, form), options.most
    permute = usual if options.permute is None else options.permute
    if permute is None:
        raise InputError(f"Say which column to shuffle, as in permute={dataset.table.shown[0]!r}.")
    problem, kind = rearranging_of(call, permute, most)
    if kind == "pairings" or kind not in _NULLS:
        _check_shuffle(form, dataset)
        if location is not None:
            raise InputError(
                f"Shuffling {kind} tests no value of {form.name}, so it takes no null_value. Leave "
                "out permute=, or use rs.bootstrap_test."
            )
        hypothesis = _of_own_terms(hypothesis, form, problem.draws.columns[0])
    else:
        _check_useful(form, kind)
    if kind == "labels" and form.studentized:
        # The skewness that unequal spreads give the permuted t cancels in its absolute value.
        hypothesis = hypothesis.by_default("absolute")
    mu = np.atleast_1d(dataset.request.mu)
    shift = f", once {nulls_in_words(mu)} is taken from the first" if mu.any() else ""
    if kind in _NULLS:
        null = _NULLS[kind].format(mu=nulls_in_words(mu), shift=shift)
    else:
        null = f"{kind} is unrelated to the others"
    intended = usual in (permute, kind) or (form.permute is None and kind in _NULLS)
    # Signs are flipped under symmetry alone: no statistic makes that a test of a skewed mean.
    intended = intended and not (form.studentized and kind != "labels")
    if location is not None and hypothesis.words and not (intended and form.null):
        hypothesis = replace(hypothesis, words=null)
    how = f"permuting {kind.replace('_', ' ') if kind in _NULLS else kind}"
    null = (intended and in_words(form.null, call.estimator)) or null
    rebuild = partial(problem.resample, altered=form.exchangeable is not None)
    run = rearranged(hypothesis, problem, how, location, null=null, rebuild=rebuild)
    if not call.source.in_memory:  # Its draws may be counts of distinct rows.
        loaded = partial(call.in_memory, "refine=True needs every row")
        run = replace(run, rearrangement=lambda: rearranging_of(loaded(), permute, most)[0])
    return run if kind in _MOVES_VALUES else replace(run, profile=lambda: None)


def rearranged(
    hypothesis: Hypothesis, problem: Problem[Any], how: str, location: Location | None, **more: Any
) -> TestRun:
    """Return the test that counts the rearrangements of `problem`."""

    def profile() -> Profile | None:
        found = location or Location.of(hypothesis.call)
        return None if found is None else found.profile(hypothesis, problem)

    more |= {"candidates": partial(of_means, problem), "rearrangement": lambda: problem}
    return hypothesis.run_of(problem, how, profile=profile, **more)


def _usual(dataset: Dataset, form: Form) -> Hashable:
    if form.permute is not None:
        return form.permute
    if dataset.by is not None:
        return "labels"
    if dataset.request.together:
        return "within_pairs" if len(dataset.responses) > 1 else "signs"
    if isinstance(form, Predictive):
        return None if isinstance(form, Linear) else form.target
    lone = (len(dataset.responses) == 1 and not takes_any_samples(form)) or form.n_groups
    return "signs" if lone or not dataset.is_table else None


def rearranging_of(call: Call, permute: Any, most: int) -> tuple[Problem[Any], str]:
    """The problem that `permute` names, and the word for it."""
    dataset = call.estimator.dataset
    table = dataset.table
    responses = dataset.responses
    by = dataset.request.by_columns
    key = call.key()

    def flipped(mirror: Mirror) -> Problem[Flip]:
        return counted(
            Problem.of(call.title, call.estimator, lambda e: Flip.of(e.source, mirror, key, most))
        )

    def relabelled() -> Problem[Relabel]:
        def drawing(estimator: Estimator) -> Relabel:
            labels_only = estimator.reducer is not None or estimator.of_labels() is not None
            return Relabel.of(estimator.source, key, most, labels_only=labels_only)

        return counted(Problem.of(call.title, call.estimator, drawing))

    def shuffled(columns: tuple[Hashable, ...]) -> Problem[Shuffle]:
        if by_counts := shuffled_counts(call.title, call.estimator, columns, key, most):
            return by_counts
        estimator = call.estimator.in_memory("shuffling a column needs all rows at once")
        return Problem.fixed(
            call.title, estimator, Shuffle.of(estimator.source, columns, key, most)
        )

    if dataset.is_table and (permute in table.shown or permute not in _NULLS):
        column = find_column(permute, table.shown)
        if by == (column,):
            return relabelled(), "labels"
        if column in by:
            raise InputError(
                f"The compared groups are made from the columns {list(by)} together, so one of "
                "those cannot be shuffled alone. Use permute='labels'."
            )
        return shuffled((column,)), f"the column {column}"
    if permute == "signs":
        table.numbers(responses)  # Only numbers have signs.
        return flipped(partial(negated, responses)), permute
    if permute == "within_pairs" and dataset.pairs and dataset.n == 2 * dataset.pairs.count:
        return flipped(swapped_neighbours), permute
    relabelling = "labels" if dataset.pairs is None else "within_pairs"
    if permute == relabelling and dataset.by is not None:
        return relabelled(), permute
    if permute == "within_pairs" and dataset.by is not None and dataset.is_table:
        raise InputError(
            "permute='within_pairs' does not fit a table whose rows are compared by their labels. "
            "To swap the labels within each pair of rows, leave it out and pass the column that "
            "identifies each pair as strata=."
        )
    if permute == "within_pairs" and dataset.n_paired == 2:
        return flipped(partial(swapped, responses)), permute
    if permute == "pairings" and len(responses) > 1:
        return shuffled(responses[1:]), permute
    raise InputError(
        f"permute={permute!r} does not fit these data. One sample has 'signs', a tuple has "
        "'labels', 'within_pairs' and 'pairings', and a table has its columns' names."
    )


def _of_own_terms(hypothesis: Hypothesis, form: Form, column: Hashable) -> Hypothesis:
    """Keep a model's terms in the shuffled predictor. Shuffling it does not test the others."""
    if not isinstance(form, Predictive | Equations) or column == getattr(form, "target", None):
        return hypothesis
    shown = hypothesis.call.estimator.dataset.table.shown
    columns = "|".join(map(re.escape, sorted(map(str, shown), key=len, reverse=True)))
    # A term names its columns. Levels in brackets, and the functions C and I, are passed over.
    mention = re.compile(rf"(?<![\w.])(?:[CI]\(|({columns})(?![\w.]))|\[[^]]*]")
    names = hypothesis.values.names
    own = [j for j, name in enumerate(names) if str(column) in mention.findall(name)]
    if len(own) in (0, len(names)):
        return hypothesis
    note = f"Only the terms in {column} are shown, since shuffling it does not test the others."
    return replace(hypothesis.only(own), notes=(*hypothesis.notes, note))


def _check_useful(form: Form, kind: str) -> None:
    if kind in form.refuses:
        what = "Shuffling a column or sample" if kind == "pairings" else f"permute={kind!r}"
        raise InputError(
            f"{what} tests nothing about {form.name}. Use rs.bootstrap_test or the interval of "
            "rs.bootstrap. If you passed permute=, try leaving it out."
        )


def _check_shuffle(form: Form, dataset: Dataset) -> None:
    if dataset.by is None:
        _check_useful(form, "pairings")
    # Groups of unequal sizes that swap values change how often each value occurs.
    uneven = dataset.clusters is not None and np.ptp(dataset.clusters.sizes) > 0
    if uneven and form.permuted and form.permuted.needs_all_rows:
        raise InputError(
            f"{form.name} ranks or scores the values once, and swapping groups= of unequal sizes "
            "would change those scores. Leave out permute=."
        )
