"""The pages of the manual run as they are shown, and their links lead somewhere."""

import os
import re
from configparser import ConfigParser
from functools import cache

import pytest

from tests import pages
from tests.pages import PAGES, ROOT

ENV = os.environ.get("TOX_ENV_NAME", "newest")
EXTRAS = ("xgboost", "lightgbm", "sklearn", "catboost", "matplotlib", "pandas", "skops")


def relative(page):
    return page.relative_to(ROOT).as_posix()


# Most environments run no page, and conftest.py fails a test that has no parameters.
if RUN_HERE := [page for page in pages.WRITTEN if pages.blocks_for(page, ENV)]:

    @pytest.mark.parametrize("page", RUN_HERE, ids=relative)
    def test_a_page_runs_as_shown(page, tmp_path):
        if ENV == "newest":
            pytest.importorskip("shap", "0.54")
            for library in EXTRAS:
                pytest.importorskip(library)
        for block, output in pages.mismatches(pages.run(page, ENV, tmp_path)):
            command = f"python -m tests.pages {relative(page)} --env {block.env} --write"
            pytest.fail(f"Line {block.line} shows other output. See `{command}`.\n\n{output}")


@pytest.mark.parametrize("page", pages.WRITTEN, ids=relative)
def test_every_block_is_run_somewhere(page):
    assert list(pages.never_run(page)) == []
    tox = ConfigParser(interpolation=None)
    tox.read(ROOT / "tox.ini")
    added = re.search(r"env_list\+=([\w,-]+)", (ROOT / ".ci" / "run").read_text("utf-8"))[1]
    for env in {block.env for block in pages.blocks(page)}:
        assert env in added.split(","), f".ci/run does not add the environment {env}."
        assert "{[tools]pages}" in tox[f"testenv:{env}"]["commands"]


def links_of(page):
    return re.findall(r"(?:\]\(|^\[\w+\]: )(?!https?:)([^)\s]+)", page.read_text("utf-8"), re.M)


@cache
def anchors(page):
    """Those that GitHub gives to the page's headings."""
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    titles = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=relative)
def test_links_lead_to_files_and_headings(page):
    def leads_somewhere(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links_of(page) if not leads_somewhere(link)] == []


def test_the_readme_leads_to_every_page():
    seen, todo = set(), [ROOT / "README.md"]
    while todo:
        seen.add(page := todo.pop())
        targets = ((page.parent / link.partition("#")[0]).resolve() for link in links_of(page))
        todo += {each for each in targets if each in PAGES} - seen
    assert [relative(page) for page in PAGES if page not in seen] == []
