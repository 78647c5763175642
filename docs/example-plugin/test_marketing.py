"""Run with pytest, once the package is installed."""

import pandas as pd
from resample_marketing import cost_per_click, flat_rate

import resample_engine as rs
from resample_engine.testing import check_model, check_statistic

CAMPAIGNS = pd.DataFrame({"clicks": range(1, 21), "cost": [2 * i + i % 3 for i in range(1, 21)]})


def test_the_plugins_keep_the_contract():
    check_statistic(cost_per_click("cost", "clicks"), CAMPAIGNS)
    check_statistic(flat_rate("cost", "clicks"), CAMPAIGNS)
    check_model(flat_rate("cost", "clicks"), CAMPAIGNS)


def test_the_entry_point_registers_them():
    kinds = rs.plugins().set_index("name")["kind"]
    assert (kinds["cost_per_click"], kinds["flat_rate"]) == ("statistic", "model")
