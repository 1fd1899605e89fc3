"""Installs examples/extension, and uses each thing that it adds."""

import subprocess
import sys

import pytest

import shapcheck
from fixtures import small
from shapcheck.cli import main

ADDED = ["minimum", "sorted-background", "background-order"]


@pytest.fixture(scope="module")
def site(tmp_path_factory, pytestconfig):
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("site")
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", folder]
    source = pytestconfig.rootpath / "examples" / "extension"
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True)
    return folder


@pytest.fixture(autouse=True)
def _installed(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)


def test_installing_adds_no_item():
    report = shapcheck.check(small.refusing, profile="quick")
    assert not {name for r in report.results for name in (r.scenario, r.check)} & set(ADDED)


def test_each_addition_runs_in_a_worker(capsys):
    select = [*ADDED, "ordinary", "values"]
    options = [f"--include={name}" for name in ADDED] + [f"--select={name}" for name in select]
    assert main(["run", "all-orders", "--profile=quick", *options]) == 0
    assert "all-orders: 4 passed" in capsys.readouterr().out
    main(["list"])
    assert "--include minimum" in capsys.readouterr().out


def test_each_addition_can_fail_and_be_replayed():
    first_row = small.declare(lambda model, X, background: small.right(model, X, background[:1]))
    report = shapcheck.check(first_row, include=ADDED, select=[*ADDED, "ordinary", "values"])
    assert {name for r in report.failures for name in (r.scenario, r.check)} >= set(ADDED)
    for result in report.failures:
        assert shapcheck.replay(result.failure.saved, first_row).failures


def test_a_wrong_closed_form_is_not_blamed_on_the_explainer(monkeypatch):
    monkeypatch.setattr("shapcheck_minimum.Minimum.explain", lambda self, X: X + 1)
    report = shapcheck.check(small.right, include="minimum", select=["minimum", "values"])
    assert [result.status for result in report.results] == ["error"]


def test_a_case_of_version_1_still_tells_wrong_from_right(pytestconfig):
    path = pytestconfig.rootpath / "fixtures" / "stored" / "case-1-extension.json"
    assert shapcheck.replay(path, small.right).passed
    assert shapcheck.replay(path, small.doubled).failures
