"""Every plugin under every scheme, test and jackknife that takes it, beside a plain loop.

The loop draws rows and hands them to SciPy, statsmodels or scikit-learn. Where a scheme has
fractional weights, the loop draws them and then takes the unweighted statistic, which is cheaper.
"""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from statsmodels.sandbox.regression.gmm import IV2SLS
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

import resample_engine as rs
import resample_plugins as rp

from . import obvious
from .cases import B, Case
from .peers import welch
from .timing import Peer

N, FORMULA = 700, "y ~ x + z"
COLUMNS = "y", "x", "z", "g", "won", "count"
Y, X, Z, G, WON, COUNT = range(6)
STRATA, CLUSTERS = np.arange(N) % 7, np.arange(N) // 20


def simulated(rng):
    x, z = rng.gamma(4, size=(2, N))
    y = (x - z) / 4 + rng.normal(size=N)
    columns = {"y": y, "x": x, "z": z, "g": CLUSTERS % 2, "won": 1 * (y > 0)}
    return pd.DataFrame(columns | {"count": rng.poisson(np.exp(x / 8))})


def of_y(function, **options):
    return lambda rows: function(rows[:, Y], **options)


def of_pair(function):
    return lambda rows: function(rows[:, X], rows[:, Z])


def of_groups(function, **options):
    return lambda rows: function(rows[rows[:, G] == 0, Y], rows[rows[:, G] == 1, Y], **options)


def fit(rows, *columns):
    return sm.OLS(rows[:, Y], np.column_stack([np.ones(len(rows)), *columns])).fit()


def of_fit(function):
    return lambda rows: function(fit(rows, rows[:, X], rows[:, Z]))


def fitted(make, response=Y):
    return lambda rows: make().fit(rows[:, X:G], rows[:, response])


def forward_selection(rows):
    first = min((X, Z), key=lambda column: fit(rows, rows[:, column]).aic)
    return min(fit(rows).aic, fit(rows, rows[:, first]).aic, fit(rows, rows[:, X:G]).aic)


def steps(rows):
    bins = np.digitize(rows[:, X], np.linspace(rows[:, X].min(), rows[:, X].max(), 4)[1:-1])
    return fit(rows, np.eye(3)[bins][:, 1:]).params


def design(rows, columns=(X, Z)):
    return np.column_stack([np.ones(len(rows)), rows[:, columns]])


def dummies(rows):
    return pd.get_dummies(rows[:, COUNT], drop_first=True)


def glm(response, family):
    return lambda rows: sm.GLM(rows[:, response], design(rows), family).fit().params


def gini(y):
    return (2 * np.arange(len(y)) - len(y) + 1) @ np.sort(y) / len(y) / y.sum()


def chi_square(rows):
    counts = stats.contingency.crosstab(rows[:, WON], rows[:, G]).count
    return stats.chi2_contingency(counts, correction=False)


def sharpe(y):
    return y.mean() / y.std(ddof=1)


POISSON = rs.Equations(
    columns=["count", "x"],
    features=lambda d: np.column_stack([d["count"], np.ones(len(d)), d["x"]]),
    score=lambda rows, theta: (rows[:, 0] - np.exp(rows[:, 1:] @ theta))[:, None] * rows[:, 1:],
    start=[0, 0],
    name="Poisson equations",
)

# Ours, the same of an array of rows, and whether ours is built on sums or is a linear form.
PLUGINS = [
    (rp.mean("y"), of_y(np.mean), True),
    (rp.variance("y"), of_y(np.var), True),
    (rp.std("y"), of_y(np.std), True),
    (rp.skewness("y"), of_y(stats.skew), True),
    (rp.kurtosis("y"), of_y(stats.kurtosis), True),
    (rp.median("y"), of_y(np.median), False),
    (rp.quantile("y", 0.9), of_y(np.quantile, q=0.9), False),
    (rp.trimmed_mean("y"), of_y(stats.trim_mean, proportiontocut=0.2), False),
    (rp.wilcoxon("y"), of_y(stats.wilcoxon, method="asymptotic"), False),
    (rp.ratio("x", "z"), of_pair(lambda a, b: a.mean() / b.mean()), True),
    (rp.correlation("x", "z"), of_pair(np.corrcoef), True),
    (rp.correlation("x", "z", method="spearman"), of_pair(stats.spearmanr), False),
    (rp.correlation("x", "z", method="kendall"), of_pair(stats.kendalltau), False),
    (rp.t_stat("y ~ g"), of_groups(welch, axis=0), True),
    (rp.mean_difference("y ~ g"), of_groups(obvious.mean_difference, axis=0), True),
    (rp.cohens_d("y ~ g"), of_groups(obvious.cohens_d, axis=0), True),
    (rp.anova("y ~ g"), of_groups(stats.f_oneway), True),
    (rp.levene("y ~ g"), of_groups(stats.levene), False),
    (rp.mann_whitney("y ~ g"), of_groups(stats.mannwhitneyu), False),
    (
        rp.difference(rp.median("y"), by="g"),
        of_groups(lambda a, b: np.median(a) - np.median(b)),
        False,
    ),
    (rp.ols(FORMULA), of_fit(lambda fit: fit.params), True),
    (rp.coefficient_t(FORMULA), of_fit(lambda fit: fit.tvalues), True),
    (rp.r_squared(FORMULA), of_fit(lambda fit: fit.rsquared), True),
    (rp.f_stat(FORMULA), of_fit(lambda fit: fit.fvalue), True),
    (rp.aic(FORMULA), of_fit(lambda fit: fit.aic), True),
    (rp.bic(FORMULA), of_fit(lambda fit: fit.bic), True),
    (rp.mdl(FORMULA), of_fit(lambda fit: fit.llf), True),
    (rp.breusch_pagan(FORMULA), of_fit(lambda f: het_breuschpagan(f.resid, f.model.exog)), True),
    (rp.durbin_watson(FORMULA), of_fit(lambda fit: durbin_watson(fit.resid)), True),
    (rp.shapiro(FORMULA), of_fit(lambda fit: stats.shapiro(fit.resid)), True),
    (
        rp.prediction(FORMULA, at={"x": [2, 4], "z": [4, 4]}),
        of_fit(lambda fit: fit.predict([[1, 2, 4], [1, 4, 4]])),
        True,
    ),
    (rp.polynomial("y ~ x", 3), lambda rows: fit(rows, rows[:, [X]] ** [1, 2, 3]).params, True),
    (rp.step("y ~ x", bins=3), steps, True),
    (rp.ridge(FORMULA), fitted(Ridge), True),
    (rp.logistic("won ~ x + z"), fitted(partial(LogisticRegression, C=np.inf), WON), False),
    (rp.glm("count ~ x + z", "poisson"), fitted(partial(PoissonRegressor, alpha=0), COUNT), False),
    (rp.stepwise(FORMULA), forward_selection, False),
    (rp.estimator(Ridge(), FORMULA), fitted(Ridge), False),
    (
        rp.tuned([rp.ridge(FORMULA, alpha) for alpha in (1, 100)], cv=5),
        fitted(partial(GridSearchCV, Ridge(), {"alpha": [1, 100]})),
        False,
    ),
    (rp.gini("x"), lambda rows: gini(rows[:, X]), False),
    (rp.ks("y ~ g"), of_groups(stats.ks_2samp, method="asymp"), False),
    (rp.chi_square("won ~ g"), chi_square, True),
    (rp.metric("f1", "won", "g"), lambda rows: f1_score(rows[:, WON], rows[:, G]), True),
    (rp.metric("auc", "won", "x"), lambda rows: roc_auc_score(rows[:, WON], rows[:, X]), False),
    (
        rp.metric("average_precision", "won", "x"),
        lambda rows: average_precision_score(rows[:, WON], rows[:, X]),
        False,
    ),
    (rp.ols("y ~ x + z | count"), lambda rows: fit(rows, rows[:, X:G], dummies(rows)).params, True),
    (
        rp.iv("y ~ count + z", instruments="x + z"),
        lambda rows: IV2SLS(rows[:, Y], design(rows, (COUNT, Z)), design(rows)).fit().params,
        True,
    ),
    (
        rp.quantile_regression(FORMULA),
        lambda rows: sm.QuantReg(rows[:, Y], design(rows)).fit().params,
        False,
    ),
    (
        rp.glm("won ~ x + z", "binomial", "probit"),
        glm(WON, sm.families.Binomial(sm.families.links.Probit())),
        False,
    ),
    (POISSON, glm(COUNT, sm.families.Poisson()), False),
    (
        rp.marginal_effects(rp.logistic("won ~ x + z")),
        lambda rows: sm.Logit(rows[:, WON], design(rows)).fit(disp=False).get_margeff().margeff,
        False,
    ),
    (
        rp.cox("x ~ z + y", event="won"),
        lambda rows: sm.PHReg(rows[:, X], rows[:, (Z, Y)], rows[:, WON], ties="efron").fit().params,
        False,
    ),
    (
        rp.kaplan_meier("x", "won"),
        lambda rows: sm.SurvfuncRight(rows[:, X], rows[:, WON]).quantile(0.5),
        False,
    ),
    (
        rp.logrank("x ~ g", event="won"),
        lambda rows: sm.duration.survdiff(rows[:, X], rows[:, WON], rows[:, G]),
        False,
    ),
    (
        rp.cv_score(rp.ridge(FORMULA)),
        lambda rows: cross_val_score(Ridge(), rows[:, X:G], rows[:, Y]).mean(),
        False,
    ),
    (rp.each(rp.mean("y"), by="g"), of_groups(lambda a, b: (a.mean(), b.mean())), True),
    (rp.contrast(rp.mean("y"), by="g"), of_groups(welch, axis=0), True),
    (rp.contrast(rp.median("y"), by="g"), of_groups(lambda *x: [*map(np.median, x)]), False),
    (rp.derive(np.exp, rp.ols(FORMULA)), of_fit(lambda fit: np.exp(fit.params)), True),
    (rs.trace(lambda d: sharpe(d["y"])), of_y(sharpe), True),
]


def picked(choose):
    return lambda rng, rows: rows[choose(rng)]


def weighted(rng, rows):
    rng.exponential(size=N)
    return rows


def with_errors(errors):
    def draw(rng, rows):
        rows = rows.copy()
        rows[:, Y] = errors(rng, rows[:, Y])
        return rows

    return draw


def simulated_rows(used, rng, rows):
    frame, rows = simulated(rng), np.empty_like(rows)
    for name in used:
        rows[:, COLUMNS.index(name)] = frame[name].to_numpy()
    return rows


MEMBERS, WITHIN = np.arange(N).reshape(-1, 20), obvious.by_strata(STRATA)
IID = picked(lambda rng: rng.integers(N, size=N))
BY_STRATUM = picked(lambda rng: WITHIN(rng, N)[0])
BY_CLUSTER = picked(lambda rng: MEMBERS[rng.integers(len(MEMBERS), size=len(MEMBERS))].ravel())
SHUFFLED = with_errors(lambda rng, y: rng.permutation(y))
FLIPPED = with_errors(lambda rng, y: y * (2 * rng.integers(2, size=N) - 1))

# The call, its options, and the loop's draw, unless it simulates.
WAYS = {
    "bootstrap": (rs.bootstrap, {}, IID),
    "bootstrap in strata": (rs.bootstrap, {"strata": STRATA}, BY_STRATUM),
    "bootstrap of clusters": (rs.bootstrap, {"groups": CLUSTERS}, BY_CLUSTER),
    "Bayesian bootstrap": (rs.bootstrap, {"scheme": "bayesian"}, weighted),
    "Poisson bootstrap": (
        rs.bootstrap,
        {"scheme": "poisson"},
        lambda rng, rows: rows.repeat(rng.poisson(size=N), axis=0),
    ),
    "subsamples": (
        rs.bootstrap,
        {"scheme": rs.Subsample(200)},
        picked(lambda rng: rng.choice(N, 200, replace=False)),
    ),
    "moving blocks": (
        rs.bootstrap,
        {"scheme": rs.Blocks(10, "moving")},
        picked(lambda rng: obvious.moving_blocks(rng, N)[0]),
    ),
    "residual bootstrap": (
        rs.bootstrap,
        {"scheme": "residual"},
        with_errors(lambda rng, y: y[rng.integers(N, size=N)]),
    ),
    "wild bootstrap": (rs.bootstrap, {"scheme": "wild"}, FLIPPED),
    "parametric bootstrap": (
        rs.bootstrap,
        {"scheme": rs.Parametric(lambda data, rng: simulated(rng))},
        None,
    ),
    "permutation test": (rs.permutation_test, {}, SHUFFLED),
    "permutation test in strata": (rs.permutation_test, {"strata": STRATA}, SHUFFLED),
    "permutation test of clusters": (rs.permutation_test, {"groups": CLUSTERS}, FLIPPED),
    "bootstrap test": (rs.bootstrap_test, {}, IID),
    "bootstrap test of clusters": (rs.bootstrap_test, {"groups": CLUSTERS}, BY_CLUSTER),
    "jackknife": (rs.jackknife, {}, lambda rng, rows: np.delete(rows, 0, axis=0)),
}


def cases():
    frame = simulated(np.random.default_rng(N))
    rows = frame.to_numpy()
    for (plugin, function, summed), (name, (call, options, draw)) in itertools.product(
        PLUGINS, WAYS.items()
    ):
        count = N if call is rs.jackknife else None
        draw = draw or partial(simulated_rows, {*(plugin.columns or ["y"]), plugin.by} & {*COLUMNS})

        def replicates(count, function=function, draw=draw):
            rng = np.random.default_rng(1)
            return [function(draw(rng, rows)) for _ in range(count)]

        def make(job=(call, frame, plugin), options=options, run=replicates, count=count):
            try:
                job[0](*job[1:], **options | ({} if count else {"n_resamples": 1}))
            except rs.InputError:  # The plugin does not take this call or scheme.
                return None
            return rs.Job(*job, **options), Peer("a loop", run, count or B, least=3)

        # Nothing can be summed ahead in simulated rows, or in a test that is made from rows.
        from_rows = "test" in name and isinstance(plugin.permuted, rs.Samples)
        goal = 2 if summed and not from_rows and "parametric" not in name else 1
        yield Case(f"{name} of {plugin.name}", goal, make, None if count else B)
