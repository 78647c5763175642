import sys
from types import SimpleNamespace

import pytest

import resample_engine as rs
import resample_plugins as rp
from resample_engine.contract import registry

PACKAGE = '''
import resample_engine as rs

@rs.statistic
def {name}():
    """The sum."""
    return rs.Sums(finish=lambda sums, n: sums[:, 0])

@rs.hookimpl
def {hook}():
    return [{name}]
'''


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(registry, "REGISTRY", registry.Registry())


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution with one module and its entry point on the path."""
    monkeypatch.syspath_prepend(tmp_path)
    modules = []

    def install(module, source):
        modules.append(module)
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[resample_engine]\n{module} = {module}\n")

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def source(name="total", hook="resample_statistics"):
    return PACKAGE.format(name=name, hook=hook)


def module(text, name="mine"):
    namespace = {"__name__": name}
    exec(text, namespace)
    return type(name, (), {k: staticmethod(v) for k, v in namespace.items() if callable(v)})


def test_the_built_ins_come_through_the_entry_point():
    listed = rs.plugins().set_index("name")
    assert listed.loc["mean", ["kind", "package"]].tolist() == ["statistic", "resample_plugins"]
    assert listed.loc["ols", "kind"] == "model"
    assert listed.index.is_unique
    assert listed["summary"].str.len().min() > 0


def test_an_installed_package_is_found_by_name(install):
    install("shop", source())
    assert rs.bootstrap([1, 2, 4], "total").estimate == 7
    assert rs.plugins().iloc[-1].tolist() == ["total", "statistic", "shop", "The sum."]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def (", "SyntaxError"),
        (source("other", hook="resample_statistic"), "resample_statistic"),
        (source("mean"), "'mean'"),
    ],
)
def test_a_broken_package_is_reported_by_name_and_stops_no_other(install, text, words):
    install("a_broken", text)
    install("shop", source())
    with pytest.warns(UserWarning, match=f"(?s)a_broken.*{words}"):
        assert rs.bootstrap([1, 2, 6], "mean").estimate == 3
    assert rs.bootstrap([1, 2, 6], "total").estimate == 9
    with pytest.raises(rs.InputError, match="a_broken"):
        rs.bootstrap([1, 2, 6], "other")


def test_registering_again_replaces_a_module():
    rs.register(module(source("first")))
    rs.register(module(source("second")))
    rs.register(rp)
    assert rs.plugins().query("package == 'mine'")["name"].tolist() == ["second"]
    assert rs.plugins()["name"].is_unique


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (module(source("mean")), "resample_plugins"),
        (module(source(hook="resample_statistic")), "resample_statistic"),
        (module(source().replace("@rs.statistic", "")), "without rs.statistic"),
        (module(source().replace("@rs.hookimpl", "")), "rs.hookimpl"),
        (module(source().replace("[total]", "total")), "list"),
        (SimpleNamespace(), "has no resample_statistics"),
    ],
)
def test_a_faulty_module_is_refused_and_leaves_no_trace(given, words):
    before = rs.plugins()
    with pytest.raises(rs.InputError, match=words):
        rs.register(given)
    assert rs.plugins().equals(before)


@pytest.mark.parametrize(
    ("statistic", "words"),
    [
        ("maen", "Did you mean 'mean'"),
        ("ols", r"ols\(formula"),
        (rp.mean, r"mean\(\.\.\.\)"),
        (3, "Pass a plugin"),
    ],
)
def test_what_is_not_a_statistic_is_refused_with_the_way_out(statistic, words):
    with pytest.raises(rs.InputError, match=words):
        rs.bootstrap([1, 2, 3], statistic)


def test_wrong_arguments_of_a_plugin_are_refused_with_its_signature():
    with pytest.raises(rs.InputError, match=r"polynomial\(formula, degree, .*'degree'"):
        rp.polynomial("y ~ x")
