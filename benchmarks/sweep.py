"""Every case beside the obvious code, worst first. The goal is 2× on sums above 1 ms, or 0.95×."""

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
            yield case, measure(job, peer)


def answer(job, **where):
    """What the job is run for: its interval, its p-value or its score."""
    result = job.call(*job.args, **job.options, **where)
    if job.call in (rs.bootstrap, rs.jackknife):
        return result.confidence_interval()
    if job.call is rs.permutation_importance:
        return result.importance
    if job.call is rs.cross_validate:
        return result.score
    return Outcome(result.statistic, result.pvalue)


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
    mine, found = in_turns(ours, [peer], 0.12, ROUNDS)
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
