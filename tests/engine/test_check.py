import warnings

import numpy as np
import pytest

import shapcheck
from fixtures import small
from shapcheck.contract.errors import OracleError


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(function, *select, **options):
    declared = shapcheck.explainer(game="interventional", **options)(function)
    return shapcheck.check(declared, select=select, cases_dir=None)


def test_a_failure_is_a_finished_bug_report():
    report = shapcheck.check(small.truncated, select=["many-background-rows", "ordinary"])
    (finding,) = report.findings
    assert finding.failure.case.background.shape == (101, 2)
    assert len(finding.failure.case.X) == 1
    plane = finding.failure.plane
    assert len(plane.X) > 100
    assert not np.allclose(plane.expected, plane.actual)
    text = str(report)
    for words in ("first 100 rows", "right with 100 background rows, wrong with 101", "is allowed"):
        assert words in text
    assert "shapcheck replay .shapcheck/cases/truncated/" in text
    assert not report


def test_one_bug_reads_as_one_finding_with_no_boundary():
    report = shapcheck.check(small.doubled, profile="quick", cases_dir=None)
    (finding,) = report.findings
    assert len(report.failures) > 50
    assert finding.failure.cause_key == "multiple:2"
    assert finding.headline == finding.failure.cause
    assert not any(result.failure.boundary for result in report.failures)


def test_a_hazard_fails_only_its_own_scenario():
    report = shapcheck.check(small.nan_as_zero, select=["nan-*", "ordinary", "inf-rows"])
    assert {result.scenario for result in report.failures} == {"nan-rows"}


def test_refusing_everything_is_no_pass():
    report = shapcheck.check(small.refusing, select="and")
    assert not report.passed
    assert not report.failures
    assert "nothing was checked" in str(report)
    assert "not today" in str(report)


@pytest.mark.parametrize("error", [ZeroDivisionError("oops"), SystemExit(3)])
def test_an_exception_is_a_failure_with_its_own_traceback(error):
    def broken(model, X):
        raise error

    report = check(broken, "and")
    assert [result.check for result in report.failures] == ["runs"]
    detail = report.failures[0].failure.fault.detail
    assert "in broken" in detail
    assert "engine/calls.py" not in detail


def test_a_wrong_shape_fails_only_the_shape_check():
    report = check(lambda X: np.zeros((len(X), X.shape[1] + 1)), "and")
    assert [result.check for result in report.failures] == ["shape"]
    assert "from_bias_column" in str(report)


@pytest.mark.filterwarnings("error")
def test_a_warning_is_no_verdict():
    def warning(model, X, background):
        warnings.warn("old", DeprecationWarning, stacklevel=1)
        return small.right(model, X, background)

    assert check(warning, "and").passed


def test_our_own_error_is_never_an_accusation(monkeypatch):
    def mismatch(*_):
        raise OracleError("ours")

    monkeypatch.setattr("shapcheck.truth.Truth.confirm", mismatch)
    report = shapcheck.check(small.right, select="and")
    assert {result.status for result in report.results} == {"error"}
    assert not report.passed
    assert not report.failures


def test_enumeration_stops_before_it_explodes_and_says_so():
    report = check(small.right.function, "many-features", "values")
    assert report.passed
    assert "more would take too long" in report.results[0].reason


def test_a_fallback_beyond_the_affordable_widths_is_still_found():
    def falls_back(model, X, background):
        return np.zeros(X.shape) if X.shape[1] > 30 else small.right(model, X, background)

    assert not check(falls_back, "many-features", "values").passed


def test_the_seed_changes_the_search_and_nothing_else_does():
    def rows_seen(**options):
        seen = []
        spy = small.declare(lambda X: seen.append(X.tolist()) or np.zeros(X.shape))
        shapcheck.check(spy, select=["ordinary", "runs"], cases_dir=None, **options)
        return seen

    assert rows_seen() == rows_seen(seed=0) != rows_seen(seed=1)
    assert rows_seen(profile="thorough") != rows_seen(profile="thorough")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": "fast"}, "Unknown profile"),
        ({"seed": "x"}, "must be an integer"),
        ({"select": "nan-rose"}, "Did you mean 'nan-rows'"),
        ({"select": "deep-tree"}, "No item matches"),
        ({"include": "absent"}, "Unknown extension"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(shapcheck.UsageError, match=message):
        shapcheck.check(small.right, **options)


def test_an_undeclared_function_gets_an_example():
    with pytest.raises(shapcheck.UsageError, match=r"@shapcheck\.explainer"):
        shapcheck.check(small.table)
