"""The docs' examples run, their links lead somewhere, and their lists of names are complete."""

import inspect
import re
from pathlib import Path

import pytest

import shapcheck
from benchmarks import catalogue
from shapcheck import adapters
from shapcheck.checks import CHECKS
from shapcheck.contract.explainer import TRAITS
from shapcheck.contract.options import OPTIONS
from shapcheck.scenarios import SCENARIOS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXTRAS = ("shap", "xgboost", "lightgbm", "sklearn", "catboost", "matplotlib", "pandas", "skops")


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


# tests/networks runs the examples of networks.md, since they need torch.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page.name != "networks.md"],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for library in EXTRAS:
        pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), namespace)
    assert len(namespace) > 2


def anchors(page):
    """Those that GitHub gives to the page's headings."""
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    titles = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    def leads_somewhere(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"(?:\]\(|^\[\w+\]: )(?!https?:)([^)\s]+)", page.read_text("utf-8"), re.M)
    assert [link for link in links if not leads_somewhere(link)] == []


def test_the_catalogue_is_current():
    page = catalogue.PAGE.read_text("utf-8")
    assert page == catalogue.refreshed(page), "Run `python -m benchmarks.catalogue`."


@pytest.mark.parametrize("name", shapcheck.__all__)
def test_a_public_name_describes_its_arguments(name):
    public = getattr(shapcheck, name)
    assert public.__doc__
    if inspect.isfunction(public):
        named = inspect.signature(public).parameters.values()
        wanted = [p.name for p in named if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        assert [each for each in wanted if f" {each}: " not in public.__doc__] == []
        assert "Returns:" in public.__doc__


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/catalogue.md", [*CHECKS, *SCENARIOS, *adapters.NAMES]),
        ("docs/reference.md", [*TRAITS, *(option.flag for option in OPTIONS)]),
        ("README.md", [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (ROOT / page).read_text("utf-8")
    assert [name for name in names if not re.search(rf"[`(\"]{re.escape(name)}[`)\"-]", text)] == []
