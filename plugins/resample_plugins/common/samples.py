"""Whole samples reduced to an `rs.Summary`, so that formulas of moments serve for them too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import resample_engine as rs

ROUNDING = 1e-13
"""Computed values that differ by less than this share of their size are taken to be equal."""


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The inner product of each row, with bits that do not depend on the other rows."""
    return np.einsum("...i,...i->...", a, b)


def centred(samples: np.ndarray) -> np.ndarray:
    """Each row less its mean. Going by way of one of its values leaves a constant row exactly 0."""
    deviations = samples - samples[..., :1]
    deviations -= deviations.mean(axis=-1, keepdims=True)
    return deviations


def about_means(*groups: np.ndarray, weights: list[np.ndarray] | None = None) -> list[np.ndarray]:
    """Each group's n × r responses less their means, under any weights."""
    if weights is None:
        return [centred(group.T).T for group in groups]
    shifted = [group - group[0] for group in groups]
    return [group - np.average(group, 0, own) for group, own in zip(shifted, weights)]


def summary(samples: np.ndarray, origin: np.ndarray) -> rs.Summary:
    """The mean and variance of each row of B × n `samples`, about a B × 1 `origin`."""
    n, own = samples.shape[1], samples[:, :1]
    deviations = samples - own
    mean = deviations.mean(axis=1, keepdims=True)
    deviations -= mean
    squares = dot(deviations, deviations)[:, None]
    return rs.Summary(np.full_like(mean, n), origin, own - origin + mean, {2: squares / n})


def settled(*groups: rs.Summary) -> list[rs.Summary]:
    """Summaries of computed values, without any spread or gap that is only rounding error."""
    found = []
    for group in groups:
        noise, first = ROUNDING * np.abs(group.mean), groups[0].offset
        offset = np.where(np.abs(group.offset - first) < noise, first, group.offset)
        squares = np.where(group.central[2] < noise**2, 0, group.central[2])
        found.append(replace(group, offset=offset, central={2: squares}))
    return found


def is_whole(rows: rs.Ordered) -> bool:
    """Whether the weights count rows, as the textbook's p-values assume."""
    return not (rows.weights % 1).any()


def repeated(rows: rs.Ordered) -> Iterator[list[np.ndarray]]:
    """For each of a batch of pooled rows, the groups' values, repeated by their whole weights."""
    for v, w, g in zip(*np.broadcast_arrays(rows.values, rows.weights, rows.groups)):
        yield [v[g == code].repeat(w[g == code].astype(int)) for code in range(rows.n_groups)]


def through(
    summarise: Callable[..., list[rs.Summary]],
    finish: Callable[..., Any],
    pvalue: Callable[..., Any],
) -> dict[str, Any]:
    """The `finish` and `classical_pvalue` of a form, from functions of what `summarise` makes."""
    return {
        "finish": lambda *groups: finish(*summarise(*groups)),
        "classical_pvalue": lambda *given: pvalue(*summarise(*given[:-1]), given[-1]),
    }
