"""A seed gives the replicates that it gave before, for every form, scheme and design.

The audit shows that replicates are right; this shows that a change has not moved them. After a
change of the draws that is meant, run `python -m tests.methods.test_golden` and say why.
"""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import resample_engine as rs
from resample_engine.scheduler import Runner
from resample_engine.scheduler.shipping import pack, unpack
from tests.methods.audit_cases import CASES, LABELLINGS, SCHEMES

GOLDEN = Path(__file__).with_name("golden.json")


def calls(case):
    for names in LABELLINGS:
        labels, design = case.labels(names, case.apart), "+".join(names) or "rows"
        yield f"jackknife, {design}", rs.jackknife, case.options | labels
        seeded = {"n_resamples": 34, "seed": 5, **labels}
        for name, scheme in SCHEMES.items():
            yield f"{name}, {design}", rs.bootstrap, seeded | case.options | {"scheme": scheme}
        for permute in case.permutes:
            yield f"permute {permute}, {design}", rs.permutation_test, seeded | {"permute": permute}


def digests(case):
    """For each call that is not refused, one number to which all its replicates contribute."""
    found = {}
    for name, call, options in calls(case):
        with suppress(rs.InputError):
            values = np.nan_to_num(call(case.data, case.statistic, **options).replicates).ravel()
            found[name] = float(f"{np.sqrt(np.arange(1, len(values) + 1)) @ np.abs(values):.11g}")
    return found


@pytest.fixture
def plans_travel(monkeypatch):
    """Each plan is packed and unpacked before it runs, as it is on its way to a cluster."""
    collect = Runner.collect

    def collect_from_a_copy(runner, plan, start, stop):
        copy = unpack(pack(plan.compute, plan.name), plan.name)
        return collect(runner, replace(plan, compute=copy), start, stop)

    monkeypatch.setattr(Runner, "collect", collect_from_a_copy)


@pytest.mark.usefixtures("plans_travel")
@pytest.mark.parametrize("name", CASES)
def test_the_replicates_are_the_recorded_ones(name):
    assert digests(CASES[name]) == pytest.approx(json.loads(GOLDEN.read_text())[name], rel=1e-9)


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(digests(case))}" for name, case in CASES.items()]
    GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
