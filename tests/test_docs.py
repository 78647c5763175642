"""The examples of the manual and the docstrings give what they show, and links lead somewhere."""

import doctest
import importlib
import pkgutil
import re
import shutil
from pathlib import Path

import matplotlib
import pytest

import resample_engine as rs
import resample_plugins as rp
from tests import manual

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WORKBOOK = "cdc-diabetes-2018.xlsx"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return [example["code"] for example in manual.EXAMPLE.finditer(page.read_text())]


def modules_with_examples():
    for package in rs, rp:
        for found in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
            if ">>>" in Path(importlib.util.find_spec(found.name).origin).read_text():
                yield found.name


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_a_pages_examples_give_what_it_shows(page, tmp_path, monkeypatch, request):
    if WORKBOOK in "".join(examples(page)):
        shutil.copy(request.getfixturevalue("reference") / WORKBOOK, tmp_path)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    for shown, printed in manual.run(page, request.config.getoption("--rewrite-docs")):
        if not manual.agree(shown, printed):
            assert printed == shown, "If the change is meant, run this test with --rewrite-docs."


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [
        ("slope   0.1112 ±0.009  20.1 of 354", True),
        ("slope 0.1150 ±0.001 20.0 of 354", False),
        ("slope -0.1111 ±0.001 20.0 of 354", False),
        ("slope 0.1111 ±0.001 20.0 of 355", False),
        ("slope nan 20.0 of 354", False),
        ("mean 0.1111 ±0.001 20.0 of 354", False),
    ],
)
def test_outputs_may_differ_only_slightly(printed, agrees):
    assert manual.agree("slope 0.1111 ±0.001 20.0 of 354", printed) == agrees


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_a_modules_examples_give_what_they_show(name):
    outcome = doctest.testmod(
        importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    targets = re.findall(
        r"\]\((?!https?:)([^)#\s]+)",
        re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S),
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_names_every_public_name_and_plugin():
    text = "".join(page.read_text() for page in PAGES)
    names = [*rs.__all__, *rs.plugins().query("package == 'resample_plugins'")["name"]]
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []
