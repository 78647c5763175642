"""Coverage of 95% intervals, and size and power of 5% tests, by seeded simulation on all cores.

A run writes one row for each cell to a CSV file, and the manual's tables are printed from that.
"""

import importlib
import math
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from .cells import percent
from .timing import print_header, print_row

PARTS = "calibration_intervals", "calibration_metrics", "calibration_tests", "calibration_composed"
TABLE = Path(__file__).with_suffix(".csv")
SIMULATIONS = 2000
RATES = "ours", "before", "scipy"

PEER_SHARE = 1 / 3
"""SciPy is slower, so it is tried on this share of each cell's data sets."""

TASK = 125
"""The number of data sets that one task simulates."""


@cache
def all_cells(checkout=None):
    """The study's cells. The engine is imported only now, so a worker can choose which release."""
    cells = []
    if checkout is not None:
        sys.path[:0] = [str(checkout), str(checkout / "plugins")]
    for part in PARTS:
        try:
            cells += importlib.import_module(f"benchmarks.{part}").CELLS
        except AttributeError:  # An earlier release may lack a part's statistics.
            if checkout is None:
                raise
    return cells


def _outcomes(checkout, name, start, stop, peers):
    cell = next((cell for cell in all_cells(checkout) if cell.name == name), None)
    return [] if cell is None else cell.outcomes(start, stop, peers)


def simulate(chosen, simulations, checkout=None):
    """Each chosen cell's outcomes, with this engine or with the one in another `checkout`."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(os.cpu_count(), context) as pool:
        tasks = []
        for index in chosen:
            cell = all_cells()[index]
            count = cell.count(simulations)
            peers = 0 if checkout else math.ceil(PEER_SHARE * count)
            spans = [(start, min(start + TASK, count)) for start in range(0, count, TASK)]
            tasks.append(
                [pool.submit(_outcomes, checkout, cell.name, *span, peers) for span in spans]
            )
        return [[outcome for task in own for outcome in task.result()] for own in tasks]


def width_over_bca(outcomes):
    widths = [[each["width"], each["bca"]] for each in outcomes if "bca" in each]
    if not widths:
        return None
    ours, bca = np.nanmedian(widths, axis=0)
    return ours / bca if bca else None


def tabulate(chosen, found, before):
    """The study's table, from the outcomes of this engine and of the baseline, in percent."""
    rows = []
    for index, outcomes, old in zip(chosen, found, before, strict=True):
        cell = all_cells()[index]
        least, most = cell.goal or (None, None)
        rows.append(
            {name: getattr(cell, name) for name in ("table", "statistic", "data", "size")}
            | {"held_out": cell.held_out, "data_sets": len(outcomes), "least": least, "most": most}
            | {"ours": percent(outcomes, "ours"), "before": percent(old, "ours")}
            | {"scipy": percent(outcomes, "scipy"), "width": width_over_bca(outcomes)}
        )
    return pd.DataFrame(rows).astype({"before": float, "scipy": float, "width": float}).round(2)


def inside(table, column):
    """Whether each cell's rate is inside its goal. A cell with no goal is not outside it."""
    return table.least.isna() | table[column].between(table.least, table.most)


def print_table(table):
    """One line for each statistic and population. Rates outside their goal are bold."""

    def figures(rows, column, digits=0):
        if rows[column].isna().all():
            return ""
        texts = [
            f"{value:.{digits}f}".replace("nan", "–").replace("inf", "∞") for value in rows[column]
        ]
        fine = inside(rows, column) | (column != "ours")
        return " / ".join(text if ok else f"**{text}**" for text, ok in zip(texts, fine))

    columns = {"ours": "Default", "before": "0.1.0", "scipy": "SciPy", "width": "Width"}
    columns = {key: name for key, name in columns.items() if table[key].notna().any()}
    digits = {"ours": 1, "before": 1, "scipy": 1, "width": 2}
    print_header("Statistic", "Data", "Size", *columns.values())
    for (statistic, data), rows in table.groupby(["statistic", "data"], sort=False):
        sizes = rows["size"].str.extract(r"(\D*)(\d+)(.*)")
        size = sizes[0].iloc[0] + " / ".join(sizes[1]) + sizes[2].iloc[0]
        cells = [figures(rows, column, digits[column]) for column in columns]
        print_row(statistic, data + " †" * int(rows.held_out.all()), size, *cells)


def clearly_outside(table, column):
    """Whether each cell's rate misses its goal by over two Monte Carlo standard errors."""
    nearest = table[column].clip(table.least, table.most)
    variance = (nearest * (100 - nearest)).clip(lower=0) / table.data_sets
    simulated = (table.data_sets > 1) & (table.table != "standard errors")
    return (table[column] - nearest).abs() > 2 * np.sqrt(variance) * simulated


def print_summary(table):
    """The share of the cells inside their goal, and in brackets of those not clearly outside."""

    def share(rows, column):
        rows = rows[rows[column].notna()]
        if column == "scipy":
            rows = rows.assign(data_sets=np.ceil(PEER_SHARE * rows.data_sets))
        near = ~clearly_outside(rows, column)
        return f"{inside(rows, column).mean():.1%} ({near.mean():.1%})" if len(rows) else ""

    judged = table[table.least.notna()]
    parts = [*judged.groupby("table", sort=False), ("held out", judged[judged.held_out])]
    print_header("Cells", "Number", "Default", "0.1.0", "SciPy")
    for name, rows in [*parts, ("all", judged)]:
        print_row(name, len(rows), *(share(rows, column) for column in RATES))


def print_overview(table):
    """The README's table: each design's median and worst coverage, over all of its cells."""
    print_header("Design", "Median", "Worst", "The worst cell", "SciPy's median", "SciPy's worst")
    for design in "independent rows", "strata", "clusters", "series":
        rows = table[table.table == design]
        worst = rows.loc[rows.ours.idxmin(), ["statistic", "data", "size"]]
        ours, scipy = (
            [f"{rates.median():.0f}%", f"{rates.min():.0f}%"] for rates in (rows.ours, rows.scipy)
        )
        print_row(design, *ours, "; ".join(worst).replace(" †", ""), *scipy)


def report(table):
    print("### Coverage\n")
    print_overview(table)
    print("\n### Share of cells inside their goal\n")
    print_summary(table)
    for name, rows in table.groupby("table", sort=False):
        print(f"\n### {name.capitalize()}\n")
        print_table(rows)


def main(only="", simulations=SIMULATIONS, baseline=None, out=None, saved=False):
    if saved:
        report(pd.read_csv(TABLE))
        return
    chosen = [index for index, cell in enumerate(all_cells()) if only in cell.name]
    found = simulate(chosen, simulations)
    # The file is written before the baseline runs, so that a failure there loses nothing.
    for checkout in [None, baseline.resolve()] if baseline else [None]:
        before = simulate(chosen, simulations, checkout) if checkout else [[]] * len(chosen)
        table = tabulate(chosen, found, before)
        if out is not None:
            table.to_csv(out, index=False)
    report(table)
