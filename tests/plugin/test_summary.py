"""What a pytest run prints, and when it may be green."""

import pytest

from shapcheck import Report

FEW = ["--shapcheck", "--shapcheck-select=and", "--shapcheck-profile=quick"]
FEW += ["--shapcheck-in-process", "--shapcheck-json=report.json"]
STOPS = {
    "interrupt": "raise KeyboardInterrupt",
    "exit with 0": "pytest.exit('enough', returncode=0)",
    "error in setup": "raise OSError",
}


def ours(result):
    start = next(at for at, line in enumerate(result.outlines) if "= shapcheck =" in line)
    return result.outlines[start + 1 : -1]


@pytest.mark.parametrize("stop", STOPS)
def test_a_run_that_loses_an_item_is_no_pass(pytester, run, stop):
    pytester.makepyfile(test_a="from fixtures.small import right")
    pytester.makeconftest(
        "import pytest\ndef pytest_runtest_setup(item):\n"
        f"    if item.name.endswith('-base'): {STOPS[stop]}"
    )
    result = run(*FEW)
    assert result.ret
    assert not Report.load(pytester.path / "report.json").passed
    result.stdout.fnmatch_lines(["COULD NOT JUDGE: the run ended before*"])


def test_a_stop_at_another_test_replaces_a_report_that_passed(pytester, run):
    pytester.makepyfile(test_a="def test_a(): assert 0", test_b="from fixtures.small import right")
    for more, passed in (([], True), (["-x"], False)):
        run(*FEW, *more)
        assert Report.load(pytester.path / "report.json").passed == passed


def test_an_explainer_without_items_is_no_pass_unless_pytest_deselects_them(pytester, run):
    pytester.makepyfile(test_a="from fixtures.small import right\ndef test_own(): pass")
    result = run(*FEW, "--shapcheck-select=xgboost")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["COULD NOT JUDGE: no item was selected for test_a.py::right*"])
    assert run(*FEW, "-k", "test_own").ret == 0


def test_a_green_run_is_short_and_lists_no_absent_interactions(pytester, run, xdist):
    pytester.makepyfile(test_a="from fixtures.small import truncated", test_b="def test_b(): pass")
    plain, quiet, verbose = run(*FEW), run(*FEW, "-q", *xdist), run(*FEW, "-v")
    assert 1 == len(ours(quiet)) < len(ours(plain)) <= 5
    assert plain.parseoutcomes() == quiet.parseoutcomes()
    assert "off-diagonals" not in verbose.stdout.str()
    assert "  . and" in ours(verbose)
    plain.stdout.fnmatch_lines(["test_b.py . *100%*"])
    assert "returned none" in str(Report.load(pytester.path / "report.json"))


def test_the_id_of_an_item_that_is_not_listed_still_selects_it(pytester, run):
    pytester.makepyfile(test_a="from fixtures.small import truncated")
    ids = [f"test_a.py::truncated::callable-and-{name}" for name in ("values", "off-diagonals")]
    run("--shapcheck", *ids).assert_outcomes(passed=1, skipped=1)


def test_a_failing_run_ends_on_its_findings(pytester, run):
    pytester.makepyfile(test_a="from fixtures.small import doubled, right")
    *_, name, headline, _, verdict = ours(run(*FEW))
    assert name == "fails test_a.py::doubled::callable-and-values"
    assert "2 times the truth" in headline
    assert verdict.startswith("FAILED: 1 finding")
