import json
import os
from dataclasses import replace

import numpy as np
import pytest

import shapcheck
from fixtures import small
from shapcheck.api.checking import run_targets
from shapcheck.api.suite_run import Outputs
from shapcheck.contract.codec import encode
from shapcheck.engine.baseline import BASELINE_FORMAT
from shapcheck.engine.config import RunConfig
from shapcheck.runners.targets import Target

SELECT = ("nan-rows", "many-background-rows", "values", "base")
NAN = "mine::callable-nan-rows-values"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


@pytest.fixture
def run(path):
    def run(explainer, select=SELECT, update=False, **options):
        settings = RunConfig(select=select, isolate=False, cases_dir=None, **options)
        return run_targets([Target("mine", explainer)], settings, Outputs(path, update))

    assert run(small.nan_as_zero, update=True).passed
    return run


def known(path):
    return BASELINE_FORMAT.load(path).by_id


def on_nan(change):
    """Right, but for `change(values, X)` where a row has a missing value."""

    def explain(model, X, background):
        values, base, _ = small.right(model, X, background)
        return change(values, X) if np.isnan(X).any() else values, base

    return small.declare(explain)


def refuse(*_):
    raise shapcheck.Unsupported("broken")


def throw(error):
    def change(*_):
        raise error

    return change


def bent(values, _):
    """A fault that no known cause fits."""
    return values + 0.01 * np.sin(7 * values + np.arange(values.shape[1]))


@pytest.mark.parametrize("options", [{}, {"profile": "quick"}, {"profile": "thorough", "seed": 5}])
def test_a_known_failure_is_green_in_every_profile_and_seed(run, options):
    select = ("nan-rows", "many-background-rows", "values")
    both = small.declare(lambda model, X, background: on_nan(bent)(model, X, background[:100]))
    run(both, select, update=True, profile="quick", seed=3)
    report = run(both, select, **options)
    assert report.passed
    assert [result.status for result in report.results] == ["known", "known"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda v, _: 1.01 * v, lambda v, _: -1000 * v[:, ::-1]),
        (lambda v, _: 1.01 * v, lambda v, _: 1.02 * v),
        (lambda v, _: 1.01 * v, lambda v, _: 0.99 * v),
        (lambda v, _: 1.01 * v, lambda v, X: v * (1.01 if len(X) != 3 else 5)),
        (bent, lambda v, X: bent(bent(v, X), X)),
        (bent, lambda v, X: v * np.nan),
        (throw(KeyError()), throw(TypeError())),
    ],
)
def test_a_known_item_that_fails_otherwise_is_red(run, before, after):
    select = ("nan-rows", "values", "runs")
    run(on_nan(before), select, update=True)
    assert run(on_nan(before), select).passed
    report = run(on_nan(after), select)
    assert [result.change for result in report.failures] == ["differs"]
    assert "with a different failure" in str(report)


def test_rounding_and_a_partial_fix_of_a_diagnosed_cause_stay_green(run):
    run(on_nan(lambda v, _: 2 * v), update=True)
    assert run(on_nan(lambda v, _: 2 * v.astype(np.float32))).passed
    assert run(on_nan(lambda v, X: v if len(X) == 3 else 2 * v)).passed


def test_a_known_cause_with_another_factor_is_red(run):
    run(on_nan(lambda v, _: 2 * v), update=True)
    assert run(on_nan(lambda v, _: 3 * v)).failures


@pytest.mark.parametrize("version", [2, 3])
def test_a_cause_is_matched_by_key_whatever_its_wording(run, path, version):
    """The fault has moved, so that only its cause can excuse it."""
    run(on_nan(lambda v, _: -v), update=True)
    data = json.loads(path.read_text())
    (entry,) = (each for each in data["entries"] if each["cause_key"] == "sign-flipped")
    for line in entry["items"]:
        line["symptoms"] = " ".join("99" for _ in line["symptoms"].split())
    entry["cause"] = "Some other words."
    if version == 2:
        # Version 2 had no key, and used this sentence as the group too.
        del entry["cause_key"]
        released = "The sign is flipped, as for the other class of a binary model."
        entry["cause"] = entry["group"] = released
    path.write_text(json.dumps(data | {"version": version}))
    assert run(on_nan(lambda v, _: -v)).passed
    assert run(on_nan(lambda v, _: 2 * v)).failures
    run(on_nan(lambda v, _: -v), update=True)
    assert [each.cause_key for each in BASELINE_FORMAT.load(path).entries] == ["sign-flipped"]


def test_numbers_that_vary_from_call_to_call_stay_known(run):
    noisy = on_nan(lambda v, _: v + 1 + np.frombuffer(os.urandom(v.size), "u1").reshape(v.shape))
    run(noisy, update=True)
    assert run(noisy).passed


@pytest.mark.parametrize("slide", [refuse, throw(KeyError())])
def test_a_known_case_without_an_answer_is_no_fix_until_an_update(run, path, slide):
    report = run(on_nan(slide))
    assert (report.passed, report.failures) == (False, [])
    assert "COULD NOT JUDGE: the baseline has a verdict on 2 items" in str(report)
    assert run(on_nan(slide), update=True).passed
    assert not known(path)


def test_a_known_item_that_is_declared_out_of_scope_is_green_and_then_removed(run, path):
    declared = replace(small.nan_as_zero, unsupported=frozenset({"nan"}))
    report = run(declared)
    assert report.passed
    assert "stale" in report.run.notes[0]
    run(declared, update=True)
    assert not known(path)


def refusing(when):
    def explain(model, X, background):
        return refuse() if when(X) else small.right(model, X, background)

    return small.declare(explain)


def lost(report):
    return {result.name for result in report.results if result.change == "unanswered"}


@pytest.mark.parametrize(
    ("after", "item"),
    [
        (refusing(lambda X: np.isnan(X).any()), "nan-rows-values"),
        (refusing(lambda X: len(X) > 100), "many-rows-values"),
        (refusing(lambda X: np.isnan(X).all(axis=1).any()), "nan-rows-values"),
        (on_nan(throw(KeyError())), "nan-rows-values"),
        (
            small.declare(lambda model, X, background: small.right(model, X, background)[0]),
            "and-base",
        ),
        (on_nan(lambda v, _: v), "and-off-diagonals"),
        (replace(small.right, unsupported=frozenset({"nan"})), "nan-rows-values"),
    ],
)
def test_a_pass_that_is_no_longer_judged_is_red_until_an_update(run, path, after, item):
    scenario = item.removesuffix("-diagonals").rpartition("-")[0]
    select = ("and", scenario, "values", "base", "off-diagonals")
    path.unlink()
    run(small.right, select, update=True, profile="quick")
    assert run(small.right, select, profile="quick").passed
    report = run(after, select, profile="quick")
    assert (report.passed, report.failures) == (False, [])
    assert f"callable-{item}" in lost(report)
    assert run(after, select, update=True, profile="quick").passed
    assert run(after, select, profile="quick").passed


def test_a_pass_on_a_model_that_is_no_longer_claimed_is_red_until_an_update(run, path):
    zeros = shapcheck.explainer(
        game="interventional", models=["callable", "multi_output_callable"]
    )(lambda model, X: np.zeros(X.shape + model(X).shape[1:]))
    select, fewer = ("ordinary", "runs"), replace(zeros, models=("callable",))
    run(zeros, select, update=True, profile="quick")
    assert lost(run(fewer, select, profile="quick")) == {"multi_output_callable-ordinary-runs"}
    assert run(fewer, (*select, "callable"), profile="quick").passed
    run(fewer, select, update=True, profile="quick")
    assert run(fewer, select, profile="quick").passed


def test_a_refusal_of_cases_that_were_not_recorded_is_no_change(run):
    seen = set()
    run(refusing(lambda X: seen.add(X.tobytes())), update=True, profile="quick")
    picky = refusing(lambda X: X.tobytes() not in seen and np.isnan(X).any())
    report = run(picky, seed=4)
    assert any(result.refused for result in report.results)
    assert report.passed
    assert lost(run(refusing(lambda X: np.isnan(X).any()), seed=4))


def test_a_run_says_when_its_profile_or_seed_is_not_that_of_the_baseline(run):
    assert run(small.nan_as_zero).run.notes == ()
    for options in ({"profile": "quick"}, {"seed": 3}):
        (note,) = run(small.nan_as_zero, **options).run.notes
        assert note.startswith("The baseline was recorded with profile default, seed 0")
    run(small.nan_as_zero, update=True, profile="quick")
    assert run(small.nan_as_zero, profile="quick").run.notes == ()


def test_passes_outside_the_selection_are_neither_lost_nor_removed(run, path):
    before = BASELINE_FORMAT.load(path).passes
    assert run(small.nan_as_zero, ("nan-rows", "values")).passed
    run(small.nan_as_zero, ("nan-rows", "values"), update=True)
    assert BASELINE_FORMAT.load(path).passes == before != {}


def test_a_baseline_without_passes_opens_and_asks_for_an_update(run, path):
    data = json.loads(path.read_text())
    del data["recordings"]
    path.write_text(json.dumps(data))
    report = run(small.nan_as_zero)
    assert report.passed
    assert "does not record which items of mine pass" in report.run.notes[0]


def test_a_fault_outside_the_standard_cases_keeps_its_own_case(run, path):
    seen = set()
    run(on_nan(lambda v, X: seen.add(X.tobytes()) or v), update=True)
    rare = on_nan(lambda v, X: v if X.tobytes() in seen else bent(v, X))
    run(rare, update=True, seed=9)
    assert known(path)[NAN].symptom.position is None
    assert {r.id: r.status for r in run(rare, profile="quick").results}[NAN] == "known"


def test_one_fault_is_one_small_entry(run, path):
    path.unlink()
    report = run(small.doubled, ("*-rows", "*-background", "and", "or"), True, profile="quick")
    (entry,) = BASELINE_FORMAT.load(path).entries
    assert len(entry.symptoms) == report.run.counts()["known"] > 25
    assert (len(entry.cases), entry.cases[0].case.X.shape) == (1, (1, 2))
    assert path.stat().st_size < 2000 + 30 * len(entry.symptoms)


def test_version_1_is_held_to_its_cause_and_updated_with_its_reasons(run, path):
    select = ("nan-rows", "values", "efficiency")
    path.write_text('{"format": "shapcheck-baseline", "version": 1, "entries": []}')
    failures = run(old := on_nan(lambda v, _: 1.01 * v), select).failures
    entries = [
        {"type": "Entry", "id": result.id, "reason": reason}
        | {"group": "multiple"}
        | {"cause": "The output is on another scale: the values are 1.01 times the truth."}
        | {name: encode(result.failure)[name] for name in ("seed", "case")}
        for result, reason in zip(failures, ["Ticket 7", "Ticket 8"], strict=True)
    ]
    path.write_text(json.dumps({"format": "shapcheck-baseline", "version": 1, "entries": entries}))
    assert [result.reason for result in run(old, select).results] == ["Ticket 7", "Ticket 8"]
    assert run(on_nan(lambda v, _: 1000 - v[:, ::-1]), select).failures
    assert not run(on_nan(refuse), select).passed
    run(old, select, update=True)
    (entry,) = BASELINE_FORMAT.load(path).entries
    assert (entry.reason, len(entry.cases)) == ("Ticket 7 | Ticket 8", 1)


@pytest.mark.parametrize("symptoms", ["", "1 2", "nan", "1@-1", "1@x"])
def test_damaged_symptoms_are_refused(run, path, symptoms):
    data = json.loads(path.read_text())
    data["entries"][0]["items"][0]["symptoms"] = symptoms
    path.write_text(json.dumps(data))
    with pytest.raises(shapcheck.UsageError, match="is damaged"):
        run(small.right)


def test_a_known_fault_does_not_excuse_a_new_one(run):
    both = small.declare(lambda model, X, background: small.nan_as_zero(model, X, background[:100]))
    assert {result.scenario for result in run(both).failures} == {"many-background-rows"}


def test_another_fault_in_a_known_item_is_red_once_the_old_one_is_mended(run):
    def other(model, X, background):
        return (small.right if len(X) == 1 else small.doubled)(model, X, background)

    assert NAN in [result.id for result in run(small.declare(other)).failures]


def test_fixed_and_stale_entries_are_reported_and_then_removed(run, path):
    data = json.loads(path.read_text())
    lines = data["entries"][0]["items"]
    lines.append({**lines[0], "scenarios": ["gone"]})
    path.write_text(json.dumps(data))
    report = run(small.right)
    assert report.passed
    fixed, stale = report.run.notes
    assert ("fixed" in fixed, NAN in fixed, "callable-gone-values" in stale) == (True,) * 3
    run(small.right, update=True)
    assert not known(path)


def test_an_update_keeps_reasons_and_unvisited_entries(run, path):
    path.write_text(path.read_text().replace('"reason": "', '"reason": "Ünser Ticket 7. '), "utf-8")
    before = encode(known(path)[NAN].finding)
    run(small.truncated, select=("many-background-rows", "values"), update=True)
    assert encode(known(path)[NAN].finding) == before
    assert len(known(path)) == 2
    run(small.doubled, select=("nan-rows", "values"), update=True)
    assert known(path)[NAN].finding.reason.startswith("Ünser Ticket 7.")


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
