"""The ``demo`` command: Engel's household budgets, which statsmodels ships."""

from __future__ import annotations

import textwrap

import resample_engine as rs

from ..contract.registry import build
from .report import say

FORMULA = "foodexp ~ income"


def show_demo() -> None:
    from statsmodels.datasets import engel

    data = engel.load_pandas().data
    data["food_share"] = data["foodexp"] / data["income"]
    data["half"] = (data["income"] > data["income"].median()).map({False: "poorer", True: "richer"})
    _explain(
        f"Ernst Engel (1857) recorded the income and food expenditure of {len(data)} Belgian "
        "households. How does the one depend on the other?"
    )

    fit = rs.bootstrap(data, build("ols", FORMULA), seed=1)
    low, high = (end["income"] for end in fit.confidence_interval())
    _step(
        "1. A regression, with intervals",
        fit,
        f"Of each further franc of income, {fit.estimate['income']:.2f} goes on food. Refitting "
        f"the line to resampled households puts that between {low:.2f} and {high:.2f}.",
    )

    spread = rs.permutation_test(data, build("breusch_pagan", FORMULA), seed=1)
    _step(
        "2. Is the scatter about the line constant?",
        spread,
        f"No (p = {spread.pvalue:.2g}): richer households vary more, so the textbook standard "
        "errors, which assume that they do not, would be too small.",
    )

    shares = rs.permutation_test(data, build("t_stat", "food_share ~ half"), seed=1)
    poorer, richer = data.groupby("half")["food_share"].mean()
    _step(
        "3. Do poorer households spend a larger share on food?",
        shares,
        f"Yes, {poorer:.0%} against {richer:.0%}. Shuffling households between the halves hardly "
        f"ever gives so large a t (p = {shares.pvalue:.2g}). This is Engel's law.",
    )

    models = {f"degree {d}": build("polynomial", FORMULA, degree=d) for d in (1, 2, 3)}
    models |= {f"{b} steps": build("step", FORMULA, bins=b, cuts="quantile") for b in (4, 8, 16)}
    scores = rs.cross_validate(data, models, repeats=10, metric="rmse", seed=1)
    _step(
        "4. Which curve predicts best, a polynomial or a step function?",
        scores,
        f"On households that were left out of the fit, '{scores.best}' has the smallest error. "
        "The training error alone favours more degrees and more steps.",
    )
    say('Next, your own data:\n\n    resample-engine bootstrap data.csv ols "y ~ x"')


def _step(heading: str, result: rs.Result, explanation: str) -> None:
    say(f"{heading}\n\n{textwrap.indent(repr(result), '    ')}\n")
    _explain(explanation)


def _explain(text: str) -> None:
    say(textwrap.fill(text, 96) + "\n")
