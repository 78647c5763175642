"""The data that the calibration study simulates. Every law has mean 0 and variance 1."""

import numpy as np
from scipy import signal, special, stats


def normal(rng, n):
    return rng.normal(size=n)


def lognormal(rng, n):
    return (rng.lognormal(size=n) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))


def exponential(rng, n):
    return rng.exponential(size=n) - 1


def student(rng, n):
    return rng.standard_t(3, n) / np.sqrt(3)


def mostly_zeros(rng, n, buyers=0.2):
    """Revenue: 0 for most users, and lognormal for the others."""
    mean = buyers * np.exp(0.5)
    revenue = (rng.random(n) < buyers) * rng.lognormal(size=n)
    return (revenue - mean) / np.sqrt(buyers * np.e**2 - mean**2)


def gamma(rng, n):
    return (rng.gamma(2, size=n) - 2) / np.sqrt(2)


def contaminated(rng, n):
    """Normal, with a twentieth of the values five times as spread."""
    return rng.normal(size=n) * np.where(rng.random(n) < 0.05, 5, 1) / np.sqrt(2.2)


def counts(rng, n):
    """Negative binomial, with mean 3 and variance 7.5."""
    return (rng.negative_binomial(2, 0.4, n) - 3) / np.sqrt(7.5)


def bounded(rng, n):
    return (rng.beta(5, 1.5, n) - _BETA_MEAN) / np.sqrt(_BETA_VARIANCE)


_BETA_MEAN, _BETA_VARIANCE = stats.beta.stats(5, 1.5)

LAWS = {
    "normal": normal,
    "lognormal": lognormal,
    "exponential": exponential,
    "t, 3 df": student,
    "80% zeros": mostly_zeros,
    "gamma": gamma,
    "contaminated": contaminated,
    "counts": counts,
    "beta": bounded,
}
HELD_OUT = "gamma", "contaminated", "counts", "beta"
"""The laws that played no part in choosing the rules."""


def quantile_of(law, q):
    if law == "gamma":
        return (special.gammaincinv(2, q) - 2) / np.sqrt(2)
    z = special.ndtri(q)
    return {"normal": z, "lognormal": (np.exp(z) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))}[law]


def autoregression(rho, law=normal):
    return arma([1], [1, -rho], law)


def arma(moving, auto, law=normal):
    """The law of a stationary series whose shocks go through this filter."""
    scale = np.linalg.norm(signal.lfilter(moving, auto, np.eye(1, 300)[0]))
    return lambda rng, n: signal.lfilter(moving, auto, law(rng, n + 300))[300:] / scale


def cluster_labels(count, dominant):
    """Clusters of 10 rows on average. A `dominant` one has about two fifths of the rows."""
    shares = np.cumsum(np.arange(1.0, count + 1) ** (-1.3 * dominant))
    spare = np.round(9 * count * shares / shares[-1]).astype(int)
    return np.repeat(np.arange(count), 1 + np.diff(spare, prepend=0))


def clustered(rng, labels, law=normal):
    """Values with a correlation of a half within clusters."""
    return (law(rng, len(labels)) + law(rng, labels.max() + 1)[labels]) / np.sqrt(2)
