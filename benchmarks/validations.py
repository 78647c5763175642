"""Cross-validation by each splitter, model and metric, on odd shapes, beside `cross_val_score`."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn import model_selection as selection

import resample_engine as rs

from .calls import regression
from .obvious import MODELS
from .timing import Peer


def shuffled(count):
    return selection.KFold(count, shuffle=True, random_state=1)


# Our `cv`, and scikit-learn's. Both sides stratify the folds of a classifier.
SPLITTERS = {
    "10 folds": (10, shuffled(10)),
    "5 folds": (5, shuffled(5)),
    "2 folds": (2, shuffled(2)),
    "stratified folds": (10, selection.StratifiedKFold(10, shuffle=True, random_state=1)),
    "grouped folds": (5, selection.GroupKFold(5, shuffle=True, random_state=1)),
    "leave-one-out": ("loo", selection.LeaveOneOut()),
    "leave-one-group-out": ("loo", selection.LeaveOneGroupOut()),
    "hold-out": (rs.Holdout(0.25), selection.ShuffleSplit(1, test_size=0.25, random_state=1)),
    "rolling": (rs.Rolling(5), selection.TimeSeriesSplit(5)),
    "KFold": (selection.KFold(5), selection.KFold(5)),
    "ShuffleSplit": (selection.ShuffleSplit(5, train_size=0.5, test_size=0.2, random_state=1),) * 2,
}

SCORINGS = {
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "r2": "r2",
    "accuracy": "accuracy",
    "log_loss": "neg_log_loss",
    "auc": "roc_auc",
}


@dataclass(frozen=True)
class Validation:
    """`n` rows of `p` numeric predictors, and a category if it has any `levels`."""

    model: str
    splitter: str
    n: int
    p: int
    metric: str = "mse"
    groups: int = 0
    levels: int = 0

    @property
    def name(self):
        extras = f", {self.groups:,} groups" * (self.groups > 0)
        extras += f", {self.levels} levels" * (self.levels > 0)
        shape = f"n = {self.n:,}, p = {self.p}{extras}"
        return f"cross-validate {self.model}, {self.splitter}, {self.metric}, {shape}"

    def make(self):
        plugin, estimator, response, _ = MODELS[self.model]
        rng = np.random.default_rng([self.n, self.p])
        frame, formula, x, y = regression(rng, self.n, self.p)
        x, y = x[:, 1:].copy(), response(y)
        frame["y"] = y
        ours, theirs = SPLITTERS[self.splitter]
        options, groups = {"cv": ours, "metric": self.metric}, None
        if self.levels:
            frame["level"] = pd.Categorical(rng.permutation(self.n) % self.levels)
            formula += " + level"
            x = np.column_stack([x, pd.get_dummies(frame["level"], drop_first=True)])
        if self.groups:
            frame["group"] = groups = rng.permutation(self.n) % self.groups
            options["groups"] = "group"
        score = partial(selection.cross_val_score, cv=theirs, scoring=SCORINGS[self.metric])
        peer = Peer(
            "scikit-learn", lambda _: abs(score(estimator(), x, y, groups=groups).mean()), 1, 1
        )
        return rs.Job(rs.cross_validate, frame, plugin(formula), **options), peer


VALIDATIONS = [
    Validation("ols", "hold-out", 20, 1),
    Validation("ols", "hold-out", 5000, 8),
    Validation("ols", "hold-out", 10**6, 4),
    Validation("ols", "hold-out", 3000, 200),
    Validation("ols", "rolling", 100, 2),
    Validation("ols", "rolling", 10**6, 1),
    Validation("ols", "rolling", 3000, 200),
    Validation("ols", "2 folds", 10**7, 1, "r2"),
    Validation("ols", "5 folds", 5000, 2, levels=500),
    Validation("ols", "10 folds", 100_000, 8, "mae"),
    Validation("ols", "grouped folds", 300_000, 2, groups=10**5),
    Validation("ols", "leave-one-group-out", 300_000, 2, groups=5),
    Validation("ols", "leave-one-out", 300, 8),
    Validation("ols", "KFold", 300_000, 2),
    Validation("ols", "ShuffleSplit", 300_000, 2),
    Validation("ridge", "10 folds", 10**6, 4),
    Validation("ridge", "10 folds", 3000, 200),
    Validation("ridge", "hold-out", 100_000, 8),
    Validation("ridge", "rolling", 100_000, 8),
    Validation("ridge", "5 folds", 5000, 2, levels=500),
    Validation("polynomial", "hold-out", 100_000, 1),
    Validation("step", "10 folds", 300_000, 1),
    Validation("logistic", "stratified folds", 20_000, 8, "log_loss"),
    Validation("logistic", "stratified folds", 5000, 200, "accuracy"),
    Validation("logistic", "stratified folds", 300_000, 2, "auc"),
    Validation("Poisson glm", "10 folds", 20_000, 8),
    Validation("Poisson glm", "hold-out", 100_000, 8),
    Validation("Poisson glm", "rolling", 20_000, 40),
    Validation("estimator", "10 folds", 60, 2),
    Validation("estimator", "10 folds", 20_000, 8),
]


def cases():
    """Each job's name and goal, and the function that makes it and its peer."""
    for each in VALIDATIONS:
        yield each.name, MODELS[each.model][-1], each.make
