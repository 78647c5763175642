"""A statistic and a model for advertising campaigns."""

import resample_engine as rs


@rs.statistic
def cost_per_click(cost: str, clicks: str) -> rs.Sums:
    """The total cost over the total number of clicks."""
    return rs.Sums(columns=[cost, clicks], finish=lambda sums, n: sums[:, 0] / sums[:, 1])


@rs.model
def flat_rate(cost: str, clicks: str) -> rs.Model:
    """Predicts the cost from the clicks, at one price for each."""
    return rs.Model(
        columns=[cost, clicks],
        target=cost,
        predictors=[clicks],
        fit=lambda train: train[cost].sum() / train[clicks].sum(),
        predict=lambda price, test: price * test[clicks],
        statistic=cost_per_click(cost, clicks),
    )


@rs.hookimpl
def resample_statistics():
    return [cost_per_click]


@rs.hookimpl
def resample_models():
    return [flat_rate]
