import json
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
    with pytest.raises(shapcheck.UsageError, match="does not claim this case"):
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
        (lambda text: text.replace('"X": [[', '"X": [[1, '), r"must be \(n, 2\)"),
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
