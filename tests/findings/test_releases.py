"""The marks of the findings, and their agreement with docs/findings.md."""

import re
from pathlib import Path

import pytest

from tests.findings import releases

FOLDER = Path(__file__).parent
PAGE = (FOLDER.parents[1] / "docs" / "findings.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("shap", "xgboost", "outcomes"),
    [
        ("0.51.0", "3.2.0", ["xfailed", "failed", "failed"]),
        ("0.54.1", "3.4.1", ["failed", "passed", "failed"]),
        ("0.99.0", "3.4.1", ["xfailed", "xpassed", "xfailed"]),
        ("0.51.0", "3.4.1", ["xfailed", "xpassed", "xfailed"]),
    ],
    ids=["faulty", "fixed", "new release", "new combination"],
)
def test_outcomes_by_release(pytester, monkeypatch, shap, xgboost, outcomes):
    monkeypatch.setattr(releases, "installed", {"shap": shap, "xgboost": xgboost}.get)
    pytester.makepyfile("""
        from tests.findings.releases import fault
        pytestmark = fault("shap", "xgboost", only_in=["0.51.0"])
        def test_wrong(): assert False
        def test_right(): pass
        def test_broken(): raise KeyError
    """)
    reports = pytester.inline_run().getreports("pytest_runtest_logreport")
    expected = {"skipped": "xfailed", "passed": "xpassed"}
    calls = [each for each in reports if each.when == "call"]
    assert [expected[r.outcome] if hasattr(r, "wasxfail") else r.outcome for r in calls] == outcomes


@pytest.mark.parametrize("measured", releases.MEASURED, ids=lambda each: each["shap"])
def test_the_docs_list_the_measured_releases(measured):
    assert " ".join(f"| {' | '.join(measured.values())} |".split()) in PAGE


@pytest.mark.parametrize(
    "name", ["callables", "sklearn", "xgboost", "lightgbm", "catboost", "torch", "text", "images"]
)
def test_each_fault_has_a_row_and_each_row_a_test(name):
    source = (FOLDER / f"test_{name}.py").read_text("utf-8")
    faults = re.findall(r"^@(?:fault|wrong_\w+)\(.*?^def test_(\w+)", source, re.M | re.S)
    linked = set(", ".join(re.findall(rf"\[([\w, ]+)\]\[{name}\]", PAGE)).split(", "))
    assert set(faults) <= linked <= set(re.findall(r"^def test_(\w+)", source, re.M))
