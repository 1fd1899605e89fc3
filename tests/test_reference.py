"""The generated reference is current and complete.

tox runs this on Python 3.11 and 3.12, with extras and without, so the pages depend on neither.
"""

import inspect

import pytest

import shapcheck
from docs import generate
from shapcheck import adapters
from shapcheck.causes import CAUSES
from shapcheck.checks import CHECKS
from shapcheck.scenarios import SCENARIOS


@pytest.fixture(scope="module")
def pages():
    return {path.name: text for path, text in generate.pages().items()}


def test_the_reference_is_current(pages):
    found = {path.name: path.read_text("utf-8") for path in generate.FOLDER.glob("*.md")}
    generated = {name: text for name, text in found.items() if text.startswith(generate.NOTICE)}
    stale = sorted(name for name in {*pages, *generated} if pages.get(name) != generated.get(name))
    assert stale == [], "Run `python -m docs.generate`."


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("api.md", [f"shapcheck.{name}" for name in shapcheck.__all__]),
        ("checks.md", CHECKS),
        ("scenarios.md", SCENARIOS),
        ("causes.md", CAUSES),
    ],
)
def test_every_name_is_listed(pages, page, names):
    assert [name for name in names if f"`{name}`" not in pages[page]] == []


def test_every_built_in_and_way_says_what_it_calls():
    assert [name for name in adapters.LABELS if not generate.summary_of(adapters.get(name))] == []


@pytest.mark.parametrize("name", shapcheck.__all__)
def test_a_public_name_describes_its_arguments(name):
    public = getattr(shapcheck, name)
    assert public.__doc__
    if inspect.isfunction(public):
        named = inspect.signature(public).parameters.values()
        wanted = [p.name for p in named if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        assert [each for each in wanted if f" {each}: " not in public.__doc__] == []
        assert "Returns:" in public.__doc__
