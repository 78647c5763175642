"""An experiment is a statistic on its data, under one way of resampling them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..caching import cached_property
from .binding import Binding
from .routes import Draws, Route, plainly, with_second_look


@dataclass(frozen=True, eq=False)
class Experiment:
    """The base of all experiments. Each picks the fastest route that its draws and the form allow.

    Attributes
    ----------
    name
        For progress bars, errors and checkpoints.
    """

    name: str
    binding: Binding

    @property
    def draws(self) -> Draws:
        """The resamples one by one. They need the rows in memory."""
        raise NotImplementedError

    def route(self, errors: bool = False) -> Route:
        """The way to the replicates' values and, with `errors`, their standard errors."""
        raise NotImplementedError

    @property
    def has_errors(self) -> bool:
        """Whether each replicate can have a standard error."""
        return self.binding.evaluator.form.standard_error is not None

    def standard_error(self) -> np.ndarray:
        """On the data as given, by the method that the replicates use."""
        return self.binding.standard_error()

    @property
    def rescaling(self) -> tuple[float, float]:
        """The estimate's spread over the replicates', and a resample's size over the data's."""
        return 1.0, 1.0

    @property
    def notes(self) -> list[str]:
        """What the reader should know about the draws."""
        return []

    @property
    def blind(self) -> np.ndarray | bool:
        """Whether the draws miss a part of each value's error. The notes say why."""
        return False

    def resample(self, i: int, name: str | None = None, *, altered: bool = False) -> Any:
        """Replicate i in the user's form. `altered` says that the responses are not the user's."""
        loaded = self.loaded
        return loaded.binding.evaluator.dataset.rebuild(loaded.draws.draw(i), altered=altered)

    @cached_property
    def loaded(self) -> Self:
        """The same experiment with all rows in memory."""
        if not self.binding.on_disk:
            return self
        return replace(self, binding=self.binding.loaded("this needs the rows of a resample"))

    def stage(self, errors: bool) -> str:
        """The name of a pass over the replicates."""
        return f"{self.name} with errors" if errors else self.name

    def checked(
        self, fast: Route, errors: bool = False, width: int | None = None, *, always: bool = False
    ) -> Route:
        """`fast`, with the replicates whose sums cancelled computed again from their rows."""
        if not (always or self.binding.evaluator.cancels):
            return fast

        def plain() -> Callable[[int], np.ndarray]:
            return plainly(self.loaded.binding.evaluator, self.loaded.draws, errors)

        return with_second_look(self.stage(errors), fast, plain, width)
