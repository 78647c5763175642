"""The estimator of `rs.Multivariate`: least squares of many responses on one design."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.models import Multivariate, Projected
from ..data.dataset import Dataset
from ..data.table import Draw
from ..draws.units import Units
from ..linalg.conditioning import check_magnitude, typical
from ..linalg.fixed import FixedFit
from ..tiles import tile_size
from .base import Estimator
from .linear import LinearEstimator
from .offers import Batched
from .projected import ProjectedEstimator
from .values import Arguments


class MultivariateEstimator(Estimator):
    """Each resample's design is factored once, and its responses are fitted as one batch.

    Attributes
    ----------
    model
        The estimator of the shared design, whose own response is 0.
    """

    form: Multivariate
    sees_clusters = reads_weights = True

    def __init__(self, form: Multivariate, dataset: Dataset, key: int = 0) -> None:
        model = replace(form.model, response=_zeros)
        kind = ProjectedEstimator if isinstance(model, Projected) else LinearEstimator
        self.model = kind(model, dataset, key)  # type: ignore[arg-type]
        pvalue = model.classical_pvalue and partial(_in_one_row, model.classical_pvalue)
        form = replace(
            form,
            finish=partial(_in_one_row, self.model.form.finish),
            standard_error=partial(_in_one_row, self.model.form.standard_error),
            classical_pvalue=pvalue,
        )
        super().__init__(form, dataset, key)
        self.levels = typical(self.matrix) * self.model.coordinates.constant
        self.responses = np.subtract(self.matrix.T, self.levels[:, None], order="C")
        check_magnitude(np.abs(self.responses).max(axis=1), 2, form.name)

    @cached_property
    def fit(self) -> FixedFit:
        """The fits to the data as given, with a row for each response."""
        return self.arguments(Draw())[0]  # type: ignore[no-any-return]

    def arguments(self, draw: Draw) -> Arguments:
        design = self.model.arguments(draw)[0].design
        responses = self.responses if draw.rows is None else self.responses[:, draw.rows]
        fit = FixedFit(design, responses * design.ones)
        fit.coefficients = fit.coefficients + np.outer(self.levels, design.coordinates.report[:, 0])
        return (fit,)

    def cautions(self, units: Units) -> list[str]:
        return self.model.cautions(units)

    def fitted_exactly(self) -> tuple[list[str], np.ndarray | bool]:
        notes, unmeasured = self.model.fitted_exactly()
        return notes, np.tile(unmeasured, len(self.levels)) if notes else False

    def of_responses(self, draws: Any) -> Batched:
        return Batched(draws.t_values, tile_size(self.responses.size, 64, 2**18))


def _zeros(data: Any) -> np.ndarray:
    return np.zeros(len(data))


def _in_one_row(function: Any, *arguments: Any) -> np.ndarray:
    """Return what `function` gives for each response, as the values of one resample."""
    return np.reshape(function(*arguments), (1, -1))
