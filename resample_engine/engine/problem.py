"""A problem: an estimator on its source of rows, and the draws that it is evaluated on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from ..caching import cached_property
from ..data.source import Source
from ..draws.base import Draws
from ..draws.counts import CountDraws
from ..estimators.base import Estimator

SomeDraws = TypeVar("SomeDraws", bound=Draws, covariant=True)


@dataclass(frozen=True, eq=False)
class Problem(Generic[SomeDraws]):
    """What `replicate` is given.

    Attributes
    ----------
    name
        Such as "bootstrap of mean". It labels progress bars, errors and checkpoints.
    drawing
        Makes the draws for an estimator. It makes the same ones again once the rows are loaded.
    """

    name: str
    estimator: Estimator
    draws: SomeDraws
    drawing: Callable[[Estimator], SomeDraws]

    @classmethod
    def of(
        cls, name: str, estimator: Estimator, drawing: Callable[[Estimator], SomeDraws]
    ) -> Problem[SomeDraws]:
        return cls(name, estimator, drawing(estimator), drawing)

    @classmethod
    def fixed(cls, name: str, estimator: Estimator, draws: SomeDraws) -> Problem[SomeDraws]:  # type: ignore[misc]
        """The problem of draws that do not depend on where the rows are."""
        return cls(name, estimator, draws, lambda estimator: draws)

    @property
    def source(self) -> Source:
        return self.estimator.source

    @property
    def with_standard_errors(self) -> Problem[SomeDraws]:
        """The problem in which each replicate has its values and then their standard errors."""
        estimator = self.estimator.with_standard_errors
        return replace(self, name=f"{self.name} with errors", estimator=estimator)

    def in_memory(self, reason: str) -> Problem[SomeDraws]:
        """The problem with all rows at hand. If they do not fit, the error gives `reason`.

        Draws of counts need only the distinct rows.
        """
        if isinstance(self.draws, CountDraws) or self.source.load(reason) is self.source:
            return self
        return self._loaded

    @property
    def reference(self) -> Callable[[int], np.ndarray]:
        """The reference computation, which builds any one replicate and evaluates it."""
        estimator, draws = self.estimator, self.draws
        return lambda i: estimator.evaluate(draws.draw(i), i)

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        """Replicate i in the user's form. `altered` says that the responses are not the user's."""
        loaded = self.in_memory("this needs the rows of a resample")
        return loaded.draws.resample(loaded.estimator.dataset, i, name, altered)

    @cached_property
    def _loaded(self) -> Problem[SomeDraws]:
        return self.of(self.name, self.estimator.in_memory(""), self.drawing)
