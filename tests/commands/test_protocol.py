"""A command as an explainer: what crosses the protocol, and each door that takes one."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from shapcheck import UsageError, cli


def check(explainer, *select):
    return shapcheck.check(explainer, profile="quick", select=select, cases_dir=None)


def passed(report):
    assert report, report
    return {each.scenario for each in report.results if each.status == "passed"}


def test_a_right_command_passes_in_one_process_after_the_one_that_names_its_arguments(children):
    mine = children.declare(
        "right", "background_weights", "link", "groups", models="multi_output_callable"
    )
    assert children.started == []
    hazards = {"nan-rows", "small-shapes", "background-weights", "link", "groups"}
    assert passed(check(mine, "values", "base", "dataframes", "float32", *hazards)) == hazards
    assert len(children.started) == 2


def test_it_gets_trees_as_a_table(children):
    mine = children.declare("right", game="path_dependent", models="ensemble")
    hazards = {"nan-rows", "ties-rows", "several-outputs"}
    assert passed(check(mine, "values", *hazards)) == hazards


def test_a_seed_fits_32_bits_and_an_unset_argument_is_left_out(children):
    mine = children.declare("echo", "seed", "budget", "link", "interactions", sampling=True)
    with pytest.raises(shapcheck.Unsupported) as echo:
        mine(X=[[0]], seed=np.int64(2**31 + 4), budget=np.int64(9), link=None, interactions=True)
    mine.function.stop()
    assert json.loads(str(echo.value)) == {"seed": 5, "budget": 9, "link": None, "interactions": 1}


@pytest.mark.parametrize(("mode", "is_right"), [("right", True), ("banzhaf", False)])
def test_an_audit_calls_the_users_model_back(children, mode, is_right):
    X, background = np.random.default_rng(0).normal(size=(2, 3, 3)).astype(np.float32)
    mine = children.declare(mode)
    report = shapcheck.audit(lambda X: X.prod(axis=1), X, background, explainer=mine, search=False)
    assert bool(report) == is_right
    assert ("Banzhaf" in str(report)) != is_right


def test_a_failure_has_a_baseline_a_case_and_a_regression_test(children, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("banzhaf_command.py").write_text(children.source("banzhaf"))
    run = ["run", "banzhaf_command:mine", "--profile=quick", "--select=many-way", "--select=values"]
    assert cli.main([*run, "--baseline", "known.json", "--update-baseline"]) == 0
    assert cli.main([*run, "--baseline", "known.json"]) == 0
    mine = sys.modules["banzhaf_command"].mine

    shapcheck.check(mine, profile="quick", select=["many-way", "values"]).save("report.json")
    (result,) = shapcheck.Report.load("report.json").results
    assert result.failure.is_program
    assert "Banzhaf" in result.failure.cause
    assert not shapcheck.replay(result.failure.saved, mine)
    before = children.started
    with pytest.raises(UsageError, match="a case file never starts one"):
        shapcheck.replay(result.failure.saved)
    assert children.started == before

    Path("regression.py").write_text(result.failure.test)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        runpy.run_path("regression.py")["test_values"]()
    mine.function.stop()


def test_a_regression_test_declares_a_command_that_it_cannot_import(children, tmp_path):
    (result,) = check(children.declare("banzhaf"), "many-way", "values").results
    (tmp_path / "regression.py").write_text(result.failure.test.replace("'banzhaf'", "'right'"))
    names = runpy.run_path(str(tmp_path / "regression.py"))
    names["test_values"]()
    names["explainer"].function.stop()
    assert len(children.started) == 3


def test_pytest_finds_the_script_beside_the_declaring_file(children, pytester):
    folder = pytester.mkdir("checks")
    shutil.copy(children.argv()[-1], folder / "mine.py")
    source = children.source("right").replace(children.argv()[-1], "mine.py")
    (folder / "test_command.py").write_text(source)
    selection = ["--shapcheck-select=and", "--shapcheck-select=values"]
    pytester.runpytest_inprocess("--shapcheck", *selection).assert_outcomes(passed=1)


def test_a_path_from_the_current_folder_outlasts_a_change_of_folder(
    children, tmp_path, monkeypatch
):
    monkeypatch.chdir(Path(__file__).parents[1])
    mine = shapcheck.command([sys.executable, "commands/child.py", "right"], game="interventional")
    monkeypatch.chdir(tmp_path)
    assert mine.name == "child"
    assert passed(check(mine, "and", "values")) == {"and"}


@pytest.mark.parametrize(
    ("argv", "options", "message"),
    [
        ("Rscript mine.R", {}, "as a list"),
        ([], {}, "as a list"),
        (["mine"], {"models": "xgboost"}, 'use models="ensemble"'),
        (["mine"], {"supported": "pd_na"}, "only float64 matrices"),
        (["mine"], {"max_feature": 3}, "Did you mean 'max_features'"),
    ],
)
def test_a_wrong_declaration_is_refused(argv, options, message):
    with pytest.raises(UsageError, match=message):
        shapcheck.command(argv, game="interventional", **options)


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        (["unstartable"], {}, "(?s)did not start.*status 1.*no package called 'mine'"),
        (["newer"], {}, "it speaks version 2, and this shapcheck speaks version 1"),
        (["right", "weights"], {}, "cannot supply the argument 'weights'"),
        (["right"], {"sampling": True}, "must take `seed` and `budget`"),
    ],
)
def test_a_program_that_cannot_be_used_is_one_error(children, words, options, message):
    with pytest.raises(UsageError, match=message):
        check(children.declare(*words, **options))
    assert len(children.started) == 1


def test_a_missing_program_is_one_error_and_no_shell_reads_its_name(children, tmp_path):
    mine = shapcheck.command([f"touch {tmp_path}/made"], game="interventional")
    with pytest.raises(UsageError, match="was not found"):
        check(mine)
    assert not (tmp_path / "made").exists()
