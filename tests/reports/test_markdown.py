import pytest


def test_the_summary_has_the_verdict_the_table_and_the_findings(item, report_of, failure):
    text = report_of(item("failed"), item("passed", explainer="other")).to_markdown()
    assert text.startswith("## ✗ shapcheck FAILED: 1 finding\n")
    assert "| Scenario | mine | other |\n| --- | --- | --- |\n| and | ✗ 1 | ✓ |" in text
    assert "<details><summary>✗ Finding 1: <code>mine::callable-and-base</code>" in text
    assert f"```python\n{failure.test}```" in text
    assert report_of(item("passed")).to_markdown().startswith("## ✓ shapcheck PASSED\n")


def test_hostile_text_stays_in_code(hostile, report_of):
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table")
    for report in (hostile, report_of(hostile.results[-1])):
        text = report.to_markdown()
        inline = [child for token in parser.parse(text) for child in token.children or ()]
        assert {token.type for token in inline} <= {
            "text",
            "code_inline",
            "hardbreak",
            "strong_open",
            "strong_close",
        }
        assert not any("@" in token.content for token in inline if token.type == "text")
        assert "<marquee" not in parser.render(text)
        assert parser.render(text).count("<details>") == parser.render(text).count("</details>")


def test_a_large_run_fits_a_job_summary(large, item, report_of):
    assert large.to_markdown().count("Finding ") == 1000 + 60
    long = (item("failed", group=str(n), test="φ = 1\n" * 8000) for n in range(60))
    text = report_of(*long).to_markdown()
    assert 2**19 < len(text.encode()) < 2**20
    assert text.count("<details>") == text.count("</details>")
    assert "left out" in text.splitlines()[-1]
