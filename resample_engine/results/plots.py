"""The pictures, as functions that draw arrays on matplotlib axes."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .table import rows_shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes

Kinds = dict[str, Callable[["Axes"], None]]
"""How to draw each kind of plot."""

MAIN, PALE, ACCENT, GREY = "#1f5f9e", "#a9c6e3", "#c8442f", "#8a8a8a"
MOST_NAMES = 30
MOST_POINTS = 20_000
_BY_ROW = ("x", "y", "fitted", "residuals")


def new_axes() -> Axes:
    import matplotlib.pyplot as plt

    ax = plt.subplots(figsize=(7, 4.5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object) -> str:
    """`text` in the form that matplotlib shows as it is, not as mathematics."""
    return str(text).replace("$", r"\$")


def set_title(ax: Axes, title: str) -> None:
    ax.set_title(literal(textwrap.fill(title, 64, max_lines=3)), fontsize="medium")


def name_rows(ax: Axes, names: Sequence[str]) -> np.ndarray:
    """Label one row for each name, from the top down, and return their heights."""
    rows = np.arange(len(names))
    short = [name if len(name) <= 40 else f"{name[:19]}…{name[-20:]}" for name in names]
    size = "medium" if len(names) < 16 else "x-small"
    ax.set_yticks(rows, [literal(name) for name in short], fontsize=size)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return rows


def say_if_cut(ax: Axes, total: int, which: str = "") -> None:
    if total > MOST_NAMES:
        ax.set_ylabel(f"the {which} " * bool(which) + f"{MOST_NAMES} of {total:,}")


def thin(picture: Mapping[str, np.ndarray], most: int) -> dict[str, np.ndarray]:
    """`picture` with at most `most` of the data's rows: the same random ones each time."""
    thinned = {key: np.asarray(values) for key, values in picture.items()}
    for key in thinned.keys() & _BY_ROW:
        if (count := len(thinned[key])) > most:
            rows = np.random.default_rng(0).choice(count, most, replace=False)
            thinned[key] = thinned[key][np.sort(rows)]
    return thinned


def histogram(ax: Axes, values: np.ndarray, label: str, marks: Sequence[float]) -> None:
    """The replicates. Far outliers are left out, and counted, unless `marks` lie among them."""
    finite = values[np.isfinite(values)]
    if len(finite):
        low, high = np.quantile(finite, [0.01, 0.99])
        reach = (high - low) or math.inf
        low, high = np.nanmin([low, *marks]) - reach, np.nanmax([high, *marks]) + reach
        finite = finite[(finite >= low) & (finite <= high)]
        _bars(ax, finite)
    if hidden := int((~np.isnan(values)).sum()) - len(finite):
        label += f" ({hidden:,} far or infinite replicates not shown)"
    ax.set(xlabel=literal(label), ylabel="replicates")
    ax.margins(y=0.2)  # room for the legend


def _bars(ax: Axes, values: np.ndarray) -> None:
    """Bins for a continuous statistic. A discrete one would alias with them, so it gets spikes."""
    ordered = np.sort(values)
    gap = max(1e-9 * (ordered[-1] - ordered[0]), 1e-13 * abs(ordered[0]))
    starts = np.flatnonzero(np.diff(ordered, prepend=-math.inf) > gap)
    if len(starts) <= 120:
        counts = np.diff(starts, append=len(ordered))
        ax.vlines(ordered[starts], 0, counts, color=PALE, linewidth=min(8, 200 / len(starts)))
        ax.set_ylim(0, 1.2 * counts.max())
    else:
        ax.hist(ordered, bins=min(50, round(math.sqrt(len(ordered)))), color=PALE)


def mark(ax: Axes, value: float, label: str) -> None:
    """A vertical line, and the legend."""
    ax.axvline(value if math.isfinite(value) else math.nan, color=ACCENT, label=label)
    ax.legend(loc="upper right", fontsize="small", ncols=2, framealpha=0.9)


def mark_span(ax: Axes, low: float, high: float, label: str) -> None:
    for end in filter(math.isfinite, (low, high)):
        ax.axvline(end, color=MAIN, linestyle="--", label=label)
        label = ""


def intervals(
    ax: Axes,
    names: Sequence[str],
    estimates: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    reference: float | None = None,
) -> None:
    """Estimates side by side, each with its interval, and a line at the `reference`."""
    shown = rows_shown(names, MOST_NAMES)
    rows = name_rows(ax, [names[j] for j in shown])
    ax.hlines(rows, low[shown], high[shown], color=MAIN)
    ax.plot(estimates[shown], rows, "o", color=MAIN, markersize=5)
    if reference is not None or ax.get_xlim()[0] < 0 < ax.get_xlim()[1]:
        ax.axvline(float(reference or 0), color=GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel("estimate and 95% interval")
    say_if_cut(ax, len(names))


def null_ranges(ax: Axes, names: Sequence[str], observed: np.ndarray, null: np.ndarray) -> None:
    """Observed values side by side, each against the bulk of its null distribution."""
    rows = name_rows(ax, names)
    usable = [column[np.isfinite(column)] for column in null.T]
    ranges = [np.quantile(v, [0.025, 0.975]) if len(v) else [math.nan] * 2 for v in usable]
    low, high = np.array(ranges).T
    ax.hlines(rows, low, high, color=PALE, linewidth=6, label="middle 95% under the null")
    ax.plot(observed, rows, "o", color=ACCENT, markersize=5, label="observed")
    ax.set_ylim(top=-0.6 - 0.1 * len(names))  # room for the legend
    ax.set_xlabel("statistic")
    ax.legend(loc="upper right", fontsize="small", ncols=2)


def curve(
    ax: Axes,
    picture: Mapping[str, np.ndarray],
    estimates: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """A fitted curve with its pointwise band, over the data."""
    picture = thin(picture, MOST_POINTS)
    if "x" in picture and "y" in picture:
        _points(ax, picture["x"], picture["y"], GREY)
    order = np.argsort(picture["at"])
    at = picture["at"][order]
    ax.plot(at, estimates[order], color=MAIN, marker="o" if len(at) < 10 else "", label="fit")
    ax.fill_between(at, low[order], high[order], color=MAIN, alpha=0.25, label="95% pointwise band")
    x, y = picture.get("labels", ("x", "prediction"))
    ax.set(xlabel=literal(x), ylabel=literal(y))
    ax.legend(fontsize="small")


def influence(ax: Axes, values: np.ndarray, labels: np.ndarray | None, name: str) -> None:
    """Each unit's influence, with the three largest named."""
    largest = np.argsort(-np.abs(values))
    shown = largest[:MOST_POINTS]
    ax.vlines(shown, 0, values[shown], color=MAIN, linewidth=1.5 if len(shown) < 200 else 0.5)
    ax.axhline(0, color=GREY, linewidth=0.8)
    for unit in largest[:3][np.isfinite(values[largest[:3]])]:
        text = literal(unit if labels is None else labels[unit])
        side = "bottom" if values[unit] >= 0 else "top"
        ax.text(unit, values[unit], text, ha="center", va=side, fontsize="small")
    ax.margins(y=0.1)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="row" if labels is None else "group", ylabel=literal(f"influence on {name}"))


def power(ax: Axes, pvalues: np.ndarray, alpha: float, share: float) -> None:
    """The share of simulations that reject, at every significance level."""
    ordered = np.sort(pvalues[~np.isnan(pvalues)])
    levels = np.linspace(0, 1, 1001)
    ax.plot(levels, ordered.searchsorted(levels, "right") / max(len(ordered), 1), color=MAIN)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="no effect")
    ax.plot(alpha, share, "o", color=ACCENT, label=f"power {share:.3f} at {alpha:g}")
    ax.set(xlabel="significance level", ylabel="share of simulations that reject")
    ax.legend(loc="lower right", fontsize="small")


def diagnostics(picture: Mapping[str, np.ndarray]) -> Kinds:
    """The plots of residuals that `picture` allows, by kind."""
    if not {"fitted", "residuals"} <= picture.keys():
        return {}
    return {
        "residuals": lambda ax: _residuals(ax, thin(picture, MOST_POINTS)),
        "qq": lambda ax: _qq(ax, thin(picture, MOST_POINTS)["residuals"]),
    }


def _residuals(ax: Axes, picture: Mapping[str, np.ndarray]) -> None:
    _points(ax, picture["fitted"], picture["residuals"], MAIN)
    ax.axhline(0, color=ACCENT, linewidth=1)
    ax.set(xlabel="fitted value", ylabel="residual")


def _qq(ax: Axes, residuals: np.ndarray) -> None:
    """Residuals against normal scores, with the line through the quartiles."""
    from scipy.special import ndtri

    ordered = np.sort(residuals[np.isfinite(residuals)])
    scores = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    _points(ax, scores, ordered, MAIN)
    if len(ordered):
        low, high = np.quantile(ordered, [0.25, 0.75])
        ends = scores[[0, -1]]
        ax.plot(ends, (low + high + ends * (high - low) / ndtri(0.75)) / 2, color=ACCENT, lw=1)
    ax.set(xlabel="normal quantile", ylabel="residual")


def _points(ax: Axes, x: np.ndarray, y: np.ndarray, color: str) -> None:
    many = len(x) > 2000
    ax.scatter(x, y, s=4 if many else 12, color=color, alpha=0.5, linewidths=0, rasterized=many)
