"""Every case beside the obvious code, worst first. The goal is 2× on sums, and 0.95× otherwise."""

import math
import statistics
import tracemalloc
import warnings
import zlib
from dataclasses import replace

import resample_engine as rs

from . import cases, crossed, tables, validations
from .calls import ONE
from .timing import attempt, best_time, duration, figure, print_header, print_row

ROUNDS = 2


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
    return result.score if job.call is rs.cross_validate else result.pvalue


def peak_megabytes(call):
    """Of what Python, NumPy and Numba allocate."""
    tracemalloc.start()
    with warnings.catch_warnings(action="ignore"):
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return figure(peak / 1e6)


def measure(job, peer):
    """The ratio, and the times and peaks of memory. Every job is timed in turns with its peer."""
    mine = theirs = math.inf
    for _ in range(ROUNDS):
        mine = min(mine, best_time(lambda: answer(job, **ONE), 0.1))
        theirs = min(theirs, peer.seconds(0.15))
    memory = (
        peak_megabytes(lambda: answer(job, **ONE)),
        peak_megabytes(lambda: peer.call(min(peer.least, peer.full))),
    )
    return theirs / mine, (duration(mine), peer.name, duration(theirs)), memory


def main(only="", share=1.0):
    found = [
        (ratio, (case.name, *times, f"{figure(ratio)}×", f"{case.goal}×", *memory), case.goal)
        for case, (ratio, times, memory) in measured(measure, only, share)
    ]
    print_header("Job", "Ours", "Obvious code", "Its time", "Ratio", "Goal", "Our MB", "Its MB")
    for _, row, _ in sorted(found, key=lambda each: each[0] / each[2]):
        print_row(*row)
    met, ratios = sum(ratio >= goal for ratio, _, goal in found), [each[0] for each in found]
    print(f"\n{met} of {len(found)} jobs meet their goal.")
    print(f"The median ratio is {figure(statistics.median(ratios))}×.")
