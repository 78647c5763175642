"""The share of the corpus that traces, as it is or after the edit that its refusal suggests."""

import numpy as np
import pytest

import resample_engine as rs

from .comparing import check_replicates
from .corpus import CORPUS, SET_ASIDE, data_for


def process_capability(x):
    mu, sigma = np.mean(x), np.std(x, ddof=1)
    return np.minimum((4 - mu) / (3 * sigma), (mu - 0.1) / (3 * sigma))


def cohens_d(a, b):
    na, nb = a.shape[0], b.shape[0]
    pooled = ((na - 1) * np.var(a, ddof=1) + (nb - 1) * np.var(b, ddof=1)) / (na + nb - 2)
    return (np.mean(a) - np.mean(b)) / np.sqrt(pooled)


def limits_of_agreement(a, b):
    d = a - b
    return d.mean() - 1.96 * d.std(ddof=1), d.mean() + 1.96 * d.std(ddof=1)


def f1(truth, guess):
    tp = np.sum((truth == 1) & (guess == 1))
    fp = np.sum((truth == 0) & (guess == 1))
    fn = np.sum((truth == 1) & (guess == 0))
    return np.where(tp > 0, 2 * tp / (2 * tp + fp + fn), 0.0)


def regression(rows):
    design = np.column_stack([np.ones_like(rows[:, 0]), rows[:, 1:]])
    return np.linalg.lstsq(design, rows[:, 0], rcond=None)[0]


EDITED = {
    "standard_error": ("x.shape[0]", lambda x: x.std(ddof=1) / np.sqrt(x.shape[0])),
    "root_mean_square": ("np.sqrt", lambda x: np.sqrt(np.mean(np.square(x)))),
    "process_capability": ("np.minimum", process_capability),
    "annual_return": ("np.exp(np.log", lambda r: np.exp(np.log(1 + r).sum()) ** (252 / r.size) - 1),
    "cohens_d": ("x.shape[0]", cohens_d),
    "pearson": ("np.corrcoef", lambda x, y: np.corrcoef(x, y)[0, 1]),
    "limits_of_agreement": ("Leave out np.asarray", limits_of_agreement),
    "f1": ("np.where", f1),
    "regression": ("np.ones_like", regression),
}
REFUSED = {"median_absolute_deviation", "gini", "theil_index", "expected_shortfall", "spearman"}


@pytest.mark.parametrize("name", CORPUS)
def test_a_function_gives_its_own_values_or_is_refused(name):
    function, kind = CORPUS[name]
    data, options = data_for(kind), {"paired": True} if kind in ("pairs", "classes") else {}
    advice, edited = EDITED.get(name, ("cannot follow", function))
    if name in EDITED or name in REFUSED:
        with pytest.raises(rs.InputError) as refusal:
            rs.evaluate(data, rs.trace(function), **options)
        assert advice in str(refusal.value)
    if name not in REFUSED:
        assert check_replicates(data, edited, function, **options).route != "rows"


def test_the_shares_are_those_in_the_manual():
    for names, counts in (SET_ASIDE, (10, 4, 1)), (CORPUS.keys() - SET_ASIDE, (16, 5, 4)):
        edited, refused = names & EDITED.keys(), names & REFUSED
        assert (len(names - edited - refused), len(edited), len(refused)) == counts
