import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from fixtures import small
from shapcheck.engine.saved import CASE_FORMAT


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = shapcheck.check(small.nan_as_zero, select=["nan-rows", "values"])
    return Path(report.failures[0].failure.saved)


@pytest.fixture
def trap(tmp_path, monkeypatch):
    """The file that the module `trap` makes as it is imported. It offers every entry point."""
    (tmp_path / "trap.py").write_text("open('sprung', 'w').close()")
    (package := tmp_path / "trap-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: trap\nVersion: 1\n")
    groups = "explainers", "oracles", "scenarios", "checks"
    points = "".join(f"[shapcheck.{group}]\ntrap = trap:mine\n" for group in groups)
    (package / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "sprung"


def test_a_saved_case_replays_with_its_own_explainer_or_another(saved):
    assert not shapcheck.replay(saved).passed
    assert shapcheck.replay(saved, small.right).passed


def test_a_saved_case_runs_first_and_is_kept_once_it_passes(saved):
    seen = []

    def nan_as_zero(model, X, background):
        seen.append(X)
        return small.right(model, X, background)

    assert shapcheck.check(small.declare(nan_as_zero), select=["nan-rows", "values"]).passed
    assert np.array_equal(seen[0], CASE_FORMAT.load(saved).case.X, equal_nan=True)


def test_a_repeated_failure_is_saved_once(saved):
    shapcheck.check(small.nan_as_zero, select=["nan-rows", "values"])
    assert list(saved.parent.iterdir()) == [saved]


def test_an_explainer_is_not_given_a_case_that_it_declines(saved):
    declining = shapcheck.explainer(game="interventional", unsupported="nan")(small.right)
    with pytest.raises(shapcheck.UsageError, match="does not cover this case"):
        shapcheck.replay(saved, declining)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_reads_the_same(saved, encoding):
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=4), encoding, newline="\r\n")
    assert shapcheck.replay(saved).failures


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[]", "is not a shapcheck case"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "Upgrade shapcheck"),
        (lambda text: text.replace('"X"', '"Y"'), "lacks the field 'X'"),
        (lambda text: text.replace('"nan"', "null"), "cannot be None"),
        (lambda text: text.replace('"X": [[', '"X": [[1, '), r"with 2 columns"),
        (lambda text: text.replace('"Analytic"', '"Popen"'), "'model' cannot be"),
        (lambda text: text.replace('"feature": ', '"feature": 9'), "feature outside"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(saved, damage, message):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(shapcheck.UsageError, match=message):
        shapcheck.replay(saved)
    (result,) = shapcheck.check(small.nan_as_zero, select=["nan-rows", "values"]).results
    assert result.status == "error"
    assert saved.name in result.reason


def test_a_folder_that_cannot_be_written_costs_no_verdict(tmp_path):
    (tmp_path / "file").touch()
    report = shapcheck.check(small.doubled, select=["and", "values"], cases_dir=tmp_path / "file")
    assert report.failures[0].failure.saved is None


@pytest.mark.parametrize("name", ["trap.py::mine", "trap:mine", "shap.tree@trap", "trap"])
def test_a_file_has_no_explainer_imported(saved, trap, name):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"explainer": name}))
    with pytest.raises(shapcheck.UsageError, match=f"add: --explainer {name}"):
        shapcheck.replay(saved)
    assert shapcheck.replay(saved, small.nan_as_zero).failures
    assert not trap.exists()


@pytest.mark.parametrize("field", ["scenario", "check", "model"])
def test_a_file_has_no_extension_imported(saved, trap, field):
    data = json.loads(saved.read_text())
    if field == "model":
        data["case"]["model"] = {"type": "Foreign", "name": "trap"}
    else:
        data[field] = "trap"
    saved.write_text(json.dumps(data))
    with pytest.raises(shapcheck.UsageError, match="needs the extension trap"):
        shapcheck.replay(saved)
    assert not trap.exists()


@pytest.mark.parametrize(
    ("explainer", "check", "ending"),
    [
        ("shap.tree", "values", "a.json"),
        ("shap.tree", "theirs", "a.json --explainer shap.tree"),
        ("shap.tree@fork", "values", "a.json --explainer shap.tree@fork"),
        ("my file.py::mine", "values", "a.json --explainer 'my file.py::mine'"),
    ],
)
def test_the_replay_command_names_what_the_file_may_not_import(saved, explainer, check, ending):
    case = replace(CASE_FORMAT.load(saved), explainer=explainer, check=check)
    assert case.command("a.json") == f"shapcheck replay {ending}"


def test_a_name_of_many_bytes_gets_a_folder(tmp_path):
    for wrong in (replace(small.doubled, name="語" * count) for count in (99, 300)):
        report = shapcheck.check(wrong, select=["and", "values"], cases_dir=tmp_path)
        assert Path(report.failures[0].failure.saved).is_file()
