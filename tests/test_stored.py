"""Files that a release wrote must open whole in every later one. Never rewrite these samples."""

import json
from pathlib import Path

import pytest

import shapcheck
from fixtures import small
from shapcheck.contract.extras import installed
from shapcheck.contract.kinds import needs
from shapcheck.engine.baseline import BASELINE_FORMAT
from shapcheck.engine.saved import CASE_FORMAT

STORED = Path(__file__).parents[1] / "fixtures" / "stored"
REWRITERS = {
    "case": lambda path: CASE_FORMAT.dumps(CASE_FORMAT.load(path)),
    "baseline": lambda path: BASELINE_FORMAT.dumps(BASELINE_FORMAT.load(path)),
    "report": lambda path: shapcheck.Report.load(path).to_json(),
    "audit": lambda path: shapcheck.Report.load(path).to_json(),
}


def holds_all_of(new, old):
    """A later version may add fields."""
    if isinstance(old, dict):
        return all(name in new and holds_all_of(new[name], item) for name, item in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


@pytest.mark.parametrize("name", REWRITERS)
def test_version_1_opens_whole(name):
    path = STORED / f"{name}-1.json"
    old, new = json.loads(path.read_bytes()), json.loads(REWRITERS[name](path))
    assert old.pop("version") == 1
    assert holds_all_of(new, old)


def test_a_stored_case_still_tells_wrong_from_right():
    assert shapcheck.replay(STORED / "case-1.json").failures
    assert shapcheck.replay(STORED / "case-1.json", small.right).passed


@pytest.mark.parametrize(
    "entry", BASELINE_FORMAT.load(STORED / "baseline-1.json").entries, ids=lambda entry: entry.id
)
def test_every_kind_of_stored_model_still_builds(entry):
    frames = ["pandas"] if "dataframe" in entry.case.traits else []
    if not all(map(installed, [*needs(entry.case.model_class), *frames])):
        pytest.skip("its library is not installed")
    assert entry.case.truth().values.shape[:2] == entry.case.X.shape
