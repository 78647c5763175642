"""The examples of the manual and the docstrings run, and the manual's links lead somewhere."""

import doctest
import importlib
import pkgutil
import re
import shutil
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import resample_engine as rs
import resample_plugins as rp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WORKBOOK = "cdc-diabetes-2018.xlsx"


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


def modules_with_examples():
    for package in rs, rp:
        for found in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            if ">>>" in Path(importlib.util.find_spec(found.name).origin).read_text():
                yield found.name


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, request):
    if WORKBOOK in "".join(examples(page)):
        shutil.copy(request.getfixturevalue("reference") / WORKBOOK, tmp_path)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {"__name__": "__main__"}
    for number, code in enumerate(examples(page), 1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), names)
    plt.close("all")
    assert names["rs"] is rs


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_a_modules_examples_give_what_they_show(name):
    outcome = doctest.testmod(
        importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(
        r"\]\((?!https?:)([^)#\s]+)",
        re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S),
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_names_every_public_name_and_plugin():
    manual = "".join(page.read_text() for page in PAGES)
    names = [*rs.__all__, *rs.plugins().query("package == 'resample_plugins'")["name"]]
    assert [name for name in names if not re.search(rf"\b{name}\b", manual)] == []
