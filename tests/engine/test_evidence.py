"""A pass needs evidence, and doubt is neither a pass nor a failure."""

from dataclasses import replace

import numpy as np
import pytest

import shapcheck
from fixtures import small
from shapcheck.api.suite_run import SuiteRun
from shapcheck.engine.config import RunConfig
from shapcheck.engine.plan import Catalogue
from shapcheck.reports.compare import Changes
from shapcheck.runners.targets import Target
from shapcheck.scenarios import SCENARIOS


def check(explainer, *select, **options):
    return shapcheck.check(explainer, select=select, profile="quick", cases_dir=None, **options)


def verdict(report):
    return str(report).splitlines()[-1]


def refusing(condition):
    def picky(model, X, background):
        if condition(np.asarray(X, float)):
            raise shapcheck.Unsupported("no")
        return small.right(model, X, background)

    return small.declare(picky)


@pytest.mark.parametrize("widest", [1, 2])
def test_refusing_most_plain_cases_cannot_be_judged(widest, tmp_path):
    report = check(refusing(lambda X: X.shape[1] > widest), "values", "runs")
    assert (report.passed, report.failures) == (False, [])
    assert verdict(report).startswith("COULD NOT JUDGE: picky refused most plain cases")
    report.save(tmp_path / "report.json")
    assert not shapcheck.Report.load(tmp_path / "report.json").passed


def test_refusing_hazards_and_a_few_plain_cases_still_passes():
    picky = refusing(lambda X: not np.isfinite(X).all() or X.shape[1] > 4)
    report = check(picky, "values")
    assert report.passed
    assert "refused (values): no" in str(report)


@small.declare
def in_float32(model, X, background):
    """Right, but for the rounding of each prediction."""
    return small.right(lambda rows: model(rows).astype(np.float32).astype(float), X, background)


def test_doubt_is_shown_and_is_no_pass_and_no_failure():
    report = check(in_float32, "offset-outputs", "and", "values")
    assert report.passed
    assert [(r.status, r.is_doubtful) for r in report.results] == [
        ("passed", False),
        ("skipped", True),
    ]
    assert verdict(report).startswith("PASSED: 1 item in doubt")
    assert "1 in doubt (offset-outputs): an error is too large" in str(report)


def test_doubt_in_most_plain_cases_cannot_be_judged():
    report = check(in_float32, "offset-outputs", "values", "runs")
    unsure = [replace(r, is_plain=True, cases=0) if r.doubtful else r for r in report.results]
    (obstacle,) = replace(report.run, results=tuple(unsure)).obstacles
    assert obstacle.endswith("rounding could explain them")


def test_classes_without_a_hazard_scenario_are_named(monkeypatch):
    def notes():
        (run := SuiteRun(RunConfig(select=("and",)))).add(Target("mine", small.right))
        return run.roster.notes

    assert not notes()
    monkeypatch.setattr("shapcheck.engine.plan.SCENARIOS", {"and": SCENARIOS["and"]})
    assert "cannot build its edge cases as callable" in notes()[0]


@small.declare
def takes_the_argument(model, X, background, interactions):
    return small.right(model, X, background)


@small.declare
def wrong_unasked_matrix(model, X, background):
    values, base, matrix = small.right(model, X, background, interactions=True)
    return values, base, 2 * matrix if X.shape[1] > 2 else None


@pytest.mark.parametrize("explainer", [small.truncated, takes_the_argument])
def test_interactions_that_are_not_returned_are_not_listed_unless_selected(explainer):
    report = check(explainer, "and")
    assert "off-diagonals" not in {result.check for result in report.results}
    assert "interactions were not checked" in str(report)
    assert Changes(check(small.right, "and").run, report.run).is_worse
    named = check(explainer, "and", "values", "off-diagonals")
    assert [result.status for result in named.results] == ["passed", "skipped"]


def test_interactions_that_come_unasked_and_only_sometimes_are_judged():
    report = check(wrong_unasked_matrix, "and", "many-way")
    assert "callable-many-way-off-diagonals" in {result.name for result in report.failures}


def test_a_library_name_selects_all_its_kinds_of_trees():
    catalogue = Catalogue.including(())
    trees = {f"sklearn_{kind}" for kind in ("tree", "forest", "boosting", "hist", "isolation")}
    assert set(catalogue.narrowed(["sklearn"]).model_kinds) == trees
    assert set(catalogue.narrowed([], ["sklearn"]).model_kinds) == {*catalogue.model_kinds} - trees


def test_deselect_leaves_out_scenarios_and_checks():
    report = check(small.nan_as_zero, "nan-*", "values", "base", deselect=["*-rows", "base"])
    assert [result.name for result in report.results] == ["callable-nan-background-values"]
    with pytest.raises(shapcheck.UsageError, match="No item matches and, not callable"):
        check(small.right, "and", deselect="callable")
    with pytest.raises(shapcheck.UsageError, match="Did you mean 'nan-rows'"):
        check(small.right, deselect="nan-rose")
