"""The law of an estimate from a stationary series, from a jackknife of runs of consecutive rows."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .rules import Student

FEWEST_RUNS = 3


def series_t(estimate: float, left_out: np.ndarray, sizes: np.ndarray) -> Student:
    """A mixture of t laws, from the values without each run of rows, and the runs' `sizes`.

    The jackknife's pseudo-values are taken to be AR(1). Their coefficient is poorly known in a
    short series, so each of a grid of them gives a t law, and these are weighted by Whittle's
    likelihood of the pseudo-values' cosine transform, less its highest quarter of frequencies.
    """
    m, n = len(left_out), sizes.sum()
    cosines, spectra, of_mean, log_prior = _autoregressions(m)
    pseudo = (estimate - left_out) * (n - sizes) * m / n
    df, unit = len(cosines), float(np.ptp(pseudo))
    if unit <= 1e-13 * m * abs(estimate):
        return Student("series", df, (0.0,))
    power = (cosines @ ((pseudo - pseudo.mean()) / unit)) ** 2
    scales = np.maximum((power / spectra).mean(axis=1), 1e-300)
    log_weights = log_prior - df / 2 * np.log(scales)
    weights = np.exp(log_weights - log_weights.max())
    errors = unit * np.sqrt(scales * of_mean)
    return Student("series", df, tuple(errors.tolist()), tuple((weights / weights.sum()).tolist()))


@lru_cache(maxsize=8)
def _autoregressions(m: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The cosines of m values, and for each coefficient its spectrum, variance of a mean and prior.

    The prior includes the part of the likelihood that does not depend on the data.
    """
    frequencies = np.pi * np.arange(1, 3 * (m - 1) // 4 + 1) / m
    cosines = np.sqrt(2 / m) * np.cos(np.outer(frequencies, np.arange(m) + 0.5))
    gap = np.geomspace(0.5 / m, 1.5, 24)
    rho = 1 - gap
    spectra = 1 / (1 + rho[:, None] ** 2 - 2 * np.outer(rho, np.cos(frequencies)))
    of_mean = (1 - 2 * rho * (1 - rho**m) / (m * (1 - rho**2))) / gap**2 / m
    return cosines, spectra, of_mean, 0.75 * np.log(gap) - np.log(spectra).sum(axis=1) / 2
