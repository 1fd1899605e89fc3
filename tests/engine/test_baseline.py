import json

import pytest

import shapcheck
from fixtures import small
from shapcheck.api.checking import run_targets
from shapcheck.api.outputs import Outputs
from shapcheck.engine.settings import Settings
from shapcheck.runners.targets import Target

SELECT = ("nan-rows", "many-background-rows", "values", "base")
NAN = "mine::callable-nan-rows-values"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


@pytest.fixture
def run(path):
    def run(explainer, select=SELECT, update=False):
        settings = Settings(select=select, isolate=False, cases_dir=None)
        return run_targets([Target("mine", explainer)], settings, Outputs(path, update))

    assert run(small.nan_as_zero, update=True).passed
    return run


def entries(path):
    return {entry["id"]: entry for entry in json.loads(path.read_text())["entries"]}


def test_a_known_failure_is_green_and_takes_one_call(run):
    calls = []

    def counted(model, X, background):
        calls.append(X)
        return small.nan_as_zero(model, X, background)

    report = run(small.declare(counted), select=("nan-rows", "values"))
    assert report.passed
    assert [result.status for result in report.results] == ["known"]
    assert len(calls) == 1


def test_a_known_fault_does_not_excuse_a_new_one(run):
    both = small.declare(lambda model, X, background: small.nan_as_zero(model, X, background[:100]))
    assert {result.scenario for result in run(both).failures} == {"many-background-rows"}


def test_another_fault_in_a_known_item_is_red_once_the_old_one_is_mended(run):
    def other(model, X, background):
        return (small.right if len(X) == 1 else small.doubled)(model, X, background)

    assert NAN in [result.id for result in run(small.declare(other)).failures]


def test_fixed_and_stale_entries_are_reported_and_then_removed(run, path):
    data = json.loads(path.read_text())
    data["entries"].append({**data["entries"][0], "id": "mine::callable-gone-values"})
    path.write_text(json.dumps(data))
    report = run(small.right)
    assert report.passed
    fixed, stale = report.run.notes
    assert ("fixed" in fixed, NAN in fixed, "callable-gone-values" in stale) == (True,) * 3
    run(small.right, update=True)
    assert not entries(path)


def test_an_update_keeps_reasons_and_unvisited_entries(run, path):
    path.write_text(path.read_text().replace('"reason": "', '"reason": "Ünser Ticket 7. '), "utf-8")
    before = entries(path)
    run(small.truncated, select=("many-background-rows", "values"), update=True)
    assert entries(path)[NAN] == before[NAN]
    assert len(entries(path)) == 2
    run(small.doubled, select=("nan-rows", "values"), update=True)
    assert entries(path)[NAN]["reason"].startswith("Ünser Ticket 7.")


def test_an_update_with_no_news_changes_no_byte(run, path):
    before = path.read_bytes()
    run(small.nan_as_zero, update=True)
    assert path.read_bytes() == before


def test_an_update_that_fails_leaves_the_old_file(run, path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("os.replace", full)
    with pytest.raises(shapcheck.UsageError, match="No space left"):
        run(small.right, update=True)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_damaged_baseline_is_never_overwritten(run, path):
    path.write_text("<<<<<<< HEAD")
    with pytest.raises(shapcheck.UsageError, match="is damaged"):
        run(small.right, update=True)
    assert path.read_text() == "<<<<<<< HEAD"


def test_a_missing_baseline_is_an_error(run, path):
    path.unlink()
    with pytest.raises(shapcheck.UsageError, match="does not exist"):
        run(small.right)
