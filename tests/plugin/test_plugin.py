"""Real pytest runs, each in its own process and folder."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest

FEW = ["--shapcheck-select=and", "--shapcheck-select=values", "--shapcheck-select=base"]
RIGHT, WRONG = "fixtures.small:right", "fixtures.small:doubled"


def failed_ids(result):
    return re.findall(r"^FAILED (\S+)", result.stdout.str(), re.MULTILINE)


def test_without_the_flag_nothing_is_added_or_imported(pytester, run):
    pytester.makepyfile(
        """
        import sys, shapcheck

        mine = shapcheck.explainer(game="interventional")(lambda X: X)

        def test_light():
            assert not {"numpy", "hypothesis"} & sys.modules.keys()
        """
    )
    run().assert_outcomes(passed=1)


def test_the_flag_adds_items_beside_the_users_tests(pytester, run):
    pytester.makepyfile(
        test_a="from fixtures.small import right\ndef test_own(): pass",
        test_b="from fixtures.small import right",
    )
    result = run("--shapcheck", *FEW)
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*= shapcheck =*", "test_a.py::right: 2 passed", "PASSED*"])
    run("--shapcheck", "-m", "shapcheck", "-k", "base", *FEW).assert_outcomes(
        passed=1, deselected=2
    )


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_root_and_nested_conftests_are_found_and_their_ids_run_again(pytester, run, mode):
    pytester.makeini(f"[pytest]\ntestpaths = tests\naddopts = --import-mode={mode}")
    pytester.makeconftest("from fixtures.small import right")
    pytester.makepyfile(**{"tests/deep/conftest": "from fixtures.small import doubled"})
    result = run("--shapcheck", *FEW)
    result.assert_outcomes(passed=3, failed=1)
    assert failed_ids(result) == ["tests/deep/conftest.py::doubled::callable-and-values"]
    run("--shapcheck", *failed_ids(result)).assert_outcomes(failed=1)


def test_a_named_explainer_runs_in_an_empty_folder_and_again(pytester, run):
    result = run("--shapcheck", "--shapcheck-explainer", WRONG, "--junitxml=out.xml", *FEW)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["  cause *", "  expected *", "  replay *"])
    result.stdout.no_re_match_line(r".*shapcheck/\w+/\w+\.py")
    (failure,) = ElementTree.parse(pytester.path / "out.xml").iter("failure")
    assert "2 times the truth" in failure.text
    again = run("--shapcheck", "--shapcheck-explainer", WRONG, "--lf", *FEW)
    assert failed_ids(again) == failed_ids(result)
    assert "passed" not in again.parseoutcomes()
    run(*failed_ids(result)).assert_outcomes(failed=1)


def test_one_bug_is_shown_once_and_x_stops_at_it(run):
    arguments = ["--shapcheck-explainer", WRONG, "--shapcheck-select=or", *FEW]
    result = run(*arguments)
    result.assert_outcomes(passed=2, failed=2)
    assert len(failed_ids(result)) == 1
    result.stdout.fnmatch_lines(["*Also fails: 1 more item *"])
    run("-x", *arguments).assert_outcomes(failed=1)


def test_xdist_gives_the_same_verdicts_and_baseline(pytester, run, xdist):
    arguments = ["--shapcheck-explainer", WRONG, "--shapcheck-select=nan-*", *FEW]
    verdicts = []
    for more in ([], xdist):
        assert run(*arguments, "--shapcheck-json=out.json", *more).ret == 1
        results = json.loads((pytester.path / "out.json").read_text())["results"]
        verdicts.append([(r["scenario"], r["check"], r["status"]) for r in results])
    assert verdicts[0] == verdicts[1]
    arguments.append("--shapcheck-baseline=known.json")
    assert run(*arguments, "--shapcheck-update-baseline", *xdist).ret == 0
    run(*arguments).assert_outcomes(passed=3, xfailed=3)


def test_settings_come_from_pyproject_and_the_command_line_wins(pytester, run):
    pytester.makepyprojecttoml(
        f"""
        [tool.pytest.ini_options]
        shapcheck_explainer = ["{RIGHT}"]
        shapcheck_select = ["and", "values"]
        shapcheck_profile = "quick"
        shapcheck_seed = 7
        """
    )
    result = run("--shapcheck", "--shapcheck-seed=0")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["PASSED (profile quick, seed 0)"])


def test_nothing_checked_is_a_failure(run):
    result = run("--shapcheck-explainer", "fixtures.small:refusing", *FEW)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["COULD NOT JUDGE: nothing was checked*"])


def test_no_explainer_is_a_usage_error_with_an_example(run, xdist):
    for more in ([], xdist):
        result = run("--shapcheck", *more)
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        assert "@shapcheck.explainer(" in result.stdout.str() + result.stderr.str()


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--shapcheck-explainer=shap.tre", "*Did you mean 'shap.tree'*"),
        ("--shapcheck-explainer=broken:mine", "*broken does not import: ZeroDivisionError*line 1*"),
        ("--shapcheck-seed=one", "*seed must be an integer*"),
    ],
)
def test_bad_input_gets_one_message(pytester, run, argument, message):
    pytester.makepyfile(broken="1 / 0")
    result = run("--shapcheck", argument)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])
    assert "Traceback" not in result.stderr.str()


def test_pdb_opens_inside_the_explainer(pytester, run):
    pytester.makepyfile(
        """
        import shapcheck

        @shapcheck.explainer(game="interventional")
        def mine(X):
            secret = 6 * 7
            raise KeyError("here")
        """
    )
    command = sys.executable, "-m", "pytest", "--shapcheck", "--pdb", "-x"
    pytester.run(*command, stdin=b"p secret + 1000\nq\n").stdout.fnmatch_lines(["*1042*"])


def test_the_worked_example_is_green(pytester, run, pytestconfig):
    pytester.makepyfile(example=(pytestconfig.rootpath / "examples/brute_force.py").read_text())
    result = run("--shapcheck", "example.py")
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] > 400
