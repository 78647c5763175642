"""Every case beside the obvious code, worst first. The goal is 2× on sums above 1 ms, or 0.95×."""

import re
import statistics
import tracemalloc
import warnings
import zlib
from dataclasses import replace
from functools import partial

import resample_engine as rs

from . import cases, crossed, tables, validations
from .agreement import Outcome
from .calls import ONE
from .timing import attempt, duration, figure, in_turns, print_header, print_row

ROUNDS = 2
ANSWERS = {True: "agree", False: "differ", None: "not compared"}

# In these jobs the obvious code does as much work as we do, but its answer is another one.
UNLIKE = (
    "permute correlation",  # Our statistic is studentized.
    "subsample ",  # The loop does not rescale its interval.
    "bootstrap a function .*n = 25$|mean, n = 20,",  # SciPy's interval is BCa.
    "bootstrap (step|polynomial)",  # The terms are coded differently.
    "cross-validate (logistic|stepwise), n",  # It scores classes, or keeps half of the terms.
    "cross-validate .*n = [26]0, ",  # So few rows score differently on other folds.
    ".*by 3 metrics",  # It returns a table.
)


def chosen(only, share):
    """The cases whose names contain `only`, or a share of them that depends only on their names."""
    families = *cases.FAMILIES, *tables.FAMILIES, crossed.cases
    listed = [case for family in families for case in family()]
    for case in listed + [cases.Case(*each, size=None) for each in validations.cases()]:
        if only.lower() in case.name.lower() and zlib.crc32(case.name.encode()) < share * 2**32:
            yield replace(case, goal=0.95) if case.goal == 1 else case


def measured(measure, only, share):
    """Each chosen case, with what `measure(job, peer)` finds. One that fails stops no other."""
    for case in chosen(only, share):
        with attempt(case.name):
            if (made := case.make()) is None:
                continue
            job, peer = made
            if case.size:
                size = {"repeats" if job.call is rs.cross_validate else "n_resamples": case.size}
                job = rs.Job(job.call, *job.args, **job.options | size)
                peer = replace(peer, full=case.size)
            if re.match("|".join(UNLIKE), case.name):
                peer = replace(peer, agrees=lambda *_: None)
            yield case, measure(job, peer)


def answer(job, **where):
    """What the job is run for: its interval, its p-value or its score."""
    result = job.call(*job.args, **job.options, **where)
    if job.call in (rs.bootstrap, rs.jackknife):
        return result.confidence_interval()
    if job.call is rs.permutation_importance:
        return result.importance
    return result.score if job.call is rs.cross_validate else result.pvalue


def comparable(job):
    """Our answer as the obvious code gives it: a percentile interval, or a two-sided p-value."""
    if job.call is rs.bootstrap:
        return job.call(*job.args, **job.options, **ONE).confidence_interval(method="percentile")
    if job.call in (rs.permutation_test, rs.bootstrap_test):
        result = job.call(*job.args, **job.options, **ONE)
        two_sided = result.alternative == "two-sided"
        return Outcome(result.statistic, result.pvalue if two_sided else None)
    return answer(job, **ONE)


def peak_megabytes(call):
    """Of what Python, NumPy and Numba allocate."""
    tracemalloc.start()
    with warnings.catch_warnings(action="ignore"):
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return figure(peak / 1e6)


def measure(job, peer):
    """Our time and the peer's, and the cells of the table that follow the goal."""
    ours = partial(answer, job, **ONE)
    expected, agrees = comparable(job), peer.agrees
    peer = replace(peer, agrees=lambda _, theirs, count: agrees(expected, theirs, count))
    mine, found = in_turns(ours, [peer], 0.12, ROUNDS, warm=True)
    if isinstance(found[peer], BaseException):
        raise found[peer]
    theirs, same = found[peer]
    peaks = map(peak_megabytes, [ours, partial(peer.call, min(peer.least, peer.full))])
    return mine, theirs, peer.name, (*peaks, ANSWERS[same])


def main(only="", share=1.0):
    found = []
    for case, (mine, theirs, peer, rest) in measured(measure, only, share):
        ratio, goal = theirs / mine, case.goal if theirs > 1e-3 else 0.95
        times = duration(mine), peer, duration(theirs)
        found.append((ratio, goal, (case.name, *times, f"{figure(ratio)}×", f"{goal}×", *rest)))
    names = "Job", "Ours", "Obvious code", "Its time", "Ratio", "Goal", "Our MB", "Its MB"
    print_header(*names, "Answers")
    for _, _, row in sorted(found, key=lambda each: each[0] / each[1]):
        print_row(*row)
    met, answers = sum(ratio >= goal for ratio, goal, _ in found), [row[-1] for *_, row in found]
    print(f"\n{met} of {len(found)} jobs meet their goal.")
    print(f"The median ratio is {figure(statistics.median(each[0] for each in found))}×.")
    print(f"The answers agree in {answers.count('agree')} and differ in {answers.count('differ')}.")
