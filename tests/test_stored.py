"""Files that a release wrote must open whole in every later one. Never rewrite these samples."""

import ast
import json
from dataclasses import dataclass, make_dataclass
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from fixtures import small
from fixtures.mutants import WRONG
from shapcheck.cli import main
from shapcheck.contract.codec import decode, encode, stored_as
from shapcheck.contract.kinds import needs
from shapcheck.engine.baseline import BASELINE_FORMAT, Baseline
from shapcheck.engine.results import Unexplained
from shapcheck.engine.saved import CASE_FORMAT

STORED = Path(__file__).parents[1] / "fixtures" / "stored"
REWRITERS = {
    "case": lambda path: CASE_FORMAT.dumps(CASE_FORMAT.load(path)),
    "baseline": lambda path: BASELINE_FORMAT.dumps(BASELINE_FORMAT.load(path)),
    "report": lambda path: shapcheck.Report.load(path).to_json(),
    "audit": lambda path: shapcheck.Report.load(path).to_json(),
}


def by_item(baseline):
    """The facts of a baseline after it was written and read again, laid out as in version 1."""
    entries = [
        {**encode(known.finding), **encode(known.case), "type": "Entry", "id": item_id}
        for item_id, known in sorted(decode(Baseline, encode(baseline)).by_id.items())
    ]
    return {"format": "shapcheck-baseline", "entries": entries}


def as_outcome(result):
    """A result of an audit, laid out as in versions 1 and 2."""
    failure = result["failure"] or {"fault": None, "cause": None, "remedy": "", "excerpt": None}
    fault, example = failure["fault"], failure["excerpt"]
    if example:
        numbers = fault["mismatch"] or {"expected": [], "actual": [], "axes": []}
        cells = dict(enumerate(example["row"])) if numbers["axes"] == ["feature"] else {}
        entries = [
            {"type": "Entry", "name": name, "given": cells.get(at, "")}
            | {side: numbers[side][at] for side in ("expected", "actual")}
            | {"is_wrong": at in example["wrong"]}
            for at, name in enumerate(example["numbers"])
        ]
        example = example | {"type": "Example", "entries": entries}
    old = {"type": "Outcome", "name": result["scenario"], "example": example}
    return result | failure | old | {"fault": fault and fault | {"mismatch": None}}


def holds_all_of(new, old):
    """A later version may add fields."""
    if isinstance(old, dict):
        return all(name in new and holds_all_of(new[name], item) for name, item in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


# The extension's case opens only beside its package, in test_extension.py.
SAMPLES = sorted({path.name for path in STORED.iterdir()} - {"case-1-extension.json"})


@pytest.mark.parametrize("name", SAMPLES)
def test_a_released_file_opens_whole(name):
    kind, version = Path(name).stem.split("-")[:2]
    old, new = json.loads((STORED / name).read_bytes()), json.loads(REWRITERS[kind](STORED / name))
    if name.startswith("baseline-1"):
        new = by_item(BASELINE_FORMAT.load(STORED / name))
    if kind == "audit":
        new |= {"own": as_outcome(new["own"]), "generated": list(map(as_outcome, new["generated"]))}
    assert old.pop("version") == int(version)
    assert holds_all_of(new, old)


@pytest.mark.parametrize(
    ("name", "verdict", "shown"),
    [
        ("audit-2-passed", "PASSED", "57 generated ones"),
        ("audit-2-generated", "FAILED", "not on generated rows"),
        ("audit-2-reference", "PASSED", "by a sampled reference, which detects errors above 9.3%"),
        ("audit-2-sampler", "PASSED", "typically 6.2%"),
        ("audit-2-stored", "FAILED", "L007"),
        ("audit-2-unjudged", "COULD NOT JUDGE", "probability"),
        ("report-2", "FAILED", "The categories are misrouted"),
        ("report-2-known", "PASSED", "known"),
    ],
)
def test_a_released_report_keeps_its_verdict_and_its_page(name, verdict, shown):
    report = shapcheck.Report.load(STORED / f"{name}.json")
    assert (report.passed, bool(report.failures)) == (verdict == "PASSED", verdict == "FAILED")
    assert verdict in str(report)
    assert shown in report.to_html()


def test_what_version_1_kept_as_text_becomes_fields():
    entries = BASELINE_FORMAT.load(STORED / "baseline-1-faults.json").entries
    assert [entry.kind for entry in entries] == ["crashed", "raised", "wrong"]
    report = shapcheck.Report.load(STORED / "report-1-faults.json")
    (found,) = {r.failure.unexplained for r in report.results if r.failure} - {None}
    assert found == entries[-1].unexplained == Unexplained("values", "nan in callable")


def test_a_tag_outlives_a_rename_and_a_field_with_a_default_may_be_absent():
    @stored_as("Before")
    @dataclass
    class After:
        size: int
        added: tuple[int, ...] = (1,)

    assert encode(After(2))["type"] == "Before"
    assert decode(After, {"type": "Before", "size": 2}) == After(2)
    with pytest.raises(ValueError, match="lacks the field 'size'"):
        decode(After, {"type": "Before"})
    with pytest.raises(TypeError, match="no `stored_as` tag"):
        encode(make_dataclass("Untagged", [])())


def test_a_stored_case_still_tells_wrong_from_right():
    assert shapcheck.replay(STORED / "case-1.json").failures
    assert shapcheck.replay(STORED / "case-1.json", small.right).passed


@pytest.mark.parametrize(
    "known", BASELINE_FORMAT.load(STORED / "baseline-1.json").by_id.values(), ids=lambda k: k.id
)
def test_every_kind_of_stored_model_still_builds(known):
    entry = known.case
    frames = ["pandas"] if "dataframe" in entry.case.traits else []
    for library in (*needs(entry.case.model_class), *frames):
        pytest.importorskip(library)
    assert entry.case.truth().values.shape[:2] == entry.case.X.shape


@shapcheck.explainer(game="path_dependent", models="ensemble")
def zeros(model, X):
    return np.zeros(X.shape)


OF_SCENARIO = {
    "white-space": WRONG["words_joined_by_spaces"],
    "rule-of-colours": WRONG["superpixels_left_out"],
    "nan-rows": zeros,
}


@pytest.mark.parametrize("scenario", OF_SCENARIO)
def test_the_files_of_texts_images_and_node_tables_open_again(scenario, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(small, "mine", OF_SCENARIO[scenario], raising=False)
    run = ["run", "fixtures.small:mine", "--in-process", "--profile=quick", "--select=values"]
    run.append(f"--select={scenario}")
    assert main([*run, "--json", "report.json"]) == 1
    assert main([*run, "--baseline", "known.json", "--update-baseline"]) == 0
    assert main([*run, "--baseline", "known.json"]) == 0
    case = next(tmp_path.glob(".shapcheck/**/*.json"))
    assert shapcheck.replay(case, small.mine).failures
    for kind, path in {"case": case, "baseline": "known.json", "report": "report.json"}.items():
        assert json.loads(REWRITERS[kind](Path(path))) == json.loads(Path(path).read_bytes())


def edited_case(scenario, folder, edit):
    explainer, select = OF_SCENARIO[scenario], [scenario, "values"]
    (result,) = shapcheck.check(explainer, select=select, profile="quick", cases_dir=folder).results
    path = Path(result.failure.saved)
    saved = json.loads(path.read_bytes())
    saved["case"]["model"] |= edit(saved["case"]["model"])
    path.write_text(json.dumps(saved))
    return path


def test_the_text_in_a_case_stays_text_in_its_regression_test(tmp_path):
    def quotes(model):
        return {"pieces": [f'"""\'{at}\ncode=1\n#{{}}\\' for at in range(len(model["pieces"]))]}

    path = edited_case("white-space", tmp_path, quotes)
    (result,) = shapcheck.replay(path, OF_SCENARIO["white-space"]).results
    nodes = ast.walk(ast.parse(result.failure.test))
    assert "code=1" in result.failure.test
    assert "code" not in {node.id for node in nodes if isinstance(node, ast.Name)}


@pytest.mark.parametrize(("field", "numbers"), [("factor", []), ("factor", [0]), ("segment", [0])])
def test_a_damaged_image_case_is_refused(field, numbers, tmp_path):
    path = edited_case("rule-of-colours", tmp_path, lambda _: {f"{field}s": numbers})
    with pytest.raises(shapcheck.UsageError, match=field):
        shapcheck.replay(path, OF_SCENARIO["rule-of-colours"])
