"""A run as Markdown, for the summary of a CI job.

Text that others wrote stands only in code, where it cannot become a link, HTML or a mention.
"""

import re
from collections.abc import Iterable, Iterator

from shapcheck.engine.results import Result
from shapcheck.reports import summary
from shapcheck.reports.markup import tag
from shapcheck.reports.overview import LEGEND, SIGNS, Overview, clipped, excuse
from shapcheck.reports.run import Finding, Run, overall

# GitHub drops a summary of more than 1 MiB.
_MAX_BYTES = 1_000_000
_MAX_LINE, _MAX_BLOCK, _MAX_NUMBERS = 300, 20_000, 4
_CUT = "Some parts are left out, to fit a job summary. The JSON report has them all."


def markdown(run: Run) -> str:
    kept, room, is_cut = [], _MAX_BYTES, False
    for block in _blocks(Overview(run)):
        size = len(block.encode(errors="backslashreplace")) + 2
        is_cut |= size > room
        if size <= room:
            kept.append(block)
            room -= size
    return "\n\n".join([*kept, *[_CUT] * is_cut]) + "\n"


def _blocks(view: Overview) -> Iterator[str]:
    """Each block is whole in itself, so any can be left out."""
    run = view.run
    word, _, rest = summary.verdict(run).partition(": ")
    # Only the verdict on an unchecked explainer has a name in it.
    detail = rest and f": {_code(rest) if run.unchecked else rest}"
    yield f"## {SIGNS['passed' if run.passed else 'failed']} shapcheck {word}{detail}"
    yield _code(view.setting)
    tallies = ([_cell(name), summary.tally(run.counts(name))] for name in run.explainers)
    yield _table(["Explainer", "Items"], tallies)
    if run.notes:
        yield _fenced("\n".join(run.notes))
    rows = ([_cell(name), *(_mark(view, c) for c in cells)] for name, cells in view.matrix.items())
    matrix = _table(["Scenario", *map(_cell, run.explainers)], rows)
    yield _details("Scenarios, side by side", LEGEND, matrix)
    yield from (_finding(number, finding) for number, finding in view.findings.items())
    for result in view.errors:
        yield _details(["Error in shapcheck: ", _label(result.id)], _fenced(result.reason))
    for name in run.explainers:
        if lines := summary.remarks(run, name):
            yield _details(["Remarks on ", _label(name)], _fenced("\n".join(lines)))


def _finding(number: int, finding: Finding) -> str:
    first, test = finding.first, finding.failure.test
    label = "Known finding" if first.status == "known" else "Finding"
    title = [f"{SIGNS[first.status]} {label} {number}: ", _label(first.id), tag("br")]
    parts = [_fenced("\n\n".join(filter(None, [excuse(finding), summary.finding_report(finding)])))]
    if test and len(test) <= _MAX_BLOCK:
        parts.append(_details("Regression test", _fenced(test, "python")))
    return _details([title, _label(summary.headline(finding))], *parts)


def _mark(view: Overview, results: list[Result]) -> str:
    status, numbers = overall(results), view.numbers(results)
    shown = [*map(str, numbers[:_MAX_NUMBERS]), *["…"] * (len(numbers) > _MAX_NUMBERS)]
    return " ".join([SIGNS[status], *shown]) if status else ""


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def _details(title: object, *blocks: str) -> str:
    return "\n\n".join([f"<details>{tag('summary', title)}", *blocks, "</details>"])


def _label(text: str) -> str:
    """For a line of HTML, in which Markdown has no effect."""
    return tag("code", _line(text))


def _cell(text: str) -> str:
    # Parsers differ on a backslash before an escaped bar, so an invisible space parts the two.
    return _code(text).replace("\\|", "\\\u200b|").replace("|", "\\|")


def _code(text: str) -> str:
    line = _line(text)
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def _fenced(text: str, language: str = "text") -> str:
    ticks = _ticks(text := clipped(text, _MAX_BLOCK), 3)
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _line(text: str) -> str:
    return clipped(" ".join(text.split()), _MAX_LINE)
