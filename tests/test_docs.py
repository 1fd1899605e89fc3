"""The docs' examples run, their links lead somewhere, and their catalogue is complete."""

import re
from pathlib import Path

import pytest

from shapcheck import adapters
from shapcheck.checks import CHECKS
from shapcheck.contract.explainer import TRAITS
from shapcheck.contract.extras import installed
from shapcheck.contract.options import OPTIONS
from shapcheck.scenarios import SCENARIOS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXTRAS = ("shap", "xgboost", "lightgbm", "sklearn", "catboost", "matplotlib", "pandas")


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    if not all(map(installed, EXTRAS)):
        pytest.skip("the examples use the extras")
    if page.name == "networks.md":
        pytest.skip("tests/networks runs them where torch is installed")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/catalogue.md", [*CHECKS, *(s.hazard or s.name for s in SCENARIOS.values())]),
        ("docs/adapters.md", adapters.NAMES),
        ("docs/reference.md", [*TRAITS, *(option.flag for option in OPTIONS)]),
        ("README.md", [f"docs/{page.name}" for page in PAGES[1:]]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (ROOT / page).read_text("utf-8")
    assert [name for name in names if not re.search(rf"[`(\"]{re.escape(name)}[`)\"-]", text)] == []
