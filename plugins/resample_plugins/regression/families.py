"""The families and links of generalized linear models. They are plain objects, so add your own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, SupportsIndex

import numpy as np

Elementwise = Callable[[np.ndarray], np.ndarray]


class _Named:
    """A link or a family. A built-in one is pickled by its name.

    The compiled fits are chosen by identity, so a copy would be slower and give other last bits.
    """

    name: str

    def __str__(self) -> str:
        return self.name

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if _built_in(type(self), self.name) is self:
            return _built_in, (type(self), self.name)
        return super().__reduce_ex__(protocol)


def _built_in(kind: type, name: str) -> _Named | None:
    return LINKS.get(name) if kind is Link else FAMILIES.get(name)


@dataclass(frozen=True, eq=False)
class Link(_Named):
    """A link function. Its three functions work elementwise on arrays of any shape.

    Attributes
    ----------
    function, inverse
        From the mean to the linear predictor, and back.
    slope
        The derivative of `inverse`.
    has_units
        Whether the linear predictor takes its scale from the response, as under the identity link.
    """

    name: str
    function: Elementwise
    inverse: Elementwise
    slope: Elementwise
    has_units: bool = False


@dataclass(frozen=True, eq=False)
class Family(_Named):
    """A distribution of the response, known by how its variance depends on its mean.

    Attributes
    ----------
    variance
        The variance at each mean, up to a constant factor. It must not be positive at a mean that
        the distribution cannot have.
    links
        The links that may be asked for by name. The first is the default.
    allows, support
        A test of each value of the response, and the same in words, such as "at least 0".
    dispersed
        Whether classical p-values estimate the variance's constant factor. If not, it is 1.
    scores
        For the names of some links, `score(eta, y)` gives the derivative of the log-likelihood
        where the usual formula would lose its digits.

    Examples
    --------
    >>> import resample_plugins as rp
    >>> tweedie = rp.Family("tweedie", variance=lambda mean: mean**1.5, links=[rp.LINKS["log"]])
    >>> rp.glm("claims ~ age", tweedie)
    <Glm glm(claims ~ age, tweedie)>
    """

    name: str
    variance: Elementwise
    links: Sequence[Link]
    allows: Elementwise = np.isfinite
    support: str = "in the family's range"
    dispersed: bool = True
    scores: Mapping[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = field(
        default_factory=dict
    )

    def score(self, link: Link, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The derivative of each row's log-likelihood by its linear predictor `eta`."""
        if link.name in self.scores and link in self.links:
            return self.scores[link.name](eta, y)
        mean = link.inverse(eta)
        variance = self.variance(mean)
        return np.where(variance > 0, (y - mean) * link.slope(eta) / variance, np.nan)

    def information(self, link: Link, eta: np.ndarray) -> np.ndarray:
        """Each row's expected information, or working weight. It is 0 where its mean is certain."""
        variance = self.variance(link.inverse(eta))
        return np.where(variance > 0, link.slope(eta) ** 2 / variance, 0.0)


def _expit(eta: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-eta))


def _normal_cdf(eta: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return ndtr(eta)


def _normal_quantile(mean: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(mean)


def _normal_density(eta: np.ndarray) -> np.ndarray:
    return np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi)


def _probit_score(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The smaller tail is found from Mills's ratio, which does not underflow."""
    from scipy.special import erfcx

    mills, density = erfcx(np.abs(eta) / np.sqrt(2)) * np.sqrt(np.pi / 2), _normal_density(eta)
    likely = np.where(eta > 0, y, 1 - y)
    return np.where(eta > 0, 1, -1) * (
        likely * density / (1 - density * mills) - (1 - likely) / mills
    )


def _cloglog_score(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    hazard = np.exp(np.clip(eta, -700, 700))
    return y * hazard / np.expm1(hazard) - (1 - y) * hazard


def _log_binomial_score(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(eta < 0, y - (1 - y) / np.expm1(-eta), np.nan)


def _if_positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)


LINKS = {
    link.name: link
    for link in [
        Link("identity", np.positive, np.positive, np.ones_like, has_units=True),
        Link("log", np.log, np.exp, np.exp),
        Link("logit", lambda p: np.log(p / (1 - p)), _expit, lambda e: _expit(e) * _expit(-e)),
        Link("probit", _normal_quantile, _normal_cdf, _normal_density),
        Link(
            "cloglog",
            lambda p: np.log(-np.log1p(-p)),
            lambda eta: -np.expm1(-np.exp(eta)),
            lambda eta: np.exp(eta - np.exp(eta)),
        ),
        Link(
            "inverse",
            np.reciprocal,
            lambda eta: 1 / _if_positive(eta),
            lambda eta: -1 / (eta * eta),
            has_units=True,
        ),
    ]
}
"""The built-in links, by name."""


def _links(*names: str) -> list[Link]:
    return [LINKS[name] for name in names]


def _binomial(name: str, *, dispersed: bool) -> Family:
    return Family(
        name,
        lambda p: p * (1 - p),
        _links("logit", "probit", "cloglog", "log"),
        lambda y: (y >= 0) & (y <= 1),
        "from 0 to 1",
        dispersed,
        {"probit": _probit_score, "cloglog": _cloglog_score, "log": _log_binomial_score},
    )


FAMILIES = {
    family.name: family
    for family in [
        Family("gaussian", np.ones_like, _links("identity", "log")),
        _binomial("binomial", dispersed=False),
        _binomial("quasibinomial", dispersed=True),
        Family("poisson", np.positive, _links("log"), lambda y: y >= 0, "at least 0", False),
        Family(
            "gamma",
            lambda mean: mean * np.abs(mean),
            _links("inverse", "log"),
            lambda y: y > 0,
            "positive",
        ),
    ]
}
"""The built-in families, by name."""
