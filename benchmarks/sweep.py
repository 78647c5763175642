"""Every case beside the obvious code, worst first. The goal is 2× on sums, and 1× otherwise."""

import math
import statistics
import tracemalloc
import warnings
from dataclasses import replace

import resample_engine as rs

from . import cases, crossed, validations
from .calls import ONE
from .timing import best_time, duration, figure, print_header, print_row

ROUNDS = 4


def jobs(only):
    """Each case whose name contains `only`, with our job and its peer."""
    listed = [case for family in (*cases.FAMILIES, crossed.cases) for case in family()]
    for case in listed + [cases.Case(*each, size=None) for each in validations.cases()]:
        if only.lower() in case.name.lower():
            job, peer = case.make()
            if case.size:
                size = {"repeats" if job.call is rs.cross_validate else "n_resamples": case.size}
                job = rs.Job(job.call, *job.args, **job.options | size)
                peer = replace(peer, full=case.size)
            yield case, job, peer


def answer(job, **where):
    """What the job is run for: its interval, its p-value or its score."""
    result = job.call(*job.args, **job.options, **where)
    if job.call in (rs.bootstrap, rs.jackknife):
        return result.confidence_interval()
    return result.score if job.call is rs.cross_validate else result.pvalue


def peak_megabytes(call):
    """Of what Python, NumPy and Numba allocate."""
    tracemalloc.start()
    with warnings.catch_warnings(action="ignore"):
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return figure(peak / 1e6)


def measure(case, job, peer):
    """The ratio, and the row of the table."""
    mine = theirs = math.inf
    # Other work on the machine can slow either side, so a close call is timed in turns.
    for _ in range(ROUNDS):
        mine = min(mine, best_time(lambda: answer(job, **ONE), 0.1))
        theirs = min(theirs, peer.seconds(0.15))
        if theirs > 2 * case.goal * mine:
            break
    memory = (
        peak_megabytes(lambda: answer(job, **ONE)),
        peak_megabytes(lambda: peer.call(min(peer.least, peer.full))),
    )
    times = duration(mine), peer.name, duration(theirs)
    return theirs / mine, (case.name, *times, f"{figure(theirs / mine)}×", f"{case.goal}×", *memory)


def main(only=""):
    found = [(*measure(case, job, peer), case.goal) for case, job, peer in jobs(only)]
    print_header("Job", "Ours", "Obvious code", "Its time", "Ratio", "Goal", "Our MB", "Its MB")
    for _, row, _ in sorted(found, key=lambda each: each[0] / each[2]):
        print_row(*row)
    met, ratios = sum(ratio >= goal for ratio, _, goal in found), [each[0] for each in found]
    print(f"\n{met} of {len(found)} jobs meet their goal.")
    print(f"The median ratio is {figure(statistics.median(ratios))}×.")
