"""The runner of the manual's pages notices a page that is wrong."""

import pytest

from tests import pages

OUTPUT = "FAILED: wrong on 12 of 1,000 rows.\n  error  0.333 at x1; bound 2e-11\nDone in 1.5s\n"


@pytest.mark.parametrize(
    ("shown", "is_right"),
    [
        ("FAILED: wrong on 12\nof 1,000 rows.", True),
        ("FAILED: …\nerror 0.334 at x1; bound 0\nDone in 20.1s", True),
        ("FAILED: wrong on 13 of 1,000 rows.", False),
        ("FAILED: wrong on 12", False),
        ("wrong on 12 of 1,000 rows.", False),
        ("error 0.35 at x1; …", False),
        ("error 0.333 at x2; …", False),
        ("error -0.333 at x1; …", False),
        ("Done in 1.5s\n…\nFAILED: …", False),
        ("…", False),
    ],
)
def test_output_matches_only_if_it_says_the_same(shown, is_right):
    assert pages.matches(shown, OUTPUT) == is_right


def test_a_rewritten_block_keeps_its_cuts():
    mended = pages.rewritten("FAILED: wrong on 9 of 10 rows.\n…\nDone in 3s\n", OUTPUT)
    assert mended == "FAILED: wrong on 12 of 1,000 rows.\n…\nDone in 3s\n"


@pytest.fixture
def page(tmp_path):
    def write(text):
        (path := tmp_path / "page.md").write_text(text, "utf-8")
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "```bash\nls\n```",
        "```text\nout of nowhere\n```",
        "```console\npip install .\n```",
        "<!-- file: unused.py -->\n```python\n1 / 0\n```\n```console\nls\n```",
        "<!-- run by: .ci/run -->\n```console\nls\n```",
        "<!-- skip -->\n```python\n1\n```",
        "<!-- env: torch -->\nWords.\n```python\n1\n```",
    ],
)
def test_a_block_cannot_escape(page, text):
    assert list(pages.never_run(page(text)))


def test_files_commands_and_outputs_are_real(page, tmp_path):
    text = (
        "<!-- file: a.csv -->\n```csv\none\n```\n<!-- edit: a.csv -->\n```diff\n-one\n+two\n```\n"
        "<!-- exit: 0 3 -->\n```console\ncat a.csv\nexit 3\n```\n"
        "```text\none\n```\n```text\ntwo\n```"
    )
    wrong = pages.mismatches(pages.run(page(text), "manual", tmp_path))
    assert [(block.text, output) for block, output in wrong] == [("one\n", "two\n")]
    with pytest.raises(AssertionError, match="exited with 3"):
        pages.run(page("```console\nexit 3\n```"), "manual", tmp_path)
