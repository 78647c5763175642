"""The calibration study's cells for statistics made of statistics.

A family's intervals cover only if all do at once, and its tests err if any adjusted p-value is 0.05
or less. The size of a single contrast is that of the last, with a third arm that differs from both.
"""

from functools import partial

import numpy as np
import pandas as pd

import resample_engine as rs
import resample_plugins as rp

from .calibration_tests import MOST, classical_power
from .cells import Cell, quietly
from .populations import LAWS, clustered, normal

SIZES = 15, 50, 500
CALLS = {"permutation": rs.permutation_test, "bootstrap": rs.bootstrap_test}

# Amounts, of which a lift is taken. Each has a mean of 1.
AMOUNTS = {
    "normal": lambda rng, n: 1 + normal(rng, n) / 4,
    "lognormal": lambda rng, n: rng.lognormal(-0.5, size=n),
    "gamma": lambda rng, n: rng.gamma(2, 0.5, n),
    "80% zeros": lambda rng, n: (rng.random(n) < 0.2) * rng.lognormal(-0.5, size=n) / 0.2,
    "30% convert": lambda rng, n: (rng.random(n) < 0.3) / 0.3,
}


def arms(law, n, factors, rng):
    """Arms of n rows, whose amounts are multiplied by these factors."""
    arm = np.repeat(np.arange(len(factors)), n)
    return pd.DataFrame({"arm": arm, "y": law(rng, len(arm)) * np.take(factors, arm)}), {}


def unequal_arms(law, n, rng, effect=0.0, spread=3):
    """A control of two thirds of n rows, a far and wide arm, and a small arm of another spread."""
    arm = np.repeat([0, 1, 2], [n - n // 3, n // 2, n // 3])
    x, errors = law(rng, len(arm)), law(rng, len(arm)) * np.take([1, 10, spread], arm)
    return pd.DataFrame({"arm": arm, "x": x, "y": errors + np.take([0, 20, effect], arm)}), {}


def clustered_arms(count, rng):
    """Two arms of unequal clusters. A third of them are in the arm with three times the spread."""
    user = np.repeat(np.arange(count), 1 + rng.geometric(0.2, count))
    arm = 1 * (user < count // 3)
    table = pd.DataFrame({"arm": arm, "y": clustered(rng, user) * (1 + 2 * arm)})
    return table, {"groups": user}


def segments(law, n, rng):
    """An A/A experiment with 10 segments, each of about n rows in each arm."""
    table = pd.DataFrame({"segment": rng.integers(10, size=20 * n), "y": law(rng, 20 * n)})
    return table.assign(arm=rng.integers(2, size=20 * n)), {}


def mediation(law, a, b, n, rng):
    x = law(rng, n)
    m = a * x + law(rng, n)
    return pd.DataFrame({"x": x, "m": m, "y": 0.3 * x + b * m + law(rng, n)}), {}


def contrast_of(plugin, *arguments, kind="difference"):
    return rp.contrast(plugin(*arguments), by="arm", control=0, kind=kind)


def lift():
    return contrast_of(rp.mean, "y", kind="lift")


def product():
    first, second = rp.ols("m ~ x"), rp.ols("y ~ x + m")
    return rp.derive(lambda a, b: a["x"] * b["m"], a=first, b=second)


def trial_of(outcome, statistic, simulate):
    """A baseline release that composes nothing gives no outcomes."""

    def trial(rng, peer):
        if not hasattr(rp, "contrast"):
            return {}
        data, options = simulate(rng)
        return {"ours": outcome(data, statistic(), **options, **quietly(rng))}

    return trial


def covers(truth, *arguments, **options):
    low, high = rs.bootstrap(*arguments, **options).confidence_interval(simultaneous=True)
    return bool(np.all((low <= truth) & (truth <= high)))


def rejects(call, *arguments, **options):
    return np.ravel(call(*arguments, **options).pvalue)[-1] <= 0.05


def rejects_any(call, *arguments, **options):
    return call(*arguments, **options).adjusted_pvalue.min() <= 0.05


def coverage_cells():
    def cell(name, data, n, statistic, truth, simulate):
        skewed = data == "lognormal" and n <= 50
        trial = trial_of(partial(covers, np.array(truth)), statistic, simulate)
        goal = 89.5 if skewed else 92, 99 if statistic is product and n == 15 else 98
        return Cell("composed statistics", name, data, f"n = {n}", goal, trial, data == "gamma")

    for data, law in AMOUNTS.items():
        for n in SIZES if data in LAWS and data != "80% zeros" else SIZES[1:]:
            yield cell("lift", data, n, lift, 0.2, partial(arms, law, n, [1, 1.2]))
            family = partial(arms, law, n, [1, 1, 1.1, 1.2])
            yield cell("three lifts at once", data, n, lift, [0, 0.1, 0.2], family)
    for data in "normal", "lognormal":
        for n in SIZES:
            simulate = partial(mediation, LAWS[data], 0.4, 0.4, n)
            yield cell("product of coefficients", data, n, product, 0.16, simulate)


def size_cells():
    def cells(name, data, size, statistic, simulate, most=MOST, outcome=rejects, calls=CALLS):
        for word, call in calls.items():
            trial = trial_of(partial(outcome, call), statistic, simulate)
            yield Cell("size of tests, composed", f"{name}, {word}", data, size, (0, most), trial)

    statistics = {
        "means": (partial(rp.mean, "y"), {15: 8.5}),
        "medians": (partial(rp.median, "y"), {15: 12.5, 50: 8.5}),
        "slopes": (partial(rp.ols, "y ~ x", terms=["x"]), {15: 12.5}),
    }
    for name, (part, limits) in statistics.items():
        for n in SIZES:
            row = f"contrast of {name}", "3 times the spread", f"n = {n}"
            statistic = partial(contrast_of, part)
            yield from cells(*row, statistic, partial(unequal_arms, normal, n), limits.get(n, MOST))
    for count in 15, 50:
        row = "contrast of means", "3 times the spread, clustered", f"{count} clusters"
        means = partial(contrast_of, rp.mean, "y")
        yield from cells(*row, means, partial(clustered_arms, count), 8.5 if count == 15 else MOST)
    for data in "normal", "lognormal", "30% convert":
        for n in SIZES[1:]:
            family = partial(arms, AMOUNTS[data], n, [1, 1, 1, 1])
            yield from cells(
                "any of three lifts", data, f"n = {n}", lift, family, MOST, rejects_any
            )
    for data in "normal", "80% zeros", "30% convert":
        row = "any of 10 segments", data, "n = 100", lambda: rp.each(lift(), by="segment")
        yield from cells(*row, partial(segments, AMOUNTS[data], 100), MOST, rejects_any)
    for n in SIZES:
        row = "product of coefficients", "one is 0", f"n = {n}", product
        only = {"bootstrap": rs.bootstrap_test}
        yield from cells(*row, partial(mediation, normal, 0.6, 0, n), calls=only)


def power_cells():
    """The effect is 2.6 standard errors, as in the other cells of power."""
    for word, call in CALLS.items():
        for n in SIZES[:2]:
            sizes = np.array([n // 3, n - n // 3])
            df = (1 / sizes).sum() ** 2 / (1 / sizes**2 / (sizes - 1)).sum()
            design = partial(
                unequal_arms, normal, n, effect=2.6 * (1 / sizes).sum() ** 0.5, spread=1
            )
            trial = trial_of(partial(rejects, call), partial(contrast_of, rp.mean, "y"), design)
            goal = round(classical_power(2.6, df) - 10, 1), 100
            yield Cell(
                "power of tests, composed",
                f"contrast of means, {word}",
                "normal",
                f"n = {n}",
                goal,
                trial,
            )


CELLS = [*coverage_cells(), *size_cells(), *power_cells()]
